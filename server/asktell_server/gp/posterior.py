"""A Gaussian process, and its posterior for output 0.

Observations of outputs i and j have the covariance B[i, j] D D′ k(x, x′) + D ψᵢ(x)ᵀ Sᵢⱼ D′ ψⱼ(x′), where D
is the observation's derivative, if any, and S the covariance of the means' coefficients. With κ(x) the
covariance between f(x) and the observations z:

    μ(x) = m(x) + κ(x)ᵀ K⁻¹ (z − m),   σ²(x) = var f(x) − κ(x)ᵀ K⁻¹ κ(x)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from asktell_server.gp.dataset import Observations
from asktell_server.gp.kernels.base import Kernel
from asktell_server.gp.linalg import Array, Pullback, compute_inverse_cholesky, multiply_lower
from asktell_server.gp.means import LinearMean

_BLOCK_SIZE = 2**15  # entries of κ computed at once, so that they stay in the CPU cache
_MIN_VARIANCE = 1e-20
_MAX_RELATIVE_PRECISION = 1e13  # a larger precision times prior variance consists of rounding errors


def compute_mean_moments(means: Sequence[LinearMean], observations: Observations) -> tuple[Array, Array]:
    """Return the prior mean of `observations`, and the F whose F Fᵀ the means add to their covariance.

    The roots of all `means` multiply the same standard normal variables.
    """
    total, root = np.zeros(len(observations.z)), np.zeros((len(observations.z), means[0].root.shape[1]))
    for index, mean in enumerate(means):
        design = mean.compute_design_matrix(observations) * (observations.output_index == index)[:, None]
        total += design @ mean.coefficients
        root += design @ mean.root
    return total, root


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    kernel: Kernel
    output_covariance: Array
    """B, (p, p); its diagonal holds the amplitudes."""
    means: Sequence[LinearMean]

    def condition(self, data: Observations) -> Posterior:
        """Return the posterior given `data`, whose noise variances must all be known."""
        if not len(data.z):
            return Posterior(self, data, np.empty((0, 0)))
        covariance = self.kernel.compute_gram(data.x, data.derivatives)[0]
        outputs = data.output_index
        covariance *= (
            self.output_covariance[outputs][:, outputs] if len(self.means) > 1 else self.output_covariance
        )
        if self.means[0].root.size:
            covariance += (root := compute_mean_moments(self.means, data)[1]) @ root.T
        covariance.flat[:: len(data.z) + 1] += data.noise_variance
        variances = covariance.diagonal()
        inverse = compute_inverse_cholesky(covariance, variances.max())
        if (np.vecdot(inverse.T, inverse.T) * variances).max() > _MAX_RELATIVE_PRECISION:
            jitter = np.diag(variances * 10 / _MAX_RELATIVE_PRECISION)
            inverse = compute_inverse_cholesky(covariance + jitter, variances.max())
        return Posterior(self, data, inverse)

    def build_cross_covariance(self, data: Observations) -> Callable[[Array], tuple[Array, Pullback]]:
        """Return the function from points to their prior covariance with `data`, (m, n), and its pullback."""
        amplitudes, mean = self.output_covariance[0, data.output_index], self.means[0]
        loadings = mean.root @ compute_mean_moments(self.means, data)[1].T if mean.root.size else None

        def compute(x: Array) -> tuple[Array, Pullback]:
            covariance, pullback = self.kernel.compute_cross(x, data.x, data.derivatives)
            covariance *= amplitudes
            if loadings is None:
                return covariance, lambda weights: pullback(weights * amplitudes)
            covariance += mean.basis.compute_features(x) @ loadings
            return (
                covariance,
                lambda w: pullback(w * amplitudes) + mean.basis.differentiate(x, w @ loadings.T),
            )

        return compute

    def compute_moments(self, x: Array) -> tuple[Array, Array | float]:
        """Return the prior mean and variance of output 0 at the points."""
        mean, amplitude = self.means[0], self.output_covariance[0, 0]
        features = mean.basis.compute_features(x)
        variance = amplitude + np.square(features @ mean.root).sum(axis=1) if mean.root.size else amplitude
        return features @ mean.coefficients, variance

    def compute_moment_gradients(self, x: Array) -> tuple[Array, Array | float]:
        mean = self.means[0]
        mean_gradient = mean.basis.differentiate(x, mean.coefficients)
        if not mean.root.size:
            return mean_gradient, 0.0
        weights = mean.basis.compute_features(x) @ mean.root @ mean.root.T
        return mean_gradient, 2 * mean.basis.differentiate(x, weights)


@dataclass(frozen=True, eq=False)
class Posterior:
    """The distribution of the noise-free output 0. It is immutable; conditioning returns a new one."""

    prior: GaussianProcess
    data: Observations
    inverse_cholesky: Array
    """L⁻¹."""

    @cached_property
    def targets(self) -> Observations:
        """The observed values of output 0."""
        return self.data[self.data.is_target_value]

    @cached_property
    def noise_variance(self) -> float:
        """The median noise variance of the observed values."""
        variances = np.sort(self.targets.noise_variance[~self.targets.is_censored])
        return float(variances[len(variances) // 2]) if len(variances) else 0.0

    @cached_property
    def residuals(self) -> Array:
        """z − m."""
        return self.data.z - compute_mean_moments(self.prior.means, self.data)[0]

    @cached_property
    def weights(self) -> Array:
        """K⁻¹ (z − m)."""
        return np.asarray(self.inverse_cholesky @ self.residuals @ self.inverse_cholesky)

    @cached_property
    def compute_cross_covariance(self) -> Callable[[Array], tuple[Array, Pullback]]:
        """The function from points to κ, (m, n), and its pullback."""
        return self.prior.build_cross_covariance(self.data)

    def condition(self, x: Array, z: Array, noise_variance: Array | float) -> Posterior:
        """Add m values of output 0 in O(n² m)."""
        if not len(x):
            return self
        n, whitened = len(self.data.z), self.compute_whitened_covariance(x)
        covariance = self._compute_prior_covariance(x)
        scale = covariance[0, 0]
        covariance -= whitened @ whitened.T
        covariance.flat[:: len(x) + 1] += noise_variance
        corner = compute_inverse_cholesky(covariance, scale)
        inverse = np.zeros((n + len(x), n + len(x)), order="F")
        inverse[:n, :n], inverse[n:, n:] = self.inverse_cholesky, corner
        inverse[n:, :n] = -corner @ multiply_lower(whitened, self.inverse_cholesky)
        return Posterior(self.prior, self.data + Observations.from_values(x, z, noise_variance), inverse)

    def estimate_means(self, means: Sequence[LinearMean]) -> Posterior:
        """Return the posterior whose prior has `means`, with coefficients fixed at their posterior mode.

        The present prior has the same coefficients, and the variables in its roots stay integrated out.
        """
        prior_mean, root = compute_mean_moments(means, self.data)
        design, residuals = self.inverse_cholesky @ root, self.inverse_cholesky @ (self.data.z - prior_mean)
        mode = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), residuals @ design)
        fixed_means = [
            replace(present, coefficients=mean.coefficients + mean.root @ mode)
            for present, mean in zip(self.prior.means, means, strict=True)
        ]
        return replace(self, prior=replace(self.prior, means=fixed_means))

    def predict_mean(self, x: Array) -> Array:
        """Return μ, (m,), in O(n) per point."""
        means = [
            self.prior.compute_moments(block)[0] + self.compute_cross_covariance(block)[0] @ self.weights
            for block in self._split_into_blocks(x)
        ]
        return np.concatenate(means)

    def predict(self, x: Array) -> tuple[Array, Array]:
        """Return μ and σ² > 0, (m,) each."""
        blocks = (self._predict(block)[:2] for block in self._split_into_blocks(x))
        mean, variance = map(np.concatenate, zip(*blocks, strict=True))
        return mean, variance

    def predict_with_gradients(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """Return μ and σ², (m,) each, and their gradients by the points, (m, d) each."""
        mean, variance, whitened, pullback = self._predict(x)
        mean_gradient, variance_gradient = self.prior.compute_moment_gradients(x)
        variance_gradient = variance_gradient - 2 * pullback(multiply_lower(whitened, self.inverse_cholesky))
        return mean, variance, mean_gradient + pullback(self.weights[None, :]), variance_gradient

    def predict_covariance(self, x: Array) -> Array:
        whitened = self.compute_whitened_covariance(x)
        return np.asarray(self._compute_prior_covariance(x) - whitened @ whitened.T)

    def sample_centered(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """Return joint samples of f − μ, (count, m). The pivoted factorization allows repeated points."""
        factor, order, rank, _ = lapack.dpstrf(self.predict_covariance(x), lower=True)
        samples = np.empty((count, len(x)))
        samples[:, order - 1] = rng.standard_normal((count, rank)) @ np.tril(factor)[:, :rank].T
        return samples

    def compute_whitened_covariance(self, x: Array) -> Array:
        """Return L⁻¹ κ for each point, (m, n)."""
        return multiply_lower(self.compute_cross_covariance(x)[0], self.inverse_cholesky, transposed=True)

    def _predict(self, x: Array) -> tuple[Array, Array, Array, Pullback]:
        (mean, variance), (cross, pullback) = self.prior.compute_moments(x), self.compute_cross_covariance(x)
        whitened = multiply_lower(cross, self.inverse_cholesky, transposed=True)
        variance = np.maximum(variance - np.vecdot(whitened, whitened), _MIN_VARIANCE)
        return mean + cross @ self.weights, variance, whitened, pullback

    def _compute_prior_covariance(self, x: Array) -> Array:
        return self.prior.build_cross_covariance(Observations.from_values(x, np.zeros(len(x))))(x)[0]

    def _split_into_blocks(self, x: Array) -> list[Array]:
        size = max(_BLOCK_SIZE // max(len(self.data.z), 1), 64)
        return [x[start : start + size] for start in range(0, max(len(x), 1), size)]
