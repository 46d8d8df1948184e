import math

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from asktell_server.gp.dataset import Observations
from asktell_server.gp.kernels.stationary import StationaryKernel
from asktell_server.gp.local_gp import LocalGP
from asktell_server.gp.means import LinearMean, PolynomialBasis
from asktell_server.gp.posterior import GaussianProcess
from asktell_server.optimizer.surrogates.transfer import SourceGroup, Sources
from tests.gp.datasets import (
    NO_WARPS,
    compute_finite_differences,
    create_metric,
    fit_values,
    predict_median,
    sample_cube,
)

LENGTHSCALES = np.array([0.3, 0.8, 2.0])
KERNEL = StationaryKernel(create_metric(3), LENGTHSCALES)


def create_constant_mean(value):
    return LinearMean(PolynomialBasis(), np.array([value]), np.zeros((1, 0)))


PRIOR = GaussianProcess(KERNEL, np.array([[1.7]]), [create_constant_mean(0.4)])


def sample_data(count, seed=0):
    x = sample_cube(count, 3, seed)
    return x, np.sin(5 * x[:, 0]) + x[:, 1] ** 2


def condition(x, y, noise_variance=0.01):
    return PRIOR.condition(Observations.from_values(x, y, noise_variance))


def test_posterior_agrees_with_scikit_learn():
    (x, y), points = sample_data(40), sample_cube(2000, 3, seed=1)
    oracle = GaussianProcessRegressor(1.7 * Matern(LENGTHSCALES, nu=2.5), alpha=0.01, optimizer=None)
    mean, sd = oracle.fit(x, y - 0.4).predict(points, return_std=True)
    posterior = condition(x, y)
    np.testing.assert_allclose(posterior.predict(points), (mean + 0.4, sd**2), atol=1e-9)
    np.testing.assert_allclose(posterior.predict_mean(points), mean + 0.4, atol=1e-9)
    covariance = oracle.predict(points[:9], return_cov=True)[1]
    np.testing.assert_allclose(posterior.predict_covariance(points[:9]), covariance, atol=1e-9)


def test_conditioning_returns_a_new_posterior():
    (x, y), points = sample_data(30), sample_cube(10, 3, seed=1)
    first = condition(x[:20], y[:20])
    before = first.predict(points)
    stepwise = first.condition(x[20:29], y[20:29], 0.01).condition(x[29:], y[29:], 0.01)
    np.testing.assert_allclose(stepwise.predict(points), condition(x, y).predict(points), atol=1e-10)
    np.testing.assert_array_equal(first.predict(points), before)


def test_posterior_without_data_is_the_prior():
    np.testing.assert_allclose(condition(*sample_data(0)).predict(np.zeros((2, 3))), [[0.4, 0.4], [1.7, 1.7]])


def test_point_can_be_observed_twice_without_noise():
    x, y = sample_data(5)
    np.testing.assert_allclose(
        condition(x, y, 0.0).condition(x, y, 0.0).predict(x), (y, np.zeros(5)), atol=1e-6
    )


def test_outputs_have_the_covariance_b_times_k():
    (x, y), points = sample_data(9), sample_cube(6, 3, seed=1)
    b, outputs, noise = np.array([[2.0, -1.2], [-1.2, 1.0]]), np.repeat([0, 1], [6, 3]), [0.1] * 6 + [0.3] * 3
    prior = GaussianProcess(KERNEL, b, [create_constant_mean(38), create_constant_mean(42)])
    data = Observations.from_values(x[:6], y[:6], 0.1) + Observations.from_values(x[6:], y[6:], 0.3, 1)
    kernel = Matern(LENGTHSCALES, nu=2.5)
    cross = b[0, outputs] * kernel(points, x)
    solved = np.linalg.solve(b[np.ix_(outputs, outputs)] * kernel(x) + np.diag(noise), cross.T).T
    expected = 38 + solved @ (y - 38 - 4 * outputs), 2 - (solved * cross).sum(axis=1)
    np.testing.assert_allclose(prior.condition(data).predict(points), expected, atol=1e-8)


@pytest.mark.parametrize("integrates_trend", [False, True])
def test_quadratic_trend_is_recovered_with_correct_gradients(integrates_trend):
    x, points = sample_cube(25, 3), sample_cube(6, 3, seed=1)
    x[:, 2], points[:, 2] = np.floor(3 * x[:, 2]), np.floor(3 * points[:, 2])

    def objective(x):
        return x[:, 1] - 5 * (x[:, 0] - 0.3) ** 2

    model = fit_values(x, objective(x), categorical_columns=[2], integrates_trend=integrates_trend)
    np.testing.assert_allclose(predict_median(model, points), objective(points), atol=1e-3)
    noisy = objective(x) + 0.1 * np.random.default_rng(2).standard_normal(25)
    posterior = fit_values(x, noisy, categorical_columns=[2], integrates_trend=integrates_trend).posterior
    for index, gradient in enumerate(posterior.predict_with_gradients(points)[2:]):
        expected = compute_finite_differences(
            lambda x, i=index: posterior.predict(x)[i], points, [0, 1], 1e-5
        )
        np.testing.assert_allclose(gradient, np.pad(expected, ((0, 0), (0, 1))), atol=1e-4)


def test_source_in_other_units_improves_predictions_and_has_correct_gradients():
    source_x, x, points = np.split(sample_cube(182), [120, 132])

    def objective(x):
        return np.sin(9 * x[:, 0] * x[:, 1])

    posterior = fit_values(source_x, objective(source_x), **NO_WARPS, integrates_trend=True).posterior
    source = Sources(
        [SourceGroup(["source"], posterior.prior, posterior.data, posterior.weights[:, None])], source_x
    ).build_mean(6.0)
    models = [fit_values(x, 3 * objective(x) + 7, covariates=mean, **NO_WARPS) for mean in (None, source)]
    errors = [np.abs(predict_median(model, points) - 3 * objective(points) - 7).mean() for model in models]
    assert errors[1] < 0.1 * errors[0]
    expected = compute_finite_differences(models[1].posterior.predict_mean, points, step=1e-5)
    np.testing.assert_allclose(models[1].posterior.predict_with_gradients(points)[2], expected, atol=1e-3)


@pytest.mark.parametrize("count", [300, 500])
def test_local_gp_approximates_the_exact_posterior(count):
    (x, y), points = sample_data(count), sample_cube(20, 3, seed=1)
    local_gp = LocalGP(PRIOR, KERNEL.metric, Observations.from_values(x, y, 0.01), math.inf)
    np.testing.assert_allclose(local_gp.predict(points), condition(x, y).predict(points), atol=0.01)
