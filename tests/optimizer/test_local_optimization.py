import numpy as np
import pytest
from scipy.optimize import lsq_linear

from asktell_server.optimizer.acquisition.base import Acquisition
from asktell_server.optimizer.config import OptimConfig
from asktell_server.optimizer.optim.local import maximize_bfgs

CONFIG = OptimConfig(max_iterations=60, tolerance=1e-4)


class Quadratic(Acquisition):
    """−|A (x − optimum)|²"""

    def __init__(self, a, optimum):
        self.a, self.optimum = a, optimum

    def evaluate_with_gradients(self, x):
        residuals = (x - self.optimum) @ self.a.T
        return -(residuals * residuals).sum(axis=1), -2 * residuals @ self.a


@pytest.mark.parametrize("seed", range(10))
def test_bfgs_agrees_with_a_bounded_least_squares_solver(seed):
    rng = np.random.default_rng(seed)
    a = np.geomspace(10, 100, 5)[:, None] * np.linalg.qr(rng.standard_normal((5, 5)))[0]
    function, starts = Quadratic(a, rng.uniform(-0.2, 1.2, 5)), rng.random((3, 5))
    maxima = maximize_bfgs(function, starts, np.ones((3, 5), dtype=bool), 0.05, CONFIG)
    assert ((maxima >= 0) & (maxima <= 1)).all()
    expected = -2 * lsq_linear(a, a @ function.optimum, (0, 1)).cost
    assert function.evaluate(maxima).max() == pytest.approx(expected, abs=0.3)


def test_only_free_entries_change():
    starts = np.array([[0.1, 3.0, 0.9], [0.9, -1.0, 0.2], [0.3, 2.0, 0.3]])
    is_free = np.array([[True, False, True], [True, False, False], [False, False, False]])
    maxima = maximize_bfgs(Quadratic(30 * np.eye(3), np.full(3, 0.5)), starts, is_free, 0.05, CONFIG)
    assert (maxima[~is_free] == starts[~is_free]).all()
    assert maxima[is_free] == pytest.approx(0.5, abs=0.01)


def test_starts_do_not_move_on_a_constant_function():
    starts = np.random.default_rng(0).random((4, 2))
    assert (maximize_bfgs(Quadratic(np.zeros((2, 2)), 0.5), starts, starts > 0, 0.05, CONFIG) == starts).all()
