"""The RPCs that create or modify a trial without storing a result."""

from asktell import limits
from asktell.domain import validation
from asktell.domain.space import validate_point
from asktell.errors import Conflict, InvalidArgument
from asktell.serialization import pb
from asktell.serialization.scalars import get_optional_field, read_params
from asktell_server.service import leases
from asktell_server.service.context import ServiceContext
from asktell_server.service.idempotency import IdempotencyRecord, make_idempotent_handler
from asktell_server.service.messages import build_trial_message
from asktell_server.service.preconditions import check_preconditions, is_note_changed
from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import trials
from asktell_server.store.rows import TrialRow


@make_idempotent_handler("Enqueue")
def enqueue_point(transaction: StudyTransaction, request: pb.EnqueueRequest) -> pb.Trial:
    definition, given_params = transaction.definition, read_params(request.params)
    # Context parameters may be omitted, because the ask supplies them.
    subspace = {
        name: parameter
        for name, parameter in definition.space.items()
        if name in given_params or not parameter.context
    }
    params = validate_point(subspace, given_params, check_bounds=True)
    if len(subspace) == len(definition.space) and not definition.can_suggest(params):
        violated_constraints = [
            constraint.text
            for constraint in definition.parameter_constraints
            if not constraint.is_satisfied(params)
        ]
        raise InvalidArgument(
            f"params: the point violates {violated_constraints[0]!r}"
            if violated_constraints
            else "params: not a row of the pool"
        )
    return build_trial_message(transaction.create_trial(params, "enqueued"), definition)


@make_idempotent_handler("Release")
def release_trial(transaction: StudyTransaction, request: pb.TrialChange) -> pb.Trial:
    trial = transaction.get_trial(request)
    if _requeue_trial(transaction, trial, request.handout) and request.hold and trial.worker:
        trial.expires_at = transaction.now + (trial.lease_seconds or transaction.definition.lease)
    return build_trial_message(trial, transaction.definition)


def abandon_ask(context: ServiceContext, request: pb.AskRequest) -> pb.Empty:
    """Release the trials of the Ask `request`. If it has not committed, store an empty response for it."""
    validation.validate_identifier(request.request_id, "request_id")
    record = IdempotencyRecord("Ask", request)
    with context.begin_transaction(request) as transaction:
        response = record.get_response(transaction.db) or record.save_response(
            transaction.db, pb.AskResponse(wait=True)
        )
        for message in response.trials:
            trial = transaction.get_trial(pb.TrialRequest(trial=message.id, trial_uid=message.uid))
            _requeue_trial(transaction, trial, message.handout)
    return pb.Empty()


def _requeue_trial(transaction: StudyTransaction, trial: TrialRow, handout: int) -> bool:
    """Queue `trial` again if it is still running under `handout` (0 matches any). Return whether it was."""
    is_running = trial.state == "running" and handout in (0, trial.handout)
    if is_running:
        transaction.set_state(trial, "queued")
        trial.is_requeued = True
    return is_running


@make_idempotent_handler("Cancel")
def cancel_trial(transaction: StudyTransaction, request: pb.TrialChange) -> pb.Trial:
    trial = transaction.get_trial(request)
    if trial.state in ("completed", "failed", "stopped"):
        raise Conflict(f"trial {trial.number} is {trial.state}; to remove its result, withdraw it")
    if trial.state != "cancelled" or is_note_changed(trial, request):
        check_preconditions(trial, request, "the cancellation")
    transaction.set_note(trial, get_optional_field(request, "note"))
    repeats = transaction.list_repeats(trial) if trial.state == "lost" else []
    for trial_to_cancel in [trial, *(repeat for repeat in repeats if repeat.state == "queued")]:
        if trial_to_cancel.state != "cancelled":
            transaction.set_state(trial_to_cancel, "cancelled", reason=request.reason)
    return build_trial_message(trial, transaction.definition)


@make_idempotent_handler("Annotate")
def annotate_trial(transaction: StudyTransaction, request: pb.AnnotateRequest) -> pb.Trial:
    trial = transaction.get_trial(request)
    if is_note_changed(trial, request):
        check_preconditions(trial, request, f"the note {request.note[:200]!r}")
    transaction.set_note(trial, get_optional_field(request, "note"))
    trial.metadata = validation.validate_mapping(
        (trial.metadata or {}) | read_params(request.metadata), "metadata", validation.validate_scalar
    )
    return build_trial_message(transaction.save_trial(trial), transaction.definition)


def renew_leases(context: ServiceContext, request: pb.RenewRequest) -> pb.Empty:
    uids = [
        validation.validate_identifier(uid, "trial_uids")
        for uid in validation.validate_list(request.trial_uids, "trial_uids", limits.PAGE)
    ]
    with context.begin_transaction(request) as transaction:
        trials.renew_leases(transaction.db, transaction.study, uids)
        # Leases expire in Renew and Ask, never on a timer: these calls prove that the service is reachable.
        leases.expire_leases(transaction)
    return pb.Empty()
