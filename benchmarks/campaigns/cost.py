"""Measure what a fidelity parameter, or `cost=`, saves against the same study without it.

Cost ratio: in a pair of runs, the threshold is the worse of the two final values at the highest fidelity, and
the ratio is the plain run's cost of reaching it divided by the other run's. It is clipped to [1/10, 10], and
a problem's score is the geometric mean over seeds. `cofs` reads cofs.csv from the directory in ARENA_DATA.
"""

import argparse
import csv
import heapq
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from asktell import Float, Int, Ordinal, Pool
from asktell.domain.definition import Definition
from asktell.domain.records import Observation
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.optimizer import Optimizer
from benchmarks.arena.problems import _HARTMANN_CENTERS, _HARTMANN_EXPONENTS, branin, hartmann6, levy
from benchmarks.arena.score import compare_curves


@dataclass(frozen=True)
class Problem:
    evaluate: Callable[[dict], tuple[float, float]]
    """Returns the loss and the cost. Without the parameter "fidelity", it evaluates the highest."""
    plain: dict
    """The settings of the study without the feature."""
    aware: dict
    cost_budget: float
    tolerance: float = field(default=0.0)
    """Losses this close to the threshold have reached it."""


def create_cube(dimension):
    return {f"x{i}": Float(0, 1) for i in range(dimension)}


def get_point(params):
    return np.array([value for name, value in params.items() if name != "fidelity"])


def create_pair(high, low, dimension, cost_budget, tolerance):
    """Return a problem with two fidelities, of which the lower costs a tenth."""

    def evaluate(params):
        fidelity = params.get("fidelity", 1)
        return float((high if fidelity == 1 else low)(get_point(params))), fidelity

    space = create_cube(dimension)
    aware = {"space": space | {"fidelity": Ordinal([0.1, 1], fidelity=True)}}
    return Problem(evaluate, {"space": space}, aware, cost_budget, tolerance)


def create_biased_pair(function, dimension, amplitude, cost_budget, tolerance):
    """The low fidelity is shifted by 0.02 of each range, scaled by 0.9, and has a smooth bias."""

    def low(x):
        return 0.9 * function(x + 0.02) + amplitude * (1 + np.sin(3 * x.sum()))

    return create_pair(function, low, dimension, cost_budget, tolerance)


def augmented_branin(x):
    """The lowest fidelity of the augmented Branin function of Wu et al. (2019)."""
    return branin(x + np.array([0, 0.1 * (15 * x[0] - 5) ** 2 / 15]))


def augmented_hartmann(x):
    """The weights of the four terms are those of Kandasamy et al. (2016) at their lowest fidelity."""
    terms = np.exp(-(_HARTMANN_EXPONENTS * (x - _HARTMANN_CENTERS) ** 2).sum(axis=1))
    return hartmann6(x) - 3 * np.dot([0.01, -0.01, -0.1, 0.1], terms)


def create_cofs():
    with (Path(os.environ["ARENA_DATA"]) / "cofs.csv").open() as file:
        rows = [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]
    results = [{1: row.pop("high_fidelity"), 0.065: row.pop("low_fidelity")} for row in rows]
    results_by_point = {tuple(row.values()): result for row, result in zip(rows, results, strict=True)}

    def evaluate(params):
        fidelity = params.get("fidelity", 1)
        return -results_by_point[tuple(get_point(params))][fidelity], fidelity

    pool = Pool(
        [row | {"fidelity": fidelity} for row in rows for fidelity in (0.065, 1)], fidelity="fidelity"
    )
    return Problem(evaluate, {"space": Pool(rows)}, {"space": pool}, 30)


def create_digits():
    """Kernel ridge regression on scikit-learn's digits. The fidelity is the number of training images."""
    from sklearn.datasets import load_digits
    from sklearn.kernel_ridge import KernelRidge

    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    images, targets = images[order] / 16, np.eye(10)[labels[order]]

    def evaluate(params):
        count = params.get("fidelity", 540)
        features = images ** params["power"] - params["offset"]
        model = KernelRidge(alpha=params["alpha"], kernel="rbf", gamma=params["gamma"])
        predictions = model.fit(features[:count], targets[:count]).predict(features[-300:])
        return float(np.mean((predictions - targets[-300:]) ** 2)), count

    space = {
        "alpha": Float(1e-6, 100, log=True),
        "gamma": Float(1e-4, 10, log=True),
        "power": Float(0.1, 10, log=True),
        "offset": Float(0, 1),
    }
    aware = {"space": space | {"fidelity": Int(20, 540, log=True, fidelity=True)}}
    return Problem(evaluate, {"space": space}, aware, 20 * 540, 1e-4)


def create_costly(function, dimension, compute_exponent, cost_budget, tolerance):
    """The cost is 100 to the power of `compute_exponent`, which is from 0 to 1."""

    def evaluate(params):
        x = get_point(params)
        return float(function(x)), 100 ** float(compute_exponent(x))

    space = create_cube(dimension)
    return Problem(evaluate, {"space": space}, {"space": space, "cost": "cost"}, cost_budget, tolerance)


def levy4(x):
    return levy(20 * (x - [0.3, 0.75, 0.2, 0.65]))


def saturating(x):
    """As with a network's width and training time, the last two parameters have diminishing returns."""
    return levy4(x[:4]) + np.exp(-5 * x[4:]).sum()


def create_peak(optimum):
    """Return a cost exponent that is 1 at `optimum` and 0 at the corner farthest from it."""
    optimum = np.array(optimum)
    return lambda x: 1 - np.linalg.norm(x - optimum) / np.linalg.norm(np.maximum(optimum, 1 - optimum))


HARTMANN_OPTIMUM = [0.2017, 0.15, 0.4769, 0.2753, 0.3117, 0.6573]
PROBLEMS = {
    "fidelity/cofs": create_cofs,
    "fidelity/digits": create_digits,
    "fidelity/augmented_branin": partial(create_pair, branin, augmented_branin, 2, 15, 0.02),
    "fidelity/augmented_hartmann": partial(create_pair, hartmann6, augmented_hartmann, 6, 30, 0.02),
    "fidelity/branin": partial(create_biased_pair, branin, 2, 5, 15, 0.02),
    "fidelity/hartmann": partial(create_biased_pair, hartmann6, 6, 0.1, 30, 0.02),
    "fidelity/levy": partial(create_biased_pair, levy4, 4, 1, 25, 0.02),
    "misleading/branin": partial(create_pair, branin, lambda x: -branin(x), 2, 25, 0.02),
    "misleading/hartmann": partial(create_pair, hartmann6, lambda x: hartmann6(1 - x), 6, 40, 0.02),
    "misleading/levy": partial(create_pair, levy4, lambda x: levy4(1 - x), 4, 30, 0.02),
    "cost/branin": partial(create_costly, branin, 2, lambda x: x[0], 300, 0.02),
    "cost/hartmann": partial(create_costly, hartmann6, 6, lambda x: x[2], 500, 0.02),
    "cost/levy": partial(create_costly, levy4, 4, lambda x: x[3], 600, 0.02),
    "cost/saturating": partial(create_costly, saturating, 6, lambda x: x[4:].mean(), 800, 0.02),
    "dearest/hartmann": partial(create_costly, hartmann6, 6, create_peak(HARTMANN_OPTIMUM), 1500, 0.02),
    "dearest/levy": partial(create_costly, levy4, 4, create_peak([0.3, 0.75, 0.2, 0.65]), 1200, 0.02),
    "dearest/corner": partial(create_costly, lambda x: np.sum((1 - x) ** 2), 4, np.mean, 600, 0.002),
}


def run_study(problem, settings, seed, worker_count, config=None):
    """Return (total cost, loss) after each result at the highest fidelity, and the CPU seconds per trial."""
    definition = Definition.create(minimize="loss", seed=seed, **settings)
    if definition.has_cost:
        definition = Definition.create(**definition.settings | {"cost_budget": problem.cost_budget})
    optimizer, state, running, curve = Optimizer(definition, config or OptimizerConfig()), b"", [], []
    trial_count, now, total_cost, seconds = 0, 0.0, 0.0, 0.0
    while total_cost < problem.cost_budget:
        while len(running) < worker_count:
            start = time.process_time()
            (point,), state, _ = optimizer.suggest([{}], trial_count, state)
            seconds += time.process_time() - start
            if point is None:
                break
            assert point.source != "fallback"
            trial_count += 1
            trial = Observation(id=trial_count, state="running", params=point.params, source=point.source)
            optimizer.history.observe([trial])
            loss, cost = problem.evaluate(point.params)
            heapq.heappush(running, (now + cost, trial.id, trial, loss, cost))
        if not running:
            break
        now, _, trial, loss, trial.cost = heapq.heappop(running)
        trial.state, trial.values, total_cost = "completed", {"loss": loss}, total_cost + trial.cost
        optimizer.history.observe([trial])
        if definition.is_highest_fidelity(trial.params):
            curve.append((total_cost, loss))
    return np.array(curve), seconds / trial_count


def compute_cost_ratio(curve, plain_curve, tolerance):
    threshold = max(curve[:, 1].min(), plain_curve[:, 1].min()) + tolerance
    cost, plain_cost = (c[np.argmax(c[:, 1] <= threshold), 0] for c in (curve, plain_curve))
    return np.clip(plain_cost / cost, 0.1, 10)


def compute_evaluation_ratio(curve, plain_curve, cost_budget):
    """Return the arena's evaluation ratio, with a thousandth of `cost_budget` in place of an evaluation."""
    grid = np.linspace(0, cost_budget, 1001)[1:, None]
    curves = (np.where(c[:, 0] <= grid, c[:, 1], 1e9).min(axis=1) for c in (curve, plain_curve))
    return np.exp(compare_curves(*curves)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--problems", default="", help="a regular expression")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 8), metavar=("START", "STOP"))
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    for name in filter(re.compile(arguments.problems).search, PROBLEMS):
        problem, rows = PROBLEMS[name](), []
        for seed in range(*arguments.seeds):
            plain, plain_seconds = run_study(problem, problem.plain, seed, arguments.workers)
            aware, seconds = run_study(problem, problem.aware, seed, arguments.workers)
            ratio = compute_cost_ratio(aware, plain, problem.tolerance)
            arena_ratio = compute_evaluation_ratio(aware, plain, problem.cost_budget)
            rows.append(
                (
                    np.log(ratio),
                    np.log(arena_ratio),
                    aware[:, 1].min(),
                    plain[:, 1].min(),
                    seconds / plain_seconds,
                )
            )
        log_ratios, log_arena_ratios, *columns = np.transpose(rows)
        ratio, (loss, plain_loss, slowdown) = np.exp(log_ratios.mean()), np.median(columns, axis=1)
        print(
            f"{name:28} ratio {ratio:.2f} ± {ratio * log_ratios.std() / np.sqrt(len(rows)):.2f}; "
            f"evaluation ratio {np.exp(log_arena_ratios.mean()):.2f}; "
            f"median loss {loss:.4g} against {plain_loss:.4g}; CPU time per ask × {slowdown:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
