"""Evaluates a trial by calling a Python function, directly or on an executor."""

import inspect
import secrets
import threading
import traceback
from annotationlib import Format
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any
lazy from concurrent.futures import ProcessPoolExecutor

from asktell.domain import validation
from asktell.errors import BrokenWorker
from asktell.trial import INTERRUPT_EVENT, Trial
from asktell.worker.signals import SIGNAL_DELAY_SECONDS, reraise_keyboard_interrupt

if TYPE_CHECKING:
    from asktell.study import Study

_POLL_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class Objective:
    """A user's function, and which arguments it takes."""

    function: Callable[..., Any]
    takes_trial: bool = False
    takes_params: bool = True

    @classmethod
    def from_function(cls, function: Callable[..., Any], study: Study) -> Objective:
        """An argument `trial` gets the trial, unless it names a parameter or `functools.partial` binds it."""
        if not callable(function):
            raise validation.make_type_error("f", "a function", function)
        try:
            names = inspect.signature(function, annotation_format=Format.STRING).parameters.keys()
        except ValueError:  # some built-in functions have no signature
            return cls(function)
        if "trial" not in names - getattr(function, "keywords", {}).keys():
            return cls(function)
        if "trial" in study.read_definition().space:
            return cls(function)
        return cls(function, takes_trial=True, takes_params=len(names) > 1)

    def bind_arguments(self, trial: Trial) -> partial[Any]:
        arguments: dict[str, Any] = dict(trial.params) if self.takes_params else {}
        return partial(self.function, **arguments | ({"trial": trial} if self.takes_trial else {}))


class FunctionEvaluator:
    def __init__(self, objective: Objective, executor: Executor | None, slot_count: int) -> None:
        if executor is not None and not hasattr(executor, "submit"):
            raise validation.make_type_error("executor", "a concurrent.futures executor", executor)
        if executor is not None and isinstance(executor, ProcessPoolExecutor):
            # Start the pool in this thread: in Python 3.15, a process forked by another can miss SIGINT.
            with suppress(RuntimeError):  # a broken pool is reported with its first trial
                executor.submit(int)
        self._objective, self._executor, self._is_sequential = objective, executor, slot_count == 1
        self._futures: set[Future[Any]] = set()

    def __call__(self, trial: Trial, shutdown_event: threading.Event) -> Any:
        call = self._objective.bind_arguments(trial)
        if self._executor is None:
            with INTERRUPT_EVENT.set(shutdown_event):
                return call()
        try:
            future = self._executor.submit(self._run_task, call, secrets.token_hex(8))
        except Exception as error:
            raise BrokenWorker(f"the executor rejected the task: {error}") from error
        self._futures.add(future)
        if shutdown_event.is_set():  # `cancel_evaluations` may have run already
            future.cancel()
        try:
            while not future.done() and _is_connected(self._executor):
                wait([future], _POLL_INTERVAL_SECONDS)
            if future.done() and not future.cancelled():
                result, final_state = future.result()
                if final_state not in (None, trial.state):
                    trial.refresh()  # another process has changed its copy of `trial`
                return result
            if shutdown_event.is_set():
                raise KeyboardInterrupt
            raise BrokenWorker(
                "the executor cancelled the evaluation, was closed or lost its scheduler; "
                "call optimize again with a new executor"
            )
        except BrokenExecutor as error:
            # One dead process fails all futures, so the cause is known only if `slot_count` is 1.
            if self._is_sequential and not shutdown_event.wait(SIGNAL_DELAY_SECONDS):
                trial.fail("the executor's process died", retry=True)
            hint = "" if self._is_sequential else " Use workers=1 to find a point that crashes it."
            raise BrokenWorker(f"the executor is broken; resume with a new one.{hint} {error}") from error
        finally:
            self._futures.discard(future)

    def format_error(self, error: Exception) -> str:
        return "".join(traceback.format_exception(error)).strip()

    def cancel_evaluations(self) -> None:
        for future in list(self._futures):
            future.cancel()

    @staticmethod
    def _run_task(call: partial[Any], nonce: str) -> Any:
        """Return `call()`, and the state that it left its argument `trial` in. This runs on the executor.

        `nonce` stops Dask from serving a retry or a replicate from its cache.
        """
        with reraise_keyboard_interrupt() as interrupt_event, INTERRUPT_EVENT.set(interrupt_event):
            result, trial = call(), call.keywords.get("trial")
        return result, trial.state if isinstance(trial, Trial) else None


def _is_connected(executor: Executor) -> bool:
    """Return False if `executor` is Dask's and its client has disconnected, which leaves futures pending."""
    is_dask = type(executor).__module__.startswith("distributed.")
    return not is_dask or vars(executor)["_client"].status == "running"  # no public accessor
