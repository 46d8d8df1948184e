"""An ask whose response never reaches the user consumes no budget."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

import asktell
from asktell.serialization import pb
from tests.harness import ASKTELL, Server, wait_until
from tests.studies import create_small_study, get_trial_states

# A server whose asks block, before or after their commit, until the file "resume" exists.
BLOCKING_SERVER_SCRIPT = """
import pathlib, sys, time
from asktell.cli import main
from asktell_server.service.handlers import ask

directory, phase, process_batch = pathlib.Path(sys.argv[1]), sys.argv[2], ask._process_batch

def block_in_phase(current_phase):
    while current_phase == phase and not (directory / "resume").exists():
        (directory / "blocked").touch()
        time.sleep(0.01)

def process_batch_with_blocking(context, batch):
    block_in_phase("before")
    process_batch(context, batch)
    block_in_phase("after")
    (directory / "served").touch()

ask._process_batch = process_batch_with_blocking
main(sys.argv[3:])
"""


@pytest.mark.parametrize(("phase", "signal_number"), [("before", signal.SIGINT), ("after", signal.SIGTERM)])
def test_interrupted_ask_leaves_no_trial_running(tmp_path, phase, signal_number):
    command = [sys.executable, "-c", BLOCKING_SERVER_SCRIPT, str(tmp_path), phase]
    with Server(tmp_path / "a.db", command=command) as server, asktell.connect(server.target) as client:
        study = create_small_study(client, budget=8)
        with subprocess.Popen(
            [*ASKTELL, "--target", server.target, "ask", "small", "-n", "8"],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            wait_until((tmp_path / "blocked").exists)
            process.send_signal(signal_number)
        (tmp_path / "resume").touch()
        wait_until((tmp_path / "served").exists)
        assert process.returncode == 1
        assert get_trial_states(study) == ([] if phase == "before" else ["queued"] * 8)
        assert [trial.id for trial in study.ask_batch(8)] == list(range(1, 9))


def test_abandon_ask_does_not_release_later_assignment(client, name):
    study = create_small_study(client, name)
    request = study.build_request(pb.AskRequest, count=3)
    client.connection.call("Ask", request)
    study.tell(1, 0.5)
    study.trial(2).release()
    study.ask()
    client.connection.call("AbandonAsk", request)
    assert get_trial_states(study) == ["completed", "running", "queued"]


def test_unwritable_output_leaves_no_trial_running(cli):
    with asktell.connect() as client:
        study = create_small_study(client, budget=8)
        cli("ask", "small", "-n", 8, "-o", Path("/proc/plate.csv"), exit_code=1)
        with Path("/dev/full").open("w") as full_device:
            assert subprocess.run([*ASKTELL, "ask", "small", "-n", "8"], stdout=full_device).returncode
        assert get_trial_states(study) == ["queued"] * 8
        assert len(study.ask_batch(8)) == 8
