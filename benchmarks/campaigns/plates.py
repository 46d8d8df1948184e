"""Measure batches: shared values against random ones, and batches of several sizes against single asks.

python -m benchmarks.campaigns.plates shared --seeds 10
python -m benchmarks.campaigns.plates sizes --seeds 3
"""

import argparse
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from asktell.domain.definition import Definition
from asktell.domain.records import Observation
from asktell_server.optimizer.optimizer import Optimizer
from asktell_server.optimizer.policies.shared_values import BatchOptions
from benchmarks.arena import problems, score
from benchmarks.arena.optimizers import convert_space
from benchmarks.arena.problems import Params, Problem

PLATE_SIZE, PLATE_COUNT = 12, 8
BATCH_SIZES, EVALUATION_COUNT = (5, 24, 96), 192


def create_reaction(seed: int) -> Problem:
    """Return the yield of B in A → B → C, with Arrhenius rates that depend on the catalyst."""
    rng = np.random.default_rng(seed)
    activities = dict(zip("abcd", rng.normal(0, 0.7, (4, 2)), strict=True))
    reference_temperature, best_ratio = rng.uniform(325, 385), rng.uniform(1.2, 2.6)

    def compute_loss(params: Params) -> float:
        exponents = np.array([7e3, 1.2e4]) * (1 / reference_temperature - 1 / (params["temperature"] + 273))
        formation, decay = np.exp(activities[params["catalyst"]] + exponents) * [
            0.02 * params["loading"],
            0.006,
        ]
        remaining = np.exp(-decay * params["minutes"]) - np.exp(-formation * params["minutes"])
        selectivity = np.exp(-(((params["ratio"] - best_ratio) / 1.5) ** 2))
        return float(100 - 100 * selectivity * formation / (formation - decay) * remaining)

    space = {
        "temperature": ("float", 30.0, 140.0),
        "minutes": ("log", 5.0, 240.0),
        "catalyst": ("choice", list(activities)),
        "loading": ("float", 0.2, 3.0),
        "ratio": ("float", 1.0, 3.0),
    }
    return Problem(space, compute_loss, PLATE_SIZE * PLATE_COUNT, noise=0.5)


def iter_plate_problems() -> Iterator[tuple[str, Callable[[int], Problem], Sequence[str]]]:
    """Yield the name, the factory and the shared parameters of each problem."""
    yield "plate/reaction", create_reaction, ["temperature", "minutes"]
    yield "plate/hartmann6", problems.create_hartmann6, ["x0", "x1"]
    yield "plate/levy4", partial(problems.create_shifted, problems.levy, 4, 10.0, 0), ["x0"]
    yield "plate/ackley5", partial(problems.create_shifted, problems.ackley, 5, 10.0, 0), ["x0"]


def iter_batch_problems() -> Iterator[tuple[str, Callable[[int], Problem]]]:
    yield "batch/reaction", create_reaction
    yield "batch/hartmann6", problems.create_hartmann6
    yield "batch/levy8", partial(problems.create_shifted, problems.levy, 8, 10.0, 0)
    yield "batch/ackley8", partial(problems.create_shifted, problems.ackley, 8, 10.0, 0)


def run_batches(
    problem: Problem,
    seed: int,
    batch_size: int,
    evaluation_count: int,
    shared_names: Sequence[str] = (),
    is_random: bool = False,
) -> np.ndarray:
    """Return the lowest noise-free regret after each evaluation. `is_random` draws the shared values."""
    optimizer = Optimizer(Definition.create(space=convert_space(problem.space), minimize="y", seed=seed))
    encoding, rng = optimizer.history.encoding, np.random.default_rng([seed, 1])
    state, regrets = b"", list[float]()
    for ask_number, start in enumerate(range(0, evaluation_count, batch_size)):
        count = min(batch_size, evaluation_count - start)
        random_point = encoding.decode(encoding.transform_from_unit_cube(rng.random(encoding.dimension)))
        fixed = {name: random_point[name] for name in shared_names if is_random}
        options = BatchOptions(() if is_random else shared_names)
        points, state, _ = optimizer.suggest([fixed] * count, ask_number, state, [options] * count)
        for params, source in points:
            regrets.append((value := problem.objective(params)) - (problem.optimum or 0.0))
            values = {"y": float(value + problem.noise * rng.standard_normal())}
            trial = Observation(
                id=len(regrets), state="completed", params=params, values=values, source=source
            )
            optimizer.history.observe([trial])
    return np.minimum.accumulate(regrets)


def print_scores(title: str, runs: score.Runs, baseline_runs: score.Runs) -> None:
    scores = score.compare_runs(runs, baseline_runs, by_problem=True)
    cells = (f"{name} {value.ratio:.2f}±{value.ratio * value.error:.2f}" for name, value in scores.items())
    print(f"{title}:", " | ".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("comparison", choices=["shared", "sizes"])
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore")
    seeds = range(arguments.seeds)

    def run_plates(is_random: bool) -> score.Runs:
        return {
            (name, seed): run_batches(
                create(seed), seed, PLATE_SIZE, PLATE_SIZE * PLATE_COUNT, names, is_random
            )
            for name, create, names in iter_plate_problems()
            for seed in seeds
        }

    def run_size(batch_size: int) -> score.Runs:
        return {
            (name, seed): run_batches(create(seed), seed, batch_size, EVALUATION_COUNT)
            for name, create in iter_batch_problems()
            for seed in seeds
        }

    if arguments.comparison == "shared":
        print_scores("against random shared values", run_plates(False), run_plates(True))
    else:
        single_runs = run_size(1)
        for batch_size in BATCH_SIZES:
            print_scores(f"batches of {batch_size}", run_size(batch_size), single_runs)


if __name__ == "__main__":
    main()
