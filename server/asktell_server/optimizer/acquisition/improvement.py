"""Expected improvement (EI), in the numerically stable log form of Ament et al. (2023)."""

import math
from functools import partial

import numpy as np
from scipy.special import erfcx

from asktell_server.gp.linalg import Array
from asktell_server.gp.posterior import Posterior
from asktell_server.optimizer.acquisition.base import Acquisition, AnalyticAcquisition

_MIN_RELATIVE_WIDTH = 1e-3  # of σ; below it a second difference cancels, and is proportional to width²


def compute_log_ei(incumbent: Array | float, mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    """Return log E max(f − incumbent, 0) = log σ + log h(z), with h = z Φ + φ and z = (μ − incumbent) / σ."""
    z = (mean - incumbent) / sd
    # With t = |z| and the Mills ratio R = Φ(−t) / φ(t): h(−t) = φ (1 − t R), and h(t) = t + h(−t).
    t, is_above = np.abs(z), z > 0
    mills_ratio, log_density = (
        math.sqrt(math.pi / 2) * erfcx(t * 0.5**0.5),
        -0.5 * (z * z + math.log(math.tau)),
    )
    remainder = np.where(t < 1e3, 1 - t * mills_ratio, 1 / (z * z + 3))  # the limit, where 1 − t R cancels
    density = np.where(is_above, np.exp(log_density), 1.0)  # below the incumbent, φ is factored out
    scaled = sd * (density * remainder + np.maximum(z, 0))
    by_mean = np.where(is_above, 1 - density * mills_ratio, mills_ratio) / scaled
    return np.log(scaled) + np.where(is_above, 0.0, log_density), by_mean, density / scaled


def compute_log_score_ei(
    peak: float, incumbent: Array | float, mean: Array, sd: Array
) -> tuple[Array, Array, Array]:
    """Return log E max(score − `incumbent`, 0), and its derivatives by `mean` and `sd`.

    With the width w = `peak` − `incumbent`, the gain is a triangle in f. Its expectation is the second
    difference EI(peak − w) − 2 EI(peak) + EI(peak + w), which is evaluated with the mean below the peak.
    """
    if peak == math.inf:
        return compute_log_ei(incumbent, mean, sd)
    width, offset = np.maximum(peak - incumbent, 1e-100), -np.abs(mean - peak)
    step = np.maximum(width, _MIN_RELATIVE_WIDTH * sd)
    levels = np.multiply.outer([-1.0, 0.0, 1.0], step)
    log_eis, by_mean, by_sd = compute_log_ei(levels, offset, sd)
    terms = np.exp(log_eis - log_eis[0])
    terms[1] *= -2
    total = np.maximum(terms.sum(axis=0), 1e-12)
    return (
        log_eis[0] + np.log(total) + 2 * np.log(width / step),
        np.sign(peak - mean) * (terms * by_mean).sum(axis=0) / total,
        (terms * by_sd).sum(axis=0) / total,
    )


def build_ei(posterior: Posterior, incumbent: float, peak: float = math.inf) -> Acquisition:
    return AnalyticAcquisition(posterior, partial(compute_log_score_ei, peak, incumbent))


def build_augmented_ei(
    posterior: Posterior, incumbent: float, exploration_scale: float, peak: float = math.inf
) -> Acquisition:
    """Return EI with σ multiplied by `exploration_scale`, times 1 − σ₀ / √(σ² + σ₀²) for the noise σ₀.

    The factor discourages repeated measurements of one point (Huang et al. 2006).
    """
    noise_variance = max(posterior.noise_variance, 1e-20)

    def compute_utility(mean: Array, sd: Array) -> tuple[Array, Array, Array]:
        value, by_mean, by_sd = compute_log_score_ei(peak, incumbent, mean, exploration_scale * sd)
        total = np.sqrt(1 + (signal := sd * sd / noise_variance))
        by_sd = exploration_scale * by_sd + (total + 1) / ((1 + signal) * sd)
        return value + np.log(signal / (total * (total + 1))), by_mean, by_sd

    return AnalyticAcquisition(posterior, compute_utility)
