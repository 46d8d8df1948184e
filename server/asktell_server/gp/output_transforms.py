"""Output transforms (warps): increasing maps from results y to the scale z of the Gaussian process.

Losses often span orders of magnitude on their bad side. With the gap g = best − y, the transform is
−log(1 + g / offset), standardized. A negative offset compresses the good side, as yields with rare peaks
need.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from asktell_server.gp.config import GPConfig
from asktell_server.gp.linalg import Array, Indices

_PENALTY_RATIO = 1e4  # a jump by this factor between consecutive gaps marks penalty values such as 1e50
_MIN_GAP, _MAX_GAP = 1e-100, 1e300  # smaller gaps underflow when squared
_MARGIN = 0.2  # in ranges of the results
_MAX_FLOAT = float(np.finfo(float).max)


@dataclass(frozen=True)
class OutputTransform:
    """The identity by default. It is linear outside the range of the results, so it extrapolates mildly."""

    best: float = 0.0
    half_unit: float = 0.5
    """Half of the unit of gaps. Differences of halves cannot overflow."""
    offset: float = np.inf
    worst_gap: float = np.inf
    penalty_gap: float = np.inf
    """The gap beyond which results are penalty values, which a double logarithm compresses."""
    shift: float = 0.0
    scale: float = 1.0

    def forward(self, y: ArrayLike) -> Array:
        gap = self._compute_gap(y)[0]
        if self.offset < np.inf:
            curved = gap.clip(*self._curved_range)
            gap = self.offset * np.log1p(curved / self.offset) + (gap - curved) * self._get_outer_slopes(gap)
        return (-gap - self.shift) / self.scale

    def compute_slope(self, y: ArrayLike) -> Array:
        """Return dz/dy."""
        gap, slope = self._compute_gap(y)
        if self.offset < np.inf:
            curved = gap.clip(*self._curved_range)
            slope = slope * np.where(
                gap == curved, 1 / (1 + curved / self.offset), self._get_outer_slopes(gap)
            )
        return slope / self.scale

    def inverse(self, z: ArrayLike) -> Array:
        gap = -(np.asarray(z, dtype=float) * self.scale + self.shift)
        with np.errstate(over="ignore"):
            if self.offset < np.inf:
                curved = gap.clip(*self.offset * np.log1p(self._curved_range / self.offset))
                gap = self.offset * np.expm1(curved / self.offset) + (gap - curved) / self._get_outer_slopes(
                    gap
                )
            half_gap = gap * self.half_unit
            if (limit := self.penalty_gap) < np.inf:
                penalty = np.exp(np.log(limit * self.half_unit) + np.expm1(gap / limit - 1))
                half_gap = np.where(gap > limit, penalty, half_gap)
            return np.asarray(np.clip(2 * (self.best / 2 - half_gap), -_MAX_FLOAT, _MAX_FLOAT))

    def transform_noise(self, y: Array, sd: Array) -> Array:
        """Return the variance of z for results `y` with the standard deviations `sd`, by a secant."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.minimum((self.forward(y + sd) - self.forward(y - sd)) / 2, 1e6) ** 2

    @property
    def _curved_range(self) -> Array:
        """The gaps of the results, and a margin on the compressed side so that no result lies at a kink."""
        return self.worst_gap * np.array([0, 1 + _MARGIN] if self.offset > 0 else [-_MARGIN, 1])

    def _get_outer_slopes(self, gap: Array) -> Array:
        """Return the slope outside `_curved_range`: the steeper of the tangent and the chord."""
        (low, high), ratio = 1 / (1 + self._curved_range / self.offset), self.worst_gap / self.offset
        return np.asarray(np.maximum(np.where(gap > 0, high, low), math.log1p(ratio) / ratio))

    def _compute_gap(self, y: ArrayLike) -> tuple[Array, Array]:
        """Return the gap in units, with penalty values compressed, and its absolute derivative by y."""
        half_gap, unit = self.best / 2 - np.asarray(y, dtype=float) / 2, self.half_unit
        if self.penalty_gap == np.inf:
            gap = np.clip(half_gap, -_MAX_GAP * unit, _MAX_GAP * unit) / unit
            return gap, np.full(half_gap.shape, 0.5 / unit)
        limit = self.penalty_gap * unit
        penalty = np.maximum(half_gap, limit)
        excess = np.log(penalty) - np.log(limit)
        gap = np.minimum(half_gap, limit) / unit + self.penalty_gap * np.log1p(excess)
        return gap, 0.5 * self.penalty_gap / (1 + excess) / penalty


class TransformCandidates:
    """The transforms that a fit to results `y` chooses from. The first is linear up to any penalty values."""

    def __init__(self, y: Array, config: GPConfig) -> None:
        self._linear = _fit_linear_transform(y)
        gaps = -self._linear.forward(y)[:, None]
        worst = float(gaps.max())
        is_varied = worst > _MIN_GAP
        offsets = [*config.bad_tail_offsets, *(-(1 + offset) * worst for offset in config.good_tail_offsets)]
        self._offsets = np.array([np.inf, *(offsets if is_varied and worst > config.min_tail_ratio else [])])
        self._linear = replace(self._linear, worst_gap=worst)
        values = -np.hstack([gaps, self._offsets[1:] * np.log1p(gaps / self._offsets[1:])])
        self._shifts = np.sort(values, axis=0)[int(config.mean_quantile * len(y))]
        self._scales = values.std(axis=0) if is_varied else np.ones(1)
        self.values: Array = (values - self._shifts) / self._scales
        """The results under each transform, (n, candidates)."""
        # With the extreme result counted, the sharpest curve would always have the highest likelihood.
        is_counted = np.where(self._offsets > 0, gaps > 0, gaps < worst)
        total = (np.log1p(gaps / self._offsets) * is_counted).sum(axis=0)
        self.mean_log_slopes: Array = -total / np.maximum(is_counted.sum(axis=0), 1) - np.log(self._scales)

    def has_variation(self, rows: Indices) -> bool:
        return bool(np.ptp(self.values[rows, 0]) > _MIN_GAP)

    def __getitem__(self, index: int) -> OutputTransform:
        offset, shift, scale = (
            float(column[index]) for column in (self._offsets, self._shifts, self._scales)
        )
        return replace(self._linear, offset=offset, shift=shift, scale=scale)


def _fit_linear_transform(y: Array) -> OutputTransform:
    """Use the median gap as the unit, and find where penalty values begin, if there are any."""
    best = float(y.max())
    gaps = np.unique(best / 2 - y / 2)[1:]
    gaps = gaps[gaps > 1e-300]
    if not len(gaps):
        return OutputTransform(best, half_unit=max(abs(best), 1.0) / 2)
    first = len(gaps) // 3  # a converged search also leaves jumps among the smallest gaps
    jumps = np.flatnonzero(gaps[first + 1 :] / _PENALTY_RATIO > gaps[first:-1])
    if len(jumps):
        gaps = gaps[: first + jumps[0] + 1]
    unit = float(gaps[len(gaps) // 2])
    return OutputTransform(best, unit, penalty_gap=float(gaps[-1]) / unit if len(jumps) else np.inf)
