"""The engine for Postgres. It keeps no state in a session, so it works behind a transaction pooler."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote
from weakref import WeakValueDictionary

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.engine import ExceptionContext

from asktell.errors import InvalidArgument, PermissionDenied, Unavailable
from asktell_server.store.migrate import VERSION_TABLE
from asktell_server.store.schema import identity

_MAX_WRITERS_PER_STUDY = 3
_WRITE_SLOT_TIMEOUT_SECONDS = 30  # equal to the connection pool's timeout
# With these timeouts, an unreachable host neither blocks calls nor retains its row locks.
_CONNECTION_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "client_encoding": "utf8",
}
# One round trip. Each setting ends with the transaction, so it affects no other client of a pooler.
BEGIN_WRITE = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '120s';
    SET LOCAL lock_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'
"""
# SQLSTATE codes.
_READ_ONLY_TRANSACTION = "25006"
_INSUFFICIENT_PRIVILEGE = "42501"
_NO_USABLE_SCHEMA = "3F000"

# SQLAlchemy parses a single host only, so the host list is removed from the URL first.
_URL_PATTERN = re.compile(
    r"(?P<head>[^:]+://(?:[^:/]*(?::[^@]*)?@)?)(?P<hosts>[^/?]*)(?P<tail>.*)", re.DOTALL
)
_HOST_PATTERN = re.compile(r"(?:\[(?P<ipv6>[^]@]+)]|(?P<name>[^:@]*))(?::(?P<port>\d*))?")


def create_engine(target: str) -> sa.Engine:
    """Return an engine for the URL `target`. Without a password, libpq reads PGPASSWORD and ~/.pgpass."""
    url, host_options = _parse_url(target)
    options = {
        key: value for key, value in (_CONNECTION_DEFAULTS | host_options).items() if key not in url.query
    }
    try:
        engine = sa.create_engine(
            url,
            # A prepared statement belongs to a session, and keeps a plan chosen when the study was small.
            connect_args={**options, "prepare_threshold": None},
            isolation_level="AUTOCOMMIT",  # a read needs no transaction, and a write begins its own
            paramstyle="format",
            pool_size=10,
            max_overflow=5,
            hide_parameters=True,
        )
    except ImportError:
        raise InvalidArgument(
            "target: Postgres needs its driver; install asktell with the extra [postgres]"
        ) from None
    sa.event.listen(engine, "handle_error", _disconnect_if_read_only)
    return engine


def _parse_url(target: str) -> tuple[sa.URL, dict[str, str]]:
    """Return the URL without its hosts, and the libpq options that select among those hosts."""
    parts = _URL_PATTERN.fullmatch(target)
    addresses = parts["hosts"].split(",") if parts else []
    hosts = [host for address in addresses if (host := _HOST_PATTERN.fullmatch(address))]
    if parts is None or len(hosts) < len(addresses):
        # The message does not quote `target`, which may contain a password.
        raise InvalidArgument(
            "target: not a valid Postgres URL; the form is postgresql://user:password@host:port,host:port/name,"
            " with %40 for an @ in the password"
        )
    try:
        url = sa.make_url(parts["head"] + parts["tail"]).set(drivername="postgresql+psycopg")
    except sa.exc.ArgumentError:
        raise InvalidArgument("target: a Postgres URL starts with postgresql://") from None
    options = {
        "host": ",".join(unquote(host["ipv6"] or host["name"]) for host in hosts),
        "port": ",".join(host["port"] or "" for host in hosts),
    }
    if len(hosts) > 1:
        options["target_session_attrs"] = "read-write"
    return url, {key: value for key, value in options.items() if value.strip(",")}


def _get_sqlstate(error: BaseException | None) -> str | None:
    return getattr(getattr(error, "orig", error), "sqlstate", None)


def _disconnect_if_read_only(context: ExceptionContext) -> None:
    """Invalidate the pool, whose connections would otherwise stay on a standby after a failover."""
    if _get_sqlstate(context.original_exception) == _READ_ONLY_TRANSACTION:
        context.is_disconnect = True


def is_privilege_error(error: BaseException | None) -> bool:
    return _get_sqlstate(error) in (_INSUFFICIENT_PRIVILEGE, _NO_USABLE_SCHEMA)


def make_privilege_error(db: Connection) -> PermissionDenied:
    """Return the error for a role that cannot create or upgrade the tables, with the GRANT that it needs."""
    query = """
        SELECT quote_ident(current_user), quote_ident(current_database()),
            quote_ident(coalesce(current_schema(), 'public')),
            (SELECT quote_ident(pg_get_userbyid(relowner)) FROM pg_class
             WHERE oid = to_regclass(:version_table) AND NOT pg_has_role(relowner, 'USAGE'))
    """
    role, database, schema, owner = db.execute(sa.text(query), {"version_table": VERSION_TABLE}).one()
    if owner:
        return PermissionDenied(
            f"the Postgres role {role} lacks privileges on asktell's tables, which {owner} owns; "
            f"connect as {owner}, or have an administrator run: GRANT {owner} TO {role};"
        )
    return PermissionDenied(
        f"the Postgres role {role} cannot create tables; have an administrator run in the database "
        f"{database}: GRANT USAGE, CREATE ON SCHEMA {schema} TO {role};"
    )


def read_database_id(db: Connection) -> str:
    """Return the cluster's system identifier and the database's OID.

    A streaming standby has the same values as its primary. A database loaded from `pg_dump` has others.
    """
    query = """
        SELECT system_identifier || '-' || pg_database.oid
        FROM pg_control_system(), pg_database WHERE datname = current_database()
    """
    return str(db.exec_driver_sql(query).scalar_one())


def read_instance_id(db: Connection) -> str:
    """Return the database ID and a table's OID, which also changes on an in-place `pg_restore --clean`."""
    table_oid = db.exec_driver_sql(f"SELECT '{identity.name}'::regclass::oid").scalar_one()
    return f"{read_database_id(db)}-{table_oid}"


class WriteLimiter:
    """Limits the concurrent writers of each study, because each occupies a connection while it is blocked."""

    def __init__(self) -> None:
        self._semaphores: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()

    @contextmanager
    def acquire_slot(self, study_name: str) -> Iterator[None]:
        semaphore = self._semaphores.setdefault(study_name, threading.Semaphore(_MAX_WRITERS_PER_STUDY))
        if not semaphore.acquire(timeout=_WRITE_SLOT_TIMEOUT_SECONDS):
            raise Unavailable("the database is busy with earlier changes")
        try:
            yield
        finally:
            semaphore.release()
