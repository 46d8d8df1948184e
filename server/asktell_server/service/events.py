"""Publishes service events and durations to listeners, such as the metrics collector."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class EventEmitter:
    def __init__(self) -> None:
        self.listeners: list[Callable[[str, float], None]] = []

    def emit(self, event: str, value: float = 1.0) -> None:
        for listener in self.listeners:
            listener(event, value)

    @contextmanager
    def measure_duration(self, event: str) -> Iterator[None]:
        """Emit `event` with the duration of the block in seconds, unless the block raises."""
        start_time = time.perf_counter()
        yield
        self.emit(event, time.perf_counter() - start_time)
