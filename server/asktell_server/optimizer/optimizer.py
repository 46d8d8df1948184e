"""One study's optimizer."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from asktell.domain.constraints import Constraint
from asktell.domain.definition import Definition
from asktell.domain.rounding import round_point
from asktell.domain.space import Pool
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument
from asktell_server.optimizer.acquisition.pareto import is_nondominated
from asktell_server.optimizer.analysis.queries import ModelQueries
from asktell_server.optimizer.analysis.stopping_criterion import get_convergence_reason
from asktell_server.optimizer.blas_threads import limit_blas_threads
from asktell_server.optimizer.config import OptimizerConfig
from asktell_server.optimizer.history import FAILED, PENDING, History
from asktell_server.optimizer.policies.base import Policy, PolicyContext, RandomPolicy
from asktell_server.optimizer.policies.cost import CostBudgetPolicy, get_cost_finish_reason
from asktell_server.optimizer.policies.fidelity import find_promoted_id
from asktell_server.optimizer.policies.registry import create_policy
from asktell_server.optimizer.policies.shared_values import (
    BatchOptions,
    Reservation,
    configure_first_point,
    select_shared_batch,
)
from asktell_server.optimizer.space.base import SearchSpace
from asktell_server.optimizer.space.box import BoxSpace
from asktell_server.optimizer.space.conflicts import describe_conflict
from asktell_server.optimizer.space.point_counter import PointCounter
from asktell_server.optimizer.space.pool import EncodedPool, PoolSpace
from asktell_server.optimizer.state import OptimizerState, compute_fingerprint
from asktell_server.optimizer.surrogates.cache import SurrogateCache, Surrogates

log = logging.getLogger(__name__)


class Suggestion(NamedTuple):
    params: Params
    source: str
    promoted_id: int | None = None
    """The trial that evaluated this point at a lower fidelity."""


class Proposal(NamedTuple):
    points: list[Suggestion | None]
    """None where no point is left for that entry."""
    state: bytes
    finish_reason: str
    """Why the whole study has nothing left to suggest; otherwise empty."""


class Optimizer:
    """For one version of a definition. Trials enter through `history.observe`. Calls must not overlap."""

    def __init__(self, definition: Definition, config: OptimizerConfig | None = None) -> None:
        self.definition, self.config = definition, config or OptimizerConfig()
        self.history, self._fingerprint = History(definition), compute_fingerprint(definition)
        self._cache = SurrogateCache(self.history, self.config)
        self._spaces: LRUCache[frozenset[tuple[str, Any]], SearchSpace] = LRUCache(4)
        self._queries: ModelQueries | None = None

    def suggest(
        self,
        fixed: Sequence[Params],
        ask_number: int,
        saved_state: bytes,
        options: Sequence[BatchOptions | None] = (),
    ) -> Proposal:
        """Return one point per entry of `fixed` and `options`, as a function of the arguments and history."""
        if self.definition.convergence and (reason := self._get_convergence_reason()):
            return Proposal([None] * len(fixed), saved_state, reason)
        history, rng = self.history, np.random.default_rng([self.definition.seed, ask_number])
        groups: dict[tuple[frozenset[tuple[str, Any]], BatchOptions | None], list[int]] = {}
        for index, (values, batch_options) in enumerate(zip_longest(fixed, options)):
            groups.setdefault((frozenset(values.items()), batch_options), []).append(index)
        state, points = self._load_state(saved_state), dict.fromkeys(range(len(fixed)))
        surrogates, pending = Surrogates(self._cache, state.warm_starts), history.x[history.stages == PENDING]
        history.counter.reservations.clear()
        highest, cost_reason = self.definition.highest_fidelity, ""
        with limit_blas_threads():
            for (_, batch_options), indices in groups.items():
                space = self._get_space(fixed[indices[0]])
                is_first = state.has_new_results and not history.counter.reservations
                context = PolicyContext(history, space, surrogates, self.config, rng, pending, is_first)
                batch = self._select_batch(context, batch_options or BatchOptions(), len(indices))
                for index, point in zip(indices, batch, strict=False):
                    promoted_id = find_promoted_id(history, point.x, pending)
                    points[index] = Suggestion(point.params, point.source, promoted_id)
                    pending = np.vstack([pending, point.x])
                if len(batch) < len(indices):
                    cost_reason = get_cost_finish_reason(replace(context, pending=pending))
            is_used_up = None in points.values() and not len(self._get_space(highest).sample(1, rng))
        reason = "Every point of the space has been tried." if is_used_up else cost_reason
        return Proposal(list(points.values()), state.save(surrogates.ends), reason)

    def refit(self, saved_state: bytes) -> None:
        """Fit in advance the surrogates that the next `suggest` will need, if earlier asks used any."""
        if warm_starts := self._load_state(saved_state).warm_starts:
            try:
                with limit_blas_threads():
                    Surrogates(self._cache, warm_starts).fit_all()
            except Exception:
                log.debug("the refit failed; the next ask will fit again", exc_info=True)

    def get_queries(self) -> ModelQueries:
        """Return the queries about the current results. Call them inside `limit_blas_threads`."""
        if self._queries is None or self._queries.revision != self.history.revision:
            self._queries = ModelQueries(self.history, self.config, partial(self._create_space, counter=None))
        return self._queries

    def find_pareto_ids(self) -> list[int]:
        """Return the ids of the feasible trials that no other dominates."""
        rows = np.flatnonzero(self.history.is_feasible)
        return [int(row) + 1 for row in rows[is_nondominated(self.history.get_objectives(rows))]]

    def estimate_bytes(self) -> int:
        """Return the approximate memory held: a row per trial or candidate, and a factor per surrogate."""
        space, trial_count = self.definition.space, len(self.history.x)
        row_count = trial_count + (8 * len(space.rows) if isinstance(space, Pool) else 0)
        factor_bytes = 16 * min(trial_count, self.config.max_predictive_size) ** 2
        return (
            row_count * (200 + 16 * len(space)) + factor_bytes * (1 + len(self.definition.outcome_names)) // 2
        )

    def validate_definition(self) -> None:
        """Raise `InvalidArgument` if the policy is unknown, or if no point satisfies the constraints."""
        create_policy(self.definition, self.config)
        if constraints := self.definition.parameter_constraints:
            with limit_blas_threads():
                if not len(
                    self._get_space(self.definition.highest_fidelity).sample(1, np.random.default_rng(0))
                ):
                    raise InvalidArgument(describe_conflict(constraints, self._has_point))

    def _has_point(self, constraints: Sequence[Constraint]) -> bool:
        space, encoding = self.definition.space, self.history.encoding
        arguments = encoding, PointCounter(), self.definition.highest_fidelity
        if isinstance(space, Pool):
            search_space: SearchSpace = PoolSpace(*arguments, EncodedPool(space, encoding, constraints))
        else:
            search_space = BoxSpace(*arguments, constraints)
        return bool(len(search_space.sample(1, np.random.default_rng(0))))

    @cached_property
    def _policy(self) -> Policy:
        return create_policy(self.definition, self.config)

    @cached_property
    def _pool(self) -> EncodedPool | None:
        space, constraints = self.definition.space, self.definition.parameter_constraints
        return EncodedPool(space, self.history.encoding, constraints) if isinstance(space, Pool) else None

    def _select_batch(self, context: PolicyContext, options: BatchOptions, count: int) -> list[Reservation]:
        fixed, select = context.space.fixed, partial(self._select_points, context, options.is_rounded)
        if not options.shared_names:
            return select(fixed, count, [])
        first_context = replace(context, config=configure_first_point(self.config))
        select_first = partial(self._select_points, first_context, options.is_rounded)
        return select_shared_batch(
            select_first, select, self.history.counter, fixed, options.shared_names, count
        )

    def _select_points(
        self,
        context: PolicyContext,
        is_rounded: bool,
        fixed: Params,
        count: int,
        chosen: Sequence[Reservation],
    ) -> list[Reservation]:
        """Reserve up to `count` points with the values `fixed`, in addition to those already `chosen`."""
        highest, policy, points = self.definition.highest_fidelity, self._policy, list[Reservation]()
        space = self._get_space(highest | fixed)
        if highest.keys() - fixed.keys():
            context = replace(context, all_fidelities=self._get_space(fixed))
        while len(points) < count:
            pending = np.vstack([context.pending, *(point.x for point in (*chosen, *points))])
            is_first = context.is_first_after_result and not (chosen or points)
            current = replace(context, space=space, pending=pending, is_first_after_result=is_first)
            if not (reserved := _reserve_points(policy, current, count - len(points))):
                if policy is _FALLBACK_POLICY:
                    break
                policy = _FALLBACK_POLICY
            points += reserved
        if is_rounded:
            return [
                point._replace(params=round_point(self.definition, point.params, fixed)) for point in points
            ]
        return points

    def _load_state(self, saved_state: bytes) -> OptimizerState:
        return OptimizerState.load(saved_state, self._fingerprint, self.history.count_trials(FAILED))

    def _get_space(self, fixed: Params) -> SearchSpace:
        if (key := frozenset(fixed.items())) not in self._spaces:
            self._spaces[key] = self._create_space(dict(fixed), self.history.counter)
        return self._spaces[key]

    def _create_space(self, fixed: Params, counter: PointCounter | None) -> SearchSpace:
        """Without a `counter`, the space includes the points that have been tried."""
        arguments = self.history.encoding, counter or PointCounter(), fixed
        if self._pool:
            return PoolSpace(*arguments, self._pool)
        return BoxSpace(*arguments, self.definition.parameter_constraints)

    def _get_convergence_reason(self) -> str:
        try:
            with limit_blas_threads():
                return get_convergence_reason(self.get_queries())
        except Exception:
            log.exception("the convergence test failed, so the study continues")
            return ""


_FALLBACK_POLICY = RandomPolicy("fallback")


def _reserve_points(policy: Policy, context: PolicyContext, count: int) -> list[Reservation]:
    """Reserve up to `count` of the policy's candidates. An error in the policy ends its candidates."""
    reserved, space = [], context.all_fidelities or context.space
    try:
        for x, source in islice(CostBudgetPolicy(policy).suggest(context, count), count):
            if (params := space.reserve_point(x)) is not None:
                reserved.append(Reservation(x, params, source))
    except Exception:
        if policy is _FALLBACK_POLICY:
            raise
        log.exception("the policy failed, so this ask is answered with random points")
    return reserved
