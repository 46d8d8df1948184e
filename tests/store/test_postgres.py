"""Postgres deployments: poolers, standbys, unprivileged roles and restored dumps."""

import hashlib
import secrets
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import psycopg
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import asktell
from asktell_server.store import postgres as postgres_engine
from asktell_server.store.database import Database
from tests.harness import (
    ASKTELL,
    LossyProxy,
    Postgres,
    Server,
    find_free_port,
    find_postgres_bin_directory,
    wait_until,
)
from tests.store.clusters import Standby, query_value, run_pgbouncer
from tests.studies import create_small_study, get_trial_states


def get_database_name(url):
    return url.rpartition("/")[2]


def read_ids(url):
    with closing(Database(url)) as store:
        return store.location_id, store.read_instance_id()


def is_serving(server):
    with grpc.insecure_channel(f"127.0.0.1:{server.port}", [("grpc.enable_http_proxy", 0)]) as channel:
        response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return response.status == response.SERVING


@pytest.fixture
def primary(postgres):
    """A cluster that one test may copy and kill. `postgres` skips the test if Postgres is missing."""
    with Postgres() as cluster:
        yield cluster


def test_concurrent_workers_store_every_result_through_pgbouncer(postgres):
    def run_worker(url):
        with asktell.connect(url) as client:
            study = create_small_study(client, budget=40)
            study.add_many([({"x": 0.5, "y": 0.5}, 0.5)] * 3)
            for trial in study:
                trial.tell(trial.params["x"])

    direct_url = postgres.create_database()
    with run_pgbouncer(postgres, get_database_name(direct_url), pool_size=2) as url:
        with ThreadPoolExecutor() as executor:
            list(executor.map(run_worker, [url] * 4))
        assert read_ids(url) == read_ids(direct_url)
    with asktell.connect(direct_url) as client:
        trials = create_small_study(client).trials()
    assert len(trials) == 40 + 4 * 3
    assert all(trial.value == trial.params["x"] for trial in trials)


def test_commits_through_pgbouncer_are_durable_and_leave_session_unchanged(postgres):
    name = get_database_name(postgres.create_database())
    postgres.execute(f"ALTER DATABASE {name} SET synchronous_commit = off")
    session_state_query = """
        SELECT array_agg(name || '=' || setting ORDER BY name)
            || ARRAY(SELECT name FROM pg_prepared_statements)
            || ARRAY(SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
        FROM pg_settings
    """
    # With one server connection, every client uses the same session.
    with run_pgbouncer(postgres, name, pool_size=1) as url:
        state_before = query_value(url, session_state_query)
        with asktell.connect(url) as client, closing(Database(url)) as store:
            for trial in create_small_study(client).ask_batch(8):
                trial.tell(1.0)
            assert query_value(url, session_state_query) == state_before
            assert "synchronous_commit=off" in state_before
            with store.begin_write() as db:
                assert db.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


def test_server_recovers_when_address_resolves_to_primary_again(primary):
    name = get_database_name(primary.create_database())
    with (
        Standby(primary) as standby,
        LossyProxy(primary.port, None) as proxy,
        Server(f"postgresql://postgres@{proxy.target.removeprefix('grpc://')}/{name}") as server,
        asktell.connect(server.target, patience=30) as client,
    ):
        trial = (study := create_small_study(client)).ask()
        assert is_serving(server)
        standby.wait_for_replay()
        proxy.upstream_port = standby.port
        primary.execute(
            f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        assert get_trial_states(study) == ["running"]  # the standby serves reads
        assert not is_serving(server)
        with (
            asktell.connect(server.target, patience=0) as no_retry_client,
            pytest.raises(asktell.Unavailable, match="read-only"),
        ):
            create_small_study(no_retry_client).ask()
        assert get_trial_states(study) == [
            "running"
        ]  # leaves a connection to the standby in the server's pool
        proxy.upstream_port = primary.port  # the standby stays up, and so does that connection
        trial.tell(1.0)
        wait_until(lambda: is_serving(server))
        assert get_trial_states(study) == ["completed"]


def test_multi_host_url_selects_primary_and_follows_failover(primary):
    name = get_database_name(primary.create_database())
    with Standby(primary) as standby:
        hosts = ",".join(f"127.0.0.1:{port}" for port in (find_free_port(), standby.port, primary.port))
        with asktell.connect(url := f"postgresql://postgres@{hosts}/{name}") as client:
            first, second = (study := create_small_study(client)).ask_batch(2)
            first.tell(1.0)
            ids_before = read_ids(url)
            standby.wait_for_replay()
            primary.kill()
            standby.promote()
            second.tell(2.0)
            assert [trial.value for trial in study.trials()] == [1.0, 2.0]
            assert read_ids(url) == ids_before


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("postgres://me:p%40s/s,x@one:1,two/db", {"password": "p@s/s,x", "host": "one,two", "port": "1,"}),
        ("postgresql://[::1]:1,[::2]:2/db", {"host": "::1,::2", "port": "1,2", "database": "db"}),
        ("postgresql://me@server:secret@one", {"username": "me@server", "host": "one", "port": None}),
        ("postgresql://%2Frun%2Fpostgresql/db", {"host": "/run/postgresql"}),
        ("postgresql:///db", {"host": None, "database": "db"}),
    ],
)
def test_url_forms_are_parsed(target, expected):
    url, options = postgres_engine._parse_url(target)
    actual = url.translate_connect_args() | options
    assert {key: actual.get(key) for key in expected} == expected


@pytest.mark.parametrize("authority", ["me:hunter@2nd@127.0.0.1", "me:hunter/2nd", "me:2nd@127.0.0.1:hunter"])
def test_malformed_url_error_omits_password(authority):
    with pytest.raises(asktell.InvalidArgument, match="host:port") as error:
        asktell.connect(f"postgresql://{authority}/db")
    assert "hunter" not in str(error.value) and "2nd" not in str(error.value)


@pytest.mark.parametrize("missing_privilege", ["create", "usage", "ownership"])
def test_missing_privilege_error_contains_working_grant(postgres, missing_privilege):
    admin_url, role = postgres.create_database(), f"Lab-{secrets.token_hex(4)}"
    postgres.execute(f'CREATE ROLE "{role}" LOGIN')
    url = admin_url.replace("//postgres@", f"//{role}@")
    table_count_query = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        if missing_privilege == "usage":
            admin.execute("REVOKE USAGE ON SCHEMA public FROM PUBLIC")
        if missing_privilege == "ownership":
            asktell.connect(admin_url).close()
        table_count = query_value(admin_url, table_count_query)
        command = [*ASKTELL, "serve", "--target", url, "--listen", f"127.0.0.1:{find_free_port()}"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        (line,) = result.stderr.splitlines()
        assert result.returncode == 1
        assert query_value(admin_url, table_count_query) == table_count
        admin.execute(line[line.index("GRANT") :])
    with asktell.connect(url) as client:
        (study := create_small_study(client)).ask().tell(1.0)
        assert get_trial_states(study) == ["completed"]


def test_restored_dump_has_distinct_identity(postgres, primary):
    def restore_dump(url):
        subprocess.run(
            [find_postgres_bin_directory() / "pg_restore", "--clean", "--if-exists", "-d", url],
            input=dump,
            check=True,
        )

    name = get_database_name(url := postgres.create_database())
    location_id, instance_id = read_ids(url)
    dump = subprocess.check_output([find_postgres_bin_directory() / "pg_dump", "--format=custom", url])
    primary.execute(f"CREATE DATABASE {name}")
    restore_dump(primary.get_url(name))
    copy_location_id, copy_instance_id = read_ids(primary.get_url(name))
    assert copy_location_id != location_id and copy_instance_id != instance_id
    assert read_ids(url) == (location_id, instance_id)
    # Spool entries of the first release carry this digest.
    assert location_id.startswith(hashlib.blake2b(name.encode(), digest_size=6).hexdigest())

    restore_dump(url)
    restored_location_id, restored_instance_id = read_ids(url)
    assert restored_location_id == location_id and restored_instance_id != instance_id
