"""`Trial`: a trial's record and the calls that change it."""

import logging
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from asktell import limits
from asktell.domain import formatting, validation
from asktell.domain.censored import get_side
from asktell.domain.records import Revision, TrialRecord
from asktell.domain.results import check_outcome_names, key_by_objective
from asktell.errors import Error, InvalidArgument, Unavailable
from asktell.serialization import pb
from asktell.serialization.query_results import read_recommendation
from asktell.serialization.scalars import read_params, write_user_params
from asktell.serialization.trials import OutcomeValues, read_outcomes, read_time, read_trial, write_result
from asktell.transport.heartbeat import Lease

if TYPE_CHECKING:
    from asktell.study import Study

log = logging.getLogger("asktell")

type Point = Mapping[str, Any]

_RELEASE_TIMEOUT_SECONDS = 3.0  # if the release fails, the point is requeued when its lease expires
_REPR_TIMEOUT_SECONDS = 5.0
_UNLEASED_DURATION_SECONDS = 86_400.0  # the heartbeat's lease duration for a trial that never expires

INTERRUPT_EVENT: ContextVar[threading.Event | None] = ContextVar("INTERRUPT_EVENT", default=None)
"""Inside an objective of `Study.optimize`, an event that is set once the evaluation is interrupted."""


class Trial(TrialRecord):
    """A snapshot of a trial. Each call that changes the trial also updates the snapshot."""

    __slots__ = ("_unconfirmed_count", "study")

    def __init__(self, study: Study, message: pb.Trial) -> None:
        super().__init__(**read_trial(message, study.objective_names[0]))
        self.study = study
        self._unconfirmed_count = 0  # changes sent through this object whose outcome is unknown

    def tell(
        self,
        value: OutcomeValues,
        noise: OutcomeValues | None = None,
        gradient: Mapping[str, float] | None = None,
        *,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        """Store the result, a number or a mapping of outcome names to numbers, and return once it is durable.

        A later call may add the outcomes that a mapping lacks. `noise` is a known standard deviation.
        `params` holds the values that were actually used, where they differ from the suggested ones.
        """
        request = self._build_request(pb.TellRequest, handout=self.handout, **self._get_tell_precondition())
        write_result(request, self.study, value, noise, gradient, params)
        self._send_change("Tell", request)

    def fail(self, reason: object = "", retry: bool = False) -> None:
        """Mark the point as failed. With `retry`, it is requeued until its attempts are exhausted."""
        self._send_change(
            "Fail", self._build_change_request(reason, retry=bool(retry), **self._get_tell_precondition())
        )

    def release(self, hold: bool = False) -> None:
        """Requeue the point. With `hold`, it is reserved for this named worker for one lease duration."""
        self._send_change("Release", self._build_change_request(hold=bool(hold)))

    def cancel(self, reason: object = "", *, note: str | None = None, if_version: int | None = None) -> None:
        """Discard the point without a result."""
        self._send_change(
            "Cancel",
            self._build_change_request(
                reason, note=_validate_note(note), if_version=_validate_version(if_version)
            ),
        )

    def report(self, step: float, value: float | Mapping[str, float]) -> bool:
        """Record the intermediate `value` at `step`, and return whether the trial was stopped early.

        `value` is that of the first objective, or a mapping of outcome names to values.
        """
        if any(map(get_side, value.values() if isinstance(value, Mapping) else [value])):
            raise InvalidArgument("value: only a final result can be censored, not a reported value")
        # scikit-learn's networks, for example, catch Ctrl-C and return from an incomplete epoch.
        if (interrupt_event := INTERRUPT_EVENT.get()) and interrupt_event.is_set():
            raise KeyboardInterrupt
        request = self._build_request(pb.ReportRequest, step=validation.validate_float(step, "step"))
        if isinstance(value, Mapping):
            request.values.update(validation.validate_mapping(value, "value", validation.validate_float))
        else:
            request.value = validation.validate_float(value, "value")
        if should_stop := self.study.connection.call("Report", request).stop:
            self.refresh()
        return bool(should_stop)

    def correct(
        self,
        value: OutcomeValues | None = None,
        reason: object = "",
        *,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        """Replace the result, or some of its outcomes or parameters. `revisions` keeps the previous one."""
        revision = self._resolve_base_revision()
        value = key_by_objective(self.study, value, "value")
        if isinstance(value, Mapping) and value.keys() - self.values.keys():
            # After the merge, a misspelt name would be accepted as an extra metric.
            check_outcome_names(self.study.read_definition(), value, self.values)
        if value is None or isinstance(value, Mapping):
            value = self.values | dict(value or {})
        elif len(self.study.objective_names) == 1:
            value = self.values | {self.study.objective_names[0]: value}
        request = self._build_request(
            pb.TellRequest, correct=True, reason=_format_reason(reason), if_revision=revision
        )
        write_result(request, self.study, value, self.noise, self.gradient, params)
        self._send_change("Tell", request)

    def withdraw(
        self, reason: object = "", *, note: str | None = None, if_version: int | None = None
    ) -> None:
        """Retract the result and set the state to "cancelled". `revisions` keeps the result."""
        request = self._build_change_request(
            reason, note=_validate_note(note), if_version=_validate_version(if_version)
        )
        if if_version is None:
            request.if_revision = self._resolve_base_revision()
        self._send_change("Withdraw", request)

    def edit(
        self,
        values: OutcomeValues | None = None,
        *,
        failed: bool | None = None,
        params: Mapping[str, Any] | None = None,
        noise: OutcomeValues | None = None,
        note: str | None = None,
        reason: object = "",
        if_version: int | None = None,
    ) -> None:
        """Change the result, parameters, note and reason in one transaction. None keeps what is stored.

        `values` replaces all outcomes. Raises `Conflict` unless the trial is still at `if_version`, which
        defaults to this object's `version`.
        """
        version = self.version if if_version is None else _validate_version(if_version)
        reason_text, has_result = _format_reason(reason), self.state in ("completed", "failed", "stopped")
        changes_only_note = failed is None and not (params or noise or reason_text)
        if values is None and not failed and (changes_only_note or not has_result):
            if params or noise or (reason_text and self.state != "cancelled"):
                raise InvalidArgument(
                    f"values: trial {self.id} is {self.state} and has no result, so `params`, `noise` and "
                    "`reason` need `values` or `failed`"
                )
            if reason_text:
                return self.withdraw(reason_text, note=note, if_version=version)
            request = self._build_request(pb.AnnotateRequest, note=_validate_note(note), if_version=version)
            return self._update_from_message(self.study.connection.call("Annotate", request))
        failed = self.state == "failed" and values is None if failed is None else bool(failed)
        if values is None:
            values = self.values if failed == (self.state == "failed") else {}
        values = key_by_objective(self.study, values, "values")
        if noise is None:
            names = values if isinstance(values, Mapping) else self.study.objective_names
            noise = {name: std for name, std in self.noise.items() if name in names}
        request = self._build_request(
            pb.TellRequest,
            correct=True,
            failed=failed,
            reason=reason_text or (self.reason if failed and self.state == "failed" and params else ""),
            note=_validate_note(note),
            if_version=version,
        )
        write_result(request, self.study, values, noise, self.gradient, params)
        return self._send_change("Tell", request)

    def annotate(
        self,
        note: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        *,
        if_version: int | None = None,
    ) -> None:
        """Replace the note, and merge `metadata` into the stored metadata."""
        request = self._build_request(
            pb.AnnotateRequest, note=_validate_note(note), if_version=_validate_version(if_version)
        )
        if note is not None and if_version is None:
            request.if_note = self.note
        write_user_params(request.metadata, metadata or {}, "metadata")
        stored = self.study.connection.call("Annotate", request)
        self.metadata = read_params(stored.metadata)
        if note is not None:
            # `version` counts this change only, because the other fields are not refreshed.
            self.version += stored.note != self.note and stored.version > self.version
            self.note = stored.note

    def revisions(self) -> list[Revision]:
        """Return every revision of this trial's result, oldest first."""
        response = self.study.connection.call("ListRevisions", self._build_request(pb.TrialRequest))
        return [
            Revision(
                read_params(revision.params),
                read_outcomes(revision),
                revision.reason,
                read_time(revision.time),
                revision.state,
            )
            for revision in response.revisions
        ]

    def refresh(self) -> None:
        self._update_from_message(
            self.study.connection.call("GetTrial", self._build_request(pb.TrialRequest))
        )

    def __enter__(self) -> Self:
        """Renew the lease, if there is one, until the trial ends or the `with` block exits."""
        lease = Lease(self.study.name, self.study.uid, self.lease or _UNLEASED_DURATION_SECONDS)
        self.study.connection.heartbeat.add_lease(self.uid, lease)
        return self

    def __exit__(self, *exc_info: object) -> None:
        """Release the trial if it has no result. A forked child does not release its parent's trials."""
        if self.state == "running":
            self.study.spool_rejected_result(self.uid)
        if sys.is_finalizing():
            return  # no RPC is possible now; the point is requeued when its lease expires
        if self.study.connection.heartbeat.remove_lease(self.uid) and self.state == "running":
            try:
                self._update_from_message(
                    self.study.connection.call(
                        "Release", self._build_change_request(), _RELEASE_TIMEOUT_SECONDS
                    )
                )
            except Error as error:
                log.warning("asktell: could not release trial %d: %s", self.id, error)

    def _build_request(self, message_type: type[Any], **fields: Any) -> Any:
        return self.study.build_request(message_type, trial=self.id, trial_uid=self.uid, **fields)

    def _build_change_request(self, reason: object = "", **fields: Any) -> Any:
        return self._build_request(
            pb.TrialChange, handout=self.handout, reason=_format_reason(reason), **fields
        )

    def _get_tell_precondition(self) -> dict[str, Any]:
        """Return the precondition fields of a `Tell` or `Fail` request.

        With a nonzero `handout`, the service itself detects a withdrawal and keeps a second worker's result.
        """
        is_withdrawn = self.state == "cancelled" and self.revision > 0
        return {"if_revision": self.revision} if is_withdrawn or not self.handout else {}

    def _resolve_base_revision(self) -> int:
        """Return the revision that a correction or withdrawal through this object may replace.

        An object that has seen no result may replace the first one, which `Study.tell` may have stored.
        """
        expected_revision = max(self.revision + self._unconfirmed_count, 1)
        if expected_revision > self.revision:
            self.study.connection.flush_spool()  # a spooled change must not arrive after this one
            self.refresh()
        return min(self.revision, expected_revision)

    def _send_change(self, method: str, request: Any) -> None:
        try:
            message = self.study.end_trial(method, request, self.params)
        except Unavailable, KeyboardInterrupt:
            self._unconfirmed_count += 1
            raise
        self._update_from_message(message)

    def _update_from_message(self, message: pb.Trial) -> None:
        fields = read_trial(message, self.study.objective_names[0])
        if message.uid == self.uid and self.handout:
            fields["handout"] = self.handout  # keep this worker's assignment, even after a reassignment
        if message.revision > self.revision:
            self._unconfirmed_count = 0
        super().__init__(**fields)

    def __hash__(self) -> int:
        return hash(self.key)  # the uid changes when a result is stored as a replicate

    def __repr__(self) -> str:
        values_text = formatting.format_named_values(self.values)
        result_text = values_text or formatting.escape_control_characters(self.reason[:80])
        prefix = f"{result_text} at " if result_text else ""
        return f"Trial {self.id} ({self.state}): {prefix}{formatting.format_named_values(self.params)}"


class BestTrial(Trial):
    """The best feasible trial observed."""

    __slots__ = ("outside",)

    def __init__(self, study: Study, response: pb.BestResponse) -> None:
        super().__init__(study, response.trial)
        self.outside = response.outside
        """Whether the point lies outside the current space, which an added or older result can."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trial) and (self.uid, self.values) == (other.uid, other.values)

    __hash__ = Trial.__hash__

    def __repr__(self) -> str:
        space_notice = "\nIt lies outside the current space." if self.outside else ""
        return super().__repr__() + space_notice + self._format_noise_warning()

    def _format_noise_warning(self) -> str:
        """Return a warning if the result is an outlier or noisy. Only `repr` makes this model query."""
        with suppress(Error):
            request = self.study.build_request(pb.RecommendRequest)
            recommendation = read_recommendation(
                self.study.connection.call("Recommend", request, _REPR_TIMEOUT_SECONDS)
            )
            if self.id in recommendation.blunders:
                return f"\nThe other results contradict this one.\nThe model recommends: {recommendation}"
            if recommendation.noise:
                return (
                    f"\nThe results look noisy (sd about {recommendation.noise:.2g}), so the best one is "
                    f"partly a lucky draw.\nThe model recommends: {recommendation}"
                )
        return ""


class AskResult(NamedTuple):
    trials: list[Trial]
    finished: str
    """The study's finish reason if `trials` is empty; an empty string if the study is only paused."""
    wait: bool
    """Whether `trials` is empty but a later ask may return some."""


def _format_reason(reason: object) -> str:
    """Convert `reason`, often an exception or a log, to text, keeping its tail if it exceeds the limit."""
    text = repr(reason) if isinstance(reason, BaseException) else str(reason)
    return text.encode(errors="replace").decode()[-limits.TEXT :]


def _validate_note(note: object) -> str | None:
    return None if note is None else validation.validate_str(note, "note")


def _validate_version(version: object) -> int | None:
    return None if version is None else validation.validate_int(version, "if_version", 0, 2**32 - 1)


def parse_trial_id(id: object) -> dict[str, Any]:
    """Return the request field that identifies the trial whose number or uid is `id`."""
    if isinstance(id, str):
        if not (len(id) == 32 and id.isascii() and id.isalnum()):
            raise InvalidArgument(f"id: expected a trial's number or uid, got {id[:80]!r}")
        return {"trial_uid": id}
    number = validation.validate_int(id, "id")
    return {"trial": min(max(number, 0), 2**32 - 1)}
