"""Measure the evaluation ratio of a study with a guess or a related study against one without.

A good guess is the optimum plus Gaussian noise of 0.1 of each range; a misleading one is the worst of 100
random points. A good related study starts from a good guess, on an affine transform of the objective whose
input is shifted by Gaussian noise of 0.05 of each range. A misleading one has mirrored inputs.
"""

import argparse
import re
import tempfile
from functools import partial

import numpy as np

import asktell
from benchmarks.arena.problems import ackley, branin, hartmann6, levy
from benchmarks.arena.score import compare_runs


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2)


def styblinski_tang(x):
    return np.sum(x**4 - 16 * x**2 + 5 * x) / 2


# name: (objective on the unit cube, minimizer, budget)
PROBLEMS = {
    "branin": (branin, [0.5428, 0.1517], 20),
    "hartmann": (hartmann6, [0.2017, 0.15, 0.4769, 0.2753, 0.3117, 0.6573], 50),
    "ackley": (lambda u: ackley(30 * (u - [0.25, 0.7, 0.8, 0.35, 0.2])), [0.25, 0.7, 0.8, 0.35, 0.2], 50),
    "levy": (lambda u: levy(20 * (u - np.resize([0.3, 0.75, 0.2], 8))), np.resize([0.3, 0.75, 0.2], 8), 60),
    "rosenbrock": (lambda u: rosenbrock(4 * u - 2), [0.75] * 4, 40),
    "styblinski": (lambda u: styblinski_tang(10 * u - 5), [0.20965] * 4, 40),
}


def run_study(
    objective, dimension: int, budget: int, seed: int, **prior_settings
) -> list[tuple[dict, float]]:
    space = {f"x{i}": asktell.Float(0, 1) for i in range(dimension)}
    with tempfile.TemporaryDirectory() as directory, asktell.connect(f"{directory}/studies.db") as client:
        study = client.study(
            "prior-knowledge", space=space, minimize="y", budget=budget, seed=seed, **prior_settings
        )
        for trial in study:
            trial.tell(objective(np.array(list(trial.params.values()))))
        return [(trial.params, trial.value) for trial in study.trials()]


def build_prior_settings(kind: str, objective, optimum: np.ndarray, budget: int, seed: int) -> dict:
    rng, dimension = np.random.default_rng([seed, 7]), len(optimum)

    def build_guess(point):
        return {"guess": {f"x{i}": value for i, value in enumerate(np.clip(point, 0, 1))}}

    near_optimum = optimum + 0.1 * rng.standard_normal(dimension)
    if kind.endswith("guess"):
        return build_guess(
            near_optimum if kind == "good guess" else max(rng.random((100, dimension)), key=objective)
        )
    shift = 0.05 * rng.standard_normal(dimension)
    transform, start = (
        (partial(np.add, shift), near_optimum)
        if kind == "good related"
        else (partial(np.subtract, 1), 1 - near_optimum)
    )
    return {
        "related": run_study(
            lambda u: 3 * objective(transform(u)) + 7, dimension, budget, seed + 1000, **build_guess(start)
        )
    }


def compute_regret_curves(kind: str | None, seed_count: int) -> dict[tuple[str, int], np.ndarray]:
    runs = {}
    for seed in range(seed_count):
        for name, (objective, minimizer, budget) in PROBLEMS.items():
            optimum = np.array(minimizer)
            prior_settings = build_prior_settings(kind, objective, optimum, budget, seed) if kind else {}
            values = [
                value for _, value in run_study(objective, len(optimum), budget, seed, **prior_settings)
            ]
            runs[f"{name}/", seed] = np.minimum.accumulate(values) - objective(optimum)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", default="", help="regular expression on the kind of prior")
    arguments = parser.parse_args()
    baseline = compute_regret_curves(None, arguments.seeds)
    for kind in ("good guess", "misleading guess", "good related", "misleading related"):
        if re.search(arguments.only, kind):
            scores = compare_runs(compute_regret_curves(kind, arguments.seeds), baseline).items()
            cells = (f"{name} {score.ratio:.2f}±{score.ratio * score.error:.2f}" for name, score in scores)
            print(f"{kind:19}", " | ".join(cells), flush=True)


if __name__ == "__main__":
    main()
