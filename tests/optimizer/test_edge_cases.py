"""Extreme values, finite spaces, pending trials and optimizer restarts."""

import itertools
import logging

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from asktell.domain.parameters import Choice, Float, Int, Ordinal
from asktell_server.gp.marginal_likelihood import NegativeLogPosterior
from tests.optimizer.driver import Driver, create_cube, quadratic


@pytest.mark.parametrize("spacing", [0.0, 1e-12])
def test_duplicate_observations_estimate_noise_and_keep_suggestions_unique(spacing):
    study, rng = Driver(create_cube(2)), np.random.default_rng(0)
    for i in range(60):
        study.add({"x0": 0.5 + i * spacing, "x1": 0.5}, 0.08 + 0.01 * rng.standard_normal())
    study.run(quadratic, 12)
    assert len(set(study.points[59:])) == 13
    model = study.fit_search_model()
    sd = np.sqrt(model.posterior.noise_variance) / model.transform.compute_slope(-0.08)
    assert 0.005 < sd < 0.02


def test_constant_results_give_space_filling_points():
    assert pdist(Driver(create_cube(2)).run(lambda **_: 2.0, 20).points).min() > 0.08


@pytest.mark.parametrize("result_count", [0, 1])
def test_initial_batch_is_space_filling(result_count):
    study = Driver(create_cube(2)).run(quadratic, result_count)
    assert len(study.ask(11)) == 11
    assert pdist(study.points).min() > 0.12


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("penalty", [1e50, 1e308])
def test_extreme_penalty_value_does_not_prevent_convergence(penalty):
    study = Driver(create_cube(2))
    study.add({"x0": 0.9, "x1": 0.4}, penalty)
    assert study.run(lambda x0, x1: penalty if x0 > 0.8 else quadratic(a=x0, b=x1), 28).best_value < 1e-3


@pytest.mark.parametrize("policy", ["ei", "random"])
@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize(
    "levels", [[(20, 21), (2, 3)], ["abcde", "abcd", "abc"]], ids=["integers", "choices"]
)
def test_finite_space_is_exhausted_without_duplicates(levels, batch_size, policy):
    space = {
        f"p{i}": Choice(list(values)) if isinstance(values, str) else Int(*values)
        for i, values in enumerate(levels)
    }
    study = Driver(space, policy=policy)
    while not study.finish_reason:
        for trial in study.ask(batch_size):
            study.tell(trial, float(np.sin(trial.id)))
    assert sorted(study.points) == sorted(itertools.product(*levels))
    assert study.ask() == []


def test_space_above_enumeration_limit_is_exhausted_without_duplicates():
    study = Driver({"a": Int(1, 60), "b": Int(1, 50, log=True)})
    all_points = list(itertools.product(range(1, 61), range(1, 51)))
    remaining_points = set(all_points[::1499])
    for a, b in all_points:
        if (a, b) not in remaining_points:
            study.add({"a": a, "b": b}, state="cancelled")
    study.run(lambda a, b: a + b, 4)
    assert study.finish_reason
    assert sorted(study.points[-3:]) == sorted(remaining_points)


def test_replicates_repeat_all_points_except_failed_ones():
    study = Driver({"a": Int(1, 4)}, replicates=3).run(lambda a: None if a == 4 else a, 12)
    assert sorted(study.points) == [(1,)] * 3 + [(2,)] * 3 + [(3,)] * 3 + [(4,)]


@pytest.mark.parametrize(("sign", "bound"), [(1, 1e-4), (-1, 0.2)])
def test_log_scale_bound_is_reached_exactly_and_never_exceeded(sign, bound):
    study = Driver({"x": Float(1e-4, 0.2, log=True)}).run(lambda x: sign * np.log(x), 12)
    assert all(1e-4 <= x <= 0.2 for (x,) in study.points)
    assert study.points.count((bound,)) == 1


def test_grid_points_are_rounded_decimals():
    assert sorted(Driver({"x": Float(0.8, 1.0, step=0.1)}).run(quadratic, 4).points) == [
        (0.8,),
        (0.9,),
        (1.0,),
    ]
    study = Driver({"x": Float(0.1, 0.4, step=0.1)})
    study.add({"x": 0.1 + 0.2}, 1.0)
    assert sorted(study.run(quadratic, 4).points[1:]) == [(0.1,), (0.2,), (0.4,)]


def test_suggested_values_preserve_types():
    study = Driver({"c": Choice([2, 1.5, True, "1", None])}).run(lambda c: len(repr(c)), 5)
    assert {repr(c) for (c,) in study.points} == {"2", "1.5", "True", "'1'", "None"}
    (trial,) = Driver({"i": Int(1, 9), "f": Float(0, 1), "g": Float(0, 4, step=1)}).ask()
    assert [type(value) for value in trial.params.values()] == [int, float, float]


@pytest.mark.parametrize("result_count", [6, 25])
def test_pending_points_are_separated(result_count):
    study = Driver(create_cube(2)).run(quadratic, result_count)
    for _ in range(10):
        study.ask()
    assert pdist(study.points[result_count:]).min() > 0.01


def test_large_batches_with_pending_points_have_no_near_duplicates():
    study = Driver(create_cube(4)).run(quadratic, 12)
    assert len(study.ask(200) + study.ask(200)) == 400
    assert pdist(study.points[12:]).min() > 1e-4


def test_suggestions_are_invariant_to_restarts_refits_and_discarded_proposals():
    space = {"a": Float(0, 1), "b": Int(1, 99, log=True), "c": Choice(["x", "y"]), "d": Ordinal([1, 2, 8])}

    def objective(a, b, c, d):
        return None if a > 0.8 else quadratic(a=a, b=b / 50, d=d / 8) + (c == "x")

    uninterrupted, interrupted = Driver(space, seed=5).run(objective, 50), Driver(space, seed=5)
    for round_number in range(1, 51):
        interrupted.run(objective, 1)
        if round_number in (3, 30, 45):
            interrupted.restart()
        elif round_number % 2:
            interrupted.optimizer.refit(interrupted.state)
        elif round_number % 8 == 0:
            interrupted.optimizer.suggest([{}, {"c": "x"}], 999, b"")
    assert interrupted.points == uninterrupted.points
    assert Driver(space, seed=6).run(objective, 5).points != uninterrupted.points[:5]


def test_consecutive_asks_reuse_model_fit(monkeypatch):
    study = Driver(create_cube(2)).run(quadratic, 8)
    study.optimizer.refit(study.state)
    monkeypatch.delattr(NegativeLogPosterior, "evaluate")
    assert len(study.ask() + study.ask()) == 2


@pytest.mark.parametrize("state", [b"\xff\x00", b"[]", b'{"results": 1}', b"null"])
def test_invalid_state_is_treated_as_empty(state):
    optimizer = Driver(create_cube(2)).run(quadratic, 8).optimizer
    assert optimizer.suggest([{}], 8, state) == optimizer.suggest([{}], 8, b"")


def test_model_failure_is_logged_and_ask_uses_fallback(monkeypatch, caplog):
    study = Driver(create_cube(2), constraints="x0 + x1 <= 1").run(quadratic, 8)
    monkeypatch.setattr(NegativeLogPosterior, "evaluate", lambda *_: 1 / 0)
    study.optimizer.refit(study.state)
    with caplog.at_level(logging.ERROR):
        points = study.optimizer.suggest([{}, {}], 8, study.state).points
    assert [point.source for point in points] == ["fallback"] * 2
    assert all(study.definition.can_suggest(point.params) for point in points)
    assert "ZeroDivisionError" in caplog.text
