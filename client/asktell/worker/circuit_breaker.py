"""Distinguishes failures caused by a broken worker from failures caused by the evaluated points."""

from dataclasses import dataclass

from asktell.domain import formatting
from asktell.errors import BrokenWorker
from asktell.serialization.trials import OutcomeValues
from asktell.trial import Trial

_MIN_FAILURES_IF_BROKEN = 3
_MAX_DEFERRED_FAILURES = 5
_MAX_FAILURES_AFTER_SUCCESS = 10  # consecutive failures that are stored without deferral


@dataclass
class Failure:
    trial: Trial
    reason: str
    error: BaseException | None = None
    value: OutcomeValues | None = None
    """The result, if the failure is a non-finite objective value."""

    def store_result(self) -> None:
        if self.value is None:
            self.trial.fail(self.reason)
        else:
            self.trial.tell(self.value)


class CircuitBreaker:
    """Defers failures, with their trials still leased, until an evaluation on this worker succeeds.

    With `is_trusted`, no failure is deferred.
    """

    def __init__(self, is_trusted: bool) -> None:
        self.deferred_failures: list[Failure] = []
        self._is_trusted = is_trusted
        self._allowed_failure_count = 0

    def record_success(self) -> list[Failure]:
        """Return the deferred failures, which can now be stored."""
        self._allowed_failure_count = _MAX_FAILURES_AFTER_SUCCESS
        return self.drain_failures()

    def record_failure(self, failure: Failure) -> list[Failure]:
        """Return the failures to store, or an empty list if `failure` is deferred."""
        self.deferred_failures.append(failure)
        self._allowed_failure_count -= 1
        return self.drain_failures() if self._is_trusted or self._allowed_failure_count >= 0 else []

    def drain_failures(self) -> list[Failure]:
        failures, self.deferred_failures = self.deferred_failures, []
        return failures

    @property
    def is_worker_broken(self) -> bool:
        """Whether the deferred failures are too many to attribute to their points."""
        return len(self.deferred_failures) >= _MIN_FAILURES_IF_BROKEN

    @property
    def is_open(self) -> bool:
        """Whether the worker must stop asking for trials.

        A reassigned trial has weight 0.5, so that a restarted worker also reaches points it has not tried.
        """
        weights = (1 if failure.trial.handout == 1 else 0.5 for failure in self.deferred_failures)
        return sum(weights) >= _MAX_DEFERRED_FAILURES

    def make_error(self) -> BrokenWorker:
        last_failure = self.deferred_failures[-1]
        point = formatting.format_named_values(last_failure.trial.params)
        error = BrokenWorker(
            f"this worker failed on each of its last {len(self.deferred_failures)} points, so it stopped and "
            "released their trials. To store such failures, run it with trust=True (--trust). "
            f"The last point was {point}:\n{last_failure.reason}"
        )
        error.__cause__ = last_failure.error
        return error
