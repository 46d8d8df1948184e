"""Every analytic derivative of the Gaussian process, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest

from asktell_server.gp.config import GPConfig
from asktell_server.gp.dataset import Dataset, Observations
from asktell_server.gp.kernels.spectral_mixture import SpectralMixtureSpec
from asktell_server.gp.kernels.stationary import RADIAL_FUNCTIONS, StationarySpec
from asktell_server.gp.marginal_likelihood import NegativeLogPosterior
from asktell_server.gp.means import LinearMean, PolynomialBasis
from asktell_server.gp.model import GPModel, GPSpec, OutputSpec
from tests.gp.datasets import compute_finite_differences, create_metric

METRIC = create_metric(3, [2])
FREE = np.full(3, np.nan)
KERNELS = {name: StationarySpec(METRIC, FREE, function) for name, function in RADIAL_FUNCTIONS.items()}
KERNELS["spectral_mixture"] = SpectralMixtureSpec(METRIC, FREE[:2], *np.full((2, 2, 3), np.nan))
MEAN = LinearMean(
    PolynomialBasis([[], [0], [0, 1, 1]], -1.0, 3.0), np.array([0.3, -1, 2]), np.diag([1, 0.5, 2])
)
OUTPUTS = {"given mean": [OutputSpec(mean=MEAN), OutputSpec(), OutputSpec()], "trend": [OutputSpec()] * 3}


def sample_points(rng, count):
    return np.column_stack([rng.random((count, 2)), rng.integers(3, size=count)])


def create_model(kernel, outputs):
    """Return a model, data with known noise and derivatives, random hyperparameters and a generator."""
    rng = np.random.default_rng(0)
    x = sample_points(rng, 6)
    data = Observations.from_values(x, rng.normal(size=6), np.array([np.nan] * 5 + [0.2]))
    for index in range(1, len(outputs)):
        data += Observations.from_values(sample_points(rng, 3), rng.normal(size=3), output_index=index)
    if kernel != "matern12":
        values = Observations.from_values(x[[0, 0, 1, 2]], rng.normal(size=4))
        data += replace(values, derivative_index=np.array([0, 1, 0, 1]))
    spec = GPSpec(GPConfig(has_nugget=False), KERNELS[kernel], outputs)
    model = GPModel(spec, Dataset.from_values(METRIC, x, data.z[:6]))
    is_free = model.prior.low < model.prior.high
    return model, data, model.prior.mode.clip(-2) + 0.5 * is_free * rng.normal(size=len(is_free)), rng


def assert_gradient_is_correct(objective, theta):
    is_free = objective.model.prior.low < objective.model.prior.high
    expected = compute_finite_differences(lambda at: objective.evaluate(at).loss, theta, is_free, 1e-5)
    np.testing.assert_allclose(objective.evaluate(theta).gradient[is_free], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("outputs", OUTPUTS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_likelihood_gradient(kernel, outputs):
    model, data, theta, _ = create_model(kernel, OUTPUTS[outputs])
    assert_gradient_is_correct(NegativeLogPosterior(model, data), theta)


@pytest.mark.parametrize("kernel", KERNELS)
def test_profiled_likelihood_gradient(kernel):
    model, data, theta, rng = create_model(kernel, [OutputSpec(has_unit_amplitude=True)])
    values = Observations.from_values(data.x[:6], data.z[:6])
    assert_gradient_is_correct(
        NegativeLogPosterior(model, values, (rng.normal(size=(6, 3)), rng.random(3))), theta
    )


@pytest.mark.parametrize("outputs", OUTPUTS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_prediction_gradients(kernel, outputs):
    model, data, theta, rng = create_model(kernel, OUTPUTS[outputs])
    posterior = model.condition(theta, data).condition(sample_points(rng, 2), np.array([0.5, -1]), 0.1)
    x = sample_points(rng, 5)
    actual = posterior.predict_with_gradients(x)
    for index in (0, 1):
        np.testing.assert_allclose(actual[index], posterior.predict(x)[index])
        expected = compute_finite_differences(lambda at, i=index: posterior.predict(at)[i], x, [0, 1])
        np.testing.assert_allclose(actual[2 + index][:, :2], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kernel", KERNELS)
def test_conditioning_in_two_steps_equals_conditioning_in_one(kernel):
    model, data, theta, rng = create_model(kernel, OUTPUTS["given mean"])
    added_x, x = sample_points(rng, 2), sample_points(rng, 5)
    stepwise = model.condition(theta, data).condition(added_x, np.ones(2), 0.1)
    at_once = model.condition(theta, data + Observations.from_values(added_x, np.ones(2), 0.1))
    np.testing.assert_allclose(stepwise.predict(x), at_once.predict(x), rtol=1e-8)
