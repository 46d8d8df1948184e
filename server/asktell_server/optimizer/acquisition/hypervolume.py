"""Expected hypervolume improvement (EHVI) for independent models of the objectives.

Over boxes [l, u] that cover the nondominated region, EHVI = Σ boxes Π objectives ∫ₗᵘ P(f > t) dt. The volume
is in the user's units, so each output transform is linearized between adjacent levels of the front. There the
integral is a difference of two expected improvements.
"""

import math
from collections.abc import Sequence

import numpy as np

from asktell_server.gp.fit import FittedGP
from asktell_server.gp.linalg import Array
from asktell_server.optimizer.acquisition.base import Acquisition
from asktell_server.optimizer.acquisition.improvement import compute_log_score_ei
from asktell_server.optimizer.acquisition.pareto import decompose_nondominated_region
from asktell_server.optimizer.scores import transform_peak

_MIN_SIDE = 1e-45  # a product of six does not underflow
_MIN_LOG_EI = -200.0  # subnormal numbers are slow


class _ObjectiveIntegral:
    """∫ P(f > t) dt over each box's side. Gains beyond a best value with `tie_count` ties weigh less."""

    def __init__(self, model: FittedGP, low: Array, high: Array, tie_count: float, peak: float) -> None:
        self.posterior, transform = model.posterior, model.transform
        self._peak = transform_peak(transform, peak)
        top = float(low.max()) if peak < math.inf else max(float(low.max()), transform.best)
        # Extra levels keep the linear pieces short where the front is sparse.
        extra = transform.inverse(np.linspace(transform.forward(low.min()), transform.forward(top), 12)[1:-1])
        levels = np.unique(np.concatenate([low, high[np.isfinite(high)], extra.clip(low.min(), top), [top]]))
        weights = 1 / transform.compute_slope(np.append(levels[:-1] / 2 + levels[1:] / 2, levels[-1]))
        weights /= np.where(levels >= top, tie_count**2, 1)
        pieces = np.arange(len(levels))[:, None]
        is_in_side = (pieces >= levels.searchsorted(low)) & (pieces < levels.searchsorted(high))
        # Piece i is EI(level i) − EI(level i + 1), so each side is linear in the EIs of the levels.
        self.coefficients = np.diff(is_in_side * (weights / weights[-1])[:, None], axis=0, prepend=0.0)
        self._levels, self._log_unit = transform.forward(levels), float(np.log(weights[-1]))

    def compute_sides(self, mean: Array, sd: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Return a log scale (m,), the sides and EIs on that scale, and the log EIs' derivatives."""
        log_eis, by_mean, by_sd = compute_log_score_ei(self._peak, self._levels, mean[:, None], sd[:, None])
        relative = log_eis - log_eis[:, :1]
        eis = np.exp(np.maximum(relative, _MIN_LOG_EI)) * (relative > _MIN_LOG_EI)
        return (
            log_eis[:, 0] + self._log_unit,
            np.maximum(eis @ self.coefficients, _MIN_SIDE),
            eis,
            by_mean,
            by_sd,
        )


class LogEHVI(Acquisition):
    """`sd_scale` multiplies the posterior standard deviations. `peaks` are in the user's units."""

    def __init__(
        self,
        models: Sequence[FittedGP],
        front: Array,
        reference: Array,
        tie_counts: Array,
        sd_scale: float = 1,
        peaks: Sequence[float] = (),
    ) -> None:
        low, high = decompose_nondominated_region(front, reference)
        peaks = peaks or [math.inf] * len(models)
        self._integrals = list(map(_ObjectiveIntegral, models, low.T, high.T, tie_counts, peaks, strict=True))
        self._sd_scale = sd_scale

    def evaluate(self, x: Array) -> Array:
        return self._sum_volumes([integral.posterior.predict(x) for integral in self._integrals])[0]

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        predictions = [integral.posterior.predict_with_gradients(x) for integral in self._integrals]
        (value, fractions, parts), gradient = self._sum_volumes(predictions), np.zeros(x.shape)
        for integral, prediction, part in zip(self._integrals, predictions, parts, strict=True):
            (_, variance, mean_gradient, variance_gradient), (_, sides, eis, by_mean, by_sd) = (
                prediction,
                part,
            )
            by_log_ei = eis * ((fractions / sides * (sides > _MIN_SIDE)) @ integral.coefficients.T)
            by_log_ei[:, 0] += np.vecdot(
                fractions, sides <= _MIN_SIDE
            )  # these sides depend on the scale alone
            by_variance = np.vecdot(by_log_ei, by_sd) * self._sd_scale / (2 * np.sqrt(variance))
            gradient += np.vecdot(by_log_ei, by_mean)[:, None] * mean_gradient
            gradient += by_variance[:, None] * variance_gradient
        return value, gradient

    def _sum_volumes(
        self, predictions: Sequence[tuple[Array, ...]]
    ) -> tuple[Array, Array, list[tuple[Array, ...]]]:
        """Return log EHVI, each box's fraction of it, and the result of each `compute_sides`."""
        parts: list[tuple[Array, ...]] = [
            integral.compute_sides(prediction[0], self._sd_scale * np.sqrt(prediction[1]))
            for integral, prediction in zip(self._integrals, predictions, strict=True)
        ]
        total = (volumes := np.prod([part[1] for part in parts], axis=0)).sum(axis=1)
        return np.log(total) + sum(part[0] for part in parts), volumes / total[:, None], parts
