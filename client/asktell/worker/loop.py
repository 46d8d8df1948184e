"""Evaluates a study's trials concurrently.

Each evaluation runs in a thread that also tells its result, so no other RPC can delay a result.
The calling thread asks for trials, processes failures and handles signals.
"""

import atexit
import math
import queue
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from asktell import limits
from asktell.domain import validation
from asktell.domain.results import key_by_objective
from asktell.errors import BrokenWorker, Conflict, Error, InvalidArgument
from asktell.serialization import pb
from asktell.trial import AskResult, Point, Trial
from asktell.worker.circuit_breaker import CircuitBreaker, Failure
from asktell.worker.progress import ProgressDisplay
from asktell.worker.signals import SHUTDOWN_TIMEOUT_SECONDS, SignalHandler

if TYPE_CHECKING:
    from asktell.study import Study

_MAX_ATTEMPTS = 3
_MIN_POLL_INTERVAL_SECONDS = 0.02
_MAX_POLL_INTERVAL_SECONDS = 1.0
_REASSIGNMENT_TIMEOUT_SECONDS = 2 * _MAX_POLL_INTERVAL_SECONDS  # every idle worker asks within this time
_FINISHED_STATES = ("completed", "failed", "stopped")

type Callback = Callable[[Trial], object]
type _Completion = Failure | BaseException | None
"""How an evaluation ended. None means that it succeeded or was stopped early."""


class Evaluator(Protocol):
    def __call__(self, trial: Trial, shutdown_event: threading.Event) -> Any:
        """Return the result of `trial`.

        Raise `BrokenWorker` if no point can be evaluated. Any other exception fails this attempt.
        """

    def format_error(self, error: Exception) -> str:
        """Return the failure reason to store for `error`, with a summary as its last line."""

    def cancel_evaluations(self) -> None:
        """Cancel the evaluations that support cancellation."""


@dataclass
class _RejectedResult(Failure):
    """A result that the study rejected with `InvalidArgument`."""


def validate_callbacks(callbacks: object) -> list[Callback]:
    if not isinstance(callbacks, Iterable) or not all(map(callable, functions := list(callbacks))):
        raise validation.make_type_error("callbacks", "a list of functions", callbacks)
    return functions


def _identify_point(trial: Trial) -> Hashable:
    """Return a value that is stable across reassignments. `trial.key` alone is shared between fidelities."""
    return trial.key, frozenset(trial.asked.items())


class Worker:
    def __init__(
        self,
        study: Study,
        evaluator: Evaluator,
        slot_count: int = 1,
        *,
        fixed: Point | None = None,
        trials: int | None = None,
        trust: bool = False,
        progress: bool = True,
        callbacks: Iterable[Callback] = (),
        timeout: float | None = None,
        inline: bool = False,
    ) -> None:
        """With `inline`, evaluate in the calling thread. The other keywords are those of `Study.optimize`."""
        self._study, self._evaluator, self._fixed_params, self._is_inline = study, evaluator, fixed, inline
        self._slot_count = validation.validate_int(slot_count, "workers", 1, 10 * limits.BATCH)
        self._remaining_count = math.inf if trials is None else validation.validate_int(trials, "trials", 0)
        self._callbacks = validate_callbacks(callbacks)
        self._deadline = time.monotonic() + (
            math.inf if timeout is None else validation.validate_finite(timeout, "timeout", 0)
        )
        self._objectives = study.status().objectives
        self._breaker = CircuitBreaker(trust)
        self._display = ProgressDisplay(study, progress)
        self._shutdown_event = threading.Event()
        self._signals = SignalHandler(self._shutdown_event.set)
        self._leases: dict[Trial, ExitStack] = {}
        self._running_trials: set[Trial] = set()
        self._tells_in_flight: set[Trial] = set()
        self._released_failures: dict[Hashable, Failure] = {}  # by `_identify_point`
        self._completions: queue.SimpleQueue[tuple[Trial, _Completion]] = queue.SimpleQueue()
        self._fatal_error: Exception | None = None
        self._is_verified = trust  # or an evaluation has succeeded
        self._is_interrupted = False

    def run(self) -> None:
        with self._signals, self._display:
            try:
                self._run_loop()
            except BaseException as error:
                self._shut_down(keep_reserved=not isinstance(error, Exception))
                raise

    def interrupt(self) -> None:
        """Make `run` raise `KeyboardInterrupt` in its own thread, which need not be able to get signals."""
        self._is_interrupted = True
        self._shutdown_event.set()
        self._evaluator.cancel_evaluations()

    def _run_loop(self) -> None:
        poll_seconds = 0.0
        while True:
            self._signals.raise_pending()
            if self._is_interrupted:
                raise KeyboardInterrupt
            response = self._acquire_trials()
            self._display.refresh_bar()
            for trial in response.trials:
                self._start_evaluation(trial)
            if not self._running_trials:
                if self._fatal_error:
                    raise self._fatal_error
                if self._breaker.deferred_failures and (response.finished or not response.wait):
                    self._resolve_deferred_failures()
                elif not response.wait:
                    return
            backoff_seconds = 0.0 if response.trials else 1.5 * poll_seconds
            poll_seconds = min(_MIN_POLL_INTERVAL_SECONDS + backoff_seconds, _MAX_POLL_INTERVAL_SECONDS)
            self._process_completions(poll_seconds)

    def _acquire_trials(self) -> AskResult:
        free_count = min(self._slot_count - len(self._running_trials), self._remaining_count, limits.BATCH)
        if not free_count or self._fatal_error or self._breaker.is_open or time.monotonic() >= self._deadline:
            return AskResult([], "", wait=False)
        response = self._study.take(int(free_count), self._fixed_params)
        # A manually released trial may be reassigned to the worker that is still evaluating it.
        leased_uids = {trial.uid for trial in self._leases}
        trials = [trial for trial in response.trials if trial.uid not in leased_uids]
        for trial in trials:
            self._leases[trial] = ExitStack()
            self._leases[trial].enter_context(trial)
        self._remaining_count -= len(trials)
        return response._replace(trials=trials, wait=response.wait or bool(response.trials))

    def _start_evaluation(self, trial: Trial) -> None:
        self._running_trials.add(trial)
        if failure := self._released_failures.get(_identify_point(trial)):
            self._completions.put((trial, replace(failure, trial=trial)))
        elif self._is_inline:
            self._run_trial(trial)
        else:
            threading.Thread(target=self._run_trial, args=[trial], name="asktell-trial", daemon=True).start()

    def _run_trial(self, trial: Trial) -> None:
        try:
            self._completions.put((trial, self._evaluate_with_retries(trial)))
        except BaseException as error:
            self._completions.put((trial, error))

    def _evaluate_with_retries(self, trial: Trial) -> Failure | None:
        for attempt_number in range(1, _MAX_ATTEMPTS + 1):
            try:
                with self._signals.allow_interrupts() if self._is_inline else nullcontext():
                    result = self._evaluator(trial, self._shutdown_event)
            except BrokenWorker:
                raise
            except Exception as error:
                if self._shutdown_event.is_set():
                    raise KeyboardInterrupt from None  # the shutdown caused `error`, so store no failure
                if self._fetch_is_stopped(trial):
                    return None
                failure = Failure(trial, self._evaluator.format_error(error), error)
                if attempt_number < _MAX_ATTEMPTS:
                    self._display.log_warning(trial, "will be retried", failure.reason)
            else:
                return None if trial.state == "stopped" else self._tell_result(trial, result)
        return failure

    def _fetch_is_stopped(self, trial: Trial) -> bool:
        """Return whether early stopping has ended `trial`. Its evaluation may have reported directly."""
        with suppress(Error):
            request = self._study.build_request(pb.TrialRequest, trial_uid=trial.uid)
            if Trial(self._study, self._study.connection.call("GetTrial", request, 0)).state == "stopped":
                trial.refresh()
        return trial.state == "stopped"

    def _tell_result(self, trial: Trial, result: Any) -> Failure | None:
        if result is None:  # an objective that takes the trial may have stored a result itself
            return None if trial.state in _FINISHED_STATES else Failure(trial, "the result was None")
        self._tells_in_flight.add(trial)
        try:
            if not all(map(math.isfinite, self._get_objective_values(result))):
                return Failure(trial, f"the result was {result}", value=result)
            trial.tell(result)
        except InvalidArgument as error:
            return _RejectedResult(trial, f"the result {result!r:.500} was rejected: {error}", error)
        except Conflict as error:
            self._display.log_warning(trial, "was changed by another client", str(error))
        finally:
            self._tells_in_flight.remove(trial)
        return None

    def _get_objective_values(self, result: object) -> list[float]:
        if not isinstance(result := key_by_objective(self._study, result, "value"), Mapping):
            return [validation.validate_float(result, "value")]
        return [
            validation.validate_float(result[name], f"value.{name}")
            for name in self._objectives
            if name in result
        ]

    def _process_completions(self, timeout_seconds: float) -> None:
        """Wait up to `timeout_seconds` for an evaluation to end, then drain `_completions`."""
        with suppress(queue.Empty):
            while True:
                with self._signals.allow_interrupts():
                    trial, completion = self._completions.get(timeout=timeout_seconds)
                self._running_trials.remove(trial)
                self._handle_completion(trial, completion)
                timeout_seconds = 0

    def _handle_completion(self, trial: Trial, completion: _Completion) -> None:
        if completion is None:
            self._is_verified = True
            self._finish_trial(trial)
            self._store_failures(self._breaker.record_success())
        elif isinstance(completion, _RejectedResult) and not self._is_verified:
            # Probably a bug in the objective function, so every further result would be rejected too.
            self._fatal_error = InvalidArgument(completion.reason)
            self._study.spool_rejected_result(trial.uid)
        elif isinstance(completion, Failure):
            self._store_failures(self._breaker.record_failure(completion))
            if self._breaker.deferred_failures:
                self._display.log_warning(trial, "failed (stored once another succeeds)", completion.reason)
        elif isinstance(completion, Exception):
            self._fatal_error = self._fatal_error or completion  # raised after the other evaluations end
        else:
            raise completion

    def _resolve_deferred_failures(self) -> None:
        """Raise `BrokenWorker`, or release or store each deferred failure. Called when no trial remains.

        A failed trial is released once, so that another worker can retry it, if the study has such a worker
        or a completed trial.
        """
        if self._breaker.is_worker_broken:
            raise self._breaker.make_error()
        failures, status = self._breaker.drain_failures(), self._study.status()
        has_other_workers = status.counts["completed"] or status.live_workers > len(failures)
        retryable_failures = [
            failure
            for failure in failures
            if has_other_workers
            and failure.trial.handout < _MAX_ATTEMPTS
            and _identify_point(failure.trial) not in self._released_failures
        ]
        self._store_failures([failure for failure in failures if failure not in retryable_failures])
        for failure in retryable_failures:
            self._released_failures[_identify_point(failure.trial)] = failure
            failure.trial.release()
            self._leases.pop(failure.trial).close()
            self._display.log_warning(failure.trial, "was released to other workers", failure.reason)
        self._wait_for_reassignment([failure.trial for failure in retryable_failures])

    def _wait_for_reassignment(self, trials: list[Trial]) -> None:
        """Wait until other workers lease `trials`. The deadline is extended while any worker is live."""
        deadline = time.monotonic() + _REASSIGNMENT_TIMEOUT_SECONDS
        while trials and time.monotonic() < deadline:
            with self._signals.allow_interrupts():
                time.sleep(_REASSIGNMENT_TIMEOUT_SECONDS / 4)
            if self._study.status().live_workers:
                deadline = time.monotonic() + _REASSIGNMENT_TIMEOUT_SECONDS
            trials = [trial for trial in trials if self._study.trial(trial.uid).state == "queued"]
        self._remaining_count += len(trials)

    def _store_failures(self, failures: list[Failure]) -> None:
        for failure in failures:
            try:
                failure.store_result()
            except InvalidArgument:
                failure.trial.fail(failure.reason)
            except Conflict:
                failure.trial.refresh()  # another client has stored a result
            self._finish_trial(failure.trial)

    def _finish_trial(self, trial: Trial) -> None:
        self._leases.pop(trial).close()
        self._display.log_result(trial)
        for callback in self._callbacks if trial.state in _FINISHED_STATES else ():
            try:
                callback(trial)
            except Exception as error:
                self._fatal_error = self._fatal_error or error  # raised after the other evaluations end

    def _shut_down(self, keep_reserved: bool) -> None:
        """Cancel evaluations and release their trials. `keep_reserved` reserves them for a named worker."""
        self._signals.is_exiting = True
        self._shutdown_event.set()
        try:
            self._evaluator.cancel_evaluations()
        finally:
            # A daemon thread bounds the shutdown time during an outage. Results are already spooled.
            release_thread = threading.Thread(target=self._release_trials, args=[keep_reserved], daemon=True)
            release_thread.start()
            if self._running_trials:  # the interpreter waits at exit for an executor's running tasks
                atexit.register(self._wait_for_tells)
            release_thread.join(SHUTDOWN_TIMEOUT_SECONDS + 0.05 * len(self._leases))

    def _release_trials(self, keep_reserved: bool) -> None:
        tells_in_flight = self._wait_for_tells()
        for trial in list(self._leases):
            self._study.spool_rejected_result(trial.uid)
        for trial in list(self._leases):
            if self._study.connection.heartbeat.remove_lease(trial.uid) and trial not in tells_in_flight:
                with suppress(Error):  # the trial is then requeued when its lease expires
                    trial.release(keep_reserved)

    def _wait_for_tells(self) -> set[Trial]:
        """Return the trials whose tell is still in flight after `SHUTDOWN_TIMEOUT_SECONDS`."""
        time.sleep(0.05)  # lets the thread of an evaluation that has just ended begin its tell
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        while self._tells_in_flight and time.monotonic() < deadline:
            time.sleep(0.01)
        return self._tells_in_flight.copy()
