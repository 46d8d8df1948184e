"""Measure the CPU time per round and the prediction error as a function of the trial count."""

import argparse
import resource
import tempfile
import time

import numpy as np

import asktell


def objective(x: np.ndarray) -> np.ndarray:
    """Return a quadratic plus a sinusoid whose period is too short for 1,000 observations to resolve."""
    return ((x - 0.3) ** 2).sum(axis=-1) + 0.1 * np.sin(9 * x).sum(axis=-1)


def measure_study(trial_count: int, dimension: int) -> str:
    names, rng = [f"x{i}" for i in range(dimension)], np.random.default_rng(0)
    test_points, x = rng.random((200, dimension)), rng.random((trial_count, dimension))
    with tempfile.TemporaryDirectory() as directory, asktell.connect(f"{directory}/long.db") as client:
        study = client.study("long", space=dict.fromkeys(names, asktell.Float(0, 1)), minimize="y", seed=0)
        study.add_many((dict(zip(names, row.tolist(), strict=True)), float(objective(row))) for row in x)
        round_seconds = []
        for _ in range(21):
            start = time.process_time()
            trial = study.ask()
            trial.tell(float(objective(np.array([trial.params[name] for name in names]))))
            round_seconds.append(time.process_time() - start)
        predictions = study.predict([dict(zip(names, row.tolist(), strict=True)) for row in test_points])
        best_value = study.best().value
    errors = np.array([prediction.mean for prediction in predictions]) - objective(test_points)
    return (
        f"{trial_count:>7} × {dimension}: {1e3 * np.median(round_seconds):.0f} CPU ms a round, "
        f"error {np.sqrt(np.mean(errors**2)) / objective(test_points).std():.3f} standard deviations, "
        f"best from {objective(x).min():.2f} to {best_value:.2f}, "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="*", default=[2_000, 20_000, 100_000])
    parser.add_argument("--parameters", type=int, default=6)
    arguments = parser.parse_args()
    for trial_count in arguments.trials:
        print(measure_study(trial_count, arguments.parameters), flush=True)


if __name__ == "__main__":
    main()
