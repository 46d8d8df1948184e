"""SQLite-specific behavior: host checks, file locks, backups and instance IDs."""

import json
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

import asktell
from asktell_server.service import optimizer_cache
from asktell_server.store import hosts, tokens
from asktell_server.store.database import Database
from tests.studies import create_small_study, get_trial_states


def run_as_host(host_name, boot_id, path, statement="", platform=sys.platform):
    """Open `path` in a process that reports `host_name`, `boot_id` and `platform`, and run `statement`."""
    script = f"""
import os, types, asktell
from asktell_server.store import hosts
hosts.socket.gethostname, hosts.read_boot_id = lambda: {host_name!r}, lambda: {boot_id!r}
hosts.sys = types.SimpleNamespace(platform={platform!r})
with asktell.connect({str(path)!r}) as client:
    study = client.study("small")
    {statement}
"""
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("host_name", "platform"), [("node-2", sys.platform), (socket.gethostname(), "another-os")]
)
def test_second_host_is_rejected_while_file_is_in_use(tmp_path, host_name, platform):
    path = tmp_path / "a.db"
    with asktell.connect(path) as client:
        (study := create_small_study(client)).ask()
        host_file_text = (tmp_path / "a.db-host").read_text()
        assert "asktell serve" in run_as_host(host_name, "boot-2", path, "study.ask()", platform).stderr
        assert get_trial_states(study) == ["running"]
        assert (tmp_path / "a.db-host").read_text() == host_file_text
    assert run_as_host(host_name, "boot-2", path, "study.ask()", platform).returncode == 0


def test_containers_on_one_kernel_share_file(tmp_path):
    with asktell.connect(path := tmp_path / "a.db") as client:
        study = create_small_study(client)
        run_as_host("container-2", hosts.read_boot_id(), path, "study.ask().tell(1.0)")
        assert get_trial_states(study) == ["completed"]


@pytest.mark.parametrize("has_legacy_host_file", [False, True])
def test_host_reopens_file_after_crash_and_reboot(tmp_path, has_legacy_host_file):
    with asktell.connect(path := tmp_path / "a.db") as client:
        create_small_study(client)
    run_as_host(socket.gethostname(), "previous-boot", path, "study.ask().tell(1.0); os._exit(1)")
    assert (tmp_path / "a.db-wal").exists()
    if has_legacy_host_file:
        (tmp_path / "a.db-host").write_text(socket.gethostname())
    with asktell.connect(path) as client:
        assert get_trial_states(create_small_study(client)) == ["completed"]


def test_instance_id_changes_only_after_restore(tmp_path):
    def read_instance_id(path):
        with closing(Database(str(path))) as store:
            return store.read_instance_id()

    original, backup = tmp_path / "a.db", tmp_path / "backup.db"
    with closing(Database(str(original))) as store:
        instance_id = store.read_instance_id()
        with store.begin_write() as db:
            tokens.insert_token(db, tokens.TokenRow("digest", "worker", "work", None, 0.0))
        store.write_backup(backup)
        with store.begin_write() as db:
            tokens.revoke_token(db, "worker")
        assert store.read_instance_id() == instance_id
    assert read_instance_id(original) == instance_id != read_instance_id(backup)
    shutil.copy(backup, original)
    assert instance_id != read_instance_id(original) == read_instance_id(original)


def test_backup_during_writes_contains_all_committed_results(tmp_path, cli):
    with asktell.connect("asktell.db") as client:
        study = create_small_study(client, budget=150)
        study.ask().tell(0.0)
        writer = threading.Thread(target=lambda: [trial.tell(1.0) for trial in study])
        writer.start()
        completed_count = study.status().counts["completed"]
        cli("backup", "copy.db")
        writer.join()
    assert "exists" in cli("backup", "copy.db", exit_code=1)
    with asktell.connect("copy.db") as client:
        assert (
            completed_count
            <= len(create_small_study(client).trials("completed"))
            == create_small_study(client).status().counts["completed"]
        )
    assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("*.db*")} == {0}


@pytest.mark.skipif(sys.platform not in ("linux", "darwin"), reason="needs open file description locks")
def test_copying_open_database_loses_no_result(tmp_path):
    (directory := tmp_path / "work").mkdir()

    def run_cli_process(*arguments):
        command = [sys.executable, "-m", "asktell", *arguments, "--json", "--target", directory / "a.db"]
        return json.loads(subprocess.check_output(command))

    with asktell.connect(directory / "a.db") as client:
        study = create_small_study(client)
        first, second, third = study.ask_batch(3)
        first.tell(1.0)
        asktell.connect(directory / "a.db").close()
        shutil.copytree(directory, tmp_path / "snapshot")
        run_cli_process("tell", study.name, str(second.id), "2")
        third.tell(3.0)
        assert [trial["value"] for trial in run_cli_process("trials", study.name)] == [1, 2, 3]
    assert not (directory / "a.db-wal").exists()


@pytest.mark.parametrize("path", ["notes.txt", "missing/a.db", ".", "mysql://host/db"])
def test_invalid_target_is_rejected_and_unmodified(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    (notes := tmp_path / "notes.txt").write_text("my notes\n" * 100)
    with pytest.raises(asktell.InvalidArgument, match="target"):
        asktell.connect(path)
    assert notes.read_text() == "my notes\n" * 100
    assert list(tmp_path.iterdir()) == [notes]


def test_evicted_optimizer_is_rebuilt_identically(tmp_path, monkeypatch):
    def run_studies(path):
        with asktell.connect(path) as client:
            studies = [create_small_study(client, str(seed), policy="ei", seed=seed) for seed in range(3)]
            for study in studies * 8:
                (trial := study.ask()).tell(trial.params["x"] ** 2)
            return [trial.params for study in studies for trial in study.trials()]

    expected_params = run_studies(tmp_path / "a.db")
    monkeypatch.setattr(optimizer_cache, "MAX_CACHE_BYTES", 200_000)
    assert run_studies(tmp_path / "b.db") == expected_params


def test_retained_interrupt_traceback_holds_no_lock(tmp_path, monkeypatch):
    def raise_interrupt(db, *arguments):
        open_cursor = db.exec_driver_sql("SELECT * FROM sqlite_master")  # noqa: F841
        raise KeyboardInterrupt

    with asktell.connect(tmp_path / "a.db") as client:
        trial = create_small_study(client).ask()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as exception_info:
            patch.setattr("asktell_server.store.trials.insert_results", raise_interrupt)
            trial.tell(1.0)
        with closing(sqlite3.connect(tmp_path / "a.db", timeout=0)) as other_connection:
            other_connection.execute("BEGIN IMMEDIATE")
        assert exception_info.tb is not None
        assert client.flush() == 1
        assert create_small_study(client).best().value == 1.0
