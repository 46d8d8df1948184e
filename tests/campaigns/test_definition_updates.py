"""The optimizer's behavior solvents_after_update a study's definition or results change."""

import pytest

from asktell import Choice, Float, Int, Ordinal, StudyFinished


def run_trials(study, objective, trial_count):
    trials = []
    for _ in range(trial_count):
        trials.append(trial := study.ask())
        trial.tell(objective(**trial.params))
    assert all(trial.source != "fallback" for trial in trials)
    return trials


def test_search_follows_widened_then_narrowed_bounds_with_pending_trial(client, name):
    def objective(x):
        return (x - 1.3) ** 2

    study = client.study(name, space={"x": Float(0, 1)}, minimize="y", seed=0)
    run_trials(study, objective, 6)
    pending = study.ask()
    study.update(space={"x": Float(0, 2)})
    assert max(trial.params["x"] for trial in run_trials(study, objective, 4)) > 1
    study.update(space={"x": Float(1.1, 1.5)})
    assert all(
        1.1 <= trial.params["x"] <= 1.5 and trial.source != "design"
        for trial in run_trials(study, objective, 4)
    )
    pending.tell(objective(**pending.params))
    assert study.trial(pending.id).state == "completed"
    assert study.best().value < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_added_choice_is_suggested_and_removed_choice_is_not(local, name, seed):
    def objective(solvent, x):
        return (x - 0.3) ** 2 + {"water": -1.0, "DMF": 0.0, "THF": 0.01, "toluene": 0.02}[solvent]

    space = {"solvent": Choice(["DMF", "THF", "toluene"]), "x": Float(0, 1)}
    study = local.study(name, space=space, minimize="y", seed=seed)
    params_before_update = [trial.params for trial in run_trials(study, objective, 14)]
    study.update(space=space | {"solvent": Choice(["water", "THF", "toluene"])})
    solvents_after_update = [trial.params["solvent"] for trial in run_trials(study, objective, 4)]
    assert [trial.params for trial in study.trials()[:14]] == params_before_update
    assert "water" in solvents_after_update
    assert "DMF" not in solvents_after_update


def test_out_of_bounds_results_are_stored_and_modeled(local, name):
    study = local.study(name, space={"x": Float(0, 1)}, minimize="y", seed=0)
    study.add_many([({"x": x}, -x) for x in (-0.6, -0.4, -0.2, 1.2, 1.4, 1.6)])
    trials = run_trials(study, lambda x: -x, 4)
    assert max(trials[0].params["x"], trials[1].params["x"]) > 0.9
    assert all(0 <= trial.params["x"] <= 1 and trial.source != "design" for trial in trials)
    assert study.best().params == {"x": 1.6}
    assert "outside" in repr(study.best())


def test_earlier_trials_take_previous_value_of_added_parameter(local, name):
    study = local.study(name, space={"a": Int(1, 3)}, minimize="y", seed=0)
    run_trials(study, lambda a: a, 3)
    study.update(space={"a": Int(1, 3), "b": Choice(["old", "new"])}, previous={"b": "old"})
    assert {trial.params["b"] for trial in run_trials(study, lambda a, b: a, 3)} == {"new"}
    with pytest.raises(StudyFinished):
        study.ask()


def test_suggestions_stay_valid_after_changing_scale_levels_and_conditions(local, name):
    space = {
        "x": Float(-1, 1),
        "n": Ordinal([1, 2, 4]),
        "s": Ordinal(["lo", "mid", "hi"]),
        "removed": Int(0, 9),
    }
    study = local.study(name, space=space, minimize="y", seed=0)
    run_trials(study, lambda x, n, **_: x + n, 10)
    space = {"x": Float(0.01, 1, log=True), "n": Ordinal([2, 3]), "s": Ordinal(["mid", "hi"])}
    study.update(space=space | {"extra": Float(0, 1, when={"s": ["hi"]})})
    assert all(
        study.definition.can_suggest(trial.params) for trial in run_trials(study, lambda x, n, **_: x + n, 5)
    )


@pytest.mark.parametrize("action", ["correct", "withdraw"])
def test_corrected_or_withdrawn_result_no_longer_affects_suggestions(local, name, action):
    study = local.study(name, space={"x": Float(0, 1)}, minimize="y", seed=0)
    study.add_many([({"x": x / 8}, (x / 8 - 0.3) ** 2) for x in range(8)])
    erroneous_trial = study.add({"x": 0.95}, -1.0)
    (biased_trial := study.ask()).cancel()
    erroneous_trial.correct(0.65**2) if action == "correct" else erroneous_trial.withdraw()
    assert biased_trial.params["x"] > 0.8
    assert study.ask().params["x"] == pytest.approx(0.3, abs=0.06)


def test_model_uses_params_corrected_by_tell(local, name):
    study = local.study(name, space={"x": Float(0, 1)}, minimize="y", seed=0)
    for x in (0.0, 0.2, 0.4, 0.6, 0.8, 1.0):
        study.ask().tell((x - 0.3) ** 2, params={"x": x})
    assert study.ask().params["x"] == pytest.approx(0.3, abs=0.06)
