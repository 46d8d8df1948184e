"""Create studies for the arena's problems through the SDK."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

import asktell
from benchmarks.arena import problems
from benchmarks.arena.problems import Params, Problem

SMOOTH_PROBLEMS = {
    name: dict(problems.iter_problems())[name]
    for name in (
        "classic/branin",
        "classic/hartmann6",
        "classic/levy8",
        "bbob/f01",
        "bbob/f02",
        "bbob/f08",
        "bbob/f10",
        "bbob/f14",
    )
}
_PARAMETER_FACTORIES = {"float": asktell.Float, "log": partial(asktell.Float, log=True)}


def parse_seeds(description: str | None, default_count: int) -> range:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=default_count)
    return range(parser.parse_args().seeds)


@contextmanager
def open_temporary_study(**settings: Any) -> Iterator[asktell.Study]:
    with tempfile.TemporaryDirectory() as directory, asktell.connect(f"{directory}/benchmark.db") as client:
        yield client.study("benchmark", **settings)


@contextmanager
def open_problem_study(problem: Problem, seed: int, **settings: Any) -> Iterator[asktell.Study]:
    space = {name: _PARAMETER_FACTORIES[kind](*bounds) for name, (kind, *bounds) in problem.space.items()}
    with open_temporary_study(
        space=space, minimize="y", seed=seed, **{"budget": problem.budget} | settings
    ) as study:
        yield study


def sample_uniform(problem: Problem, count: int, rng: np.random.Generator) -> list[Params]:
    return [
        {name: rng.uniform(*bounds) for name, (_, *bounds) in problem.space.items()} for _ in range(count)
    ]
