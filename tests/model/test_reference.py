"""Reference values for D = {(0, 0), (1, 1)} on [−2, 2], from scikit-learn and a grid of 400,001 points."""

import pytest

import asktell

# (lengthscale, noise): (μ, σ) at x = −2, 0.5, 1 and 2; (maximizers, maximum) of EI; (maximizer, maximum) of μ
REFERENCE_VALUES = {
    (1, 0.1): (
        [(-0.108652, 0.987037), (0.545920, 0.190929), (0.984514, 0.099223), (0.813392, 0.744731)],
        ([1.7916], 0.227769),
        (1.3468, 1.082703),
    ),
    (1, 0): (
        [(-0.112282, 0.986770), (0.549318, 0.174518), (1, 0), (0.829661, 0.739305)],
        ([1.7964], 0.225794),
        (1.3500, 1.102242),
    ),
    (0.1, 0.1): (
        [(0, 1), (0.000004, 1), (0.990099, 0.099504), (0, 1)],
        ([1 - 0.0884, 1 + 0.0884], 0.162122),
        (1, 0.990099),
    ),
}


@pytest.mark.parametrize("sign", [1, -1], ids=["maximize", "minimize"])
@pytest.mark.parametrize(("lengthscale", "noise"), REFERENCE_VALUES)
def test_grpc_results_match_reference_values(remote, name, lengthscale, noise, sign):
    reference = REFERENCE_VALUES[lengthscale, noise]
    expected_moments, (ei_maximizers, max_ei), (mean_maximizer, max_mean) = reference
    model = asktell.GP(
        kernel="squared_exponential", mean=0, amplitude=1, lengthscale=lengthscale, noise=noise
    )
    objective = {"maximize" if sign > 0 else "minimize": "y"}
    study = remote.study(name, space={"x": asktell.Float(-2, 2)}, model=model, seed=1, **objective)
    study.add_many([({"x": 0}, 0), ({"x": 1}, sign)])

    for prediction, (mean, sd) in zip(
        study.predict({"x": x} for x in (-2, 0.5, 1, 2)), expected_moments, strict=True
    ):
        assert (prediction.mean, prediction.sd) == pytest.approx((sign * mean, sd), abs=1e-6)
    trial, recommendation = study.ask(), study.recommend()
    assert trial.source == "ei"
    assert min(abs(trial.params["x"] - maximizer) for maximizer in ei_maximizers) < 1e-3
    assert study.predict([trial.params], improvement=True)[0].improvement == pytest.approx(max_ei, abs=1e-6)
    assert recommendation.params["x"] == pytest.approx(mean_maximizer, abs=1e-3)
    assert recommendation.mean == pytest.approx(sign * max_mean, abs=1e-6)


@pytest.mark.parametrize("policy", ["ei", "knowledge_gradient", "thompson"])
def test_fully_specified_model_uses_prior_without_results(local, name, policy):
    model = asktell.GP(mean=3, amplitude=4, lengthscale=1, noise=0)
    study = local.study(
        name, space={"x": asktell.Float(-2, 2)}, maximize="y", model=model, policy=policy, seed=0
    )
    (prior,) = study.predict([{"x": 1}])
    assert (prior.mean, prior.sd, prior.high) == pytest.approx((3, 2, 3 + 2 * 1.644854))
    assert study.recommend().mean == pytest.approx(3)
    assert 0.5 < study.chance_to_beat(3) < 1
    assert [trial.source for trial in study.ask_batch(3)] == [policy] * 3
