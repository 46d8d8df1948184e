"""The search for a Pareto front, by expected hypervolume improvement."""

import numpy as np

from asktell_server.gp.fit import FittedGP
from asktell_server.gp.linalg import Array
from asktell_server.optimizer.acquisition import pareto
from asktell_server.optimizer.acquisition.base import Acquisition
from asktell_server.optimizer.acquisition.hypervolume import LogEHVI
from asktell_server.optimizer.history import PENDING
from asktell_server.optimizer.policies.bayesian import AcquisitionProblem, BayesianContext
from asktell_server.optimizer.policies.gains import compute_exploration_scale
from asktell_server.optimizer.policies.trust_region import build_boundary_penalty
from asktell_server.optimizer.scores import predict_scores, transform_peak

_MAX_FRONT_CANDIDATES = 1024


def _estimate_levels(model: FittedGP, peak: float, x: Array) -> Array:
    """Return the scores to improve on. They include the noise, or one point would be measured repeatedly."""
    z = predict_scores(peak := transform_peak(model.transform, peak), model.posterior, x)
    return model.transform.inverse(z + np.minimum(model.posterior.noise_variance**0.5, (peak - z) / 2))


def plan_hypervolume_search(is_plain: bool, context: BayesianContext) -> AcquisitionProblem:
    """With `is_plain`, EHVI has neither an exploration scale nor a boundary penalty."""
    history, definition, rows, rng = (
        context.history,
        context.history.definition,
        context.feasible_rows,
        context.rng,
    )
    models = [context.surrogates.get_outcome(name) for name in definition.objectives]
    if len(rows) > _MAX_FRONT_CANDIDATES:
        rows = rng.permutation(rows[pareto.is_nondominated(history.get_objectives(rows))])[
            :_MAX_FRONT_CANDIDATES
        ]
    known = history.x[rows] if len(rows) else models[0].posterior.data.x
    x = context.space.apply_fixed_values(np.vstack([known, context.promising_pending]))
    peaks = [history.peaks[name] for name in definition.objectives]
    levels = [_estimate_levels(model, peak, x) for model, peak in zip(models, peaks, strict=True)]
    tie_counts = pareto.count_best_ties(scores := history.get_objectives(rows))
    y = np.column_stack(levels).clip(
        -1e300, np.where(tie_counts > 1, scores.max(axis=0, initial=-np.inf), 1e300)
    )
    is_on_front = pareto.is_nondominated(y)
    thresholds = [
        definition.compute_threshold_score(name, definition.thresholds.get(name, np.nan))
        for name in definition.objectives
    ]
    reference = pareto.compute_reference_point(y[is_on_front], y, np.array(thresholds))
    front, reference = pareto.subsample_front(y[is_on_front], reference, rng)
    is_center = is_on_front & (y >= reference).all(axis=1)
    centers = rng.permutation(x[is_center if is_center.any() else is_on_front])
    trial_count, sd_scale, penalties = history.count_trials(PENDING), 1.0, list[Acquisition]()
    if not is_plain and trial_count > 5 * history.encoding.dimension and trial_count % 3 == 0:
        sd_scale = context.config.front_exploration_scale
    elif not is_plain:
        sd_scale, penalties = (
            compute_exploration_scale(context, trial_count),
            [build_boundary_penalty(context, centers)],
        )
    models = list(map(context.condition_on_pending, models))
    gain = LogEHVI(models, front, reference, tie_counts, sd_scale, peaks)
    return AcquisitionProblem([gain, *penalties], centers, models[0].posterior, "hypervolume")
