"""The leave-one-out accuracy of the predictive model, and the noise of the results."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from asktell.domain.query_results import LeaveOneOutPrediction, ModelCheck
from asktell_server.gp.cross_validation import compute_loo_residuals
from asktell_server.optimizer.analysis import data_coverage
from asktell_server.optimizer.history import History
from asktell_server.optimizer.surrogates.predictive import PredictiveModel

_MIN_RESULTS = 6
_MIN_NOISE_VARIANCE = 1e-4  # on the model's scale
_MAX_LISTED = 10


def estimate_noise(model: PredictiveModel) -> float:
    """Return the standard deviation of a measurement near the best result, in the user's units."""
    if not len(model.rows):
        return 0.0
    means, variances = (
        model.posterior.predict_mean(model.posterior.targets.x),
        model.posterior.targets.noise_variance,
    )
    variances = np.where(model.posterior.targets.is_censored, model.posterior.noise_variance, variances)
    return math.sqrt(variances[means.argmax()]) * float(model.compute_inverse_slope(means.max()))


def is_noisy(history: History, outcome: str, model: PredictiveModel) -> bool:
    """Return whether noise may have decided which result is the best."""
    posterior, known = (
        model.posterior,
        history.noise[model.rows, history.definition.outcome_names.index(outcome)],
    )
    if len(model.rows) >= 2 and (history.definition.model.noise or (known > 0).any()):
        return True
    if len(model.rows) < _MIN_RESULTS or posterior.noise_variance < _MIN_NOISE_VARIANCE:
        return False
    # A fitted noise counts if it is most of the leave-one-out variance of the best results.
    variances = compute_loo_residuals(posterior)[1][np.argsort(-posterior.targets.z)[:5]]
    return bool(posterior.noise_variance > 0.5 * np.median(variances))


def cross_validate(history: History, outcome: str, model: PredictiveModel | None, level: float) -> ModelCheck:
    values = history.values[:, history.definition.outcome_names.index(outcome)]
    is_exact = ~model.posterior.targets.is_censored if model else np.empty(0, dtype=bool)
    count = len(observed := values[model.rows[is_exact]] if model else values[:0])
    if model is None or count < 3 or observed.min() == observed.max():
        reason = (
            "all results are equal" if count >= 3 else f"it needs {_MIN_RESULTS} results, and has {count}"
        )
        return ModelCheck(*_describe_unknown(reason), 0.0, 0.0, level, 0.0, [])
    z = model.from_user(observed)
    residuals, variances = (column[is_exact] for column in compute_loo_residuals(model.posterior))
    if not (
        1e-50 < math.hypot(*(z - z.mean())) < 1e50 and z.min() < z.max() and np.isfinite(residuals).all()
    ):
        reason = "on its scale the results differ too little or too much"
        return ModelCheck(*_describe_unknown(reason), 0.0, 0.0, level, 0.0, [])
    outlier_means, outlier_variances = model.posterior.predict(history.x[model.outlier_rows])
    variances = np.append(variances, outlier_variances + model.posterior.noise_variance)
    # Noise can take a measurement beyond the physical range, so the range only limits what was observed.
    low, high = model.limits
    summary = replace(model, limits=(min(low, observed.min()), max(high, observed.max()))).summarize(
        np.append(z - residuals, outlier_means), model.calibration_scale * np.sqrt(variances), level
    )
    rows = np.append(model.rows[is_exact], model.outlier_rows)
    columns = (rows + 1, values[rows], summary["median"], summary["low"], summary["high"])
    trials = list(
        map(LeaveOneOutPrediction, *(column[rows.argsort()].tolist() for column in columns), strict=True)
    )
    covered_count = int(((summary["low"][:count] <= observed) & (observed <= summary["high"][:count])).sum())
    unit = np.abs(observed).max()  # so that no difference overflows
    errors, deviations = (
        observed / unit - other for other in (summary["mean"][:count] / unit, np.mean(observed / unit))
    )
    explained = 1 - min(math.hypot(*errors) / math.hypot(*deviations), 1e100) ** 2
    trust, verdict = _describe_accuracy(count, explained, covered_count, level)
    verdict += _describe_limitations(history, model)
    return ModelCheck(trust, verdict, explained, covered_count / count, level, estimate_noise(model), trials)


def _describe_limitations(history: History, model: PredictiveModel) -> str:
    encoding, x, text = history.encoding, history.x[model.rows], ""
    if ids := (model.outlier_rows + 1).tolist():
        text += f" It ignores trial{'s' * (len(ids) > 1)} {_join(ids)}, which the other results contradict."
    if names := data_coverage.list_constant_parameters(encoding, x):
        text += f" It cannot identify the effect of {_join(names)}, which never varied."
    if names := data_coverage.list_unexplored_parameters(encoding, x):
        text += (
            f" The results cover less than half of the range of {_join(names)}; elsewhere it extrapolates."
        )
    return text


def _join(items: Sequence[object]) -> str:
    more = f" and {len(items) - _MAX_LISTED} more" if len(items) > _MAX_LISTED else ""
    return ", ".join(map(str, items[:_MAX_LISTED])) + more


def _describe_unknown(reason: str) -> tuple[str, str]:
    return "unknown", f"The model cannot be checked yet: {reason}."


def _describe_accuracy(count: int, explained: float, covered_count: int, level: float) -> tuple[str, str]:
    if count < _MIN_RESULTS:
        return _describe_unknown(f"it needs {_MIN_RESULTS} results, and has {count}")
    facts = (
        f"it predicts {max(explained, 0):.0%} of the variation in results that it has not seen, "
        f"and {covered_count} of {count} lie in their {level * 100:g}% intervals"
    )
    if explained < 0.3:
        return (
            "poor",
            f"Do not trust the model yet: {facts}. It needs more results, or they are mostly noise.",
        )
    if covered_count < (level - 0.1) * count and bdtr(covered_count, count, level) < 0.02:
        return "rough", f"Trust the model's trends but not its intervals, which are too narrow: {facts}."
    if explained < 0.7:
        return "rough", f"Use the model as a rough guide: {facts}."
    return "good", f"The model can be trusted: {facts}."
