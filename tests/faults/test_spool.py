"""A result that is not acknowledged promptly is spooled, for every RPC and target type."""

import shutil
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import psycopg
import pytest

import asktell
from asktell.serialization import pb
from asktell.transport import spool
from tests.faults.workers import (
    kill_worker,
    list_spool_entries,
    read_line,
    resume_worker,
    start_worker,
    wait_for_success,
)
from tests.harness import Postgres, Server, find_postgres_bin_directory, wait_until
from tests.studies import create_small_study, get_trial_states


@contextmanager
def lock_database(database):
    if "://" in str(database):
        with psycopg.connect(database) as connection:
            connection.execute("SELECT * FROM asktell_studies FOR UPDATE")
            yield
    else:
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


@contextmanager
def suspend_server(server):
    server.process.send_signal(signal.SIGSTOP)
    yield
    server.kill()  # so that it never handles the requests in its socket buffer


@pytest.fixture
def spool_calls(tmp_path, monkeypatch):
    """Return a function that makes calls on `studies.db` during an outage, so that each is spooled."""
    monkeypatch.setattr("asktell_server.store.sqlite.LOCK_TIMEOUT_SECONDS", 0.01)

    def spool_calls(*calls):
        with lock_database(tmp_path / "studies.db"):
            for call in calls:
                with pytest.raises(asktell.Unavailable, match="kept in"):
                    call()

    return spool_calls


@pytest.fixture
def study(tmp_path, spool_calls):
    with asktell.connect(tmp_path / "studies.db", patience=0) as client:
        yield create_small_study(client)


SEND_ALL_RESULT_CALLS = """
    import threading
    study = create_small_study(asktell.connect(target))
    trials = study.ask_batch(5)
    trials[2].tell(-1.0)
    trials[3].tell(-1.0)
    reopened_study = asktell.connect(target).study("small")
    print_line("ready")
    input()
    for call in [
        lambda: trials[0].tell(1.0),
        lambda: trials[1].fail("crashed"),
        lambda: trials[2].correct(3.0),
        lambda: trials[3].withdraw("contaminated"),
        lambda: reopened_study.tell(5, 5.0),
    ]:
        threading.Thread(target=call).start()
    study.add({"x": 0.5, "y": 0.5}, 6.0)
"""


@pytest.mark.parametrize(
    ("target_type", "signal_number"),
    [("grpc", signal.SIGTERM), ("postgres", signal.SIGKILL), ("sqlite", signal.SIGTERM)],
)
def test_every_result_call_survives_signal_while_target_is_blocked(
    tmp_path, postgres, target_type, signal_number
):
    database = postgres.create_database() if target_type == "postgres" else tmp_path / "studies.db"
    with ExitStack() as stack:
        server = stack.enter_context(Server(database)) if target_type == "grpc" else None
        stack.callback(
            kill_worker, process := start_worker(server.target if server else database, SEND_ALL_RESULT_CALLS)
        )
        read_line(process)
        with suspend_server(server) if server else lock_database(database):
            resume_worker(process)
            wait_until(lambda: len(list_spool_entries()) == 6, 9)  # before the lock timeout of Postgres
            process.send_signal(signal_number)
            assert process.wait() == -signal_number
    with asktell.connect(database) as client:
        assert (client.flush(), list_spool_entries()) == (6, [])
        assert [(trial.state, trial.value) for trial in client.study("small").trials()] == [
            ("completed", 1.0),
            ("failed", None),
            ("completed", 3.0),
            ("cancelled", None),
            ("completed", 5.0),
            ("completed", 6.0),
        ]


def test_daemon_thread_call_is_spooled_at_exit(tmp_path):
    code = """
    import threading
    asktell.transport.unacknowledged.SPOOL_DELAY_SECONDS = 600
    trial = create_small_study(asktell.connect(target)).ask()
    has_started = threading.Event()
    trial.study.connection._call_once = lambda *_: (has_started.set(), time.sleep(600))
    threading.Thread(target=trial.tell, args=[0.5], daemon=True).start()
    has_started.wait()
    """
    wait_for_success(start_worker(tmp_path / "studies.db", code))
    assert [entry.read_request().value for entry in list_spool_entries()] == [0.5]


@pytest.mark.parametrize("value", [1.0, {"misspelled": 1.0}])
def test_slow_acknowledged_call_leaves_no_entry(postgres, value):
    with asktell.connect(url := postgres.create_database()) as client, ThreadPoolExecutor() as pool:
        trial = create_small_study(client).ask()
        with lock_database(url):
            future = pool.submit(trial.tell, value)
            wait_until(list_spool_entries)
        assert isinstance(future.exception(), type(None) if value == 1.0 else asktell.InvalidArgument)
        assert list(spool.get_spool_directory().glob("*/*")) == []


def test_spool_write_is_retried_after_disk_full(postgres):
    code = """
    import resource
    trial = create_small_study(asktell.connect(target)).ask()
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    print_line("ready")
    input()
    trial.tell(0.5)
    """
    with ExitStack() as stack:
        stack.callback(kill_worker, process := start_worker(url := postgres.create_database(), code))
        read_line(process)
        stack.enter_context(lock_database(url))
        resume_worker(process)
        assert "could not spool" in process.stderr.readline()
        subprocess.run(["prlimit", f"--pid={process.pid}", "--fsize=unlimited"], check=True)
        assert [entry.read_request().value for entry in wait_until(list_spool_entries)] == [0.5]


def test_dump_on_other_cluster_does_not_consume_entry(postgres):
    with (
        asktell.connect(url := postgres.create_database(), patience=0) as client,
        Postgres() as other_cluster,
    ):
        trial = create_small_study(client).ask()
        other_cluster.execute(f"CREATE DATABASE {(database_name := url.rpartition('/')[2])}")
        copy_url = other_cluster.get_url(database_name)
        dump = subprocess.check_output([find_postgres_bin_directory() / "pg_dump", url])
        subprocess.run(
            [find_postgres_bin_directory() / "psql", copy_url], input=dump, check=True, capture_output=True
        )
        postgres.kill()
        try:
            with pytest.raises(asktell.Unavailable, match="kept in"):
                trial.tell(0.5)
        finally:
            postgres.start()
        with asktell.connect(copy_url) as copy:
            copy.study("small").ask()
            assert (copy.study("small").best().value, copy.study("small").status().spooled_count) == (0.5, 0)
    with asktell.connect(url) as client:
        assert (client.flush(), client.study("small").best().value, list_spool_entries()) == (1, 0.5, [])


def test_entries_with_short_location_id_are_consumed_or_stay_rejected(postgres):
    with asktell.connect(postgres.create_database()) as client:
        study, endpoint = create_small_study(client), client.connection.endpoint
        released_spool = spool.Spool(endpoint.database_uid, endpoint.location_id[:12])
        for trial, rejection in zip(study.ask_batch(2), [None, asktell.Conflict("stale")], strict=True):
            request = study.build_request(
                pb.TellRequest, request_id=trial.uid, trial_uid=trial.uid, value=1.0
            )
            released_spool.write_entry("Tell", request, rejection)
        assert (client.flush(), get_trial_states(study), len(list_spool_entries())) == (
            1,
            ["completed", "running"],
            1,
        )


@pytest.mark.parametrize("cause", ["not a directory", "no space"])
def test_unwritable_spool_is_reported_before_first_evaluation(tmp_path, cause):
    code = """
    import resource
    study = create_small_study(asktell.connect(target))
    if sys.argv[2] == "no space":
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    study.optimize(lambda x, y: print_line("evaluated"))
    """
    if cause == "not a directory":  # permissions would not stop root
        spool.get_spool_directory().touch()
    stdout, stderr = start_worker(tmp_path / "studies.db", code, cause).communicate()
    assert (stdout, "InvalidArgument: ASKTELL_SPOOL: cannot write" in stderr) == ("", True)
    with asktell.connect(tmp_path / "studies.db") as client:
        assert get_trial_states(client.study("small")) == []


def test_result_of_trial_removed_by_restore_is_added_from_spool(study, spool_calls, tmp_path, cli):
    cli("backup", copy := tmp_path / "copy.db", "--target", tmp_path / "studies.db")
    first, second, withdrawn = study.ask_batch(3)
    spool_calls(
        lambda: first.tell(1.0, noise=0.1, params={"x": 0.125}),
        lambda: study.tell(second.id, {study.status().objectives[0]: 2.0}),
        lambda: withdrawn.tell(3.0),
    )
    study.connection.spool.write_entry(
        "Withdraw", study.build_request(pb.TrialChange, trial_uid=withdrawn.uid)
    )
    remaining_entries = cli("flush", "--json", "--target", copy, exit_code=1)["kept"]
    assert [item["params"] for item in remaining_entries] == [
        first.params,
        second.params,
        withdrawn.params,
        None,
    ]
    assert "flush --refused" in remaining_entries[0]["why"]
    shutil.copytree(spool.get_spool_directory(), tmp_path / "saved")
    for _ in range(2):  # the second pass simulates a crash before the entries were removed
        assert cli("flush", "--refused", "--json", "--target", copy, exit_code=1)["delivered"] == 2
        shutil.copytree(tmp_path / "saved", spool.get_spool_directory(), dirs_exist_ok=True)
    with asktell.connect(copy) as restored:
        assert [
            (trial.params, trial.value, list(trial.noise.values()))
            for trial in restored.study("small").trials()
        ] == [
            (first.params | {"x": 0.125}, 1.0, [0.1]),
            (second.params, 2.0, []),
        ]


@pytest.mark.parametrize("clock_error_seconds", [-600, 600])
def test_tell_by_number_is_independent_of_worker_clock(study, tmp_path, clock_error_seconds):
    code = """
    import asktell_server.store.sqlite
    asktell_server.store.sqlite.LOCK_TIMEOUT_SECONDS = 0.01
    read_clock = time.time_ns
    time.time_ns = lambda: read_clock() + int(sys.argv[2]) * 10**9
    time.time = lambda: time.time_ns() / 1e9
    study = asktell.connect(target, patience=0).study("small")
    print_line("ready")
    input()
    study.tell(1, 1.0)
    """
    study.ask()
    read_line(process := start_worker(tmp_path / "studies.db", code, clock_error_seconds))
    with lock_database(tmp_path / "studies.db"):
        assert "kept in" in process.communicate("\n")[1]
    (entry,) = list_spool_entries()
    assert entry.read_request().not_after == pytest.approx(time.time(), abs=200)
    assert (study.connection.flush_spool(), study.best().value) == (1, 1.0)


def test_best_and_status_report_spooled_results(study, spool_calls, tmp_path, cli, caplog):
    first, second = study.ask_batch(2)
    first.tell(3.0)
    spool_calls(lambda: second.tell(1.0), lambda: study.add_many([({"x": 0.5, "y": 0.5}, 2.0)] * 2))
    target, notice = ["--target", tmp_path / "studies.db"], "3 results wait in the spool"
    assert notice in cli("status", *target)
    assert notice in cli("status", "small", *target)
    assert cli("status", "small", "--json", *target)["spooled_count"] == 3
    assert cli("best", "small", "--json", *target)["spooled_count"] == 3
    assert notice in caplog.text
    with asktell.connect(tmp_path / "studies.db") as client:
        assert create_small_study(client, "other").status().spooled_count == 0
        client.flush()
    assert "spool" not in repr(study.status())
