"""Measure how well the spectral mixture kernel extrapolates a periodic signal.

60 noisy observations are uniform in [0, 10], and the forecast is for [10, 15]. The output is the median RMSE,
divided by the standard deviation of the signal.
"""

import numpy as np

import asktell
from benchmarks.theory.common import open_temporary_study, parse_seeds

SIGNALS = {
    "one sinusoid": lambda t, w: np.sin(w * t),
    "two sinusoids": lambda t, w: np.sin(w * t) + 0.6 * np.cos(2.3 * w * t + 1),
    "sinusoid + trend": lambda t, w: np.sin(w * t) + 0.2 * t,
}


def compute_rmse(signal, kernel: str, seed: int) -> float:
    rng = np.random.default_rng(seed)
    frequency, train_times, test_times = rng.uniform(2, 4), rng.uniform(0, 10, 60), np.linspace(10, 15, 100)
    results = signal(train_times, frequency) + 0.05 * rng.standard_normal(len(train_times))
    model = asktell.GP(kernel=kernel, mean="constant")
    with open_temporary_study(
        space={"t": asktell.Float(0, 15)}, maximize="y", model=model, seed=seed
    ) as study:
        study.add_many(({"t": t}, y) for t, y in zip(train_times, results, strict=True))
        forecast = np.array([prediction.mean for prediction in study.predict({"t": t} for t in test_times)])
    expected = signal(test_times, frequency)
    return np.sqrt(np.mean((forecast - expected) ** 2)) / expected.std()


def main() -> None:
    seeds = parse_seeds(__doc__, 10)
    for name, signal in SIGNALS.items():
        cells = [
            f"{kernel} {np.median([compute_rmse(signal, kernel, seed) for seed in seeds]):.2f}"
            for kernel in ("spectral_mixture", "matern52")
        ]
        print(f"{name:18}", "  ".join(cells))


if __name__ == "__main__":
    main()
