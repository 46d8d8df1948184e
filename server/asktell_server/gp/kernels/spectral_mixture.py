"""The spectral mixture kernel (Wilson and Adams 2013): Σ w exp(−r²/2) cos(ω · τ), with τ = a − b.

A component is the real part of E = exp(−r²/2 + i ω · τ). With Q = τⱼ/ℓⱼ² − i ωⱼ and P = −τᵢ/ℓᵢ² + i ωᵢ:

    ∂E/∂bⱼ = E Q,   ∂²E/∂aᵢ∂bⱼ = E (P Q + [i = j] / ℓᵢ²)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from asktell_server.gp.config import GPConfig
from asktell_server.gp.kernels.base import compute_differences
from asktell_server.gp.kernels.stationary import StationaryKernel, squared_exponential
from asktell_server.gp.linalg import Array, Indices, Pullback, sum_by_column
from asktell_server.gp.metric import Metric
from asktell_server.gp.priors import HyperparameterPrior, build_lengthscale_prior

_MAX_OMEGA = math.tau * 1e4


@dataclass(frozen=True, eq=False)
class SpectralComponent:
    envelope: StationaryKernel
    omega: Array

    def compute_cross(self, a: Array, b: Array, derivatives: Indices) -> tuple[Array, Pullback]:
        envelope, envelope_pullback = self.envelope.compute_cross(a, b, None)
        phase, q = self._compute_factors(a, b, derivatives)
        wave = phase * q

        def pullback(weights: Array) -> Array:
            by_phase = -(weights * envelope * wave.imag).sum(axis=1)[:, None] * self.omega
            by_q = weights * envelope * phase.real / self.envelope.lengthscales[derivatives] ** 2
            by_envelope = envelope_pullback(weights * wave.real)
            return np.asarray(by_envelope + by_phase + sum_by_column(by_q, derivatives, a.shape[1]))

        return envelope * wave.real, pullback

    def compute_gram(self, x: Array, derivatives: Indices) -> tuple[Array, Pullback]:
        """The pullback is to the log lengthscales, then ω."""
        envelope, envelope_pullback = self.envelope.compute_gram(x, None)
        (phase, q), d = self._compute_factors(x, x, derivatives), x.shape[1]
        rate = (derivatives >= 0) / self.envelope.lengthscales[derivatives] ** 2
        same_column_term = (derivatives[:, None] == derivatives) * rate
        wave = phase * (q * q.T.conj() + same_column_term)

        def pullback(weights: Array) -> Array:
            weighted = weights * envelope * phase
            by_q = weighted * q.T.conj()
            by_rate = -(4 * by_q.real * q.real + 2 * weighted.real * same_column_term).sum(axis=0)
            by_lengthscale = envelope_pullback(weights * wave.real) + sum_by_column(by_rate, derivatives, d)
            by_phase = -2 * (weights * envelope * wave.imag).sum(axis=1) @ x
            return np.append(by_lengthscale, by_phase + 2 * sum_by_column(by_q.imag.sum(0), derivatives, d))

        return envelope * wave.real, pullback

    def _compute_factors(self, a: Array, b: Array, derivatives: Indices) -> tuple[Any, Any]:
        """Return exp(i ω · τ), and Q, which is 1 for a value."""
        phase = np.outer(np.exp(1j * (a @ self.omega)), np.exp(-1j * (b @ self.omega)))
        if (derivatives < 0).all():
            return phase, np.ones((1, 1))
        q = compute_differences(a, b, derivatives) / self.envelope.lengthscales[derivatives] ** 2
        return phase, np.where(derivatives >= 0, q - 1j * self.omega[derivatives], 1.0)


@dataclass(frozen=True, eq=False)
class SpectralMixtureKernel:
    weights: Array
    components: Sequence[SpectralComponent]

    @property
    def lengthscales(self) -> Array:
        return self.components[int(self.weights.argmax())].envelope.lengthscales

    def compute_cross(self, a: Array, b: Array, derivatives: Indices | None) -> tuple[Array, Pullback]:
        derivatives = np.full(len(b), -1) if derivatives is None else derivatives
        values, pullbacks = zip(*(c.compute_cross(a, b, derivatives) for c in self.components), strict=True)
        return self._mix(values), lambda weights: self._mix([pullback(weights) for pullback in pullbacks])

    def compute_gram(self, x: Array, derivatives: Indices | None) -> tuple[Array, Pullback]:
        derivatives = np.full(len(x), -1) if derivatives is None else derivatives
        values, pullbacks = zip(*(c.compute_gram(x, derivatives) for c in self.components), strict=True)

        def pullback(weights: Array) -> Array:
            sums = np.array([np.vdot(weights, value) for value in values])
            by_lengthscale, by_omega = np.hsplit(self.weights[:, None] * [f(weights) for f in pullbacks], 2)
            by_weight = self.weights * (sums - self.weights @ sums)
            return np.concatenate([by_weight, by_lengthscale.ravel(), by_omega.ravel()])

        return self._mix(values), pullback

    def _mix(self, parts: Sequence[Array]) -> Array:
        return np.tensordot(self.weights, np.array(parts), 1)


@dataclass(frozen=True, eq=False)
class SpectralMixtureSpec:
    """θ holds the log weights, then each component's log lengthscales, then each component's ω.

    The arrays hold fixed values, and NaN where a value is fitted.
    """

    metric: Metric
    weights: Array
    lengthscales: Array
    frequencies: Array
    """In cycles, (components, d) like `lengthscales`."""

    def build_prior(self, ranges: Array, config: GPConfig) -> HyperparameterPrior:
        omega = np.where(self.metric.is_categorical, 0.0, math.tau * self.frequencies)
        return HyperparameterPrior.concatenate(
            HyperparameterPrior.create(np.log(self.weights), 0.0, 3.0, -15.0, 15.0),
            build_lengthscale_prior(self.lengthscales, ranges, replace(config, log_lengthscale_sd=1.5)),
            HyperparameterPrior.create(omega, 0.0, 200.0, -_MAX_OMEGA, _MAX_OMEGA),
        )

    def build_kernel(self, theta: Array) -> SpectralMixtureKernel:
        count = len(self.weights)
        log_lengthscales, omegas = theta[count:].reshape(2, count, -1)
        envelopes = [
            StationaryKernel(self.metric, row, squared_exponential) for row in np.exp(log_lengthscales)
        ]
        return SpectralMixtureKernel(
            softmax(theta[:count]), list(map(SpectralComponent, envelopes, omegas, strict=True))
        )

    def propose_starts(self, mode: Array, x: Array, z: Array) -> list[Array]:
        """The likelihood is multimodal in ω, so components start at the peaks of the periodogram.

        If all of several components are fitted, the first starts at ω = 0 for the aperiodic part.
        """
        count, (n, d) = len(self.weights), x.shape
        omega = np.nan_to_num(math.tau * self.frequencies) * self.metric.is_ordered
        is_free = np.isnan(self.frequencies) & self.metric.is_ordered & (np.ptp(x, axis=0) > 0)
        fitted = np.flatnonzero(is_free.any(axis=1))
        regressors = [np.ones((n, 1)), *([x] if n > 4 * d else [])]
        regressors += [_compute_sinusoids(x @ row) for row in omega if row.any()]
        for component in fitted[1:] if len(fitted) == count > 1 else fitted:
            basis = np.hstack(regressors)
            residuals = z - basis @ np.linalg.lstsq(basis, z)[0]
            peaks = {
                c: _find_periodogram_peak(x[:, c], residuals) for c in np.flatnonzero(is_free[component])
            }
            column = max(peaks, key=peaks.__getitem__)
            omega[component, column] = peaks[column][1]
            regressors.append(_compute_sinusoids(x @ omega[component]))
        log_lengthscales, is_periodic = mode[count : count + omega.size], omega.any(axis=1)
        return [
            np.concatenate([mode[:count], log_lengthscales + 1.5 * np.repeat(is_periodic, d), omega.ravel()]),
            np.concatenate([-3.0 * is_periodic, log_lengthscales - 0.5, omega.ravel()]),
        ]


def _compute_sinusoids(phase: Array) -> Array:
    return np.column_stack([np.cos(phase), np.sin(phase)])


def _find_periodogram_peak(t: Array, z: Array) -> tuple[float, float]:
    """Return the power and ω of the strongest frequency, up to half a cycle per distinct value of `t`."""
    omega = math.tau * np.arange(0.5, max(len(np.unique(t)) - 1, 2) / 2, 0.1) / np.ptp(t)
    power = np.abs(np.exp(1j * omega[:, None] * t) @ z)
    return float(power.max()), float(omega[power.argmax()])
