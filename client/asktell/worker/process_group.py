"""The child process of one attempt, and its descendants."""

import os
import secrets
import signal
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

from asktell.worker import process_tree
from asktell.worker.output import OutputReader

_IS_POSIX = os.name == "posix"
# The guard is a watchdog process. If the worker dies, even by SIGKILL, the guard's stdin closes and it
# kills the attempt, so that no orphan shares a checkpoint with a retry. It has no signal handlers, so its
# exit status also reports a signal that was sent to the whole job, even if the program catches it.
_GUARD_SCRIPT = 'read session_id; read finished || exec "$@" $session_id'


class ProcessGroup:
    def __init__(
        self,
        arguments: Sequence[str] | str,
        log_directory: Path,
        environment: Mapping[str, str],
        working_directory: Path | None = None,
    ) -> None:
        """Start the process. `log_directory` must not be shared with another attempt."""
        self.attempt_id = secrets.token_hex(16)
        self._guard: Popen[bytes] | None = None
        with (log_directory / "stderr").open("wb") as stderr_log, ExitStack() as cleanup:
            stdout_log = cleanup.enter_context((log_directory / "stdout").open("wb"))
            if _IS_POSIX:  # before the program, because the worker may be killed between the two starts
                kill_command = [sys.executable, "-P", process_tree.__file__, self.attempt_id]
                self._guard = Popen(
                    ["/bin/sh", "-c", _GUARD_SCRIPT, "asktell-guard", *kill_command],
                    stdin=PIPE,
                    stdout=DEVNULL,
                    stderr=DEVNULL,
                    start_new_session=True,
                )
                cleanup.callback(self._close_guard)
            self.process = Popen(
                arguments,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=stderr_log,
                cwd=working_directory,
                env={**environment, process_tree.ATTEMPT_VARIABLE: self.attempt_id},
                start_new_session=True,
            )
            if self._guard and self._guard.stdin:
                with suppress(BrokenPipeError):  # `close` reports the signal that ended the guard
                    os.write(self._guard.stdin.fileno(), b"%d" % self.process.pid)
            assert self.process.stdout
            self.output = OutputReader(self.process.stdout, stdout_log)
            cleanup.pop_all()

    def is_file_open(self, path: Path) -> bool:
        return process_tree.is_file_open(self.attempt_id, self.process.pid, str(path.resolve()))

    def close(self, grace_seconds: float) -> int:
        """Terminate the remaining processes. Return the signal that the whole job received, or 0."""
        exit_status = self.process.poll()
        if exit_status is None or exit_status < 0 or (self._guard and self._guard.poll()):
            terminate_groups([self], grace_seconds)
        elif _IS_POSIX:  # a process outside the group may be a daemon that other attempts use
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        return self._close_guard()

    def _close_guard(self) -> int:
        if self._guard is None:
            return 0
        self._guard.communicate(b"\nfinished\n")
        return max(-self._guard.returncode, 0)


def terminate_groups(groups: Collection[ProcessGroup], grace_seconds: float) -> None:
    """Send SIGTERM to all processes of `groups`, and SIGKILL after `grace_seconds`."""
    if groups:
        attempt_ids = {group.attempt_id for group in groups}
        process_tree.terminate_processes(attempt_ids, {group.process.pid for group in groups}, grace_seconds)
