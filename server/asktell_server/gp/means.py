"""Prior means m(x) = ψ(x)ᵀc, with basis functions ψ and normally distributed coefficients c."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import block_diag

from asktell_server.gp.config import GPConfig
from asktell_server.gp.dataset import Observations
from asktell_server.gp.linalg import Array, Indices, sum_by_column
from asktell_server.gp.metric import Metric

_DIFFERENCE_STEP = 1e-5
_MAX_COORDINATE = 1.5  # the default trend is constant beyond this multiple of its box


class Basis(Protocol):
    def compute_features(self, x: Array) -> Array:
        """Return ψ, (m, k)."""

    def differentiate(self, x: Array, weights: Array) -> Array:
        """Return the gradient of Σ weights · ψ at each row of `x`, (m, d). `weights` broadcasts to (m, k)."""


@dataclass(frozen=True, eq=False)
class LinearMean:
    """The coefficients are `coefficients` + `root` · standard normal variables."""

    basis: Basis
    coefficients: Array
    root: Array
    """(k, r); it has no columns if the coefficients are fixed."""

    def compute_design_matrix(self, observations: Observations) -> Array:
        """Return ψ for each value, and its central difference for each derivative, (n, k)."""
        x, features = observations.x, self.basis.compute_features(observations.x)
        if observations.derivatives is None:
            return features
        steps = _DIFFERENCE_STEP * (observations.derivatives[:, None] == np.arange(x.shape[1]))
        difference = self.basis.compute_features(x + steps) - self.basis.compute_features(x - steps)
        return np.where(observations.derivatives[:, None] < 0, features, difference / (2 * _DIFFERENCE_STEP))


@dataclass(frozen=True, eq=False)
class PolynomialBasis:
    """Products of the coordinates `origin` + `span` · x. Each term lists its columns; none is a constant."""

    terms: Sequence[Sequence[int]] = ((),)
    origin: Array | float = 0.0
    span: Array | float = 1.0

    def compute_features(self, x: Array) -> Array:
        return np.asarray(self._compute_factors(x).prod(axis=2))

    def differentiate(self, x: Array, weights: Array) -> Array:
        is_differentiated = np.eye(self._columns.shape[1], dtype=bool)
        partials = np.where(is_differentiated, 1.0, self._compute_factors(x)[:, :, None]).prod(axis=3)
        weighted = (weights[..., None] * partials).reshape(len(x), self._columns.size)
        return sum_by_column(weighted, self._columns.ravel(), x.shape[1]) * self.span

    @cached_property
    def _columns(self) -> Indices:
        """(k, degree), padded with −1."""
        degree = max(map(len, self.terms))
        return np.array([[*term, *[-1] * (degree - len(term))] for term in self.terms], dtype=np.intp)

    def _compute_factors(self, x: Array) -> Array:
        return np.where(self._columns < 0, 1.0, (self.origin + self.span * x)[:, self._columns])


@dataclass(frozen=True, eq=False)
class ShiftedBasis:
    """The features of `basis` minus `offsets`, (k,)."""

    basis: Basis
    offsets: Array

    def compute_features(self, x: Array) -> Array:
        return self.basis.compute_features(x) - self.offsets

    def differentiate(self, x: Array, weights: Array) -> Array:
        return self.basis.differentiate(x, weights)


def center_mean(mean: LinearMean, x: Array) -> LinearMean:
    """Return `mean` with features that average zero over the points `x`."""
    return replace(mean, basis=ShiftedBasis(mean.basis, mean.basis.compute_features(x).mean(axis=0)))


class TrendBasis:
    """The default trend: a constant, a parabola along each ordered column, and the terms of `covariates`.

    Without covariates, `root` gives the trend a prior variance of about 1 on the box from `low` to `high`.
    """

    def __init__(
        self, metric: Metric, low: Array, high: Array, config: GPConfig, covariates: LinearMean | None
    ) -> None:
        self._covariates, d = covariates, len(low)
        self._center, self._scale = (low + high) / 2, 2 * metric.is_ordered / (high - low)
        column_weights = metric.is_ordered / np.sqrt(max(int(metric.is_ordered.sum()), 1))
        sds = np.concatenate(
            [
                [1.0],
                config.slope_sd * column_weights,
                config.curvature_sd * column_weights,
            ]
        )
        root = np.diag(np.append(sds, 0.0))[:-1]
        root[1 + d : 1 + 2 * d, -1] = config.shared_curvature_sd * column_weights
        self.root: Array = root[:, root.any(axis=0)]
        self.coefficients: Array = np.zeros(len(root))
        if covariates:
            self.root = block_diag(self.root, covariates.root)
            self.coefficients = np.append(self.coefficients, covariates.coefficients)

    def compute_features(self, x: Array) -> Array:
        u, covariates = (
            self._normalize(x),
            [self._covariates.basis.compute_features(x)] if self._covariates else [],
        )
        return np.concatenate([np.ones((len(x), 1)), u, u * u - 1 / 3, *covariates], axis=1)

    def differentiate(self, x: Array, weights: Array) -> Array:
        d, u = x.shape[1], self._normalize(x)
        gradient: Array = (weights[..., 1 : 1 + d] + 2 * u * weights[..., 1 + d : 1 + 2 * d]) * self._scale
        gradient *= np.abs(u) < _MAX_COORDINATE
        if self._covariates:
            gradient += self._covariates.basis.differentiate(x, weights[..., 1 + 2 * d :])
        return gradient

    def _normalize(self, x: Array) -> Array:
        """Map the box to [−1, 1], and clip to ±`_MAX_COORDINATE`."""
        return np.minimum(np.maximum((x - self._center) * self._scale, -_MAX_COORDINATE), _MAX_COORDINATE)
