"""The stored data of a trial."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

from asktell.domain.validation import Params
from asktell.domain.wells import WELL_METADATA_KEY

State = Literal["queued", "running", "completed", "failed", "stopped", "lost", "cancelled"]
STATES: tuple[State, ...] = get_args(State)


@dataclass(slots=True, kw_only=True)
class Observation:
    """The fields of a trial that the optimizer uses: its point and its measurements."""

    id: int
    """The user-facing trial number, which starts at 1 in each study."""
    state: State
    params: Params
    """The evaluated point. It equals the suggested point unless a tell corrected it."""
    values: dict[str, float] = field(default_factory=dict)
    """The outcome values by name, exactly as reported."""
    noise: dict[str, float] = field(default_factory=dict)
    """Known noise standard deviations, by outcome."""
    gradient: dict[str, float] = field(default_factory=dict)
    """Derivatives of the first objective, by parameter."""
    source: str = ""
    """The origin of the point, such as "design", "ei", "local_ei", "restart", "fallback" or "added"."""
    cost: float | None = None
    """The cost of a finished trial, if the study has `cost` or a fidelity parameter and the cost is known."""


@dataclass(slots=True, kw_only=True)
class TrialRecord(Observation):
    uid: str
    """A random id that stays unique even after a backup is restored."""
    key: str
    """An id that is stable across reassignments of the point, so it can name a checkpoint."""
    asked: Params
    """The suggested point."""
    value: float | None = None
    """The value of the first objective, if the trial completed or was stopped."""
    reason: str = ""
    """The reason why the trial failed, or was lost or cancelled."""
    worker: str = ""
    handout: int = 0
    """The number of times that the trial has been assigned to a worker."""
    revision: int = 0
    """The number of results stored for the trial, including withdrawals."""
    version: int = 0
    """A counter that increases with each result, cancellation, and change of `params` or `note`."""
    repeat_of: int | None = None
    lease: float | None = None
    created: datetime
    started: datetime | None = None
    finished: datetime | None = None
    note: str = ""
    metadata: Params = field(default_factory=dict)

    @property
    def well(self) -> str | None:
        """The position on the plate, such as "A1", if the trial was asked for with a `plate_size`."""
        well = self.metadata.get(WELL_METADATA_KEY)
        return None if well is None else str(well)


@dataclass(frozen=True)
class Revision:
    """One entry in a trial's result history. A withdrawal has empty `values`."""

    params: Params
    values: dict[str, float]
    reason: str
    time: datetime
    state: str
    """The trial's state with this result; empty if an earlier release did not record it."""
