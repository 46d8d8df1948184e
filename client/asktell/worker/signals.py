"""Converts SIGINT, SIGTERM and SIGHUP to exceptions, deferred so that they do not interrupt an RPC."""

import _thread
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

SHUTDOWN_TIMEOUT_SECONDS = 5.0  # an RPC that takes longer after a signal is treated as an outage
SIGNAL_DELAY_SECONDS = 0.2  # maximum delay between the deliveries of a job-wide signal to two processes
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def reraise_keyboard_interrupt() -> Iterator[threading.Event]:
    """Re-raise a `KeyboardInterrupt` that the block caught, and yield an event that it sets.

    A terminal signals pool processes too.
    """
    previous_handler, interrupt_event = signal.getsignal(signal.SIGINT), threading.Event()
    if threading.current_thread() is not threading.main_thread() or not callable(previous_handler):
        yield interrupt_event
        return

    def handle_signal(signal_number: int, frame: Any) -> None:
        try:
            previous_handler(signal_number, frame)
        except KeyboardInterrupt:
            interrupt_event.set()
            raise

    signal.signal(signal.SIGINT, handle_signal)
    try:
        yield interrupt_event
    finally:
        if signal.getsignal(signal.SIGINT) is handle_signal:
            signal.signal(signal.SIGINT, previous_handler)
    if interrupt_event.is_set():
        raise KeyboardInterrupt


class SignalHandler:
    """Handles only the signals for which the host program has installed no handler."""

    def __init__(self, on_signal: Callable[[], None]) -> None:
        self._on_signal = on_signal
        self._pid = os.getpid()
        self._previous_handlers: dict[int, Any] = {}
        self.is_exiting = False
        """Whether the worker is already shutting down, in which case a first signal starts no timer."""
        self._is_interruptible = False
        self._pending_signal = 0
        self._raised_exception: BaseException | None = None
        self._timeout_timer: threading.Timer | None = None

    def __enter__(self) -> Self:
        for signal_number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(signal_number) in (signal.SIG_DFL, signal.default_int_handler):
                self._previous_handlers[signal_number] = signal.signal(signal_number, self._handle_signal)
        return self

    def __exit__(self, exception_type: object, *error: object) -> None:
        self._restore_handlers()
        if self._timeout_timer:
            self._timeout_timer.cancel()
        if exception_type is None:
            self.raise_pending()

    @contextmanager
    def allow_interrupts(self) -> Iterator[None]:
        """Raise immediately on a signal inside the block.

        Outside it, a signal is deferred until `raise_pending`, a second signal or `SHUTDOWN_TIMEOUT_SECONDS`.
        """
        self._is_interruptible = True
        try:
            self.raise_pending()
            yield
            if self._raised_exception:  # the objective may catch it and return a partial result
                raise self._raised_exception
        finally:
            self._is_interruptible = False

    def raise_pending(self) -> None:
        signal_number, self._pending_signal = self._pending_signal, 0
        if signal_number:
            if self._timeout_timer:
                self._timeout_timer.cancel()
            self._raised_exception = (
                KeyboardInterrupt() if signal_number == signal.SIGINT else SystemExit(128 + signal_number)
            )
            raise self._raised_exception

    def _handle_signal(self, signal_number: int, frame: object) -> None:
        if os.getpid() != self._pid:  # a forked child
            self._restore_handlers()
            return signal.raise_signal(signal_number)
        self._on_signal()
        should_raise, self._pending_signal = self._is_interruptible or self._pending_signal, signal_number
        if should_raise:
            self.raise_pending()
        if self.is_exiting:
            return None
        self._timeout_timer = threading.Timer(
            SHUTDOWN_TIMEOUT_SECONDS, _thread.interrupt_main, [signal_number]
        )
        return self._timeout_timer.start()

    def _restore_handlers(self) -> None:
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)
