"""The columns of the trial table: cell formatting and sorting."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from asktell.domain import formatting
from asktell.domain.definition import Definition
from asktell.domain.records import TrialRecord
from asktell.domain.results import list_extra_metrics

_MAX_METRIC_COLUMNS = 20
_MISSING = sentinel("_MISSING")  # None is a valid value of a Choice


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    get_value: Callable[[TrialRecord], Any]
    css_class: str = "text"
    get_sort_key: Callable[[Any], float] | None = None

    def format_cell(self, trial: TrialRecord) -> str:
        value = self.get_value(trial)
        if isinstance(value, timedelta):
            return formatting.format_duration(value)
        return "" if value is _MISSING else formatting.format_value(value)

    def sort_trials(self, trials: Iterable[TrialRecord], is_descending: bool) -> list[TrialRecord]:
        """Sort `trials` by this column. Missing and NaN values are last in both directions."""
        keyed_trials, trials_without_value = [], []
        for trial in trials:
            value = self.get_value(trial)
            if value is _MISSING or value != value:
                trials_without_value.append(trial)
            else:
                value = self.get_sort_key(value) if self.get_sort_key else value
                is_numeric = isinstance(value, int | float | timedelta)
                keyed_trials.append(((0, value) if is_numeric else (1, str(value).casefold()), trial))
        keyed_trials.sort(key=lambda pair: pair[0], reverse=is_descending)
        return [trial for _, trial in keyed_trials] + trials_without_value


def _format_comment(trial: TrialRecord) -> object:
    """Join the note and the last line of the reason, which in a traceback is the exception message."""
    parts = trial.reason.strip().rpartition("\n")[2], " ".join(trial.note.split())
    return " · ".join(part[:160] + "…" * (len(part) > 160) for part in parts if part) or _MISSING


def build_columns(definition: Definition, now: datetime, trials: Iterable[TrialRecord]) -> list[Column]:
    def get_duration(trial: TrialRecord) -> object:
        end = now if trial.state == "running" else trial.finished
        return end - trial.started if trial.started and end else _MISSING

    def build_outcome_column(name: str) -> Column:
        return Column(
            f"outcome.{name}",
            name,
            lambda trial: trial.values.get(name, _MISSING),
            "number outcome",
            (lambda value: -definition.compute_score(name, value)) if name in definition.match else None,
        )

    def build_parameter_column(name: str) -> Column:
        css_class = "number" if definition.space[name].is_numeric else "text"
        return Column(f"parameter.{name}", name, lambda trial: trial.params.get(name, _MISSING), css_class)

    return [
        Column("id", "Trial", lambda trial: trial.id, "id"),
        Column("state", "State", lambda trial: trial.state, "state"),
        *map(build_outcome_column, definition.outcome_names),
        *map(build_parameter_column, definition.space),
        *map(build_outcome_column, list_extra_metrics(definition, trials)[:_MAX_METRIC_COLUMNS]),
        Column("worker", "Worker", lambda trial: trial.worker or _MISSING),
        Column("duration", "Time", get_duration, "number"),
        Column("comment", "Reason or note", _format_comment, "comment"),
    ]
