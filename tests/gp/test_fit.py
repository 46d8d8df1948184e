import json

import numpy as np
import pytest

from tests.gp.datasets import fit_values, predict_median, sample_cube

pytestmark = pytest.mark.filterwarnings("error")


def quadratic(x):
    return -((x - 0.3) ** 2).sum(axis=1)


def test_fit_predicts_new_points():
    model, points = fit_values(sample_cube(40), quadratic(sample_cube(40))), sample_cube(50, seed=1)
    assert np.abs(predict_median(model, points) - quadratic(points)).mean() < 0.01


def test_irrelevant_column_gets_a_long_lengthscale():
    x = sample_cube(40)
    relevant, irrelevant = fit_values(x, np.sin(8 * x[:, 0])).posterior.prior.kernel.lengthscales
    assert irrelevant > 5 * relevant


def test_fit_is_deterministic_with_a_warm_start_from_json():
    x = sample_cube(300)
    warm_start = fit_values(x[:20], quadratic(x[:20])).warm_start
    restored = json.loads(json.dumps(warm_start))
    assert (
        fit_values(x, quadratic(x), warm_start).warm_start == fit_values(x, quadratic(x), restored).warm_start
    )


@pytest.mark.parametrize("theta", [[], [1.0] * 99, [np.nan] * 6])
def test_invalid_warm_start_is_ignored(theta):
    x = sample_cube(10)
    cold_state = fit_values(x, quadratic(x)).warm_start
    assert fit_values(x, quadratic(x), dict.fromkeys(cold_state, theta)).warm_start == cold_state


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (sample_cube(1), [3.0]),
        (sample_cube(2), [3.0, 4.0]),
        (sample_cube(9), [2.0] * 9),
        (sample_cube(9), [1e308] * 9),
        (sample_cube(4), [1.7e308, -1.7e308, 0.0, 1.0]),
        (sample_cube(4), [0.0, 5e-324, 1e-310, 1e-320]),
        (sample_cube(9), 1e-200 * quadratic(sample_cube(9))),
        (np.full((60, 2), 0.5), [1.0] * 60),
        (0.5 + 1e-12 * sample_cube(60), sample_cube(60)[:, 0]),
        (sample_cube(400), [1.0] + [0.0] * 399),
    ],
)
def test_degenerate_data_give_finite_predictions(x, y):
    model = fit_values(x, y)
    mean, variance, *gradients = model.posterior.predict_with_gradients(sample_cube(20, seed=1))
    assert np.isfinite([mean, variance, model.transform.inverse(mean)]).all()
    assert np.isfinite(gradients).all()
    assert (variance > 0).all()


def test_replicates_determine_the_noise():
    x = np.vstack([sample_cube(10), np.full((60, 2), 0.5)])
    y = 10 * quadratic(x) + 0.2 * np.random.default_rng(1).standard_normal(70)
    model = fit_values(x, y)
    sd = np.sqrt(model.posterior.noise_variance) / model.transform.compute_slope(y[10:].mean())
    assert sd == pytest.approx(0.2, rel=0.3)


@pytest.mark.parametrize("penalty", [1e9, 1e50, 1e308])
def test_penalty_values_do_not_move_the_optimum(penalty):
    x, points = sample_cube(40), sample_cube(2000, seed=1)
    model = fit_values(x, np.where(x[:, 0] > 0.8, -penalty, quadratic(x)))
    assert np.abs(points[model.posterior.predict_mean(points).argmax()] - 0.3).max() < 0.1


@pytest.mark.parametrize("count", [40, 300])
@pytest.mark.parametrize("error", [-2.0, 2.0])
def test_outliers_are_winsorized_without_changing_the_input(count, error):
    x, points = sample_cube(count), sample_cube(200, seed=1)
    x[4], x[21] = x[3] + 0.005, x[20] + 0.005
    y = quadratic(x)
    y[[3, 20]] += error, 0.4 * error
    original = y.copy()
    model = fit_values(x, y, fit_values(x, y).warm_start)
    assert np.std(predict_median(model, points) - quadratic(points)) < 0.015
    np.testing.assert_array_equal(y, original)


def test_isolated_good_result_is_not_winsorized():
    x, y = sample_cube(40, 5), 0.01 * sample_cube(40, seed=1)[:, 0]
    warm_start, y[7] = fit_values(x, y).warm_start, 30.0
    assert predict_median(fit_values(x, y, warm_start), x[7:8]) > 1
