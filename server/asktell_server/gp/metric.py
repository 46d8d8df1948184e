"""The distance between points with ordered and categorical columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from asktell_server.gp.label_embedding import LabelEmbedding
from asktell_server.gp.linalg import Array, Mask


@dataclass(frozen=True, eq=False)
class Metric:
    """r² = Σ (aᵢ − bᵢ)² / ℓᵢ². A categorical column holds label codes, and different labels are 1 apart."""

    is_categorical: Mask
    embeddings: Mapping[int, LabelEmbedding] = field(default_factory=dict)
    """By column. They replace the distance of 1 between different labels."""

    @cached_property
    def is_ordered(self) -> Mask:
        return ~self.is_categorical

    @cached_property
    def categorical_columns(self) -> list[int]:
        return [int(column) for column in np.flatnonzero(self.is_categorical)]

    def compute_squared_distances(self, a: Array, b: Array, lengthscales: Array | None = None) -> Array:
        """Return r² between the rows of `a` and `b`, (m, n). The default lengthscales are 1."""
        scales = np.ones(a.shape[1]) if lengthscales is None else 1 / lengthscales
        ordered_scales = scales * self.is_ordered
        u, v = (a - 0.5) * ordered_scales, (b - 0.5) * ordered_scales
        r2: Array = (-2 * u) @ v.T
        r2 += np.vecdot(u, u)[:, None]
        r2 += np.vecdot(v, v)
        for column in self.categorical_columns:
            r2 += self._compute_label_distances(a, b, column) * scales[column] ** 2
        return np.abs(r2, out=r2)  # rounding can make a zero slightly negative

    def compute_rms_distances(self, a: Array, b: Array) -> Array:
        """Return the root mean square distance per column between the rows of `a` and `b`, (m, n)."""
        return np.asarray(np.sqrt(self.compute_squared_distances(a, b) / a.shape[1]))

    def differentiate_points(self, weights: Array, a: Array, b: Array, lengthscales: Array) -> Array:
        """Return the gradient of Σ weights · r² by the rows of `a`, (m, d); zero in categorical columns."""
        differences = weights.sum(axis=1)[:, None] * a - weights @ b
        return np.asarray(differences * (2 * self.is_ordered / lengthscales**2))

    def differentiate_lengthscales(self, weights: Array, x: Array, lengthscales: Array) -> Array:
        """Return the gradient of Σ weights · r² by the log lengthscales, for symmetric `weights` on `x`."""
        u = x - 0.5
        sums: Array = 2 * (weights.sum(axis=1) @ (u * u) - (u * (weights @ u)).sum(axis=0))
        for column in self.categorical_columns:
            sums[column] = np.vdot(weights, self._compute_label_distances(x, x, column))
        return -2 * sums / lengthscales**2

    def _compute_label_distances(self, a: Array, b: Array, column: int) -> Array | Mask:
        if embedding := self.embeddings.get(column):
            return embedding.compute_squared_distances(a[:, column], b[:, column])
        return np.asarray(a[:, column, None] != b[:, column])
