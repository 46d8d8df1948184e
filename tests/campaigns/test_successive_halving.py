import math

import numpy as np
import pytest

import asktell
from asktell import Choice, EarlyStopping, Float
from asktell.serialization import pb
from asktell_server.optimizer.surrogates.learning_curves import estimate_final_values
from tests.optimizer.driver import Driver

MAX_STEP = 20  # the rungs begin at steps 1, 2, 3, 4, 6, 8 and 12


def create_study(client, name, **settings):
    defaults = {"space": {"x": Float(0, 1)}, "early_stopping": EarlyStopping(MAX_STEP), "policy": "random"}
    return client.study(
        name, **defaults | ({} if "maximize" in settings else {"minimize": "loss"}) | settings
    )


def run_trial(study, curve, result=None, fixed=None, steps=(1, 2, 3, 8, 9, MAX_STEP)):
    """Return the step at which a new trial with `curve` is stopped, or None."""
    trial = study.ask(fixed)
    for step in steps:
        if trial.report(step, curve(step)):
            return step
    trial.tell(curve(MAX_STEP) if result is None else result)
    return None


def make_curve(asymptote):
    return lambda step: asymptote + 1 / step


def test_trials_stop_before_any_has_completed(client, name):
    study = create_study(client, name)
    assert client.study(name).definition.early_stopping == EarlyStopping(max_step=20)
    first, second, third = study.ask_batch(3)
    assert [first.report(1, 0.5), second.report(1, 0.6), third.report(1, 0.4)] == [False, True, False]
    assert (second.state, second.value) == ("stopped", 0.6)
    assert [third.report(2, {"loss": 0.3}), first.report(2, 0.4)] == [False, True]
    assert study.curves([3]) == {3: [(1, 0.4), (2, 0.3)]}


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_best_quarter_passes_a_rung(local, name, direction, sign):
    study = create_study(local, name, **{direction: "loss"})
    stop_steps = [
        run_trial(study, lambda step, level=level: sign * (level + 1 / step))
        for level in (0.1, 0.5, 0.6, 0.7, 0.8, 0.9, 0.4, 0.2, 0.3, 0.0)
    ]
    assert stop_steps == [None, 1, 1, 1, 1, 1, 1, 2, 1, None]


def test_only_first_report_in_a_rung_is_judged(local, name):
    study = create_study(local, name)
    run_trial(study, make_curve(0.5))
    assert run_trial(study, lambda step: 9.0 if step >= 9 else 0.0) is None
    assert run_trial(study, lambda step: math.nan if step == 8 else -1.0) == 8


def test_fast_starter_does_not_block_trial_ahead_of_the_best(local, name):
    study = create_study(local, name)
    assert run_trial(study, lambda step: 4 / step) is None
    assert run_trial(study, lambda step: 0.6) == 8
    assert run_trial(study, lambda step: 3.9 / step) is None


@pytest.mark.parametrize("budget", [1, 3, 12])
def test_initial_design_is_stopped_but_a_trial_completes(local, name, budget):
    study = create_study(local, name, policy="ei", budget=budget)
    stop_steps = [run_trial(study, make_curve(number)) for number in range(budget)]
    assert stop_steps[: min(3, budget - 1)] == [1] * min(3, budget - 1)
    assert study.best().state == "completed"


def test_enqueued_first_trial_is_not_stopped(local, name):
    study = create_study(local, name, policy="ei")
    study.enqueue({"x": 0.2})
    assert run_trial(study, make_curve(1.0)) is None


def test_only_dominated_trials_stop_with_several_objectives(local, name):
    study = create_study(local, name, minimize="loss", maximize="speed")
    stop_steps = [
        run_trial(study, lambda step, loss=loss, speed=speed: {"loss": loss + 1 / step, "speed": speed})
        for loss, speed in [(0.1, 1), (0.9, 5), (0.5, 3), (0.6, 2), (0.2, 0.5)]
    ]
    assert stop_steps == [None, None, None, 1, 1]
    assert study.curves([4], outcome="speed") == {4: [(1, 2)]}
    assert study.trial(4).values == {"loss": 1.6, "speed": 2}


def test_infeasible_or_unchecked_trial_stops_no_other(local, name):
    study = create_study(local, name, outcomes="latency", constraints="latency <= 1")
    assert run_trial(study, make_curve(0.1), {"loss": 0.15, "latency": 2}) is None
    assert not study.ask().report(1, 0.0)
    assert not study.ask().report(1, {"loss": 0.0, "latency": 3})
    assert study.ask().report(1, {"loss": 0.1, "latency": 4})
    assert run_trial(study, make_curve(0.5), {"loss": 0.55, "latency": 0.5}) is None
    assert run_trial(study, make_curve(0.6)) == 1


def test_trials_compete_only_within_their_context(local, name):
    study = create_study(local, name, space={"x": Float(0, 1), "task": Choice(["a", "b"], context=True)})
    levels = [("a", 0.1), ("b", 5.0), ("b", 6.0)]
    assert [run_trial(study, make_curve(v), fixed={"task": task}) for task, v in levels] == [None, None, 1]


def test_retry_does_not_compete_with_its_lost_attempt(local, name):
    study = create_study(local, name)
    (trial := study.ask()).report(1, make_curve(0.5)(1))
    trial.fail("preempted", retry=True)
    assert run_trial(study, make_curve(0.5)) is None


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (0.5, r"each of \['loss', 'speed'\]"),
        ({"loss": 1, "sped": 2}, "did you mean 'speed'"),
        ({}, "value: "),
    ],
)
def test_incomplete_report_is_rejected(local, name, value, message):
    study = create_study(local, name, minimize="loss", maximize="speed")
    with pytest.raises(asktell.InvalidArgument, match=message):
        study.ask().report(1, value)
    assert study.curves() == {}


def test_stopped_trial_keeps_reported_cost_and_extra_metrics(local, name):
    study = create_study(local, name, cost="hours", cost_budget=3)
    first = study.ask()
    with pytest.raises(asktell.InvalidArgument, match=r"each of \['loss', 'hours'\]"):
        first.report(1, 0.5)
    first.report(1, {"loss": 0.5, "hours": 1})
    first.tell({"loss": 0.1, "hours": 2})
    assert study.ask().report(1, {"loss": 0.6, "hours": 1, "train_loss": 0.3})
    assert study.curves(outcome="train_loss") == {2: [(1, 0.3)]}
    assert "cost budget" in study.status().finished


def test_setting_is_validated_read_from_file_and_updated(cli, tmp_path):
    (tmp_path / "s.toml").write_text(
        'name = "s"\nminimize = "loss"\nearly_stopping = {max_step = 50}\n'
        '[space]\nx = {type = "float", low = 0, high = 1}'
    )
    cli("ask", "s.toml")
    with asktell.connect() as client:
        study = client.study("s", early_stopping=EarlyStopping(50))
        with pytest.raises(asktell.Conflict, match="early_stopping"):
            client.study("s", early_stopping=EarlyStopping(60))
        with pytest.raises(
            asktell.InvalidArgument, match=r"early_stopping\.max_step: expected a number above"
        ):
            study.update(early_stopping=EarlyStopping(0))
        request = pb.OpenStudyRequest(study="s", definition=pb.Definition(early_stopping=False, max_step=50))
        with pytest.raises(asktell.InvalidArgument, match="max_step: needs"):
            client.connection.call("OpenStudy", request)
        for setting in (True, EarlyStopping(9), False):
            study.update(early_stopping=setting)
            assert study.definition.early_stopping == setting


def test_final_values_add_median_remaining_change_up_to_best_result():
    driver = Driver({"x": Float(0, 1)})
    curves = [[5, 3, 1], [6, 4, 3], [7, 3, 2], [9], [5.5, 3.5], [4]]
    for row, curve in enumerate(curves):
        driver.add({"x": row / 10}, curve[-1], "completed" if len(curve) == 3 else "stopped")
        driver.optimizer.history.curves[row] = {rung: {"y": value} for rung, value in enumerate(curve[:2])}
    expected = [1, 3, 2, 9 - 4, 3.5 - 1, 1]
    assert estimate_final_values(driver.optimizer.history)[:6, 0].tolist() == expected
    model = driver.fit_search_model()
    assert model.transform.inverse(model.posterior.data.z) == pytest.approx(-np.array(expected), abs=1e-6)


@pytest.mark.parametrize(
    "settings",
    [{}, {"maximize": "speed"}, {"outcomes": "speed", "constraints": "speed >= 0.2"}],
    ids=["one objective", "two objectives", "bound"],
)
def test_suggestions_are_the_same_after_each_restart(tmp_path, settings):
    def train(x, trial):
        for step in (1, 2, 8):
            values = {"loss": (x - 0.3) ** 2 + 1 / step} | ({"speed": x} if settings else {})
            if trial.report(step, values):
                break
        return values | {"loss": (x - 0.3) ** 2}

    histories = []
    for file_name, trial_count in (("uninterrupted.db", 10), ("restarted.db", 5)):
        for _ in range(10 // trial_count):
            with asktell.connect(tmp_path / file_name) as client:
                study = create_study(client, "s", policy="ei", seed=0, minimize="loss", **settings)
                study.optimize(train, trials=trial_count)
                history = [(trial.params, trial.state, trial.source) for trial in study.trials()]
        histories.append(history)
    assert histories[0] == histories[1]
    assert {state for _, state, _ in history} == {"completed", "stopped"}
    assert "fallback" not in {source for _, _, source in history}
