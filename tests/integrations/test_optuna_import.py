"""Pruned trials, tuples and omissions in an Optuna import."""

import math

import optuna
import pytest

import asktell
from asktell.serialization import pb


def objective(trial):
    trial.suggest_categorical("layers", [(64,), (64, 64)])
    if trial.number == 1:
        trial.report(0, 0)
        raise optuna.TrialPruned  # before `x` is suggested
    x = trial.suggest_float("x", 1, 2)
    for step, value in enumerate({2: [9, -5], 3: [math.nan]}.get(trial.number, [])):
        trial.report(value, step)
    if trial.number in (2, 3, 4):
        raise optuna.TrialPruned
    trial.set_user_attr("host", "a")
    return x


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
@pytest.mark.parametrize("storage", [None, "sqlite:///old.db"])
def test_pruned_trials_are_stopped_and_omissions_are_logged(remote, name, caplog, cli, storage):
    source = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(0))
    source.optimize(objective, n_trials=6)
    source.ask()
    study = asktell.optuna.import_study(remote, source, name)
    assert [(trial.state, trial.params["x"]) for trial in study.trials()] == [
        (state, source.trials[number].params["x"])
        for number, state in {0: "completed", 2: "stopped", 3: "failed", 5: "completed"}.items()
    ]
    assert (study.trial(2).value, study.best().value, study.status().spent) == (-5, source.best_value, 0)
    assert study.trial(1).params["layers"] == tuple(source.trials[0].params["layers"])
    for text in ["unfinished trials: 1", "without a value: 1", "parameters: 1", "values: 4", "attributes: 2"]:
        assert text in caplog.text
    previous_change = study.status().change
    assert asktell.optuna.import_study(remote, source, name).status().change == previous_change
    assert study.ask().params["layers"] in [(64,), (64, 64)]


def test_tell_cannot_stop_existing_trial(local, name):
    study = local.study(name, space={"x": asktell.Float(0, 1)}, minimize="loss")
    request = study.build_request(pb.TellRequest, trial=study.ask().id, value=1, stopped=True)
    with pytest.raises(asktell.InvalidArgument, match="only for a new trial"):
        local.connection.call("Tell", request)
    assert study.trial(1).state == "running"
