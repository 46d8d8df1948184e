"""A study's trials as arrays, in which the trial with `id` has the row `id − 1`."""

import math
from collections.abc import Iterable
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from asktell.domain.censored import get_side
from asktell.domain.definition import Definition
from asktell.domain.parameters import Range
from asktell.domain.records import Observation
from asktell.domain.space import Pool
from asktell_server.gp.linalg import Array, Indices, Mask
from asktell_server.optimizer.scores import reflect_at_peak
from asktell_server.optimizer.space.encoding import Encoding
from asktell_server.optimizer.space.point_counter import PointCounter

IGNORED, PENDING, FAILED, STOPPED, COMPLETED = range(5)
_STAGES = {
    "queued": PENDING,
    "running": PENDING,
    "failed": FAILED,
    "stopped": STOPPED,
    "completed": COMPLETED,
}


class History:
    def __init__(self, definition: Definition) -> None:
        self.definition, self.encoding = definition, Encoding(definition.space)
        self.counter = PointCounter(definition.replicates)
        lower_bounds = {name: bounds[0] for name, bounds in definition.outcome_bounds.items()}
        self.signs = {
            name: -1.0 if lower_bounds.get(name) == -math.inf else 1.0 for name in definition.outcome_names
        }
        """The factor on each outcome that makes larger values better, or further from its only bound."""
        self.signs |= definition.objectives
        self.peaks = dict.fromkeys(definition.outcome_names, math.inf) | dict(definition.match)
        """The best value of each outcome times its sign, which is finite only if the outcome is matched."""
        self.revision = 0
        """Increases with every change of a finished trial."""
        self.x: Array = np.empty((0, self.encoding.dimension))
        self.values: Array = np.empty((0, len(definition.outcome_names)))
        """As told, in the order of `definition.outcome_names`; NaN where missing."""
        self.sides: Array = self.values.copy()
        """±1 where the outcome is only known to be above or below its entry in `values`."""
        self._scores: Array = np.empty((0, len(definition.objectives)))
        self.noise: Array = self.values.copy()
        """Known standard deviations; NaN where unknown."""
        self.gradients: dict[int, list[float]] = {}
        """By row: the derivatives of the first objective by each column's parameter; NaN where unknown."""
        self.curves: dict[int, dict[int, dict[str, float]]] = {}
        """By row, then by rung of `EarlyStopping`: the reported values. Set it whenever the trial changes."""
        self.stages: NDArray[np.int8] = np.empty(0, dtype=np.int8)
        self.sources: NDArray[np.object_] = np.empty(0, dtype=object)
        self.is_feasible: Mask = np.empty(0, dtype=bool)
        """Completed at the highest fidelity, and within all constraints."""
        self.is_within_constraints: Mask = np.empty(0, dtype=bool)
        """The same at any fidelity."""
        self.is_highest_fidelity: Mask = np.empty(0, dtype=bool)
        self.costs: Array = np.empty(0)
        """NaN where unknown."""
        self._keys: NDArray[np.uint64] = np.empty(0, dtype=np.uint64)
        self._use_counts: Indices = np.empty(0, dtype=np.intp)

    def observe(self, trials: Iterable[Observation]) -> None:
        """Store new or changed trials, in any order."""
        for batch in batched(trials, 4096, strict=False):
            self._reserve_rows(max(trial.id for trial in batch))
            for trial, x, key in zip(batch, *self._encode(batch), strict=True):
                self._store(trial, x)
                self._count_uses(trial, key)

    def count_trials(self, min_stage: int) -> int:
        return int(np.count_nonzero(self.stages >= min_stage))

    def get_results(self, outcome: str) -> tuple[Indices, Array]:
        """Return the rows with a finite value of `outcome`, and those values times its sign."""
        values = self.values[:, self.definition.outcome_names.index(outcome)]
        rows = np.flatnonzero(np.isfinite(values))
        return rows, values[rows] * self.signs[outcome]

    def get_objectives(self, rows: Indices | Mask) -> Array:
        """Return `Definition.compute_score` of the objectives, (rows, objectives)."""
        return self._scores[rows]

    def get_scores(self, outcome: str) -> tuple[Indices, Array]:
        """Return `get_results` with larger values better also if `outcome` is matched."""
        rows, y = self.get_results(outcome)
        return rows, reflect_at_peak(self.peaks[outcome], y)

    def get_sides(self, outcome: str, rows: Indices) -> Array:
        """Return `sides` of `outcome` times its sign."""
        sides: Array = np.nan_to_num(self.sides[rows, self.definition.outcome_names.index(outcome)])
        return sides * self.signs[outcome]

    def find_incomplete(self) -> Mask:
        """Return which completed trials lack an objective."""
        return np.asarray((self.stages == COMPLETED) & np.isnan(self._scores).any(axis=1))

    def find_failures(self) -> Mask:
        """Return which trials failed, or violated an outcome constraint by an infinite amount."""
        columns = [self.definition.outcome_names.index(name) for name in self.definition.outcome_bounds]
        return np.asarray(
            (self.stages == FAILED) | np.isinf(self.values[:, columns]).any(1) & ~self.is_feasible
        )

    def find_charged(self) -> Mask:
        """Return which finished trials count toward the budgets."""
        return np.asarray((self.stages >= FAILED) & (self.sources != "added"))

    def _reserve_rows(self, count: int) -> None:
        if (missing_count := count - len(self.x)) <= 0:
            return
        for name in (
            "x",
            "values",
            "sides",
            "_scores",
            "noise",
            "stages",
            "sources",
            "is_feasible",
            "is_within_constraints",
            "is_highest_fidelity",
            "costs",
            "_keys",
            "_use_counts",
        ):
            array = getattr(self, name)
            shape = (missing_count + count // 4 + 32, *array.shape[1:])
            setattr(
                self,
                name,
                np.concatenate([array, np.full(shape, np.nan if array.dtype == float else 0, array.dtype)]),
            )

    def _encode(self, trials: tuple[Observation, ...]) -> tuple[Array, list[int | None]]:
        """Return x and the key of each trial. The key is None if the current space has no such point."""
        definition, encoding, space = self.definition, self.encoding, self.definition.space
        points = [definition.migrate_params(t.params) if definition.previous else t.params for t in trials]
        x = encoding.encode(points, np.nan)
        is_missing, x = np.isnan(x), np.where(np.isnan(x), encoding.inactive_x, x)
        x = np.where(is_active := encoding.is_active(x), x, encoding.inactive_x)
        if isinstance(space, Pool):
            return x, [space.index.get(tuple(point.get(name) for name in space)) for point in points]
        keys = zip(encoding.compute_keys(x), (is_missing & is_active).any(axis=1), strict=True)
        return x, [None if is_incomplete else key for key, is_incomplete in keys]

    def _store(self, trial: Observation, x: Array) -> None:
        definition, row, stage = self.definition, trial.id - 1, _STAGES.get(trial.state, IGNORED)
        if stage == STOPPED and not math.isfinite(trial.values.get(definition.objective, math.nan)):
            stage = FAILED  # it diverged
        self.revision += int(max(stage, self.stages[row]) >= FAILED)
        self.x[row], self.stages[row], self.sources[row] = x, stage, trial.source
        for array, numbers in ((self.values, trial.values), (self.noise, trial.noise)):
            array[row] = (
                [numbers.get(n, math.nan) for n in definition.outcome_names] if stage >= STOPPED else math.nan
            )
        self.costs[row] = math.nan if trial.cost is None else trial.cost
        self.is_highest_fidelity[row] = definition.is_highest_fidelity(trial.params)
        self.sides[row] = [get_side(trial.values.get(name)) for name in definition.outcome_names]
        scores = [definition.compute_score(n, trial.values.get(n, math.nan)) for n in definition.objectives]
        self._scores[row] = scores if stage >= STOPPED else math.nan
        self.is_within_constraints[row] = (
            stage == COMPLETED
            and all(map(math.isfinite, scores))
            and definition.is_feasible(trial.params, trial.values)
        )
        self.is_feasible[row] = self.is_within_constraints[row] and self.is_highest_fidelity[row]
        self.gradients.pop(row, None)
        if stage >= STOPPED and trial.gradient:
            names = [
                name if isinstance(definition.space[name], Range) else "" for name in self.encoding.names
            ]
            self.gradients[row] = [trial.gradient.get(name, math.nan) for name in names]

    def _count_uses(self, trial: Observation, key: int | None) -> None:
        row, replicate_count = trial.id - 1, self.definition.replicates
        if self._use_counts[row]:
            self.counter.uses[int(self._keys[row])] -= int(self._use_counts[row])
        # The repeat of a lost trial is the same replicate, and is counted instead of it.
        counts = {"failed": replicate_count, "cancelled": replicate_count, "lost": int(replicate_count == 1)}
        self._use_counts[row] = 0 if key is None else counts.get(trial.state, 1)
        if key is not None:
            self._keys[row] = key
            self.counter.uses[key] += int(self._use_counts[row])
