"""Policies by name: the built-in ones, and those that installed packages declare as entry points."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points

import numpy as np

from asktell.domain import validation
from asktell.domain.definition import Definition
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.policies import gains
from asktell_server.optimizer.policies.base import Candidate, Policy, PolicyChain, PolicyContext, RandomPolicy
from asktell_server.optimizer.policies.bayesian import BayesianPolicy, Planner, plan_feasibility_search
from asktell_server.optimizer.policies.fidelity import FidelityPolicy, plan_with_promotions
from asktell_server.optimizer.policies.initial_design import InitialDesignPolicy, UserPriorPolicy
from asktell_server.optimizer.policies.multi_objective import plan_hypervolume_search
from asktell_server.optimizer.policies.related_design import RelatedDesignPolicy
from asktell_server.optimizer.policies.restart import plan_restart
from asktell_server.optimizer.policies.trust_region import plan_global_search, plan_trust_region_search
from asktell_server.optimizer.surrogates.cache import uses_plain_maximum

ENTRY_POINT_GROUP = "asktell.policies"
_GAINS: dict[str, gains.GainBuilder] = {
    "ei": gains.build_exploratory_ei,
    "global_ei": gains.build_plain_ei,
    "knowledge_gradient": gains.build_knowledge_gradient,
    "thompson": gains.build_thompson_sample,
}


def create_policy(definition: Definition, config: OptimizerConfig) -> Policy:
    """Raise `InvalidArgument` for an unknown name. The name only selects among what is installed."""
    if (name := definition.policy) == "random":
        return RandomPolicy()
    if name not in _GAINS:
        plugins = entry_points(group=ENTRY_POINT_GROUP)
        validation.validate_member(name, [*_GAINS, "random", *sorted(plugins.names)], "policy", "policy")
        return _ProjectedPolicy(plugins[name].load()())
    is_plain = uses_plain_maximum(definition)
    build_gain = gains.build_plain_ei if is_plain and name == "ei" else _GAINS[name]
    planners: list[Planner]
    if len(definition.objectives) > 1:
        planners = [partial(plan_hypervolume_search, is_plain)]
    elif is_plain:
        planners = [partial(plan_global_search, build_gain)]
    else:
        planners = [partial(plan_restart, build_gain), partial(plan_trust_region_search, build_gain)]
    design_size = min(max(len(definition.space) + 1, 4), 12)
    if len(definition.objectives) == 1 and not is_plain:
        design_size = config.initial_design_size - bool(definition.guess or definition.related)
    if definition.fidelity:
        planners = [partial(plan_with_promotions, planner) for planner in planners]
        design_size = max(design_size, config.fidelity_design_size)
    bayesian = BayesianPolicy(
        [plan_feasibility_search, *planners], config.exact_optim if is_plain else config.optim
    )
    design: list[Policy] = [UserPriorPolicy(), RelatedDesignPolicy(), InitialDesignPolicy(design_size)]
    return FidelityPolicy(PolicyChain([*design, bayesian]))


@dataclass(frozen=True)
class _ProjectedPolicy:
    """Move another package's candidates to valid points, so that bounds and constraints always hold."""

    policy: Policy

    def suggest(self, context: PolicyContext, count: int) -> Iterator[Candidate]:
        for x, source in self.policy.suggest(context, count):
            if not np.isfinite(x).all():
                raise ValueError(f"the policy suggested the non-finite point {x}")
            yield from (
                Candidate(point, validation.validate_identifier(source, "source"))
                for point in context.space.project(x[None])
            )
