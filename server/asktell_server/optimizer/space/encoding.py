"""Parameters as rows of numbers, one column each.

A *raw* number is the value itself for a range, and the index in the list for an ordinal or a choice. The
coordinate x maps the raw range to [0, 1], through its logarithm on a log scale; a choice keeps its index as a
label code. An inactive parameter has x = 0.5, or the code −1. A removed choice has a code past the listed
ones.
"""

import math
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from asktell.domain.parameters import Choice, Condition, Levels, Ordinal, Parameter, Range
from asktell.domain.space import Pool, Space, get_descriptors, sort_topologically
from asktell.domain.validation import Params
from asktell_server.gp.label_embedding import LabelEmbedding
from asktell_server.gp.linalg import Array, Mask
from asktell_server.gp.metric import Metric

_MAX_COORDINATE = 1e6  # earlier results may lie anywhere outside the bounds
_BOUND_TOLERANCE = 1e-13
_MISSING = sentinel("_MISSING")


class Encoding:
    def __init__(self, space: Space) -> None:
        self.space, self.names = space, _list_feature_names(space)
        self.parameters, self.dimension = [_get_axis(space[name]) for name in self.names], len(self.names)
        self.columns = {name: column for column, name in enumerate(self.names)}
        self.is_categorical: Mask = np.array([isinstance(p, Choice) for p in self.parameters])
        self.sizes: Array = np.array([p.size or math.inf for p in self.parameters], dtype=float)
        self.is_discrete: Mask = np.isfinite(self.sizes)
        self.is_log: Mask = np.array(
            [isinstance(p, Range) and (p.log or (p.fidelity and p.low > 0)) for p in self.parameters]
        )
        self._log_columns, self._has_grid = np.flatnonzero(self.is_log), bool(self.is_discrete.any())
        self.low, self.high, self.step = np.array(list(map(_get_raw_range, self.parameters)), float).T.copy()
        self.inactive_x: Array = np.where(self.is_categorical, -1.0, 0.5)
        self.origin = self._apply_log(self.low)
        span = self._apply_log(self.high) - self.origin
        self.span: Array = np.where(self.is_categorical | (span == 0), 1.0, span)
        """One unit of x in raw numbers, or in their natural logarithms."""
        self._upper_x = np.where(self.is_categorical, self.high, 1 - _BOUND_TOLERANCE)
        self._salts = np.random.default_rng(0).integers(2**63, size=self.dimension, dtype=np.uint64) * 2 + 1
        self.order = [self.columns[name] for name in sort_topologically(space) if name in self.columns]
        self.conditions = {
            column: list(map(self._encode_condition, conditions))
            for column in self.order
            if (conditions := self.parameters[column].conditions)
        }
        """For each conditional column, parents first, and each alternative: the parents' grid indices."""
        self._zero_tolerance = _BOUND_TOLERANCE * self.span * ((self.low < 0) & (self.high > 0))

    @cached_property
    def metric(self) -> Metric:
        embeddings = {
            self.columns[name]: LabelEmbedding.from_descriptors(
                np.column_stack([np.frombuffer(column) for column in table.columns.values()])
            )
            for name, table in get_descriptors(self.space).items()
        }
        return Metric(self.is_categorical, embeddings)

    def encode(self, points: Sequence[Mapping[str, Any]], default: Array | float | None = None) -> Array:
        """Return x. A missing value is encoded as `default`, or else as inactive."""
        raw = np.empty((len(points), self.dimension))
        for column, (name, parameter) in enumerate(zip(self.names, self.parameters, strict=True)):
            values = [point.get(name, _MISSING) for point in points]
            is_raw = isinstance(parameter, Range) and set(map(type, values)) <= {float, int}
            raw[:, column] = values if is_raw else [_to_raw_number(parameter, value) for value in values]
        with np.errstate(over="ignore"):
            x = self.from_raw(raw)
        x = np.where(self.is_categorical, x, x.clip(-_MAX_COORDINATE, _MAX_COORDINATE))
        return np.where(np.isnan(raw), self.inactive_x if default is None else default, x)

    def decode(self, x: Array) -> Params:
        """Return the canonical values of one point (d,), in the order of the space."""
        raw = self.to_raw(x)
        numbers = np.where(self.is_discrete, self.to_indices(raw), raw).tolist()
        columns = zip(self.names, self.parameters, numbers, self.is_active(x[None])[0], strict=True)
        return {
            name: number
            if parameter.size is None
            else parameter.get_value(min(int(number), parameter.size - 1))
            for name, parameter, number, is_active in columns
            if is_active
        }

    def from_raw(self, raw: Array) -> Array:
        return (self._apply_log(raw) - self.origin) / self.span

    def to_raw(self, x: Array) -> Array:
        """Return raw numbers within the bounds. A point on a bound or on zero gives that number exactly."""
        raw = np.minimum(np.maximum(self._invert_log(x), self.low), self.high)
        raw[np.abs(raw) < self._zero_tolerance] = 0.0
        return np.asarray(
            np.where(x >= self._upper_x, self.high, np.where(x <= _BOUND_TOLERANCE, self.low, raw))
        )

    def to_indices(self, raw: Array) -> Array:
        """Return the nearest grid indices; they have no meaning in continuous columns."""
        return np.asarray(np.rint((raw - self.low) / self.step))

    def compute_raw_slopes(self, x: Array) -> Array:
        """Return the derivative of each raw number by its coordinate."""
        return self.span * np.where(self.is_log, self._invert_log(x), 1.0)

    def round_to_grid(self, x: Array) -> Array:
        """Return the nearest values that the parameters can take."""
        raw = self.to_raw(x)
        if self._has_grid:
            raw = np.where(self.is_discrete, self.low + self.to_indices(raw) * self.step, raw)
        return self.from_raw(raw)

    def transform_from_unit_cube(self, uniform: Array) -> Array:
        """Return unrounded x, such that the end points of a grid are as probable as its other points."""
        if not self._has_grid:
            return uniform
        half = self.is_discrete * self.step / 2
        low = self.from_raw(np.where(self.is_log, np.maximum(self.low - half, self.low / 2), self.low - half))
        return low + uniform * (self.from_raw(self.high + half) - low)

    def is_active(self, x: Array) -> Mask:
        is_active = np.ones(x.shape, dtype=bool)
        indices = self.to_indices(self.to_raw(x)) if self.conditions else x
        for column, conditions in self.conditions.items():
            is_active[:, column] = False
            for condition in conditions:
                is_met = np.ones(len(x), dtype=bool)
                for parent, allowed in condition.items():
                    is_met &= is_active[:, parent] & (indices[:, parent, None] == allowed).any(axis=1)
                is_active[:, column] |= is_met
        return is_active

    def compute_keys(self, x: Array) -> list[int]:
        """Return a hash of each point that ignores rounding errors."""
        ticks = x * 2.0**40
        if self._has_grid:
            ticks = np.where(self.sizes < 2**30, (self._invert_log(x) - self.low) / self.step * 1024, ticks)
        hashes = (np.rint(ticks) + 0.0).view(np.uint64)  # adding zero turns −0 into 0
        for _ in range(2):
            hashes = (hashes ^ (hashes >> np.uint64(32))) * self._salts
        return list(hashes.sum(axis=1).tolist())

    def _encode_condition(self, condition: Condition) -> dict[int, Array]:
        indices = {}
        for name, values in condition.items():
            column = self.columns[name]
            raw = np.array([_to_raw_number(self.parameters[column], value) for value in values], dtype=float)
            indices[column] = np.unique(np.rint((raw - self.low[column]) / self.step[column]))
        return indices

    def _apply_log(self, raw: Array) -> Array:
        if len(self._log_columns):
            raw = raw.copy()
            raw[..., self._log_columns] = np.log(
                np.maximum(raw[..., self._log_columns], np.finfo(float).tiny)
            )
        return raw

    def _invert_log(self, x: Array) -> Array:
        raw = self.origin + x * self.span
        if len(self._log_columns):
            raw[..., self._log_columns] = np.exp(np.minimum(raw[..., self._log_columns], 709.0))
        return raw


def _list_feature_names(space: Space) -> list[str]:
    """Leave out a pool's text columns in which all rows differ: without descriptors they are identifiers."""
    if not isinstance(space, Pool):
        return list(space)
    described, count = get_descriptors(space), len(space.rows)
    if space.fidelity:  # a candidate has one row for each fidelity
        index = space.columns.index(space.fidelity)
        count = len({row[:index] + row[index + 1 :] for row in space.rows})
    names = [name for name, p in space.items() if p.is_numeric or p.size != count or name in described]
    return names if set(names) - {space.fidelity} else list(space)


def _get_axis(parameter: Parameter) -> Parameter:
    """A choice of one number may be what is left of a range, whose earlier results need an ordered axis."""
    if isinstance(parameter, Choice) and [type(value) for value in parameter.values] in ([int], [float]):
        return Ordinal(parameter.values, when=parameter.when, context=parameter.context)
    return parameter


def _get_raw_range(parameter: Parameter) -> tuple[float, float, float]:
    """Return the lowest and highest raw number, and the grid step."""
    if not isinstance(parameter, Range):
        return 0, (parameter.size or 1) - 1, 1
    high = parameter.high if parameter.size is None else parameter.get_value(parameter.size - 1)
    return parameter.low, high, parameter.step or 1


def _to_raw_number(parameter: Parameter, value: Any) -> float:
    """Return NaN for a missing value, or a value of an earlier definition that the axis cannot represent."""
    if isinstance(parameter, Levels) and value in parameter.index:
        return parameter.index[value]
    if isinstance(parameter, Choice) and value is not _MISSING:
        return parameter.size + zlib.crc32(ascii(value).encode())
    if not parameter.is_numeric or not isinstance(value, int | float):
        return math.nan
    if not isinstance(parameter, Levels):
        return value
    levels: Any = parameter.values  # interpolate or extrapolate from the two nearest levels of an ordinal
    if len(levels) == 1:
        return float(value - levels[0])
    upper = min(max(int(np.searchsorted(levels, value)), 1), len(levels) - 1)
    return float(upper + (value - levels[upper]) / (levels[upper] - levels[upper - 1]))
