"""Run one optimizer on the four families and append one JSON line per run, for benchmarks.arena.score."""

import argparse
import importlib
import json
import re
import warnings
from pathlib import Path

import moocore
import numpy as np

from benchmarks.campaigns.optimizers import RoundRunner
from benchmarks.campaigns.problems import Problem, iter_problems

_INFEASIBLE_REGRET = 1e9  # recorded until the first feasible result


def compute_regret(problem: Problem, results: list[list[float] | None]) -> float:
    """Return the gap between `problem.optimum` and the best value or hypervolume of feasible `results`."""
    objective_count = problem.objective_count
    feasible = np.array(
        [y[:objective_count] for y in results if y is not None and max(y[objective_count:], default=0) <= 0]
    )
    if not len(feasible):
        return _INFEASIBLE_REGRET
    if problem.reference:
        return problem.optimum - moocore.hypervolume(feasible, ref=problem.reference)
    return feasible.min() - problem.optimum


def run_optimization(run_round: RoundRunner, problem: Problem) -> dict:
    results = []

    def evaluate(params):
        results.append(problem.objective(params))
        return results[-1]

    for _ in range(problem.budget):
        run_round(evaluate)
    best = [float(f"{compute_regret(problem, results[: index + 1]):.6g}") for index in range(problem.budget)]
    return {"failed": results.count(None), "best": best}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("optimizer", help="a function of optimizers.py, or MODULE:FUNCTION")
    parser.add_argument("output", type=Path, help="runs that are already in this file are skipped")
    parser.add_argument("--only", default="", help="regular expression on family/name")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")

    module_name, _, function_name = arguments.optimizer.rpartition(":")
    optimizer = getattr(
        importlib.import_module(module_name or "benchmarks.campaigns.optimizers"), function_name
    )
    lines = arguments.output.read_text().splitlines() if arguments.output.exists() else []
    completed_runs = {(run["problem"], run["seed"]) for run in map(json.loads, lines)}
    for seed in range(arguments.seeds):
        for name, create_problem in iter_problems():
            if (name, seed) not in completed_runs and re.search(arguments.only, name):
                problem = create_problem(seed)
                with optimizer(problem, seed) as run_round:
                    run = {"problem": name, "seed": seed} | run_optimization(run_round, problem)
                with arguments.output.open("a") as file:
                    print(json.dumps(run, separators=(",", ":")), file=file)


if __name__ == "__main__":
    main()
