"""Queries about one revision of a study's results. They do not affect its asks."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from cachetools import LRUCache

from asktell.domain.parameters import Range
from asktell.domain.query_results import ModelCheck, Optimum, Recommendation
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument, NotFound
from asktell_server.gp.linalg import Array, Mask
from asktell_server.optimizer.acquisition.base import AnalyticAcquisition, Sum
from asktell_server.optimizer.acquisition.improvement import compute_log_score_ei
from asktell_server.optimizer.analysis import cross_validation, data_coverage, sensitivity, tradeoff
from asktell_server.optimizer.analysis.optimum import OptimumEstimator
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.history import History
from asktell_server.optimizer.scores import predict_scores, reflect_at_peak
from asktell_server.optimizer.space.base import SearchSpace
from asktell_server.optimizer.surrogates.failure_classifier import build_success_terms, fit_failure_classifier
from asktell_server.optimizer.surrogates.predictive import (
    PredictiveModel,
    fit_predictive_model,
    select_final_results,
)
from asktell_server.optimizer.surrogates.transfer import estimate_weights

_PATH_COUNT = 2000
_BLOCK_SIZE = 1024  # points whose gradients are computed at once


class ModelQueries:
    """`create_space` returns all points with the given fixed values, including those that have been tried."""

    def __init__(
        self, history: History, config: OptimizerConfig, create_space: Callable[[Params], SearchSpace]
    ) -> None:
        self.history, self.revision, self._config, self._create_space = (
            history,
            history.revision,
            config,
            create_space,
        )
        self.definition, self.encoding = history.definition, history.encoding
        self._cache: LRUCache[Hashable, Any] = LRUCache(24)

    def predict(
        self,
        points: Sequence[Params],
        outcome: str,
        level: float,
        with_improvement: bool,
        with_gradients: bool,
    ) -> dict[str, Any]:
        """Return lists by field name, with one entry per point."""
        model, x = self.get_model(outcome), self.encoding.encode(points)
        mean, sd = model.predict(x, uses_all_results=True)
        columns: dict[str, Any] = model.summarize(mean, sd, level)
        columns["is_extrapolation"] = self._is_extrapolation(model, x)
        if with_improvement:
            columns["improvement"] = self._compute_improvement(model, mean, sd)
        lists = {name: column.tolist() for name, column in columns.items()}
        return lists | self._predict_gradients(model, x) if with_gradients else lists

    def sample_paths(self, points: Sequence[Params], outcome: str, count: int, seed: int) -> Array:
        model, x = self.get_model(outcome), self.encoding.encode(points)
        return (
            model.to_user(model.sample(x, count, self.create_rng(seed))) if len(x) else np.empty((count, 0))
        )

    def recommend(self, weights: Mapping[str, float], fixed: Params, level: float) -> Recommendation:
        """Return the best point for the one objective in `weights`, or the trade-off among several."""
        estimators, outcome = [self.get_estimator(name, fixed) for name in weights], next(iter(weights))
        model, x = estimators[0].model, estimators[0].recommended_x
        if len(weights) > 1:
            x = tradeoff.find_tradeoff(estimators, np.array(list(weights.values())))
        summaries = {
            name: other.summarize_maximum(x, level) for name, other in zip(weights, estimators, strict=True)
        }
        is_noisy = cross_validation.is_noisy(self.history, outcome, model)
        models = [other for estimator in estimators for other in estimator.models]
        return Recommendation(
            params=_decode_point(estimators[0].space, x[0]),
            outcome=outcome,
            **{name: float(summaries[outcome][name][0]) for name in ("mean", "sd", "low", "high")},
            level=level,
            feasibility=math.exp(estimators[0].feasibility.evaluate(x)[0]),
            noise=cross_validation.estimate_noise(model) if is_noisy else 0.0,
            blunders=sorted({int(row) + 1 for other in models for row in other.outlier_rows}),
            is_extrapolation=bool(self._is_extrapolation(model, x)[0]),
            means={name: float(summary["mean"][0]) for name, summary in summaries.items()},
        )

    def sample_optima(self, outcome: str, fixed: Params, count: int, seed: int) -> list[Optimum]:
        estimator = self.get_estimator(outcome, fixed)
        x, z = estimator.sample_paths(count, self.create_rng(seed))
        z = z[np.isfinite(z).any(axis=1)]
        indices = reflect_at_peak(estimator.model.peak, z).argmax(axis=1).tolist()
        values = estimator.model.to_user(z[np.arange(len(z)), indices]).tolist()
        params = {index: _decode_point(estimator.space, x[index]) for index in set(indices)}
        return [Optimum(params[index], value) for index, value in zip(indices, values, strict=True)]

    def estimate_probability_to_beat(self, outcome: str, fixed: Params, value: float) -> float:
        """Use the same paths for every `value`, so that the probability is monotonic in it."""
        estimator = self.get_estimator(outcome, fixed)

        def sample_best_scores() -> Array:
            z = estimator.sample_paths(_PATH_COUNT, self.create_rng())[1]
            maxima = reflect_at_peak(estimator.model.peak, z).max(axis=1)
            return estimator.model.to_score(maxima[np.isfinite(maxima)])

        scores = self.memoize(estimator, sample_best_scores)
        return float(np.count_nonzero(scores > self.definition.compute_score(outcome, value)) / _PATH_COUNT)

    def compute_importances(self, outcome: str) -> dict[str, float]:
        """Omit the parameters that never varied, unless none did: their importance is unknown, not zero."""
        observed_x = self.history.x[select_final_results(self.history, outcome)[0]]
        constant_names = data_coverage.list_constant_parameters(self.encoding, observed_x)
        names = [name for name in self.encoding.names if name not in constant_names] or self.encoding.names

        def compute_indices() -> Array:
            posterior = sensitivity.fit_global_model(self.history, outcome, self._config, self.create_rng())
            posterior = posterior or self.get_model(outcome).posterior
            return sensitivity.compute_total_sobol_indices(posterior, self.encoding, names, self.create_rng())

        indices = self.memoize(("importances", outcome), compute_indices).tolist()
        return dict(sorted(zip(names, indices, strict=True), key=lambda item: -item[1]))

    def estimate_related_weights(self) -> dict[str, float]:
        weights = self.memoize("related", lambda: estimate_weights(self.history, self._config))
        return dict(sorted(weights.items(), key=lambda item: -item[1]))

    def cross_validate(self, outcome: str, level: float) -> ModelCheck:
        model = self.get_model(outcome) if self._has_model(outcome) else None
        return cross_validation.cross_validate(self.history, outcome, model, level)

    def get_model(self, outcome: str) -> PredictiveModel:
        if not self._has_model(outcome):
            raise NotFound(f"no trial has measured {outcome!r} yet, apart from any that were stopped early")
        return self.memoize(
            ("model", outcome), lambda: fit_predictive_model(self.history, outcome, self._config)
        )

    def get_estimator(self, outcome: str, fixed: Params) -> OptimumEstimator:
        return self.memoize(
            (outcome, frozenset(fixed.items())), lambda: self._create_estimator(outcome, fixed)
        )

    def memoize[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(T, self._cache[key])

    def create_rng(self, seed: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.definition.seed, seed, 3])

    def _create_estimator(self, outcome: str, fixed: Params) -> OptimumEstimator:
        model, definition = self.get_model(outcome), self.definition
        fixed = definition.highest_fidelity | fixed
        if len(
            tried := self._get_tried_points(model)
        ):  # context that is not fixed takes the best trial's value
            best = self.encoding.decode(tried[predict_scores(model.peak, model.posterior, tried).argmax()])
            fixed = {name: value for name, value in best.items() if definition.space[name].context} | fixed
        if not len((space := self._create_space(fixed)).sample(1, self.create_rng())):
            raise InvalidArgument(f"fixed: no point of the space has the values {fixed}")
        bounds = [(self.get_model(name), ends) for name, ends in definition.outcome_bounds.items()]
        classifier = self.memoize(
            "classifier", lambda: fit_failure_classifier(self.history, None, self.create_rng())
        )
        success = Sum(build_success_terms(self.history, classifier))
        return OptimumEstimator(
            model, space, self._config, tried, bounds, success, not definition.model.is_customized
        )

    def _has_model(self, outcome: str) -> bool:
        definition = self.definition
        is_specified = outcome in definition.objectives and definition.model.is_fully_specified(
            definition.space
        )
        return is_specified or bool(len(select_final_results(self.history, outcome)[0]))

    def _is_extrapolation(self, model: PredictiveModel, x: Array) -> Mask:
        return np.asarray(
            data_coverage.find_extrapolations(self.encoding, self.history.x[model.rows], x).any(axis=1)
        )

    def _compute_improvement(self, model: PredictiveModel, mean: Array, sd: Array) -> Array:
        """Return the expected improvement on the best mean of a trial, up to the outcome's physical limit."""
        tried, limit = self._get_tried_points(model), model.from_user(model.limits).max().clip(max=1e100)
        scores = (
            predict_scores(model.peak, model.posterior, tried)
            if len(tried)
            else reflect_at_peak(model.peak, mean)
        )
        best = np.minimum(limit, scores.max(initial=-np.inf))
        gain, excess = (
            np.exp(compute_log_score_ei(model.peak, level, mean, sd)[0]) for level in (best, limit)
        )
        return np.asarray((gain - excess) * model.compute_inverse_slope(best))

    def _get_tried_points(self, model: PredictiveModel) -> Array:
        feasible_rows = model.rows[self.history.is_feasible[model.rows]]
        return self.history.x[feasible_rows if len(feasible_rows) else model.rows]

    def _predict_gradients(self, model: PredictiveModel, x: Array) -> dict[str, Any]:
        encoding, mean = self.encoding, AnalyticAcquisition(model.posterior, model.compute_expected_value)
        columns = {name: c for name, c in encoding.columns.items() if isinstance(encoding.space[name], Range)}
        if not columns:
            raise InvalidArgument("gradient: a choice or an ordinal has no derivative")
        blocks = map(mean.evaluate_with_gradients, np.array_split(x, 1 + len(x) // _BLOCK_SIZE))
        gradients = np.vstack(
            [model.sign * model.compute_inverse_slope(z)[:, None] * by_x for z, by_x in blocks]
        )
        gradients *= encoding.is_active(x) / encoding.compute_raw_slopes(x)
        return {
            "gradient_names": list(columns),
            "gradients": gradients[:, list(columns.values())].ravel().tolist(),
        }


def _decode_point(space: SearchSpace, x: Array) -> Params:
    params = space.reserve_point(x) or space.encoding.decode(x)
    space.counter.reservations.clear()
    return params
