"""Optimistic concurrency control: a change is rejected if it would replace data that its sender has not read.

Handlers check only changes that overwrite a stored value, so a repeated change succeeds even if it is stale.
"""

from asktell.domain import formatting
from asktell.errors import Conflict
from asktell.serialization import pb
from asktell_server.store.rows import TrialRow

type TrialChangeRequest = pb.TellRequest | pb.TrialChange | pb.AnnotateRequest


def check_preconditions(trial: TrialRow, request: TrialChangeRequest, change_description: str) -> None:
    """Raise `Conflict` unless every precondition that is set in `request` holds for `trial`."""
    actual = {"if_version": trial.version, "if_revision": trial.revision, "if_note": trial.note or ""}
    expected = {field.name: value for field, value in request.ListFields() if field.name in actual}
    is_stale = (
        not expected.items() <= actual.items() if expected else _is_older_than_withdrawal(trial, request)
    )
    if is_stale:
        raise Conflict(
            f"trial {trial.number} has changed since it was read, so {change_description} was not stored. "
            f"It is now {_describe_trial(trial)}. To replace that, read the trial again and repeat the change"
        )


def is_note_changed(trial: TrialRow, request: TrialChangeRequest) -> bool:
    return request.HasField("note") and request.note != (trial.note or "")


def _is_older_than_withdrawal(trial: TrialRow, request: TrialChangeRequest) -> bool:
    """Return whether `request` is a worker's or a spooled result that predates a withdrawal."""
    if not isinstance(request, pb.TellRequest) or trial.state != "cancelled" or trial.result is None:
        return False
    return bool(request.handout) or (
        request.HasField("not_after") and request.not_after < trial.result.created_at
    )


def _describe_trial(trial: TrialRow) -> str:
    description: str = "withdrawn" if trial.state == "cancelled" and trial.result else trial.state
    if trial.outcomes:
        description += f" with {trial.outcomes}"
    if trial.params != trial.asked_params:
        description += f" at {formatting.format_named_values(trial.params)}"
    if reason := trial.reason or (trial.result and trial.result.reason):
        description += f", reason {reason[:200]!r}"
    if trial.note:
        description += f", note {trial.note[:200]!r}"
    return description
