"""A streaming standby and a pgbouncer, on loopback, for a `Postgres` of the test harness."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from tests.harness import Postgres, find_free_port, find_postgres_bin_directory, wait_until


def query_value(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(query).fetchone()[0]


class Standby(Postgres):
    """A read-only replica that streams from `primary`."""

    def __init__(self, primary):
        self.data_directory = Path(tempfile.mkdtemp(prefix="asktell-standby-"))
        self.port, self.is_durable, self.user, self.primary = find_free_port(), False, primary.user, primary
        if self.user:
            shutil.chown(self.data_directory, self.user)
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        command = [
            find_postgres_bin_directory() / "pg_basebackup",
            "-D",
            self.data_directory,
            "-d",
            primary.get_url("postgres"),
        ]
        subprocess.run([*command, *options], user=self.user, cwd=self.data_directory, check=True)

    def wait_for_replay(self):
        flush_lsn = query_value(self.primary.get_url("postgres"), "SELECT pg_current_wal_flush_lsn()")
        wait_until(
            lambda: query_value(self.get_url("postgres"), f"SELECT pg_last_wal_replay_lsn() >= '{flush_lsn}'")
        )

    def promote(self):
        assert query_value(self.get_url("postgres"), "SELECT pg_promote()")


@contextmanager
def run_pgbouncer(cluster, database_name, pool_size):
    """Yield the URL of `database_name` behind a pgbouncer in transaction mode."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if program is None:
        pytest.skip("pgbouncer is not installed")
    port = find_free_port()
    url = f"postgresql://postgres@127.0.0.1:{port}/{database_name}"

    def is_accepting_queries():
        with suppress(psycopg.OperationalError):
            return query_value(url, "SELECT true")
        return False

    with tempfile.TemporaryDirectory(prefix="asktell-pgbouncer-") as directory:
        if cluster.user:
            shutil.chown(directory, cluster.user)
        (configuration := Path(directory, "pgbouncer.ini")).write_text(
            f"[databases]\n{database_name} = host=127.0.0.1 port={cluster.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {pool_size}\n"
        )
        with subprocess.Popen([program, "--quiet", configuration], user=cluster.user) as process:
            try:
                wait_until(is_accepting_queries)
                yield url
            finally:
                process.kill()
