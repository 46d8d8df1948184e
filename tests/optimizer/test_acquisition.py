"""Each acquisition against an oracle, and its maximization against a dense grid."""

import itertools

import moocore
import numpy as np
import pytest
from scipy import integrate, stats

from asktell_server.gp.classification import fit_classifier, get_label_noise
from asktell_server.optimizer.acquisition.base import SoftFloor, Sum
from asktell_server.optimizer.acquisition.feasibility import (
    OutcomeConstraint,
    build_success_probability,
    compute_log_probability,
)
from asktell_server.optimizer.acquisition.hypervolume import LogEHVI
from asktell_server.optimizer.acquisition.improvement import build_augmented_ei, build_ei, compute_log_ei
from asktell_server.optimizer.acquisition.knowledge_gradient import KnowledgeGradient
from asktell_server.optimizer.acquisition.pareto import decompose_nondominated_region, is_nondominated
from asktell_server.optimizer.acquisition.penalties import FeasibilityPenalty, LocalPenalty, QuarticPenalty
from asktell_server.optimizer.acquisition.prior_weighting import LogPriorWeight
from asktell_server.optimizer.policies import bayesian
from tests.gp.datasets import (
    NO_WARPS,
    compute_finite_differences,
    create_metric,
    fit_values,
    predict_median,
    sample_cube,
)
from tests.optimizer.driver import Driver, create_cube

BOUNDS = [(-np.inf, 0.3), (0.3, np.inf), (-0.2, 0.3)]


def fit_sinusoid(seed, is_warped=False, **config):
    rng = np.random.default_rng(seed)
    x = rng.random((8, 2))
    y = np.sin(x @ rng.normal(0, 4, 2))
    return fit_values(x, -np.exp(3 * y)) if is_warped else fit_values(x, y, **NO_WARPS, **config)


def build_ehvi(models, front):
    return LogEHVI(models, front, front.min(axis=0) - 0.5, np.ones(len(models)))


def test_ei_agrees_with_monte_carlo():
    posterior, x = fit_sinusoid(0).posterior, sample_cube(20)
    mean, variance = posterior.predict(x)
    samples = mean + np.sqrt(variance) * np.random.default_rng(0).standard_normal((200_000, 20))
    expected = np.maximum(samples - 2, 0).mean(axis=0)
    assert np.exp(build_ei(posterior, 2).evaluate(x)) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("t", [5.0, 40.0, 999.0, 1001.0, 1e5])
def test_log_ei_is_exact_where_ei_underflows(t):
    tail = integrate.quad(lambda v: v * np.exp(-v - v * v / (2 * t * t)), 0, 60)[0] / t**2
    value = compute_log_ei(t, np.zeros(1), np.ones(1))[0]
    assert value - stats.norm.logpdf(t) == pytest.approx(np.log(tail), abs=1e-5)


@pytest.mark.parametrize("bounds", BOUNDS)
def test_interval_probability_agrees_with_scipy(bounds):
    mean = np.linspace(-3, 3, 13)
    expected = np.diff(stats.norm.cdf(bounds, mean[:, None], 0.7))[:, 0]
    assert np.exp(compute_log_probability(*bounds, mean, np.full(13, 0.7))[0]) == pytest.approx(expected)


@pytest.mark.parametrize(("objective_count", "is_warped"), [(2, False), (2, True), (4, False)])
def test_ehvi_agrees_with_monte_carlo(objective_count, is_warped):
    models, x = [fit_sinusoid(seed, is_warped) for seed in range(objective_count)], sample_cube(40, seed=1)
    y = np.column_stack([predict_median(model, x[:6]) for model in models])
    front = y[is_nondominated(y)]
    values = build_ehvi(models, front).evaluate(x)
    samples = stats.norm.ppf(stats.qmc.Sobol(objective_count, seed=0).random(2048))
    for column, model in enumerate(models):
        mean, variance = model.posterior.predict(x[[values.argmax()]])
        samples[:, column] = model.transform.inverse(mean + np.sqrt(variance) * samples[:, column])
    volume = moocore.Hypervolume(ref=front.min(axis=0) - 0.5, maximise=True)
    expected = np.mean([volume(np.vstack([front, sample])) for sample in samples]) - volume(front)
    assert np.exp(values.max()) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("objective_count", range(2, 7))
def test_boxes_and_dominated_volume_fill_the_cube(objective_count):
    y, reference = sample_cube(12, objective_count).round(1) * 0.9 + 0.05, np.zeros(objective_count)
    low, high = decompose_nondominated_region(y[is_nondominated(y)], reference)
    volume = (np.minimum(high, 1) - low).prod(axis=1).sum()
    assert volume + moocore.hypervolume(y, ref=reference, maximise=True) == pytest.approx(1)


def test_knowledge_gradient_agrees_with_monte_carlo():
    posterior = fit_sinusoid(1, log_noise=-2.0, log_noise_sd=0.1).posterior
    alternatives, x = np.split(sample_cube(46, seed=3), [40])
    samples = stats.norm.ppf((np.arange(40_000)[:, None] + 0.5) / 40_000)
    for point, actual in zip(
        x[:, None], np.exp(KnowledgeGradient(posterior, alternatives).evaluate(x)), strict=True
    ):
        candidates, (mean, variance) = np.vstack([alternatives, point]), posterior.predict(point)
        means, noise = posterior.predict_mean(candidates), posterior.noise_variance
        # The mean is linear in the result, so one update gives the change for every result.
        change = (
            posterior.condition(point, mean + np.sqrt(variance + noise), noise).predict_mean(candidates)
            - means
        )
        expected = (means + samples * change).max(axis=1).mean() - means.max()
        assert actual == pytest.approx(expected, rel=0.03, abs=1e-3)


def test_gradients_agree_with_finite_differences():
    model, x, metric = fit_sinusoid(0, log_noise=-3.0), sample_cube(12, seed=2), create_metric(2)
    posterior, data = model.posterior, model.posterior.data
    terms = [OutcomeConstraint(posterior, *bounds, 1.3).build_acquisition() for bounds in BOUNDS]
    terms += [
        build_ei(posterior, 1.0),
        build_augmented_ei(posterior, 1.0, 1.3),
        build_success_probability(fit_classifier(metric, data.x, data.z > 1, None).posterior, 2.0),
        build_ehvi([model, fit_sinusoid(1, True)], np.array([[0.0, -0.2], [0.5, -1.0], [0.9, -4.0]])),
        KnowledgeGradient(posterior, sample_cube(40, seed=3)),
        LocalPenalty(metric, data.x, 0.3),
        QuarticPenalty(np.full(2, 0.5), np.array([2.0, 5.0]), 10.0, np.array([0.2, -0.2])),
        FeasibilityPenalty(terms[1], -0.1),
        SoftFloor(build_ei(posterior, 5.0), -8.0),
        LogPriorWeight(np.array([0.2, np.nan]), metric.is_categorical, 0.15, 3.0),
    ]
    for acquisition in (*terms, Sum(terms)):
        values, gradients = acquisition.evaluate_with_gradients(x)
        assert values == pytest.approx(acquisition.evaluate(x))
        assert gradients == pytest.approx(
            compute_finite_differences(acquisition.evaluate, x), rel=1e-3, abs=1e-3
        )


def test_classifier_distinguishes_a_boundary_from_label_noise():
    rng = np.random.default_rng(0)
    x, points = rng.random((80, 2)), rng.random((500, 2))

    def predict_probability(labels):
        model = fit_classifier(create_metric(2), x, labels, None)
        mean, variance = model.posterior.predict(points)
        return (1 - get_label_noise(model)) * stats.norm.cdf(mean / np.sqrt(1 + variance))

    assert np.abs(predict_probability(x.sum(axis=1) < 1.2) - (points.sum(axis=1) < 1.2)).mean() < 0.1
    assert np.abs(predict_probability(rng.random(80) < 0.7) - 0.7).mean() < 0.15


def test_warm_started_classifier_finds_the_relevant_parameter():
    x, metric, warm_start = sample_cube(60, 3), create_metric(3), None
    for count in range(3, 61):
        model = fit_classifier(metric, x[:count], x[:count, 0] < 0.6, warm_start)
        warm_start = model.warm_start
    lengthscales, cold_start_model = (
        model.posterior.prior.kernel.lengthscales,
        fit_classifier(metric, x, x[:, 0] < 0.6, None),
    )
    assert 2 * lengthscales[0] < lengthscales[1:].min()
    assert cold_start_model.posterior.prior.kernel.lengthscales == pytest.approx(lengthscales, rel=0.2)


@pytest.mark.parametrize(("dimension", "grid_size"), [(1, 4001), (2, 151)])
@pytest.mark.parametrize("policy", ["ei", "global_ei"])
@pytest.mark.parametrize("seed", range(3))
def test_suggestion_reaches_the_maximum_on_a_dense_grid(dimension, grid_size, policy, seed, monkeypatch):
    frequencies = np.random.default_rng(seed).normal(0, 6, (3, dimension))
    grid = np.array(list(itertools.product(np.linspace(0, 1, grid_size), repeat=dimension)))
    maximize, optimality_gaps = bayesian.maximize_acquisition, []

    def compare_with_grid(acquisition, space, *arguments):
        ranked = maximize(acquisition, space, *arguments)
        optimality_gaps.append(acquisition.evaluate(space.project(grid)).max() - ranked.values[0])
        return ranked

    monkeypatch.setattr(bayesian, "maximize_acquisition", compare_with_grid)
    study = Driver(create_cube(dimension), policy=policy, seed=seed)
    study.run(lambda **params: float(np.sin(frequencies @ list(params.values()) + seed).sum()), 14)
    assert len(optimality_gaps) >= 7
    assert max(optimality_gaps) < -np.log(0.99)
