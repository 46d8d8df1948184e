"""The columns that describe how a trial ran. They are exported, and never imported."""

from datetime import datetime
from typing import NamedTuple

from asktell.domain.definition import Definition
from asktell.domain.records import TrialRecord


class DerivedCells(NamedTuple):
    worker: str | None
    started: datetime | None
    finished: datetime | None
    duration: float | None
    """In seconds, from the trial's last assignment to its end."""
    feasible: bool | None
    """None unless the trial is completed."""


DERIVED_FIELDS = DerivedCells._fields
FRAME_TYPES = {"started": "datetime64[us, UTC]", "finished": "datetime64[us, UTC]"}
FRAME_TYPES |= {"duration": "float64", "feasible": "boolean"}


def derive_cells(definition: Definition, trial: TrialRecord) -> DerivedCells:
    started, finished = trial.started, trial.finished
    return DerivedCells(
        trial.worker or None,
        started,
        finished,
        (finished - started).total_seconds() if started and finished else None,
        definition.is_feasible(trial.params, trial.values) if trial.state == "completed" else None,
    )
