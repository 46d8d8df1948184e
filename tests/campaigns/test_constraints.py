"""Constraints on parameters and alternative conditions, through the SDK."""

import itertools

import numpy as np
import pytest

from asktell import Choice, Float, Int, InvalidArgument, NotFound, StudyFinished

NAMES = [f"x{index}" for index in range(7)]
TOTAL = f"{' + '.join(NAMES)} == 1"


def ask_points(study, count):
    return np.array([list(trial.params.values()) for trial in study.ask_batch(count)])


def test_initial_design_covers_the_interior_of_order_constraints(local, name):
    constraints = [f"{lower} <= {upper}" for lower, upper in itertools.pairwise(NAMES)]
    space = dict.fromkeys(NAMES, Int(100, 9000))
    x = ask_points(local.study(name, space=space, constraints=constraints, minimize="y", seed=0), 24)
    assert (np.diff(x) > 0).all(axis=1).sum() >= 22
    assert np.abs(x.mean(axis=0) - np.linspace(100, 9000, 9)[1:-1]).max() < 1000  # uniform order statistics


def test_design_under_an_equality_is_spread_on_the_log_scale(local, name):
    space = {"catalyst": Float(1e-5, 0.1, log=True), "a": Float(0, 1), "b": Float(0, 1)}
    study = local.study(name, space=space, constraints="catalyst + a + b == 1", minimize="y", seed=0)
    x = ask_points(study, 40)
    assert np.histogram(np.log10(x[:, 0]), 4, (-5, -1))[0].min() >= 5
    assert (x[:, 1:] > 0).all(axis=1).sum() >= 38


def test_sparse_mixture_has_exact_zeros_and_finds_its_ingredients(local, name):
    constraints = [TOTAL, f"count_nonzero({', '.join(NAMES)}) <= 3"]
    space, target = dict.fromkeys(NAMES, Float(0, 1)), np.array([0, 0.7, 0, 0, 0.3, 0, 0])
    study = local.study(name, space=space, constraints=constraints, minimize="y", budget=20, seed=0)
    for trial in study:
        x = np.array(list(trial.params.values()))
        assert np.count_nonzero(x) <= 3
        assert x[x > 0].min() > 1e-10
        assert x.sum() == pytest.approx(1, abs=1e-9)
        trial.tell(float(((x - target) ** 2).sum()))
    assert study.best().value < 0.01


def test_unsatisfiable_constraint_is_named_and_creates_no_study(local, name):
    constraints = ["a <= 0.9", "a * b >= 0.5", "a + b <= 1", "b >= 0.1"]
    with pytest.raises(InvalidArgument, match=r"satisfies 'a \+ b <= 1' together with .*'a \* b >= 0.5'$"):
        local.study(name, space={"a": Float(0, 1), "b": Float(0, 1)}, constraints=constraints, minimize="y")
    with pytest.raises(NotFound):
        local.study(name)


def test_alternative_conditions_and_label_constraints_round_trip(client, name):
    space = {
        "solvent": Choice(["THF", "DMF"], descriptors={"THF": {"bp": 66}, "DMF": {"bp": 153}}),
        "base": Choice(["KOtBu", "DBU"]),
        "temperature": Int(50, 150, step=50, when=[{"solvent": "DMF"}, {"base": "DBU"}]),
    }
    constraints = ["temperature <= solvent.bp - 5", "not (base == 'KOtBu' and solvent == 'DMF')"]
    client.study(name, space=space, constraints=constraints, maximize="yield")
    study = client.study(name)
    assert study.definition.space["temperature"].when == ({"solvent": ("DMF",)}, {"base": ("DBU",)})
    assert {tuple(study.ask().params.values()) for _ in range(4)} == {
        ("THF", "KOtBu"),
        ("THF", "DBU", 50),
        ("DMF", "DBU", 50),
        ("DMF", "DBU", 100),
    }
    with pytest.raises(StudyFinished):
        study.ask()
