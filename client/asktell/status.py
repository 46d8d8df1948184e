"""The status of a study."""

from dataclasses import dataclass
from datetime import datetime

from asktell.domain import formatting
from asktell.transport.spool import format_spool_notice
from asktell.trial import Trial


@dataclass(frozen=True)
class Status:
    name: str
    objectives: tuple[str, ...]
    counts: dict[str, int]
    """The number of trials in each state."""
    spent: int
    """The number of trials that count toward `budget`."""
    budget: int | None
    spent_cost: float | None
    """The total cost of the finished trials, less the added ones; None if the study has no cost."""
    cost_budget: float | None
    paused: bool
    finished: str
    """The reason why no more trials are assigned; empty while the study is open."""
    best: Trial | None
    live_workers: int
    version: int
    change: int
    """A sequence number that increases with every change; pass it to `study.trials(since=)`."""
    created: datetime
    changed: datetime
    now: datetime
    spooled_count: int = 0
    """The number of results in this user's spool, which the other fields do not include yet."""

    @property
    def phase(self) -> str:
        return "finished" if self.finished else "paused" if self.paused else "open"

    def format_cost(self) -> str:
        """Return a text such as "12.5 of 200"; empty if the study has no cost."""
        costs = (cost for cost in (self.spent_cost, self.cost_budget) if cost is not None)
        return " of ".join(map(formatting.format_value, costs))

    def __repr__(self) -> str:
        counts = (
            ", ".join(f"{count:,} {state}" for state, count in self.counts.items() if count) or "no trials"
        )
        budget = "" if self.budget is None else f"; budget {self.spent:,} of {self.budget:,}"
        budget += f"; cost {cost}" if (cost := self.format_cost()) else ""
        lines = [f"Study {self.name!r} ({self.phase}): {counts}{budget}"]
        lines += (
            [f"  finished: {formatting.escape_control_characters(self.finished)}"] if self.finished else []
        )
        lines += [f"  best: {self.best}"] if self.best else []
        lines += [f"  {format_spool_notice(self.spooled_count)}"] if self.spooled_count else []
        return "\n".join(lines)
