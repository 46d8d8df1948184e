import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import asktell
from asktell.worker.template import CommandTemplate
from tests.harness import ASKTELL, wait_until
from tests.worker.helpers import EXAMPLES_DIRECTORY, count_states, has_exited


@pytest.fixture
def study(remote, name, monkeypatch, tmp_path):
    monkeypatch.setenv("ASKTELL_TARGET", remote.connection.endpoint.target)
    monkeypatch.chdir(tmp_path)
    space = {"x": asktell.Float(0, 1)}
    return remote.study(name, space=space, minimize="loss", outcomes="size", budget=6, policy="random")


def test_shell_metacharacters_are_passed_literally(study, cli):
    text = """a b 'c' "d" $(touch injected) `touch injected`; {x} {trial_key} \\1 *"""
    study.update(space={"x": asktell.Float(0, 1), "my name": asktell.Choice([text])}, budget=1)
    script = 'printf "%s\\n" "$#" "$1" "$ASKTELL_PARAM_my_name" "$2" > received; cp "$3" params; echo {x}'
    cli("run", study.name, "--", "sh", "-c", script, "sh", "{my name}", "k={trial_key}", "{params_file}")
    (trial,) = study.trials()
    assert Path("received").read_text().splitlines() == ["3", text, text, f"k={trial.key}"]
    assert json.loads(Path("params").read_text()) == trial.params
    assert trial.value == trial.params["x"]
    assert not Path("injected").exists()


@pytest.mark.parametrize(
    ("tokens", "expected_arguments"),
    [
        (["--a={a}", "{flag}"], ["--a=1e-07", "true"]),
        (["--b={b}", "b={b}", "--b", "{b}", "-v"], ["-v"]),
        (["run", "{b}", "echo {b}."], ["run", "", "echo ."]),
        (["echo ${a} ${HOME} {{a}}", '{"loss": {a}}'], ["echo ${a} ${HOME} {a}", '{"loss": 1e-07}']),
        (["awk '{print}'", "{}", "{{print}}"], ["awk '{print}'", "{}", "{print}"]),
    ],
)
def test_only_known_placeholders_are_substituted(tokens, expected_arguments):
    assert (
        CommandTemplate(tokens, ["a", "b", "flag"]).render_arguments({"a": 1e-7, "flag": True})
        == expected_arguments
    )


def test_unknown_placeholder_is_rejected_before_first_ask(study, cli):
    assert "did you mean {trial_key}?" in cli("run", study.name, "--", "echo", "a/{trialkey}", exit_code=1)
    assert study.trials() == []


@pytest.mark.parametrize(
    "script",
    [
        """echo 7; echo '{"loss": 0.5, "size": 2}'; echo""",
        """printf '10%%\\r{"loss": 5e-1, "size": 2}\\r\\n'""",
        """printf '{\\n"loss": 0.5,\\n"size": 2\\n}' > {result_file}; echo 7""",
    ],
)
def test_result_is_read_from_result_file_or_last_line(study, cli, script):
    cli("run", study.name, "--trials", 1, "--", "sh", "-c", script)
    assert [trial.values for trial in study.trials()] == [{"loss": 0.5, "size": 2}]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo 1; exit 3", "exit status 3"),
        ("kill -9 $$", "signal 9"),
        ("echo done", "but 'done'"),
        ("echo 1; : {result_file}", "did not write its result file"),
        ("trap '' TERM; echo 1; sleep 100", "timed out after 0.5 s"),
    ],
)
def test_crash_is_retried_twice_and_stored_with_stderr_tail(study, cli, script, reason):
    study.update(budget=1)
    timeout_options = ["--timeout", 0.5, "--grace", 0] if "sleep" in script else []
    cli("run", study.name, *timeout_options, "--", "sh", "-c", f"echo out of memory >&2; {script}")
    (trial,) = study.trials("failed")
    assert reason in trial.reason
    assert "out of memory" in trial.reason
    logs = sorted(Path("asktell-logs", study.name).glob("*/stderr"))
    assert [log.parent.name for log in logs] == ["1.1", "1.2", "1.3"]


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (["./absent"], "cannot start"),
        (["echo {x}"], "no quotes"),
        (["sh", "-c", "echo no license >&2; false"], "license"),
    ],
)
def test_broken_command_reports_cause_and_uses_no_budget(study, cli, program, cause):
    assert cause in cli("run", study.name, "--workers", 2, "--", *program, exit_code=1)
    assert set(count_states(study)) == {"queued"}
    cli("run", study.name, "--workers", 3, "--", "echo", "{slot}")
    assert count_states(study) == {"completed": 6}
    assert {trial.value for trial in study.trials()} <= {0, 1, 2}


# Trials after the second block on their first attempt, with a child process, and print 99 on SIGTERM.
BLOCKING_SCRIPT = """
test {trial_id} -le 2 -o -e {trial_key}.pid && echo {x} && exit
trap 'echo 99; exit 0' TERM
sleep 100 & echo $! > new.{slot} && mv new.{slot} {trial_key}.pid
wait
"""


def start_blocked_worker(study, *options):
    study.update(budget=4)
    arguments = [
        "run",
        study.name,
        "--workers",
        "2",
        "--grace",
        "0.2",
        *options,
        "--",
        "sh",
        "-c",
        BLOCKING_SCRIPT,
    ]
    process = subprocess.Popen([*ASKTELL, *arguments])
    wait_until(lambda: len(list(Path().glob("*.pid"))) == 2)
    return process, arguments, [int(path.read_text()) for path in Path().glob("*.pid")]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_run_terminates_children_and_resumes(study, cli, signal_number):
    process, arguments, child_pids = start_blocked_worker(study)
    process.send_signal(signal_number)
    assert process.wait() == 128 + signal_number
    wait_until(lambda: all(map(has_exited, child_pids)))
    assert count_states(study) == {"completed": 2, "queued": 2}
    cli(*arguments)
    assert [trial.value == trial.params["x"] for trial in study.trials()] == [True] * 4


def test_trials_stay_reserved_for_preempted_worker(study, cli):
    process, arguments, _ = start_blocked_worker(study, "--worker", "node-1")
    process.terminate()
    process.wait()
    assert study.take().trials == []
    cli(*arguments)
    assert count_states(study) == {"completed": 4}


def test_children_exit_after_worker_sigkill(study, cli):
    process, arguments, child_pids = start_blocked_worker(study, "--worker", "node-1")
    process.kill()
    process.wait()
    wait_until(lambda: all(map(has_exited, child_pids)))
    cli(*arguments)
    assert count_states(study) == {"completed": 4}


BLOCK_BEFORE_SENDING_PID = """
os.write = lambda fd, data, write=os.write: time.sleep(100) if bytes(data).isdigit() else write(fd, data)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(
    ("patch_code", "wrapper"),
    [(BLOCK_BEFORE_SENDING_PID, ""), ("", "timeout 100"), ("", "setsid -w")],
    ids=["just started", "in another group", "in another session"],
)
def test_guard_kills_untracked_child_but_not_log_reader(study, patch_code, wrapper):
    worker_code = f"import os, runpy, time\n{patch_code}\nrunpy.run_module('asktell', run_name='__main__')"
    script = f"{wrapper} sh -c 'echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 100'; echo {{x}}"
    process = subprocess.Popen(
        [sys.executable, "-c", worker_code, "run", study.name, "--", "sh", "-c", script]
    )
    wait_until(Path("pid").exists)
    with subprocess.Popen(["tail", "-f", *Path().glob("asktell-logs/*/*/stderr")]) as reader:
        process.kill()
        process.wait()
        try:
            wait_until(lambda: has_exited(int(Path("pid").read_text())), 20)
        finally:
            reader.terminate()
    assert reader.returncode == -signal.SIGTERM


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_interrupted_run_terminates_child_in_other_process_group(study):
    script = "timeout 100 sh -c 'echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 100'; echo {x}"
    process = subprocess.Popen([*ASKTELL, "run", study.name, "--", "sh", "-c", script])
    wait_until(Path("pid").exists)
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    wait_until(lambda: has_exited(int(Path("pid").read_text())), 10)
    assert count_states(study) == {"queued": 1}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_successful_attempt_leaves_daemon_running(study, cli):
    study.update(budget=1)
    daemon_command = "setsid sh -c 'echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 100' &"
    cli(
        "run",
        study.name,
        "--",
        "sh",
        "-c",
        f"{daemon_command} until [ -e pid ]; do sleep 0.01; done; echo {{x}}",
    )
    pid = int(Path("pid").read_text())
    assert not has_exited(pid)
    psutil.Process(pid).kill()


def test_training_example_is_interrupted_and_resumes_from_its_checkpoint(study, cli):
    options = ["--rate={rate}", "--width={width}", "--decay={decay}", "--checkpoint={trial_key}.pickle"]
    train_command = [sys.executable, EXAMPLES_DIRECTORY / "train.py", *options, "--epochs=40"]
    arguments = list(
        map(str, ["run", EXAMPLES_DIRECTORY / "train.toml", "--trials", "1", "--", *train_command])
    )
    with subprocess.Popen([*ASKTELL, *arguments]) as process:
        wait_until(lambda: list(Path().glob("*.pickle")))
        process.terminate()
    assert process.returncode == 143
    assert cli("--json", *arguments)["best"]["id"] == 1
    assert "asktell-progress 1 " not in Path("asktell-logs/digits/1.2/stdout").read_text()
    with asktell.connect() as client:
        assert client.study("digits").curves()[1][-1][0] == 40
