"""When to stop: by the probability, along joint sample paths, that any point gives a relevant gain."""

from dataclasses import replace
from functools import partial

import numpy as np

from asktell.domain.definition import Convergence
from asktell.domain.query_results import Advice
from asktell_server.gp.linalg import Array
from asktell_server.optimizer.analysis.cost import format_cost_advice
from asktell_server.optimizer.analysis.queries import ModelQueries
from asktell_server.optimizer.analysis.tradeoff import sample_hypervolume_gains

_PATH_COUNT = 1000
_DEFAULT_GAIN_FRACTION = 0.02  # of the gap between the median early result and the best
_DEFAULT_HYPERVOLUME_GAIN = 0.05
_STOP_PREFIX = "You can stop: "


def advise(queries: ModelQueries, gain: float | None) -> Advice:
    """Return whether to stop and, in a study with a cost, what a further trial costs."""
    advice = _judge_convergence(queries, gain)
    return replace(advice, text=advice.text + format_cost_advice(queries.history))


def _judge_convergence(queries: ModelQueries, gain: float | None) -> Advice:
    """Apply the study's convergence rule, or the default one, with `gain` if it is given.

    With several objectives, `gain` is a fraction of the hypervolume.
    """
    definition = queries.definition
    if (limit := _find_reached_limit(queries)) is not None:
        return Advice(
            True, f"{_STOP_PREFIX}{definition.objective} has reached its limit of {limit:g}.", gain, 0.0
        )
    if not _has_enough_results(queries):
        kind = "feasible results" if definition.constraints else "results"
        count = _get_required_count(queries)
        text = f"Keep going: it takes {count} {kind}, not all equal, to judge what is left."
        return Advice(False, text, gain, None)
    if len(definition.objectives) > 1:
        rule = Convergence(gain or _DEFAULT_HYPERVOLUME_GAIN)
        probability = float(np.mean(_sample_hypervolume_gains(queries) >= rule.gain))
        event = f"the trials miss {rule.gain * 100:g}% or more of the attainable hypervolume"
    else:
        rule = definition.convergence or Convergence(_compute_default_gain(queries))
        rule, estimator = (
            replace(rule, gain=gain or rule.gain),
            queries.get_estimator(definition.objective, {}),
        )
        estimate = partial(estimator.estimate_gain_probability, rule.gain, _PATH_COUNT, queries.create_rng())
        probability = queries.memoize(("gain", rule.gain), estimate)
        event = f"some point beats the best trial by {rule.gain:g} or more"
    reason = f"the chance that {event} is {_format_probability(probability)}"
    if probability >= rule.probability:
        return Advice(False, f"Keep going: {reason}.", rule.gain, probability)
    if any(queries.cross_validate(name, 0.9).trust in ("poor", "unknown") for name in definition.objectives):
        return Advice(False, f"Keep going: {reason}, but the model predicts poorly.", rule.gain, probability)
    return Advice(True, f"{_STOP_PREFIX}{reason}.", rule.gain, probability)


def get_convergence_reason(queries: ModelQueries) -> str:
    """Return why the study's convergence rule is met, or an empty string."""
    if (rule := queries.definition.convergence) is None or not _has_enough_results(queries):
        return ""
    estimator, rng = queries.get_estimator(queries.definition.objective, {}), queries.create_rng()
    if (
        estimator.estimate_gain_probability(rule.gain, _PATH_COUNT // 4, rng, is_quick=True)
        > 2 * rule.probability
    ):
        return ""
    advice = _judge_convergence(queries, None)
    return f"it has converged: {advice.text.removeprefix(_STOP_PREFIX).rstrip('.')}" if advice.stop else ""


def _format_probability(probability: float) -> str:
    return "below 1%" if probability < 0.01 else "above 99%" if probability > 0.99 else f"{probability:.0%}"


def _find_reached_limit(queries: ModelQueries) -> float | None:
    """Return the physical limit of the only objective if a feasible, regular result has reached it."""
    history, name = queries.history, queries.definition.objective
    limit = queries.definition.outcome_ranges.get(name, (None, None))[int(history.signs[name] > 0)]
    limit = queries.definition.match.get(name, limit)
    if limit is None or len(queries.definition.objectives) > 1:
        return None
    rows = np.flatnonzero(history.is_feasible)[_get_feasible_results(queries) >= history.signs[name] * limit]
    return limit if len(rows) and len(np.setdiff1d(rows, queries.get_model(name).outlier_rows)) else None


def _sample_hypervolume_gains(queries: ModelQueries) -> Array:
    definition = queries.definition
    estimators = [queries.get_estimator(name, {}) for name in definition.objectives]
    thresholds = np.array(
        [
            definition.compute_threshold_score(name, definition.thresholds.get(name, np.nan))
            for name in definition.objectives
        ]
    )
    sample = partial(sample_hypervolume_gains, estimators, thresholds, _PATH_COUNT // 5, queries.create_rng())
    return queries.memoize("hypervolume gains", sample)


def _get_feasible_results(queries: ModelQueries) -> Array:
    return queries.history.get_objectives(queries.history.is_feasible)[:, 0]


def _get_required_count(queries: ModelQueries) -> int:
    """With fewer results, a model can be confident by chance."""
    return min(10 + 5 * queries.encoding.dimension, 100)


def _has_enough_results(queries: ModelQueries) -> bool:
    y = _get_feasible_results(queries)
    return len(y) >= _get_required_count(queries) and bool(y.min() < y.max())


def _compute_default_gain(queries: ModelQueries) -> float:
    """Later results cluster at the optimum, so the typical result is estimated from the first 20."""
    history, outlier_rows = queries.history, queries.get_model(queries.definition.objective).outlier_rows
    y = history.get_objectives(np.setdiff1d(np.flatnonzero(history.is_feasible), outlier_rows))[:, 0]
    y = y if len(np.unique(y)) > 1 else _get_feasible_results(queries)
    typical = np.quantile(y[y < y.max()][:20], 0.5, method="higher")
    return float(f"{_DEFAULT_GAIN_FRACTION * y.max() - _DEFAULT_GAIN_FRACTION * typical:.1g}")
