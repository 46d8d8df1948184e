"""Compare studies that tune scikit-learn networks with and without early stopping."""

import argparse
import math
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn import config_context
from sklearn.datasets import load_breast_cancer, load_digits, make_friedman1
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale

import asktell

EPOCH_COUNT, TRIAL_COUNT, TRAINING_ROW_COUNT = 40, 30, 400
SPACE = {
    "learning_rate_init": asktell.Float(1e-4, 1.0, log=True),
    "alpha": asktell.Float(1e-6, 10.0, log=True),
    "hidden_layer_sizes": asktell.Int(4, 64, log=True),
    "batch_size": asktell.Int(32, 256, log=True),
    "activation": asktell.Choice(["relu", "tanh", "logistic"]),
}
_DIGITS, _CANCER = load_digits(return_X_y=True), load_breast_cancer(return_X_y=True)


def _train_classifier(x: np.ndarray, y: np.ndarray, seed: int, params: dict) -> Iterator[float]:
    """Yield the validation log loss after each epoch."""
    order = np.random.default_rng(seed).permutation(len(y))[: 2 * TRAINING_ROW_COUNT]
    (train_rows, validation_rows), classes = np.array_split(order, 2), np.unique(y)
    network = MLPClassifier(random_state=seed, **params)
    for _ in range(EPOCH_COUNT):
        network.partial_fit(x[train_rows], y[train_rows], classes=classes)
        probabilities = network.predict_proba(x[validation_rows])
        yield -np.log(probabilities[np.arange(len(validation_rows)), y[validation_rows]] + 1e-12).mean()


def train_on_digits(seed: int, params: dict) -> Iterator[float]:
    return _train_classifier(_DIGITS[0] / 16, _DIGITS[1], seed, params)


def train_on_cancer(seed: int, params: dict) -> Iterator[float]:
    return _train_classifier(scale(_CANCER[0]), _CANCER[1], seed, params)


def train_on_friedman(seed: int, params: dict) -> Iterator[float]:
    """Yield the validation mean squared error after each epoch."""
    x, y = make_friedman1(2 * TRAINING_ROW_COUNT, noise=1.0, random_state=seed)
    x, y = 2 * x - 1, (y - y.mean()) / y.std()
    network = MLPRegressor(random_state=seed, **params)
    for _ in range(EPOCH_COUNT):
        network.partial_fit(x[:TRAINING_ROW_COUNT], y[:TRAINING_ROW_COUNT])
        yield np.mean((network.predict(x[TRAINING_ROW_COUNT:]) - y[TRAINING_ROW_COUNT:]) ** 2)


TRAINERS = {"digits": train_on_digits, "friedman": train_on_friedman, "cancer": train_on_cancer}


def run_study(train, seed: int, early_stopping: bool) -> tuple[int, np.ndarray]:
    """Return the total epoch count, and the best final loss after each trial."""
    with tempfile.TemporaryDirectory() as directory, asktell.connect(Path(directory, "runs.db")) as client:
        settings = {"space": SPACE, "minimize": "loss", "budget": TRIAL_COUNT, "seed": seed}
        study, epoch_count = client.study("network", early_stopping=early_stopping, **settings), 0
        for trial in study:
            for epoch, loss in enumerate(train(seed, trial.params), 1):
                epoch_count += 1
                if early_stopping and trial.report(epoch, loss):
                    break
            else:
                trial.tell(loss)
        losses = [trial.value if trial.state == "completed" else np.inf for trial in study.trials()]
        return epoch_count, np.minimum.accumulate(losses)


def compute_ratios(train, seed: int) -> tuple[float, float, float]:
    """Return ratios to no early stopping: epoch count, loss at equal trials, loss at equal epochs."""
    baseline_epoch_count, baseline_losses = run_study(train, seed, early_stopping=False)
    epoch_count, losses = run_study(train, seed, early_stopping=True)
    return (
        epoch_count / baseline_epoch_count,
        losses[-1] / baseline_losses[-1],
        losses[-1] / baseline_losses[math.ceil(epoch_count / EPOCH_COUNT) - 1],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    warnings.filterwarnings("ignore")
    for dataset_name, train in TRAINERS.items():
        with config_context(assume_finite=True, skip_parameter_validation=True):
            log_ratios = np.log([compute_ratios(train, seed) for seed in seeds])
        means, errors = np.exp(log_ratios.mean(axis=0)), log_ratios.std(axis=0, ddof=1) / np.sqrt(len(seeds))
        names = ("epochs", "loss at equal trials", "loss at equal epochs")
        cells = (
            f"{name} ×{mean:.2f}±{mean * error:.2f}"
            for name, mean, error in zip(names, means, errors, strict=True)
        )
        print(f"{dataset_name:9}", " | ".join(cells), flush=True)


if __name__ == "__main__":
    main()
