"""The unit of work on one study. All trial changes go through it, which keeps the study's counts correct."""

import math
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, Protocol

from sqlalchemy import Connection

from asktell.domain import validation
from asktell.domain.definition import Definition
from asktell.domain.records import State
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument, NotFound
from asktell_server.service import termination
from asktell_server.service.definition_cache import DefinitionCache
from asktell_server.store import studies, trials
from asktell_server.store.rows import ResultRow, StudyRow, TrialRow, generate_uid

_EVALUATED_STATES = ("completed", "failed", "stopped")
_get_scoring_settings = attrgetter(
    "constraints", "previous", "space", "cost", "outcome_names", "match", "outcome_ranges"
)


class TrialReference(Protocol):
    trial: int
    trial_uid: str


def load_trial(db: Connection, study: StudyRow, request: TrialReference) -> TrialRow:
    """Return the trial named in `request`. Raise `NotFound` if it is missing or `trial_uid` differs."""
    if not request.trial and not request.trial_uid:
        raise NotFound(f"trial: the study {study.name!r} has no trial 0; ids start at 1")
    if not request.trial_uid.isprintable():
        raise InvalidArgument("trial_uid: is not the uid of a trial")
    return _check_trial_identity(
        trials.find_trial(db, study, request.trial, request.trial_uid), study, request
    )


def _check_trial_identity(trial: TrialRow | None, study: StudyRow, request: TrialReference) -> TrialRow:
    if trial is None:
        raise NotFound(
            f"trial: the study {study.name!r} has no trial {request.trial or request.trial_uid[:40]}"
        )
    if request.trial_uid not in ("", trial.uid):
        raise NotFound(
            f"trial: {request.trial} of {study.name!r} is now another trial; was a backup restored?"
        )
    return trial


class StudyTransaction:
    def __init__(self, db: Connection, study: StudyRow, definitions: DefinitionCache) -> None:
        self.db, self.study, self.now = db, study, study.now
        self.initial_study = study.copy()
        """The row as it was when the transaction began."""
        self.definition = definitions.get_definition(db, study)
        self.pending_events: list[tuple[str, TrialRow]] = []
        self.has_new_results = False
        self.is_rolled_back = False
        self._definitions = definitions
        self._change_number = study.change_number + 1
        self._flushed_trial_count = study.trial_count
        self._identity_map: dict[int, TrialRow] = {}
        self._dirty_trials: dict[int, TrialRow] = {}
        self._new_results: list[tuple[int, int, ResultRow]] = []

    @property
    def remaining_budget(self) -> float:
        return termination.get_remaining_budget(self.study, self.definition)

    def get_trial(self, request: TrialReference) -> TrialRow:
        if request.trial in self._identity_map:
            return _check_trial_identity(self._identity_map[request.trial], self.study, request)
        return next(self.track_rows([load_trial(self.db, self.study, request)]))

    def track_rows(self, rows: Iterable[TrialRow]) -> Iterator[TrialRow]:
        """Add `rows` to the identity map lazily, and yield this transaction's instance of each."""
        return (self._identity_map.setdefault(row.number, row) for row in rows)

    def list_repeats(self, trial: TrialRow) -> list[TrialRow]:
        """Return the later trials with the same `key` and fidelity as `trial`."""
        self.flush()
        rows = self.track_rows(trials.list_repeats(self.db, self.study, trial.key))
        names = self.definition.highest_fidelity
        return [
            row
            for row in rows
            if row.number > trial.number
            and all(row.asked_params.get(name) == trial.asked_params.get(name) for name in names)
        ]

    def create_trial(self, params: Params, source: str, uid: str = "", **fields: Any) -> TrialRow:
        """Create a trial in the state "queued". Its `key` defaults to its uid."""
        self.study.trial_count += 1
        self.study.queued_count += 1
        uid = uid or generate_uid()
        key = fields.pop("key", uid)
        trial = TrialRow(self.study.trial_count, uid, key, "queued", source, params, self.now, **fields)
        self._identity_map[trial.number] = trial
        return self.save_trial(trial)

    def create_repeat(self, trial: TrialRow) -> TrialRow:
        return self.create_trial(
            trial.asked_params,
            trial.source,
            key=trial.key,
            repeat_of=trial.number,
            failed_attempt_count=trial.failed_attempt_count,
            is_requeued=True,
        )

    def set_state(
        self, trial: TrialRow, state: State, is_charged: bool = False, reason: str = ""
    ) -> TrialRow:
        """Set the state of `trial`, end its lease, and update the study's counts and spent budget."""
        self.study.add_to_state_count(trial.state, -1)
        self.study.add_to_state_count(state, 1)
        self.study.spent_budget += is_charged - trial.is_charged
        trial.version += state == "cancelled"
        trial.reason = validation.validate_str(reason, "reason") if reason else None
        trial.state, trial.is_charged = state, is_charged
        trial.expires_at, trial.is_in_grace_period = None, False
        trial.finished_at = None if state in ("queued", "running") else trial.finished_at or self.now
        trial.score, trial.cost = self._compute_score(trial), self._compute_cost(trial)
        self.has_new_results |= state in _EVALUATED_STATES
        return self.save_trial(trial)

    def append_result(self, trial: TrialRow, result: ResultRow) -> None:
        """Add `result` as the next revision of `trial`. The caller must then call `set_state`."""
        trial.revision += 1
        trial.version += 1
        trial.result = result
        self._new_results.append((trial.number, trial.revision, result))

    def set_note(self, trial: TrialRow, note: str | None) -> TrialRow:
        """Replace the note, unless `note` is None."""
        if note is not None and note != (trial.note or ""):
            trial.note = validation.validate_str(note, "note")
            trial.version += 1
            self.save_trial(trial)
        return trial

    def save_trial(self, trial: TrialRow) -> TrialRow:
        """Mark `trial` as modified, so that the next `flush` writes it."""
        self.mark_study_changed()
        trial.change_number = self._change_number
        self._dirty_trials[trial.number] = trial
        return trial

    def mark_study_changed(self) -> None:
        self.study.change_number, self.study.changed_at = self._change_number, self.now

    def log_on_commit(self, event: str, trial: TrialRow) -> None:
        self.pending_events.append((event, trial))

    def set_definition(self, definition: Definition) -> None:
        """Store `definition` as the next version, and recompute the scores and costs that may change."""
        old_definition, self.definition = self.definition, definition
        self._definitions.save_definition(self.db, self.study, definition)
        self.study.finish_reason = ""
        self.mark_study_changed()
        if _get_scoring_settings(old_definition) != _get_scoring_settings(definition):
            for trial in trials.list_trials(self.db, self.study, states=_EVALUATED_STATES):
                score, cost = self._compute_score(trial), self._compute_cost(trial)
                if (score, cost) != (trial.score, trial.cost):
                    trial.score, trial.cost = score, cost
                    self.save_trial(trial)

    def _compute_score(self, trial: TrialRow) -> float | None:
        objective, *other_objectives = self.definition.objectives
        if trial.state != "completed" or other_objectives or objective not in trial.outcomes:
            return None
        is_feasible = self.definition.is_feasible(trial.params, trial.outcomes)
        is_eligible = is_feasible and self.definition.is_highest_fidelity(trial.params)
        score = self.definition.compute_score(objective, trial.outcomes[objective])
        return score if is_eligible and math.isfinite(score) else None

    def _compute_cost(self, trial: TrialRow) -> float | None:
        if trial.state not in _EVALUATED_STATES:
            return None
        seconds = trial.started_at and trial.finished_at and trial.finished_at - trial.started_at
        return self.definition.compute_cost(trial.params, trial.outcomes, seconds)

    def flush(self) -> None:
        """Write the modified trials and new results, so that this transaction's queries see them."""
        rows = self._dirty_trials.values()
        if existing_rows := [row for row in rows if row.number <= self._flushed_trial_count]:
            trials.update_trials(self.db, self.study, existing_rows)
        if new_rows := [row for row in rows if row.number > self._flushed_trial_count]:
            trials.insert_trials(self.db, self.study, new_rows)
        if self._new_results:
            trials.insert_results(self.db, self.study, self._new_results)
        trials.analyze_if_doubled(self.db, self._flushed_trial_count, self.study.trial_count)
        self._flushed_trial_count, self._dirty_trials, self._new_results = self.study.trial_count, {}, []

    def prepare_commit(self) -> None:
        """Flush, and write the study's row if it was modified."""
        self.flush()
        if vars(self.study) != vars(self.initial_study):
            studies.update_study(self.db, self.study)

    def rollback(self) -> None:
        """Discard all changes and pending events. The transaction must not be used afterward."""
        self.db.rollback()
        self.is_rolled_back = True
