"""Predictions stay plausible, respect physical ranges, and state their limitations."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asktell import Choice, Float, InvalidArgument, NotFound
from tests.optimizer.driver import Driver, create_cube

SQUARE = {"a": Float(0, 1), "b": Float(0, 1)}
CORNERS = [{"a": a, "b": b} for a, b in itertools.product((0, 0.5, 1), repeat=2)]
RESPONSES = {
    "skewed": lambda t, rng: math.exp(6 * t),
    "saturating": lambda t, rng: 100 - 60 * math.exp(-8 * t) + 0.1 * rng.normal(),
    "tied": lambda t, rng: float(t > 0.7),
    "heavy-tailed": lambda t, rng: t + rng.standard_cauchy(),
}


def add_random_results(study, objective, count, seed=0):
    points = [
        dict(zip(SQUARE, row, strict=True)) for row in np.random.default_rng(seed).random((count, 2)).tolist()
    ]
    study.add_many((point, objective(**point)) for point in points)
    return study


@settings(max_examples=60)
@given(
    response=st.sampled_from(list(RESPONSES)),
    sign=st.sampled_from([1, -1]),
    dimension=st.integers(1, 4),
    count=st.integers(4, 40),
    concentration=st.sampled_from([1, 4]),
    bounds=st.sampled_from([(0, 1), (0.49, 0.51), (-1, 2), (-20, 20)]),
    seed=st.integers(0, 1000),
)
def test_predicted_mean_stays_within_few_widths_of_observed_range(
    response, sign, dimension, count, concentration, bounds, seed
):
    """The results lie in the unit cube. Other `bounds` are those of a later version of the space."""
    study, rng = Driver(dict.fromkeys(create_cube(dimension), Float(*bounds))), np.random.default_rng(seed)
    for x in rng.random((count, dimension)) ** (1 / concentration):
        study.add(
            dict(zip(create_cube(dimension), x.tolist(), strict=True)),
            sign * RESPONSES[response](x.mean(), rng),
        )
    values = [trial.values["y"] for trial in study.trials]
    points = [
        dict(zip(create_cube(dimension), x, strict=True))
        for x in itertools.product(np.linspace(*bounds, 4), repeat=dimension)
    ]
    means, width = (
        study.optimizer.get_queries().predict(points, "y", 0.9, False, False)["mean"],
        np.ptp(values) or 1,
    )
    assert min(values) - 4 * width <= min(means) <= max(means) <= max(values) + 4 * width


@pytest.mark.parametrize("narrowed", [Choice([0.6]), Float(0.599, 0.601)])
def test_recommendation_uses_results_outside_a_narrowed_range(local, name, narrowed):
    study = add_random_results(
        local.study(name, space=SQUARE, maximize="y"), lambda a, b: 70 - 50 * (a - b) ** 2 + 9 * a, 20
    )
    study.update(space=SQUARE | {"a": narrowed})
    recommendation = study.recommend()
    assert recommendation.params["b"] == pytest.approx(0.6, abs=0.05)
    assert recommendation.mean == pytest.approx(75.4, abs=0.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_replicates_give_the_noise_near_the_best_result(local, name, sign):
    study, rng = (
        local.study(name, space=SQUARE, **{"maximize" if sign > 0 else "minimize": "y"}),
        np.random.default_rng(1),
    )
    for _ in range(3):
        add_random_results(study, lambda a, b: rng.normal(50 * a, 0.5 + 5 * a), 60)
    true_sd = 0.5 + 5 * study.recommend().params["a"]
    assert 0.5 < study.check().noise / true_sd < 2


@pytest.mark.parametrize("count", [9, 30])
def test_unconfirmed_extreme_result_is_excluded_until_it_is_replicated(local, name, count):
    rng, point = np.random.default_rng(1), {"a": 0.9, "b": 0.1}
    study = add_random_results(
        local.study(name, space=SQUARE, maximize="y"),
        lambda a, b: rng.normal(80 - 90 * (a - 0.4) ** 2 - 20 * b, 2),
        count,
    )
    extreme = study.add(point, 517)
    assert study.recommend().mean < 90
    assert study.recommend().blunders == [extreme.id]
    study.add(point, 516)
    assert study.recommend().mean == pytest.approx(516.5, rel=0.05)


def test_rare_hit_in_a_screen_is_not_an_outlier(local, name):
    rng = np.random.default_rng(1)
    study = add_random_results(
        local.study(name, space=SQUARE, maximize="y"), lambda a, b: rng.exponential() ** 2, 30
    )
    study.add({"a": 0.9, "b": 0.1}, 85)
    assert study.recommend().blunders == []


def test_stopped_trials_do_not_affect_predictions():
    studies = Driver(SQUARE), Driver(SQUARE)
    studies[1].add(CORNERS[0], 9.0, "stopped")
    with pytest.raises(NotFound, match="stopped early"):
        studies[1].optimizer.get_queries().get_model("y")
    for study, point in itertools.product(studies, CORNERS):
        study.add(point, point["a"] + point["b"] ** 2)
    plain, with_stopped = (
        study.optimizer.get_queries().predict(CORNERS, "y", 0.9, False, False) for study in studies
    )
    assert plain == with_stopped


def test_constant_parameter_is_reported_as_unidentified(local, name):
    study = local.study(name, space=SQUARE | {"c": Float(0, 10), "label": Choice(["p", "q"])}, maximize="y")
    study.add_many(({"a": i / 19, "b": 0.5, "c": i % 3, "label": "p"}, math.sin(i / 7)) for i in range(20))
    verdict = study.check().verdict
    assert "effect of b, label, which never varied" in verdict
    assert "half of the range of c;" in verdict
    assert list(study.importances()) == ["a", "c"]
    inside = {"a": 0.5, "b": 0.5, "c": 1, "label": "p"}
    predictions = study.predict([inside, inside | {"b": 0.6}, inside | {"c": 5}, inside | {"label": "q"}])
    assert [prediction.is_extrapolation for prediction in predictions] == [False, True, True, True]
    assert "an extrapolation" in str(study.recommend({"b": 1}))


def test_answers_stay_within_the_outcome_range(remote, name):
    study = remote.study(name, space=SQUARE, maximize="y", outcome_ranges={"y": (0, 100)}, seed=0)
    study.add_many(
        ({"a": a, "b": b}, 25 + 80 * a + b) for a, b in itertools.product((0.1, 0.4, 0.6, 0.9), (0, 1))
    )
    points = [*CORNERS, {"a": -1, "b": 0}]
    for prediction in [*study.predict(points, improvement=True), study.recommend()]:
        assert 0 <= prediction.low <= prediction.high <= 100
        assert 0 <= prediction.mean <= 100
    assert max(prediction.improvement for prediction in study.predict(points, improvement=True)) <= 2.1
    assert np.max(study.sample(points, 50)) == max(optimum.value for optimum in study.optimum(20)) == 100
    assert (study.chance_to_beat(100), study.advice().stop) == (0, False)
    assert study.add({"a": 0.95, "b": 0}, 101).value == 101
    assert str(study.advice()) == "You can stop: y has reached its limit of 100."


@pytest.mark.parametrize(
    ("ranges", "message"),
    [({"z": (0, 1)}, "unknown outcome"), ({"y": (1, 1)}, "below high"), ({"y": [0]}, "a pair")],
)
def test_invalid_outcome_range_is_rejected(local, name, ranges, message):
    with pytest.raises(InvalidArgument, match=message):
        local.study(name, space=SQUARE, maximize="y", outcome_ranges=ranges)
    assert name not in [status.name for status in local.studies()]


def evaluate_two_objectives(a, b):
    """The Pareto set is b = 0.5."""
    return {"cost": 1000 * (a**2 + (b - 0.5) ** 2), "score": -((1 - a) ** 2) - (b - 0.5) ** 2}


def test_recommendation_is_a_weighted_tradeoff_on_the_pareto_front(remote, name):
    study = add_random_results(
        remote.study(name, space=SQUARE, minimize="cost", maximize="score", seed=0),
        evaluate_two_objectives,
        30,
    )
    balanced = study.recommend()
    assert balanced.params == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.03)
    assert balanced.means == pytest.approx(evaluate_two_objectives(**balanced.params), rel=0.02)
    assert str(balanced).startswith("a trade-off of cost=")
    assert study.recommend(weights={"cost": 9}).params == pytest.approx({"a": 0.25, "b": 0.5}, abs=0.04)
    assert study.recommend(outcome="score").params["a"] > 0.9
    for arguments in (
        {"weights": {"cots": 1}},
        {"weights": {"cost": -1}},
        {"weights": {"cost": 1}, "outcome": "cost"},
    ):
        with pytest.raises(InvalidArgument, match="weights"):
            study.recommend(**arguments)


def test_advice_stops_once_the_pareto_front_is_covered(local, name):
    study = local.study(name, space=SQUARE, minimize="cost", maximize="score", seed=0)
    add_random_results(study, evaluate_two_objectives, 20)
    assert not study.advice().stop
    assert "hypervolume" in study.advice().text
    study.add_many(({"a": a, "b": 0.5}, evaluate_two_objectives(a, 0.5)) for a in np.linspace(0, 1, 25))
    assert study.advice().stop
