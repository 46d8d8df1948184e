"""Compare `recommend` with `best` under observation noise, for each policy.

The output is the geometric mean of the true regret on the arena's noisy problems. Policies other than `ei`
are slower and run a quarter of the seeds.
"""

import numpy as np

from benchmarks.arena.problems import Problem, iter_problems
from benchmarks.theory.common import open_problem_study, parse_seeds


def compute_regrets(problem: Problem, seed: int, policy: str) -> list[float]:
    rng = np.random.default_rng([seed, 7])
    with open_problem_study(problem, seed, policy=policy) as study:
        for trial in study:
            trial.tell(problem.objective(trial.params) + problem.noise * rng.standard_normal())
        return [
            problem.objective(result.params) - problem.optimum for result in (study.best(), study.recommend())
        ]


def main() -> None:
    all_seeds = parse_seeds(__doc__, 24)
    noisy_problems = {
        name: create_problem for name, create_problem in iter_problems() if name.startswith("noisy/")
    }
    for policy in ("ei", "knowledge_gradient", "thompson"):
        seeds = all_seeds if policy == "ei" else all_seeds[: 1 + (len(all_seeds) - 1) // 4]
        log_regrets = np.log(
            [
                [compute_regrets(create_problem(seed), seed, policy) for seed in seeds]
                for create_problem in noisy_problems.values()
            ]
        )
        for name, (best, recommended) in zip(noisy_problems, np.exp(log_regrets.mean(axis=1)), strict=True):
            print(f"{policy:20}{name:18}best {best:.3f}  recommend {recommended:.3f}")
        log_ratios = (log_regrets[..., 1] - log_regrets[..., 0]).ravel()
        print(
            f"{policy:20}recommend has {np.exp(log_ratios.mean()):.2f} of the regret, "
            f"and less in {np.sum(log_ratios < 0)} of {len(log_ratios)} runs",
            flush=True,
        )


if __name__ == "__main__":
    main()
