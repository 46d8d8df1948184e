"""The first points of a study: those that the user's prior knowledge names, then a space-filling design."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.optimizer.history import FAILED, PENDING
from asktell_server.optimizer.policies.base import Candidate, PolicyContext
from asktell_server.optimizer.surrogates.builder import has_model

_MAX_EARLIER_POINTS = 256
_CENTER_SAMPLE_COUNT = 256
_MAX_GAP = 0.25  # rewarding larger gaps would push the design to the bounds


def list_prior_points(context: PolicyContext) -> list[Candidate]:
    """Return the guess and the best point of the related studies. NaN means any value."""
    guess = context.history.definition.guess
    points = [Candidate(context.history.encoding.encode([guess], np.nan)[0], "guess")] if guess else []
    if sources := context.surrogates.cache.source_scores:
        points.append(Candidate(sources.best_x, "related"))
    return points


class UserPriorPolicy:
    """The points of `list_prior_points` as the first trials, followed by the center.

    The center limits the cost of misleading knowledge. A first batch is left to `RelatedDesignPolicy`.
    """

    def suggest(self, context: PolicyContext, count: int) -> Iterator[Candidate]:
        index = context.history.count_trials(FAILED) + len(context.pending)
        points = list_prior_points(context)
        is_related_batch = points and points[-1].source == "related" and len(context.pending)
        if points and index < len(points) + (not is_related_batch):
            for center in _sample_center(context):
                x, source = [*points, Candidate(center, "design")][index]
                yield from (
                    Candidate(p, source)
                    for p in context.space.project(np.where(np.isnan(x), center, x)[None])
                )


@dataclass(frozen=True)
class InitialDesignPolicy:
    """The center, then a maximum projection design.

    It continues past `size` until every objective has a result and two results differ.
    """

    size: int

    def suggest(self, context: PolicyContext, count: int) -> Iterator[Candidate]:
        history, definition = context.history, context.history.definition
        if definition.model.is_fully_specified(definition.space) and (
            len(definition.objectives) == 1 or history.is_feasible.any()
        ):
            return
        results = (
            history.get_results(name)[1] for name in (*definition.objectives, *definition.outcome_bounds)
        )
        is_modelled = all(has_model(history, name) for name in definition.objectives)
        if is_modelled and any(len(y) and y.min() < y.max() for y in results):
            count = min(count, self.size - history.count_trials(FAILED) - len(context.pending))
        if count <= 0:
            return
        previous_x = np.vstack([history.x[history.stages > PENDING], context.pending])[-_MAX_EARLIER_POINTS:]
        if not len(previous_x):
            previous_x = context.space.project(_sample_center(context))
            count -= len(previous_x)
            yield from (Candidate(x, "design") for x in previous_x)
        x = context.space.sample(32 + 4 * count, context.rng)
        criterion = np.logaddexp.reduce(
            [np.full(len(x), -np.inf), *(_compute_criterion(x, p) for p in previous_x)]
        )
        for _ in range(min(count, len(x))):
            yield Candidate(x[index := np.argmin(criterion)], "design")
            criterion = np.logaddexp(criterion, _compute_criterion(x, x[index]))
            criterion[index] = np.inf


def _sample_center(context: PolicyContext) -> Array:
    """Return the center with random labels, (1, d); no row if the space is exhausted.

    Constrained parameters take their mean over the feasible set, which need not surround the box's center.
    """
    space, center = context.space, np.full(context.history.encoding.dimension, 0.5)
    x = space.sample(_CENTER_SAMPLE_COUNT if space.constraints else 1, context.rng)
    if space.constraints and len(x):
        center[space.constraints.columns] = x.mean(axis=0)[space.constraints.columns]
    return np.where(context.history.encoding.is_categorical, x[:1], center)


def _compute_criterion(x: Array, point: Array) -> Array:
    """Return the softened −2 Σ log |xᵢ − pointᵢ| of Joseph et al. (2015), which spreads along every axis."""
    return np.asarray(-2 * np.log(np.minimum(np.abs(x - point), _MAX_GAP) + 0.05).sum(axis=1))
