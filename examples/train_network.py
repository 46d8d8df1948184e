"""Tunes a scikit-learn network with early stopping, on processes or, given `--dask`, on a Dask cluster.

Interrupt it and run it again: each unfinished trial resumes from its checkpoint.
"""

import argparse
import pickle
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
lazy import distributed

import asktell

EPOCH_COUNT, WORKER_COUNT = 20, 2
SPACE = {
    "learning_rate_init": asktell.Float(1e-4, 1, log=True),
    "alpha": asktell.Float(1e-6, 1, log=True),
    "hidden_layer_sizes": asktell.Int(8, 64, log=True),
}


def train(trial, **params):
    x, y = load_digits(return_X_y=True)
    x_train, x_validation, y_train, y_validation = train_test_split(x / 16, y, random_state=0)
    checkpoint_path = Path("checkpoints", trial.key)  # on a cluster, a directory that all nodes share
    if checkpoint_path.exists():
        last_epoch, network = pickle.loads(checkpoint_path.read_bytes())
        print(f"Trial {trial.id} resumes after epoch {last_epoch}", flush=True)
    else:
        last_epoch, network = 0, MLPClassifier(random_state=0, **params)
    for epoch in range(last_epoch + 1, EPOCH_COUNT + 1):
        network.partial_fit(x_train, y_train, classes=range(10))
        if trial.report(epoch, log_loss(y_validation, network.predict_proba(x_validation))):
            break
        checkpoint_path.with_suffix(".tmp").write_bytes(pickle.dumps((epoch, network)))
        checkpoint_path.with_suffix(".tmp").replace(checkpoint_path)  # atomic, unlike a write
    return log_loss(y_validation, network.predict_proba(x_validation))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dask", action="store_true")
    parser.add_argument("--budget", type=int, default=30)
    arguments = parser.parse_args()
    Path("checkpoints").mkdir(exist_ok=True)
    with asktell.connect() as client, ExitStack() as stack:
        if arguments.dask:
            dask = distributed.Client(n_workers=WORKER_COUNT, host="127.0.0.1", dashboard_address=None)
            executor = stack.enter_context(dask).get_executor()
        else:
            executor = stack.enter_context(ProcessPoolExecutor(WORKER_COUNT))
        stopping = asktell.EarlyStopping(max_step=EPOCH_COUNT)
        study = client.study(
            "network", SPACE, minimize="loss", budget=arguments.budget, early_stopping=stopping
        )
        print(study.optimize(train, WORKER_COUNT, executor))


if __name__ == "__main__":
    main()
