"""Models, policies and convergence in running studies."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import asktell
from asktell import GP, Basis, Choice, Float, InvalidArgument, StudyFinished, Wave
from asktell.domain.definition import Definition
from asktell.domain.model_config import KERNELS
from asktell.domain.records import Observation
from asktell_server.optimizer.optimizer import Optimizer

UNIT_SQUARE = {"a": Float(0, 1), "b": Float(0, 1)}
MIXED_SPACE = {
    "a": Float(1e-3, 1, log=True),
    "n": asktell.Int(1, 9),
    "c": Choice(["x", "y"]),
    "o": asktell.Ordinal([1, 5, 50], when={"c": ["y"]}),
}
STUDY_FILE_TEXT = """
name = "tides"
maximize = "y"
policy = "thompson"
convergence = { gain = 0.1 }
space.a = { type = "float", low = 0, high = 1 }
space.b = { type = "float", low = 0, high = 1 }

[model]
kernel = "spectral_mixture"
mean = { terms = [[], "a", ["a", "b"]], mean = [1, 0, 2], sd = 3 }
lengthscale = { b = 2 }
noise = 0
waves = [{ weight = 0.25, frequency = { a = 0 } }, { weight = 0.75, frequency = 2, lengthscale = 1 }]
"""


def quadratic(a, b):
    return (a - 0.3) ** 2 + (b - 0.7) ** 2


def test_study_file_model_equals_sdk_model(cli):
    Path("tides.toml").write_text(STUDY_FILE_TEXT)
    cli("create", "tides.toml")
    components = [Wave(weight=0.25, frequency={"a": 0}), Wave(weight=0.75, frequency=2, lengthscale=1)]
    basis = Basis([[], "a", ["a", "b"]], mean=[1, 0, 2], sd=3)
    model = GP(kernel="spectral_mixture", mean=basis, lengthscale={"b": 2}, noise=0, waves=components)
    with asktell.connect("asktell.db") as client:
        assert client.study("tides", model=model).definition.model == model.validate()
        with pytest.raises(asktell.Conflict, match="model"):
            client.study("tides", model=GP(kernel="spectral_mixture"))


SPECTRAL = {"kernel": "spectral_mixture"}
INVALID_SETTINGS = {
    "model.kernel: unknown kernel 'matern'": {"model": GP(kernel="matern")},
    "model.noise": {"model": GP(noise=-1)},
    "model.amplitude": {"model": GP(amplitude=0)},
    "model.lengthscale: unknown parameter": {"model": GP(lengthscale={"z": 1})},
    "model.mean: unknown basis 'cubic'": {"model": GP(mean="cubic")},
    "model.mean.terms: 'c' is a choice": {"model": GP(mean=Basis([["a", "c"]]))},
    "model.mean.sd: expected a number for each of 3 terms": {"model": GP(mean=Basis("linear", sd=[1, 2]))},
    "model.waves: only the kernel 'spectral_mixture'": {"model": GP(waves=2)},
    "model.waves: give no weights": {"model": GP(**SPECTRAL, waves=[Wave(weight=0.5), Wave()])},
    "frequency: 'c' is a choice": {"model": GP(**SPECTRAL, waves=[Wave(frequency={"c": 1})])},
    "model.joint: takes at most": {"model": GP(joint=True), "outcomes": [f"o{i}" for i in range(20)]},
    "policy: 'thompson' needs a study with one objective": {"policy": "thompson", "minimize": "z"},
}


@pytest.mark.parametrize("message", INVALID_SETTINGS)
def test_invalid_model_error_names_field(local, name, message):
    with pytest.raises(InvalidArgument, match=message):
        local.study(name, space=MIXED_SPACE, maximize="y", **INVALID_SETTINGS[message])
    assert name not in [study.name for study in local.studies()]


@pytest.mark.parametrize(
    ("kernel", "gradient", "message"),
    [("matern12", {"a": 1}, "'matern12' has no derivative"), (None, {"c": 1}, "gradient.c: a choice")],
)
def test_undefined_gradient_is_rejected_without_storing_result(remote, name, kernel, gradient, message):
    study = remote.study(name, space=MIXED_SPACE, maximize="y", model=GP(kernel=kernel))
    trial = study.ask()
    with pytest.raises(InvalidArgument, match=message):
        trial.tell(1.0, gradient=gradient)
    assert (study.trial(trial.id).state, trial.revisions()) == ("running", [])


def test_study_with_gradients_rejects_nondifferentiable_kernel(local, name):
    study = local.study(name, space=UNIT_SQUARE, maximize="y")
    study.add({"a": 0, "b": 0}, 1, gradient={"a": 1})
    with pytest.raises(InvalidArgument, match="'matern12' has no derivative"):
        study.update(model=GP(kernel="matern12"))
    assert study.definition.model == GP()


def sample_optional(*values):
    return st.sampled_from([None, *values])


@settings(max_examples=30)
@given(
    model=st.builds(
        GP,
        kernel=sample_optional(*KERNELS),
        mean=sample_optional(0.0, "quadratic", Basis([["a", "n"]], mean=1, sd=2)),
        amplitude=sample_optional(1e-6, 4.0),
        lengthscale=sample_optional(1e-3, 1e3, {"n": 2.0}),
        noise=sample_optional(0.0, 0.3),
        joint=st.booleans(),
    ),
    policy=st.sampled_from(["ei", "knowledge_gradient", "thompson"]),
    scale=st.sampled_from([1e-9, 1.0, 1e9]),
    noise=sample_optional(0.0, 0.1),
    has_gradients=st.booleans(),
)
def test_model_and_policy_combinations_suggest_without_fallback(model, policy, scale, noise, has_gradients):
    definition = Definition.create(
        space=MIXED_SPACE, minimize="y", outcomes="z", constraints="z <= 7", model=model, policy=policy
    )
    optimizer = Optimizer(definition)
    observed_points = [{"a": 0.02 * n * n / 2, "n": n, "c": "x"} for n in (1, 1, 2, 4, 5, 7, 8, 9)]
    optimizer.history.observe(
        Observation(
            id=trial_id,
            state="completed",
            params=params,
            values={"y": scale * math.sin(params["n"] + trial_id / 100)}
            | ({"z": params["n"]} if trial_id % 2 else {}),
            noise={} if noise is None else {"y": scale * noise},
            gradient={"n": scale * math.cos(params["n"])} if has_gradients else {},
        )
        for trial_id, params in enumerate(observed_points, 1)
    )
    (point,) = optimizer.suggest([{}], 0, b"").points
    assert point.source.removeprefix("local_").removeprefix("line_") == policy
    assert definition.can_suggest(point.params)
    assert np.isfinite(
        list(optimizer.get_queries().predict(observed_points, "y", 0.9, True, False).values())
    ).all()


@pytest.mark.parametrize("policy", ["knowledge_gradient", "thompson"])
def test_policy_finds_constrained_optimum(local, name, policy):
    constraint_settings = {"outcomes": "cost", "constraints": "cost <= 0.5"}
    study = local.study(
        name, space=UNIT_SQUARE, minimize="y", policy=policy, budget=20, seed=0, **constraint_settings
    )
    for trial in study:
        trial.tell({"y": quadratic(**trial.params), "cost": trial.params["b"]})
    assert study.trials()[-1].source == policy
    assert study.recommend().params == pytest.approx({"a": 0.3, "b": 0.5}, abs=0.05)


@pytest.mark.parametrize("policy", ["knowledge_gradient", "thompson"])
def test_policy_avoids_pending_points(local, name, policy):
    model = GP(mean=0, amplitude=1, lengthscale=0.3, noise=0)
    study = local.study(name, space=UNIT_SQUARE, maximize="y", model=model, policy=policy, seed=0)
    study.add({"a": 0.5, "b": 0.5}, 1)
    pending_points = [list(study.ask().params.values()) for _ in range(5)]
    assert min(itertools.starmap(math.dist, itertools.combinations(pending_points, 2))) > 0.05


def test_result_with_large_known_noise_is_downweighted(local, name):
    study = local.study(name, space={"a": Float(0, 1)}, maximize="y", seed=0)
    study.add_many(({"a": a}, math.sin(3 * a)) for a in np.linspace(0, 1, 8))
    study.add({"a": 0.2}, 50, noise=100)
    study.add({"a": 0.8}, -50, noise=100)
    predictions = study.predict([{"a": 0.2}, {"a": 0.8}])
    assert [prediction.mean for prediction in predictions] == pytest.approx(
        [math.sin(0.6), math.sin(2.4)], abs=0.05
    )
    assert study.recommend().params["a"] == pytest.approx(math.pi / 6, abs=0.05)


def test_joint_model_predicts_sparse_objective_from_correlated_outcome(local, name):
    study = local.study(
        name, space={"a": Float(0, 1)}, maximize="y", outcomes="proxy", model=GP(joint=True), seed=0
    )
    for a in np.linspace(0, 1, 25):
        study.add({"a": a}, {"proxy": math.sin(9 * a)} | ({"y": 5 - 2 * math.sin(9 * a)} if a < 0.45 else {}))
    assert study.predict([{"a": 0.87}])[0].mean == pytest.approx(3, abs=0.3)
    assert study.ask().params["a"] == pytest.approx(math.pi / 6, abs=0.05)


def test_converged_study_reports_reason_and_can_be_extended(local, name):
    criterion = asktell.Convergence(gain=0.01)
    study = local.study(name, space=UNIT_SQUARE, minimize="y", budget=60, convergence=criterion, seed=0)
    for trial in study:
        trial.tell(quadratic(**trial.params))
    assert study.status().spent < 40
    assert study.best().value < 0.01
    assert "converged" in study.status().finished
    assert study.advice().stop
    with pytest.raises(StudyFinished, match=r"beats the best trial by 0\.01"):
        study.ask()
    study.update(convergence=None)
    assert (study.status().finished, study.ask().state) == ("", "running")


def test_study_with_unexplored_region_does_not_converge(local, name):
    model = GP(kernel="squared_exponential", mean=0, amplitude=1, lengthscale=0.1, noise=0)
    criterion = asktell.Convergence(gain=0.1)
    study = local.study(
        name, space={"a": Float(0, 1)}, maximize="y", model=model, convergence=criterion, seed=0
    )
    study.add_many(({"a": a}, math.sin(10 * a)) for a in np.linspace(0, 0.5, 20))
    assert not study.advice().stop
    assert study.ask().params["a"] > 0.5


def test_gradients_locate_optimum_with_fewer_trials_than_quadratic_coefficients(local, name):
    center = dict(zip("abcdef", (0.2, 0.9, 0.4, 0.7, 0.1, 0.6), strict=True))
    study = local.study(name, space=dict.fromkeys(center, Float(0, 1)), minimize="y", budget=12, seed=0)
    for trial in study:
        offsets = {key: value - center[key] for key, value in trial.params.items()}
        trial.tell(
            sum(offset**2 for offset in offsets.values()),
            gradient={key: 2 * offset for key, offset in offsets.items()},
        )
    assert study.best().value < 1e-4
