"""The negative log posterior of the hyperparameters, and its minimization.

With residuals r:  −log p(z | θ) = ½ rᵀK⁻¹r + ½ log |K|. If K is proportional to one unknown amplitude, that
is profiled out, and the first term becomes ½ (n − 1) log rᵀK⁻¹r. One factorization of K then scores any
number of output transforms.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import fmin_l_bfgs_b

from asktell_server.gp.dataset import Observations
from asktell_server.gp.linalg import Array, compute_inverse_cholesky
from asktell_server.gp.model import MIN_NOISE, GPModel


class Evaluation(NamedTuple):
    theta: Array
    loss: float
    gradient: Array
    transform_index: int
    scale: float
    """The profiled amplitude; otherwise 1."""
    inverse_cholesky: Array


class NegativeLogPosterior:
    """−log p(θ | data), up to a constant.

    With `candidates`, the amplitude is profiled out. They replace `data.z`: the values under each output
    transform, (n, c), and the negative log Jacobian of each, (c,).
    """

    def __init__(
        self, model: GPModel, data: Observations, candidates: tuple[Array, Array] | None = None
    ) -> None:
        self.model, self.data, self._is_profiled = model, data, candidates is not None
        outputs = model.spec.outputs
        self._outputs = 1.0 * (data.output_index == np.arange(len(outputs))[:, None])
        self._noise_groups = 1.0 * (model.get_noise_groups(data) == np.arange(len(outputs) + 1)[:, None])
        self._known = np.diag(np.fmax(data.noise_variance, 0))
        design = model.trend.compute_design_matrix(data)
        prior_mean, root = design @ model.trend.coefficients, design @ model.trend.root
        for output, is_member in zip(outputs, self._outputs[:, :, None], strict=True):
            if mean := output.mean:
                design, root = mean.compute_design_matrix(data) * is_member, root * (1 - is_member)
                prior_mean = np.where(is_member[:, 0], design @ mean.coefficients, prior_mean)
                self._known += design @ mean.root @ (design @ mean.root).T
        self._trend, self._constant = (
            root[:, 1:] @ root[:, 1:].T,
            (part := self._outputs * root[:, 0]).T @ part,
        )
        values, self._costs = candidates or (data.z[:, None], np.zeros(1))
        self.residuals = values - prior_mean[:, None]
        # In these units of θ the curvature of the loss is about 1, as L-BFGS-B initially assumes.
        self._units = np.where(model.prior.sd > 1, 2.5, 1.0) / np.sqrt(3 + len(data.z) / data.x.shape[1])

    def evaluate(self, theta: Array) -> Evaluation:
        kernel, trend_variance, noise_variances, amplitudes, factor = self.model.unpack(theta)
        correlation, pullback = kernel.compute_gram(self.data.x, self.data.derivatives)
        covariance = coupled = correlation + trend_variance * self._trend
        if not self._is_profiled:
            outputs, row_norms = self._outputs, np.sqrt(np.vecdot(factor, factor))[:, None]
            root = factor / row_norms
            output_correlation = outputs.T @ root @ root.T @ outputs
            covariance = coupled * output_correlation
        covariance += trend_variance * self._constant
        covariance.flat[:: len(covariance) + 1] += np.maximum(noise_variances @ self._noise_groups, MIN_NOISE)
        if not self._is_profiled:
            relative, scales = covariance, outputs.T @ np.sqrt(np.outer(amplitudes, amplitudes)) @ outputs
            covariance = relative * scales + self._known

        inverse = compute_inverse_cholesky(covariance, covariance.diagonal().max())
        whitened = inverse @ self.residuals
        squares, freedom = np.vecdot(whitened.T, whitened.T), len(whitened) - 1
        max_amplitude = self.model.spec.config.max_amplitude
        profiled = np.minimum(squares / freedom, max_amplitude) if self._is_profiled else np.ones(1)
        losses = 0.5 * (freedom * np.log(profiled) + squares / profiled) + self._costs
        scale = float(profiled[index := int(losses.argmin())])

        weights = whitened[:, index] @ inverse
        by_relative = inverse.T @ inverse
        by_relative -= weights[:, None] * (weights / scale)
        by_relative *= 0.5
        by_coupled, by_amplitudes, by_factor = by_relative, np.zeros(1), factor
        if not self._is_profiled:
            by_relative *= scales
            by_coupled, by_amplitudes = (
                by_relative * output_correlation,
                outputs @ np.vecdot(by_relative, relative),
            )
            by_root = 2 * outputs @ (by_relative * coupled) @ outputs.T @ root
            by_factor = (by_root - root * np.vecdot(by_root, root)[:, None]) / row_norms
        gradients: list[ArrayLike] = [
            pullback(by_coupled),
            [trend_variance * (np.vdot(by_coupled, self._trend) + np.vdot(by_relative, self._constant))],
            noise_variances * (self._noise_groups @ by_relative.diagonal()),
            by_amplitudes,
            by_factor[self.model.is_off_diagonal],
        ]
        penalty, penalty_gradient = self.model.prior.compute_penalty(theta)
        loss = float(losses[index] - np.log(inverse.diagonal()).sum()) + penalty
        return Evaluation(theta, loss, np.hstack(gradients) + penalty_gradient, index, scale, inverse)

    def estimate_decrease(self, start: Evaluation) -> float:
        """Return the decrease of the loss that a quadratic model predicts for a minimization from `start`."""
        target = (start.theta - self._units**2 * start.gradient).clip(
            self.model.prior.low, self.model.prior.high
        )
        return 0.5 * float((start.theta - target) @ start.gradient)

    def minimize(self, start: Evaluation, evaluation_count: int) -> Evaluation:
        """Return the best of about `evaluation_count` evaluations of L-BFGS-B."""
        units, prior, best = self._units, self.model.prior, start

        def compute_loss(step: Array) -> tuple[float, Array]:
            nonlocal best
            evaluation = self.evaluate(start.theta + units * step) if step.any() else start
            best = evaluation if evaluation.loss < best.loss else best
            return evaluation.loss, units * evaluation.gradient

        bounds = ((np.array([prior.low, prior.high]) - start.theta) / units).T.tolist()
        options = {"maxfun": evaluation_count - 1, "factr": 1e11, "pgtol": 0.1}
        fmin_l_bfgs_b(compute_loss, np.zeros_like(units), bounds=bounds, **options)
        return best
