"""The RPCs that store or withdraw results. A trial accepts its first result in any state."""

from collections.abc import Collection
from contextlib import suppress

from asktell import limits
from asktell.domain import validation
from asktell.domain.definition import Definition
from asktell.domain.records import State
from asktell.domain.results import Result, merge_results, validate_result
from asktell.domain.space import validate_partial_point
from asktell.domain.validation import Params
from asktell.errors import Conflict, Error, InvalidArgument, NotFound
from asktell.serialization import pb
from asktell.serialization.scalars import get_optional_field, read_params
from asktell.serialization.trials import read_numbers, read_outcomes
from asktell_server.service import leases
from asktell_server.service.context import ServiceContext
from asktell_server.service.idempotency import make_idempotent_handler, run_idempotently
from asktell_server.service.messages import build_trial_message
from asktell_server.service.preconditions import check_preconditions, is_note_changed
from asktell_server.service.transaction import StudyTransaction
from asktell_server.store import trials
from asktell_server.store.rows import ResultRow, TrialRow, generate_uid

_MAX_SQL_INTEGER = 2**31 - 1
_ROWS_PER_FLUSH = 1_000  # bounds the memory of unwritten rows

type _ParsedRow = tuple[Params, Result]


@make_idempotent_handler("Tell")
def tell_result(transaction: StudyTransaction, request: pb.TellRequest) -> pb.Trial:
    return build_trial_message(_apply_tell(transaction, request), transaction.definition)


def add_results(context: ServiceContext, request: pb.AddResultsRequest) -> pb.AddResultsResponse:
    if len(request.results) > limits.ADDED:
        raise InvalidArgument(f"results: more than the limit of {limits.ADDED:,} in one call")
    with context.read_study(request) as (db, study):
        definition = context.definitions.get_definition(db, study)
    # Parsing takes half of the call's time, so it runs before the study is locked.
    parsed_rows: dict[int, _ParsedRow] = {}
    with suppress(InvalidArgument):  # raised again in the transaction, unless a response is already stored
        for index, row in enumerate(request.results):
            if not (row.trial or row.trial_uid):
                parsed_rows[index] = _parse_row(definition, row)

    def store_rows(transaction: StudyTransaction, request: pb.AddResultsRequest) -> pb.AddResultsResponse:
        return _add_rows(transaction, request, parsed_rows if transaction.definition is definition else {})

    return run_idempotently(context, "AddResults", request, store_rows)


def _add_rows(
    transaction: StudyTransaction, request: pb.AddResultsRequest, parsed_rows: dict[int, _ParsedRow]
) -> pb.AddResultsResponse:
    if get_optional_field(request, "if_size") not in (None, transaction.study.trial_count):
        raise Conflict("the study has gained trials since it was read; try again")
    # Prefetch the referenced trials in bulk.
    existing_numbers = {row.trial for row in request.results if row.trial}
    list(
        transaction.track_rows(
            trials.get_trials_by_number(transaction.db, transaction.study, existing_numbers)
        )
    )
    uids = sorted(generate_uid() for _ in range(len(request.results)))  # sorted for sequential index writes
    trial_numbers = []
    for index, row in enumerate(request.results):
        try:
            if row.trial or row.trial_uid:
                trial = _apply_tell(transaction, row)
            else:
                params, result = (
                    parsed_rows.pop(index)
                    if index in parsed_rows
                    else _parse_row(transaction.definition, row)
                )
                trial = transaction.create_trial(params, "added", uids[index])
                _store_result(transaction, trial, row, params, result, is_charged=False)
        except Error as error:
            raise type(error)(f"results[{index}]: {error}") if len(request.results) > 1 else error from None
        trial_numbers.append(trial.number)
        if len(trial_numbers) % _ROWS_PER_FLUSH == 0:
            transaction.flush()
    return pb.AddResultsResponse(ids=trial_numbers)


@make_idempotent_handler("Fail")
def fail_trial(transaction: StudyTransaction, request: pb.TrialChange) -> pb.Trial:
    trial = transaction.get_trial(request)
    if not request.retry:
        fields = {name: get_optional_field(request, name) for name in ("note", "if_revision", "if_version")}
        tell_request = pb.TellRequest(
            trial=trial.number, handout=request.handout, failed=True, reason=request.reason, **fields
        )
        trial = _apply_tell(transaction, tell_request)
    elif trial.state == "running" and request.handout in (0, trial.handout):
        leases.mark_lost(transaction, trial, request.reason, "attempt failed")
    elif trial.state == "completed" and request.handout in (0, trial.result and trial.result.handout):
        raise Conflict(f"trial {trial.number} already has the result {trial.outcomes}")
    return build_trial_message(trial, transaction.definition)


@make_idempotent_handler("Withdraw")
def withdraw_result(transaction: StudyTransaction, request: pb.TrialChange) -> pb.Trial:
    trial = transaction.get_trial(request)
    has_result = trial.state in ("completed", "failed", "stopped")
    if not has_result and trial.state != "cancelled":
        raise Conflict(f"trial {trial.number} is {trial.state} and has no result to withdraw")
    is_new_reason = request.HasField("if_version") and request.reason not in ("", trial.reason)
    if has_result or is_new_reason or is_note_changed(trial, request):
        check_preconditions(trial, request, "the withdrawal")
    if has_result or (is_new_reason and trial.result):
        withdrawal = ResultRow(
            {}, None, None, None, request.reason, trial.handout, transaction.now, "cancelled"
        )
        transaction.append_result(trial, withdrawal)
    if has_result or is_new_reason:
        transaction.set_state(trial, "cancelled", reason=request.reason or "its result was withdrawn")
    transaction.set_note(trial, get_optional_field(request, "note"))
    return build_trial_message(trial, transaction.definition)


def _parse_row(definition: Definition, request: pb.TellRequest) -> _ParsedRow:
    params = definition.validate_point(read_params(request.params))
    return params, _parse_result(definition, request, params)


def _parse_result(
    definition: Definition, request: pb.TellRequest, params: Params, stored_names: Collection[str] = ()
) -> Result:
    outcomes = read_outcomes(request)
    if request.HasField("value") and outcomes:
        raise InvalidArgument("value: give either value or values")
    value = outcomes or get_optional_field(request, "value")
    noise = read_numbers(request.noises) or get_optional_field(request, "noise")
    return validate_result(definition, params, value, noise, request.gradient, request.failed, stored_names)


def _apply_tell(transaction: StudyTransaction, request: pb.TellRequest) -> TrialRow:
    """Store `request` as a first result, an addition, a correction or a replicate. Return its trial."""
    trial = transaction.get_trial(request)
    if request.stopped:
        raise InvalidArgument("stopped: is only for a new trial in AddResults; Report stops an existing one")
    if request.HasField("not_after") and trial.created_at > request.not_after:
        raise NotFound(
            f"trial: {trial.number} was created after this result was told; was a backup restored?"
        )
    is_other_worker = trial.result is not None and request.handout not in (0, trial.result.handout)
    stored_params = trial.asked_params if is_other_worker else trial.params
    params = _merge_params(transaction.definition, stored_params, read_params(request.params))
    result = _parse_result(transaction.definition, request, params, trial.outcomes)
    merged = None if request.correct or is_other_worker else _merge_with_stored(trial, params, result)
    result = merged or result
    is_duplicate = _has_same_result(trial, params, result)
    is_new_reason = request.correct and request.reason not in ("", trial.result and trial.result.reason)
    if not is_duplicate or is_note_changed(trial, request) or (is_new_reason and result.failed):
        check_preconditions(trial, request, f"the result {result.values}" if result.values else "the failure")
    if trial.result is None or trial.state == "cancelled":
        return _store_result(transaction, trial, request, params, result, _claim_budget(transaction, trial))
    if is_duplicate and not is_new_reason:
        return transaction.set_note(trial, get_optional_field(request, "note"))
    if merged or request.correct or (trial.state == "stopped" and trial.revision == 1):
        return _store_result(transaction, trial, request, params, result, trial.is_charged)
    if is_other_worker:
        # Two workers evaluated the point, so the second result is stored as a replicate.
        for repeat in transaction.list_repeats(trial):
            if _has_same_result(repeat, params, result):
                return repeat
        replicate = transaction.create_repeat(trial)
        return _store_result(transaction, replicate, request, params, result, is_charged=False)
    description = "already failed" if trial.state == "failed" else f"the result {trial.outcomes}"
    raise Conflict(
        f"trial {trial.number} has {description}, so {result.values or 'a failure'} was not stored; "
        "to replace a result, correct it"
    )


def _merge_params(definition: Definition, stored_params: Params, overrides: Params) -> Params:
    """Return `stored_params` updated with `overrides`.

    Unchanged values are not validated, because they may be valid only under a previous definition.
    """
    changes = {name: value for name, value in overrides.items() if (name, value) not in stored_params.items()}
    if not changes:
        return stored_params
    params = stored_params | validate_partial_point(definition.space, changes, "params")
    if any(
        changes.keys() & parameter.parents or (name in changes and not parameter.is_active(params))
        for name, parameter in definition.space.items()
    ):
        return definition.validate_point(definition.migrate_params(params) | changes)
    return params


def _merge_with_stored(trial: TrialRow, params: Params, result: Result) -> Result | None:
    """Return the result of `trial` with the outcomes that `result` adds, or None if the two conflict."""
    if trial.result is None or trial.state not in ("completed", "stopped") or params != trial.params:
        return None
    return merge_results(
        Result(trial.outcomes, trial.result.noise or {}, trial.result.gradient or {}), result
    )


def _has_same_result(trial: TrialRow, params: Params, result: Result) -> bool:
    if trial.result is None or result.failed != (trial.state == "failed"):
        return False
    stored_fields = trial.params, trial.result.noise or {}, trial.result.gradient or {}
    # Values are compared by `repr`, because NaN != NaN.
    stored_values = {name: repr(value) for name, value in trial.outcomes.items()}
    new_values = {name: repr(value) for name, value in result.values.items()}
    return stored_fields == (params, result.noise, result.gradient) and (
        stored_values == new_values or (result.failed and not result.values)
    )


def _claim_budget(transaction: StudyTransaction, trial: TrialRow) -> bool:
    """Return whether the first result of `trial` counts toward the budget.

    If `trial` is lost, the result supersedes a repeat that is still queued or that failed without a result.
    """
    if trial.state == "lost":
        for repeat in transaction.list_repeats(trial):
            if repeat.state == "queued":
                transaction.set_state(
                    repeat, "cancelled", reason=f"trial {trial.number} received a late result"
                )
                return transaction.remaining_budget > 0
            if repeat.state == "failed" and repeat.result is None:
                was_charged = repeat.is_charged
                transaction.set_state(repeat, "lost", reason=repeat.reason or "")
                return was_charged
    return trial.is_charged or (
        trial.state == "queued" and trial.is_requeued and transaction.remaining_budget > 0
    )


def _store_result(
    transaction: StudyTransaction,
    trial: TrialRow,
    request: pb.TellRequest,
    params: Params,
    result: Result,
    is_charged: bool,
) -> TrialRow:
    reason = request.reason and validation.validate_str(request.reason, "reason")
    if request.handout:
        handout = validation.validate_int(request.handout, "handout", 0, _MAX_SQL_INTEGER)
    else:  # a correction keeps the replaced result's `handout`, by which another worker's tell is detected
        handout = trial.result.handout if trial.result else trial.handout
    is_stopped = request.stopped or trial.state == "stopped"
    state: State = "failed" if result.failed else "stopped" if is_stopped else "completed"
    row = ResultRow(
        outcomes=result.values,
        params=None if params == trial.asked_params else params,
        noise=result.noise or None,
        gradient=result.gradient or None,
        reason=reason or None,
        handout=handout,
        created_at=transaction.now,
        state=state,
    )
    transaction.append_result(trial, row)
    failure_reason = reason or (f"the result was {result.values}" if result.values else "")
    transaction.set_state(trial, state, is_charged, failure_reason if result.failed else "")
    return transaction.set_note(trial, get_optional_field(request, "note"))
