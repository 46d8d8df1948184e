"""Compare `EarlyStopping(max_step=)` with no early stopping at equal epochs, on scikit-learn networks."""

import argparse
import math
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn import set_config

import asktell
from benchmarks.campaigns.early_stopping import EPOCH_COUNT, SPACE, TRAINERS

EPOCH_BUDGET = 15 * EPOCH_COUNT


def find_best_loss(train, seed: int, early_stopping: asktell.EarlyStopping | None) -> float:
    """Return the best final loss of the trials that complete within `EPOCH_BUDGET`."""
    with tempfile.TemporaryDirectory() as directory, asktell.connect(Path(directory, "runs.db")) as client:
        study = client.study("network", SPACE, minimize="loss", seed=seed, early_stopping=early_stopping)
        best_loss, epoch_count = math.inf, 0
        while epoch_count + EPOCH_COUNT <= EPOCH_BUDGET:
            trial = study.ask()
            for epoch, loss in enumerate(train(seed, trial.params), 1):
                epoch_count += 1
                if early_stopping and trial.report(epoch, loss):
                    break
            else:
                trial.tell(loss)
                best_loss = min(best_loss, loss)
        return best_loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds, settings = range(parser.parse_args().seeds), asktell.EarlyStopping(EPOCH_COUNT)
    warnings.filterwarnings("ignore")
    set_config(assume_finite=True, skip_parameter_validation=True)
    for dataset_name, train in TRAINERS.items():
        log_ratios = np.log(
            [find_best_loss(train, s, settings) / find_best_loss(train, s, None) for s in seeds]
        )
        ratio, error = np.exp(log_ratios.mean()), log_ratios.std(ddof=1) / np.sqrt(len(seeds))
        print(f"{dataset_name:9} loss ×{ratio:.2f}±{ratio * error:.2f}", flush=True)


if __name__ == "__main__":
    main()
