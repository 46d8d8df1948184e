"""Dataclasses for table rows. Field names are the column keys in `schema`; times are Unix timestamps."""

import secrets
from dataclasses import dataclass, field

from asktell.domain.records import State
from asktell.domain.validation import Params


def generate_uid() -> str:
    return secrets.token_hex(16)


@dataclass
class StudyRow:
    name: str
    created_at: float
    changed_at: float
    id: int = 0
    uid: str = field(default_factory=generate_uid)
    definition_version: int = 0
    definition_digest: str = ""
    """The cache key of the definition. Unlike `definition_version`, it stays unique after a restore."""
    change_number: int = 0
    """Incremented by each commit that modifies the study, and copied to the trials that it modifies."""
    trial_count: int = 0
    ask_count: int = 0
    """The number of commits that have stored new suggestions."""
    optimizer_state: bytes = b""
    spent_budget: int = 0
    queued_count: int = 0
    running_count: int = 0
    completed_count: int = 0
    failed_count: int = 0
    stopped_count: int = 0
    lost_count: int = 0
    cancelled_count: int = 0
    is_paused: bool = False
    finish_reason: str = ""
    """The reason why the optimizer returned no suggestion at the last ask."""
    suggestion_lock_owner: str = ""
    """The uid of the only service that may store suggestions until `suggestion_lock_expires_at`."""
    suggestion_lock_expires_at: float = 0.0
    now: float = 0.0
    """The database time at which the row was read. It is not a column."""

    def copy(self) -> StudyRow:
        return StudyRow(*vars(self).values())  # much faster than `copy.copy`

    def get_state_count(self, state: State) -> int:
        return int(getattr(self, f"{state}_count"))

    def add_to_state_count(self, state: State, increment: int) -> None:
        setattr(self, f"{state}_count", self.get_state_count(state) + increment)


@dataclass(slots=True)
class ResultRow:
    outcomes: dict[str, float]
    params: Params | None
    """The evaluated parameters, or None if they equal the trial's `asked_params`."""
    noise: dict[str, float] | None
    gradient: dict[str, float] | None
    reason: str | None
    handout: int
    created_at: float
    state: State | None
    """The state that this result gave the trial. None in rows from schema 0001."""


@dataclass(slots=True)
class TrialRow:
    number: int
    uid: str
    key: str
    state: State
    source: str
    asked_params: Params
    created_at: float
    change_number: int = 0
    is_charged: bool = False
    """Whether the trial counts toward the budget."""
    is_requeued: bool = False
    """Whether its point has been assigned before, which gives it priority over enqueued points."""
    handout: int = 0
    """The sequence number of the latest assignment to a worker, or 0 before the first."""
    failed_attempt_count: int = 0
    """The number of attempts at its point that ended without a result."""
    repeat_of: int | None = None
    worker: str = ""
    session: str = ""
    lease_seconds: float | None = None
    expires_at: float | None = None
    """The end of the lease or, for a queued trial, of the reservation for `worker`."""
    is_in_grace_period: bool = False
    """Whether the lease has expired once, and `expires_at` has had its only extension."""
    started_at: float | None = None
    finished_at: float | None = None
    score: float | None = None
    """The value of the single objective, signed so that higher is better. None unless it is feasible."""
    cost: float | None = None
    """The result of `Definition.compute_cost`. None unless it completed, failed or was stopped."""
    report_count: int = 0
    reason: str | None = None
    note: str | None = None
    metadata: Params | None = None
    version: int = 0
    """Incremented by each result, cancellation, and change of the parameters or the note."""
    revision: int = 0
    result: ResultRow | None = None
    """The latest revision."""

    @property
    def params(self) -> Params:
        return self.asked_params if self.result is None or self.result.params is None else self.result.params

    @property
    def outcomes(self) -> dict[str, float]:
        return self.result.outcomes if self.result else {}
