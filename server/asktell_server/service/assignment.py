"""Assigns trials to a batch of asks inside one transaction."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from asktell.domain.space import find_reachable_parameters, validate_partial_point
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument
from asktell.serialization import pb
from asktell.serialization.scalars import get_optional_field, read_params
from asktell_server.service import leases, termination
from asktell_server.service.ask_batcher import PendingAsk
from asktell_server.service.batch_layout import BatchLayout, remove_well
from asktell_server.service.messages import build_trial_message
from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import trials
from asktell_server.store.rows import TrialRow


@dataclass
class Assignment:
    """The trials assigned to one ask."""

    ask: PendingAsk
    fixed_params: Params
    """The request's fixed values and, once a trial is assigned, its shared values."""
    layout: BatchLayout
    trials: list[TrialRow] = field(default_factory=list)
    new_trial_count: int = 0
    """The number of trials that have budget reserved and are not created yet."""
    trials_by_point: dict[frozenset[Any], list[TrialRow]] = field(default_factory=dict)
    """The replicates of each point; empty if the ask has no replicates."""

    @property
    def new_point_count(self) -> int:
        """The number of new suggestions that the ask needs in addition to the existing trials."""
        return math.ceil(self.new_trial_count / self.layout.replicate_count)

    def accepts_point(self, params: Params) -> bool:
        if not self.fixed_params.items() <= params.items():
            return False
        if replicates := self.trials_by_point.get(frozenset(params.items())):
            return len(replicates) < self.layout.replicate_count
        return len(self.trials_by_point) * self.layout.replicate_count < self.ask.trial_count

    def append_trial(self, trial: TrialRow) -> None:
        params = trial.asked_params
        self.trials.append(trial)
        self.fixed_params = self.fixed_params | {
            name: params[name] for name in self.layout.shared_names if name in params
        }
        if self.layout.replicate_count > 1:
            self.trials_by_point.setdefault(frozenset(params.items()), []).append(trial)


class TrialAssigner:
    def __init__(self, transaction: StudyTransaction) -> None:
        self._transaction = transaction
        leases.expire_leases(transaction)
        self._final_reason = termination.get_final_reason(
            transaction.db, transaction.study, transaction.definition
        )
        self._requeued_trials = list(self._list_queued_trials(is_requeued=True))
        self._reserved_budget = 0

    def create_assignment(self, ask: PendingAsk) -> Assignment:
        """Assign existing trials to `ask`, and reserve budget for the new points that it still needs.

        The order is: orphaned trials, trials reserved for its worker, other requeued trials, enqueued points.
        """
        transaction = self._transaction
        fixed_params = self._validate_fixed_params(ask.request)
        layout = BatchLayout.from_request(
            ask.request, ask.trial_count, transaction.definition.space, fixed_params
        )
        assignment = Assignment(ask, fixed_params, layout)
        for trial in itertools.islice(self._reclaim_orphaned_trials(assignment), ask.trial_count):
            self.assign_trial(assignment, trial)
        if self._final_reason or transaction.study.is_paused:
            return assignment

        requeued = [trial for trial in self._requeued_trials if trial.state == "queued"]
        reserved = [trial for trial in requeued if self._is_reserved(trial)]
        unreserved = [trial for trial in requeued if not self._is_reserved(trial)]
        reserved_for_worker = [trial for trial in reserved if trial.worker == ask.request.worker]
        available_budget = (
            transaction.remaining_budget - self._reserved_budget - len(reserved) + len(reserved_for_worker)
        )
        required_count = int(max(0, min(available_budget, ask.trial_count - len(assignment.trials))))
        candidates = itertools.chain(
            reserved_for_worker, unreserved, self._list_queued_trials(is_requeued=False)
        )
        eligible = filter(None, (self._prepare_queued_trial(trial, assignment) for trial in candidates))
        assignment.new_trial_count = required_count
        for trial in itertools.islice(eligible, required_count):
            remove_well(trial)
            self.assign_trial(assignment, trial)
            assignment.new_trial_count -= 1
        for first, *_ in assignment.trials_by_point.values():
            self.create_trials(assignment, first.asked_params, first.source, key="")
        self._reserved_budget += assignment.new_trial_count
        return assignment

    def create_trials(self, assignment: Assignment, params: Params, source: str, key: str) -> list[TrialRow]:
        """Create and assign the missing replicates of the point `params`, within the reserved budget.

        The first one gets `key`, unless that is empty.
        """
        replicate_count = assignment.layout.replicate_count
        existing_count = len(assignment.trials_by_point.get(frozenset(params.items()), ()))
        count = min(replicate_count - existing_count, assignment.new_trial_count)
        new_trials = [self._transaction.create_trial(params, source) for _ in range(count)]
        if key and new_trials:
            new_trials[0].key = key
        for trial in new_trials:
            self.assign_trial(assignment, trial)
        assignment.new_trial_count -= count
        return new_trials

    def assign_trial(self, assignment: Assignment, trial: TrialRow) -> None:
        transaction, request = self._transaction, assignment.ask.request
        transaction.set_state(trial, "running", is_charged=True)
        trial.worker, trial.session, trial.started_at = request.worker, request.session, transaction.now
        trial.handout += 1
        default_lease_seconds = transaction.definition.lease if request.leased else None
        trial.lease_seconds = get_optional_field(request, "lease") or default_lease_seconds
        trial.expires_at = trial.lease_seconds and transaction.now + trial.lease_seconds
        assignment.append_trial(trial)

    def build_response(self, assignment: Assignment, optimizer_finish_reason: str) -> pb.AskResponse:
        transaction, definition = self._transaction, self._transaction.definition
        if assignment.trials:
            assignment.layout.assign_wells(transaction, assignment.trials)
            return pb.AskResponse(
                trials=[build_trial_message(trial, definition) for trial in assignment.trials]
            )
        if self._final_reason or transaction.study.is_paused:
            return pb.AskResponse(finished=self._final_reason, wait=not self._final_reason)
        transaction.flush()
        # A leased trial is requeued if its lease expires, so the client should ask again later.
        has_leases = trials.count_leased_trials(transaction.db, transaction.study) > 0
        if assignment.new_point_count:
            return pb.AskResponse(
                finished=optimizer_finish_reason
                or "no point is left that has the fixed values and meets the constraints",
                wait=has_leases or any(map(self._is_reserved, self._requeued_trials)),
            )
        return pb.AskResponse(
            finished=termination.format_budget_reason(definition),
            wait=has_leases or transaction.remaining_budget > 0,
        )

    def _is_reserved(self, trial: TrialRow) -> bool:
        """Return whether `trial` was released with `hold`, and the reservation has not expired."""
        return trial.state == "queued" and (trial.expires_at or 0) > self._transaction.now

    def _validate_fixed_params(self, request: pb.AskRequest) -> Params:
        space = self._transaction.definition.space
        fixed_params = validate_partial_point(space, read_params(request.fixed), "fixed", check_bounds=True)
        is_conditional = any(parameter.when for parameter in space.values())
        reachable_names = find_reachable_parameters(space, fixed_params) if is_conditional else space.keys()
        for name, parameter in space.items():
            if parameter.context and name not in fixed_params and name in reachable_names:
                raise InvalidArgument(f"fixed.{name}: is context, so each ask must give its value")
            if name in fixed_params and name not in reachable_names:
                raise InvalidArgument(f"fixed.{name}: applies only when {parameter.format_conditions()}")
        return fixed_params

    def _reclaim_orphaned_trials(self, assignment: Assignment) -> Iterator[TrialRow]:
        """Yield the running trials that another session started under the request's worker name."""
        transaction, request = self._transaction, assignment.ask.request
        if not (request.worker and request.session and transaction.study.running_count):
            return
        rows = trials.list_orphaned_trials(transaction.db, transaction.study, request.worker, request.session)
        for trial in transaction.track_rows(rows):
            if (
                trial.state != "running"
                or trial.started_at == transaction.now
                or not assignment.accepts_point(trial.asked_params)
                or (
                    assignment.layout.propagates_values
                    and not transaction.definition.can_suggest(trial.asked_params)
                )
            ):
                continue
            if trial.lease_seconds and trial.failed_attempt_count + 1 >= leases.MAX_ATTEMPTS:
                leases.mark_lost(transaction, trial, "its worker died on every attempt")
            else:
                trial.failed_attempt_count += bool(trial.lease_seconds)
                yield trial

    def _list_queued_trials(self, is_requeued: bool) -> Iterator[TrialRow]:
        transaction = self._transaction
        if transaction.study.queued_count:
            rows = trials.list_queued_trials(transaction.db, transaction.study, is_requeued)
            yield from transaction.track_rows(rows)

    def _prepare_queued_trial(self, trial: TrialRow, assignment: Assignment) -> TrialRow | None:
        """Return `trial` migrated to the current definition and context, or None if it is ineligible."""
        transaction, definition = self._transaction, self._transaction.definition
        if trial.state != "queued" or trial.key in assignment.ask.request.skip:
            return None
        context_params = {
            name: value for name, value in assignment.fixed_params.items() if definition.space[name].context
        }
        params = definition.migrate_params(trial.asked_params | context_params)
        if not assignment.accepts_point(params) or not definition.can_suggest(params):
            return None
        if trial.handout and params != definition.migrate_params(trial.asked_params):
            # The previous worker may still tell a result, which must keep the previous context values.
            transaction.set_state(trial, "cancelled", reason="its point was handed out in another context")
            trial = transaction.create_repeat(trial)
        trial.version += params != trial.asked_params
        trial.asked_params = params
        return trial
