"""Fidelity parameters, `cost` and `cost_budget`."""

import math
from contextlib import suppress

import pytest

import asktell
from asktell import Choice, Float, Int, Ordinal, Pool
from asktell.errors import InvalidArgument, NotFound, StudyFinished
from asktell.plots.progress import plot_history
from asktell.plots.snapshot import StudySnapshot
from asktell.study_file import read_study_file
from tests.optimizer.driver import Driver

SPACE = {"x": Float(0, 1), "y": Float(0, 1), "epochs": Int(1, 27, log=True, fidelity=True)}


def compute_loss(x, y, epochs):
    """Lower fidelities look better than the highest, so they would win if they were compared with it."""
    return (x - 0.3) ** 2 + (y - 0.6) ** 2 - 0.2 / epochs


def run_study(study, objective=compute_loss, batch_size=1):
    with suppress(StudyFinished):
        while True:
            for trial in study.ask_batch(batch_size):
                trial.tell(objective(**trial.params))
    return study.trials()


def test_settings_and_costs_round_trip(client, name):
    study = client.study(name, space=SPACE, minimize="loss", cost="hours", cost_budget=5)
    assert study.definition.space["epochs"].fidelity
    study.add({"x": 0, "y": 0, "epochs": 27}, {"loss": 1, "hours": 100})
    study.ask().tell({"loss": 1, "hours": 1.5})
    assert [trial.cost for trial in study.trials()] == [100, 1.5]
    assert "cost 1.5 of 5" in repr(study.status())


@pytest.mark.parametrize("batch_size", [1, 8])
def test_study_ends_with_its_best_candidates_at_the_highest_fidelity(local, name, batch_size):
    study = local.study(name, space=SPACE, minimize="loss", cost_budget=200, seed=0)
    trials = run_study(study, batch_size=batch_size)
    assert "fallback" not in {trial.source for trial in trials}
    assert [trial.params["epochs"] for trial in trials[-2:]] == [27, 27]
    assert sum(trial.params["epochs"] < 27 for trial in trials) >= 8
    status = study.status()
    assert 200 <= status.spent_cost == sum(trial.params["epochs"] for trial in trials) < 227
    assert status.finished == "the cost budget of 200 is used up"
    assert study.best().params["epochs"] == study.recommend().params["epochs"] == 27
    assert study.best().value < 0.01

    keys_by_point = {}
    for trial in trials:
        keys_by_point.setdefault((trial.params["x"], trial.params["y"]), []).append(trial.key)
    assert all(len(set(keys)) == 1 for keys in keys_by_point.values())
    assert len({trial.key for trial in trials}) == len(keys_by_point) <= len(trials) - (batch_size == 1)


def test_trial_budget_ends_at_the_highest_fidelity(local, name):
    trials = run_study(local.study(name, space=SPACE, minimize="loss", budget=6, seed=0))
    assert [trial.params["epochs"] for trial in trials] == [1, 1, 1, 1, 27, 27]


def test_low_fidelity_results_are_never_the_best(local, name):
    study = local.study(name, space=SPACE, minimize="loss", target=0.5)
    study.add({"x": 0.1, "y": 0.1, "epochs": 9}, 0.0)
    with pytest.raises(NotFound, match="at the highest fidelity"):
        study.best()
    study.add({"x": 0.2, "y": 0.2, "epochs": 27}, 1.0)
    assert (study.best().id, [trial.id for trial in study.pareto()], study.status().finished) == (2, [2], "")
    study.update(space=SPACE | {"epochs": Int(1, 81, fidelity=True)})
    assert study.status().best is None


def test_late_result_does_not_cancel_the_retry_of_a_promotion(local, name):
    space = {"x": Ordinal([1]), "epochs": Ordinal([1, 9], fidelity=True)}
    study = local.study(name, space=space, minimize="loss")
    lost = study.ask(fixed={"epochs": 1})
    lost.fail("preempted", retry=True)
    study.ask(fixed={"epochs": 1}).tell(2.0)
    promoted = study.ask()
    assert (promoted.key, promoted.params["epochs"]) == (lost.key, 9)
    promoted.fail("preempted", retry=True)
    study.tell(lost.id, 2.0)
    assert study.trials()[-1].state == "queued"


def test_running_trials_count_at_their_predicted_cost(local, name):
    study = local.study(name, space={"x": Float(0, 1)}, minimize="loss", cost="hours", cost_budget=20)
    for trial in study.ask_batch(3):
        trial.tell({"loss": trial.params["x"], "hours": 3})
    running = study.ask_batch(10)
    assert len(running) == 4
    with pytest.raises(StudyFinished, match="cost budget of 20"):
        study.ask()
    running[0].cancel()
    assert len(study.ask_batch(10)) == 1
    assert "cost 3; the remaining cost budget of 11 covers 4 more" in study.advice().text


def test_cost_follows_corrections_and_updates(local, name):
    study = local.study(name, space={"x": Float(0, 1)}, minimize="loss", outcomes="hours")
    for hours in (2, math.nan, -1, 4):
        (trial := study.ask()).tell({"loss": 1, "hours": hours})
    assert study.status().spent_cost is None
    study.update(cost="hours", cost_budget=6)
    assert (study.status().spent_cost, study.status().phase) == (6, "finished")
    trial.withdraw()
    assert (study.status().spent_cost, study.status().finished) == (2, "")


def test_duration_is_measured_unless_it_is_an_outcome(local, name):
    space = {"x": Float(0, 1)}
    study = local.study(name, space=space, minimize="loss", cost="duration")
    study.ask().tell(1.0)
    trial = study.trial(1)
    assert trial.cost == pytest.approx((trial.finished - trial.started).total_seconds(), abs=1e-5)
    study = local.study(f"{name}-told", space=space, minimize="loss", outcomes="duration", cost="duration")
    study.ask().tell({"loss": 1, "duration": 7})
    assert study.trial(1).cost == 7


def test_study_finishes_if_no_result_has_a_cost(local, name):
    study = local.study(
        name, space={"x": Float(0, 1)}, minimize="loss", cost="hours", cost_budget=9, budget=9
    )
    assert len(run_study(study, lambda x: x)) == 3
    assert "no result has the outcome 'hours'" in study.status().finished


def test_history_plot_is_by_cumulative_cost(local, name):
    study = local.study(name, space=SPACE, minimize="loss")
    for epochs in (3, 27, 9):
        study.ask(fixed={"epochs": epochs}).tell(float(epochs))
    traces = {t["name"]: t for t in plot_history(study, StudySnapshot.read(study)).figure["data"]}
    assert (list(traces["lower fidelity"]["x"]), list(traces["best"]["x"])) == ([3, 39], [30])


def test_pool_with_a_fidelity_column(local, name, tmp_path):
    rows = [f"m{index},{index},{level}" for index in range(14) for level in (0.1, 1)]
    (tmp_path / "pool.csv").write_text("\n".join(["material,size,level", *rows]))
    (path := tmp_path / "s.toml").write_text(
        'name = "s"\nminimize = "loss"\npool = {file = "pool.csv", fidelity = "level"}'
    )
    _, settings = read_study_file(path)
    trials = run_study(local.study(name, **settings), lambda material, size, level: (size - 5) ** 2 + level)
    assert sum(trial.params["level"] == 1 for trial in trials) == 14 < len(trials)
    assert len({trial.key for trial in trials}) == 14


def test_fidelity_combines_with_constraints_failures_objectives_and_restarts():
    def evaluate(x, y, kind, epochs):
        values = {"a": compute_loss(x, y, epochs), "b": 1 - x, "c": y, "hours": epochs * (1 + x)}
        return None if x > 0.9 else values

    settings = {"minimize": ["a", "b"], "outcomes": "c", "cost": "hours", "cost_budget": 400}
    constraints = ["c <= 0.7", "x + y <= 1.5", "epochs + 4 * y >= 3"]
    space = SPACE | {"kind": Choice(["p", "q"])}
    drivers = [Driver(space, constraints=constraints, **settings) for _ in range(2)]
    for driver in drivers:
        while batch := driver.ask(4):
            for trial in batch:
                driver.tell(trial, evaluate(**trial.params))
            if driver is drivers[1]:
                driver.restart()
    driver = drivers[0]
    assert driver.points == drivers[1].points
    assert all(driver.definition.can_suggest(trial.params) for trial in driver.trials)
    assert {driver.trials[i - 1].params["epochs"] for i in driver.optimizer.find_pareto_ids()} == {27}


def test_cost_moves_the_search_to_cheap_points():
    def evaluate(x, size):
        return {"y": math.cos(9 * x) + x, "hours": 100**size}

    space = {"x": Float(0, 1), "size": Float(0, 1)}
    aware, plain = (Driver(space, outcomes="hours", cost=cost).run(evaluate, 15) for cost in ("hours", None))
    aware_cost, plain_cost = (sum(t.values["hours"] for t in d.trials) for d in (aware, plain))
    assert aware_cost < plain_cost / 1.5


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        ({"f": Choice([1, 2], fidelity=True)}, {}, "use an Ordinal"),
        ({"f": Int(1, 9, fidelity=True), "g": Int(1, 9, fidelity=True)}, {}, "only one"),
        ({"f": Int(1, 9, fidelity=True, context=True)}, {}, "context=True"),
        ({"f": Int(1, 9, fidelity=True), "g": Int(1, 9, when={"f": [1]})}, {}, "condition"),
        ({"f": Ordinal(["coarse", "fine"], fidelity=True)}, {}, "cost: is required"),
        ({"f": Float(0, 1, fidelity=True)}, {}, "cost: is required"),
        ({"f": Int(1, 9, fidelity=True)}, {"early_stopping": True}, "early_stopping"),
        ({}, {"cost_budget": 5}, "cost_budget: needs"),
        ({}, {"cost": "x"}, "is a parameter"),
    ],
)
def test_invalid_settings_are_rejected(local, name, space, settings, message):
    with pytest.raises(InvalidArgument, match=message):
        local.study(name, space={"x": Float(0, 1)} | space, minimize="loss", **settings)
    assert name not in {status.name for status in local.studies()}


def test_pool_fidelity_must_be_numeric():
    with pytest.raises(asktell.InvalidArgument, match="two different numbers"):
        Pool([{"x": 1, "level": "low"}, {"x": 1, "level": "high"}], fidelity="level")
