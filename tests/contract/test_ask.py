"""Trial assignment, on each transport and database engine."""

import itertools
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import asktell
from asktell import Choice, Float, Int, InvalidArgument, StudyFinished
from tests.harness import wait_until
from tests.studies import SPACE, assert_rejected, create_small_study, get_trial_states, quadratic


def wait_until_lost(study, trial):
    """Send asks, which expire leases, until the lease and the grace period of `trial` have ended."""

    def is_lost():
        for extra_trial in study.take(1, skip=[trial.key]).trials:
            extra_trial.cancel()
        return study.trial(trial.id).state != "running"

    wait_until(is_lost)


def test_loop_minimizes_quadratic_within_budget(client, name):
    study = create_small_study(client, name, policy="ei", budget=20, seed=1)
    for trial in study:
        trial.tell(quadratic(**trial.params))
    assert get_trial_states(study) == ["completed"] * 20
    assert study.best().value < 1e-3
    with assert_rejected(study, StudyFinished, "budget of 20"):
        study.ask()


def test_batch_is_truncated_to_budget(client, name):
    study = create_small_study(client, name, budget=5)
    assert [len(study.ask_batch(3)), len(study.ask_batch(3))] == [3, 2]
    with assert_rejected(study, InvalidArgument, "n: "):
        study.ask_batch(0)


@pytest.mark.parametrize("policy", ["ei", "random"])
def test_finite_space_yields_each_point_once(client, name, policy):
    study = create_small_study(
        client, name, space={"a": Int(20, 21), "b": Choice([2, "2", None])}, policy=policy
    )
    for index, trial in enumerate(study):
        trial.tell(index)
    points = [tuple(trial.params.values()) for trial in study.trials()]
    assert sorted(points, key=repr) == sorted(itertools.product([20, 21], [2, "2", None]), key=repr)
    assert study.status().finished


def test_enqueued_points_are_validated_and_have_priority(client, name):
    study = create_small_study(client, name, constraints="x + y <= 1")
    with assert_rejected(study, InvalidArgument, r"params\.x"):
        study.enqueue({"x": 2, "y": 0})
    with assert_rejected(study, InvalidArgument, "violates"):
        study.enqueue({"x": 1, "y": 1})
    study.enqueue({"x": 0.25, "y": 0.5})
    assert study.ask({"x": 0.5}).params["x"] == 0.5
    assert study.ask().params == {"x": 0.25, "y": 0.5}


def test_context_is_required_and_applied_to_queued_points(client, name):
    study = create_small_study(client, name, space=SPACE | {"humidity": Float(0, 100, context=True)})
    study.enqueue({"x": 0.5, "y": 0.5})
    with assert_rejected(study, InvalidArgument, "humidity"):
        study.ask()
    assert study.ask({"humidity": 40}).params == {"x": 0.5, "y": 0.5, "humidity": 40}


def test_release_and_cancel_use_no_budget(client, name):
    study = create_small_study(client, name, budget=1)
    for _ in range(5):
        (trial := study.ask()).release()
    assert (trial.id, trial.state) == (1, "queued")
    study.ask().cancel()
    assert study.ask().params != trial.params


def test_loop_exit_releases_trial(client, name):
    study = create_small_study(client, name)
    with pytest.raises(KeyboardInterrupt):
        for _ in study:
            raise KeyboardInterrupt
    assert get_trial_states(study) == ["queued"]


def test_workers_that_skip_points_do_not_deadlock(client, name):
    study = create_small_study(client, name, space={"n": Int(1, 6)})

    def run_worker(_):
        for trial in study:
            if trial.params["n"] > 2:
                trial.tell(1.0)

    with ThreadPoolExecutor(2) as executor:
        list(executor.map(run_worker, range(2)))
    assert sorted(get_trial_states(study)) == ["completed"] * 4 + ["queued"] * 2


def test_loop_without_tell_raises_broken_worker(local, name):
    study = create_small_study(local, name, budget=3)
    with pytest.raises(asktell.BrokenWorker, match="without a result"):
        list(study)
    assert get_trial_states(study) == ["queued"] * 25


def test_skipped_points_completed_elsewhere_do_not_count_toward_skip_limit(local, name):
    study = create_small_study(local, name)
    for _ in itertools.islice(study, 61):
        for skipped_trial in study.trials("queued"):
            skipped_trial.tell(1.0)
    assert get_trial_states(study).count("completed") == 30


@pytest.mark.parametrize("first_index", [0, 1])
def test_duplicate_worker_name_conflicts_only_once(local, name, caplog, first_index):
    create_small_study(local, name)
    target = local.connection.endpoint.target
    with (
        asktell.connect(target, worker="rig") as first_client,
        asktell.connect(target, worker="rig") as second_client,
    ):
        studies = [first_client.study(name), second_client.study(name)]
        trials = [study.ask() for study in studies]
        trials[first_index].tell(1.0)
        trials[1 - first_index].tell(2.0)
        assert len({study.ask().id for study in studies * 2}) == 4
    assert caplog.text.count("another process is also the worker 'rig'") == 1


def test_concurrent_asks_use_exact_budget(client, name):
    study = create_small_study(client, name, policy="ei", budget=40)

    def run_worker(_):
        for trial in study:
            trial.tell(quadratic(**trial.params))

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(run_worker, range(8)))
    assert get_trial_states(study) == ["completed"] * 40
    assert len({tuple(trial.params.values()) for trial in study.trials()}) == 40


def test_transient_failure_is_attempted_three_times(client, name):
    study = create_small_study(client, name, budget=1)
    for trial in study:
        trial.fail("out of memory", retry=True)
    assert get_trial_states(study) == ["lost", "lost", "failed"]
    assert [trial.repeat_of for trial in study.trials()] == [None, 1, 2]
    assert len({(trial.key, *trial.params.values()) for trial in study.trials()}) == 1


def test_manually_asked_trials_do_not_expire(client, name):
    study = create_small_study(client, name, lease=0.1, budget=8)
    batch = study.ask_batch(8)
    for _ in range(3):
        time.sleep(0.11)
        assert list(study) == []
    for trial in batch:
        client.study(name).tell(trial.id, 1.0)
    assert get_trial_states(study) == ["completed"] * 8


def test_late_result_cancels_queued_repeat(client, name):
    study = create_small_study(client, name, budget=1)
    wait_until_lost(study, late_trial := study.ask(lease=0.1))
    late_trial.tell(1.0)
    assert get_trial_states(study)[:2] == ["completed", "cancelled"]
    assert study.status().spent == 1


def test_late_result_uses_no_budget_if_repeat_is_running(client, name):
    study = create_small_study(client, name, budget=1)
    wait_until_lost(study, late_trial := study.ask(lease=0.1))
    repeat = study.ask()
    late_trial.tell(1.0)
    repeat.tell(1.1)
    assert [(trial.key, trial.value) for trial in study.trials("completed")] == [
        (late_trial.key, 1.0),
        (late_trial.key, 1.1),
    ]
    assert study.status().spent == 1


def test_late_result_overrides_inferred_failure(client, name):
    study = create_small_study(client, name, budget=1)
    attempts = []
    for _ in range(3):
        attempts.append(study.ask())
        attempts[-1].fail(retry=True)
    attempts[0].tell(1.0)
    assert (get_trial_states(study), study.status().spent) == (["completed", "lost", "lost"], 1)


def test_named_worker_reclaims_trial_and_both_results_are_stored(client, target, name):
    create_small_study(client, name)
    with (
        asktell.connect(target, worker="rig") as old_session,
        asktell.connect(target, worker="rig") as new_session,
    ):
        first = old_session.study(name).ask()
        assert client.study(name).ask().id == 2
        reclaimed = new_session.study(name).ask()
        assert (reclaimed.id, new_session.study(name).ask().id) == (first.id, 3)
        first.release()  # no effect: the trial has been reassigned
        reclaimed.tell(1.0)
        first.tell(2.0)
        first.tell(2.0)
    assert [(trial.key, trial.value) for trial in client.study(name).trials("completed")] == [
        (first.key, 1.0),
        (first.key, 2.0),
    ]


def test_held_trial_is_reserved_for_worker_and_retains_budget(client, target, name):
    study = create_small_study(client, name, budget=1)
    for _ in range(5):  # more than MAX_ATTEMPTS
        with asktell.connect(target, worker="rig") as worker_client:
            (trial,) = worker_client.study(name).take().trials
            trial.release(hold=True)
        assert study.take() == ([], "the budget of 1 trials is used up", True)
    assert get_trial_states(study) == ["queued"]


def test_studies_and_trials_are_picklable(client, name):
    study = pickle.loads(pickle.dumps(create_small_study(client, name)))
    pickle.loads(pickle.dumps(study.ask())).tell(1.0)
    assert "1 completed" in repr(study)
    assert repr(study.best()).startswith("Trial 1 (completed): loss=1 at x=")
