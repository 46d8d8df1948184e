"""Training data: one row per trial as measured, and one row per scalar on the model's scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from asktell_server.gp.linalg import Array, Indices, Mask
from asktell_server.gp.metric import Metric


@dataclass(frozen=True, eq=False)
class Dataset:
    """Measurements in their own units. Output 0 is predicted; the other outputs inform it."""

    metric: Metric
    x: Array
    y: Array
    """(n, p), NaN where an output was not measured."""
    noise: Array
    """(n, p), known standard deviations; NaN where unknown."""
    gradients: Array
    """(n, d), derivatives of output 0 with respect to the columns of `x`; NaN where unknown."""
    sides: Array | None = None
    """(n,), ±1 where output 0 is only known to be above or below `y`, and else 0."""

    @classmethod
    def from_values(cls, metric: Metric, x: Array, y: Array) -> Dataset:
        """Create a dataset of one output `y` (n,), without known noise or gradients."""
        return cls(metric, x, y[:, None], np.full((len(y), 1), np.nan), np.full(x.shape, np.nan))

    def __getitem__(self, rows: Indices | Mask) -> Dataset:
        sides = None if self.sides is None else self.sides[rows]
        return Dataset(self.metric, self.x[rows], self.y[rows], self.noise[rows], self.gradients[rows], sides)


@dataclass(frozen=True, eq=False)
class Observations:
    """Scalar observations on the model's scale. Every field has one entry per observation."""

    x: Array
    z: Array
    noise_variance: Array
    """NaN where unknown."""
    output_index: Indices
    derivative_index: Indices
    """The column of `x` with respect to which the observation is a derivative; −1 for a value."""
    is_censored: Mask
    """Whether `z` and `noise_variance` are a Gaussian approximation of a bound."""

    @classmethod
    def from_values(
        cls, x: Array, z: Array, noise_variance: Array | float = np.nan, output_index: int = 0
    ) -> Observations:
        count = len(x)
        columns = (np.full(count, value) for value in (noise_variance, output_index, -1, False))
        return cls(x, z, *columns)

    def __getitem__(self, rows: Indices | Mask) -> Observations:
        return Observations(*(column[rows] for column in self._get_columns()))

    def __add__(self, other: Observations) -> Observations:
        return Observations(*map(np.concatenate, zip(self._get_columns(), other._get_columns(), strict=True)))

    def with_noise(self, noise_variance: Array) -> Observations:
        return replace(self, noise_variance=noise_variance)

    @cached_property
    def derivatives(self) -> Indices | None:
        """`derivative_index`, or None if all observations are values."""
        return self.derivative_index if self.derivative_index.max(initial=-1) >= 0 else None

    @cached_property
    def is_target_value(self) -> Mask:
        """Which observations are values of output 0."""
        return np.asarray((self.output_index == 0) & (self.derivative_index < 0))

    def _get_columns(self) -> tuple[Any, ...]:
        return self.x, self.z, self.noise_variance, self.output_index, self.derivative_index, self.is_censored
