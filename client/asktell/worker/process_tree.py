"""Finding and terminating all processes of an attempt.

The guard in `process_group.py` runs this file as a script, so it imports nothing from asktell.
"""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

lazy import psutil

ATTEMPT_VARIABLE = "ASKTELL_ATTEMPT_ID"
_POLL_INTERVAL_SECONDS = 0.02


def terminate_processes(
    attempt_ids: Collection[str], session_ids: Collection[int], grace_seconds: float
) -> None:
    """Send SIGTERM, and SIGKILL after `grace_seconds`. Return when every process has exited."""
    deadline = time.monotonic() + grace_seconds
    processes = _find_processes(attempt_ids, session_ids)
    if grace_seconds:
        processes = _filter_processes(processes, psutil.Process.terminate)
    while processes and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
        processes = _filter_processes(processes, _is_alive) or _find_processes(attempt_ids, session_ids)
    while processes := _filter_processes(
        processes | _find_processes(attempt_ids, session_ids), psutil.Process.kill
    ):
        time.sleep(_POLL_INTERVAL_SECONDS)
        processes = _filter_processes(processes, _is_alive)


def is_file_open(attempt_id: str, session_id: int, path: str) -> bool:
    """Return whether a process of the attempt has the file with the resolved `path` open."""
    processes = _find_processes([attempt_id], [session_id])
    return bool(_filter_processes(processes, lambda p: any(file.path == path for file in p.open_files())))


def _find_processes(attempt_ids: Collection[str], session_ids: Collection[int]) -> set[psutil.Process]:
    """Return the live processes that have one of these sessions or attempt ids, and their descendants."""
    processes: set[psutil.Process] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process not in processes and (
                (os.name == "posix" and os.getsid(pid) in session_ids)
                or process.environ().get(ATTEMPT_VARIABLE) in attempt_ids
            ):
                processes.add(process)
                processes.update(process.children(recursive=True))
    return _filter_processes(processes, _is_alive)


def _is_alive(process: psutil.Process) -> bool:
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def _filter_processes(
    processes: Iterable[psutil.Process], action: Callable[[psutil.Process], bool | None]
) -> set[psutil.Process]:
    """Apply `action` to `processes`, and drop those for which it returns False or raises `psutil.Error`."""
    remaining = set()
    for process in processes:
        with suppress(psutil.Error):
            if action(process) is not False:
                remaining.add(process)
    return remaining


if __name__ == "__main__":
    terminate_processes([sys.argv[1]], [int(pid) for pid in sys.argv[2:]], grace_seconds=0)
