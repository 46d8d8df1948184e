"""Server crashes, database outages and dropped responses."""

import json
import shutil
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import psycopg
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import asktell
from asktell.transport import spool
from tests.faults.workers import (
    kill_worker,
    list_spool_entries,
    read_line,
    resume_worker,
    start_worker,
    wait_for_success,
)
from tests.harness import ASKTELL, LossyProxy, Server, find_free_port, wait_until
from tests.studies import assert_rejected, create_small_study, get_trial_states, quadratic


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "served.db", log_path=tmp_path / "log") as server:
        yield server


def test_server_crash_does_not_change_suggestion_sequence(server, local, name):
    def run_study(client, interrupt):
        study = create_small_study(client, name, policy="ei", seed=7, budget=50)
        for trial in study:
            if trial.id in (3, 30, 45):
                interrupt()
            trial.tell(quadratic(**trial.params) + 0.01 * (trial.id % 3))
        return [(trial.params, trial.value, trial.source) for trial in study.trials()]

    with asktell.connect(server.target) as client:
        assert run_study(client, lambda: (server.kill(), server.start())) == run_study(local, lambda: None)


def test_pending_trials_survive_server_crash(server):
    with asktell.connect(server.target) as client:
        study = create_small_study(client, space={"n": asktell.Int(1, 6)}, policy="ei")
        before = study.ask_batch(3)
        server.kill()
        server.start()
        after = study.ask_batch(3)
        for trial in before:
            trial.tell(1.0)
        assert sorted(trial.params["n"] for trial in before + after) == [1, 2, 3, 4, 5, 6]
        assert get_trial_states(study) == ["completed"] * 3 + ["running"] * 3


def test_dropped_responses_cause_no_duplicates(remote, name):
    study = create_small_study(remote, name)
    drop_markers = []
    port = int(remote.connection.endpoint.target.rpartition(":")[2])
    with (
        LossyProxy(
            port, lambda response: bool(drop_markers) and drop_markers[-1] in response and drop_markers.pop()
        ) as proxy,
        asktell.connect(proxy.target) as client,
    ):
        proxied_study = client.study(name)
        drop_markers.append(b"running")
        trial = proxied_study.ask()
        drop_markers.append(b"completed")
        trial.tell(1.0)
        with assert_rejected(study, asktell.Conflict, "1.0"):
            trial.tell(2.0)
    assert proxy.drop_count == 2
    assert get_trial_states(study) == ["completed"]
    assert len(study.trial(1).revisions()) == 1
    assert list_spool_entries() == []


TELL_AFTER_RESUME = """
    for trial in create_small_study(asktell.connect(target), budget=1, lease=0.5):
        print_line("evaluated")
        input()
        trial.tell(0.25)
"""


def test_result_survives_server_and_worker_crash(server):
    read_line(process := start_worker(server.target, TELL_AFTER_RESUME))
    server.kill()
    resume_worker(process)
    wait_until(list_spool_entries)
    kill_worker(process)
    with asktell.connect(server.start().target) as client:
        assert list(study := client.study("small")) == []
        assert ([trial.value for trial in study.trials()], list_spool_entries()) == ([0.25], [])


@pytest.mark.parametrize("component_name", ["server", "postgres"])
def test_live_worker_keeps_lease_through_long_outage(postgres, component_name):
    with Server(postgres.create_database()) as server, asktell.connect(server.target) as client:
        study = create_small_study(client, budget=1, lease=2)
        for trial in study:
            component = server if component_name == "server" else postgres
            component.kill()
            time.sleep(2.5)
            component.start()
            deadline = time.monotonic() + 2.5
            while time.monotonic() < deadline:
                assert study.take().trials == []
                time.sleep(0.1)
            trial.tell(1.0)
        assert get_trial_states(study) == ["completed"]


def test_tell_retries_and_warns_during_postgres_restart(postgres, caplog):
    with asktell.connect(postgres.create_database()) as client, ThreadPoolExecutor() as pool:
        trial = create_small_study(client).ask()
        postgres.kill()
        try:
            tell_future = pool.submit(trial.tell, 1.0)
            wait_until(lambda: "retrying" in caplog.text)
            assert not tell_future.done()
        finally:
            postgres.start()
        tell_future.result()
        assert (len(trial.revisions()), list_spool_entries()) == (1, [])


def test_client_fails_over_to_next_server(postgres):
    url = postgres.create_database()
    with (
        Server(url) as first,
        Server(url) as second,
        asktell.connect([first.target, second.target]) as client,
    ):
        trial = create_small_study(client).ask()
        first.kill()
        trial.tell(1.0)
        assert get_trial_states(trial.study) == ["completed"]


def test_spooled_result_is_rejected_for_reused_trial_number(server, tmp_path, cli):
    with asktell.connect(server.target, patience=0.2) as client:
        study = create_small_study(client)
        cli("backup", tmp_path / "copy.db", "--target", server.database)
        trial = study.ask()
        reopened_study = client.study("small")
        server.kill()
        for tell in (lambda: trial.tell(1.0), lambda: reopened_study.tell(1, 1.0)):
            with pytest.raises(asktell.Unavailable, match="kept in"):
                tell()
    shutil.move(spool.get_spool_directory(), tmp_path / "saved_spool")
    with asktell.connect(tmp_path / "copy.db") as restored:
        assert restored.study("small").ask().id == trial.id
        shutil.copytree(tmp_path / "saved_spool", spool.get_spool_directory(), dirs_exist_ok=True)
        report = cli("flush", "--json", "--target", tmp_path / "copy.db", exit_code=1)
        assert get_trial_states(restored.study("small")) == ["running"]
    assert [(item["request"]["value"], "backup" in item["why"]) for item in report["kept"]] == [
        (1.0, True)
    ] * 2


def test_database_copy_does_not_consume_spool_entry(server, tmp_path, cli):
    with asktell.connect(server.target, patience=0) as client:
        trial = create_small_study(client).ask()
        cli("backup", tmp_path / "copy.db", "--target", server.database)
        server.kill()
        with pytest.raises(asktell.Unavailable):
            trial.tell(1.0)
    for database in (tmp_path / "copy.db", server.database):
        with asktell.connect(database) as client:
            assert (client.flush(), client.flush(), client.study("small").best().value) == (1, 0, 1.0)
    assert list(spool.get_spool_directory().glob("*/*")) == []


def test_full_disk_raises_and_spools_result(tmp_path, cli):
    code = """
    import resource, signal
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    trial = create_small_study(asktell.connect(target, patience=0.2)).ask()
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(target + "-wal"),) * 2)
    try:
        trial.tell(0.5)
    except asktell.Unavailable as error:
        print_line(error)
    os._exit(0)
    """
    assert "disk" in wait_for_success(start_worker(tmp_path / "asktell.db", code))[0]
    assert cli("trials", "small", "--json")[0]["state"] == "running"
    assert cli("flush", "--json") == {"delivered": 1, "kept": []}
    assert cli("best", "small", "--json")["value"] == 0.5


def test_connect_times_out_and_redacts_password(monkeypatch, caplog):
    monkeypatch.setattr("asktell.transport.connection.CONNECT_TIMEOUT_SECONDS", 0.5)
    port = find_free_port()
    for target in (f"grpc://127.0.0.1:{port}", f"postgres://me:hunter2@127.0.0.1:{port}/db?password=hunter2"):
        with pytest.raises(asktell.Unavailable, match=f"127.0.0.1:{port}") as error:
            asktell.connect(target)
        assert "hunter2" not in str(error.getrepr(style="native")) + caplog.text


def test_health_check_reflects_database_availability(postgres):
    with (
        Server(postgres.create_database()) as server,
        grpc.insecure_channel(f"127.0.0.1:{server.port}") as channel,
    ):

        def is_serving():
            response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
            return response.status == response.SERVING

        assert is_serving()
        postgres.kill()
        try:
            wait_until(lambda: not is_serving())
        finally:
            postgres.start()
        wait_until(is_serving)


def test_server_binds_port_exclusively_and_exits_on_sigterm(server, tmp_path):
    command = [*ASKTELL, "serve", "--target", tmp_path / "other.db", "--listen", f"127.0.0.1:{server.port}"]
    second = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (second.returncode, "in use" in second.stderr) == (1, True)
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait() == 0
    assert json.loads(server.log_path.read_text().splitlines()[-1])["event"] == "stopped"


def create_trial_with_spooled_correction(study, path):
    (trial := study.ask()).tell(1.0)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        with pytest.raises(asktell.Unavailable, match="kept in"):
            trial.correct(2.0)
    return trial


@pytest.mark.parametrize("final_method", ["correct", "withdraw"])
def test_spooled_correction_does_not_overwrite_later_change(tmp_path, final_method):
    with asktell.connect(tmp_path / "a.db", patience=0) as client:
        study = create_small_study(client)
        trial = create_trial_with_spooled_correction(study, tmp_path / "a.db")
        trial.correct(3.0) if final_method == "correct" else trial.withdraw()
        study.ask()
        assert study.trial(trial.id).value == (3.0 if final_method == "correct" else None)


@pytest.mark.parametrize("final_method", ["correct", "withdraw"])
def test_spooled_correction_does_not_overwrite_change_from_other_host(
    tmp_path, monkeypatch, caplog, final_method
):
    with asktell.connect(tmp_path / "a.db", patience=0) as client:
        study = create_small_study(client)
        trial = create_trial_with_spooled_correction(study, tmp_path / "a.db")
        with monkeypatch.context() as patch:
            patch.setenv("ASKTELL_SPOOL", str(tmp_path / "other_spool"))
            with asktell.connect(tmp_path / "a.db") as other_client:
                other_trial = other_client.study(study.name).trial(trial.id)
                other_trial.correct(3.0) if final_method == "correct" else other_trial.withdraw()
        study.ask()
        trial.refresh()
        assert (trial.value, trial.revision) == (3.0 if final_method == "correct" else None, 2)
        assert "has changed since" in caplog.text
        assert len(list(spool.get_spool_directory().rglob("*.Tell"))) == 1


OPTIMIZE_AFTER_RESUME = """
    def objective(x, y):
        print_line("evaluating")
        input()
        print_line("evaluated")
        return 0.25
    create_small_study(asktell.connect(target), budget=1).optimize(objective, workers=2)
"""


def test_result_survives_sigterm_while_postgres_is_blocked(postgres):
    read_line(process := start_worker(url := postgres.create_database(), OPTIMIZE_AFTER_RESUME))
    with psycopg.connect(url) as connection:
        connection.execute("LOCK TABLE asktell_studies")
        resume_worker(process)
        read_line(process)
        process.terminate()
        process.communicate()
    with asktell.connect(url) as client:
        assert (client.flush(), client.study("small").best().value) == (1, 0.25)


def test_result_is_stored_once_after_first_attempt_times_out(server):
    with asktell.connect(server.target, patience=0) as client, ThreadPoolExecutor() as pool:
        trial = create_small_study(client).ask()
        server.process.send_signal(signal.SIGSTOP)
        tell_future = pool.submit(trial.tell, 1.0)
        wait_until(list_spool_entries)
        server.process.send_signal(signal.SIGCONT)
        tell_future.result()
        assert (len(trial.revisions()), list_spool_entries()) == (1, [])


def test_interrupted_add_reports_spooled_result(server):
    code = """
    study = create_small_study(asktell.connect(target))
    print_line("ready")
    input()
    study.add({"x": 0.5, "y": 0.5}, 1.0)
    """
    read_line(process := start_worker(server.target, code))
    server.kill()
    resume_worker(process)
    wait_until(list_spool_entries)
    process.send_signal(signal.SIGINT)
    assert "do not send it again" in process.communicate()[1]
    with asktell.connect(server.database) as client:
        assert (client.flush(), get_trial_states(client.study("small"))) == (1, ["completed"])


def test_add_reports_stored_result_when_readback_fails(remote, name):
    study = create_small_study(remote, name)
    port = int(remote.connection.endpoint.target.rpartition(":")[2])
    with (
        LossyProxy(port, lambda response: b"added" in response) as proxy,
        asktell.connect(proxy.target, patience=0) as client,
        pytest.raises(asktell.Unavailable, match="stored as trial 1; do not send it again"),
    ):
        client.study(name).add({"x": 0.5, "y": 0.5}, 1.0)
    assert (get_trial_states(study), list_spool_entries()) == (["completed"], [])


@pytest.mark.parametrize("tell", ["trial.tell(", "study.tell(trial.id, ", "study.tell(trial.uid, "])
@pytest.mark.parametrize("trials", ["study", "(iterator := study.iter())"])
def test_rejected_result_is_spooled_on_uncaught_error(server, tell, trials):
    code = f"""
    study = create_small_study(asktell.connect(target))
    for trial in {trials}:
        {tell}dict(seconds=3))
    """
    assert "InvalidArgument" in start_worker(server.target, code).communicate()[1]
    with asktell.connect(server.target) as client:
        (study := client.study("small")).update(outcomes=["seconds"])
        assert (client.flush(), client.flush(refused=True), study.trial(1).values) == (0, 1, {"seconds": 3})


@pytest.mark.parametrize("id_field", ["id", "uid"])
def test_result_for_deleted_study_is_spooled(local, name, id_field):
    trial = (study := create_small_study(local, name)).ask()
    local.delete(name)
    with pytest.raises(asktell.NotFound):
        study.tell(getattr(trial, id_field), 0.25)
    assert [entry.read_request().value for entry in list_spool_entries()] == [0.25]
