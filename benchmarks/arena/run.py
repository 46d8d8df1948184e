"""Run one optimizer on a suite and append one JSON line per run. Runs already in the output are skipped."""

import argparse
import heapq
import importlib
import json
import re
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.arena.optimizers import OptimizerAdapter
from benchmarks.arena.problems import Problem


def run_optimization(
    adapter: OptimizerAdapter, problem: Problem, seed: int, worker_count: int = 1
) -> dict[str, Any]:
    """Run `problem.budget` trials and return the run's record.

    Simulated evaluation times are log-normal, so trials finish out of order if `worker_count` > 1.
    """
    rng = np.random.default_rng(seed)
    durations = np.random.default_rng([seed, 1]).lognormal(0.0, 0.7, problem.budget)
    running, true_values, observed_values, step_seconds, simulated_time = [], [], [], [], 0.0
    for finished_count in range(problem.budget):
        start = time.perf_counter()
        asked_count = finished_count + len(running)
        for number in range(asked_count, min(finished_count + worker_count, problem.budget)):
            heapq.heappush(running, (simulated_time + durations[number], number, *adapter.ask()))
        ask_seconds = time.perf_counter() - start
        simulated_time, _, params, tell = heapq.heappop(running)
        true_values.append(problem.objective(params))
        result = problem.observe(params, rng) if problem.observe else true_values[-1]
        observed_values.append(float(result + problem.noise * rng.standard_normal()))
        start = time.perf_counter()
        tell(observed_values[-1])
        step_seconds.append(ask_seconds + time.perf_counter() - start)
    optimum = problem.optimum or 0.0
    run = {
        "step_s": round(float(np.median(step_seconds)), 5),
        "best": [float(f"{value:.6g}") for value in np.minimum.accumulate(true_values) - optimum],
    }
    if problem.noise or problem.observe:
        # The true regret of the trial with the best observed value.
        run["luckiest"] = float(f"{true_values[np.argmin(observed_values)] - optimum:.6g}")
        if adapter.recommend:
            run["recommended"] = float(f"{problem.objective(adapter.recommend()) - optimum:.6g}")
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("optimizer", help="a function of optimizers.py, or MODULE:FUNCTION")
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", default="", help="regular expression on family/name")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--workers", type=int, default=1, help="evaluations that run at the same time")
    parser.add_argument(
        "--suite", default="benchmarks.arena.problems", help="module that defines iter_problems()"
    )
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")

    module_name, _, function_name = arguments.optimizer.rpartition(":")
    optimizer = getattr(importlib.import_module(module_name or "benchmarks.arena.optimizers"), function_name)
    lines = arguments.output.read_text().splitlines() if arguments.output.exists() else []
    completed_runs = {(run["problem"], run["seed"]) for run in map(json.loads, lines)}
    for seed in range(arguments.seeds):
        for name, create_problem in importlib.import_module(arguments.suite).iter_problems():
            if (name, seed) in completed_runs or not re.search(arguments.only, name):
                continue
            problem = create_problem(seed)
            with optimizer(problem.space, seed) as adapter:
                record = run_optimization(adapter, problem, seed, arguments.workers)
            with arguments.output.open("a") as file:
                print(json.dumps({"problem": name, "seed": seed} | record, separators=(",", ":")), file=file)


if __name__ == "__main__":
    main()
