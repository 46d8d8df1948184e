"""Censored observations (the Tobit likelihood), by expectation propagation (EP)."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import erfcx

from asktell_server.gp.linalg import Array, Indices, compute_inverse_cholesky
from asktell_server.gp.posterior import Posterior

_SWEEP_COUNT, _DAMPING = 16, 0.5
_MIN_MARGIN, _MAX_MARGIN = -1e3, 4.0  # in standard deviations; beyond them a site loses its precision


def condition_on_bounds(posterior: Posterior, rows: Indices, bounds: Array, sides: Array) -> Posterior:
    """Replace the observations in `rows` by the knowledge that `sides` · (z − `bounds`) is positive.

    Each becomes a Gaussian site. An uninformative site's variance is limited to that of its prediction, with
    the posterior mean unchanged, so that it cannot dominate sums of leave-one-out variances.
    """
    data = posterior.data
    is_censored = np.isin(np.arange(len(data.z)), rows)
    exact, x = posterior.prior.condition(data[~is_censored]), data.x[rows]
    mean, covariance = exact.predict_mean(x), exact.predict_covariance(x)
    covariance += np.diag(data.noise_variance[rows] + 1e-9 * posterior.prior.output_covariance[0, 0])
    weights, variances = _propagate(covariance, bounds - mean, sides)
    z, noise_variance = data.z.copy(), data.noise_variance.copy()
    z[rows] = mean + covariance @ weights + variances * weights
    noise_variance[rows] += variances
    return posterior.prior.condition(
        replace(data, z=z, noise_variance=noise_variance, is_censored=is_censored)
    )


def _propagate(covariance: Array, bounds: Array, sides: Array) -> tuple[Array, Array]:
    """Return `covariance`⁻¹ times the mean of the truncated N(0, `covariance`), and the site variances."""
    means, variances = bounds, covariance.diagonal()
    for _ in range(_SWEEP_COUNT):
        inverse = compute_inverse_cholesky(covariance + np.diag(variances))
        loo_variances, weights = 1 / np.vecdot(inverse.T, inverse.T), inverse @ means @ inverse
        cavity_variances = np.maximum(loo_variances - variances, 1e-9 * loo_variances)
        result = weights, np.minimum(variances, cavity_variances)
        cavity_means, scales = means - loo_variances * weights, sides * np.sqrt(cavity_variances)
        margins = np.maximum((cavity_means - bounds) / scales, _MIN_MARGIN)
        clipped = np.minimum(margins, _MAX_MARGIN)
        hazards = math.sqrt(2 / math.pi) / erfcx(-math.sqrt(0.5) * clipped)
        shrinkage = hazards * (clipped + hazards)
        update = _DAMPING * shrinkage / ((1 - shrinkage) * cavity_variances)
        variances = 1 / ((1 - _DAMPING) / variances + update)
        means = means + update * variances * (bounds + scales * (margins + 1 / (clipped + hazards)) - means)
    return result
