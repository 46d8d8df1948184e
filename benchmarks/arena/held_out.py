"""Held-out problems, which were not used to choose the defaults. Use them for reporting, never for tuning."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.arena.problems import DATA_DIRECTORY, Params, Problem, create_bbob, create_emulated_lab

_FIRST_BBOB_INSTANCE = 101


@cache
def _load_table(benchmark_name: str, name: str) -> Any:
    import hpo_benchmarks

    return getattr(hpo_benchmarks, benchmark_name)(name)


def create_tuning_problem(benchmark_name: str, name: str, seed: int) -> Problem:
    """Return a tabular tuning problem. A random replicate is told, and the replicates' mean is scored."""
    table = _load_table(benchmark_name, name)
    (metric,), grid = table.metric_names, table.search_space
    sign = 1.0 if table.directions[metric] == "minimize" else -1.0
    space = {
        parameter: ("choice" if isinstance(values[0], str) else "ordinal", values)
        for parameter, values in grid.items()
    }

    def get_replicates(params: Params) -> np.ndarray:
        key = "".join(str(values.index(params[parameter])) for parameter, values in grid.items())
        return sign * np.array(table._dataset[key][metric])

    optimum = min(sign * np.mean(row[metric]) for row in table._dataset.values())
    return Problem(
        space,
        lambda params: get_replicates(params).mean(),
        60,
        optimum,
        observe=lambda params, rng: rng.choice(get_replicates(params)),
    )


def create_bbob_with_outliers(function_id: int, outlier_sd: float, seed: int) -> Problem:
    """Return a BBOB problem in which 1 result in 12 has an error with standard deviation `outlier_sd`."""
    problem = create_bbob(function_id, 4, 60, seed, _FIRST_BBOB_INSTANCE)

    def observe(params: Params, rng: np.random.Generator) -> float:
        return problem.objective(params) + (rng.random() < 1 / 12) * rng.normal(0, outlier_sd)

    return replace(problem, observe=observe)


def iter_problems() -> Iterator[tuple[str, Callable[[int], Problem]]]:
    yield "tuning/protein", partial(create_tuning_problem, "HPOLib", "protein_structure")
    yield "tuning/slice", partial(create_tuning_problem, "HPOLib", "slice_localization")
    yield "tuning/vehicle", partial(create_tuning_problem, "HPOBench", "vehicle")
    yield "tuning/cifar100", partial(create_tuning_problem, "NASBench201", "cifar100")
    yield "lab/p3ht", partial(create_emulated_lab, DATA_DIRECTORY / "p3ht.csv", -1.0, 50)
    yield "lab/perovskite", partial(create_emulated_lab, DATA_DIRECTORY / "perovskite.csv", 1.0, 50)
    for function_id, dimension, budget in (
        (8, 2, 40),
        (21, 2, 40),
        (6, 3, 50),
        (15, 3, 50),
        (10, 10, 80),
        (17, 10, 80),
    ):
        yield (
            f"sizes/f{function_id:02}in{dimension}",
            partial(create_bbob, function_id, dimension, budget, first_instance=_FIRST_BBOB_INSTANCE),
        )
    yield "blunders/f01", partial(create_bbob_with_outliers, 1, 50.0)
    yield "blunders/f21", partial(create_bbob_with_outliers, 21, 40.0)
