"""Run one optimizer on the table problems and append one JSON line per run. Recorded runs are skipped."""

import argparse
import importlib
import json
import re
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.arena.score import load_runs
from benchmarks.arena.tables.problems import CurveProblem, iter_problems

CURVE_STRIDE = 10  # epochs for each recorded entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("optimizer", help="a function of optimizers.py, or MODULE:FUNCTION")
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", default="", help="regular expression on family/name")
    parser.add_argument("--seeds", type=int, default=40)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")

    module_name, _, function_name = arguments.optimizer.rpartition(":")
    module = importlib.import_module(module_name or "benchmarks.arena.tables.optimizers")
    completed_runs = load_runs(arguments.output) if arguments.output.exists() else {}
    for seed in range(arguments.seeds):
        for name, create_problem in iter_problems():
            if (name, seed) in completed_runs or not re.search(arguments.only, name):
                continue
            problem, start = create_problem(seed), time.process_time()
            best = np.minimum.accumulate(getattr(module, function_name)(problem, seed)[: problem.budget])
            is_curve = isinstance(problem, CurveProblem)
            best = best[CURVE_STRIDE - 1 :: CURVE_STRIDE] if is_curve else best - problem.optimum
            run = {
                "problem": name,
                "seed": seed,
                "cpu_s": round(time.process_time() - start, 2),
                "best": [float(f"{loss:.5g}") for loss in best],
            }
            with arguments.output.open("a") as file:
                print(json.dumps(run, separators=(",", ":")), file=file)


if __name__ == "__main__":
    main()
