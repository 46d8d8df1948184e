"""Programs that report progress by printing lines."""

import subprocess
import sys
from pathlib import Path

import pytest

import asktell
from tests.harness import ASKTELL, Server, wait_until
from tests.worker.helpers import EXAMPLES_DIRECTORY, has_exited


def add_completed_curve(study, values):
    trial = study.ask()
    for step, value in enumerate(values, 1):
        trial.report(step, value)
    trial.tell(values[-1])


@pytest.fixture
def study(local, name, monkeypatch, tmp_path):
    monkeypatch.setenv("ASKTELL_TARGET", local.connection.endpoint.target)
    space = {"x": asktell.Float(0, 1)}
    return local.study(name, space=space, minimize="loss", budget=2, policy="random", early_stopping=True)


def test_stopped_program_is_terminated_and_not_retried(study, cli):
    add_completed_curve(study, [1.0] * 20)
    script = "trap 'echo 0; exit' TERM; sleep 100 & echo $! > pid; seq -f 'asktell-progress %g 9' 12; wait"
    cli("run", study.name, "--", "sh", "-c", script)
    assert (study.trial(2).state, study.trial(2).value) == ("stopped", 9)
    assert has_exited(int(Path("pid").read_text()))
    assert [path.name for path in Path("asktell-logs", study.name).iterdir()] == ["2.1"]


def test_custom_pattern_reads_standard_error_and_all_lines_are_recorded(study, cli):
    study.update(early_stopping=None)
    script = r"for i in $(seq 50); do printf 'Epoch %d/50\nval: n/a\rval: %dD-1\n' $i $i >&2; done; echo 5"
    pattern = r"Epoch (?P<step>\d+)|val: (?P<value>\S+)"
    cli("run", study.name, "--trials", 1, "--progress-pattern", pattern, "--", "sh", "-c", script)
    assert study.curves() == {1: [(step, step / 10) for step in range(1, 51)]}
    assert study.trial(1).value == 5


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ([], "echo asktell-progress 1 loss=2 max_size=3"),
        (
            ["--progress-pattern", r"(?P<step>\d+): (?P<loss>\S+)|size (?P<max_size>\S+)"],
            "echo 1: 2; echo size 3",
        ),
        ([], '"$PYTHON" -m asktell progress "$ASKTELL_STUDY" {trial_id} 1 loss=2 "max size=3"'),
    ],
)
def test_several_objectives_are_reported_by_name(local, name, cli, options, line, monkeypatch):
    monkeypatch.setenv("PYTHON", sys.executable)
    settings = {"minimize": ["loss", "max size"], "early_stopping": asktell.EarlyStopping(max_step=9)}
    study = local.study(name, space={"x": asktell.Float(0, 1)}, budget=1, **settings)
    script = line + """; echo '{"loss": 1, "max size": 1}'"""
    cli("run", name, "--target", local.connection.endpoint.target, *options, "--", "sh", "-c", script)
    assert [study.curves(outcome=outcome) for outcome in settings["minimize"]] == [
        {1: [(1, 2)]},
        {1: [(1, 3)]},
    ]


def test_result_is_spooled_while_progress_cannot_be_reported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (
        "touch started; until test -e down; do sleep 0.02; done; echo asktell-progress 1 2; sleep 0.2; echo 3"
    )
    with Server(tmp_path / "studies.db") as server:
        with asktell.connect(server.target) as client:
            client.study("outage", space={"x": asktell.Float(0, 1)}, minimize="loss", budget=1)
        command = [*ASKTELL, "run", "outage", "--target", server.target, "--", "sh", "-c", script]
        with subprocess.Popen(command) as worker:
            try:
                wait_until(Path("started").exists)
                server.kill()
                Path("down").touch()
                wait_until(lambda: any(path.is_file() for path in Path("spool").rglob("*Tell*")))
            finally:
                worker.kill()


def test_training_example_is_stopped_early(cli):
    options = ["--rate={rate}", "--width={width}", "--decay={decay}", "--checkpoint={trial_key}.pickle"]
    command = ["--trials", 1, "--", sys.executable, EXAMPLES_DIRECTORY / "train.py", *options]
    for rate, width in [(0.01, 32), (1e-4, 8)]:
        fixed = [f"--fixed=rate={rate}", f"--fixed=width={width}", "--fixed=decay=1e-4"]
        # The second run cannot finish before its reports are processed, however loaded the machine is.
        epochs = "--epochs=30" if width == 32 else "--epochs=100000"
        cli("run", EXAMPLES_DIRECTORY / "train.toml", *fixed, *command, epochs)
    with asktell.connect() as client:
        study = client.study("digits")
        assert [trial.state for trial in study.trials()] == ["completed", "stopped"]
        assert len(study.curves()[1]) == 30 > len(study.curves()[2])
