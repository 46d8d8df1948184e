"""The Optuna sampler and the import of Optuna studies."""

import pickle

import optuna
import pytest
from optuna.testing import pytest_samplers

import asktell

optuna.logging.set_verbosity(optuna.logging.ERROR)


class TestOptunaSamplerContract(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return lambda: asktell.optuna.Sampler(seed=0)


def run_optuna_study(objective, trial_count, sampler=None, **options):
    study = optuna.create_study(sampler=sampler or asktell.optuna.Sampler(seed=1), **options)
    study.optimize(objective, n_trials=trial_count, catch=[ArithmeticError])
    return study


def quadratic(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + (trial.suggest_float("y", -5, 5) + 2) ** 2


def conditional_objective(trial):
    if trial.suggest_categorical("kind", ["flat", "quadratic", None]) != "quadratic":
        return 3.0
    return (trial.suggest_float("x", -2, 2) - 1) ** 2


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_sampler_finds_optimum_in_both_directions(direction, sign):
    study = run_optuna_study(lambda trial: sign * quadratic(trial), 20, direction=direction)
    assert abs(study.best_value) < 0.02


def test_sampler_models_conditional_parameter():
    study = run_optuna_study(conditional_objective, 22)
    assert set(study.sampler.infer_relative_search_space(study, study.trials[-1])) == {"kind", "x"}
    assert study.best_value < 1e-3


def test_sampler_satisfies_constraints():
    sampler = asktell.optuna.Sampler(seed=1, constraints_func=lambda trial: [2 - trial.params["x"]])
    best = run_optuna_study(lambda trial: trial.suggest_float("x", 0, 5), 14, sampler).best_trial
    assert 2 <= best.value < 2.05


def test_sampler_is_reproducible_and_picklable():
    first, second = run_optuna_study(quadratic, 4), run_optuna_study(quadratic, 4)
    assert [trial.params for trial in first.trials] == [trial.params for trial in second.trials]
    copy = pickle.loads(pickle.dumps(first))
    copy.optimize(quadratic, n_trials=1)
    assert len({trial.params["x"] for trial in copy.trials}) == 5


def test_pending_trials_get_distinct_grid_points():
    space = {"n": optuna.distributions.IntDistribution(1, 6)}
    study = optuna.create_study(sampler=asktell.optuna.Sampler(seed=0))
    study.tell(study.ask(space), 1.0)
    for _ in range(6):
        study.ask(space)
    assert sorted(trial.params["n"] for trial in study.trials[:6]) == [1, 2, 3, 4, 5, 6]


def test_sampler_handles_pruned_failed_and_infinite_trials():
    def objective(trial):
        value = quadratic(trial)
        trial.report(value, 0)
        if trial.number % 4 == 1:
            raise optuna.TrialPruned
        return value / (trial.number % 4 - 2) ** 2 if trial.number != 3 else float("inf")

    assert len({tuple(trial.params.values()) for trial in run_optuna_study(objective, 14).trials}) == 14


def layered_objective(trial):
    widths = [
        trial.suggest_int(f"width{i}", 4, 64, log=True) for i in range(trial.suggest_int("layers", 1, 3))
    ]
    return (
        conditional_objective(trial)
        + sum(widths) / (trial.number != 5)
        + trial.suggest_float("constant", 1, 1)
    )


def test_import_is_idempotent_and_study_continues(local, name):
    source = run_optuna_study(layered_objective, 20, optuna.samplers.RandomSampler(0), direction="maximize")
    asktell.optuna.import_study(local, source, name, budget=2)
    source.optimize(layered_objective, n_trials=1)
    study = asktell.optuna.import_study(local, source, name)
    completed = [trial for trial in source.trials if trial.values]
    assert [(trial.params, trial.value) for trial in study.trials("completed")] == [
        (trial.params, trial.value) for trial in completed
    ]
    assert study.best().value == source.best_value
    assert study.definition.space["width2"].when == {"layers": (3,)}
    for trial in study:
        trial.tell(layered_objective(optuna.trial.FixedTrial(trial.params)))
    assert study.status().counts["completed"] == 22


def test_reimport_preserves_local_changes(local, name):
    source = run_optuna_study(quadratic, 4, optuna.samplers.RandomSampler(0))
    study = asktell.optuna.import_study(local, source, name)
    study.trial(1).correct(-1.0)
    study.trial(2).correct(params={"x": 0.0})
    study.trial(3).annotate("a good one")
    previous_change = study.status().change
    assert asktell.optuna.import_study(local, source, name).status().change == previous_change


def test_import_requires_previous_value_of_added_parameter(local, name):
    source = run_optuna_study(
        lambda trial: trial.suggest_float("x", -5, 5), 2, optuna.samplers.RandomSampler(0)
    )
    source.optimize(quadratic, n_trials=2)
    with pytest.raises(asktell.InvalidArgument, match=r"space\.y.*previous"):
        asktell.optuna.import_study(local, source, name)
    assert name not in [status.name for status in local.studies()]
    study = asktell.optuna.import_study(local, source, name, previous={"y": -2})
    assert [trial.params["y"] == -2 for trial in study.trials()] == [True, True, False, False]


def test_cli_imports_from_optuna_storage(cli):
    source = run_optuna_study(
        quadratic, 3, optuna.samplers.RandomSampler(0), storage="sqlite:///old.db", study_name="old"
    )
    assert "['old']" in cli("import-optuna", "sqlite:///old.db", "odl", exit_code=1)
    assert cli("import-optuna", "sqlite:///old.db", "old", "--json")["best"]["value"] == source.best_value
