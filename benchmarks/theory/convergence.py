"""Measure how often the convergence criterion stops a study prematurely.

`gain` is 1% of the difference between a problem's median and its optimum, and the probability is the default
5%. A stop is premature if the regret of the best trial exceeds `gain`.
"""

import numpy as np

import asktell
from benchmarks.arena.problems import Problem
from benchmarks.theory.common import SMOOTH_PROBLEMS, open_problem_study, parse_seeds, sample_uniform

BUDGET = 100


def run_study(problem: Problem, seed: int) -> tuple[int, bool]:
    """Return the trial count, and whether the final regret exceeds `gain`."""
    median_value = np.median(
        [problem.objective(point) for point in sample_uniform(problem, 500, np.random.default_rng(0))]
    )
    gain = 0.01 * (median_value - problem.optimum)
    with open_problem_study(problem, seed, budget=BUDGET, convergence=asktell.Convergence(gain)) as study:
        for trial in study:
            trial.tell(problem.objective(trial.params))
        return study.status().spent, study.best().value - problem.optimum > gain


def main() -> None:
    seeds, all_results = parse_seeds(__doc__, 3), []

    def print_row(name: str, results: list[tuple[int, bool]]) -> None:
        stops = [(trial_count, is_premature) for trial_count, is_premature in results if trial_count < BUDGET]
        trial_counts = [trial_count for trial_count, _ in stops]
        median_text = f", after a median of {np.median(trial_counts):.0f} trials" if stops else ""
        premature_count = sum(is_premature for _, is_premature in stops)
        print(
            f"{name:20}{len(stops)} of {len(results)} stopped{median_text}; {premature_count} premature",
            flush=True,
        )

    for name, create_problem in SMOOTH_PROBLEMS.items():
        all_results += (results := [run_study(create_problem(seed), seed) for seed in seeds])
        print_row(name, results)
    print_row("all", all_results)


if __name__ == "__main__":
    main()
