"""Compare joint and independent models of a sparsely observed outcome.

60 trials of three parameters observe `cheap`, and 10 of them also observe `costly`. Both are random smooth
functions with a known correlation. The output is the median RMSE of `costly` at test points, divided by its
standard deviation.
"""

import numpy as np

import asktell
from benchmarks.theory.common import open_temporary_study, parse_seeds

SPACE = {name: asktell.Float(0, 1) for name in "abc"}


def compute_rmse(correlation: float, is_joint: bool, seed: int) -> float:
    rng = np.random.default_rng(seed)
    x = rng.random((360, 3))
    cheap, independent_component = (
        np.cos(x @ rng.normal(0, 3, (3, 200)) + rng.uniform(0, 7, 200)).sum(axis=1) for _ in "12"
    )
    costly = 50 + 3 * (correlation * cheap + np.sqrt(1 - correlation**2) * independent_component)
    points = [dict(zip(SPACE, row, strict=True)) for row in x]
    results = [{"cheap": cheap[i]} | ({"costly": costly[i]} if i < 10 else {}) for i in range(60)]
    with open_temporary_study(
        space=SPACE, maximize="cheap", outcomes="costly", model=asktell.GP(joint=is_joint), seed=seed
    ) as study:
        study.add_many(zip(points, results, strict=False))
        predicted = np.array([prediction.mean for prediction in study.predict(points[60:], "costly")])
    return np.sqrt(np.mean((predicted - costly[60:]) ** 2)) / costly.std()


def main() -> None:
    seeds = parse_seeds(__doc__, 20)
    for correlation in (0.95, -0.8, 0.0):
        joint_rmse, independent_rmse = (
            np.median([compute_rmse(correlation, is_joint, seed) for seed in seeds])
            for is_joint in (True, False)
        )
        print(f"correlation {correlation:5}: joint {joint_rmse:.2f}, independent {independent_rmse:.2f}")


if __name__ == "__main__":
    main()
