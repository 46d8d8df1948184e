import math
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

import asktell
from tests.harness import Server, wait_until
from tests.worker.helpers import count_states


@pytest.fixture
def study(local, name):
    space = {"x": asktell.Float(0, 1)}
    return local.study(name, space=space, minimize="loss", budget=12, policy="random", seed=0)


def raise_error(x):
    raise RuntimeError("no GPU")


def test_concurrent_results_match_their_trials(client, name):
    study = client.study(name, space={"x": asktell.Float(0, 1)}, minimize="loss", budget=6, policy="random")
    assert study.optimize(lambda x: 2 * x, workers=3).finished
    assert [trial.value / trial.params["x"] for trial in study.trials()] == [2] * 6


def test_slow_evaluation_does_not_block_other_slots(study):
    first_call_lock = threading.Lock()

    def objective(x):
        if first_call_lock.acquire(blocking=False):
            wait_until(lambda: count_states(study)["completed"] == 11)
        return x

    with ThreadPoolExecutor(2) as pool:
        study.optimize(objective, 2, pool)
    assert count_states(study) == {"completed": 12}


def test_exception_is_retried_twice_and_then_stored(study):
    call_counts = Counter()

    def objective(x):
        call_counts[x] += 1
        return raise_error(x) if x > 0.5 or call_counts[x] < 3 else x

    study.optimize(objective)
    assert set(call_counts.values()) == {3}
    assert all((trial.state == "failed") == (trial.params["x"] > 0.5) for trial in study.trials())
    assert study.trials("failed")[0].reason.endswith("RuntimeError: no GPU")


@pytest.mark.parametrize("invalid_result", [math.nan, math.inf, None, "soon", {"los": 1.0}])
def test_invalid_result_fails_trial_without_retry(study, invalid_result):
    results = iter([1.0, invalid_result, *[2.0] * 10])
    study.optimize(lambda x: next(results))
    assert [trial.state for trial in study.trials()] == ["completed", "failed", *["completed"] * 10]


def test_unknown_outcome_stops_worker_at_first_trial(study):
    with pytest.raises(asktell.InvalidArgument, match=r"0\.25.*did you mean 'loss'"):
        study.optimize(lambda x: {"los": 0.25})
    assert count_states(study) == {"queued": 1}


@pytest.mark.parametrize("worker_count", [1, 4])
def test_rejected_results_are_stored_after_outcome_is_declared(study, worker_count):
    with pytest.raises(asktell.InvalidArgument, match="seconds"):
        study.optimize(lambda x: {"seconds": x}, worker_count)
    assert count_states(study) == {"queued": worker_count}
    study.update(outcomes=["seconds"])
    assert study.connection.flush_spool(include_rejected=True) == worker_count
    assert count_states(study) == {"completed": worker_count}
    assert all(trial.values == {"seconds": trial.params["x"]} for trial in study.trials())


@pytest.mark.parametrize("objective", [raise_error, lambda x: math.nan, lambda x: None])
@pytest.mark.parametrize("worker_count", [1, 12])
def test_broken_worker_uses_no_budget(study, objective, worker_count):
    for _ in range(4):
        with pytest.raises(asktell.BrokenWorker, match=r"no GPU|nan|None"):
            study.optimize(objective, worker_count)
    assert (set(count_states(study)), study.status().spent) == ({"queued"}, 0)
    study.optimize(lambda x: x)
    assert count_states(study) == {"completed": 12}


@pytest.mark.parametrize(("failure_count", "is_breaker_expected_to_open"), [(4, False), (7, True)])
def test_healthy_worker_continues_after_initial_failures(study, failure_count, is_breaker_expected_to_open):
    failing_points = [study.enqueue({"x": i / 10}).params["x"] for i in range(failure_count)]

    def objective(x):
        return raise_error(x) if x in failing_points else x

    if is_breaker_expected_to_open:
        with pytest.raises(asktell.BrokenWorker):
            study.optimize(objective)
    study.optimize(objective)
    assert count_states(study) == {"failed": failure_count, "completed": 12 - failure_count}


def test_trusted_worker_stores_every_failure(study):
    study.optimize(raise_error, trust=True)
    assert count_states(study) == {"failed": 12}


def test_failed_last_trial_is_reassigned_to_healthy_worker(study):
    study.update(budget=2)
    with ThreadPoolExecutor(1) as pool:
        with study.take().trials[0] as other_trial:
            broken_worker = pool.submit(study.optimize, raise_error)
            wait_until(lambda: study.trials("queued"))
            study.ask().tell(2.0)
            other_trial.tell(1.0)
        assert broken_worker.result().counts["completed"] == 2


def test_failed_last_trial_is_stored_if_not_reassigned(study):
    study.update(budget=2)
    study.ask().tell(1.0)
    evaluated_points = []
    study.optimize(lambda x: evaluated_points.append(x))
    assert (count_states(study), len(evaluated_points)) == ({"completed": 1, "failed": 1}, 1)


def test_circuit_breaker_opens_after_earlier_success(study):
    study.update(budget=100)
    results = iter([1.0])
    with pytest.raises(asktell.BrokenWorker):
        study.optimize(lambda x: next(results, None))
    assert count_states(study) == {"completed": 1, "failed": 10, "queued": 5}


def test_sigint_releases_trial_and_study_resumes(study):
    def objective(x):
        if count_states(study)["completed"] == 2:
            signal.raise_signal(signal.SIGINT)
        return x

    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective)
    assert count_states(study) == {"completed": 2, "queued": 1}
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    study.optimize(lambda x: x, trials=3)
    assert count_states(study) == {"completed": 5}


def test_sigint_during_tell_keeps_result(study):
    class InterruptingResult:
        def item(self):
            if not raised_signals:
                raised_signals.append(signal.raise_signal(signal.SIGINT))
            return 0.5

    raised_signals = []
    with pytest.raises(KeyboardInterrupt):
        study.optimize(lambda x: InterruptingResult())
    assert [trial.value for trial in study.trials()] == [0.5]


def test_result_completed_after_sigint_is_stored(study):
    barrier, resume_event = threading.Barrier(2), threading.Event()

    def objective(x):
        if barrier.wait() == 0:
            os.kill(os.getpid(), signal.SIGINT)
        resume_event.wait()
        return x

    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective, workers=2)
    assert count_states(study) == {"queued": 2}
    resume_event.set()
    wait_until(lambda: count_states(study) == {"completed": 2})


def test_no_result_is_stored_if_objective_suppresses_sigint(study):
    def objective(x):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        return 99.0

    with pytest.raises(KeyboardInterrupt):
        study.optimize(objective)
    assert count_states(study) == {"queued": 1}


THREAD_POOL_SCRIPT = """
import asktell, concurrent.futures, os, sys, time

def objective(x):
    os.write(1, b"started\\n")
    while not os.path.exists("resume"):
        time.sleep(0.01)
    return x

with asktell.connect(sys.argv[1]) as client, concurrent.futures.ThreadPoolExecutor(2) as pool:
    client.study(sys.argv[2]).optimize(objective, 2, pool)
"""


def test_executor_result_after_sigterm_is_stored_before_exit(remote, name, tmp_path):
    study = remote.study(name, space={"x": asktell.Float(0, 1)}, minimize="loss", policy="random")
    command = [sys.executable, "-c", THREAD_POOL_SCRIPT, remote.connection.endpoint.target, name]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.read(16) == b"started\n" * 2
        process.terminate()
        wait_until(lambda: count_states(study) == {"queued": 2})
        (tmp_path / "resume").touch()
    remote.flush()
    assert (process.returncode, count_states(study)) == (143, {"completed": 2})


def test_spooled_results_survive_server_and_worker_crash(tmp_path):
    with Server(tmp_path / "studies.db") as server, asktell.connect(server.target) as client:
        client.study("s", space={"x": asktell.Float(0, 1)}, minimize="loss", policy="random")
        command = [sys.executable, "-c", THREAD_POOL_SCRIPT, server.target, "s"]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
            process.stdout.read(16)
            server.kill()
            (tmp_path / "resume").touch()
            wait_until(lambda: len(list(tmp_path.glob("spool/*/*.Tell"))) == 2)
            process.kill()
    with asktell.connect(tmp_path / "studies.db") as client:
        client.flush()
        assert count_states(client.study("s")) == {"completed": 2}


def crash_at_midpoint(x):
    return os._exit(9) if x == 0.5 else x


def test_point_that_crashes_pool_fails_after_three_attempts(study):
    study.enqueue({"x": 0.5})
    for _ in range(3):
        with ProcessPoolExecutor(1) as pool, pytest.raises(asktell.BrokenWorker, match="is broken"):
            study.optimize(crash_at_midpoint, executor=pool)
    with ProcessPoolExecutor(2) as pool:
        study.optimize(crash_at_midpoint, 2, pool)
    assert count_states(study) == {"lost": 2, "failed": 1, "completed": 11}


def test_study_completes_on_dask_while_worker_is_killed(study, tmp_path):
    from distributed import Client, LocalCluster

    marker_path = tmp_path / "killed"

    def objective(x, trial):
        import os

        trial.report(1, -x)
        if not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), 9)
        return x

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as dask:
        study.optimize(objective, 2, dask.get_executor())
    assert marker_path.exists()
    assert study.curves() == {trial.id: [(1, -trial.value)] for trial in study.trials()}
    assert [trial.value == trial.params["x"] for trial in study.trials()] == [True] * 12


def test_progress_bar_is_shown_only_on_terminal(study, capsys, monkeypatch):
    study.optimize(lambda x: x, trials=1)
    assert capsys.readouterr().err.startswith("Trial 1 completed: loss=")
    study.optimize(lambda x: x, trials=1, progress=False)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    study.optimize(lambda x: x)
    assert "12/12" in capsys.readouterr().err


def test_result_for_reassigned_trial_is_stored_as_replicate(study):
    def reassign_and_complete(x):
        study.trial(1).release()
        study.ask().tell(1.0)
        return 2.0

    study.optimize(reassign_and_complete, trials=1)
    assert [trial.value for trial in study.trials()] == [1.0, 2.0]


SUPPRESS_SIGINT_SCRIPT = """
import asktell, concurrent.futures, multiprocessing, os, sys, time

def objective(x):
    try:
        os.write(1, b"started\\n")
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:  # busy loop: `sleep` would check for signals and hide the bug
            pass
        os.write(1, b"missed")
    except KeyboardInterrupt:
        return 99.0

if __name__ == "__main__":
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context(sys.argv[3])) as pool:
        asktell.connect(sys.argv[1]).study(sys.argv[2]).optimize(objective, 2, pool)
"""


@pytest.mark.parametrize("start_method", ["fork", "forkserver"])
def test_no_result_is_stored_if_pool_process_suppresses_sigint(study, tmp_path, start_method):
    (script := tmp_path / "script.py").write_text(SUPPRESS_SIGINT_SCRIPT)
    command = [sys.executable, script, study.connection.endpoint.target, study.name, start_method]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.read(16) == b"started\n" * 2
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert process.stdout.read() == b""
    assert count_states(study) == {"queued": 2}


def test_rejected_results_of_released_trials_are_spooled(study):
    study.update(budget=100)
    results = iter([1.0])
    with pytest.raises(asktell.BrokenWorker):
        study.optimize(lambda x: next(results, {"seconds": 3.0}))
    study.update(outcomes=["seconds"])
    assert study.connection.flush_spool(include_rejected=True) == 5
    assert count_states(study) == {"completed": 6, "failed": 10}


@pytest.mark.parametrize("fault", ["SIGKILL", "SIGTERM", "close"])
def test_trials_are_released_when_dask_disconnects(study, tmp_path, fault):
    from distributed import Client

    scheduler_file = tmp_path / "scheduler.json"
    options = ["--host=127.0.0.1", "--port=0", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", *options]
    with (
        subprocess.Popen([*command, f"--scheduler-file={scheduler_file}"]) as scheduler,
        ExitStack() as stack,
    ):
        stack.callback(scheduler.kill)
        wait_until(scheduler_file.exists)
        dask = stack.enter_context(Client(scheduler_file=str(scheduler_file), timeout=10))
        errors = []

        def run_optimize():
            try:
                study.optimize(abs, 2, dask.get_executor())  # pending, since the scheduler has no workers
            except asktell.BrokenWorker as error:
                errors.append(error)

        threading.Thread(target=run_optimize, daemon=True).start()
        wait_until(lambda: len(dask.futures) == 2)
        if fault == "close":
            dask.close()
        else:
            scheduler.send_signal(signal.Signals[fault])
        assert "executor" in str(wait_until(lambda: errors, 30))
    assert (count_states(study), study.status().spent) == ({"queued": 2}, 0)
