"""The log probability that a point satisfies an outcome constraint, or that its evaluation succeeds."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr

from asktell_server.gp.linalg import Array
from asktell_server.gp.posterior import Posterior
from asktell_server.optimizer.acquisition.base import Acquisition, AnalyticAcquisition


class OutcomeConstraint(NamedTuple):
    """low ≤ f ≤ high on the scale of `posterior`, whose standard deviation is multiplied by `sd_scale`."""

    posterior: Posterior
    low: float
    high: float
    sd_scale: float = 1.0

    def build_acquisition(self) -> Acquisition:
        def compute_utility(mean: Array, sd: Array) -> tuple[Array, Array, Array]:
            value, by_mean, by_sd = compute_log_probability(self.low, self.high, mean, self.sd_scale * sd)
            return value, by_mean, self.sd_scale * by_sd

        return AnalyticAcquisition(self.posterior, compute_utility)


def build_success_probability(classifier: Posterior, weight: float) -> Acquisition:
    """Return `weight` times the log of E Φ(f) = Φ(μ / √(1 + σ²))."""

    def compute_utility(mean: Array, sd: Array) -> tuple[Array, Array, Array]:
        value, by_mean, by_total = compute_log_probability(0.0, math.inf, mean, total := np.sqrt(1 + sd * sd))
        return weight * value, weight * by_mean, weight * by_total * sd / total

    return AnalyticAcquisition(classifier, compute_utility)


def compute_log_probability(low: float, high: float, mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    """Return log P(low ≤ f ≤ high) and its derivatives by `mean` and `sd`. One bound may be infinite."""
    # By symmetry, work in the lower tail, where Φ keeps its precision.
    sign = np.where(mean > low / 2 + high / 2, 1.0, -1.0)
    upper = sign * (np.where(sign > 0, high, low) - mean) / sd
    log_upper, clipped = log_ndtr(upper), np.minimum(upper, 25.0)
    by_upper = math.sqrt(2 / math.pi) / erfcx(-math.sqrt(0.5) * clipped) / sd
    if math.isinf(high - low):
        return log_upper, -sign * by_upper, -upper * by_upper
    lower = upper - (high - low) / sd
    fraction = np.maximum(-np.expm1(log_ndtr(lower) - log_upper), 1e-12)
    by_upper /= fraction
    by_lower = by_upper * np.exp(np.minimum(0.5 * (clipped**2 - lower**2), 0.0))
    return log_upper + np.log(fraction), sign * (by_lower - by_upper), lower * by_lower - upper * by_upper
