"""The distances between the labels of a categorical column, from a table of their descriptors."""

from dataclasses import dataclass

import numpy as np

from asktell_server.gp.config import LABEL_IDENTITY_SHARE
from asktell_server.gp.linalg import Array, Indices

_MAX_COMPONENTS = 128


@dataclass(frozen=True, eq=False)
class LabelEmbedding:
    """The squared distance between different labels a and b is |uₐ − u_b|² + vₐ + v_b. Its mean is about 1.

    v is the squared length along an axis of the label's own, so the distance is Euclidean and every kernel
    stays positive definite. The last row is for codes without descriptors: inactive or removed labels.
    """

    coordinates: Array
    """u, (labels + 1, k)."""
    squared_norms: Array
    """|u|² + v, (labels + 1,)."""

    @classmethod
    def from_descriptors(cls, table: Array) -> LabelEmbedding:
        """`table` is (labels, columns) in any units, with NaN for missing values.

        v holds the variance of a label's missing values, and what the leading principal components omit.
        """
        table = table / np.fmax.reduce(np.abs(table), initial=np.finfo(float).tiny)  # squares could overflow
        table = table[:, np.fmax.reduce(table) - np.fmin.reduce(table) > 1e-12]
        if not table.shape[1]:
            return cls(np.zeros((len(table) + 1, 0)), np.full(len(table) + 1, 0.5))
        z = (table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0, ddof=1)
        scale = (1 - LABEL_IDENTITY_SHARE) / (2 * z.shape[1])
        squared_norms = scale * np.nan_to_num(z * z, nan=1.0).sum(axis=1) + LABEL_IDENTITY_SHARE / 2
        coordinates = _project_on_principal_components(np.nan_to_num(z) * np.sqrt(scale))
        return cls(np.pad(coordinates, ((0, 1), (0, 0))), np.append(squared_norms, 0.5))

    def compute_squared_distances(self, a: Array, b: Array) -> Array:
        """Return the squared distances between the label codes `a` (m,) and `b` (n,), (m, n)."""
        i, j = self._get_rows(a), self._get_rows(b)
        distances: Array = self.coordinates[i] @ (-2 * self.coordinates[j]).T
        distances += self.squared_norms[i, None]
        distances += self.squared_norms[j]
        distances *= a[:, None] != b
        return distances

    def _get_rows(self, codes: Array) -> Indices:
        return np.clip(codes, -1, len(self.coordinates) - 1).astype(np.intp)


def _project_on_principal_components(z: Array) -> Array:
    """Return the coordinates of the centered rows `z`, from the eigenvectors of the smaller Gram matrix."""
    if z.shape[1] < len(z):
        return np.asarray(z @ np.linalg.eigh(z.T @ z)[1][:, -_MAX_COMPONENTS:])
    variances, directions = np.linalg.eigh(z @ z.T)
    return np.asarray(directions * np.sqrt(np.maximum(variances, 0)))[:, -_MAX_COMPONENTS:]
