"""Cost-aware search: the gain per unit of cost, and the limit on the total cost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from asktell_server.gp.linalg import Array
from asktell_server.optimizer.acquisition.base import Acquisition, AnalyticAcquisition
from asktell_server.optimizer.history import COMPLETED
from asktell_server.optimizer.policies.base import Candidate, Policy, PolicyContext

_MAX_RESULTS_WITHOUT_COST = 3
_ROUNDING_TOLERANCE = 1e-9  # exp(log(cost)) can be below the cost, which would allow one more trial


def compute_remaining_cost(context: PolicyContext) -> float:
    """Return `cost_budget` less the cost of all trials. An unknown or pending cost is predicted."""
    history = context.history
    if history.definition.cost_budget is None:
        return math.inf
    is_charged = history.find_charged()
    unknown = np.vstack([history.x[is_charged & np.isnan(history.costs)], context.pending])
    predicted = context.surrogates.get_cost_model().predict(unknown).sum() if len(unknown) else 0.0
    total = (np.nansum(history.costs[is_charged]) + predicted) * (1 + _ROUNDING_TOLERANCE)
    return float(history.definition.cost_budget - total)


def get_cost_finish_reason(context: PolicyContext) -> str:
    """Return why `cost_budget` allows no further trial, or an empty string."""
    history, definition = context.history, context.history.definition
    if definition.cost_budget is None:
        return ""
    is_completed = (history.stages == COMPLETED) & history.find_charged()
    if is_completed.sum() >= _MAX_RESULTS_WITHOUT_COST and np.isnan(history.costs).all():
        return f"cost_budget cannot be applied, because no result has the outcome {definition.cost!r}"
    return definition.format_cost_budget_reason() if compute_remaining_cost(context) <= 0 else ""


def build_cost_terms(context: PolicyContext) -> list[Acquisition]:
    """Return −α log cost. α falls from 1 to 0 as `cost_budget` is spent (Lee et al. 2020)."""
    budget = context.history.definition.cost_budget
    if (model := context.surrogates.get_cost_model().model) is None:
        return []
    exponent = max(compute_remaining_cost(context), 0) / budget if budget else 1.0
    slope = -exponent / float(model.transform.compute_slope(model.transform.best))  # the transform is linear

    def compute_utility(mean: Array, sd: Array) -> tuple[Array, Array, Array]:
        return slope * mean, np.full_like(mean, slope), np.zeros_like(sd)

    return [AnalyticAcquisition(model.posterior, compute_utility)]


@dataclass(frozen=True)
class CostBudgetPolicy:
    """The candidates of `policy`, up to the one whose predicted cost exhausts `cost_budget`."""

    policy: Policy

    def suggest(self, context: PolicyContext, count: int) -> Iterator[Candidate]:
        if (remaining := compute_remaining_cost(context)) == math.inf:
            yield from self.policy.suggest(context, count)
            return
        if get_cost_finish_reason(context):
            return
        for candidate in self.policy.suggest(context, count):
            yield candidate
            remaining -= context.surrogates.get_cost_model().predict(candidate.x[None])[0]
            if remaining <= 0:
                return
