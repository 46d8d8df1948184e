"""Compares the replayed runs with random search, which draws the table's points without replacement."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from asktell.backtest.lookup_table import LookupTable
from asktell.backtest.replay import Run
from asktell.domain.definition import Definition
from asktell.tables.rows import Row

_RANDOM_RUN_COUNT = 1_000
_QUANTILES = (0.1, 0.5, 0.9)


class _Result(NamedTuple):
    score: float
    value: float | None


_NO_RESULT = _Result(-math.inf, None)


@dataclass(frozen=True)
class Curve:
    """Quantiles over the runs of the best value after each experiment; None before a feasible result."""

    worst_decile: list[float | None]
    median: list[float | None]
    best_decile: list[float | None]


@dataclass(frozen=True)
class Comparison:
    objective: str
    optimum: float | None
    """The best feasible value in the table."""
    study: Curve
    random: Curve
    study_experiment_count: int | None
    """The experiment count at which half of the runs have reached the last value of `study.median`."""
    random_experiment_count: int | None
    """The equivalent of `study_experiment_count` for random search. It may exceed the budget."""


def compare_with_random(
    definition: Definition, objective: str, table: LookupTable, runs: Sequence[Run], budget: int
) -> Comparison:
    def score_row(row: Row) -> _Result:
        if row.is_failed or not definition.is_feasible(row.params, row.values):
            return _NO_RESULT
        score = definition.compute_score(objective, row.values[objective])
        return _Result(score, row.values[objective]) if score > -math.inf else _NO_RESULT

    points, rng = [list(map(score_row, rows)) for rows in table.replicates.values()], random.Random(0)
    random_runs = [list(map(rng.choice, rng.sample(points, budget))) for _ in range(_RANDOM_RUN_COUNT)]
    quantiles = _compute_quantiles([list(map(score_row, run.rows)) for run in runs], budget)
    median, counts = quantiles[1], tuple[int | None, ...]((None, None))
    if (final := median[-1]).value is not None:
        hit_count = sum(sum(r.score >= final.score for r in results) / len(results) for results in points)
        counts = (
            [r.score for r in median].index(final.score) + 1,
            compute_median_draws(len(points), hit_count),
        )
    study_curve, random_curve = (
        Curve(*([result.value for result in curve] for curve in curves))
        for curves in (quantiles, _compute_quantiles(random_runs, budget))
    )
    optimum = max((result for results in points for result in results), key=_get_score)
    return Comparison(objective, optimum.value, study_curve, random_curve, counts[0], counts[1])


def compute_median_draws(point_count: int, hit_count: float) -> int:
    """Return the median number of draws without replacement until one of `hit_count` points is drawn."""
    miss_probability = 1.0
    for draw_count in range(1, point_count):
        miss_probability *= 1 - hit_count / (point_count - draw_count + 1)
        if miss_probability <= 0.5 + 1e-9:
            return draw_count
    return point_count


def _get_score(result: _Result) -> float:
    return result.score


def _select_better(first: _Result, second: _Result) -> _Result:
    return max(first, second, key=_get_score)


def _compute_quantiles(runs: Sequence[list[_Result]], budget: int) -> list[list[_Result]]:
    """Return the curve of the best result so far at each of `_QUANTILES`. A short run keeps its best."""
    padded = (run + [_NO_RESULT] * (budget - len(run)) for run in runs)
    curves = [accumulate(run, _select_better) for run in padded]
    columns = [sorted(column, key=_get_score) for column in zip(*curves, strict=True)]
    return [[column[int(quantile * len(runs))] for column in columns] for quantile in _QUANTILES]
