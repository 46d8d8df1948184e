"""Database connections and transactions."""

import hashlib
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from asktell.atomic_write import write_atomically
from asktell.errors import Conflict, InvalidArgument, Unavailable
from asktell_server.store import migrate, postgres
from asktell_server.store.schema import identity
from asktell_server.store.sqlite import SqliteFile


class Database:
    """A SQLite file or a Postgres database, upgraded to the current schema when it is opened."""

    def __init__(self, target: str) -> None:
        self.sqlite_file: SqliteFile | None = None
        if target.startswith(("postgres:", "postgresql:", "postgresql+")):
            self.engine, self._write_limiter = postgres.create_engine(target), postgres.WriteLimiter()
        elif "://" not in target or target.startswith("sqlite:///"):
            self.sqlite_file = SqliteFile(Path(target.removeprefix("sqlite:///")))
            self.engine = self.sqlite_file.engine
        else:
            scheme = target.partition("://")[0]
            raise InvalidArgument(
                f"target: {scheme!r} is not a database scheme; use a path, sqlite:///… or postgresql://…"
            )
        _FORK_GUARD.register_database(self)
        try:
            self.upgrade_schema()
            self.location_id = self._compute_location_id()
        except BaseException:
            self.close()
            raise

    def upgrade_schema(self, script_directory: Path = migrate.SCRIPT_DIRECTORY) -> None:
        try:
            with self.connect() as db:
                if migrate.is_schema_current(db, script_directory):
                    return
            migrate.apply_pending_revisions(self.begin_write(), script_directory)
        except Unavailable as error:
            if not postgres.is_privilege_error(error.__cause__):
                raise
            with self.connect() as db:
                raise postgres.make_privilege_error(db) from None
        self.close()  # discards the migration's connection, on which foreign keys are disabled

    def _compute_location_id(self) -> str:
        """Return the ID by which the spool distinguishes this database from its copies.

        On Postgres it does not depend on the host, which has many names and may fail over. It starts with
        the digest of the database name, which is all that the spool entries of earlier releases carry.
        """
        if self.sqlite_file:
            return _compute_digest(self.sqlite_file.path)
        with self.connect() as db:
            database_id = postgres.read_database_id(db)
        return _compute_digest(self.engine.url.database or "") + _compute_digest(database_id)

    def read_instance_id(self) -> str:
        """Return an ID that survives restarts and failovers, and changes when a backup is restored.

        Call it after each revocation of a token too, so that a SQLite file records the revocation.
        """
        with self.connect() as db:
            return (
                self.sqlite_file.read_instance_id(db) if self.sqlite_file else postgres.read_instance_id(db)
            )

    def check_writable(self) -> None:
        """Raise `Unavailable` if the database is unreachable or read-only. No row is modified or locked."""
        with self.connect() as db:
            # Postgres rejects FOR UPDATE in a read-only session. SQLite has no such clause, and no standby.
            db.execute(sa.select(identity).where(sa.false()).with_for_update()).close()

    def connect(self) -> AbstractContextManager[Connection]:
        """Return a connection for reads, on which each statement sees every earlier commit."""
        return self._open_connection(nullcontext())

    def begin_write(self, study_name: str = "") -> AbstractContextManager[Connection]:
        """Return a transaction that commits durably on exit, and rolls back on an exception.

        `study_name` is the study whose row the transaction will lock, if any.
        """
        if self.sqlite_file:
            return self._open_connection(self.sqlite_file.lock_exclusively(), "BEGIN IMMEDIATE")
        return self._open_connection(self._write_limiter.acquire_slot(study_name), postgres.BEGIN_WRITE)

    @contextmanager
    def _open_connection(
        self, lock: AbstractContextManager[None], begin_statement: str = ""
    ) -> Iterator[Connection]:
        dbapi = self.engine.dialect.loaded_dbapi
        try:
            with _FORK_GUARD, lock, self.engine.connect() as db:  # closing it rolls back
                if begin_statement:
                    db.exec_driver_sql(begin_statement).close()
                yield db
                if begin_statement:
                    db.commit()
        except (dbapi.Error, sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            cause = getattr(error, "orig", error)
            is_bug = isinstance(cause, dbapi.IntegrityError | dbapi.ProgrammingError | dbapi.DataError)
            if is_bug and not postgres.is_privilege_error(cause):
                raise  # not transient, so it must not be retried as `Unavailable`
            if self.sqlite_file and getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise self.sqlite_file.make_locked_error() from error
            first_line = str(cause).partition("\n")[0]
            raise Unavailable(f"the database cannot be used: {first_line}") from error

    def write_backup(self, destination: Path) -> None:
        """Write a consistent copy to `destination` without blocking writers."""
        if self.sqlite_file is None:
            raise InvalidArgument("target: back up Postgres with its own pg_dump")
        if destination.exists():
            raise Conflict(f"{destination} exists already; name a new file")
        with (
            self.connect() as connection,
            write_atomically(destination) as temporary_path,
            closing(sqlite3.connect(temporary_path)) as copy,
        ):
            connection.connection.backup(copy)

    def close(self) -> None:
        self.engine.dispose()


def _compute_digest(value: str | Path) -> str:
    return hashlib.blake2b(os.fsencode(value), digest_size=6).hexdigest()


class _ForkGuard:
    """Delays `fork` until no connection is in use, and closes the pooled connections first.

    A child process inherits a SQLite connection without its POSIX locks. The parent could then delete the
    write-ahead log while the child writes to it.
    """

    def __init__(self) -> None:
        self._databases: weakref.WeakSet[Database] = weakref.WeakSet()
        self._reset_state()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._drain_connections,
                after_in_parent=self._unblock_connections,
                after_in_child=self._reset_state,
            )

    def _reset_state(self) -> None:
        self._lock = threading.RLock()
        self._condition = threading.Condition(self._lock)
        self._connection_count = self._pending_fork_count = 0

    def register_database(self, database: Database) -> None:
        with self._lock:
            self._databases.add(database)

    def __enter__(self) -> None:
        with self._lock:
            while self._pending_fork_count:
                self._condition.wait()
            self._connection_count += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._connection_count -= 1
            if self._pending_fork_count:
                self._condition.notify_all()

    def _drain_connections(self) -> None:
        with self._lock:
            self._pending_fork_count += 1
            self._condition.wait_for(lambda: not self._connection_count)
            for database in self._databases:
                database.close()

    def _unblock_connections(self) -> None:
        with self._lock:
            self._pending_fork_count -= 1
            self._condition.notify_all()


_FORK_GUARD = _ForkGuard()
