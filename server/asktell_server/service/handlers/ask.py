"""The Ask RPC. Suggestions are computed outside any transaction, and stored only if they are not stale."""

import random
import time
from dataclasses import dataclass

from asktell import limits
from asktell.domain import validation
from asktell.errors import Conflict, InvalidArgument
from asktell.serialization import pb
from asktell_server.service.ask_batcher import AskOutcome, PendingAsk
from asktell_server.service.assignment import Assignment, TrialAssigner
from asktell_server.service.context import ServiceContext
from asktell_server.service.idempotency import IdempotencyRecord
from asktell_server.service.promotion import resolve_promotion
from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import trials
from asktell_server.store.rows import StudyRow

_MAX_CONFLICTS_WITHOUT_LOCK = 2


@dataclass
class _SuggestionRequest:
    """The assignments that need new points, and the committed study row to compute them from."""

    study: StudyRow
    assignments: list[Assignment]


class _BatchProposal:
    """The optimizer's points for each ask of `request`."""

    def __init__(self, context: ServiceContext, request: _SuggestionRequest) -> None:
        fixed_params, options = [], []
        for assignment in request.assignments:
            fixed_params += [assignment.fixed_params] * assignment.new_point_count
            options += [assignment.layout.create_options()] * assignment.new_point_count
        proposal = context.optimizers.suggest_points(request.study, fixed_params, options)
        self.fixed_params_by_ask = {
            assignment.ask: assignment.fixed_params for assignment in request.assignments
        }
        points = iter(proposal.points)
        self.points_by_ask = {
            assignment.ask: [next(points) for _ in range(assignment.new_point_count)]
            for assignment in request.assignments
        }
        self.study = request.study
        self.optimizer_state, self.finish_reason = proposal.state, proposal.finish_reason


def assign_trials(context: ServiceContext, request: pb.AskRequest) -> pb.AskResponse:
    ask = PendingAsk(request)
    validation.validate_int(ask.trial_count, "count", 1, limits.BATCH)
    if request.HasField("lease"):
        validation.validate_lease(request.lease, "lease")
    for field_name in ("worker", "session"):
        if value := getattr(request, field_name):
            validation.validate_identifier(value, field_name)
    return context.ask_batcher.submit_ask(ask, lambda batch: _process_batch(context, batch))


def _process_batch(context: ServiceContext, batch: list[PendingAsk]) -> None:
    """Alternate between assigning trials and computing the missing points, until the assignment commits."""
    proposal: _BatchProposal | None = None
    conflict_count, suggestion_seconds = 0, 0.0
    while isinstance(result := _try_assignment(context, batch, proposal), _SuggestionRequest):
        if proposal:
            conflict_count, proposal = conflict_count + 1, None
        lock_owner = _get_lock_owner(result.study)
        if lock_owner != context.uid and (lock_owner or conflict_count >= _MAX_CONFLICTS_WITHOUT_LOCK):
            _acquire_suggestion_lock(context, batch[0].request, ttl_seconds=3 + 3 * suggestion_seconds)
        else:
            start_time = time.monotonic()
            proposal = _BatchProposal(context, result)
            suggestion_seconds = time.monotonic() - start_time
    for ask in batch:
        ask.outcome = result[ask]


def _try_assignment(
    context: ServiceContext, batch: list[PendingAsk], proposal: _BatchProposal | None
) -> dict[PendingAsk, AskOutcome] | _SuggestionRequest:
    """Assign trials to `batch` in one transaction, and return the outcome of each ask.

    If new points are needed and `proposal` is None or stale, roll back and return the request for them.
    """
    outcomes: dict[PendingAsk, AskOutcome] = {}
    with context.begin_transaction(batch[0].request) as transaction:
        assigner, assignments, records = TrialAssigner(transaction), [], {}
        for ask in batch:
            try:
                records[ask] = IdempotencyRecord("Ask", ask.request)
                if stored_response := records[ask].get_response(transaction.db):
                    outcomes[ask] = stored_response
                else:
                    assignments.append(assigner.create_assignment(ask))
            except (InvalidArgument, Conflict) as error:
                outcomes[ask] = error
        if incomplete_assignments := [assignment for assignment in assignments if assignment.new_point_count]:
            if proposal is None or not _is_proposal_current(
                transaction, proposal, incomplete_assignments, context.uid
            ):
                transaction.rollback()
                return _SuggestionRequest(transaction.initial_study, incomplete_assignments)
            _store_proposal(transaction, proposal, incomplete_assignments, assigner)
        if transaction.study.suggestion_lock_owner == context.uid:
            transaction.study.suggestion_lock_owner = ""
        for assignment in assignments:
            response = assigner.build_response(assignment, proposal.finish_reason if proposal else "")
            outcomes[assignment.ask] = response
            if response.trials:
                records[assignment.ask].save_response(transaction.db, response)
    return outcomes


def _is_proposal_current(
    transaction: StudyTransaction, proposal: _BatchProposal, assignments: list[Assignment], service_uid: str
) -> bool:
    """Return whether `proposal` covers `assignments` and no commit since its computation invalidates it."""
    old_study, study = proposal.study, transaction.initial_study
    if (
        old_study.uid != study.uid
        or old_study.definition_digest != study.definition_digest
        or old_study.ask_count != study.ask_count
        or _get_lock_owner(study) not in ("", service_uid)
    ):
        return False
    for assignment in assignments:
        if len(proposal.points_by_ask.get(assignment.ask, ())) < assignment.new_point_count:
            return False
        if proposal.fixed_params_by_ask[assignment.ask] != assignment.fixed_params:
            return False  # a queued trial has determined other shared values
    if old_study.trial_count == study.trial_count:
        return True
    proposed_params = {
        frozenset(point.params.items())
        for points in proposal.points_by_ask.values()
        for point in points
        if point
    }
    return not any(
        trial.repeat_of is None and frozenset(trial.params.items()) in proposed_params
        for trial in trials.list_trials(transaction.db, study, after=old_study.trial_count)
    )


def _store_proposal(
    transaction: StudyTransaction,
    proposal: _BatchProposal,
    assignments: list[Assignment],
    assigner: TrialAssigner,
) -> None:
    study, old_trial_count = transaction.study, transaction.study.trial_count
    for assignment in assignments:
        for point in filter(None, proposal.points_by_ask[assignment.ask][: assignment.new_point_count]):
            params, key = resolve_promotion(transaction, point.params, point.promoted_id)
            for trial in assigner.create_trials(assignment, params, point.source, key):
                if point.source == "fallback":
                    transaction.log_on_commit("fallback suggested", trial)
    if study.trial_count > old_trial_count:
        study.ask_count, study.optimizer_state = study.ask_count + 1, proposal.optimizer_state
    if study.finish_reason != proposal.finish_reason:
        study.finish_reason = proposal.finish_reason
        transaction.mark_study_changed()


def _get_lock_owner(study: StudyRow) -> str:
    return study.suggestion_lock_owner if study.suggestion_lock_expires_at > study.now else ""


def _acquire_suggestion_lock(context: ServiceContext, request: pb.AskRequest, ttl_seconds: float) -> None:
    """Block until this service alone may store suggestions, so that other services cannot starve it.

    The lock expires after `ttl_seconds`, in case this process crashes.
    """
    while True:
        if not _get_lock_owner(context.get_study(request)):
            with context.begin_transaction(request) as transaction:
                if not _get_lock_owner(study := transaction.study):
                    study.suggestion_lock_owner = context.uid
                    study.suggestion_lock_expires_at = transaction.now + ttl_seconds
                    return
        time.sleep(random.uniform(0.005, 0.05))
