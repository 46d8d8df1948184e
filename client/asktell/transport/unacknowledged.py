"""Results in flight, and the watchdog thread that spools those that are not acknowledged promptly.

The calling thread cannot do that itself: it may be blocked in a database driver with no timeout.
"""

import atexit
import logging
import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from asktell.errors import Error
from asktell.transport.spool import Spool, SpoolEntry

log = logging.getLogger("asktell")

SPOOL_DELAY_SECONDS = 0.25


class PendingResult:
    """A context manager around one call. If the call lasts `SPOOL_DELAY_SECONDS`, `request` is spooled."""

    def __init__(self, spool: Spool, method: str, request: Any, params: Mapping[str, Any] | None) -> None:
        self._spool, self._method, self._request, self._params = spool, method, request, params
        self._lock = threading.RLock()
        self._is_closed = self._has_warned = False
        self.entry: SpoolEntry | None = None
        self._call_time_ns = time.time_ns()
        self.deadline = time.monotonic() + SPOOL_DELAY_SECONDS

    def write_entry(self, rejection: Error | None = None) -> None:
        """Spool the request unless it is spooled already, and record the `rejection` if there is one."""
        with self._lock:
            if self._is_closed:
                return
            try:
                if self.entry is None:
                    self.entry = self._spool.write_entry(
                        self._method, self._request, rejection, self._params, self._call_time_ns
                    )
                elif rejection:
                    self.entry.mark_rejected(rejection)
            except OSError as error:
                if not self._has_warned:
                    request_text = " ".join(str(self._request).split())[:500]
                    log.warning("asktell: could not spool %s: %s", request_text, error)
                self._has_warned = True

    def discard_entry(self) -> None:
        with self._lock:
            self._is_closed = True
            if self.entry:
                with suppress(OSError):  # a second delivery has no effect
                    self.entry.remove()

    def __enter__(self) -> Self:
        _WATCHDOG.add_result(self)
        return self

    def __exit__(self, *exc_info: object) -> None:
        _WATCHDOG.remove_result(self)


class _Watchdog:
    """Spools overdue results. Its thread polls, to avoid a context switch per call, and exits when idle."""

    def __init__(self) -> None:
        self._reset_state()
        atexit.register(self._spool_pending_results)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset_state)

    def _reset_state(self) -> None:
        self._lock = threading.Lock()
        self._results: set[PendingResult] = set()
        self._is_running = False

    def add_result(self, result: PendingResult) -> None:
        with self._lock:
            self._results.add(result)
            if self._is_running:
                return
            with suppress(RuntimeError):  # the interpreter is finalizing, or the thread limit is reached
                threading.Thread(target=self._run_loop, name="asktell-spool", daemon=True).start()
                self._is_running = True
                return
        result.write_entry()

    def remove_result(self, result: PendingResult) -> None:
        with self._lock:
            self._results.discard(result)

    def _run_loop(self) -> None:
        while True:
            with self._lock:
                if not (results := sorted(self._results, key=lambda result: result.deadline)):
                    self._is_running = False
                    return
            now = time.monotonic()
            for result in results:
                if result.deadline <= now:
                    result.write_entry()  # repeated on each pass, in case the spool's disk was full
            deadlines = (result.deadline for result in results if result.deadline > now)
            time.sleep(max(min(deadlines, default=now + SPOOL_DELAY_SECONDS) - time.monotonic(), 0))

    def _spool_pending_results(self) -> None:
        """Spool the calls of daemon threads, which the exiting interpreter abandons."""
        for result in self._results.copy():
            result.write_entry()


_WATCHDOG = _Watchdog()
