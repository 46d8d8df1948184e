"""End-to-end tests, through the SDK, that the optimizer finds the optimum with each study feature."""

import math

import moocore
import numpy as np
import pytest

from asktell import Choice, Float, Int, InvalidArgument, NotFound, Ordinal, Pool, StudyFinished

UNIT_SQUARE = {"a": Float(0, 1), "b": Float(0, 1)}


@pytest.fixture
def study_runner(local, name):
    """A function that creates a study, optimizes `objective` until it finishes, and returns the study."""

    def run_study(objective, budget, **settings):
        study = local.study(name, budget=budget, seed=0, **settings)
        for trial in study:
            assert trial.source != "fallback"
            trial.tell(objective(**trial.params))
        return study

    return run_study


@pytest.mark.parametrize(("parameter_type", "tolerance"), [(Int, 0), (Float, 0.1)])
def test_optimum_on_boundary_of_failure_region_is_found(study_runner, parameter_type, tolerance):
    space = {"a": parameter_type(0, 9), "b": parameter_type(0, 9)}
    study = study_runner(lambda a, b: math.nan if a + b > 14 else a + b, 40, space=space, maximize="y")
    failure_flags = [trial.state == "failed" for trial in study.trials()]
    assert len({tuple(trial.params.values()) for trial in study.trials()}) == 40
    assert sum(failure_flags[20:]) < sum(failure_flags[:20])
    assert study.best().value >= 14 - tolerance


def test_failed_trials_do_not_affect_objective_model(study_runner, local, name):
    study = study_runner(
        lambda a, b: math.nan if a > 0.7 else (a - 0.6) ** 2 + b, 12, space=UNIT_SQUARE, minimize="y"
    )
    assert study.trials("failed")
    control_study = local.study(name + " without failures", space=UNIT_SQUARE, minimize="y", seed=0)
    control_study.add_many((trial.params, trial.value) for trial in study.trials("completed"))
    points = [trial.params for trial in study.trials("failed")]
    assert study.predict(points) == control_study.predict(points)


def test_optimum_is_found_despite_random_failures(study_runner):
    rng = np.random.default_rng(0)

    def objective(a, b):
        return math.nan if rng.random() < 0.3 else (a - 0.3) ** 2 + (b - 0.7) ** 2

    assert study_runner(objective, 30, space=UNIT_SQUARE, minimize="y").best().value < 1e-3


def test_mixture_constraint_is_satisfied_and_optimum_is_found(study_runner):
    def objective(a, b, c):
        assert a + b + c == pytest.approx(1, abs=1e-9)
        assert a <= 0.4
        return (a - 0.6) ** 2 + (b - 0.2) ** 2 + (c - 0.2) ** 2

    constraints = ["a + b + c == 1", "a <= 0.4"]
    study = study_runner(
        objective, 18, space=UNIT_SQUARE | {"c": Float(0, 1)}, minimize="y", constraints=constraints
    )
    assert study.best().params == pytest.approx({"a": 0.4, "b": 0.3, "c": 0.3}, abs=0.02)


def test_discrete_mixture_is_enumerated_exactly(study_runner):
    space = dict.fromkeys("abc", Float(0, 1, step=0.2))
    study = study_runner(lambda a, b, c: a - b, 99, space=space, minimize="y", constraints="a + b + c == 1")
    points = [tuple(round(5 * value) for value in trial.params.values()) for trial in study.trials()]
    assert sorted(points) == [(a, b, 5 - a - b) for a in range(6) for b in range(6 - a)]


def test_sparse_feasible_set_is_exhausted_without_duplicates(local, name):
    constraint = "1009*a + 2003*b + 3001*c == 500000"
    study = local.study(name, space=dict.fromkeys("abc", Int(0, 10**4)), minimize="y", constraints=constraint)
    remainders = {(a, b): 500000 - 1009 * a - 2003 * b for a in range(500) for b in range(250)}
    points = sorted((trial.params["a"], trial.params["b"]) for trial in study.ask_batch(40))
    assert points == [
        point for point, remainder in remainders.items() if remainder >= 0 and remainder % 3001 == 0
    ]


def test_sparse_feasible_set_too_large_to_enumerate_yields_distinct_points(local, name, capfd):
    space, constraint = dict.fromkeys("ab", Int(0, 10**7)), "1009*a - 2003*b == 1"
    study = local.study(name, space=space, minimize="y", seed=0, constraints=constraint)
    assert len({trial.params["a"] for trial in study.ask_batch(12)}) == 12
    assert capfd.readouterr().out == ""  # the MILP solver prints to stdout on numerical difficulties


def test_feasible_set_too_sparse_for_rejection_sampling_is_found(local, name):
    space = dict.fromkeys("abc", Int(0, 10**5)) | {"d": Ordinal([1, 10, 100])}
    study = local.study(
        name, space=space, minimize="y", seed=0, constraints="1009*a + 2003*b - 3001*c + d == 12345"
    )
    points = [trial.params for trial in study.ask_batch(12)]
    assert [1009 * p["a"] + 2003 * p["b"] - 3001 * p["c"] + p["d"] for p in points] == [12345] * 12


@pytest.mark.parametrize(
    ("space", "constraints"),
    [
        (UNIT_SQUARE, ["a + b >= 1.5", "a + b <= 1.4"]),
        ({"a": Int(0, 10**4), "b": Int(0, 10**4)}, ["2*a + 4*b == 101"]),
        (Pool([{"a": 1, "b": 2}, {"a": 2, "b": 1}]), ["a + b >= 4"]),
    ],
)
def test_empty_feasible_set_is_rejected_without_side_effects(local, name, space, constraints):
    with pytest.raises(InvalidArgument, match="no point"):
        local.study(name, space=space, minimize="y", constraints=constraints)
    with pytest.raises(NotFound):
        local.study(name)
    study = local.study(name, space=space, minimize="y")
    with pytest.raises(InvalidArgument, match="no point"):
        study.update(constraints=constraints)
    assert study.definition.constraints == ()


def test_infeasible_fixed_values_do_not_finish_study(local, name):
    study = local.study(name, space=UNIT_SQUARE, minimize="y", constraints="a + b >= 1.5")
    with pytest.raises(StudyFinished, match="fixed"):
        study.ask({"a": 0.2})
    assert study.ask({"a": 0.6}).params["b"] >= 0.9


def test_optimum_in_small_outcome_feasible_region_is_found(study_runner):
    def objective(a, b):
        return {"y": a + b, "gap": (a - 0.85) ** 2 + (b - 0.15) ** 2}

    study = study_runner(
        objective, 25, space=UNIT_SQUARE, minimize="y", outcomes="gap", constraints="gap <= 0.0025"
    )
    assert "feasibility" in {trial.source for trial in study.trials()}
    assert study.best().values["gap"] <= 0.0025
    assert study.best().value == pytest.approx(1 - 0.05 * math.sqrt(2), abs=0.01)


def test_region_with_infinite_outcome_is_avoided(study_runner):
    def objective(a, b):
        return {"y": (a - 0.7) ** 2 + (b - 0.5) ** 2, "delay": math.inf if a > 0.6 else a}

    study = study_runner(
        objective, 30, space=UNIT_SQUARE, minimize="y", outcomes="delay", constraints="delay <= 5"
    )
    assert study.best().value < 0.015


def evaluate_two_quadratics(a, b):
    return {"cost": (a - 0.2) ** 2 + (b - 0.2) ** 2, "gain": -((a - 0.8) ** 2) - (b - 0.8) ** 2}


def test_two_objective_search_covers_pareto_front(study_runner):
    study = study_runner(evaluate_two_quadratics, 30, space=UNIT_SQUARE, minimize="cost", maximize="gain")
    losses = {trial.id: (trial.values["cost"], -trial.values["gain"]) for trial in study.trials()}
    dominated_ids = {
        i for i, y in losses.items() for z in losses.values() if z != y and min(np.subtract(y, z)) >= 0
    }
    assert {trial.id for trial in study.pareto()} == losses.keys() - dominated_ids
    assert moocore.hypervolume(list(losses.values()), ref=[0.72, 0.72]) > 0.93 * 0.72**2 * 5 / 6


def test_thresholds_restrict_searched_part_of_pareto_front(study_runner):
    study = study_runner(
        evaluate_two_quadratics,
        25,
        space=UNIT_SQUARE,
        minimize="cost",
        maximize="gain",
        thresholds={"cost": 0.1},
    )
    assert sum(trial.values["cost"] <= 0.1 for trial in study.trials()[-12:]) >= 10


def test_six_objective_search_finds_large_pareto_set(local, name):
    targets = dict(zip("uvwxyz", 0.3 + 0.1 * np.random.default_rng(0).random((6, 2)), strict=True))

    def objective(a, b):
        return {outcome: math.dist((a, b), target) ** 2 for outcome, target in targets.items()}

    study = local.study(name, space=UNIT_SQUARE, minimize=list(targets), seed=0)
    for trial in (study.ask() for _ in range(32)):
        trial.tell(objective(**trial.params))
    assert len(study.pareto()) > 14


def test_conditional_parameters_are_modeled(study_runner):
    space = {
        "method": Choice(["sgd", "adam"]),
        "momentum": Float(0, 1, when={"method": ["sgd"]}),
        "beta": Float(0, 1, when={"method": ["adam"]}),
    }

    def objective(method, momentum=None, beta=None):
        return (momentum - 0.8) ** 2 if method == "sgd" else (beta - 0.3) ** 2 + 0.05

    assert study_runner(objective, 22, space=space, minimize="y").best().value < 1e-4


def test_fixed_conditional_parameter_selects_activating_parent_value(local, name):
    space = {"c": Choice(range(5000)), "x": Float(0, 1, when={"c": [77]}), "z": Float(0, 1)}
    assert local.study(name, space=space, minimize="y").ask({"x": 0.25}).params["c"] == 77


def test_best_rows_of_large_pool_with_label_column_are_found(study_runner):
    features = np.random.default_rng(0).random((5000, 3))
    rows = [{"name": f"m{i}", "a": a, "b": b, "c": c} for i, (a, b, c) in enumerate(features)]
    losses = dict(zip((row["name"] for row in rows), ((features - 0.7) ** 2).sum(axis=1), strict=True))
    study = study_runner(lambda name, **_: losses[name], 25, space=Pool(rows), minimize="y")
    assert all(trial.params in rows for trial in study.trials())
    assert study.best().value <= sorted(losses.values())[2]


def test_rows_differing_only_in_label_are_each_suggested_once(study_runner):
    pool = Pool([{"name": f"m{i}", "weight": i % 3} for i in range(9)])
    study = study_runner(lambda name, weight: weight, 99, space=pool, minimize="y")
    assert sorted(trial.params["name"] for trial in study.trials()) == [f"m{i}" for i in range(9)]


def test_suggestion_tracks_context_dependent_optimum(local, name):
    space = {"humidity": Float(0, 1, context=True), "x": Float(0, 1)}
    study, errors = local.study(name, space=space, minimize="y", seed=0), []
    for humidity in np.random.default_rng(0).random(35):
        trial = study.ask({"humidity": humidity})
        assert trial.params["humidity"] == humidity
        errors.append(abs(trial.params["x"] - humidity))
        trial.tell(errors[-1] ** 2 + 0.3 * humidity)
    assert np.median(errors[-10:]) < 0.05


def evaluate_bimodal(a, b):
    """Evaluate a function with a broad local minimum at (0.4, 0.4) and a narrow global one at (0.85, 0.9)."""
    return 0.3 * math.dist((a, b), (0.4, 0.4)) ** 2 - math.exp(-60 * math.dist((a, b), (0.85, 0.9)) ** 2)


def test_guess_is_evaluated_first_and_biases_search(study_runner):
    study = study_runner(evaluate_bimodal, 14, space=UNIT_SQUARE, minimize="y", guess={"a": 0.75, "b": 0.85})
    assert (study.trial(1).source, study.trial(1).params) == ("guess", {"a": 0.75, "b": 0.85})
    assert study.best().value < -0.8


def test_rescaled_related_study_accelerates_search(study_runner):
    related = [
        ({"a": a, "b": b}, 50 * evaluate_bimodal(a + 0.03, b) + 7)
        for a, b in np.indices((9, 9)).reshape(2, -1).T / 8
    ]
    assert (
        study_runner(evaluate_bimodal, 12, space=UNIT_SQUARE, minimize="y", related=related).best().value
        < -0.8
    )


def test_optimum_is_found_despite_wrong_guess_and_related_study(study_runner):
    def objective(a, b):
        return (a - 0.2) ** 2 + (b - 0.3) ** 2

    related = [({"a": a, "b": b}, -objective(a, b)) for a, b in np.random.default_rng(0).random((20, 2))]
    study = study_runner(
        objective, 22, space=UNIT_SQUARE, minimize="y", guess={"a": 0.9, "b": 0.9}, related=related
    )
    assert study.best().value < 1e-3
