"""Formats command output as JSON or as text tables."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import click

from asktell.domain import formatting
from asktell.domain.censored import Censored
from asktell.domain.records import TrialRecord


def to_jsonable(value: Any) -> Any:
    """Convert `value` to JSON-serializable data, with NaN, the infinities and bounds as strings."""
    if isinstance(value, Censored):
        return str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, Mapping):
        return {name: to_jsonable(item) for name, item in value.items()}
    if isinstance(value, datetime):
        return value.isoformat()
    if dataclasses.is_dataclass(value):
        return {field.name: to_jsonable(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return [to_jsonable(item) for item in value]


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return `rows` as aligned plain text. String padding keeps this fast at 100,000 rows."""
    cells = [
        ["" if cell is None else formatting.format_value(cell) for cell in row] for row in (header, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]
    return "\n".join([click.style(lines[0], bold=True), *lines[1:]])


def format_trial_table(trials: Sequence[TrialRecord]) -> str:
    outcome_names = list({name: None for trial in trials for name in trial.values})
    param_names = list({name: None for trial in trials for name in trial.params})
    return format_table(
        ["id", "state", *outcome_names, *param_names, "source", ""],
        (
            [
                trial.id,
                trial.state,
                *map(trial.values.get, outcome_names),
                *(
                    formatting.format_value(trial.params[name]) if name in trial.params else None
                    for name in param_names
                ),
                trial.source,
                trial.reason.strip().rpartition("\n")[2][:80],
            ]
            for trial in trials
        ),
    )
