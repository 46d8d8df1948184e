"""Measure the coverage of the 90% intervals of `predict` on the arena's smooth problems.

The test points are uniform. Coverage is measured at 25%, 50% and 100% of the budget, under the policies `ei`
and `random`.
"""

import numpy as np

import asktell
from benchmarks.arena.problems import Problem
from benchmarks.theory.common import SMOOTH_PROBLEMS, open_problem_study, parse_seeds, sample_uniform

TEST_POINT_COUNT = 400


def compute_coverage(study: asktell.Study, problem: Problem, rng: np.random.Generator) -> float:
    points = sample_uniform(problem, TEST_POINT_COUNT, rng)
    pairs = zip(study.predict(points), map(problem.objective, points), strict=True)
    return float(np.mean([prediction.low <= value <= prediction.high for prediction, value in pairs]))


def run_study(problem: Problem, seed: int, policy: str) -> list[float]:
    rng, coverages = np.random.default_rng([seed, 7]), []
    with open_problem_study(problem, seed, policy=policy) as study:
        for trial in study:
            trial.tell(problem.objective(trial.params))
            if trial.id in (problem.budget // 4, problem.budget // 2, problem.budget):
                coverages.append(compute_coverage(study, problem, rng))
    return coverages


def main() -> None:
    seeds, rows = parse_seeds(__doc__, 3), []

    def print_row(name: str, coverages: np.ndarray) -> None:
        print(
            f"{name:20}",
            *(f"{coverage:6.0%}" for coverage in coverages),
            f"{coverages.mean():8.0%}",
            flush=True,
        )

    print(f"{'':23}{'EI trials':21}{'uniform trials':23}mean")
    for name, create_problem in SMOOTH_PROBLEMS.items():
        coverages = [
            run_study(create_problem(seed), seed, "ei") + run_study(create_problem(seed), seed, "random")
            for seed in seeds
        ]
        rows.append(np.mean(coverages, axis=0))
        print_row(name, rows[-1])
    print_row("all", np.mean(rows, axis=0))


if __name__ == "__main__":
    main()
