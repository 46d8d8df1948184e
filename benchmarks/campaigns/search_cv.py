"""How many candidates does `SearchCV` need to match the mean best score of `RandomizedSearchCV`?"""

import argparse
import warnings

import numpy as np
from scipy import stats
from sklearn import set_config
from sklearn.datasets import load_diabetes, load_digits, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import KFold, RandomizedSearchCV
from sklearn.svm import SVC, SVR

from asktell import Float, Int
from asktell.sklearn import SearchCV

RANDOM_BUDGET, BUDGET, ROW_COUNT = 60, 40, 300
TASKS = {
    "digits, SVC": (
        SVC(),
        {"C": Float(1e-3, 1e3, log=True), "gamma": Float(1e-7, 1, log=True)},
        load_digits(return_X_y=True),
    ),
    "diabetes, SVR": (
        SVR(),
        {
            "C": Float(0.1, 1e4, log=True),
            "gamma": Float(1e-3, 1e2, log=True),
            "epsilon": Float(0.1, 100, log=True),
        },
        load_diabetes(return_X_y=True),
    ),
    "Friedman, boosting": (
        GradientBoostingRegressor(n_estimators=10, random_state=0),
        {
            "learning_rate": Float(0.01, 1, log=True),
            "max_depth": Int(1, 8),
            "min_samples_leaf": Int(1, 40),
            "subsample": Float(0.3, 1),
            "max_features": Float(0.1, 1),
        },
        make_friedman1(2 * ROW_COUNT, noise=1.0, random_state=0),
    ),
}


def create_distribution(parameter: Float | Int):
    if isinstance(parameter, Int):
        return stats.randint(parameter.low, parameter.high + 1)
    if parameter.log:
        return stats.loguniform(parameter.low, parameter.high)
    return stats.uniform(parameter.low, parameter.high - parameter.low)


def run_searches(estimator, space: dict, data: tuple, seed: int) -> list[np.ndarray]:
    """Return the best score after each candidate, of `SearchCV` and of `RandomizedSearchCV`."""
    rows = np.random.default_rng(seed).permutation(len(data[1]))[:ROW_COUNT]
    options = {"cv": KFold(3), "refit": False, "random_state": seed}
    distributions = {name: create_distribution(parameter) for name, parameter in space.items()}
    searches = (
        SearchCV(estimator, space, budget=BUDGET, **options),
        RandomizedSearchCV(estimator, distributions, n_iter=RANDOM_BUDGET, **options),
    )
    return [
        np.fmax.accumulate(search.fit(data[0][rows], data[1][rows]).cv_results_["mean_test_score"])
        for search in searches
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = range(parser.parse_args().seeds)
    warnings.filterwarnings("ignore")
    set_config(assume_finite=True, skip_parameter_validation=True)
    for task_name, task in TASKS.items():
        curves, random_curves = zip(*(run_searches(*task, seed) for seed in seeds), strict=True)
        mean_curve, random_score = np.mean(curves, axis=0), np.mean(random_curves, axis=0)[-1]
        count = (
            np.argmax(mean_curve >= random_score) + 1 if mean_curve[-1] >= random_score else f"over {BUDGET}"
        )
        print(
            f"{task_name:19} random after {RANDOM_BUDGET}: {random_score:.4f} | matched after {count}"
            f" | after {RANDOM_BUDGET // 2}: {mean_curve[RANDOM_BUDGET // 2 - 1]:.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
