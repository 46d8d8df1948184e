"""A program's output is a result only if it exits normally, uninterrupted, and the output is complete."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import asktell
from asktell.worker.launch import assign_variables, build_command
from tests.harness import ASKTELL, Server, wait_until
from tests.worker.helpers import EXAMPLES_DIRECTORY, count_states, has_exited

STUDY_FILE = 'name = "{}"\nminimize = "loss"\n[space]\nx = {{ type = "float", low = 0, high = 1 }}\n'
EXTENDED_SPACE = {"x": asktell.Float(0, 1), "stirring": asktell.Int(100, 900)}


@pytest.fixture
def study(remote, name, monkeypatch, tmp_path):
    monkeypatch.setenv("ASKTELL_TARGET", remote.connection.endpoint.target)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    return remote.study(name, space={"x": asktell.Float(0, 1)}, minimize="loss", budget=1, policy="random")


def write_script(path, body):
    Path(path).write_text(f"#!/bin/sh\n{body}\n")
    Path(path).chmod(0o755)


def test_attempt_fails_if_its_log_cannot_be_written(study):
    """The program ignores write errors, as `printf` in C does. The size limit falls inside a number."""
    script = "trap '' XFSZ; yes 1659.25 | head -n 2000; echo 812.25; exit 0"
    command = ["prlimit", "--fsize=4102", *ASKTELL, "run", study.name, "--", "sh", "-c", script]
    subprocess.run(command, check=True, capture_output=True)
    (trial,) = study.trials()
    assert trial.state == "failed"
    assert "log could not be written" in trial.reason


def test_output_written_after_exit_is_read(study, cli):
    cli("run", study.name, "--", "sh", "-c", "echo 1659.2; (sleep 0.3; echo 812.25) &")
    assert study.trial(1).value == 812.25


def test_attempt_fails_if_background_process_keeps_printing(study, cli, monkeypatch):
    monkeypatch.setattr("asktell.worker.output._MAX_IDLE_CHECKS", 1)
    cli("run", study.name, "--", "sh", "-c", "while echo 1659.2; do sleep 0.01; done &")
    assert "kept writing" in study.trial(1).reason


def test_last_line_is_read_when_output_exceeds_buffer(study, cli):
    cli("run", study.name, "--", "sh", "-c", "yes 1659.25 | head -n 1000000; echo 812.25")
    assert study.trial(1).value == 812.25
    assert next(Path().glob("asktell-logs/*/1.1/stdout")).stat().st_size == 8_000_007


@pytest.mark.parametrize("redirection", ["", "> {result_file}"])
def test_oversized_result_is_not_truncated_to_number(study, cli, redirection):
    script = f"(printf 7; head -c 1100000 /dev/zero | tr '\\0' 0; echo 1) {redirection}"
    cli("run", study.name, "--", "sh", "-c", script)
    assert "exceeded the limit" in study.trial(1).reason


@pytest.mark.parametrize("is_worker_suspended", [False, True], ids=["children first", "blocked worker"])
def test_job_wide_sigterm_releases_trial(study, is_worker_suspended):
    script = "trap 'exit 0' TERM; echo 9.99; sleep 100 & : > started; wait"
    with subprocess.Popen([*ASKTELL, "run", study.name, "--", "sh", "-c", script]) as worker:
        wait_until(Path("started").exists)
        children = psutil.Process(worker.pid).children(recursive=True)
        if is_worker_suspended:
            worker.send_signal(signal.SIGSTOP)
            worker.terminate()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.terminate()
        wait_until(lambda: all(has_exited(child.pid) for child in children))
        worker.send_signal(signal.SIGCONT)
    assert worker.returncode == 128 + signal.SIGTERM
    assert count_states(study) == {"queued": 1}


def test_job_wide_sigterm_during_slow_ask_stores_no_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Server(tmp_path / "studies.db") as server, asktell.connect(server.target) as client:
        study = client.study("s", space={"x": asktell.Float(0, 1)}, minimize="loss", budget=1)
        script = "trap 'exit 0' TERM; echo 9.99; sleep 100 & : > started; wait"
        options = ["--target", server.target, "--workers", "2"]  # the idle slot keeps asking
        with subprocess.Popen([*ASKTELL, "run", "s", *options, "--", "sh", "-c", script]) as worker:
            wait_until(Path("started").exists)
            server.process.send_signal(signal.SIGSTOP)
            with pytest.raises(subprocess.TimeoutExpired):
                worker.wait(1.2)  # longer than the interval between asks
            children = psutil.Process(worker.pid).children(recursive=True)
            for process in [worker, *children]:
                with suppress(psutil.NoSuchProcess):
                    process.terminate()
            wait_until(lambda: all(has_exited(child.pid) for child in children))
            server.process.send_signal(signal.SIGCONT)
        client.flush()
        assert (worker.returncode, count_states(study)) == (128 + signal.SIGTERM, {"queued": 1})


COMMAND_REPORTS = """
for step in 1 2 3 4 5 6 7 8; do
    [ "$(asktell progress "$ASKTELL_STUDY" "$ASKTELL_TRIAL_ID" $step 0.9)" = stop ] && break
done
"""
SDK_REPORTS = """python -c "import asktell, os
trial = asktell.connect().study(os.environ['ASKTELL_STUDY']).trial({trial_id})
any(trial.report(step, 0.9) for step in range(1, 9))"
"""


@pytest.mark.parametrize("reports", [COMMAND_REPORTS, SDK_REPORTS], ids=["command", "sdk"])
@pytest.mark.parametrize("last_command", ["exit 0", "echo 0.9"])
def test_stopped_trial_stays_stopped(study, cli, reports, last_command):
    study.update(budget=2, early_stopping=True)
    best_trial = study.ask()
    for step in range(1, 9):
        best_trial.report(step, 0.1)
    best_trial.tell(0.1)
    cli("run", study.name, "--", "sh", "-c", reports + last_command)
    assert [trial.state for trial in study.trials()] == ["completed", "stopped"]
    assert [path.name for path in Path().glob("asktell-logs/*/*")] == ["2.1"]


def test_program_reports_its_own_trial_and_has_no_token(study, cli, monkeypatch):
    Path("study.toml").write_text(STUDY_FILE.format("s"))
    monkeypatch.setenv("ASKTELL_TOKEN", "worker-token")
    script = """
    env > environment
    export ASKTELL_TARGET=missing.db
    asktell progress study.toml {trial_id} 1 -0.5 > response
    asktell progress s {trial_id} inf 0.5 2> invalid_step
    asktell progress s 2 1 0.5 2> other_trial
    echo 0.5
    """
    cli("run", "study.toml", "--target", "other.db", "--trials", 1, "--", "sh", "-c", script)
    assert "worker-token" not in Path("environment").read_text()
    assert Path("response").read_text() == "continue\n"
    assert "step" in Path("invalid_step").read_text()
    assert "missing.db" in Path("other_trial").read_text()
    with asktell.connect("other.db") as client:
        assert client.study("s").curves() == {1: [(1, -0.5)]}


def test_timeout_terminates_all_processes_before_retry(study, cli):
    write_script("solver", "trap '' TERM; echo $$ >> pids; exec /bin/sleep 100")
    script = """
    for pid in $(cat pids); do grep -s '^State:.[^Z]' /proc/$pid/status >> live_processes; done
    timeout 100 ./solver &
    setsid -f ./solver
    setsid env -i ./solver &
    wait
    """
    cli("run", study.name, "--timeout", 0.7, "--grace", 0.1, "--", "sh", "-c", script)
    pids = list(map(int, Path("pids").read_text().split()))
    assert len(pids) > 3
    assert all(map(has_exited, pids))
    assert Path("live_processes").read_text() == ""


def test_study_file_or_command_without_added_parameter_is_rejected(study, cli):
    Path("old.toml").write_text(STUDY_FILE.format(study.name))
    study.update(space=EXTENDED_SPACE, previous={"stirring": 300})
    assert "stirring" in cli("run", "old.toml", "--", "echo", "{x}", exit_code=1)
    assert "stirring" in cli("run", study.name, "--", "echo", "{x}", exit_code=1)
    assert study.trials() == []
    cli("run", study.name, "--fixed", "stirring=300", "--", "echo", "{x}")
    assert study.trial(1).params["stirring"] == 300


def test_running_worker_stops_when_parameter_is_added(study):
    study.update(budget=2)
    script = ": > started; until [ -e updated ]; do sleep 0.02; done; echo {x}"
    command = [*ASKTELL, "run", study.name, "--", "sh", "-c", script]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        wait_until(Path("started").exists)
        study.update(space=EXTENDED_SPACE, previous={"stirring": 300})
        Path("updated").touch()
        assert "does not receive the parameter 'stirring'" in worker.stderr.read()
    assert (worker.returncode, count_states(study)) == (1, {"completed": 1, "queued": 1})


@pytest.mark.parametrize(
    ("signal_number", "expected_calls"), [(signal.SIGUSR1, "requeue 41_3\n"), (signal.SIGTERM, "")]
)
def test_slurm_example_requeues_itself_only_at_time_limit(
    study, remote, monkeypatch, tmp_path, signal_number, expected_calls
):
    study_file = (EXAMPLES_DIRECTORY / "train.toml").read_text().replace("digits", f"{study.name}-slurm")
    Path("train.toml").write_text(study_file)
    Path("train.py").write_text("import time; open('started', 'w').close(); time.sleep(100)")
    Path("calls").touch()
    write_script("scontrol", 'echo "$@" >> calls')
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    environment = os.environ | {"SLURM_ARRAY_JOB_ID": "41", "SLURM_ARRAY_TASK_ID": "3"}
    with subprocess.Popen(
        [shutil.which("bash"), EXAMPLES_DIRECTORY / "slurm_array.sh"], env=environment
    ) as job:
        wait_until(Path("started").exists)
        job.send_signal(signal_number)
    assert (job.returncode, Path("calls").read_text()) == (128 + signal.SIGTERM, expected_calls)
    assert count_states(remote.study(f"{study.name}-slurm")) == {"queued": 1}


@pytest.mark.parametrize(
    ("names", "ignore_case", "expected_names"),
    [
        (["T", "t", "x"], False, ["T", "t", "x"]),
        (["T", "t", "x"], True, ["x"]),
        (["a b", "a_b"], False, ["a_b"]),
        (["a b", "a-b"], False, []),
    ],
)
def test_no_two_parameters_share_variable(names, ignore_case, expected_names):
    assert assign_variables(names, ignore_case) == {name: f"ASKTELL_PARAM_{name}" for name in expected_names}


def test_parameter_without_variable_must_be_in_command(study, cli, remote):
    space = {"a b": asktell.Float(0, 1), "a-b": asktell.Float(0, 1)}
    other = remote.study(f"{study.name}-2", space=space, minimize="loss", budget=1)
    assert "'a-b'" in cli("run", other.name, "--", "echo", "{a b}", exit_code=1)
    assert other.trials() == []
    cli("run", other.name, "--", "sh", "-c", "echo {a b} {a-b} > values; echo 1")
    assert list(map(float, Path("values").read_text().split())) == list(other.trial(1).params.values())


def test_batch_file_arguments_are_quoted_for_cmd(monkeypatch):
    monkeypatch.setenv("COMSPEC", "cmd.exe")
    arguments = ["./run.BAT", "1e-07", "a&b|c", "--x=1,2", "", "C:\\my files\\"]
    expected = r'"cmd.exe" /d /v:off /s /c ".\run.BAT 1e-07 "a&b|c" "--x=1,2" "" "C:\my files\\""'
    assert build_command(arguments, is_windows=True) == expected
    assert build_command(arguments, is_windows=False) == arguments
    assert build_command(["run.exe", "50%"], is_windows=True) == ["run.exe", "50%"]


@pytest.mark.parametrize("argument", ["%PATH%", "!x!", 'a"b', "a\nb"])
def test_batch_file_argument_that_cannot_be_quoted_is_rejected(argument):
    with pytest.raises(asktell.BrokenWorker, match="params_file"):
        build_command(["run.cmd", argument], is_windows=True)
