"""Multi-fidelity search: another policy chooses each point at the highest fidelity, and this its fidelity.

A *rung* is one of the fidelities that are considered. A *promotion* is the evaluation of an earlier point at
a higher fidelity.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from asktell_server.gp.linalg import Array, Indices
from asktell_server.gp.posterior import Posterior
from asktell_server.optimizer.acquisition.penalties import LocalPenalty
from asktell_server.optimizer.history import COMPLETED, IGNORED, PENDING, History
from asktell_server.optimizer.policies.base import Candidate, Policy, PolicyContext
from asktell_server.optimizer.policies.bayesian import AcquisitionProblem, BayesianContext, Planner
from asktell_server.optimizer.policies.cost import compute_remaining_cost
from asktell_server.optimizer.scores import predict_scores, transform_peak
from asktell_server.optimizer.surrogates.builder import has_model
from asktell_server.optimizer.surrogates.cost import compute_log_fidelity

_GRID_SIZE = 257  # values of the fidelity from which the rungs are selected
_DEFAULT_STEP_COUNT = 3  # between the rungs of a fidelity whose values are not positive numbers
_MAX_PROMOTION_CANDIDATES = 64
_TOLERANCE = 1e-12  # between the coordinates of equal points


@dataclass(frozen=True)
class FidelityPolicy:
    policy: Policy

    def suggest(self, context: PolicyContext, count: int) -> Iterator[Candidate]:
        if context.all_fidelities is None:
            yield from self.policy.suggest(context, count)
            return
        history, definition = context.history, context.history.definition
        condition_on_pending = BayesianContext(**vars(context)).condition_on_pending
        posteriors = [
            condition_on_pending(context.surrogates.get_outcome(name)).posterior
            for name in (*definition.objectives, *definition.outcome_bounds)
            if has_model(history, name)
        ]
        for x, source in self.policy.suggest(context, count):
            selected = _select_fidelity(context, [] if source == "design" else posteriors, x)
            yield Candidate(selected, source)
            context = replace(context, pending=np.vstack([context.pending, selected]))


def plan_with_promotions(planner: Planner, context: BayesianContext) -> AcquisitionProblem | None:
    """Prefer a promotion, which can resume from a checkpoint, to a new point with a similar gain."""
    if (problem := planner(context)) is None or context.all_fidelities is None:
        return problem
    history, space, config, center = context.history, context.space, context.config, problem.centers[0]
    x = _list_promotions(context, problem.posterior)
    is_forced = _is_final_phase(context, center) or _is_promotion_due(context, center)
    bonus = config.forced_promotion_bonus if is_forced else config.promotion_bonus
    # A point is not promoted before its result at the lower fidelity is known.
    pending = space.apply_fixed_values(context.pending)
    penalties = [LocalPenalty(history.encoding.metric, pending, context.min_pending_distance)]
    terms = [*problem.terms, *(penalties if len(pending) else [])]
    return problem._replace(terms=terms, preferred=x, preference=bonus)


def find_promoted_id(history: History, x: Array, pending: Array) -> int | None:
    """Return the id of the trial that `x` promotes: the point's result at its highest fidelity so far."""
    if history.definition.fidelity is None or len(_find_same_point(history, pending, x)):
        return None
    rows, column = _find_same_point(history, history.x, x), _get_column(history)
    if not len(rows := rows[history.stages[rows] > IGNORED]):
        return None
    row = rows[history.x[rows, column].argmax()]
    return int(row) + 1 if history.stages[row] == COMPLETED and history.x[row, column] < x[column] else None


def _list_promotions(context: PolicyContext, posterior: Posterior) -> Array:
    """Return the points of `context.space` that have a result at a lower fidelity."""
    history, space, compute_keys = context.history, context.space, context.history.encoding.compute_keys
    x = space.apply_fixed_values(history.x[(history.stages == COMPLETED) & ~history.is_highest_fidelity])
    if (points := space.enumerate_points()) is None:
        objective = history.definition.objective
        peak = transform_peak(context.surrogates.get_outcome(objective).transform, history.peaks[objective])
        order = np.argsort(-predict_scores(peak, posterior, x))
        points = space.project(x[order[:_MAX_PROMOTION_CANDIDATES]])
    keys = set(compute_keys(x))
    return points[np.array([key in keys for key in compute_keys(points)], dtype=bool)]


def _select_fidelity(context: PolicyContext, posteriors: list[Posterior], x: Array) -> Array:
    """Return `x` at the rung with the most correlation per unit of cost (Huang et al. 2006)."""
    rungs, objective = _list_rungs(context, x), context.history.definition.objective
    if len(rungs) == 1 or _is_final_phase(context, x):
        return x
    if not posteriors or not has_model(context.history, objective):
        return np.asarray(rungs[0])
    if _is_promotion_due(context, x):
        return x
    rungs = rungs[context.surrogates.is_reliable(objective, rungs)]
    correlations = np.mean([_compute_correlations(posterior, rungs) for posterior in posteriors], axis=0)
    scores = np.log(correlations + 1e-300) - context.surrogates.get_cost_model().predict_log(rungs)
    return np.asarray(rungs[scores.argmax()])


def _compute_correlations(posterior: Posterior, rungs: Array) -> Array:
    """Return the absolute correlation of a result at each rung with the noise-free value at the last."""
    covariance = posterior.predict_covariance(rungs)
    variances = np.maximum(covariance.diagonal(), 1e-12)
    return np.asarray(
        np.abs(covariance[-1]) / np.sqrt((variances + posterior.noise_variance) * variances[-1])
    )


def _list_rungs(context: PolicyContext, x: Array) -> Array:
    """Return `x` at each valid rung above those that it has had, in ascending order. The last is `x`."""
    history, column = context.history, _get_column(context.history)
    assert context.all_fidelities
    grid = np.tile(x, (_GRID_SIZE, 1))
    grid[:, column] = np.linspace(0, 1, _GRID_SIZE)
    grid[:, column] = history.encoding.round_to_grid(grid)[:, column]
    steps = compute_log_fidelity(history, grid) / math.log(context.config.rung_ratio)
    steps = steps if np.ptp(steps) else _DEFAULT_STEP_COUNT * grid[:, column]
    targets = np.linspace(steps[0], steps[-1], math.ceil(np.ptp(steps) - 1e-9) + 1)
    rungs = grid[np.unique(np.abs(steps - targets[:, None]).argmin(axis=1))]
    earlier = _list_points(context)
    floor = earlier[_find_same_point(history, earlier, x), column].max(initial=-np.inf)
    rungs = rungs[(rungs[:, column] > floor + _TOLERANCE) & (rungs[:, column] < x[column] - _TOLERANCE)]
    valid = context.all_fidelities.project(rungs)
    valid = valid[_find_same_point(history, valid, x)]
    return np.vstack([valid[valid[:, column] > floor + _TOLERANCE], x])


def _is_promotion_due(context: PolicyContext, x: Array) -> bool:
    """Return whether the trials since the last at the highest fidelity cost as much as `x`, or none had it.

    Only results at the highest fidelity show how far the others can be relied on.
    """
    points, column = _list_points(context), _get_column(context.history)
    if not len(highest := np.flatnonzero(points[:, column] >= x[column] - _TOLERANCE)):
        return True
    log_costs = context.surrogates.get_cost_model().predict_log(np.vstack([points[highest[-1] + 1 :], x]))
    return bool(np.exp(log_costs[:-1] - log_costs[-1]).sum() >= 1)


def _is_final_phase(context: PolicyContext, x: Array) -> bool:
    """Return whether a budget leaves at most `final_trial_count` trials as expensive as `x`."""
    budget, count = context.history.definition.budget, context.config.final_trial_count
    if budget is not None and budget - context.history.find_charged().sum() - len(context.pending) <= count:
        return True
    cost = context.surrogates.get_cost_model().predict(x[None])[0]
    return bool(compute_remaining_cost(context) <= count * cost)


def _list_points(context: PolicyContext) -> Array:
    return np.vstack([context.history.x[context.history.stages > PENDING], context.pending])


def _find_same_point(history: History, points: Array, x: Array) -> Indices:
    """Return the indices of the `points` that differ from `x` at most in their fidelity."""
    differences = np.delete(points - x, _get_column(history), axis=1)
    return np.flatnonzero((np.abs(differences) < _TOLERANCE).all(axis=1))


def _get_column(history: History) -> int:
    assert history.definition.fidelity
    return history.encoding.columns[history.definition.fidelity.name]
