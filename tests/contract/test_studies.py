"""Creating, opening, changing and deleting studies, on each transport and database engine."""

import math
from datetime import UTC, datetime, timedelta

import pytest

import asktell
from asktell import Choice, Conflict, Float, Int, InvalidArgument, NotFound, Ordinal, StudyFinished
from tests.studies import SPACE, assert_rejected, create_small_study, get_trial_states


def test_definition_round_trips(client, name):
    settings = {
        "space": {
            "température °C": Float(60, 120, step=0.5),
            "a\0b": Int(1, 1000, log=True),
            "level": Ordinal(["low", "high"]),
            "kind": Choice([1, 2.5, "1", None, False]),
            "extra": Float(1e-4, 1, log=True, when={"kind": [None]}),
        },
        "maximize": ("yield (%)",),
        "outcomes": ("cost",),
        "constraints": ("cost <= 3", "`température °C` >= 61"),
        "budget": 0,
        "seed": 2**64 - 1,
        "lease": 1.5,
        "deadline": datetime(2100, 1, 1, 12, 30, 1, 5, UTC),
    }
    client.study(name, **settings)
    stored = client.study(name).definition
    assert stored == asktell.domain.definition.Definition.create(**settings)
    assert list(map(type, stored.space["kind"].values)) == [int, float, str, type(None), bool]
    assert client.study(name, **settings).status().version == 1


def test_conflicting_definition_error_lists_differences(client, name):
    study = create_small_study(client, name, budget=5)
    with assert_rejected(study, Conflict, r"space\.y: stored Float\(0.0, 1.0\), given Float\(0.0, 2.0\)"):
        create_small_study(client, name, space=SPACE | {"y": Float(0, 2)})
    with assert_rejected(study, Conflict, "budget: stored 5, given 6"):
        create_small_study(client, name, budget=6)
    with assert_rejected(study, Conflict, "maximize"):
        client.study(name, maximize="loss")


def test_study_opens_with_previous_definition_after_budget_update(client, name):
    for trial in create_small_study(client, name, budget=2):
        trial.tell(1.0)
    client.study(name).update(budget=5)
    for trial in (study := create_small_study(client, name, budget=2)):
        trial.tell(1.0)
    assert get_trial_states(study) == ["completed"] * 5


INVALID_SETTINGS = [
    ({"space": {"x": Float(2, 1)}}, r"space\.x: low"),
    ({"space": {"x": Float(0, math.inf)}}, r"space\.x\.high"),
    ({"space": {"x": Float(math.nan, 1)}}, r"space\.x\.low"),
    ({"space": {"x": Float(-1e308, 1e308)}}, r"space\.x"),
    ({"space": {"x": Float(0, 1, log=True)}}, "log scale"),
    ({"space": {"x": Float(0, 1, step=0)}}, r"space\.x\.step"),
    ({"space": {"x": Float("0", 1)}}, r"space\.x\.low"),
    ({"space": {"x": Int(0.5, 3)}}, r"space\.x\.low"),
    ({"space": {"x": Choice(["a", "a"])}}, "duplicates"),
    ({"space": {"x": Choice([1, 1.0, True, "1"])}}, "duplicates"),
    ({"space": {"x": Choice("abc")}}, r"space\.x\.values"),
    ({"space": {"x": Choice([])}}, r"space\.x\.values"),
    ({"space": {"x": (0, 1)}}, r"space\.x"),
    ({"space": {"\ud800": Float(0, 1)}}, "Unicode"),
    ({"space": {"x": Float(0, 1, when={"z": [1]})}}, r"space\.x\.when"),
    ({"space": {"a": Choice([1], when={"b": [1]}), "b": Choice([1], when={"a": [1]})}}, "cycle"),
    ({"minimize": None}, "minimize"),
    ({"maximize": "loss"}, "twice"),
    ({"budget": -1}, "budget"),
    ({"budget": True}, "budget"),
    ({"lease": 0}, "lease"),
    ({"policy": "eii"}, "did you mean 'ei'"),
    ({"constraints": ["x + z <= 1"]}, "unknown name 'z'"),
    ({"constraints": ["x + y >= 3"]}, "constraints"),
    ({"budgett": 3}, "did you mean 'budget'"),
]


def test_invalid_definition_is_rejected_and_creates_no_study(client, name):
    for settings, message in INVALID_SETTINGS:
        with pytest.raises(InvalidArgument, match=message):
            create_small_study(client, name, **settings)
    with pytest.raises(NotFound):
        client.study(name)


def test_deleted_study_rejects_result_after_name_reuse(client, name):
    old_trial = create_small_study(client, name).ask()
    assert name in [status.name for status in client.studies()]
    client.delete(name)
    assert name not in [status.name for status in client.studies()]
    with pytest.raises(NotFound):
        client.delete(name)
    study = create_small_study(client, name)
    assert study.ask().id == old_trial.id
    with assert_rejected(study, NotFound, "was deleted"):
        old_trial.tell(1.0)


def test_paused_study_rejects_asks_and_accepts_results(client, name):
    trial = (study := create_small_study(client, name)).ask()
    study.pause()
    with assert_rejected(study, Conflict, "paused"):
        study.ask()
    assert list(study.iter(wait=False)) == []
    trial.tell(1.0)
    study.resume()
    assert study.ask().id == 2


def test_finished_study_reports_reason_and_can_be_extended(client, name):
    study = create_small_study(client, name, target=0.5, deadline=datetime.now(UTC) - timedelta(hours=1))
    with assert_rejected(study, StudyFinished, "deadline"):
        study.ask()
    study.update(deadline=None)
    study.ask().tell(0.6)
    study.ask().tell(0.5)
    with assert_rejected(study, StudyFinished, "trial 2 reached the target"):
        study.ask()
    assert "target" in study.status().finished
    study.update(target=0.1)
    assert study.ask().id == 3


def test_update_incompatible_with_results_is_rejected(client, name):
    (study := create_small_study(client, name, outcomes="cost")).ask()
    with assert_rejected(study, InvalidArgument, "objectives"):
        study.update(minimize="other")
    with assert_rejected(study, InvalidArgument, "cost"):
        study.update(outcomes=[])
    with assert_rejected(study, InvalidArgument, "previous"):
        study.update(space=SPACE | {"z": Float(0, 1)})


def test_update_migrates_or_cancels_queued_points(client, name):
    study = create_small_study(client, name)
    study.enqueue({"x": 0.9, "y": 0.5})
    study.enqueue({"x": 0.1, "y": 0.5})
    study.update(space=SPACE | {"x": Float(0, 0.5), "z": Int(0, 9)}, previous={"z": 4})
    assert study.ask().params == {"x": 0.1, "y": 0.5, "z": 4}
    assert get_trial_states(study) == ["cancelled", "running"]


def test_best_trial_is_recomputed_after_constraint_update(client, name):
    study = create_small_study(client, name, outcomes="cost", constraints="cost <= 1")
    study.add({"x": 0, "y": 0}, {"loss": 1, "cost": 2})
    with pytest.raises(NotFound, match="feasible"):
        study.best()
    study.add({"x": 1, "y": 0}, {"loss": 2, "cost": 1})
    assert study.best().id == 2
    study.update(constraints=[])
    assert study.best().id == 1


def test_conditional_context_is_required_when_reachable(local, name):
    space = {"oven": Choice(["old", "new"]), "humidity": Float(0, 100, context=True, when={"oven": "old"})}
    study = create_small_study(local, name, space=SPACE | space)
    with assert_rejected(study, InvalidArgument, "humidity: is context"):
        study.ask()
    assert "humidity" not in study.ask({"oven": "new"}).params


def test_single_point_space_yields_one_trial(local, name):
    study = local.study(name, {"n": Int(3, 3), "kind": Choice(["only"])}, minimize="loss")
    for trial in study:
        trial.tell(1.0)
    assert [trial.params for trial in study.trials()] == [{"n": 3, "kind": "only"}]
