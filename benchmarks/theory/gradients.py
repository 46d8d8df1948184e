"""Measure the evaluations that gradient observations save on smooth six-dimensional problems.

The baseline study runs 60 trials without gradients. The output is the arena's evaluation ratio of a study
with gradients against it. That study stops once it has reached the baseline's final regret.
"""

from functools import partial

import numpy as np

from benchmarks.arena import problems
from benchmarks.arena.problems import Params, Problem
from benchmarks.arena.score import compare_curves
from benchmarks.theory.common import open_problem_study, parse_seeds

BUDGET = 60
PROBLEMS = {
    "hartmann6": problems.create_hartmann6,
    "sphere": partial(problems.create_bbob, 1, 6, BUDGET),
    "rosenbrock": partial(problems.create_bbob, 8, 6, BUDGET),
    "ellipsoid": partial(problems.create_bbob, 10, 6, BUDGET),
    "powers": partial(problems.create_bbob, 14, 6, BUDGET),
    "levy": partial(problems.create_shifted, problems.levy, 6, 10.0, BUDGET),
}


def compute_gradient(problem: Problem, params: Params, step: float = 1e-6) -> Params:
    """Return the central-difference gradient, as a substitute for automatic differentiation."""

    def evaluate_at_offset(name: str, offset: float) -> float:
        return problem.objective(params | {name: params[name] + offset})

    return {
        name: (evaluate_at_offset(name, step) - evaluate_at_offset(name, -step)) / step / 2 for name in params
    }


def compute_regret_curve(
    problem: Problem, seed: int, has_gradients: bool, target_regret: float = -np.inf
) -> np.ndarray:
    regrets = []
    with open_problem_study(problem, seed, budget=BUDGET) as study:
        for trial in study:
            value = problem.objective(trial.params)
            trial.tell(value, gradient=compute_gradient(problem, trial.params) if has_gradients else None)
            regrets.append(value - problem.optimum)
            if regrets[-1] < 0.98 * target_regret:
                break
    return np.minimum.accumulate(np.pad(regrets, (0, BUDGET - len(regrets)), "edge"))


def main() -> None:
    log_ratios, seeds = [], parse_seeds(__doc__, 4)
    for name, create_problem in PROBLEMS.items():
        for seed in seeds:
            baseline = compute_regret_curve(create_problem(seed), seed, has_gradients=False)
            curve = compute_regret_curve(
                create_problem(seed), seed, has_gradients=True, target_regret=baseline[-1]
            )
            log_ratios.append(compare_curves(curve, baseline)[0])
        print(f"{name:12}{np.exp(np.mean(log_ratios[-len(seeds) :])):.2f}", flush=True)
    ratio = np.exp(np.mean(log_ratios))
    print(f"{'all':12}{ratio:.2f} ± {ratio * np.std(log_ratios) / np.sqrt(len(log_ratios)):.2f}")


if __name__ == "__main__":
    main()
