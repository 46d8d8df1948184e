import itertools

import numpy as np
import pytest

from asktell import GP, Float, Ordinal, Pool
from tests.optimizer.driver import Driver, create_cube, quadratic

LEVELS = [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]
GRID = [dict(zip("abcd", row, strict=True)) for row in itertools.product(LEVELS, repeat=4)]
ALL_PHASES = {"design", "ei", "local_ei", "line_ei"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ALL_PHASES),
        ({"model": GP(kernel="matern52")}, ALL_PHASES),
        ({"model": GP(noise=0.1)}, ALL_PHASES),
        ({"model": GP(joint=True)}, ALL_PHASES),
        ({"policy": "global_ei"}, {"design", "ei"}),
        ({"model": GP(mean=0, amplitude=1, lengthscale=0.5, noise=0)}, {"ei"}),
    ],
)
def test_only_the_policy_or_a_fully_specified_model_turns_off_the_trust_region(settings, expected):
    assert Driver(create_cube(3), **settings).run(quadratic, 10).sources == expected


def test_optimum_in_a_corner_is_reached_exactly():
    assert Driver(create_cube(5)).run(lambda **params: sum(params.values()), 25).best_value < 1e-9


def test_search_of_200_parameters_improves_on_the_center():
    study = Driver(create_cube(200)).run(quadratic, 20)
    assert study.best_value < study.trials[0].values["y"]


@pytest.mark.parametrize(
    "space",
    [create_cube(4), dict.fromkeys("abcd", Ordinal(LEVELS)), Pool(GRID)],
    ids=["floats", "grid", "pool"],
)
def test_axis_search_changes_one_parameter_of_an_earlier_point(space):
    study = Driver(space).run(quadratic, 24)
    points, rows = (
        np.array(study.points),
        [trial.id - 1 for trial in study.trials if trial.source == "line_ei"],
    )
    assert rows
    for row in rows:
        assert (np.abs(points[:row] - points[row]) > 1e-12).sum(axis=1).min() == 1


def test_axis_search_keeps_a_fixed_value():
    study = Driver(create_cube(4)).run(quadratic, 5).run(quadratic, 15, fixed={"x0": 0.9})
    assert any(trial.source == "line_ei" for trial in study.trials[5:])
    assert {trial.params["x0"] for trial in study.trials[5:]} == {0.9}


@pytest.mark.parametrize("seed", range(3))
def test_search_follows_the_curved_intersection_of_two_outcome_constraints(seed):
    def evaluate(x0, x1, x2):
        """The slope across the constraints is 100 times that along their intersection."""
        g, h = x1 - 0.2 - 0.6 * x0**2, x2 - 0.7 + 0.5 * x0**2
        return {"y": g + h + 0.01 * x0, "g": g, "h": h}

    study = Driver(create_cube(3), outcomes=["g", "h"], constraints=["g >= 0", "h >= 0"], seed=seed).run(
        evaluate, 28
    )
    assert min(t.values["y"] for t in study.trials if min(t.values["g"], t.values["h"]) >= 0) < 2e-4


SQUARE = create_cube(2)
UPDATES = {
    "wider bound": ({"space": SQUARE | {"x0": Float(0, 0.4)}}, {"space": SQUARE}),
    "weaker constraint": (
        {"space": SQUARE, "constraints": "x0 + x1 <= 0.8"},
        {"constraints": "x0 + x1 <= 1.8"},
    ),
    "new parameter": ({"space": {"x1": Float(0, 1)}}, {"space": SQUARE, "previous": {"x0": 0.1}}),
}


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("seed", range(3))
def test_converged_search_finds_the_optimum_of_an_extended_space(local, name, update, seed):
    def run_trials(count):
        for _ in range(count):
            trial = study.ask()
            trial.tell((trial.params.get("x0", 0.1) - 0.8) ** 2 + (trial.params["x1"] - 0.7) ** 2)

    study = local.study(name, minimize="y", seed=seed, **UPDATES[update][0])
    run_trials(30)
    study.update(**UPDATES[update][1])
    run_trials(10)
    assert study.best().value < 0.01
