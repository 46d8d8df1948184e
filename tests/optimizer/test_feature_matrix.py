"""Each mechanism of the optimizer works with each kind of model and data."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import stats

from asktell import GP, Choice, Float
from tests.gp.datasets import compute_finite_differences, predict_median, sample_cube
from tests.optimizer.driver import Driver, create_cube


@dataclass
class Variant:
    settings: dict = field(default_factory=dict)
    noise: float | None = None
    has_gradients: bool = False

    def create_study(self, dimension, **settings):
        return Driver(create_cube(dimension), **self.settings, **settings)

    def measure(self, objective, params, error=0.0):
        x = np.array(list(params.values()))
        values = {"y": objective(x) + error} | {
            name: 2 * objective(x) for name in self.settings.get("outcomes", ())
        }
        gradient = dict(zip(params, compute_finite_differences(objective, x), strict=True))
        return {"value": values, "noise": self.noise, "gradient": gradient if self.has_gradients else None}

    def add_results(self, study, objective, points, error=0.0):
        for point in points.tolist():
            params = dict(zip(study.definition.space, point, strict=True))
            study.add(params, **self.measure(objective, params, error))

    def run_trials(self, study, objective, count):
        for _ in range(count):
            (trial,) = study.ask()
            study.tell(trial, **self.measure(objective, trial.params))


VARIANTS = {
    "default": Variant(),
    "known noise": Variant(noise=1e-5),
    "gradients": Variant(has_gradients=True),
    "kernel": Variant({"model": GP(kernel="matern32")}),
    "joint outcomes": Variant({"model": GP(joint=True), "outcomes": ["proxy"]}),
}


@pytest.fixture(params=VARIANTS)
def variant(request):
    return VARIANTS[request.param]


def smooth(x):
    return ((x - 0.4) ** 2).sum(axis=-1) + 0.1 * np.sin(4 * x[..., 0])


def compute_search_error(study, objective, points):
    return np.sqrt(np.mean((predict_median(study.fit_search_model(), points) + objective(points)) ** 2))


def compute_prediction_error(study, objective, points):
    params = [dict(zip(study.definition.space, point, strict=True)) for point in points.tolist()]
    means = study.optimizer.get_queries().predict(params, "y", 0.9, False, False)["mean"]
    return np.sqrt(np.mean((means - objective(points)) ** 2))


@pytest.mark.parametrize(("dimension", "count"), [(3, 40), (6, 60)])
def test_outlier_affects_neither_asks_nor_predictions(variant, dimension, count):
    study, (x, points) = (
        variant.create_study(dimension),
        np.split(sample_cube(count + 100, dimension), [count]),
    )
    spread = smooth(x).std()
    variant.add_results(study, smooth, x[:1], error=8 * spread)
    variant.add_results(study, smooth, x[1:])
    assert study.optimizer.get_queries().recommend({"y": 1}, {}, 0.9).blunders == [1]
    assert compute_search_error(study, smooth, points) < 0.3 * spread
    assert compute_prediction_error(study, smooth, points) < 0.5 * spread


def test_related_study_reduces_the_error_of_the_surrogate(variant):
    def objective(x):
        return np.sin(9 * x[..., 0] * x[..., 1])

    source_x, x, points = np.split(sample_cube(230), [120, 130])
    related = [({"x0": a, "x1": b}, 5 * objective(np.array([a, b])) + 3) for a, b in source_x.tolist()]
    studies = variant.create_study(2), variant.create_study(2, related=related)
    for study in studies:
        variant.add_results(study, objective, x)
    plain_error, transfer_error = (compute_search_error(study, objective, points) for study in studies)
    assert transfer_error < 0.3 * plain_error


def test_long_study_uses_all_results_for_predictions_and_still_improves(variant):
    study, (x, points) = variant.create_study(3), np.split(sample_cube(1150, 3), [1100])
    variant.add_results(study, smooth, x)
    assert len(study.optimizer.get_queries().get_model("y").local_gp.data.z) == 1100
    assert compute_prediction_error(study, smooth, points[:10]) < 0.01 * smooth(x).std()
    variant.run_trials(study, smooth, 3)
    assert study.best_value < smooth(x).min()


def test_restart_leaves_a_local_optimum_reproducibly(variant):
    def objective(x):
        return min(((x - 0.3) ** 2).sum(), 4 * ((x - 0.8) ** 2).sum() - 0.1)

    study, rng = variant.create_study(2), np.random.default_rng(0)
    variant.add_results(
        study, objective, np.vstack([0.5 * rng.random((20, 2)), 0.3 + 1e-4 * rng.random((26, 2))])
    )
    for number in range(30):
        if number in (2, 9):
            proposal = study.optimizer.suggest([{}], study.ask_count, study.state)
            study.restart()
            assert study.optimizer.suggest([{}], study.ask_count, study.state) == proposal
        variant.run_trials(study, objective, 1)
    assert "restart" in study.sources
    assert study.best_value < -0.05


def test_suggestions_are_the_same_after_process_restarts(variant):
    uninterrupted, interrupted = variant.create_study(3), variant.create_study(3)
    variant.run_trials(uninterrupted, smooth, 18)
    for _ in range(6):
        variant.run_trials(interrupted, smooth, 3)
        interrupted.restart()
    assert interrupted.points == uninterrupted.points


LABELS = list("abcdefgh")
OFFSETS = dict(zip(LABELS, [0.0, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2], strict=True))


def evaluate_mixed(label, x):
    return OFFSETS[label] + (x - 0.3) ** 2


@pytest.mark.parametrize("count", [30, 1100])
def test_predictions_do_not_depend_on_the_order_of_labels(count):
    points, predictions = (
        [{"label": LABELS[i % 8], "x": x} for i, x in enumerate(sample_cube(count + 8)[:, 0])],
        [],
    )
    for labels in (LABELS, list("dhbfagce")):
        study = Driver({"label": Choice(labels), "x": Float(0, 1)})
        for params in points[8:]:
            study.add(params, evaluate_mixed(**params))
        predictions.append(study.optimizer.get_queries().predict(points[:8], "y", 0.9, False, False))
    assert predictions[0] == predictions[1]


def test_suggestions_do_not_depend_statistically_on_the_order_of_labels():
    def list_mean_results(labels):
        space = {"label": Choice(labels), "x": Float(0, 1)}
        studies = (Driver(space, seed=seed).run(evaluate_mixed, 8) for seed in range(40))
        return [np.mean([trial.values["y"] for trial in study.trials]) for study in studies]

    samples = map(list_mean_results, (LABELS, LABELS[::-1], list("dhbfagce")))
    assert stats.kruskal(*samples).pvalue > 0.01
