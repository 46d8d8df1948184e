import math
from types import SimpleNamespace

import numpy as np
import pytest

import asktell
from asktell import GP, Float, InvalidArgument, NotFound, limits
from asktell_server.optimizer.analysis.sensitivity import compute_total_sobol_indices
from asktell_server.optimizer.space.encoding import Encoding

UNIT_SQUARE = {"a": Float(0, 1), "b": Float(0, 1)}


def quadratic(a, b):
    return (a - 0.3) ** 2 + (b - 0.7) ** 2


def create_populated_study(client, name, objective=quadratic, trial_count=30, space=UNIT_SQUARE, **settings):
    study = client.study(name, space=space, **{"minimize": "y", "seed": 0} | settings)
    rng = np.random.default_rng(0)
    points = [
        {
            parameter_name: rng.uniform(parameter.low, parameter.high)
            for parameter_name, parameter in space.items()
        }
        for _ in range(trial_count)
    ]
    study.add_many((point, objective(**point)) for point in points)
    return study


def run_all_queries(study, point):
    return [
        study.predict([point], improvement=True),
        study.sample([point], 2),
        study.recommend(),
        study.optimum(3),
        study.importances(),
        study.check(),
        study.advice(),
    ]


def test_query_results_are_equal_across_targets(client, local, name):
    point = {"a": 0.5, "b": 0.5}
    local_study = create_populated_study(local, f"{name}-local", trial_count=8)
    target_study = create_populated_study(client, name, trial_count=8)
    assert local_study.predict([point], gradient=True) == target_study.predict([point], gradient=True)
    assert (local_study.recommend(), local_study.check(), local_study.advice()) == (
        target_study.recommend(),
        target_study.check(),
        target_study.advice(),
    )


def test_queries_do_not_affect_suggestions(local, name):
    baseline_study, queried_study = (
        create_populated_study(local, f"{name}-{i}", trial_count=5, budget=4) for i in "12"
    )
    for baseline_trial, queried_trial in zip(baseline_study, queried_study, strict=True):
        assert baseline_trial.params == queried_trial.params
        run_all_queries(queried_study, queried_trial.params)
        baseline_trial.tell(quadratic(**baseline_trial.params))
        queried_trial.tell(quadratic(**queried_trial.params))
        queried_study.recommend()


def test_queries_locate_known_optimum(remote, name):
    study = create_populated_study(remote, name)
    recommendation, optima = study.recommend(), study.optimum(50)
    assert recommendation.params == pytest.approx({"a": 0.3, "b": 0.7}, abs=0.02)
    assert recommendation.low < recommendation.mean < recommendation.high
    assert np.mean([quadratic(**optimum.params) < 0.01 for optimum in optima]) > 0.9
    assert np.median([optimum.value for optimum in optima]) == pytest.approx(0, abs=0.01)
    assert (study.chance_to_beat(0.05), study.chance_to_beat(-0.5)) == (1, 0)
    assert study.recommend({"a": 0.9}).params == pytest.approx({"a": 0.9, "b": 0.7}, abs=0.05)
    assert study.check().trust == "good"
    assert len(study.sample([recommendation.params], 3)) == 3
    assert (
        study.sample([recommendation.params])
        == study.sample([recommendation.params])
        != study.sample([recommendation.params], seed=1)
    )


def test_chance_to_beat_is_joint_over_space(local, name):
    model = GP(kernel="matern12", mean=0, amplitude=1, lengthscale=1e-3, noise=0)
    study = local.study(name, space={"n": asktell.Int(1, 20)}, maximize="y", model=model, seed=0)
    assert study.chance_to_beat(2) == pytest.approx(1 - (1 - 0.02275) ** 20, abs=0.03)


def test_recommendation_satisfies_parameter_and_outcome_constraints(local, name):
    def evaluate_outcomes(a, b):
        return {"y": quadratic(a, b), "cost": 10 * b}

    study = create_populated_study(
        local, name, evaluate_outcomes, outcomes="cost", constraints=["a >= 0.5", "cost <= 4"]
    )
    recommendation = study.recommend()
    assert recommendation.params == pytest.approx({"a": 0.5, "b": 0.4}, abs=0.02)
    assert recommendation.params["a"] >= 0.5
    assert recommendation.feasibility > 0.8
    assert study.predict([recommendation.params], "cost")[0].mean == pytest.approx(
        10 * recommendation.params["b"], abs=0.05
    )
    assert all(optimum.params["b"] < 0.42 for optimum in study.optimum(20))
    assert study.chance_to_beat(0.08) == 0


def test_pool_recommendation_is_pool_row(local, name):
    rows = [{"label": f"m{i}", "size": i} for i in range(20)]
    study = local.study(name, space=asktell.Pool(rows), maximize="y", seed=0)
    study.add_many((row, -((row["size"] - 11) ** 2)) for row in rows[::2])
    assert study.recommend().params == rows[11]
    assert all(optimum.params in rows for optimum in study.optimum(5))


def test_importances_equal_variance_fractions(local, name):
    space = {"unused": Float(0, 1), "weak": Float(0, 100), "strong": Float(0, 1)}
    importances = create_populated_study(
        local, name, lambda unused, weak, strong: weak / 100 + 2 * strong, space=space
    ).importances()
    assert list(importances) == ["strong", "weak", "unused"]
    assert list(importances.values()) == pytest.approx([0.8, 0.2, 0], abs=0.03)


@pytest.mark.parametrize("trial_count", [60, 400])
def test_importances_include_interactions_and_choices(local, name, trial_count):
    space = {"a": Float(-1, 1), "b": Float(-1, 1), "c": asktell.Choice(["no", "yes"])}
    study = local.study(name, space=space, minimize="y", model=GP(mean=0), seed=0)
    for i, (a, b) in enumerate(np.random.default_rng(0).uniform(-1, 1, (trial_count, 2))):
        study.add({"a": a, "b": b, "c": ["no", "yes"][i % 2]}, a + 3 * a * b + i % 2)
    totals = np.array([1 / 3 + 1, 1, 1 / 4])
    assert list(study.importances().values()) == pytest.approx(totals / totals.sum(), abs=0.015)


@pytest.mark.parametrize("trial_count", [80, 600])
@pytest.mark.parametrize("outlier_value", [None, 30.0, -30.0])
def test_importances_ignore_outliers(local, name, trial_count, outlier_value):
    space = {"unused": Float(0, 1), "weak": Float(0, 1), "strong": Float(0, 1)}
    study = create_populated_study(
        local, name, lambda unused, weak, strong: weak + 2 * strong, trial_count=trial_count, space=space
    )
    for point in np.random.default_rng(5).random((4, 3)) if outlier_value else ():
        study.add(dict(zip(space, point, strict=True)), outlier_value)
    importances = study.importances()
    assert importances == pytest.approx({"strong": 0.8, "weak": 0.2, "unused": 0}, abs=0.03)


def test_cluster_at_optimum_does_not_bias_importances(local, name):
    def quadratic(a, b, c):
        return (a - 0.5) ** 2 + (b - 0.5) ** 2 + (c - 0.5) ** 2

    space, rng = dict.fromkeys("abc", Float(0, 1)), np.random.default_rng(0)
    study = create_populated_study(local, name, quadratic, trial_count=100, space=space)
    cluster = 0.5 + 1e-3 * rng.standard_normal((400, 3))
    study.add_many(
        (dict(zip(space, x, strict=True)), quadratic(*x) + 1e-3 * np.sin(4e3 * x[0])) for x in cluster
    )
    assert study.importances() == pytest.approx(dict.fromkeys(space, 1 / 3), abs=0.03)


def test_importances_are_accurate_after_convergence(local, name):
    weights = {"a": 8, "b": 4, "c": 2, "d": 1, "unused": 0}
    study = local.study(name, space=dict.fromkeys(weights, Float(0, 1)), minimize="y", budget=60, seed=0)
    for trial in study:
        trial.tell(sum(weights[key] * (value - 0.3) ** 2 for key, value in trial.params.items()))
    assert study.importances() == pytest.approx(
        {key: weight * weight / 85 for key, weight in weights.items()}, abs=0.15
    )


def test_importances_average_replicate_noise(local, name):
    space, rng = dict.fromkeys("abc", asktell.Choice([0, 1, 2])), np.random.default_rng(0)
    study = local.study(name, space=space, minimize="y", seed=0)
    points = [dict(zip(space, row, strict=True)) for row in rng.integers(3, size=(540, 3)).tolist()]
    study.add_many((point, 2 * point["a"] + point["b"] + 2 * rng.normal()) for point in points)
    assert study.importances() == pytest.approx({"a": 0.8, "b": 0.2, "c": 0}, abs=0.1)


def test_importances_are_unbiased_in_high_dimension():
    space = {f"x{i}": Float(0, 1) for i in range(130)}
    additive_model = SimpleNamespace(predict_mean=lambda x: x.sum(axis=1))
    importances = compute_total_sobol_indices(
        additive_model, Encoding(space), list(space), np.random.default_rng(0)
    )
    assert importances == pytest.approx(1 / len(space), rel=0.15)


def test_check_rates_pure_noise_as_poor(local, name):
    rng = np.random.default_rng(1)
    study = create_populated_study(local, name, lambda a, b: rng.normal(), trial_count=60)
    assert study.check().trust == "poor"
    assert str(study.check()).startswith("Do not trust")
    assert not study.advice(gain=50).stop


def test_best_trial_has_noise_warning_only_in_noisy_study(local, name):
    rng = np.random.default_rng(1)
    noisy_study = create_populated_study(
        local, name, lambda a, b: quadratic(a, b) + 0.05 * rng.normal(), trial_count=60
    )
    assert "lucky draw" in str(noisy_study.best())
    assert str(noisy_study.recommend()) in str(noisy_study.best())
    assert noisy_study.check().noise == pytest.approx(0.05, rel=0.4)
    assert "lucky" not in str(create_populated_study(local, f"{name}-exact").best())


def test_large_study_subsample_includes_best_trial(local, name):
    study = create_populated_study(local, name, trial_count=1500)
    trials = study.check().trials
    assert 500 < len(trials) < 1100
    assert study.best().id in {trial.id for trial in trials}


def test_outlier_remains_best_trial_but_is_excluded_from_queries(local, name):
    study = create_populated_study(local, name, trial_count=40)
    outliers = {(0.8, 0.2): -5.0, (0.3, 0.65): 9.0, (0.5, 0.5): -3.0}
    study.add_many(({"a": a, "b": b}, y) for (a, b), y in outliers.items())
    study.add_many(({"a": a + 0.01, "b": b}, quadratic(a + 0.01, b)) for a, b in outliers)
    recommendation = study.recommend()
    assert recommendation.params == pytest.approx({"a": 0.3, "b": 0.7}, abs=0.03)
    assert recommendation.blunders == [41, 42, 43]
    assert study.predict([{"a": 0.8, "b": 0.2}])[0].mean == pytest.approx(0.5, abs=0.01)
    assert study.best().value == -5
    assert "contradict" in str(study.best())
    check = study.check()
    assert "ignores trials 41, 42, 43" in check.verdict
    assert (check.trials[40].observed, check.trials[40].predicted) == pytest.approx((-5, 0.5), abs=0.01)
    assert study.advice().gain < 0.01


@pytest.mark.parametrize("peak_values", [[-1.0], [-5.0, -3.0], [-5.0, -4.0, -1.5]])
def test_uncontradicted_narrow_peak_is_recommended(local, name, peak_values):
    study = create_populated_study(local, name)
    study.add_many(({"a": 0.75 + 0.004 * i, "b": 0.25}, y) for i, y in enumerate(peak_values))
    recommendation = study.recommend()
    assert recommendation.params == pytest.approx({"a": 0.75, "b": 0.25}, abs=0.02)
    assert not recommendation.blunders


@pytest.mark.parametrize("jitter", [0, 1e-5])
@pytest.mark.parametrize(("trial_count", "replicate_count"), [(30, 3), (30, 10), (100, 3)])
def test_neighbors_of_replicated_peak_are_not_outliers(local, name, trial_count, replicate_count, jitter):
    study = create_populated_study(local, name, trial_count=trial_count)
    study.add_many(({"a": 0.75 + jitter * i, "b": 0.25}, -1 + i / 1000) for i in range(replicate_count))
    neighbors = [(0.73, 0.26), (0.77, 0.27), (0.76, 0.22), (0.72, 0.23)]
    study.add_many(({"a": a, "b": b}, quadratic(a, b)) for a, b in neighbors)
    recommendation = study.recommend()
    assert not recommendation.blunders
    assert recommendation.params == pytest.approx({"a": 0.75, "b": 0.25}, abs=0.002)
    assert recommendation.mean == pytest.approx(-1, abs=0.05)


@pytest.mark.parametrize("location_count", [1, 4, 15])
def test_inconsistent_replicate_is_outlier(local, name, location_count):
    study, rng = create_populated_study(local, name, trial_count=location_count), np.random.default_rng(1)
    trials = study.trials() * max(12 // location_count, 2)
    study.add_many((trial.params, trial.value + rng.normal(0, 1e-3)) for trial in trials)
    assert not study.recommend().blunders
    outlier = study.add(trials[0].params, -5.0)
    assert study.recommend().blunders == [outlier.id]


def test_isolated_peak_is_recommended_at_observed_point_and_value(local, name):
    study = create_populated_study(local, name, trial_count=150)
    study.add({"a": 0.75, "b": 0.25}, -1.0)
    recommendation = study.recommend()
    assert recommendation.params == pytest.approx({"a": 0.75, "b": 0.25})
    assert recommendation.low < -1 < recommendation.high


def test_infeasible_point_is_not_recommended_even_if_flagged_as_outlier(local, name):
    constraint_settings = {"outcomes": ["g"], "constraints": ["g <= 0"]}
    study = create_populated_study(
        local, name, lambda a, b: {"y": quadratic(a, b), "g": a - 0.9}, trial_count=50, **constraint_settings
    )
    study.add({"a": 0.3, "b": 0.7}, {"y": 0.0, "g": 3.0})
    recommendation = study.recommend()
    assert recommendation.blunders == [51]
    assert recommendation.params == pytest.approx(dict(study.best().params))


def test_recommendation_does_not_extrapolate_across_discontinuity(local, name):
    def discontinuous_objective(a, b):
        return (b - 0.5) ** 2 - a if a < 0.85 else 5 + b

    recommendation = create_populated_study(local, name, discontinuous_objective, trial_count=40).recommend()
    assert discontinuous_objective(**recommendation.params) < -0.6
    assert not recommendation.blunders


def test_recommendation_avoids_high_variance_maximum_of_mean(local, name):
    study = local.study(name, space={"a": Float(0, 1)}, maximize="y", seed=0)
    study.add_many(
        ({"a": a}, y) for a, y in [(0, 0), (0.02, 0.5), (0.04, 0.8), (0.06, 1), (1, 0), (0.9, 0.1)]
    )
    grid = study.predict([{"a": i / 100} for i in range(101)])
    recommendation, max_mean_prediction = study.recommend(), max(grid, key=lambda point: point.mean)
    assert recommendation.mean >= grid[6].mean
    assert recommendation.sd < max_mean_prediction.sd / 2


def test_queries_ignore_outliers_in_large_study(local, name):
    rng = np.random.default_rng(1)
    study = create_populated_study(
        local, name, lambda a, b: quadratic(a, b) + (rng.random() < 0.05) * rng.normal(0, 5), trial_count=1500
    )
    assert study.recommend().params == pytest.approx({"a": 0.3, "b": 0.7}, abs=0.02)
    points = [{"a": a, "b": b} for a, b in rng.random((20, 2))]
    assert [prediction.mean for prediction in study.predict(points)] == pytest.approx(
        [quadratic(**point) for point in points], abs=0.02
    )


def test_prediction_is_independent_of_other_query_points(local, name):
    study = create_populated_study(local, name, trial_count=1100)
    points = [{"a": a, "b": b} for a, b in np.random.default_rng(1).random((30, 2))]
    assert study.predict(points)[7].mean == pytest.approx(study.predict(points[7:8])[0].mean, abs=1e-7)


@pytest.mark.parametrize("model", [GP(amplitude=1), GP(amplitude=1, mean=0, noise=0.1)])
def test_advice_handles_results_far_above_fixed_amplitude(local, name, model):
    study = create_populated_study(
        local, name, lambda a, b: 1e200 * (1 + quadratic(a, b)), trial_count=20, model=model
    )
    assert not study.advice().stop
    assert study.ask().source != "fallback"


def test_queries_without_results_raise_not_found(local, name):
    study = local.study(name, space=UNIT_SQUARE, minimize="y")
    assert (study.check().trust, study.advice().stop) == ("unknown", False)
    for query in (study.recommend, study.importances, study.optimum, lambda: study.predict([])):
        with pytest.raises(NotFound, match="no trial has measured 'y'"):
            query()


@pytest.mark.parametrize(
    "values",
    [[3.0], [0.0] * 8, [1e-200 * v for v in range(8)], [1, 2, 3, 4, 5, 6, 1e50, 1e300], [1e300, -1e300]],
)
def test_extreme_values_give_finite_query_results(local, name, values):
    remaining_values = iter(values)
    study = create_populated_study(local, name, lambda a, b: next(remaining_values), trial_count=len(values))
    (prediction,), paths, recommendation, optima, importances, *_ = run_all_queries(
        study, {"a": 0.5, "b": 0.5}
    )
    outputs = [
        prediction.mean,
        prediction.sd,
        prediction.improvement,
        *paths[0],
        recommendation.mean,
        optima[0].value,
        *importances.values(),
    ]
    assert all(map(math.isfinite, outputs))
    assert prediction.low <= prediction.median <= prediction.high


POINT = {"a": 0.5, "b": 0.5}
INVALID_QUERIES = {
    r"points\[1\].b: is missing": lambda study: study.predict([POINT, {"a": 1}]),
    r"points\[0\].a: expected a finite": lambda study: study.predict([POINT | {"a": math.nan}]),
    "points: expected a list": lambda study: study.predict(POINT),
    "points: more than the limit": lambda study: study.predict([POINT] * (limits.POINTS + 1)),
    "points: .* numbers are more": lambda study: study.sample([POINT] * 1000, limits.PATHS),
    "outcome: unknown outcome 'z'": lambda study: study.importances("z"),
    "outcome: unknown objective 'cost'": lambda study: study.recommend(outcome="cost"),
    "level: ": lambda study: study.check(level=90),
    "n: ": lambda study: study.optimum(0),
    "fixed.a: 2.0 is not in": lambda study: study.recommend({"a": 2}),
    "fixed: no point": lambda study: study.recommend({"a": 1, "b": 1}),
    "value: ": lambda study: study.chance_to_beat(math.nan),
    "gain: ": lambda study: study.advice(-1),
}


@pytest.mark.parametrize("message", INVALID_QUERIES)
def test_invalid_query_error_names_argument(local, name, message):
    study = create_populated_study(local, name, trial_count=3, outcomes="cost", constraints="a + b <= 1.5")
    with pytest.raises(InvalidArgument, match=message):
        INVALID_QUERIES[message](study)


def test_cli_runs_model_queries(cli):
    with asktell.connect("asktell.db") as client:
        create_populated_study(client, "s", trial_count=12)
    assert cli("predict", "s", "a=0.5", "b=0.5", "--json")["mean"] == pytest.approx(0.08, abs=0.03)
    assert cli("recommend", "s", "--fixed", "a=1", "--json")["params"]["a"] == 1
    assert sum(cli("importances", "s", "--json").values()) == pytest.approx(1)
    assert len(cli("check", "s", "--json")["trials"]) == 12
    assert cli("advice", "s").startswith("Keep going")
    assert "better than 5 is 100%" in cli("chance", "s", 5)
    assert "point" in cli("predict", "s", "c=1", exit_code=1)


@pytest.mark.parametrize(
    ("scale", "model"), [(1e-300, None), (1e-200, asktell.GP(amplitude=1)), (1e-200, asktell.GP(mean=1))]
)
def test_check_is_unknown_for_numerically_indistinguishable_results(local, name, scale, model):
    study = local.study(name, space={"x": asktell.Float(0, 1)}, minimize="y", model=model)
    study.add_many(({"x": i / 15}, scale * i / 15) for i in range(16))
    assert (study.check().trust, study.check().explained) == ("unknown", 0)
