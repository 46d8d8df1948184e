"""The fields of one trial in a form, and how their edits are stored."""

import dataclasses
from typing import NamedTuple

from asktell import limits
from asktell.domain import validation
from asktell.domain.definition import Definition
from asktell.domain.space import sort_topologically
from asktell.domain.validation import Params
from asktell.errors import Conflict, InvalidArgument
from asktell.trial import Trial
from asktell_server.dashboard.forms import (
    Field,
    Form,
    build_parameter_field,
    format_field_value,
    hash_name,
    normalize_text,
)


@dataclasses.dataclass
class TrialEdit:
    """The parsed values of the edited fields. Other fields are absent or None, and keep their values."""

    values: dict[str, float | None] = dataclasses.field(default_factory=dict)
    """None removes the outcome."""
    params: Params = dataclasses.field(default_factory=dict)
    is_failed: bool | None = None
    note: str | None = None
    reason: str = ""
    should_drop: bool = False
    """Withdraw the trial's result, or cancel the trial if it has none."""


class ConflictRow(NamedTuple):
    label: str
    original: str
    stored: str
    submitted: str | None


class TrialEditor:
    def __init__(self, trial: Trial, definition: Definition, form: Form) -> None:
        self.trial, self.definition, self.form = trial, definition, form
        self.conflict_rows: list[ConflictRow] | None = None
        self._build_fields()

    def _build_fields(self) -> None:
        trial, definition, uid = self.trial, self.definition, self.trial.uid
        self.has_result = trial.state in ("completed", "failed", "stopped")
        self._stored_values = {} if trial.state in ("failed", "cancelled") else trial.values
        self.outcome_fields = {
            name: Field(
                f"{uid}.value.{hash_name(name)}", name, format_field_value(self._stored_values.get(name, ""))
            )
            for name in definition.outcome_names
        }
        params = definition.migrate_params(trial.params) | trial.params
        self.parameter_fields = {
            name: build_parameter_field(f"{uid}.params", name, parameter, params)
            for name, parameter in definition.space.items()
            if name in params or parameter.when
        }
        self.failed_field = Field(f"{uid}.failed", "Failed", "on" if trial.state == "failed" else "")
        self.note_field = Field(f"{uid}.note", "Note", normalize_text(trial.note))
        self.reason_field = Field(
            f"{uid}.reason", "Reason for the change" if self.has_result else "Reason, if failed or cancelled"
        )

    def parse_edit(self, should_drop: bool = False) -> TrialEdit:
        """Parse the edited fields. Record errors in the form."""
        form, edit = self.form, TrialEdit(should_drop=should_drop)
        edit.reason = self._parse_text(self.reason_field)
        if form.is_edited(self.note_field.name):
            edit.note = self._parse_text(self.note_field)
        if should_drop:
            return edit
        is_failed = bool(form.get_text(self.failed_field.name))
        if form.is_edited(self.failed_field.name):
            edit.is_failed = is_failed
        if is_failed and edit.note and self.reason_field.name not in form.data:
            edit.reason, edit.note = edit.note, None  # the pending-trials form has one field for both
        edit.params = self._parse_params()
        has_ended = self.has_result or self.trial.state == "cancelled"
        result_fields = (self.failed_field, *self.outcome_fields.values())
        if (
            edit.params
            or (edit.reason and not has_ended)
            or any(form.is_edited(f.name) for f in result_fields)
        ):
            edit.values = self._parse_values(is_failed)
        return edit

    def _parse_text(self, field: Field) -> str:
        with self.form.capture_error(field.name):
            validation.validate_str(self.form.get_text(field.name), field.name, limits.TEXT)
        return self.form.get_text(field.name)

    def _parse_params(self) -> Params:
        """Return the edited parameters. A conditional parameter that an edit activates is required."""
        form, space = self.form, self.definition.space
        edited: Params = {}
        point = self.definition.migrate_params(self.trial.params)
        for name in sort_topologically(space):
            if (field := self.parameter_fields.get(name)) is None:
                continue
            is_edited = form.is_edited(field.name)
            with form.capture_error(field.name):
                if not space[name].is_active(point):
                    point.pop(name, None)
                    if is_edited and form.get_text(field.name):
                        raise InvalidArgument("leave this blank: its condition does not hold")
                elif is_edited or (name not in point and edited.keys() & space[name].parents):
                    point[name] = edited[name] = form.parse_parameter(field, space[name])
        return edited

    def _parse_values(self, is_failed: bool) -> dict[str, float | None]:
        form, fields = self.form, self.outcome_fields
        filled_names = [name for name, field in fields.items() if form.get_text(field.name)]
        required_names = () if filled_names else self.definition.objectives
        values: dict[str, float | None] = {}
        for name, field in fields.items():
            is_edited = form.is_edited(field.name)
            with form.capture_error(field.name):
                if is_failed:
                    if name in filled_names and is_edited:
                        raise InvalidArgument("leave this blank, or untick “Failed”")
                elif name not in filled_names and name in required_names:
                    raise InvalidArgument("enter the result, or tick “Failed”")
                elif is_edited:
                    values[name] = (
                        form.parse_number(field.name, allows_bound=True) if name in filled_names else None
                    )
        return values

    def save_edit(self, edit: TrialEdit) -> None:
        """Store `edit` if the trial is at the version that the page showed. Record errors in the form."""
        form, trial = self.form, self.trial
        with form.capture_error(trial.uid):
            version = validation.validate_int(form.parse_number(f"{trial.uid}.version"), "version", 0)
            try:
                self._send_edit(edit, version)
            except Conflict, InvalidArgument:
                trial.refresh()
                if trial.version == version:
                    raise
                self._rebase_form()
                raise Conflict("the trial has changed") from None

    def _send_edit(self, edit: TrialEdit, version: int) -> None:
        trial = self.trial
        if edit.should_drop:
            drop_trial = trial.withdraw if self.has_result else trial.cancel
            drop_trial(edit.reason, note=edit.note, if_version=version)
            return
        values = {
            name: value for name, value in (self._stored_values | edit.values).items() if value is not None
        }
        trial.edit(
            values if edit.values else None,
            failed=edit.is_failed,
            params=edit.params or None,
            note=edit.note,
            reason=edit.reason,
            if_version=version,
        )

    def _rebase_form(self) -> None:
        """Fill `conflict_rows`, and rebase the edits in the form onto the stored version."""
        form, uid = self.form, self.trial.uid
        self._build_fields()
        self.conflict_rows = []
        if (original_state := form.get_text(f"{uid}.state")) != self.trial.state:
            reason = f" ({self.trial.reason})" if self.trial.reason else ""
            self.conflict_rows.append(ConflictRow("State", original_state, self.trial.state + reason, None))
        fields = [*self.outcome_fields.values(), *self.parameter_fields.values(), self.note_field]
        for field in (field for field in fields if field.name in form.data):
            original = field.get_display_text(form.get_original(field.name))
            stored = field.get_display_text(field.text)
            submitted = field.get_display_text(form.get_text(field.name))
            if stored != original or form.is_edited(field.name):
                row = ConflictRow(field.label, original, stored, submitted if submitted != original else None)
                self.conflict_rows.append(row)
        edited_texts = {
            field.name: form.get_text(field.name)
            for field in (*fields, self.failed_field, self.reason_field)
            if form.is_edited(field.name)
        }
        form.discard_fields(uid)
        form.data |= edited_texts
