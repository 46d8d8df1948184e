"""Prevents repeated experiments when the told parameters are rounded versions of the suggested ones."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from asktell_server.gp.linalg import Array, Indices
from asktell_server.optimizer.acquisition.base import Acquisition
from asktell_server.optimizer.history import FAILED, History
from asktell_server.optimizer.space.encoding import Encoding

_REPEAT_PENALTY = 100.0
_MAX_TRIAL_COUNT = 1000  # the latest finished trials that are considered
_SAMPLE_SIZE = 8  # the latest distinct values of a parameter, from which its step is inferred
_MIN_SAMPLE_SIZE = 4  # the bounds and the center are round numbers without any rounding
_DIGIT_COUNT = 5  # the finest step that is detected, in digits below a parameter's unit
_USER_SOURCES = ("added", "enqueued")


@dataclass(frozen=True)
class RepeatPenalty(Acquisition):
    """A constant penalty on the points that round to one of `used_keys`."""

    encoding: Encoding
    steps: Array
    used_keys: frozenset[int]

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        is_used = [key in self.used_keys for key in _compute_rounded_keys(self.encoding, self.steps, x)]
        return -_REPEAT_PENALTY * np.array(is_used), np.zeros_like(x)


def build_repeat_penalty(history: History, pending: Array) -> list[Acquisition]:
    """Return no term unless the told values of a continuous parameter lie on a decimal grid."""
    rows = np.flatnonzero(history.stages >= FAILED)[-_MAX_TRIAL_COUNT:]
    if not (steps := _infer_steps(history, rows)).any():
        return []
    counts = Counter(_compute_rounded_keys(history.encoding, steps, np.vstack([history.x[rows], pending])))
    used_keys = frozenset(key for key, count in counts.items() if count >= history.definition.replicates)
    return [RepeatPenalty(history.encoding, steps, used_keys)]


def _infer_steps(history: History, rows: Indices) -> Array:
    """Return the grid step of each column's told values in `rows`, in ticks; 0 where there is no grid."""
    encoding = history.encoding
    x = history.x[rows[~np.isin(history.sources[rows], _USER_SOURCES)][::-1]]
    raw = encoding.to_raw(x)
    ticks, is_active = raw / _compute_tick_sizes(encoding, raw), encoding.is_active(x)
    is_on_grid = np.abs(ticks - np.rint(ticks)) < 1e-4
    steps = np.zeros(encoding.dimension)
    is_candidate = ~encoding.is_discrete & (is_on_grid | ~is_active)[:_MIN_SAMPLE_SIZE].all(axis=0)
    for column in np.flatnonzero(is_candidate):
        sample = np.array(
            [*dict.fromkeys(ticks[is_active[:, column], column].round(3).tolist())][:_SAMPLE_SIZE]
        )
        if len(sample) >= _MIN_SAMPLE_SIZE and (sample == np.rint(sample)).all():
            steps[column] = math.gcd(*map(int, sample))
    return steps


def _compute_tick_sizes(encoding: Encoding, raw: Array) -> Array:
    """Return a power of ten for each entry: relative to the range, or to the value on a logarithmic scale."""
    scales = np.maximum(np.where(encoding.is_log, raw * (1 + 1e-12), encoding.high - encoding.low), 1e-300)
    return np.asarray(10.0 ** (np.floor(np.log10(scales)) - _DIGIT_COUNT))


def _compute_rounded_keys(encoding: Encoding, steps: Array, x: Array) -> list[int]:
    raw = encoding.to_raw(x)
    sizes = np.maximum(steps, 1) * _compute_tick_sizes(encoding, raw)
    return encoding.compute_keys(np.where(steps > 0, encoding.from_raw(np.rint(raw / sizes) * sizes), x))
