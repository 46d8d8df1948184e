"""Several objectives: a trade-off on the predicted Pareto front, and the remaining hypervolume."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp
lazy import moocore

from asktell_server.gp.linalg import Array
from asktell_server.optimizer.acquisition.base import Acquisition
from asktell_server.optimizer.acquisition.pareto import is_nondominated
from asktell_server.optimizer.analysis.optimum import OptimumEstimator

_SMOOTHING = 0.01  # of the minimum over objectives, in ranges of the front
_CANDIDATE_COUNT = 256
_MARGIN = 0.1  # of the reference point below the front, in ranges of the results
_DIRECTION_COUNT = 256  # of the approximation of a hypervolume


@dataclass(frozen=True)
class ChebyshevScalarization(Acquisition):
    """A smooth −max wᵢ (idealᵢ − uᵢ), for the utilities uᵢ of `estimators` in the user's units."""

    estimators: Sequence[OptimumEstimator]
    ideal: Array
    weights: Array

    def evaluate_with_gradients(self, x: Array) -> tuple[Array, Array]:
        values, gradients = map(np.array, zip(*(e.evaluate_utility(x) for e in self.estimators), strict=True))
        shortfalls = self.weights[:, None] * (self.ideal[:, None] - values) / _SMOOTHING
        total = logsumexp(shortfalls, axis=0)
        by_values = np.exp(shortfalls - total) * self.weights[:, None]
        return -_SMOOTHING * total, (by_values[:, :, None] * gradients).sum(axis=0)


def find_tradeoff(estimators: Sequence[OptimumEstimator], weights: Array) -> Array:
    """Return the point (1, d) whose weighted shortfalls from each objective's own optimum are balanced.

    A shortfall is relative to the range of that objective among those optima.
    """
    optima = np.vstack([estimator.recommended_x for estimator in estimators])
    utilities = np.array([estimator.evaluate_utility(optima)[0] for estimator in estimators])
    ideal, ranges = utilities.max(axis=1), np.ptp(utilities, axis=1)
    scaled_weights = weights / weights.sum() / np.where(ranges > 0, ranges, np.inf)
    centers = np.vstack([optima, *(estimator.centers for estimator in estimators)])
    return estimators[0].maximize(ChebyshevScalarization(estimators, ideal, scaled_weights), centers)


def sample_hypervolume_gains(
    estimators: Sequence[OptimumEstimator], thresholds: Array, count: int, rng: np.random.Generator
) -> Array:
    """Return for `count` joint sample paths the fraction of the hypervolume that the trials miss."""
    space, tried = estimators[0].space, estimators[0].tried_x
    means = np.column_stack([estimator.evaluate_utility(tried)[0] for estimator in estimators])
    front = rng.permutation(tried[is_on_front := is_nondominated(means)])[:_CANDIDATE_COUNT]
    reference = np.where(
        np.isnan(thresholds), means[is_on_front].min(axis=0) - _MARGIN * np.ptp(means, axis=0), thresholds
    )
    others = [space.sample(_CANDIDATE_COUNT, rng), space.sample_near(front, _CANDIDATE_COUNT, rng)]
    x = np.vstack([front, estimators[0].drop_failing(np.vstack(others))])
    paths = np.stack([estimator.sample_scores(x, count, rng) for estimator in estimators], axis=2)
    is_feasible = np.isfinite(estimators[0].mask_infeasible(x, np.zeros((count, len(x))), rng))
    is_feasible[:, : len(front)] = True
    paths = np.where(is_feasible[:, :, None], np.maximum(paths - reference, 0), 0)
    paths /= paths.max(axis=(0, 1)).clip(1e-300)

    def compute_volume(points: Array) -> float:
        points = points[is_nondominated(points)]
        return float(
            moocore.hv_approx(points, np.zeros(len(reference)), maximise=True, nsamples=_DIRECTION_COUNT)
        )

    volumes = np.array([(compute_volume(path[: len(front)]), compute_volume(path)) for path in paths])
    return np.asarray(1 - np.divide(*volumes.T, out=np.ones(count), where=volumes[:, 1] > 0))
