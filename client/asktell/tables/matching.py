"""Finds each row's trial by uid, id or content, and rejects a table where that is ambiguous."""

import bisect
import copy
import itertools
import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from asktell.domain.censored import get_side
from asktell.domain.definition import Definition
from asktell.domain.parameters import Levels, Range
from asktell.domain.records import TrialRecord
from asktell.domain.validation import Params
from asktell.errors import Conflict, InvalidArgument
from asktell.tables.cells import is_blank, is_rounding
from asktell.tables.rows import DISCARDED_STATES, Row
from asktell.trial import Trial

type Key = tuple[Any, ...]
type Matches = dict[int, TrialRecord]
"""Trials by row number."""

FINISHED_STATES = ("completed", "failed", "stopped")
# Relative rounding tolerances. Without an id, a slightly different value may be a replicate.
_CONTENT_TOLERANCE, _IDENTIFIED_TOLERANCE = 5e-6, 5e-4
_RANGE_TOLERANCE = 0.01  # of a parameter's range
_MAX_CANDIDATES = 100  # for one row in one lookup
_ABSENT = sentinel("_ABSENT")


def find_changed_params(definition: Definition, row: Row, trial: TrialRecord) -> Params:
    stored = definition.previous | trial.params
    return {
        name: value
        for name, value in row.params.items()
        if name not in stored
        or (value != stored[name] and not _is_rounded_param(definition, name, stored[name], value))
    }


def _is_rounded_param(definition: Definition, name: str, exact: Any, displayed: Any) -> bool:
    parameter = definition.space[name]
    if not parameter.is_numeric or type(exact) is not float:
        return False
    tolerance = _CONTENT_TOLERANCE * abs(exact)
    if isinstance(parameter, Range) and (not parameter.step or displayed not in parameter):
        span = abs(exact) * math.log(parameter.high / parameter.low) if parameter.log else None
        tolerance = max(tolerance, _RANGE_TOLERANCE * (span or parameter.high - parameter.low))
    return is_rounding(exact, displayed, tolerance)


def find_changed_values(
    values: dict[str, float], stored: dict[str, float], tolerance: float = _IDENTIFIED_TOLERANCE
) -> dict[str, float]:
    """Return the `values` that contradict `stored`. A name that `stored` lacks contradicts nothing."""
    return {
        name: value
        for name, value in values.items()
        if stored.get(name, value) != value
        and name in stored
        and not (
            get_side(value) == get_side(stored[name])
            and is_rounding(float(stored[name]), float(value), tolerance * abs(stored[name]))
        )
    }


def list_earlier_results(definition: Definition, trial: Trial) -> list[Trial]:
    """Return a copy of `trial` for each result that was corrected or withdrawn, oldest first."""
    copies = []
    for revision in trial.revisions()[:-1] if trial.revision > 1 else ():
        if revision.state != "cancelled":
            copies.append(earlier := copy.copy(trial))
            earlier.params, earlier.values = revision.params, revision.values
            is_finite = all(math.isfinite(earlier.values.get(name, 0.0)) for name in definition.objectives)
            is_completed = revision.state != "failed" and earlier.values and is_finite
            earlier.state = "completed" if is_completed else "failed"
    return copies


class Matcher:
    def __init__(self, definition: Definition, trials: Sequence[Trial]) -> None:
        self._definition, self._trials = definition, trials
        self._matches: Matches = {}
        self._row_numbers: dict[int, int] = {}  # by trial id

    def match_rows(self, rows: Sequence[Row], correct: bool, replicates: bool, check_edits: bool) -> Matches:
        """Return the trial of each row that is not new. `check_edits` also matches edited results."""
        rows = [row for row in self._match_identifiers(rows) if row.has_result]
        for row in rows:
            self._fill_empty_params(row)
        repeats = self._find_repeats(rows) if rows else {}
        if replicates and not self._is_continuation(rows, repeats):
            repeats = {}
        rows = [row for row in self._assign_all(rows, repeats) if row.state not in DISCARDED_STATES]
        if not replicates:
            rows = self._assign_all(rows, self._find_partial_results(rows, needs_overlap=True))
        # A leased trial is excluded, since its worker will tell the result.
        pending = [t for t in self._list_unmatched() if t.state in ("queued", "running") and not t.lease]
        pending.sort(key=lambda trial: trial.state == "queued")
        rows = self._assign_all(rows, self._find_by_point(rows, pending))
        if not replicates:
            rows = self._assign_all(rows, self._find_partial_results(rows, needs_overlap=False))
        if rows and check_edits and not replicates and (repeats or correct):
            self._match_edited_rows(rows, repeats, correct)
        return self._matches

    def _assign(self, row: Row, trial: TrialRecord) -> None:
        if self._row_numbers.setdefault(trial.id, row.number) != row.number:
            raise InvalidArgument(
                f"row {row.number}: trial {trial.id} already has its result in row "
                f"{self._row_numbers[trial.id]}; for a further result, leave the id and uid empty"
            )
        self._matches[row.number] = trial

    def _assign_all(self, rows: Sequence[Row], matches: Matches) -> list[Row]:
        """Return the rows that remain unmatched."""
        for row in rows:
            if row.number in matches:
                self._assign(row, matches[row.number])
        return [row for row in rows if row.number not in matches]

    def _list_unmatched(self) -> list[Trial]:
        return [trial for trial in self._trials if trial.id not in self._row_numbers]

    def _match_identifiers(self, rows: Sequence[Row]) -> list[Row]:
        """Return the rows that identify no trial of this study."""
        by_uid = {trial.uid: trial for trial in self._trials}
        by_id: dict[int | None, TrialRecord] = {trial.id: trial for trial in self._trials}
        numbered_rows = [row for row in rows if row.id is not None and not row.uid]
        # The `id` column may contain the user's row numbers instead of trial ids.
        has_trial_ids = any(
            row.id in by_id and by_id[row.id].source != "added" and row.uid in ("", by_id[row.id].uid)
            for row in rows
        ) or all(
            row.id in by_id and not find_changed_params(self._definition, row, by_id[row.id])
            for row in numbered_rows
        )
        matches: Matches = {}
        for row in rows:
            if trial := by_uid.get(row.uid):
                if row.id not in (None, trial.id):
                    raise InvalidArgument(
                        f"row {row.number}, column 'id': its uid is that of trial {trial.id}"
                    )
                matches[row.number] = trial
            elif re.fullmatch("[0-9a-f]{32}", row.uid) and row.state not in (*FINISHED_STATES, "cancelled"):
                raise InvalidArgument(
                    f"row {row.number}, column 'uid': is no trial of this study; import the table into the "
                    "study that it was asked from, or set the row's state to 'completed' to copy the result"
                )
        for row in numbered_rows:
            if has_trial_ids or (row.has_result and not row.params):
                matches[row.number] = self._check_id(row, by_id.get(row.id))
        return self._assign_all(rows, matches)

    def _check_id(self, row: Row, trial: TrialRecord | None) -> TrialRecord:
        if trial is None:
            problem = f"the study has no trial {row.id}; for a new result, leave the id empty"
        elif len(find_changed_params(self._definition, row, trial)) <= (1 if len(row.params) > 1 else 0):
            return trial
        else:
            problem = f"trial {trial.id} has other parameters; if it was run with these, add its uid"
        raise InvalidArgument(
            f"row {row.number}, column 'id': {problem}. If the ids are your own, use --ignore id"
        )

    def _fill_empty_params(self, row: Row) -> None:
        """Fill an empty cell with an added parameter's `previous` value, or a choice's blank label."""
        definition = self._definition
        if len(row.params) < len(definition.space):
            row.params = (
                definition.migrate_params(self._blank_labels | definition.previous | row.params) | row.params
            )

    @cached_property
    def _blank_labels(self) -> Params:
        space = self._definition.space
        blanks = {
            name: list(filter(is_blank, p.values)) for name, p in space.items() if isinstance(p, Levels)
        }
        return {name: labels[0] for name, labels in blanks.items() if len(labels) == 1}

    def _get_point_key(self, item: Row | TrialRecord) -> Key:
        params, previous = item.params, self._definition.previous
        return tuple([params.get(name, previous.get(name, _ABSENT)) for name in self._definition.space])

    def _get_result_key(self, item: Row | TrialRecord) -> Key:
        is_failed = item.is_failed if isinstance(item, Row) else item.state == "failed"
        return (
            *self._get_point_key(item),
            "failed" if is_failed else item.values.get(self._definition.objective),
        )

    def _find_repeats(self, rows: Sequence[Row]) -> Matches:
        """Match rows to trials that have or had the same result, preferring unrevised trials."""
        trials = sorted(self._list_unmatched(), key=lambda trial: trial.revision > 1)
        candidates = [trial for trial in trials if trial.state in FINISHED_STATES]
        candidates += [*list_earlier_results(self._definition, trial) for trial in trials]
        matches = _find_matches(
            rows,
            candidates,
            self._get_result_key,
            lambda row, trial: not find_changed_values(row.values, trial.values, _CONTENT_TOLERANCE),
        )
        current = {trial.id: trial for trial in trials}
        return {number: current[trial.id] for number, trial in matches.items()}

    def _find_partial_results(self, rows: Sequence[Row], needs_overlap: bool) -> Matches:
        """Match rows to results at their points that have other outcomes, and agree on the shared ones."""

        def is_compatible(row: Row, trial: TrialRecord) -> bool:
            return (
                not row.is_failed
                and needs_overlap == bool(row.values.keys() & trial.values.keys())
                and not find_changed_values(row.values, trial.values, _CONTENT_TOLERANCE)
            )

        completed = [trial for trial in self._list_unmatched() if trial.state == "completed"]
        objective = self._definition.objective
        if all(objective in trial.values for trial in completed) and all(
            objective in row.values or row.is_failed for row in rows
        ):
            return {}  # `_find_repeats` has compared these
        return _find_matches(rows, completed, self._get_point_key, is_compatible)

    def _find_by_point(self, rows: Sequence[Row], trials: Iterable[TrialRecord]) -> Matches:
        return _find_matches(rows, trials, self._get_point_key, lambda row, trial: True)

    def _list_omitted(self, repeats: Matches) -> list[Trial]:
        """Return the results that the table lacks, of the imports that it repeats in part."""
        repeated_ids = {trial.id for trial in repeats.values()}
        import_times = {trial.created for trial in repeats.values() if trial.source == "added"}
        return [
            trial
            for trial in self._list_unmatched()
            if trial.created in import_times and trial.id not in repeated_ids and trial.state != "cancelled"
        ]

    def _is_continuation(self, rows: Sequence[Row], repeats: Matches) -> bool:
        """Return whether a table of replicates is an earlier one with rows appended; raise if ambiguous."""
        for row in rows:
            trial = repeats.get(row.number)
            if trial and trial.revision > 1 and self._get_result_key(row) != self._get_result_key(trial):
                raise Conflict(
                    f"row {row.number}: repeats a corrected or withdrawn result of trial {trial.id}; "
                    "delete the row, or store a repeated measurement with `asktell add`"
                )
        omitted_count = len(self._list_omitted(repeats))
        if len(repeats) <= max(omitted_count, 1):
            return False
        if omitted_count or len(repeats) == len(rows):
            raise Conflict(
                f"row {min(repeats)}: this and {len(repeats) - 1:,} more rows repeat an earlier import; "
                "import this table without --replicates, or store repeated measurements with `asktell add`"
            )
        return True

    def _match_edited_rows(self, rows: Sequence[Row], repeats: Matches, correct: bool) -> None:
        """Match each row to the only result at its point that the table lacks; raise if ambiguous."""
        finished = [trial for trial in self._list_unmatched() if trial.state in FINISHED_STATES]
        withdrawn = [
            trial for trial in self._list_unmatched() if trial.state == "cancelled" and trial.revision
        ]
        omitted = {trial.id: trial for trial in self._list_omitted(repeats)}
        by_point = _RoundedIndex(finished + (withdrawn if correct else []), self._get_point_key)
        candidates = {row.number: list(by_point.find_trials(self._get_point_key(row))) for row in rows}
        row_counts = Counter(trial.id for trials in candidates.values() for trial in trials)
        for row in rows:
            if trials := candidates[row.number]:
                trials = [trial for trial in trials if trial.id in omitted] or trials
                if len(trials) > 1 or row_counts[trials[0].id] > 1:
                    raise _make_ambiguity_error(row, trials[0])
                self._assign(row, trials[0])
        # Any other row may have edited parameters: those of an omitted result, or one with its value.
        objective = self._definition.objective
        unmatched = [
            trial for trial in finished if trial.id not in self._row_numbers and trial.source == "added"
        ]
        by_value = {trial.value: trial for trial in unmatched if trial.value is not None}
        first_omitted = next((trial for trial in unmatched if trial.id in omitted), None)
        for row in rows:
            trial = by_value.get(row.values.get(objective, math.nan), first_omitted)
            if trial and row.number not in self._matches:
                raise _make_ambiguity_error(row, trial)


def _make_ambiguity_error(row: Row, trial: TrialRecord) -> Conflict:
    return Conflict(
        f"row {row.number}: may be a new result or an edit of trial {trial.id}, which the table lacks; "
        "to edit results, export the study and import that table with --correct; "
        "to add results, import only the new rows, with --replicates"
    )


def _find_matches(
    rows: Sequence[Row],
    trials: Iterable[TrialRecord],
    get_key: Callable[[Row | TrialRecord], Key],
    is_compatible: Callable[[Row, TrialRecord], bool],
) -> Matches:
    """Match rows to distinct trials with the same key: exact keys first, then rounded ones."""
    index = _RoundedIndex(trials if rows else (), get_key)
    matches: Matches = {}
    matched_ids = set()
    for allow_rounding in (False, True) if index.queues else ():
        for row in rows:
            for trial in index.find_trials(get_key(row), allow_rounding):
                if trial.id not in matched_ids and is_compatible(row, trial):
                    index.remove_trial(trial)
                    matches[row.number] = trial
                    matched_ids.add(trial.id)
                    break
        rows = [row for row in rows if row.number not in matches]
    return matches


class _RoundedIndex:
    """Trials by key, with lookup by a key whose floats a spreadsheet has rounded."""

    def __init__(self, trials: Iterable[TrialRecord], get_key: Callable[[TrialRecord], Key]) -> None:
        self._get_key = get_key
        self.queues: dict[Key, deque[TrialRecord]] = defaultdict(deque)
        for trial in trials:
            self.queues[get_key(trial)].append(trial)

    def find_trials(self, key: Key, allow_rounding: bool = True) -> Iterator[TrialRecord]:
        keys = self._find_unrounded_keys(key) if allow_rounding and self.queues else [key]
        return itertools.islice((*self.queues.get(exact, ()) for exact in keys), _MAX_CANDIDATES)

    def remove_trial(self, trial: TrialRecord) -> None:
        queue = self.queues[self._get_key(trial)]
        del queue[next(index for index, other in enumerate(queue) if other is trial)]

    @cached_property
    def _sorted_floats(self) -> list[list[float]]:
        return [sorted({v for v in column if type(v) is float}) for column in zip(*self.queues, strict=True)]

    def _find_unrounded_keys(self, key: Key) -> Iterable[Key]:
        options = []
        for displayed, floats in zip(key, self._sorted_floats, strict=True):
            if type(displayed) is not float or not floats:
                options.append([displayed])
                continue
            tolerance = _CONTENT_TOLERANCE * abs(displayed)
            start = bisect.bisect_left(floats, displayed - tolerance)
            stop = min(bisect.bisect_right(floats, displayed + tolerance), start + _MAX_CANDIDATES)
            options.append(
                [exact for exact in floats[start:stop] if is_rounding(exact, displayed, tolerance)]
            )
            if not options[-1]:
                return ()
        return itertools.islice(itertools.product(*options), _MAX_CANDIDATES)
