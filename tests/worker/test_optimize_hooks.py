"""`optimize` with the trial as an argument, with `callbacks` and `timeout`, and `optimize_async`."""

import asyncio
import contextvars
import math
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from itertools import count

import pytest

import asktell
from tests.harness import wait_until
from tests.worker.helpers import count_states


@pytest.fixture
def study(local, name):
    return local.study(name, space={"x": asktell.Float(0, 1)}, minimize="loss", budget=6, policy="random")


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize(
    "objective", [lambda x, trial: x + trial.id, lambda trial: trial.params["x"] + trial.id]
)
def test_objective_receives_its_trial(study, objective, workers):
    study.optimize(objective, workers)
    assert [trial.value for trial in study.trials()] == [t.params["x"] + t.id for t in study.trials()]
    assert count_states(study) == {"completed": 6}


def test_parameter_or_bound_argument_named_trial_is_not_replaced(local, name, study):
    study.optimize(partial(lambda x, trial: trial, trial=7), trials=1)
    assert study.best().value == 7
    study = local.study(name + "b", space={"trial": asktell.Int(1, 9)}, minimize="loss", budget=1)
    study.optimize(lambda trial: trial)
    assert study.best().value == study.best().params["trial"]


def store_own_result(x, trial):
    return trial.tell(x, noise=0.5) if trial.id % 2 else trial.fail("out of memory")


def test_objective_in_another_process_can_store_its_own_result(study):
    with ProcessPoolExecutor(1) as pool:
        study.optimize(store_own_result, executor=pool, trials=2)
    assert [(trial.state, trial.noise, trial.reason, trial.revision) for trial in study.trials()] == [
        ("completed", {"loss": 0.5}, "", 1),
        ("failed", {}, "out of memory", 1),
    ]


def report_after_suppressed_interrupt(trial):
    trial.report(1, 0.5)
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    trial.report(2, 0.4)


@pytest.mark.parametrize("create_executor", [nullcontext, partial(ProcessPoolExecutor, 1)])
def test_report_reraises_suppressed_interrupt(study, create_executor):
    with create_executor() as executor, pytest.raises(KeyboardInterrupt):
        study.optimize(report_after_suppressed_interrupt, executor=executor)
    assert (study.curves(), count_states(study)) == ({1: [(1, 0.5)]}, {"queued": 1})


def test_callbacks_receive_each_stored_trial_in_calling_thread(study):
    calls = []

    def record_call(trial):
        calls.append((trial.id, trial.state, study.trial(trial.id).state, threading.current_thread()))

    study.optimize(lambda trial: math.nan if trial.id == 1 else 1.0, 2, callbacks=[record_call])
    assert sorted(calls) == [(t.id, t.state, t.state, threading.current_thread()) for t in study.trials()]
    assert count_states(study) == {"completed": 5, "failed": 1}


def test_callback_error_is_raised_after_running_results_are_stored(study):
    callback_event = threading.Event()

    def raise_error(trial):
        callback_event.set()
        raise OSError("the tracking server is down")

    with pytest.raises(OSError, match="tracking server"):
        study.optimize(
            lambda trial: float(trial.id == 1 or callback_event.wait(60)), 2, callbacks=[raise_error]
        )
    assert count_states(study) == {"completed": 2}


def test_timeout_lets_running_trial_finish_and_starts_no_other(study, monkeypatch):
    read_clock = time.monotonic

    def advance_clock(x):
        monkeypatch.setattr(time, "monotonic", lambda: read_clock() + 1000)
        return x

    assert not study.optimize(advance_clock, timeout=900).finished
    assert count_states(study) == {"completed": 1}


def test_timeout_ends_wait_on_paused_study(study):
    study.pause()
    assert study.optimize(lambda x: x, timeout=0.05).paused


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"callbacks": print}, "callbacks: .*a list of functions"),
        ({"callbacks": [3]}, "callbacks: .*a list of functions"),
        ({"timeout": -1}, "timeout: "),
        ({"f": asyncio.sleep}, "optimize_async"),
    ],
)
def test_invalid_argument_is_rejected_before_any_ask(study, arguments, message):
    with pytest.raises(asktell.InvalidArgument, match=message):
        study.optimize(**{"f": lambda x: x} | arguments)
    assert study.trials() == []


def test_coroutines_run_concurrently_in_callers_loop_and_context(study):
    offset, finished_ids = contextvars.ContextVar("offset"), []

    async def run_study():
        barrier, loop = asyncio.Barrier(3), asyncio.get_running_loop()
        offset.set(10)

        async def objective(x, trial):
            await barrier.wait()
            return x + offset.get()

        async def record_id(trial):
            finished_ids.append((trial.id, asyncio.get_running_loop() is loop))

        return await study.optimize_async(objective, workers=3, callbacks=[record_id])

    assert asyncio.run(run_study()).finished
    assert [trial.value for trial in study.trials()] == [t.params["x"] + 10 for t in study.trials()]
    assert sorted(finished_ids) == [(number, True) for number in range(1, 7)]


def test_coroutines_share_retries_and_circuit_breaker(study):
    call_numbers = count(1)

    async def fail_twice(x):
        return x / (next(call_numbers) == 3)

    asyncio.run(study.optimize_async(fail_twice, trials=1))
    assert count_states(study) == {"completed": 1}
    study.update(budget=30)
    with pytest.raises(asktell.BrokenWorker, match="ZeroDivisionError"):
        asyncio.run(study.optimize_async(fail_twice))
    assert set(count_states(study)) == {"completed", "queued"}


def test_cancellation_releases_trials_and_stores_no_partial_result(study):
    cancelled_ids = []

    async def run_and_cancel():
        barrier = asyncio.Barrier(3)

        async def objective(trial):
            try:
                await barrier.wait()
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                await asyncio.sleep(0.01)
                cancelled_ids.append(trial.id)
                return 99.0

        task = asyncio.create_task(study.optimize_async(objective, workers=2))
        await barrier.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert sorted(cancelled_ids) == [1, 2]

    asyncio.run(run_and_cancel())
    wait_until(lambda: count_states(study) == {"queued": 2})
