"""A SQLite file that several processes of one host can share."""

import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import portalocker
import sqlalchemy as sa
from sqlalchemy.engine import ExceptionContext

from asktell.atomic_write import open_private, write_atomically
from asktell.errors import Conflict, InvalidArgument, Unavailable
from asktell_server.store.hosts import Host, get_current_host
from asktell_server.store.schema import tokens
from asktell_server.store.wal_lock import WalLockingConnection

LOCK_TIMEOUT_SECONDS = 2.0
"""The maximum wait for another process's lock. The client then spools its result, warns and retries."""
_LOCK_POLL_SECONDS = 0.002


def _keep_connection(context: ExceptionContext) -> None:
    """Make SQLAlchemy close the cursor and roll back after Ctrl-C, instead of discarding the connection.

    A closed SQLite connection keeps its write lock for as long as a traceback refers to an unfinished cursor.
    """
    context.is_disconnect = False


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        if path.name == ":memory:" or self.path.is_dir() or not self.path.parent.is_dir():
            raise InvalidArgument(f"target: {str(path)!r} must name a file in an existing directory")
        # Before SQLite 3.51.3, a write concurrent with another connection's checkpoint can corrupt the WAL.
        # Checkpoints run inside commits, so a lock around each whole transaction prevents that.
        self._thread_lock = threading.RLock()
        self._file_lock = portalocker.Lock(
            self._get_sidecar_path("lock"), "ab", check_interval=_LOCK_POLL_SECONDS, opener=open_private
        )
        self.engine = sa.create_engine(
            "sqlite://",
            creator=self._create_connection,
            poolclass=sa.QueuePool,
            pool_size=16,
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        sa.event.listen(self.engine, "handle_error", _keep_connection)

    def _get_sidecar_path(self, suffix: str) -> Path:
        return self.path.with_name(f"{self.path.name}-{suffix}")

    def make_locked_error(self) -> Unavailable:
        return Unavailable(
            f"another process is keeping {self.path.name} locked; if it is suspended, resume or end it",
            is_locked=True,
        )

    @contextmanager
    def lock_exclusively(self) -> Iterator[None]:
        """Exclude other threads and processes. Raise `Unavailable` after `LOCK_TIMEOUT_SECONDS`."""
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        with self._thread_lock:
            if self._file_lock.fh:  # reentrant call: a write in this thread is opening its connection
                yield
                return
            try:
                # The minimum applies when this process's other threads have used up the timeout.
                self._file_lock.acquire(timeout=max(deadline - time.monotonic(), 0.1))
            except portalocker.AlreadyLocked:
                raise self.make_locked_error() from None
            try:
                yield
            finally:
                self._file_lock.release()

    def read_instance_id(self, db: sa.Connection) -> str:
        """Return the random ID in the `-instance` file, which a copy of the database does not have.

        The file also records the number of revoked tokens. That number never decreases, so a lower one in
        the database means that an older copy has replaced it, and the ID is generated again.
        """
        path = self._get_sidecar_path("instance")

        def read_instance_state() -> tuple[str, int, int]:
            instance_id, recorded_count = path.read_text().split() if path.exists() else ("", "-1")
            revoked_count = db.execute(sa.select(sa.func.count(tokens.c.revoked))).scalar_one()
            return instance_id, int(recorded_count), revoked_count

        instance_id, recorded_count, revoked_count = read_instance_state()
        if recorded_count == revoked_count:
            return instance_id
        with self.lock_exclusively():
            instance_id, recorded_count, revoked_count = read_instance_state()
            if not instance_id or revoked_count < recorded_count:
                instance_id = secrets.token_hex(16)
            with write_atomically(path) as temporary_path:
                temporary_path.write_text(f"{instance_id} {revoked_count}")
        return instance_id

    def _create_connection(self) -> sqlite3.Connection:
        try:
            return self._claim_and_open_file()
        except sqlite3.Error as error:
            if error.sqlite_errorname != "SQLITE_NOTADB":
                raise
        for suffix in ("lock", "host"):
            self._get_sidecar_path(suffix).unlink(missing_ok=True)
        raise InvalidArgument(f"target: {self.path} is not a SQLite database")

    def _claim_and_open_file(self) -> sqlite3.Connection:
        with ExitStack() as stack:
            try:
                stack.enter_context(self.lock_exclusively())
            except Unavailable:
                # If the lock holder has opened the WAL on this host, a reader does not need the lock.
                if not (self._get_sidecar_path("wal").exists() and not self._find_other_host()):
                    raise
            else:
                self._claim_for_this_host()
                if not self.path.exists():  # closing any descriptor of an open database drops its locks
                    self.path.touch(mode=0o600)
            return self._open_connection()

    def _open_connection(self) -> sqlite3.Connection:
        connection = WalLockingConnection(
            self.path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"
                "PRAGMA foreign_keys=ON; SELECT count(*) FROM sqlite_master"
            )
        except sqlite3.Error:
            connection.close()
            raise
        connection.acquire_wal_lock()
        return connection

    def _read_host_file(self) -> Host | None:
        path = self._get_sidecar_path("host")
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        return Host(*lines) if lines else None

    def _find_other_host(self) -> Host | None:
        recorded_host = self._read_host_file()
        return (
            recorded_host
            if recorded_host and not recorded_host.matches(get_current_host(self.path.parent))
            else None
        )

    def _claim_for_this_host(self) -> None:
        """Write this host to the `-host` file. Raise `Conflict` if it names another and the `-wal` exists.

        File locks cannot show whether that host is still running, since not every shared file system
        propagates them.
        """
        path = self._get_sidecar_path("host")
        if (other := self._find_other_host()) and self._get_sidecar_path("wal").exists():
            raise Conflict(
                f"{self.path} is in use by the host {other.name!r}, and SQLite loses data if two hosts share "
                f"a file. Run `asktell serve` on one host and connect to that. If {other.name!r} has crashed "
                f"or is gone, delete {path}."
            )
        if (host := get_current_host(self.path.parent)) != self._read_host_file():
            with write_atomically(path) as temporary_path:
                temporary_path.write_text("\n".join(host), encoding="utf-8")
