"""Bayesian optimization: a planner's gain plus the terms of all other features, maximized over the space."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asktell_server.gp.fit import FittedGP
from asktell_server.gp.linalg import Array, Indices, Mask
from asktell_server.gp.posterior import Posterior
from asktell_server.optimizer.acquisition.base import Acquisition, SoftFloor, Sum
from asktell_server.optimizer.acquisition.feasibility import OutcomeConstraint
from asktell_server.optimizer.acquisition.penalties import LocalPenalty
from asktell_server.optimizer.acquisition.prior_weighting import LogPriorWeight, compute_rank_correlation
from asktell_server.optimizer.acquisition.resolution import build_repeat_penalty
from asktell_server.optimizer.config import OptimConfig
from asktell_server.optimizer.optim.batch import select_diverse_batch
from asktell_server.optimizer.optim.maximize import RankedCandidates, maximize_acquisition, rank_candidates
from asktell_server.optimizer.policies.base import Candidate, PolicyContext
from asktell_server.optimizer.policies.cost import build_cost_terms
from asktell_server.optimizer.policies.initial_design import list_prior_points
from asktell_server.optimizer.surrogates.builder import has_model
from asktell_server.optimizer.surrogates.failure_classifier import build_success_terms

_MAX_PENDING, _MAX_FAILED = 256, 100  # the latest points of each kind that a posterior is conditioned on
_MAX_BATCH_SIZE = 128


@dataclass(frozen=True)
class BayesianContext(PolicyContext):
    """A `PolicyContext` with the derived values that planners and acquisition builders share."""

    @cached_property
    def is_feasible(self) -> Mask:
        """The feasible results, and those at lower fidelities that are probably feasible at the highest."""
        history, is_feasible = self.history, self.history.is_feasible.copy()
        if len(rows := np.flatnonzero(history.is_within_constraints & ~is_feasible)):
            x = self.space.apply_fixed_values(history.x[rows])
            is_feasible[rows] = self.feasibility.evaluate(x) > np.log(0.5)
        return is_feasible

    @cached_property
    def feasible_rows(self) -> Indices:
        return np.flatnonzero(self.is_feasible)

    @cached_property
    def pending_and_failed(self) -> Array:
        return np.vstack([self.history.x[self.history.find_failures()][-_MAX_FAILED:], self._unmeasured])

    @cached_property
    def _unmeasured(self) -> Array:
        """The pending points, after those whose result lacks an objective, which may still be told."""
        return np.vstack([self.history.x[self.history.find_incomplete()][-_MAX_PENDING:], self.pending])

    @cached_property
    def promising_pending(self) -> Array:
        """The pending points that are probably feasible, and so may become the incumbent."""
        terms = [constraint.build_acquisition() for constraint in self.outcome_constraints]
        x = self._unmeasured
        return x[Sum(terms).evaluate(x) > np.log(0.5)] if len(x) else x

    @cached_property
    def outcome_constraints(self) -> list[OutcomeConstraint]:
        """Those on the outcomes that have been measured."""
        constraints = []
        for name, bounds in self.history.definition.outcome_bounds.items():
            if has_model(self.history, name):
                model = self.condition_on_pending(self.surrogates.get_outcome(name))
                signed = np.sort(np.array(bounds) * self.history.signs[name])
                low, high = (float(model.transform.forward(b) if np.isfinite(b) else b) for b in signed)
                constraints.append(OutcomeConstraint(model.posterior, low, high))
        return constraints

    @cached_property
    def feasibility(self) -> Sum:
        """The log probability that a point succeeds and satisfies the outcome constraints."""
        success_terms = build_success_terms(self.history, self.surrogates.get_failure_classifier())
        return Sum(
            [constraint.build_acquisition() for constraint in self.outcome_constraints] + success_terms
        )

    @property
    def min_pending_distance(self) -> float:
        """It is smaller after a new result, or parallel workers could never converge."""
        return self.config.min_pending_distance / (10 if self.is_first_after_result else 1)

    def condition_on_pending(self, model: FittedGP) -> FittedGP:
        """The kriging believer: observe the posterior mean at pending and failed points."""
        if not len(x := self.pending_and_failed):
            return model
        return replace(model, posterior=model.posterior.condition(x, model.posterior.predict_mean(x), 1e-8))


class AcquisitionProblem(NamedTuple):
    terms: list[Acquisition]
    centers: Array
    """Points near which high values are likely."""
    posterior: Posterior
    """Measures the redundancy within a batch."""
    source: str
    candidates: Array | None = None
    """The only points to choose from, if not the whole space."""
    preferred: Array | None = None
    """Further candidates, whose acquisition value is raised by `preference`."""
    preference: float = 0.0


type Planner = Callable[[BayesianContext], AcquisitionProblem | None]
"""Returns the gain to maximize, or None if it does not apply to this ask."""
type AcquisitionBuilder = Callable[[BayesianContext], Sequence[Acquisition]]
"""Returns the terms that one feature of the study adds to every gain."""


def plan_feasibility_search(context: BayesianContext) -> AcquisitionProblem | None:
    """Maximize the probability of feasibility alone, until a feasible result exists."""
    if (
        len(context.feasible_rows)
        or not context.history.definition.outcome_bounds
        or not context.feasibility.terms
    ):
        return None
    model = context.surrogates.get_outcome(context.history.definition.objective)
    x = model.posterior.data.x
    center = x[[context.feasibility.evaluate(x).argmax()]]
    return AcquisitionProblem([], center, context.condition_on_pending(model).posterior, "feasibility")


def _build_pending_penalty(context: BayesianContext) -> list[Acquisition]:
    """A confident surrogate would otherwise send all workers to nearly the same point."""
    penalty = LocalPenalty(context.history.encoding.metric, context.pending, context.min_pending_distance)
    return [penalty] if len(context.pending) else []


def _build_prior_terms(context: BayesianContext) -> list[Acquisition]:
    """A prior's weight decays with the result count, and is zero if it ranks no better than chance."""
    history, config, terms = context.history, context.config, list[Acquisition]()
    for center, source in list_prior_points(context):
        rows, y = history.get_scores(history.definition.objective)
        if source == "related":  # the trend ranks all labels, so the prior ignores them
            center = np.where(history.encoding.is_categorical, np.nan, center)
        prior = LogPriorWeight(center, history.encoding.is_categorical, config.prior_width)
        weight = (config.guess_weight if source == "guess" else config.related_weight) / max(len(rows), 1)
        correlation = compute_rank_correlation(prior.evaluate(history.x[rows[-256:]]), y[-256:])
        terms.append(replace(prior, weight=weight * correlation))
    return terms


ACQUISITION_BUILDERS: tuple[AcquisitionBuilder, ...] = (
    lambda context: context.feasibility.terms,
    _build_pending_penalty,
    lambda context: build_repeat_penalty(context.history, context.pending),
    build_cost_terms,
    _build_prior_terms,
)


@dataclass(frozen=True)
class BayesianPolicy:
    planners: Sequence[Planner]
    """The first that applies is used."""
    optim: OptimConfig

    def suggest(self, context: PolicyContext, count: int) -> Iterator[Candidate]:
        if not all(has_model(context.history, name) for name in context.history.definition.objectives):
            return
        count = min(
            max(len(context.pending) - context.config.max_sequential_pending, 1), count, _MAX_BATCH_SIZE
        )
        context = BayesianContext(**vars(replace(context, pending=context.pending[-_MAX_PENDING:])))
        problem = next(filter(None, (plan(context) for plan in self.planners)))
        terms = [term for build in ACQUISITION_BUILDERS for term in build(context)]
        acquisition = Sum(
            [SoftFloor(Sum(problem.terms)), *terms] if terms and problem.terms else problem.terms + terms
        )
        if problem.candidates is not None:
            ranked = rank_candidates(acquisition, problem.candidates)
        else:
            optim = replace(self.optim, global_candidate_count=self.optim.global_candidate_count + 4 * count)
            ranked = maximize_acquisition(acquisition, context.space, problem.centers, optim, context.rng)
        if problem.preferred is not None:
            x, values = rank_candidates(acquisition, problem.preferred)
            ranked = rank_candidates(
                acquisition, x[:0], ranked, RankedCandidates(x, values + problem.preference)
            )
        yield from (
            Candidate(x, problem.source) for x in select_diverse_batch(ranked, problem.posterior, count)
        )
