"""A parametric Gaussian process: what is given, the hyperparameters θ, and the posterior under them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from asktell_server.gp.config import GPConfig
from asktell_server.gp.dataset import Dataset, Observations
from asktell_server.gp.kernels.base import Kernel, KernelSpec
from asktell_server.gp.kernels.stationary import StationarySpec
from asktell_server.gp.linalg import Array, Indices
from asktell_server.gp.means import LinearMean, TrendBasis, center_mean
from asktell_server.gp.output_transforms import OutputTransform
from asktell_server.gp.posterior import GaussianProcess, Posterior
from asktell_server.gp.priors import HyperparameterPrior

MIN_NOISE = 1e-11
"""Relative to the amplitude. A larger noise variance limits the precision with which an optimum is found."""


@dataclass(frozen=True)
class OutputSpec:
    """What is given about one output. The rest is fitted."""

    transform: OutputTransform | None = None
    mean: LinearMean | None = None
    """On the scale of `transform`. It replaces the default trend."""
    has_unit_amplitude: bool = False


@dataclass(frozen=True)
class GPSpec:
    config: GPConfig
    kernel: KernelSpec | None = None
    """Matérn 5/2 by default."""
    outputs: Sequence[OutputSpec] = (OutputSpec(),)
    covariates: LinearMean | None = None
    """Further terms of the default trend, whose uncertainty always enters the posterior."""
    gradient_noise_variance: float = np.nan
    """NaN if it is fitted."""


class Hyperparameters(NamedTuple):
    """θ, unpacked. The trend and noise variances are relative to the amplitudes."""

    kernel: Kernel
    trend_variance: float
    noise_variances: Array
    """Of the values of each output, then of derivatives."""
    amplitudes: Array
    correlation_factor: Array
    """Unit lower triangular. Its normalized rows are a root of the correlation between outputs."""


class GPModel:
    """θ is the kernel's θ, then the fields of `Hyperparameters` in order, with variances as logarithms."""

    def __init__(self, spec: GPSpec, dataset: Dataset) -> None:
        self.spec, config, x, count = spec, spec.config, dataset.x, len(spec.outputs)
        self.kernel_spec = spec.kernel or StationarySpec(dataset.metric, np.full(x.shape[1], np.nan))
        low, high = _compute_input_box(dataset, config)
        covariates = center_mean(spec.covariates, x) if spec.covariates and len(x) else None
        basis = TrendBasis(dataset.metric, low, high, config, covariates)
        self.trend = LinearMean(basis, basis.coefficients, basis.root)
        self.kernel_prior = self.kernel_spec.build_prior(high - low, config)
        log_noises = [config.log_noise] * count + [config.log_gradient_noise]
        log_amplitudes = [0.0 if output.has_unit_amplitude else np.nan for output in spec.outputs]
        create = HyperparameterPrior.create
        parts = [
            self.kernel_prior,
            create([np.nan], config.log_trend_variance, 3.0, -12.0, 9.0),
            create([np.nan] * (count + 1), log_noises, config.log_noise_sd, np.log(MIN_NOISE), 9.0),
            create(log_amplitudes, 0.0, 3.0, -20.0, min(np.log(config.max_amplitude), 12.0)),
            create([np.nan] * (count * (count - 1) // 2), 0.0, 4.0, -100.0, 100.0),
        ]
        self.prior = HyperparameterPrior.concatenate(*parts)
        self._ends = np.cumsum([len(part.mode) for part in parts]).tolist()
        self.is_off_diagonal = np.tri(count, k=-1, dtype=bool)

    def unpack(self, theta: Array) -> Hyperparameters:
        kernel_end, trend_end, noise_end, amplitude_end, _ = self._ends
        factor = np.eye(len(self.spec.outputs))
        factor[self.is_off_diagonal] = theta[amplitude_end:]
        return Hyperparameters(
            self.kernel_spec.build_kernel(theta[:kernel_end]),
            float(np.exp(theta[kernel_end])),
            np.exp(theta[trend_end:noise_end]),
            np.exp(theta[noise_end:amplitude_end]),
            factor,
        )

    def get_noise_groups(self, data: Observations) -> Indices:
        """Return each observation's index in `noise_variances`, or −1 if only its known noise applies."""
        groups = np.where(data.derivative_index < 0, data.output_index, len(self.spec.outputs))
        return np.where(np.isnan(data.noise_variance) | self.spec.config.has_nugget, groups, -1)

    def condition(self, theta: Array, data: Observations, scale: float = 1.0) -> Posterior:
        """Return the posterior under θ, with the amplitudes multiplied by `scale`."""
        kernel, trend_variance, noise_variances, amplitudes, factor = self.unpack(theta)
        amplitudes = scale * amplitudes
        root = np.sqrt(amplitudes / np.vecdot(factor, factor))[:, None] * factor
        noise = np.append(noise_variances, 0.0)[self.get_noise_groups(data)] * amplitudes[data.output_index]
        data = data.with_noise(noise + np.fmax(data.noise_variance, 0.0))
        means = self._build_means(np.sqrt(trend_variance) * root)
        if self.spec.config.integrates_trend or self.spec.outputs[0].mean:
            return GaussianProcess(kernel, root @ root.T, means).condition(data)
        covariate_start = len(self.trend.root) - (
            len(self.spec.covariates.root) if self.spec.covariates else 0
        )
        is_integrated = np.any([mean.root[covariate_start:].any(axis=0) for mean in means], axis=0)
        integrated, estimated = (
            [replace(mean, root=mean.root[:, columns]) for mean in means]
            for columns in (is_integrated, ~is_integrated)
        )
        return GaussianProcess(kernel, root @ root.T, integrated).condition(data).estimate_means(estimated)

    def _build_means(self, output_root: Array) -> list[LinearMean]:
        """Constants and given means are independent; the trends' other terms correlate like the outputs."""
        outputs, constant, terms = self.spec.outputs, self.trend.root[:, :1], self.trend.root[:, 1:]
        own_roots = [
            o.mean.root if o.mean else constant * np.linalg.norm(row)
            for o, row in zip(outputs, output_root, strict=True)
        ]
        means = []
        for index, (output, row) in enumerate(zip(outputs, output_root, strict=True)):
            size = len(own_roots[index])
            blocks = [
                own if i == index else np.zeros((size, own.shape[1])) for i, own in enumerate(own_roots)
            ]
            blocks += [np.zeros((size, terms.shape[1])) if output.mean else weight * terms for weight in row]
            means.append(replace(output.mean or self.trend, root=np.hstack(blocks)))
        return means


def _compute_input_box(dataset: Dataset, config: GPConfig) -> tuple[Array, Array]:
    """Return the box that the priors refer to. The data may predate narrower or wider bounds."""
    if (count := len(dataset.x)) < 2:
        return np.zeros(dataset.x.shape[1]), np.ones(dataset.x.shape[1])
    x = np.sort(dataset.x * dataset.metric.is_ordered, axis=0)
    if not config.uses_data_range:  # the unit cube, extended to the outer deciles
        return np.minimum(x[count // 10], 0.0), np.maximum(x[-1 - count // 10], 1.0)
    margin = np.where(
        x[0] < x[-1], (x[-1] - x[0]) / (count - 1), 0.5
    )  # the expected gap between uniform points
    return x[0] - margin, x[-1] + margin
