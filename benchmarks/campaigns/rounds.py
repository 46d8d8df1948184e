"""Measure the time per round (ask, tell and refit) in each family, relative to Optuna's GPSampler.

Both store their study in SQLite, and asktell is called over gRPC. Run it on an idle machine.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict

from benchmarks.campaigns import optimizers
from benchmarks.campaigns.problems import Problem, iter_problems


def measure_round_seconds(run_round: optimizers.RoundRunner, problem: Problem) -> float:
    """Return the mean seconds per round in the second half of the budget, excluding evaluation time."""
    evaluation_seconds = []

    def evaluate(params):
        start = time.perf_counter()
        outcomes = problem.objective(params)
        evaluation_seconds.append(time.perf_counter() - start)
        return outcomes

    round_count = problem.budget // 2
    for _ in range(round_count):
        run_round(problem.objective)
    start = time.perf_counter()
    for _ in range(round_count):
        run_round(evaluate)
    return (time.perf_counter() - start - sum(evaluation_seconds)) / round_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=sys.executable, help="a Python that has Optuna and scikit-learn")
    parser.add_argument("--only", default="", help="regular expression on family/name")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")
    problems = {
        name: create_problem(0) for name, create_problem in iter_problems() if re.search(arguments.only, name)
    }
    if arguments.as_peer:
        for problem in problems.values():
            with optimizers.optuna_gp(problem, 0, is_persistent=True) as run_round:
                print(measure_round_seconds(run_round, problem))
        return

    from tests.harness import Server

    command = [arguments.peer, "-m", __spec__.name, "--as-peer", "--only", arguments.only]
    peer_times = map(float, subprocess.check_output(command, text=True).split())
    ratios = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory, Server(f"{directory}/rounds.db") as server:
        for (name, problem), peer_seconds in zip(problems.items(), peer_times, strict=True):
            with optimizers.asktell(problem, 0, server.target) as run_round:
                asktell_seconds = measure_round_seconds(run_round, problem)
            ratios[name.split("/")[0]].append(peer_seconds / asktell_seconds)
            print(
                f"{name:26} asktell {1e3 * asktell_seconds:6.1f} ms   "
                f"Optuna {1e3 * peer_seconds:6.1f} ms   {peer_seconds / asktell_seconds:5.1f}×"
            )
    print(
        " | ".join(f"{family} {statistics.geometric_mean(values):.1f}×" for family, values in ratios.items())
    )


if __name__ == "__main__":
    main()
