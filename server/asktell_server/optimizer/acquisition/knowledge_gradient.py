"""The knowledge gradient over a finite set of alternatives (Frazier et al. 2009)."""

import numpy as np
from scipy.special import logsumexp

from asktell_server.gp.dataset import Observations
from asktell_server.gp.linalg import Array, multiply_lower
from asktell_server.gp.posterior import Posterior
from asktell_server.optimizer.acquisition.base import Acquisition
from asktell_server.optimizer.acquisition.improvement import compute_log_ei

# The values of Z at which the upper envelope is probed. The two ends find the extreme lines.
_Z_GRID = np.array([-1e9, -4, -2.8, -2, -1.4, -0.9, -0.45, 0, 0.45, 0.9, 1.4, 2, 2.8, 4, 1e9])


class KnowledgeGradient(Acquisition):
    """The log expected increase of the highest posterior mean among `alternatives` and x, from a result at x.

    If that result is Z standard deviations from its prediction, each mean becomes a line a + b Z. Each change
    of line along the upper envelope adds E max(Δb Z − |Δa|, 0).
    """

    def __init__(self, posterior: Posterior, alternatives: Array) -> None:
        self._posterior, self._means = posterior, posterior.predict_mean(alternatives)
        self._solved = multiply_lower(
            posterior.compute_whitened_covariance(alternatives), posterior.inverse_cholesky
        )
        self._compute_prior = posterior.prior.build_cross_covariance(
            Observations.from_values(alternatives, self._means)
        )

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        posterior, rows = self._posterior, np.arange(len(x))[:, None]
        mean, variance, mean_gradient, variance_gradient = posterior.predict_with_gradients(x)
        prior, prior_pullback = self._compute_prior(x)
        cross, cross_pullback = posterior.compute_cross_covariance(x)
        total = (variance + posterior.noise_variance + 1e-10)[:, None]
        a = np.column_stack([np.tile(self._means, (len(x), 1)), mean])
        b = np.column_stack([prior - cross @ self._solved.T, variance]) / np.sqrt(total)
        lines = (a[:, None] + _Z_GRID[:, None] * b[:, None]).argmax(axis=2)
        delta_a, delta_b = np.diff(a[rows, lines]), np.diff(b[rows, lines])
        is_change = delta_b > 1e-30
        logs, by_delta_a, by_delta_b = compute_log_ei(
            0.0, -np.abs(delta_a), np.where(is_change, delta_b, 1.0)
        )
        value = logsumexp(logs := np.where(is_change, logs, -1e100), axis=1)
        fractions = np.exp(logs - value[:, None]) * is_change
        by_a, by_b = np.zeros(a.shape), np.zeros(a.shape)
        for target, by_delta in ((by_a, -np.sign(delta_a) * by_delta_a), (by_b, by_delta_b)):
            np.add.at(target, (rows, lines), -np.diff(by_delta * fractions, prepend=0.0, append=0.0))
        by_covariance = by_b / np.sqrt(total)
        by_variance = by_covariance[:, -1:] - np.vecdot(by_b, b)[:, None] / (2 * total)
        gradient = prior_pullback(by_covariance[:, :-1]) - cross_pullback(
            by_covariance[:, :-1] @ self._solved
        )
        return value, gradient + by_a[:, -1:] * mean_gradient + by_variance * variance_gradient
