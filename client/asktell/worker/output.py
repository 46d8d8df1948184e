"""A program's standard output. It is read from a pipe, because a program may ignore a failed file write."""

import os
import threading
from contextlib import suppress
from typing import IO

MAX_RESULT_BYTES = 2**20
_CHUNK_BYTES = 2**16
_IDLE_TIMEOUT_SECONDS = 1.0
_MAX_IDLE_CHECKS = 10


class OutputReader:
    """Copies `pipe` to `log` in a thread, and closes both at end of file."""

    def __init__(self, pipe: IO[bytes], log: IO[bytes]) -> None:
        self.log_error: OSError | None = None
        self._tail = bytearray()
        self._chunk_count = 0
        self._is_reading = False
        self._thread = threading.Thread(
            target=self._copy_output, args=[pipe, log], name="asktell-output", daemon=True
        )
        self._thread.start()

    def wait_until_complete(self) -> bool:
        """After the program's exit, wait for end of file. Return False if output keeps arriving.

        A filter such as `tee` may still be writing. A daemon may hold the pipe open, so a pipe that is
        idle for `_IDLE_TIMEOUT_SECONDS` is treated as complete.
        """
        for _ in range(_MAX_IDLE_CHECKS):
            chunk_count = self._chunk_count
            self._thread.join(_IDLE_TIMEOUT_SECONDS)
            if not self._thread.is_alive() or (self._is_reading and self._chunk_count == chunk_count):
                return True
        return False

    def get_last_line(self) -> bytes:
        """Return the last non-blank line. If truncated, it is still longer than `MAX_RESULT_BYTES`."""
        return bytes(self._tail).rstrip().replace(b"\r", b"\n").rpartition(b"\n")[2]

    def _copy_output(self, pipe: IO[bytes], log: IO[bytes]) -> None:
        with suppress(OSError), pipe, log:  # closing `log` repeats `log_error`
            while chunk := self._read_chunk(pipe):
                self._tail += chunk
                if len(self._tail) > 4 * MAX_RESULT_BYTES:
                    del self._tail[: -2 * MAX_RESULT_BYTES]
                try:
                    if not self.log_error:
                        log.write(chunk)
                        log.flush()
                except OSError as error:
                    self.log_error = error

    def _read_chunk(self, pipe: IO[bytes]) -> bytes:
        self._is_reading = True
        chunk = os.read(pipe.fileno(), _CHUNK_BYTES)
        self._is_reading = False
        self._chunk_count += 1
        return chunk
