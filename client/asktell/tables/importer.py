"""Stores the differences between a table and its study in one transaction."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from asktell.domain import formatting
from asktell.domain.records import TrialRecord
from asktell.errors import Conflict, InvalidArgument, NotFound
from asktell.serialization import pb
from asktell.serialization.scalars import write_params
from asktell.serialization.trials import write_outcomes
from asktell.tables.cells import format_location, is_rounding, normalize_text
from asktell.tables.columns import Layout
from asktell.tables.matching import (
    FINISHED_STATES,
    Matcher,
    find_changed_params,
    find_changed_values,
    list_earlier_results,
)
from asktell.tables.readers import read_table
from asktell.tables.rows import DISCARDED_STATES, Row, RowParser

if TYPE_CHECKING:
    from asktell.study import Study

_MAX_ATTEMPTS = 100
_NOISE_TOLERANCE = 1e-3  # relative rounding of a standard deviation


class ImportOptions(TypedDict, total=False):
    correct: bool
    """Allows rows to replace results. The earlier ones stay in the trial's history."""
    replicates: bool
    """Rows without an id are new measurements, even if they equal stored results."""
    ignore: Collection[str]
    """Columns to exclude."""
    sheet: str | None
    decimal: str | None
    """The decimal mark, for a table in which it is ambiguous."""


@dataclass(repr=False)
class ImportSummary:
    """Row counts by effect."""

    added: int = 0
    told: int = 0
    """Rows that finished a pending trial."""
    updated: int = 0
    """Rows that corrected a result, or added an outcome or a note to it."""
    unchanged: int = 0
    blank: int = 0
    ignored: list[str] = field(default_factory=list)
    """The titles of the columns that were not read."""

    def __repr__(self) -> str:
        counts = {"added": self.added, "told": self.told, "updated": self.updated}
        counts |= {"already stored": self.unchanged, "without a result": self.blank}
        rows = ", ".join(f"{count:,} {effect}" for effect, count in counts.items() if count) or "none"
        ignored = (
            f" Ignored columns: {formatting.escape_control_characters(', '.join(self.ignored))}."
            if self.ignored
            else ""
        )
        return f"Rows: {rows}.{ignored}"


def import_table(study: Study, source: Any, **options: Unpack[ImportOptions]) -> ImportSummary:
    if unknown := options.keys() - ImportOptions.__optional_keys__:
        raise InvalidArgument(f"{min(unknown)}: is not an option of an import")
    return _run_import(study, source, options, is_append_only=False)


def add_new_rows(study: Study, source: Any) -> ImportSummary:
    """Import from an append-only `source`, keeping the corrections and notes made in the study.

    Unlike in a user's table, a new row with the state "stopped" is added, as a stopped trial.
    """
    return _run_import(study, source, {}, is_append_only=True)


def _run_import(study: Study, source: Any, options: ImportOptions, is_append_only: bool) -> ImportSummary:
    study.connection.flush_spool()
    plan, last_change = None, 0
    for _ in range(_MAX_ATTEMPTS):
        status = study.status()
        # New asks leave the plan valid; the results of a concurrent import do not.
        if plan is None or any(trial.source == "added" for trial in study.trials(since=last_change)):
            plan = ImportPlan(study, source, options, is_append_only)
        last_change, trial_count = status.change, sum(status.counts.values())
        if plan.store_results(trial_count):
            return plan.summary
    raise Conflict(f"the study keeps growing past {trial_count} trials; pause it, and import again")


class ImportPlan:
    """The effect that importing `source` would have. Nothing is stored until `store_results`."""

    def __init__(
        self, study: Study, source: Any, options: ImportOptions, is_append_only: bool = False
    ) -> None:
        self._study, self._is_append_only = study, is_append_only
        self._allows_corrections = options.get("correct", False)
        self._definition = study.read_definition()
        layout = Layout(self._definition)
        table = read_table(source, layout.score_header, options.get("sheet"))
        ignore = options.get("ignore", ())
        ignore = [ignore] if isinstance(ignore, str) else ignore
        indexes, ignored_titles = layout.locate_columns(table.header, ignore)
        trials = study.trials()
        self._trials_by_id = {trial.id: trial for trial in trials}
        rows = list(RowParser(table, layout, indexes, trials, options.get("decimal"), ignore).parse_rows())
        matches = Matcher(self._definition, trials).match_rows(
            rows, self._allows_corrections, options.get("replicates", False), check_edits=not is_append_only
        )
        self.summary = ImportSummary(blank=len(table.rows) - len(rows), ignored=ignored_titles)
        self._request = study.build_request(pb.AddResultsRequest)
        self.changes: list[tuple[Row, TrialRecord | None]] = []
        """The row of each result in the request, and the trial that it changes, if any."""
        for row in rows:
            self._plan_row(row, matches.get(row.number))

    def compute_digest(self) -> str:
        """Return a hash that differs if the plan does, or if the study has gained added results."""
        added_count = sum(trial.source == "added" for trial in self._trials_by_id.values())
        digest = hashlib.sha256(str(added_count).encode())
        for result in self._request.results:
            digest.update(result.SerializeToString(deterministic=True))
        return digest.hexdigest()

    def store_results(self, trial_count: int) -> bool:
        """Return False, and store nothing, if the study no longer has `trial_count` trials."""
        if self.summary.added:
            self._request.if_size = trial_count
        self._request.ClearField("request_id")
        try:
            # Not through the spool: the table still exists, and an abandoned import must have no effect.
            if self.changes:
                self._study.connection.call("AddResults", self._request)
        except (InvalidArgument, Conflict, NotFound) as error:
            if isinstance(error, Conflict) and "has gained trials" in str(error):
                return False
            raise type(error)(self._locate_error(str(error))) from None
        return True

    def _locate_error(self, message: str) -> str:
        """Replace the request field in the service's `message` with the table's row and column."""
        match = re.fullmatch(r"results\[(\d+)\]: (.*)", message, re.S)
        if not match and len(self.changes) > 1:
            return message
        number = self.changes[int(match[1]) if match else 0][0].number
        message = match[2] if match else message
        columns = {f"params.{name}:": name for name in self._definition.space}
        columns |= {f"noise.{name}:": f"{name} noise" for name in self._definition.outcome_names}
        for prefix, column in columns.items():
            if message.startswith(prefix):
                return f"{format_location(number, column)}:{message.removeprefix(prefix)}"
        return f"row {number}: {message}"

    def _plan_row(self, row: Row, trial: TrialRecord | None) -> None:
        definition = self._definition
        if not self._is_append_only:  # otherwise the state may have been changed in the study
            _check_state(row, trial)
        is_new_stop = self._is_append_only and trial is None and row.state == "stopped"
        if not row.has_result or (trial is None and row.state in DISCARDED_STATES and not is_new_stop):
            self.summary.blank += 1
        elif trial and (trial.state in FINISHED_STATES or trial.revision):
            if self._is_append_only or not self._plan_update(row, trial):
                self.summary.unchanged += 1
            else:
                self.summary.updated += 1
        elif trial is None:
            self.summary.added += 1
            self._append_result(row, stopped=is_new_stop)
        else:
            self.summary.told += 1
            row.params = find_changed_params(definition, row, trial)
            row.note = self._get_new_note(row, trial)
            self._append_result(row, trial=trial.id, trial_uid=trial.uid, if_version=trial.version)

    def _plan_update(self, row: Row, trial: TrialRecord) -> bool:
        """Return whether `row` changes `trial`, which has a result or had one withdrawn."""
        objectives, is_withdrawn = self._definition.objectives, trial.state == "cancelled"
        changed_names = self._list_changes(row, trial)
        is_current = row.version == trial.version
        if changed_names and not is_current:
            earlier_results = list_earlier_results(self._definition, self._trials_by_id[trial.id])
            if any(not self._list_changes(row, earlier) for earlier in earlier_results):
                if is_withdrawn:
                    return False
                raise Conflict(
                    f"{_describe_change(row, trial, changed_names[0])} since a correction; "
                    "update the row, or export the study again"
                )
        params = find_changed_params(self._definition, row, trial)
        noise = {
            name: value
            for name, value in row.noise.items()
            if not row.is_failed
            and not is_rounding(trial.noise.get(name, -1.0), value, _NOISE_TOLERANCE * value)
        }
        descriptions = [_describe_change(row, trial, name) for name in changed_names] + [
            f"{format_location(row.number, f'{name} noise')}: "
            f"differs from the {trial.noise[name]} that trial {trial.id} has"
            for name in noise.keys() & trial.noise.keys()
        ]
        if descriptions and not self._allows_corrections:
            alternative = "" if row.uid else ", or import only the new rows, with --replicates"
            raise Conflict(f"{descriptions[0]}; use --correct to replace it{alternative}")
        values = find_changed_values(row.values, trial.values)
        values |= {name: value for name, value in row.values.items() if name not in trial.values}
        row.note = self._get_new_note(row, trial)
        changes_result = bool(changed_names or values or noise)
        if not (changes_result or row.note):
            return False
        if row.is_failed != (trial.state == "failed"):
            values = {
                name: value for name, value in trial.values.items() if name not in objectives
            } | row.values
        else:
            values = trial.values | values
        row.params, row.values, row.noise = params, values, trial.noise | noise
        reason = (row.reason or trial.reason) if row.is_failed else "imported from a table"
        row.reason = reason if changes_result else ""
        self._append_result(
            row,
            trial=trial.id,
            trial_uid=trial.uid,
            correct=True,
            gradient={} if params else trial.gradient,
            # A row from `ask -o` has version 0 even after its own import, so that version is no precondition.
            if_version=(row.version if descriptions else None) or trial.version,
        )
        return True

    def _list_changes(self, row: Row, trial: TrialRecord) -> list[str]:
        """Return the names of the outcomes and parameters in which `row` contradicts `trial`."""
        changes_state = trial.state == "cancelled" or row.is_failed != (trial.state == "failed")
        return [
            *([self._definition.objective] if changes_state else []),
            *find_changed_values(row.values, trial.values),
            *find_changed_params(self._definition, row, trial),
        ]

    def _get_new_note(self, row: Row, trial: TrialRecord) -> str:
        """Return the note to store, or "". Notes have no history, so a stale row must not replace one."""
        note, stored = normalize_text(row.note), normalize_text(trial.note)
        is_current = row.version == trial.version
        if note in ("", stored) or (stored.startswith(note) and not is_current):
            return ""
        is_first_note = trial.version <= trial.revision + 1  # so the row cannot have an outdated one
        if note.startswith(stored) or is_current or (self._allows_corrections and is_first_note):
            return row.note
        alternative = "use --correct" if is_first_note else "export the study again"
        raise Conflict(
            f"{format_location(row.number, 'note')}: "
            f"would replace trial {trial.id}'s note {trial.note!r:.200}; "
            f"start the cell with that text, empty it, or {alternative}"
        )

    def _append_result(self, row: Row, **fields: Any) -> None:
        self.changes.append((row, self._trials_by_id.get(fields.get("trial", 0))))
        try:
            result = self._request.results.add(**fields)
            write_outcomes(result, row.values)
            write_params(result.params, row.params)
            if row.noise:
                result.noises.update(row.noise)
            if row.is_failed or "correct" in fields:
                result.failed, result.reason = row.is_failed, row.reason
            if row.note:
                result.note = row.note
        except UnicodeError:
            raise InvalidArgument(f"row {row.number}: contains text that is not valid Unicode") from None


def _check_state(row: Row, trial: TrialRecord | None) -> None:
    """Raise if the row's state contradicts its result, unless the state is left over from an export."""
    if trial and row.state == trial.state:
        return
    if row.state == "failed" and not row.is_failed and not (trial and trial.revision > 1):
        problem = "the row has a result; empty one of the two"
    elif row.state in DISCARDED_STATES and trial and trial.state != "cancelled":
        problem = f"trial {trial.id} is {trial.state}; use `asktell cancel` or `asktell withdraw`"
    elif row.state in ("queued", "running", "lost") and not trial:
        problem = "the row has a result and matches no trial; if the result is final, empty the cell"
    else:
        return
    raise InvalidArgument(f"{format_location(row.number, 'state')}: says {row.state!r}, but {problem}")


def _describe_change(row: Row, trial: TrialRecord, name: str) -> str:
    new_value = (row.params | row.values).get(name, "failed")
    stored = (trial.params | trial.values).get(
        name, "withdrawal" if trial.state == "cancelled" else "failure"
    )
    location = format_location(row.number, name)
    return f"{location}: {new_value!r} differs from the {stored!r} that trial {trial.id} has"
