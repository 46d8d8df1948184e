"""Start and signal the campaign's processes. A fork server preloads the modules, so restarts are fast."""

import multiprocessing
import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

from asktell.cli import main
from asktell_server.service.idempotency import IdempotencyRecord
from tests.harness import find_free_port, wait_until

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "benchmarks.faults.campaign",
        "asktell.worker.loop",
        "asktell_server.server",
        "asktell_server.transport.embedded",
        "sqlalchemy.dialects.postgresql",
        "sqlalchemy.dialects.sqlite",
        "psycopg",
        "tenacity",
    ]
)


def start_process(directory, log_name, function, *arguments):
    process = _CONTEXT.Process(
        target=_run_child, args=[dict(os.environ), directory, log_name, function, arguments]
    )
    process.start()
    return process


def _run_child(environment, directory, log_name, function, arguments):
    os.environ.clear()
    os.environ.update(environment, ASKTELL_SPOOL=str(directory / "spool"))
    with (directory / log_name).open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    function(*arguments)


def apply_to_tree(pid, action):
    """Call `action` on each descendant of the process `pid`, children first, and then on that process."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [*reversed(root.children(recursive=True)), root]:
            with suppress(psutil.NoSuchProcess):
                action(process)


def terminate_tree(pid):
    """Send SIGTERM to the process tree as a job scheduler does: children first, and `pid` 30 ms later."""

    def terminate(process):
        time.sleep(0.03 if process.pid == pid else 0)
        process.terminate()

    apply_to_tree(pid, terminate)


def limit_file_size(pid, byte_count, user=None):
    """Make every write beyond `byte_count` fail in the process tree, as on a full disk.

    `user` is the owner of the tree, if that is not the current user. Only the owner may set its limits.
    """

    def set_limit(process):
        command = ["prlimit", f"--pid={process.pid}", f"--fsize={byte_count}:"]
        result = subprocess.run(command, user=user, capture_output=True, text=True)
        assert result.returncode == 0 or process.pid != pid, result.stderr  # a child may have exited

    apply_to_tree(pid, set_limit)


@contextmanager
def suspend_tree(pid):
    psutil.Process(pid).suspend()  # first, so that it starts no more children
    try:
        apply_to_tree(pid, psutil.Process.suspend)
        yield
    finally:
        apply_to_tree(pid, psutil.Process.resume)


class ServerProcess:
    """`asktell serve` on a port that stays the same across restarts."""

    def __init__(self, database, directory, has_idempotency):
        self.port = find_free_port()
        self._arguments = directory, "servers.log", _run_server, database, self.port, has_idempotency

    def start(self):
        self.process = start_process(*self._arguments)
        wait_until(self._is_listening)
        return self

    def kill(self):
        self.process.kill()
        self.process.join()

    def _is_listening(self):
        assert self.process.is_alive(), "the server exited; see servers.log"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    __enter__ = start

    def __exit__(self, *error):
        self.kill()


def _run_server(database, port, has_idempotency):
    if not has_idempotency:
        IdempotencyRecord.get_response = lambda self, db: None
        IdempotencyRecord.save_response = lambda self, db, response: response
    main(["serve", "--target", database, "--listen", f"127.0.0.1:{port}"])
