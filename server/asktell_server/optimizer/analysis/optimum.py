"""The optimum of a search space: by the posterior mean, and along sample paths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr

from asktell_server.gp.linalg import Array
from asktell_server.optimizer.acquisition.base import Acquisition, AnalyticAcquisition, Sum
from asktell_server.optimizer.acquisition.feasibility import OutcomeConstraint
from asktell_server.optimizer.acquisition.improvement import build_ei
from asktell_server.optimizer.acquisition.penalties import FeasibilityPenalty
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.optim.local import optimize_locally
from asktell_server.optimizer.optim.maximize import maximize_acquisition, rank_candidates
from asktell_server.optimizer.scores import estimate_score, predict_scores, reflect_at_peak
from asktell_server.optimizer.space.base import SearchSpace
from asktell_server.optimizer.surrogates.predictive import PredictiveModel

_PATH_SIZE = 1024  # points that represent the whole space in a sample path
_CENTER_COUNT = 8
_MIN_LOG_FEASIBILITY = math.log(0.9)  # of a recommendation
_MIN_LOG_SUCCESS = math.log(0.1)  # of a point on a sample path


@dataclass(frozen=True, eq=False)
class OptimumEstimator:
    model: PredictiveModel
    space: SearchSpace
    config: OptimizerConfig
    tried_x: Array
    """The points of the feasible results, or of all results if none is feasible."""
    bounds: Sequence[tuple[PredictiveModel, tuple[float, float]]]
    """The model of each constrained outcome, and its bounds in the user's units."""
    success: Sum
    is_risk_averse: bool
    """Whether a recommendation is penalized by its standard deviation in excess of the best trial's."""

    @property
    def models(self) -> list[PredictiveModel]:
        return [self.model, *(model for model, _ in self.bounds)]

    @cached_property
    def feasibility(self) -> Sum:
        """The log probability of satisfying the outcome constraints."""
        return Sum([constraint.build_acquisition() for constraint in self._constraints])

    @cached_property
    def recommended_x(self) -> Array:
        """The probably feasible point with the best mean in the user's units, (1, d)."""
        return self.maximize(self._utility, self.centers)

    def maximize(self, goal: Acquisition, centers: Array) -> Array:
        """Return the probably feasible point (1, d) with the highest `goal`; `centers` are candidates."""
        space, rng = self.space, np.random.default_rng(0)
        seeds = np.vstack([space.project(centers), space.sample(256, rng)])
        if self._limits.terms:
            minimum = min(_MIN_LOG_FEASIBILITY, self._limits.evaluate(seeds).max() - 0.1)
            goal = Sum([goal, FeasibilityPenalty(self._limits, minimum)])
        tried = rank_candidates(goal, seeds[: len(centers)])
        ranked = maximize_acquisition(goal, space, centers, self.config.exact_optim, rng)
        best = rank_candidates(goal, ranked.x[:1], tried).x[:1]
        # An outlier may mark a discontinuity, and a narrow peak may end at any step.
        others = np.vstack([tried.x[:1], *(other.irregular_x for other in self.models)])
        distances = space.encoding.metric.compute_squared_distances(best, others)[0]
        return tried.x[:1] if (distances[1:] < distances[0] + 1e-12).any() else best

    def estimate_selection_bias(self, x: Array) -> float:
        """Return how much of the posterior mean at the maximum `x` may be noise that made it the maximum.

        This is a parametric bootstrap: add noise to the results, maximize the mean again among nearby points,
        and average the change of the mean there. A model that the user has specified gets no correction.
        """
        posterior, rng = self.model.posterior, np.random.default_rng(0)
        if not self.is_risk_averse or self.model.peak < math.inf:  # a match is selected from both sides
            return 0.0
        x = np.vstack([x, self.centers, self.space.sample_near(self.centers, 256, rng)])
        noise = rng.standard_normal((200, len(posterior.data.z))) * np.sqrt(posterior.data.noise_variance)
        changes = noise @ posterior.inverse_cholesky.T @ posterior.compute_whitened_covariance(x).T
        maxima = (posterior.predict_mean(x) + changes).argmax(axis=1)
        return max(float(changes[np.arange(len(changes)), maxima].mean()), 0.0)

    def summarize_maximum(self, x: Array, level: float) -> dict[str, Array]:
        """Return `PredictiveModel.summarize` at `x`, corrected for its selection.

        An exact model needs no correction, and one fitted to the same noise needs up to the full bias. So the
        mean moves by half of it, and the standard deviation includes all of it.
        """
        (mean, sd), bias = self.model.predict(x, uses_all_results=True), self.estimate_selection_bias(x)
        return self.model.summarize(mean - bias / 2, np.hypot(sd, bias), level)

    def evaluate_utility(self, x: Array) -> tuple[Array, Array]:
        """Return the utility of a recommendation in the user's units, larger better, and its gradient."""
        z, gradients = self._utility.evaluate_with_gradients(x)
        return self.model.model.transform.inverse(z), self.model.compute_inverse_slope(z)[:, None] * gradients

    def sample_scores(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """Return joint samples of the objective in the user's units with larger better, (count, m)."""
        return self.model.to_score(self.model.sample(x, count, rng))

    def sample_paths(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return points, and joint samples of z at them, (count, m), which are −∞ where infeasible."""
        x = self._sample_candidates(rng)
        return x, self.mask_infeasible(x, self.model.sample(x, count, rng), rng)

    def estimate_gain_probability(
        self, gain: float, count: int, rng: np.random.Generator, is_quick: bool = False
    ) -> float:
        """Return the chance that a point beats the best trial by `gain`; a lower bound if `is_quick`."""
        model, best, space = self.model, self.centers[:1], self.space
        if is_quick:
            x = np.vstack([space.sample(_PATH_SIZE // 8, rng), space.sample_near(best, _PATH_SIZE // 8, rng)])
        else:
            level = model.from_user(model.to_user(self._predict_scores(best)) + model.sign * gain)
            x = self._sample_candidates(rng, float(level[0]))
        z = model.sample(x := np.vstack([best, self.drop_failing(x)]), count, rng)
        maxima = reflect_at_peak(model.peak, self.mask_infeasible(x, z, rng)).max(axis=1)
        return float(np.mean(model.to_score(maxima) >= model.to_score(z[:, 0]) + gain))

    @cached_property
    def _utility(self) -> Acquisition:
        model = self.model
        best_trial_sd = model.predict(self.centers[:1])[1][0]

        def compute_utility(mean: Array, sd: Array) -> tuple[Array, Array, Array]:
            if model.peak < math.inf:  # the distance already includes the uncertainty
                value, by_mean, by_sd = estimate_score(model.peak, mean, model.calibration_scale * sd)
                return value, by_mean, model.calibration_scale * by_sd
            value, by_mean, by_sd = model.compute_expected_value(mean, sd)
            excess = np.maximum(model.calibration_scale * sd - best_trial_sd, 0) * self.is_risk_averse
            return value - excess, by_mean, by_sd - (excess > 0) * model.calibration_scale

        return AnalyticAcquisition(model.posterior, compute_utility)

    @cached_property
    def _constraints(self) -> list[OutcomeConstraint]:
        constraints = []
        for model, ends in self.bounds:
            low, high = sorted(
                float(model.from_user(end)) if math.isfinite(end) else model.sign * end for end in ends
            )
            constraints.append(OutcomeConstraint(model.posterior, low, high, model.calibration_scale))
        return constraints

    @cached_property
    def _limits(self) -> Sum:
        return Sum([*self.feasibility.terms, *self.success.terms])

    @cached_property
    def centers(self) -> Array:
        """The tried points with the best means, moved to the fixed values."""
        x = self.space.apply_fixed_values(self.tried_x)
        x = x if len(x) else self.space.sample(1, np.random.default_rng(0))
        return x[np.argsort(-self._predict_scores(x))[:_CENTER_COUNT]]

    def _predict_scores(self, x: Array) -> Array:
        return predict_scores(self.model.peak, self.model.posterior, x)

    def drop_failing(self, x: Array) -> Array:
        return x[self.success.evaluate(x) > _MIN_LOG_SUCCESS]

    def mask_infeasible(self, x: Array, z: Array, rng: np.random.Generator) -> Array:
        for (model, _), constraint in zip(self.bounds, self._constraints, strict=True):
            samples = z if model is self.model else model.sample(x, len(z), rng)
            z = np.where((constraint.low <= samples) & (samples <= constraint.high), z, -np.inf)
        return z

    def _sample_candidates(self, rng: np.random.Generator, level: float | None = None) -> Array:
        """Return points where z may exceed `level`, by default the optimum's third quartile."""
        space, best, posterior = self.space, self.recommended_x, self.model.posterior
        if (x := space.enumerate_points()) is None:
            near = space.sample_near(np.vstack([best, self.centers]), _PATH_SIZE // 2, rng)
            x = np.vstack([space.sample(3 * _PATH_SIZE, rng), near])
        if len(x := self.drop_failing(x)) <= _PATH_SIZE:
            return np.vstack([best, x])
        if level is None:
            pilot = self._select_probable(x, self._predict_scores(best)[0], _PATH_SIZE // 4, rng)
            paths = reflect_at_peak(self.model.peak, self.model.sample(np.vstack([best, pilot]), 32, rng))
            level = float(np.quantile(paths.max(axis=1), 0.75))
        x = self._select_probable(x, level, _PATH_SIZE, rng)
        # Random points miss the faces, the corners and the local maxima, which is where paths peak.
        gain, optim = (
            Sum([build_ei(posterior, level, self.model.peak), *self._limits.terms]),
            self.config.optim,
        )
        starts = np.array_split(rng.permutation(x)[: _PATH_SIZE // 4], 4)
        maxima = [
            optimize_locally(gain, space, part, 0.05, replace(optim, max_iterations=6)) for part in starts
        ]
        maxima.append(maximize_acquisition(gain, space, best, optim, rng).x[:4])
        return np.vstack([best, x, self.drop_failing(np.unique(np.vstack(maxima), axis=0))])

    def _select_probable(self, x: Array, level: float, count: int, rng: np.random.Generator) -> Array:
        """Sample without replacement, in proportion to the probability of a feasible z above `level`."""
        mean, sd = self.model.predict(x)
        scores = (
            log_ndtr((reflect_at_peak(self.model.peak, mean) - level) / sd)
            + self.feasibility.evaluate(x)
            + rng.gumbel(size=len(x))
        )
        return np.asarray(x[np.argpartition(-scores, count)[:count]])
