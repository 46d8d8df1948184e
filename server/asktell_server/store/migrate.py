"""Schema upgrades at startup. Alembic is slow to import, so it is loaded only if a revision is pending."""

import threading
from contextlib import AbstractContextManager
from pathlib import Path

import sqlalchemy as sa
lazy from alembic import command
lazy from alembic.config import Config

from asktell.errors import Conflict

VERSION_TABLE = "asktell_version"
_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# The scripts are in this package in a wheel, and in the repository root in a source checkout.
SCRIPT_DIRECTORY = (
    _PACKAGE_DIRECTORY / "alembic"
    if (_PACKAGE_DIRECTORY / "alembic").is_dir()
    else _PACKAGE_DIRECTORY.parents[2] / "alembic"
)
_ADVISORY_LOCK_KEY = int.from_bytes(b"asktell")
_ALEMBIC_LOCK = threading.Lock()  # Alembic keeps its context in module globals


def list_revisions(script_directory: Path = SCRIPT_DIRECTORY) -> list[str]:
    return sorted(path.name.partition("_")[0] for path in script_directory.glob("versions/*_*.py"))


def is_schema_current(connection: sa.Connection, script_directory: Path) -> bool:
    known_revisions = list_revisions(script_directory)
    return _read_revision(connection, known_revisions) == known_revisions[-1]


def apply_pending_revisions(
    transaction: AbstractContextManager[sa.Connection], script_directory: Path
) -> None:
    """Upgrade the schema in `transaction`. On SQLite, foreign keys stay disabled on its connection."""
    config = Config()  # imports Alembic before the database is locked
    config.set_main_option("script_location", str(script_directory).replace("%", "%%"))
    with _ALEMBIC_LOCK, transaction as connection:
        if connection.dialect.name == "sqlite":
            # Rebuilding a table would cascade to its children; the pragma works only between transactions.
            for statement in ("ROLLBACK", "PRAGMA foreign_keys=OFF", "BEGIN IMMEDIATE"):
                connection.exec_driver_sql(statement)
        else:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")  # another server's upgrade may be slow
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK_KEY)))
        _read_revision(connection, list_revisions(script_directory))
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def _read_revision(connection: sa.Connection, known_revisions: list[str]) -> str | None:
    """Return the database's revision. Raise `Conflict` if it is not in `known_revisions`."""
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if revision is not None and revision not in known_revisions:
        raise Conflict(
            f"the database has schema {revision}, newer than this asktell's {known_revisions[-1]}; "
            "upgrade asktell"
        )
    return revision
