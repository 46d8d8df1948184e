"""Kernels f(r²) of the distance r in lengthscales.

With P = ∂r²/∂aᵢ and Q = ∂r²/∂bⱼ:   ∂k/∂bⱼ = f′ Q,   ∂²k/∂aᵢ∂bⱼ = f″ P Q − 2 f′ [i = j] / ℓᵢ².
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from asktell_server.gp.config import GPConfig
from asktell_server.gp.kernels.base import compute_differences
from asktell_server.gp.linalg import Array, Indices, Pullback, sum_by_column
from asktell_server.gp.metric import Metric
from asktell_server.gp.priors import HyperparameterPrior, build_lengthscale_prior

type RadialDerivatives = Callable[[Array], Iterator[Array]]
"""Maps r² to f, f′, f″ and f‴. One that is infinite at 0 only multiplies 0 there, and is set to 0."""


def _invert_nonzero(values: Array) -> Array:
    return np.divide(1.0, values, out=np.zeros_like(values), where=values > 0)


def matern12(r2: Array) -> Iterator[Array]:
    """exp(−r)"""
    r = np.sqrt(r2)
    yield (decay := np.exp(-r))
    yield -0.5 * decay * _invert_nonzero(r)


def matern32(r2: Array) -> Iterator[Array]:
    """(1 + √3 r) exp(−√3 r)"""
    s = np.sqrt(3 * r2)
    decay = np.exp(-s)
    yield (1 + s) * decay
    yield -1.5 * decay
    yield 2.25 * decay * _invert_nonzero(s)
    yield -3.375 * (1 + s) * decay * _invert_nonzero(s) ** 3


def matern52(r2: Array) -> Iterator[Array]:
    """(1 + √5 r + 5r²/3) exp(−√5 r)"""
    s = np.sqrt(5 * r2)
    decay = np.exp(-s)
    linear = decay * s  # updated in place, since allocation costs more than the arithmetic
    linear += decay
    value = decay * r2
    value *= 5 / 3
    value += linear
    yield value
    linear *= -5 / 6
    yield linear
    yield 25 / 12 * decay
    yield -125 / 24 * decay * _invert_nonzero(s)


def squared_exponential(r2: Array) -> Iterator[Array]:
    """exp(−r²/2)"""
    value = np.exp(-0.5 * np.minimum(r2, 400.0))  # subnormal numbers are slow
    yield from (value * (-0.5) ** order for order in range(4))


RADIAL_FUNCTIONS: dict[str, RadialDerivatives] = {
    function.__name__: function for function in (matern12, matern32, matern52, squared_exponential)
}


@dataclass(frozen=True, eq=False)
class StationaryKernel:
    metric: Metric
    lengthscales: Array
    radial_function: RadialDerivatives = matern52

    def compute_cross(self, a: Array, b: Array, derivatives: Indices | None) -> tuple[Array, Pullback]:
        metric, lengthscales = self.metric, self.lengthscales
        f = self._compute_radial_derivatives(a, b, 2 if derivatives is None else 3)
        if derivatives is None:
            return f[0], lambda weights: metric.differentiate_points(weights * f[1], a, b, lengthscales)
        is_derivative, rate = derivatives >= 0, -2 / lengthscales[derivatives] ** 2
        q = np.where(is_derivative, rate * compute_differences(a, b, derivatives), 1.0)

        def pullback(weights: Array) -> Array:
            by_distance = weights * np.where(is_derivative, f[2], f[1]) * q
            by_q = sum_by_column(weights * f[1] * rate, derivatives, a.shape[1])
            return metric.differentiate_points(by_distance, a, b, lengthscales) + by_q

        return np.where(is_derivative, f[1], f[0]) * q, pullback

    def compute_gram(self, x: Array, derivatives: Indices | None) -> tuple[Array, Pullback]:
        metric, lengthscales = self.metric, self.lengthscales
        if derivatives is None:
            value, slope = self._compute_radial_derivatives(x, x, 2)
            return value, lambda weights: metric.differentiate_lengthscales(weights * slope, x, lengthscales)
        # The entries of a gradient share a point, so f is computed among the m distinct points and indexed.
        points, point_index = np.unique(x, axis=0, return_inverse=True)
        f, m = np.array(self._compute_radial_derivatives(points, points, 4)), len(points)
        is_derivative, rate = derivatives >= 0, -2 / lengthscales[derivatives] ** 2
        order_offset = is_derivative * m * m
        flat_index: Indices = (order_offset + point_index * m)[:, None] + (order_offset + point_index)
        pq = np.where(is_derivative, rate * compute_differences(x, x, derivatives), 1.0)
        pq = pq * pq.T
        i, j = np.nonzero((derivatives[:, None] == derivatives) & is_derivative)
        same_column_index: Indices = flat_index[i, j] - m * m
        value, same_column_term = f.take(flat_index) * pq, f.take(same_column_index) * rate[j]
        value[i, j] += same_column_term

        def pullback(weights: Array) -> Array:
            by_f = np.bincount(flat_index.ravel(), (weights * pq).ravel(), 3 * m * m)
            np.add.at(by_f, same_column_index, weights[i, j] * rate[j])
            by_rate = 2 * np.vecdot(weights, value) - np.bincount(j, weights[i, j] * same_column_term, len(x))
            by_distance = (by_f.reshape(3, m, m) * f[1:]).sum(axis=0)
            gradient = metric.differentiate_lengthscales(by_distance, points, lengthscales)
            return gradient - 2 * sum_by_column(by_rate, derivatives, x.shape[1])

        return value, pullback

    def _compute_radial_derivatives(self, a: Array, b: Array, count: int) -> list[Array]:
        r2 = self.metric.compute_squared_distances(a, b, self.lengthscales)
        if count > 2 or self.radial_function is matern12:  # these would amplify the rounding error of r² = 0
            r2 *= r2 > 1e-15 * np.sum(self.metric.is_ordered / self.lengthscales**2)
        return list(islice(self.radial_function(r2), count))


@dataclass(frozen=True, eq=False)
class StationarySpec:
    """θ holds the log lengthscales. `fixed_lengthscales` is NaN where they are fitted."""

    metric: Metric
    fixed_lengthscales: Array
    radial_function: RadialDerivatives = matern52

    def build_prior(self, ranges: Array, config: GPConfig) -> HyperparameterPrior:
        factors = np.where(self.metric.is_categorical, config.label_lengthscale_factor, 1.0)
        return build_lengthscale_prior(self.fixed_lengthscales, factors * ranges, config)

    def build_kernel(self, theta: Array) -> StationaryKernel:
        return StationaryKernel(self.metric, np.exp(theta), self.radial_function)

    def propose_starts(self, mode: Array, x: Array, z: Array) -> list[Array]:
        """The second start finds fine structure that a fit from the mode would explain as noise."""
        return [mode, mode - 2.5]
