"""The search for one objective: in a trust region, in the whole space, and along single axes, in rotation.

The trust region follows TuRBO (Eriksson et al. 2019). It is a bounded penalty instead of a hard limit, so a
point elsewhere with a much higher gain always wins.
"""

import numpy as np

from asktell_server.gp.fit import FittedGP
from asktell_server.gp.linalg import Array, Indices
from asktell_server.optimizer.acquisition.base import Acquisition, Sum
from asktell_server.optimizer.acquisition.penalties import QuarticPenalty
from asktell_server.optimizer.history import STOPPED
from asktell_server.optimizer.optim.projected_gradient import ascend_projected_gradient
from asktell_server.optimizer.policies.bayesian import AcquisitionProblem, BayesianContext
from asktell_server.optimizer.policies.gains import GainBuilder, Incumbent
from asktell_server.optimizer.scores import predict_scores, transform_peak

_MAX_INCUMBENT_CANDIDATES = 64
_MAX_REPLAYED_TRIALS = 512
_AXIS_CANDIDATE_COUNT = 192
_MIN_HIGH_DIMENSION = 3  # below it, neither axis searches nor the boundary penalty save evaluations
_EXTERNAL_SOURCES = {"added", "enqueued", "design", "fallback", "random", "feasibility"}


def plan_global_search(build_gain: GainBuilder, context: BayesianContext) -> AcquisitionProblem:
    """Return the unmodified gain over the whole space."""
    model = context.surrogates.get_outcome(context.history.definition.objective)
    return _plan_gain(
        build_gain, context, model, context.history.get_results(context.history.definition.objective)[0]
    )


def plan_trust_region_search(build_gain: GainBuilder, context: BayesianContext) -> AcquisitionProblem:
    name = context.history.definition.objective
    return plan_phase(
        build_gain, context, context.surrogates.get_outcome(name), context.surrogates.get_rows(name)
    )


def plan_phase(
    build_gain: GainBuilder, context: BayesianContext, model: FittedGP, rows: Indices
) -> AcquisitionProblem:
    """Return the problem of the current phase, for the search whose results are in `rows`."""
    config, encoding = context.config, context.history.encoding
    problem = _plan_gain(build_gain, context, model, rows)
    phase = config.phases[(len(rows) + len(context.pending_and_failed)) % len(config.phases)]
    center, terms = problem.centers[0], [*problem.terms, build_boundary_penalty(context, problem.centers[:1])]
    if phase == "local_ei" and not encoding.metric.is_ordered.any():
        phase = "line_ei"  # the neighborhood of a point that has only labels
    if phase == "line_ei" and len(x := _sample_along_axes(context, center)):
        problem = problem._replace(candidates=x)
    else:
        phase = "local_ei" if phase == "line_ei" and encoding.dimension < _MIN_HIGH_DIMENSION else phase
        if phase == "local_ei" and encoding.metric.is_ordered.any():
            min_radius = 2 * context.min_pending_distance * bool(len(context.pending))
            radius = max(compute_radius(context, model, rows), min_radius)
        else:
            phase, radius = "ei", np.inf if context.outcome_constraints else config.max_radius
        inverse_radius = np.minimum(1 / radius, 0.6 * (encoding.sizes - 1))  # one grid step is always cheap
        terms.append(QuarticPenalty(center, inverse_radius * encoding.metric.is_ordered, config.max_penalty))
    return problem._replace(terms=terms, source=phase if problem.source == "ei" else problem.source)


def _sample_along_axes(context: BayesianContext, center: Array) -> Array:
    """An axis leaves a constraint's boundary at once, and has too few distinct points for a large batch."""
    is_batch = len(context.pending) > context.config.max_sequential_pending
    if is_batch or context.history.definition.constraints or len(center) < _MIN_HIGH_DIMENSION:
        return center[None][:0]
    return context.space.sample_along_axes(center, _AXIS_CANDIDATE_COUNT, context.rng)


def compute_radius(context: BayesianContext, model: FittedGP, rows: Indices) -> float:
    """Replay the trials in `rows`: each improvement expands the radius, and each failure shrinks it."""
    history, config = context.history, context.config
    rows = rows[history.is_highest_fidelity[rows]]
    z = np.where(
        history.is_feasible[rows], model.transform.forward(history.get_objectives(rows)[:, 0]), -1e300
    )
    gaps = (z[1:] - np.maximum.accumulate(z)[:-1])[-_MAX_REPLAYED_TRIALS:]
    contraction = 0.5 ** (1 / (config.failures_per_halving * max(history.encoding.dimension, 5)))
    radius, noise = config.max_radius, config.failure_margin * model.posterior.noise_variance**0.5
    for gap, row in zip(gaps.tolist(), rows[len(rows) - len(gaps) :].tolist(), strict=True):
        if gap > 0:
            radius = min(radius * config.expansion_factor, config.max_radius)
        elif history.stages[row] == STOPPED and row in history.curves:
            continue  # successive halving stops most trials, which would collapse the radius
        elif gap <= -noise and history.sources[row] not in _EXTERNAL_SOURCES:
            radius = max(radius * contraction, config.min_radius)
    return radius


def build_boundary_penalty(context: BayesianContext, incumbents: Array) -> Acquisition:
    """Penalize the bounds, where the variance is largest and a result is least informative.

    The offset of the first incumbent is free, and so is a column in which many `incumbents` are at a bound.
    """
    encoding, config = context.history.encoding, context.config
    is_penalized = encoding.metric.is_ordered * (1 - 1 / encoding.sizes)  # a coarse grid is mostly bounds
    if context.space.constraints:
        is_penalized[context.space.constraints.columns] = 0
    if len(incumbents) > 1:
        is_penalized *= (np.abs(incumbents - 0.5) > 0.48).mean(axis=0) < 0.3
    is_penalized *= np.count_nonzero(encoding.metric.is_ordered) >= _MIN_HIGH_DIMENSION
    inverse_radius = 2 * config.boundary_penalty**0.25 * is_penalized
    return QuarticPenalty(np.full(encoding.dimension, 0.5), inverse_radius, np.inf, incumbents[0] - 0.5)


def _plan_gain(
    build_gain: GainBuilder, context: BayesianContext, model: FittedGP, rows: Indices
) -> AcquisitionProblem:
    """The incumbent is the best posterior mean among the feasible results, moved into the current space."""
    history, space, feasible = context.history, context.space, rows[context.is_feasible[rows]]
    if len(feasible) > _MAX_INCUMBENT_CANDIDATES:
        order = np.argpartition(-history.get_objectives(feasible)[:, 0], _MAX_INCUMBENT_CANDIDATES)
        feasible = feasible[order[:_MAX_INCUMBENT_CANDIDATES]]
    known = history.x[feasible] if len(feasible) else model.posterior.data.x
    if not len(known):  # a fully specified model needs no results
        known = np.full((1, history.encoding.dimension), 0.5)
    x = space.apply_fixed_values(np.vstack([known, context.promising_pending]))
    peak = transform_peak(model.transform, history.peaks[history.definition.objective])
    means, posterior = predict_scores(peak, model.posterior, x), context.condition_on_pending(model).posterior
    gain, centers = build_gain(
        context, posterior, Incumbent(x[[means[: len(known)].argmax()]], float(means.max()), len(rows), peak)
    )
    if constraints := context.outcome_constraints:
        is_free = history.encoding.metric.is_ordered & ~space.is_fixed & (history.encoding.sizes > 2)
        ridge = ascend_projected_gradient(posterior, constraints, centers[0], is_free)
        centers = np.vstack([centers, ridge[Sum([gain, context.feasibility]).evaluate(ridge).argmax()]])
    return AcquisitionProblem([gain], centers, posterior, history.definition.policy.removeprefix("global_"))
