"""Problems whose constraints are known formulas: the nonlinear and the cardinality family.

A formulation is one way to state a problem. All but `native` also run on versions that accept only linear
constraints. Each run appends a JSON line for benchmarks.arena.score.
"""

import argparse
import itertools
import json
import math
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize

type Params = dict[str, float]
_INFEASIBLE_REGRET = 1e9  # recorded until the first feasible result
_MAX_SKIPS_PER_EVALUATION = 4


@dataclass(frozen=True)
class Problem:
    bounds: dict[str, tuple[float, float]]
    objective: Callable[[Params], float]
    budget: int
    optimum: float
    linear: Sequence[str] = ()
    nonlinear: Sequence[str] = ()
    """Like `linear`: expressions that must be at most 0."""
    max_count: int = 0
    """If set, the parameters sum to 1, and at most this many are nonzero."""

    def compute_constraints(self, params: Params, expressions: Sequence[str]) -> list[float]:
        return [eval(expression, {"sqrt": math.sqrt}, dict(params)) for expression in expressions]

    def is_feasible(self, params: Params) -> bool:
        if self.max_count:
            return sum(value > 1e-9 for value in params.values()) <= self.max_count
        return max(self.compute_constraints(params, [*self.linear, *self.nonlinear])) <= 1e-8

    def truncate(self, params: Params) -> Params:
        """Return the mixture of the `max_count` largest ingredients."""
        names = sorted(params, key=params.__getitem__)[-self.max_count :]
        weights = {name: params[name] + 1e-12 for name in names}
        return {name: weights.get(name, 0.0) / sum(weights.values()) for name in params}


def create_design(
    bounds: dict[str, tuple[float, float]], cost: str, optimum: float, seed: int, **constraints: Sequence[str]
) -> Problem:
    """The seed widens each range by up to 20% at the top."""
    rng = np.random.default_rng(seed)
    bounds = {name: (low, high + 0.2 * rng.random() * (high - low)) for name, (low, high) in bounds.items()}
    return Problem(bounds, lambda params: eval(cost, {}, dict(params)), 40, optimum, **constraints)


_WELD_RADIUS = "sqrt((l**2 + (h + t)**2) / 4)"
_PRIMARY_SHEAR = "(6000 / (sqrt(2) * h * l))"
_TORSION = f"(6000 * (14 + l / 2) * {_WELD_RADIUS} / (2 * sqrt(2) * h * l * (l**2 / 12 + (h + t)**2 / 4)))"
_SHEAR = f"sqrt({_PRIMARY_SHEAR}**2 + {_PRIMARY_SHEAR} * {_TORSION} * l / {_WELD_RADIUS} + {_TORSION}**2)"


def create_mixture(build_loss: Callable, size: int, max_count: int, seed: int) -> Problem:
    """`build_loss` returns a function of mixtures (..., size). The optimum is searched on every support."""
    loss, rng = build_loss(size, np.random.default_rng(seed)), np.random.default_rng(0)
    weights = np.vstack([rng.dirichlet(np.ones(max_count), 500), np.eye(max_count)])
    bases = [np.eye(size)[list(support)] for support in itertools.combinations(range(size), max_count)]
    optimum = min(
        minimize(
            lambda w, basis=basis: loss(w @ basis),
            weights[loss(weights @ basis).argmin()],
            method="SLSQP",
            bounds=[(0, 1)] * max_count,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
            tol=1e-12,
        ).fun
        for basis in sorted(bases, key=lambda basis: loss(weights @ basis).min())[:10]
    )
    bounds = {f"x{index}": (0.0, 1.0) for index in range(size)}
    return Problem(
        bounds,
        lambda params: float(loss(np.array([params[n] for n in bounds]))),
        50,
        optimum,
        max_count=max_count,
    )


def build_blend_loss(size: int, rng: np.random.Generator) -> Callable:
    """Scheffé's quadratic mixture model, in which most pairs of ingredients are synergistic."""
    linear, pairs = rng.normal(size=size), np.triu(rng.normal(-3, 3, (size, size)), 1)
    return lambda x: x @ linear + np.vecdot(x @ pairs, x)


def build_pigment_loss(size: int, rng: np.random.Generator) -> Callable:
    """The distance to the Kubelka-Munk reflectance of a mixture of all pigments."""
    centers, widths = rng.random((size, 1)), rng.uniform(0.08, 0.25, (size, 1))
    absorption = 0.05 + 4 * np.exp(-(((np.linspace(0, 1, 16) - centers) / widths) ** 2))

    def compute_reflectance(x: np.ndarray) -> np.ndarray:
        ratio = x @ absorption
        return 1 + ratio - np.sqrt(ratio**2 + 2 * ratio)

    target = compute_reflectance(rng.dirichlet(np.full(size, 0.5)))
    return lambda x: np.linalg.norm(compute_reflectance(x) - target, axis=-1)


def build_portfolio_loss(size: int, rng: np.random.Generator) -> Callable:
    """The negated Sharpe ratio of assets with three common factors."""
    loadings, returns = rng.normal(0.05, 0.1, (size, 3)), rng.uniform(0.02, 0.12, size)
    covariance = loadings @ loadings.T + np.diag(rng.uniform(0.1, 0.2, size) ** 2)
    return lambda x: -(x @ returns) / np.sqrt(np.vecdot(x @ covariance, x))


PROBLEMS: dict[str, Callable[[int], Problem]] = {
    "nonlinear/vessel": partial(
        create_design,
        {"shell": (0.0625, 6.1875), "head": (0.0625, 6.1875), "r": (10, 200), "l": (10, 200)},
        "0.6224 * shell * r * l + 1.7781 * head * r**2 + 3.1661 * shell**2 * l + 19.84 * shell**2 * r",
        5885.33,
        linear=["0.0193 * r - shell", "0.00954 * r - head", "l - 200"],
        nonlinear=[f"1 - {math.pi} * (r**2 * l + 4 / 3 * r**3) / 1296000"],
    ),
    "nonlinear/spring": partial(
        create_design,
        {"d": (0.05, 0.2), "c": (0.25, 1.3), "n": (2, 15)},
        "(n + 2) * c * d**2",
        0.012665,
        linear=["c + d - 1.5"],
        nonlinear=[
            "1 - c**3 * n / (71785 * d**4)",
            "(4 * c**2 - d * c) / (12566 * (c * d**3 - d**4)) + 1 / (5108 * d**2) - 1",
            "1 - 140.45 * d / (c**2 * n)",
        ],
    ),
    "nonlinear/welded_beam": partial(
        create_design,
        {"h": (0.125, 2), "l": (0.1, 10), "t": (0.1, 10), "b": (0.1, 2)},
        "1.10471 * h**2 * l + 0.04811 * t * b * (14 + l)",
        1.72485,
        linear=["h - b"],
        nonlinear=[
            f"{_SHEAR} / 13600 - 1",
            "504000 / (b * t**2) / 30000 - 1",
            "2.1952 / (t**3 * b) / 0.25 - 1",
            "1 - 102372.449 * (1 - 0.0282346 * t) * t * b**3 / 6000",
        ],
    ),
    "cardinality/blend": partial(create_mixture, build_blend_loss, 10, 3),
    "cardinality/pigments": partial(create_mixture, build_pigment_loss, 12, 3),
    "cardinality/portfolio": partial(create_mixture, build_portfolio_loss, 15, 4),
}


@contextmanager
def open_study(problem: Problem, seed: int, constraints: list[str], **settings: Any) -> Iterator[Any]:
    import asktell

    settings.setdefault("space", {name: asktell.Float(*bounds) for name, bounds in problem.bounds.items()})
    constraints = [*(f"{expression} <= 0" for expression in problem.linear), *constraints]
    with tempfile.TemporaryDirectory() as directory, asktell.connect(f"{directory}/arena.db") as client:
        yield client.study("arena", minimize="y", constraints=constraints, seed=seed, **settings)


def _format_total(names: Any) -> str:
    return f"{' + '.join(names)} == 1"


def run_native(problem: Problem, seed: int) -> Iterator[Params]:
    """State every constraint as it is. Like each formulation, yield the points that are evaluated."""
    constraints = [f"{expression} <= 0" for expression in problem.nonlinear]
    if problem.max_count:
        count = f"count_nonzero({', '.join(problem.bounds)}) <= {problem.max_count}"
        constraints = [_format_total(problem.bounds), count]
    with open_study(problem, seed, constraints) as study:
        for trial in study:
            yield trial.params
            trial.tell(problem.objective(trial.params))


def run_outcomes(problem: Problem, seed: int) -> Iterator[Params]:
    """Tell each nonlinear expression as a bounded outcome."""
    names = [f"g{index}" for index in range(len(problem.nonlinear))]
    with open_study(problem, seed, [f"{name} <= 0" for name in names], outcomes=names) as study:
        for trial in study:
            yield trial.params
            values = problem.compute_constraints(trial.params, problem.nonlinear)
            trial.tell({"y": problem.objective(trial.params)} | dict(zip(names, values, strict=True)))


def run_skipping(problem: Problem, seed: int) -> Iterator[Params]:
    """Fail an infeasible suggestion without evaluating it, which is free up to a limit."""
    skips_left = _MAX_SKIPS_PER_EVALUATION * problem.budget
    with open_study(problem, seed, []) as study:
        for trial in study:
            if problem.is_feasible(trial.params):
                yield trial.params
                trial.tell(problem.objective(trial.params))
            else:
                if (skips_left := skips_left - 1) < 0:
                    yield trial.params
                trial.fail("infeasible")


def run_truncation(problem: Problem, seed: int) -> Iterator[Params]:
    """Ask for any mixture, and evaluate its largest ingredients."""
    with open_study(problem, seed, [_format_total(problem.bounds)]) as study:
        for trial in study:
            yield (params := problem.truncate(trial.params))
            trial.tell(problem.objective(params))


def run_switches(problem: Problem, seed: int) -> Iterator[Params]:
    """Bound each ingredient by a binary parameter, and limit the sum of those."""
    import asktell

    space = {name: asktell.Float(0, 1) for name in problem.bounds}
    switches = {f"has_{name}": asktell.Int(0, 1) for name in space}
    constraints = [_format_total(space), f"{' + '.join(switches)} <= {problem.max_count}"]
    constraints += [f"{name} <= has_{name}" for name in space]
    with open_study(problem, seed, constraints, space=space | switches) as study:
        for trial in study:
            yield (params := {name: trial.params[name] for name in space})
            trial.tell(problem.objective(params))


def run_slots(problem: Problem, seed: int) -> Iterator[Params]:
    """Choose an ingredient and its amount for each of `max_count` slots."""
    import asktell

    amounts = {f"amount{index}": asktell.Float(0, 1) for index in range(problem.max_count)}
    space = amounts | {f"{name}_of": asktell.Choice(list(problem.bounds)) for name in amounts}
    with open_study(problem, seed, [_format_total(amounts)], space=space) as study:
        for trial in study:
            params = dict.fromkeys(problem.bounds, 0.0)
            for name in amounts:
                params[trial.params[f"{name}_of"]] += trial.params[name]
            yield params
            trial.tell(problem.objective(params))


def run_optuna_gp(problem: Problem, seed: int) -> Iterator[Params]:
    """GPSampler models every constraint as an outcome. A mixture is truncated and normalized."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def get_constraints(trial: Any) -> list[float]:
        return problem.compute_constraints(trial.params, [*problem.linear, *problem.nonlinear])

    sampler = optuna.samplers.GPSampler(
        seed=seed, constraints_func=None if problem.max_count else get_constraints
    )
    study = optuna.create_study(sampler=sampler)
    while True:
        trial = study.ask()
        params = {name: trial.suggest_float(name, *bounds) for name, bounds in problem.bounds.items()}
        yield (params := problem.truncate(params) if problem.max_count else params)
        study.tell(trial, problem.objective(params))


FORMULATIONS = {
    "native": (run_native, ""),
    "outcomes": (run_outcomes, "nonlinear/"),
    "skipping": (run_skipping, "nonlinear/"),
    "truncation": (run_truncation, "cardinality/"),
    "switches": (run_switches, "cardinality/"),
    "slots": (run_slots, "cardinality/"),
    "optuna_gp": (run_optuna_gp, ""),
}
"""Each formulation's function, and the prefix of the problems that it can state."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formulation", choices=FORMULATIONS)
    parser.add_argument("output", type=Path, help="runs that are already in this file are skipped")
    parser.add_argument("--only", default="", help="regular expression on family/name")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")
    run_formulation, prefix = FORMULATIONS[arguments.formulation]
    lines = arguments.output.read_text().splitlines() if arguments.output.exists() else []
    completed_runs = {(run["problem"], run["seed"]) for run in map(json.loads, lines)}
    for seed, name in itertools.product(range(arguments.seeds), PROBLEMS):
        if name.startswith(prefix) and re.search(arguments.only, name) and (name, seed) not in completed_runs:
            problem = PROBLEMS[name](seed)
            regrets = [
                problem.objective(params) - problem.optimum
                if problem.is_feasible(params)
                else _INFEASIBLE_REGRET
                for params in itertools.islice(run_formulation(problem, seed), problem.budget)
            ]
            best = [float(f"{regret:.6g}") for regret in np.minimum.accumulate(regrets)]
            run = {
                "problem": name,
                "seed": seed,
                "infeasible": regrets.count(_INFEASIBLE_REGRET),
                "best": best,
            }
            with arguments.output.open("a") as file:
                print(json.dumps(run, separators=(",", ":")), file=file)


if __name__ == "__main__":
    main()
