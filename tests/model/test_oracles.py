"""Compare SDK predictions with scikit-learn and with dense implementations of the GP formulas."""

import math

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, Matern

import asktell
from asktell import GP, Basis, Wave

SPACE = {"a": asktell.Float(-3, 7), "b": asktell.Float(1e-3, 10, log=True)}
LENGTHSCALE_BY_PARAMETER = {"a": 2.5, "b": 3.0}
LENGTHSCALES = np.array([2.5, 3.0])
SPECTRAL_COMPONENTS = [
    Wave(weight=0.7, frequency={"a": 0.2, "b": -0.1}),
    Wave(weight=0.3, frequency=0.05, lengthscale=4),
]
RNG = np.random.default_rng(0)
# The coordinates are a and log b.
TRAIN_X, TEST_X = (RNG.uniform([-3, math.log(1e-3)], [7, math.log(10)], (n, 2)) for n in (9, 6))
TEST_X[0] = TRAIN_X[0]
TRAIN_Y = 40 + 5 * RNG.standard_normal(9)


def spectral_mixture_kernel(u, v):
    tau = u[:, None] - v
    components = [(0.7, [0.2, -0.1], LENGTHSCALES), (0.3, [0.05, 0.05], np.full(2, 4.0))]
    return sum(
        weight
        * np.exp(-2 * np.pi**2 * tau**2 @ (2 * np.pi * lengthscale) ** -2.0)
        * np.cos(2 * np.pi * tau @ mu)
        for weight, mu, lengthscale in components
    )


KERNELS = {
    "matern12": Matern(LENGTHSCALES, nu=0.5),
    "matern32": Matern(LENGTHSCALES, nu=1.5),
    "matern52": Matern(LENGTHSCALES, nu=2.5),
    "squared_exponential": RBF(LENGTHSCALES),
    "spectral_mixture": spectral_mixture_kernel,
}


def decode_points(coordinates):
    return [{"a": a, "b": math.exp(log_b)} for a, log_b in coordinates]


def create_fixed_gp_study(client, name, kernel="matern52", **hyperparameters):
    components = SPECTRAL_COMPONENTS if kernel == "spectral_mixture" else None
    hyperparameters = {
        "mean": 38,
        "amplitude": 20,
        "lengthscale": LENGTHSCALE_BY_PARAMETER,
        "noise": 0.5,
    } | hyperparameters
    return client.study(
        name, space=SPACE, minimize="y", model=GP(kernel=kernel, waves=components, **hyperparameters), seed=0
    )


def predict_moments(study):
    return np.transpose(
        [(prediction.mean, prediction.sd) for prediction in study.predict(decode_points(TEST_X))]
    )


def compute_posterior_moments(prior_mean, prior_variance, cross_covariance, gram, residuals):
    weights = np.linalg.solve(gram, cross_covariance.T).T
    variance = prior_variance - (weights * cross_covariance).sum(axis=1)
    return prior_mean + weights @ residuals, np.sqrt(np.abs(variance))


@pytest.mark.filterwarnings("ignore:Predicted variances")
@pytest.mark.parametrize("noise", [0.5, 0])
@pytest.mark.parametrize("kernel", list(KERNELS)[:4])
def test_kernel_matches_scikit_learn(local, name, kernel, noise):
    study = create_fixed_gp_study(local, name, kernel, noise=noise)
    study.add_many(zip(decode_points(TRAIN_X), TRAIN_Y, strict=True))
    oracle = GaussianProcessRegressor(20 * KERNELS[kernel], alpha=noise**2, optimizer=None).fit(
        TRAIN_X, TRAIN_Y - 38
    )
    mean, sd = oracle.predict(TEST_X, return_std=True)
    np.testing.assert_allclose(predict_moments(study), [38 + mean, sd], atol=1e-6)


def test_known_noise_overrides_model_noise(local, name):
    study, known_noise = create_fixed_gp_study(local, name, "spectral_mixture"), [2.0, 0.0, 0.1] + [None] * 6
    for point, value, noise in zip(decode_points(TRAIN_X), TRAIN_Y, known_noise, strict=True):
        study.add(point, value, noise)
    gram = 20 * spectral_mixture_kernel(TRAIN_X, TRAIN_X) + np.diag(
        [0.25 if sd is None else sd**2 for sd in known_noise]
    )
    np.testing.assert_allclose(
        predict_moments(study),
        compute_posterior_moments(38, 20, 20 * spectral_mixture_kernel(TEST_X, TRAIN_X), gram, TRAIN_Y - 38),
        atol=1e-6,
    )


BASES = [
    (Basis("constant", mean=30, sd=5), lambda a, b: [a**0]),
    (Basis("linear", mean=[30, 1, -2], sd=[5, 0, 2]), lambda a, b: [a**0, a, b]),
    (Basis("quadratic", sd=3), lambda a, b: [a**0, a, b, a * a, a * b, b * b]),
    (Basis(["a", ["a", "a", "b"]], mean=[2, 0.1], sd=0.5), lambda a, b: [a, a * a * b]),
]


@pytest.mark.parametrize(("basis", "compute_features"), BASES)
def test_basis_coefficients_are_marginalized(local, name, basis, compute_features):
    study = create_fixed_gp_study(local, name, mean=basis)
    study.add_many(zip(decode_points(TRAIN_X), TRAIN_Y, strict=True))
    train_features = np.transpose(compute_features(*TRAIN_X.T))
    test_features = np.transpose(compute_features(*TEST_X.T))
    coefficient_mean = np.ones(train_features.shape[1]) * (basis.mean or 0)
    coefficient_variance = np.square(basis.sd)
    gram = (
        20 * KERNELS["matern52"](TRAIN_X)
        + train_features * coefficient_variance @ train_features.T
        + 0.25 * np.eye(9)
    )
    cross_covariance = (
        20 * KERNELS["matern52"](TEST_X, TRAIN_X) + test_features * coefficient_variance @ train_features.T
    )
    expected = compute_posterior_moments(
        test_features @ coefficient_mean,
        20 + (test_features**2 * coefficient_variance).sum(axis=1),
        cross_covariance,
        gram,
        TRAIN_Y - train_features @ coefficient_mean,
    )
    np.testing.assert_allclose(predict_moments(study), expected, atol=1e-6)


@pytest.mark.parametrize("mean", ["quadratic", [[], "a", ["a", "a"]]], ids=["named", "listed"])
def test_basis_without_prior_extrapolates_trend(local, name, mean):
    study = local.study(name, space={"a": asktell.Float(60, 120)}, maximize="y", model=GP(mean=mean), seed=0)
    study.add_many(({"a": a}, 1000 - (a - 100) ** 2) for a in range(60, 85, 2))
    assert study.predict([{"a": 120}])[0].mean == pytest.approx(600, abs=20)


@pytest.mark.parametrize("kernel", list(KERNELS)[1:])
def test_gradient_observation_matches_finite_difference_limit(local, name, kernel):
    study = create_fixed_gp_study(local, name, kernel, mean=Basis("linear", mean=[38, 1, -1], sd=0))
    step = 1e-4
    # Derivatives with respect to a and log b, by row of TRAIN_X.
    gradients = {0: {"a": 3.0, "b": -2.0}, 1: {"b": 4.0}, 2: {"a": -1.0}}
    for row, (point, value) in enumerate(zip(decode_points(TRAIN_X), TRAIN_Y, strict=True)):
        gradient = {
            parameter: derivative / (point["b"] if parameter == "b" else 1)
            for parameter, derivative in gradients.get(row, {}).items()
        }
        study.add(point, value, gradient=gradient)
    derivatives = [
        (row, "ab".index(parameter), derivative)
        for row, gradient in gradients.items()
        for parameter, derivative in gradient.items()
    ]
    offset_points = [TRAIN_X[row] + [[step], [-step]] * np.eye(2)[column] for row, column, _ in derivatives]
    x = np.vstack([TRAIN_X, *offset_points])
    observation_matrix = np.zeros((9 + len(derivatives), len(x)))
    observation_matrix[:9, :9] = np.eye(9)
    observation_matrix[9:, 9:] = np.kron(np.eye(len(derivatives)), [0.5 / step, -0.5 / step])
    noise_variances = [0.25] * 9 + [0] * len(derivatives)
    gram = 20 * observation_matrix @ KERNELS[kernel](x, x) @ observation_matrix.T + np.diag(noise_variances)
    observations = np.append(TRAIN_Y, [derivative for *_, derivative in derivatives])
    residuals = observations - observation_matrix @ (38 + x @ [1, -1])
    expected = compute_posterior_moments(
        38 + TEST_X @ [1, -1], 20, 20 * KERNELS[kernel](TEST_X, x) @ observation_matrix.T, gram, residuals
    )
    np.testing.assert_allclose(predict_moments(study), expected, atol=5e-3 if kernel == "matern32" else 1e-4)


def exponential_objective(a, b):
    return math.exp(0.8 * a + 0.3 * math.log(b))


def compute_exponential_gradient(a, b):
    exponential_term = exponential_objective(a, b)
    return {"a": 0.8 * exponential_term, "b": 0.3 * exponential_term / b}


def test_default_model_fits_gradients_under_log_scale_and_output_warp(local, name):
    study, train_points = local.study(name, space=SPACE, minimize="y", seed=0), decode_points(TRAIN_X)
    for point in train_points:
        study.add(point, exponential_objective(**point), gradient=compute_exponential_gradient(**point))
    for point, prediction in zip(train_points, study.predict(train_points, gradient=True), strict=True):
        assert prediction.gradient == pytest.approx(compute_exponential_gradient(**point), rel=0.1)
    predictions = study.predict(decode_points(TEST_X[1:]))
    asymmetries = [
        (prediction.high - prediction.median) / (prediction.median - prediction.low)
        for prediction in predictions
    ]
    assert max(asymmetries) > 1.02, "the intervals are symmetric, so no output warp was applied"


def test_predicted_gradient_matches_finite_difference_of_mean(local, name):
    study = local.study(name, space=SPACE, minimize="y", seed=0)
    study.add_many((point, exponential_objective(**point)) for point in decode_points(TRAIN_X))
    for point in decode_points(TEST_X[1:]):
        for parameter, derivative in study.predict([point], gradient=True)[0].gradient.items():
            step = 1e-5 * point[parameter]
            forward, backward = study.predict(
                point | {parameter: point[parameter] + h} for h in (step, -step)
            )
            assert derivative == pytest.approx((forward.mean - backward.mean) / (2 * step), rel=1e-3)


def test_sample_paths_match_posterior_mean_and_covariance(local, name):
    study, test_x = create_fixed_gp_study(local, name), np.vstack([TEST_X, TEST_X[-1] + 0.3, TEST_X[-1]])
    study.add_many(zip(decode_points(TRAIN_X), TRAIN_Y, strict=True))
    oracle = GaussianProcessRegressor(20 * KERNELS["matern52"], alpha=0.25, optimizer=None).fit(
        TRAIN_X, TRAIN_Y - 38
    )
    mean, covariance = oracle.predict(test_x, return_cov=True)
    paths, sd = np.array(study.sample(decode_points(test_x), 10_000)), np.sqrt(covariance.diagonal())
    np.testing.assert_allclose((paths.mean(axis=0) - 38 - mean) / sd, 0, atol=0.06)
    np.testing.assert_allclose((np.cov(paths.T) - covariance) / np.outer(sd, sd), 0, atol=0.08)


@pytest.mark.parametrize("has_gradients", [False, True])
def test_check_matches_explicit_leave_one_out(local, name, has_gradients):
    studies = create_fixed_gp_study(local, name), create_fixed_gp_study(local, f"{name}-held-out")
    for row, (point, value) in enumerate(zip(decode_points(TRAIN_X), TRAIN_Y, strict=True)):
        for study in studies[: 1 if row == 3 else 2]:
            study.add(point, value, gradient={"a": 1.0} if has_gradients else None)
    prediction, (expected,) = studies[0].check().trials[3], studies[1].predict(decode_points(TRAIN_X[3:4]))
    half_width = 1.644854 * math.hypot(expected.sd, 0.5)
    assert (prediction.id, prediction.observed) == (4, TRAIN_Y[3])
    assert (prediction.low, prediction.predicted, prediction.high) == pytest.approx(
        expected.mean + np.array([-half_width, 0, half_width])
    )
