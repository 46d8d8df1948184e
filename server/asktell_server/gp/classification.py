"""Gaussian process classification by expectation propagation (EP): P(true) = (1 − ε) Φ(f).

EP replaces each label by a Gaussian site observation, so the result is an ordinary `Posterior` of f. The
label noise ε is the probability of a false label anywhere. θ holds the log lengthscales, then the log
amplitude.
"""

import math

import numpy as np
from scipy.special import ndtr

from asktell_server.gp.config import GPConfig
from asktell_server.gp.dataset import Observations
from asktell_server.gp.fit import FittedGP, WarmStart
from asktell_server.gp.kernels.stationary import StationaryKernel
from asktell_server.gp.linalg import Array, Mask, compute_inverse_cholesky
from asktell_server.gp.means import LinearMean, PolynomialBasis
from asktell_server.gp.metric import Metric
from asktell_server.gp.output_transforms import OutputTransform
from asktell_server.gp.posterior import GaussianProcess
from asktell_server.gp.priors import HyperparameterPrior, build_lengthscale_prior

_LENGTHSCALE_CONFIG = GPConfig(0.5, 0.5, log_lengthscale_sd=0.8, shared_log_lengthscale_sd=0.0)
_AMPLITUDE_PRIOR = HyperparameterPrior.create([np.nan], 10.0, 4.0, -3.0, 16.0)  # boundaries are usually sharp
_CONSTANT_VARIANCE = 0.5  # of the unknown constant mean, relative to the amplitude
_SWEEP_COUNT, _COLD_STEP_COUNT = 5, 10
_DAMPING = 0.9


def fit_classifier(metric: Metric, x: Array, labels: Mask, warm_start: WarmStart | None) -> FittedGP:
    """Return the posterior of f. One more label moves θ little, so a warm start takes one Newton step."""
    d = x.shape[1]
    lengthscale_prior = build_lengthscale_prior(np.full(d, np.nan), np.ones(d), _LENGTHSCALE_CONFIG)
    prior = HyperparameterPrior.concatenate(lengthscale_prior, _AMPLITUDE_PRIOR)
    start = (warm_start or {}).get("theta", [])
    theta, step_count = (np.array(start), 0) if len(start) == d + 1 else (prior.mode, _COLD_STEP_COUNT)
    sites, curvature = EPSites(labels, math.exp(theta[-1])), (1 + 0.5 * math.sqrt(len(x))) / prior.sd**2
    for sweep_count in [_SWEEP_COUNT] + [2] * step_count:
        kernel, amplitude = StationaryKernel(metric, np.exp(theta[:-1])), math.exp(theta[-1])
        correlation, pullback = kernel.compute_gram(x, None)
        covariance = amplitude * (correlation + _CONSTANT_VARIANCE)
        covariance_gradient = sites.propagate(covariance, sweep_count)
        gradient = np.append(
            amplitude * pullback(covariance_gradient), np.vdot(covariance_gradient, covariance)
        )
        theta = (theta - np.tanh((gradient + prior.compute_penalty(theta)[1]) / curvature)).clip(
            prior.low, prior.high
        )
    mean = LinearMean(
        PolynomialBasis(), np.zeros(1), np.full((1, 1), math.sqrt(_CONSTANT_VARIANCE * amplitude))
    )
    process = GaussianProcess(
        kernel, np.full((1, 1), amplitude), [LinearMean(mean.basis, np.zeros(1), mean.root[:, :0])]
    )
    posterior = process.condition(Observations.from_values(x, sites.means, 1 / sites.precisions))
    next_warm_start = {"theta": theta.tolist(), "label noise": [sites.label_noise]}
    return FittedGP(posterior.estimate_means([mean]), OutputTransform(), next_warm_start)


def get_label_noise(classifier: FittedGP) -> float:
    return classifier.warm_start["label noise"][0]


class EPSites:
    """The mean and precision of the Gaussian site of each label."""

    def __init__(self, labels: Mask, amplitude: float) -> None:
        self._labels, self._signs = labels, np.where(labels, 1.0, -1.0)
        self.precisions = np.full(len(labels), 1 / (1 + 0.3 * amplitude))
        self.means = self._signs / np.sqrt(self.precisions)
        self.label_noise = 0.05

    def propagate(self, covariance: Array, sweep_count: int) -> Array:
        """Update all sites in parallel. Return d(negative log evidence) / d`covariance`."""
        for _ in range(sweep_count):
            site_variances = 1 / self.precisions
            inverse = compute_inverse_cholesky(covariance + np.diag(site_variances))
            loo_variances, weights = 1 / np.vecdot(inverse.T, inverse.T), inverse @ self.means @ inverse
            cavity_mean = self.means - loo_variances * weights
            cavity_variance = np.maximum(loo_variances - site_variances, 1e-9)
            scale = self._signs * np.sqrt(1 + cavity_variance)
            z = np.minimum(np.maximum(cavity_mean / scale, -20), 5)
            probability = ndtr(z)
            hazard = np.exp(-0.5 * z * z) / (math.sqrt(math.tau) * probability)
            # A false label where the other labels predict a true one may be label noise, and weighs less.
            responsibility = probability / (
                self.label_noise * ~self._labels * (1 - probability) + probability
            )
            noisy_count = len(z) - float(responsibility.sum())
            self.label_noise = (noisy_count + 0.2) / (noisy_count + int(self._labels.sum()) + 3)
            shrinkage = responsibility * hazard * (z + hazard)
            update = _DAMPING * shrinkage / (1 + cavity_variance - shrinkage * cavity_variance)
            precisions = (1 - _DAMPING) * self.precisions + update
            self.means = self.means + update / precisions * (scale / (z + hazard) - loo_variances * weights)
            self.precisions = np.maximum(precisions, 1e-6 / covariance[0, 0])
        return np.asarray(0.5 * (inverse.T @ inverse - weights[:, None] * weights))
