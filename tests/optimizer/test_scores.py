"""The search with matched objectives, censored values and missing objectives."""

import numpy as np
import pytest
from scipy.stats import norm, truncnorm

from asktell import Censored
from asktell_server.gp.censoring import _propagate
from asktell_server.optimizer.acquisition.improvement import compute_log_score_ei
from tests.optimizer.driver import Driver, create_cube, quadratic


@pytest.mark.parametrize("width", [1e-6, 0.01, 2.0])
@pytest.mark.parametrize("mean", [-3.0, 0.9, 1.5])
def test_ei_of_a_match_equals_its_integral(width, mean):
    def compute(mean, sd):
        return np.array(compute_log_score_ei(1.0, 1 - width, np.array([mean]), np.array([sd])))[:, 0]

    f = np.linspace(1 - width, 1 + width, 20_001)
    expected = np.trapezoid((width - np.abs(f - 1)) * norm.pdf(f, mean, 0.7), f)
    by_mean = (compute(mean + 1e-3, 0.7) - compute(mean - 1e-3, 0.7))[0] / 2e-3
    by_sd = (compute(mean, 0.701) - compute(mean, 0.699))[0] / 2e-3
    assert compute(mean, 0.7) == pytest.approx([np.log(expected), by_mean, by_sd], rel=1e-3)


def test_ep_gives_the_mean_of_a_truncated_normal():
    bounds, sides = np.array([-1.0, 0.0, 3.0, 1.0]), np.array([1.0, 1.0, 1.0, -1.0])
    expected = sides * truncnorm.mean(sides * bounds, np.inf)
    assert _propagate(np.eye(4), bounds, sides)[0] == pytest.approx(expected, abs=1e-3)


def test_search_matches_two_outcomes():
    driver = Driver(create_cube(3), minimize=(), match={"a": 1.1, "b": 0.2}, seed=0)
    driver.run(lambda x0, x1, x2: {"a": x0 + x1**2 + x2 / 2, "b": x0 * x2}, 18)
    assert min(np.hypot(t.values["a"] - 1.1, t.values["b"] - 0.2) for t in driver.trials) < 0.01


def test_search_leaves_a_censored_region():
    driver = Driver(create_cube(2), seed=0)
    driver.run(lambda **params: y if (y := quadratic(**params)) < 0.1 else Censored(lower=0.1), 18)
    assert driver.best_value < 1e-3


def test_search_continues_while_an_objective_is_missing():
    driver = Driver(create_cube(2), minimize=["a", "b"], seed=0)
    driver.run(lambda x0, x1: {"a": x0}, 6)
    assert driver.sources == {"design"}
    for trial in driver.trials[:3]:
        driver.tell(trial, trial.values | {"b": 1 - trial.params["x0"] + trial.params["x1"]})
    driver.run(lambda x0, x1: {"a": x0}, 4)
    assert "hypervolume" in driver.sources
    assert np.ptp(driver.points[6:], axis=0).max() > 0.1
