"""The search when the told parameters are coarser than the suggested ones."""

import math

import pytest

from asktell import Float
from asktell_server.optimizer.acquisition.resolution import build_repeat_penalty
from tests.optimizer.driver import Driver, create_cube, quadratic


def compute_loss(salt, buffer):
    return -90 * math.exp(-(((salt - 30.26) / 20) ** 2) - ((buffer - 12.13) / 15) ** 2)


@pytest.mark.parametrize(
    ("parameter", "round_value", "batch_size"),
    [
        (Float(0, 50), lambda value: round(value, 1), 1),
        (Float(0, 50), lambda value: 2.5 * round(value / 2.5), 3),
        (Float(1, 100, log=True), lambda value: float(f"{value:.2g}"), 1),
    ],
    ids=["decimals", "multiples", "significant_digits"],
)
def test_rounded_experiments_are_not_repeated(parameter, round_value, batch_size):
    study = Driver({"salt": parameter, "buffer": parameter}, seed=0)
    for _ in range(30 // batch_size):
        for trial in study.ask(batch_size):
            trial.params = {name: round_value(value) for name, value in trial.params.items()}
            study.tell(trial, compute_loss(**trial.params))
    assert len(set(study.points)) >= 29
    assert study.best_value < -89.5


def test_round_numbers_in_added_results_imply_no_grid():
    study = Driver(create_cube(2), seed=0)
    for value in (0.1, 0.2, 0.4, 0.7, 0.9):
        study.add({"x0": value, "x1": value}, quadratic(x0=value, x1=value))
    history = study.optimizer.history
    for _ in range(8):
        assert build_repeat_penalty(history, history.x[:0]) == []
        study.run(quadratic, 1)
