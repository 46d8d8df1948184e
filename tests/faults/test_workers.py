"""Concurrent, killed, suspended and forked worker processes."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import sqlalchemy as sa

import asktell
from asktell_server.store import studies
from asktell_server.store.database import Database
from tests.faults.workers import (
    kill_worker,
    read_line,
    resume_worker,
    start_worker,
    wait_for_success,
)
from tests.harness import Server, wait_until
from tests.studies import create_small_study, get_trial_states

# The processes fork after the imports, which dominate their startup time.
CONCURRENCY_PRELUDE = """
    import multiprocessing, asktell_server.service, asktell_server.optimizer.optimizer, alembic.command
    def run_concurrently(*jobs):
        processes = [multiprocessing.get_context("fork").Process(target=job) for job in jobs]
        [process.start() for process in processes]
        [process.join() for process in processes]
        assert not any(process.exitcode for process in processes)
    def run_trials(trial_count):
        study = create_small_study(asktell.connect(target))
        for _ in range(trial_count):
            trial = study.ask()
            trial.tell(trial.id)
"""


def test_concurrent_processes_get_unique_ids_and_queued_points(database):
    with asktell.connect(database) as client:
        study = create_small_study(client)
        queued_params = [study.enqueue({"x": i / 10, "y": 0}).params for i in range(10)]
        wait_for_success(
            start_worker(
                database, CONCURRENCY_PRELUDE + "\n    run_concurrently(*[lambda: run_trials(50)] * 8)"
            )
        )
        stored_trials = study.trials()
    assert [trial.value for trial in stored_trials] == list(range(1, 401))
    assert [(trial.params, trial.handout) for trial in stored_trials[:10]] == [
        (params, 1) for params in queued_params
    ]
    assert len({tuple(trial.params.values()) for trial in stored_trials}) == 400


def test_concurrent_processes_initialize_new_sqlite_file(tmp_path):
    code = """
    def poll_trials():
        study = create_small_study(asktell.connect(target))
        while len(study.trials("completed")) < 64:
            time.sleep(0.05)
    run_concurrently(poll_trials, *[lambda: run_trials(2)] * 32)
    """
    stdout, stderr = wait_for_success(start_worker(tmp_path / "new.db", CONCURRENCY_PRELUDE + code))
    # Under load, a process can wait for the database lock long enough to log a warning.
    notice = r"asktell: .*(new\.db locked; .*retrying|is back)"
    assert not (stdout + re.sub(notice, "", stderr)).strip()
    with asktell.connect(tmp_path / "new.db") as client:
        assert [(status.name, status.counts["completed"]) for status in client.studies()] == [("small", 64)]


def test_concurrent_servers_initialize_empty_database(postgres):
    url = postgres.create_database()
    with ExitStack() as stack:
        servers = [Server(url).launch() for _ in range(3)]
        for server in servers:
            stack.callback(server.kill)
        for server in servers:
            client = stack.enter_context(asktell.connect(server.wait_until_ready().target))
            create_small_study(client).ask().tell(1.0)
        client = stack.enter_context(asktell.connect(url))
        assert get_trial_states(create_small_study(client)) == ["completed"] * 3


EVALUATE_ONE_TRIAL = """
    for trial in asktell.connect(target, worker=(sys.argv[3:] or [None])[0]).study(sys.argv[2]):
        print_line(trial.key)
        input()
        trial.tell(-1.0)
        break
"""


def test_killed_worker_point_is_reassigned(remote, name):
    study = create_small_study(remote, name, budget=10, lease=0.3)
    key = read_line(process := start_worker(remote.connection.endpoint.target, EVALUATE_ONE_TRIAL, name))
    kill_worker(process)
    for trial in study:
        trial.tell(1.0)
    assert len(study.trials("completed")) == 10
    assert key in [trial.key for trial in study.trials("completed")]


@pytest.mark.parametrize("worker_name", [[], ["rig"]])
def test_point_that_crashes_every_worker_is_marked_failed(remote, name, worker_name):
    study = create_small_study(remote, name, budget=1, lease=0.5)
    keys = set()
    for _ in range(3):
        process = start_worker(remote.connection.endpoint.target, EVALUATE_ONE_TRIAL, name, *worker_name)
        keys.add(read_line(process))
        kill_worker(process)
    assert list(study) == []
    assert (len(keys), get_trial_states(study)[-1], study.status().spent) == (1, "failed", 1)


def test_late_result_after_reassignment_is_stored(remote, name):
    study = create_small_study(remote, name, budget=1, lease=0.3)
    read_line(suspended_worker := start_worker(remote.connection.endpoint.target, EVALUATE_ONE_TRIAL, name))
    suspended_worker.send_signal(signal.SIGSTOP)
    for trial in study:
        trial.tell(1.0)
    suspended_worker.send_signal(signal.SIGCONT)
    resume_worker(suspended_worker)
    wait_for_success(suspended_worker)
    assert [trial.value for trial in study.trials()] == [-1.0, 1.0]


def test_forked_child_can_tell_and_does_not_release_parent_trial(client, target, name):
    study = create_small_study(client, name, budget=2)
    code = """
    for trial in asktell.connect(target).study(sys.argv[2]):
        if not (child := os.fork()):
            if trial.id == 2:
                trial.tell(2.0)
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        if trial.id == 1:
            assert trial.study.trial(1).state == "running"
            trial.tell(1.0)
    """
    wait_for_success(start_worker(target, code, name))
    assert [trial.value for trial in study.trials()] == [1.0, 2.0]


def test_orphaned_child_renews_no_lease_and_loses_no_result(tmp_path):
    code = """
    for trial in create_small_study(asktell.connect(target), budget=1, lease=0.3):
        if os.fork():
            trial.study.connection.close()
            os._exit(0)
        trial.study.add({"x": 0, "y": 0}, 5.0)
        print_line("forked")
        input()
        os._exit(0)
    """
    read_line(orphan := start_worker(tmp_path / "a.db", code))
    with asktell.connect(tmp_path / "a.db") as client:
        study = client.study("small")
        wait_until(lambda: study.take().trials)
        assert get_trial_states(study) == ["lost", "completed", "running"]
    resume_worker(orphan)
    wait_for_success(orphan)


def test_tell_blocked_by_suspended_process_is_spooled_logged_and_stored(tmp_path):
    lock_code = """
    from asktell_server.store.database import Database
    with Database(target).begin_write():
        print_line("locked")
        input()
    """
    tell_code = """
    import asktell.transport.connection, asktell_server.store.sqlite
    asktell_server.store.sqlite.LOCK_TIMEOUT_SECONDS = 0.01
    asktell.transport.connection.CONNECT_TIMEOUT_SECONDS = 0.01
    asktell.connect(target).study("small").tell(1, 0.5)
    """
    with asktell.connect(target := tmp_path / "a.db") as client, ExitStack() as processes:
        (study := create_small_study(client)).ask()
        processes.callback(kill_worker, lock_holder := start_worker(target, lock_code))
        read_line(lock_holder)
        lock_holder.send_signal(signal.SIGSTOP)
        processes.callback((tell_process := start_worker(target, tell_code)).kill)
        assert "a.db locked; if it is suspended" in tell_process.stderr.readline()
        assert len(list(client.connection.spool.directory.glob("*.Tell"))) == 1
        assert get_trial_states(study) == ["running"]
        lock_holder.send_signal(signal.SIGCONT)
        resume_worker(lock_holder)
        wait_for_success(tell_process)
        assert study.trial(1).value == 0.5
        assert list(client.connection.spool.directory.iterdir()) == []


def test_calls_blocked_on_one_study_do_not_exhaust_connection_pool(postgres):
    target = postgres.create_database()
    with asktell.connect(target, patience=0) as client, ThreadPoolExecutor(21) as pool:
        locked_study, other_study = create_small_study(client, "locked"), create_small_study(client, "other")
        trials, database = locked_study.ask_batch(20), Database(target)
        blocked_count_query = sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")
        with database.begin_write() as db:
            studies.find_study(db, "locked", for_update=True)  # simulates a long import
            futures = [pool.submit(trial.tell, 1.0) for trial in trials]
            wait_until(
                lambda: all(future.running() for future in futures) and db.scalar(blocked_count_query) > 1
            )
            for _ in range(10):
                pool.submit(lambda: other_study.ask().tell(1.0)).result(20)
        database.close()
        assert [future.exception() for future in futures] == [None] * 20
