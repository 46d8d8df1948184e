"""Transfer learning from several related studies."""

import numpy as np
import pytest

import asktell
from asktell import Censored, Choice, Float, Int, limits
from asktell.domain.definition import Definition
from asktell.serialization import pb
from asktell.serialization.definitions import read_settings
from asktell_server.optimizer.surrogates.transfer import fit_sources
from tests.optimizer.driver import Driver

SQUARE = {"a": Float(0, 1), "b": Float(0, 1)}


def evaluate_waves(a, b):
    return float(np.sin(5 * a) * np.cos(4 * b) + a)


def sample_results(objective, count=40, seed=0):
    points = np.random.default_rng(seed).random((count, 2)).tolist()
    return [({"a": a, "b": b}, objective(a, b)) for a, b in points]


def create_source(client, name, results, space=SQUARE, **settings):
    study = client.study(name, space=space, **settings or {"maximize": "y"})
    study.add_many(results)
    return study


def test_related_study_chooses_the_whole_first_batch(local, name):
    space = {"ligand": Choice(list("ABCDEFGH")), "base": Choice(list("PQRS")), "temperature": Float(60, 120)}
    source = local.study(f"{name} source", space=space, maximize="y", policy="random", seed=0)
    for trial in source.ask_batch(80):
        trial.tell(60 * (trial.params["ligand"] in "CF") + trial.params["temperature"] / 10)
    trials = local.study(name, space=space, maximize="y", related=source, seed=0).ask_batch(24)
    assert {trial.source for trial in trials} == {"related"}
    assert sum(trial.params["ligand"] in "CF" for trial in trials) >= 20
    assert len({(trial.params["ligand"], trial.params["base"]) for trial in trials}) >= 6


def test_weights_distinguish_similar_unrelated_and_opposite_studies(client, name):
    results = sample_results(lambda a, b: 1e6 * evaluate_waves(a, b) - 5)
    related = {
        "similar": create_source(client, f"{name} source", results),
        "unrelated": sample_results(lambda a, b: float(np.sin(11 * b)), seed=1),
        "opposite": sample_results(lambda a, b: -float(np.cos(9 * a)), seed=2),
        "constant": sample_results(lambda a, b: 1.0),
    }
    study = client.study(name, space=SQUARE, maximize="y", related=related, seed=0)
    assert study.related_weights() == pytest.approx(dict.fromkeys(related, 1 / 3) | {"constant": 0})
    study.add_many(sample_results(lambda a, b: evaluate_waves(a, b) + 0.5 * float(np.cos(9 * a)), 25, seed=3))
    weights = client.study(name).related_weights()
    assert weights["similar"] > 0.5 and weights["opposite"] < -0.3 and abs(weights["unrelated"]) < 0.15
    assert list(weights.values()) == sorted(weights.values(), reverse=True)


def test_second_single_ask_is_the_center(local, name):
    study = local.study(name, space=SQUARE, maximize="y", related=sample_results(evaluate_waves))
    (first := study.ask()).tell(0.0)
    assert first.source == "related" and study.ask().params == {"a": 0.5, "b": 0.5}


def test_spaces_may_differ_in_bounds_labels_and_parameters():
    rng = np.random.default_rng(0)
    wider = [
        ({"a": a, "label": label, "extra": extra}, -((a - 0.7) ** 2) + {"good": 1, "gone": 2}.get(label, 0))
        for label in ("good", "poor", "gone")
        for a, extra in rng.uniform(-1, 2, (12, 2)).tolist()
    ]
    partial = [({"b": b}, -1e3 * (b - 0.2) ** 2) for b in np.linspace(0, 1, 9).tolist()]
    space = SQUARE | {"label": Choice(["new", "poor", "good"])}
    driver = Driver(space, maximize="y", related={"wider": wider, "partial": partial})
    trials = driver.ask(6)
    assert all(driver.definition.can_suggest(trial.params) for trial in trials)
    assert trials[1].params["label"] == "good" and trials[1].params["b"] == pytest.approx(0.2, abs=0.2)

    sources, x = (
        fit_sources(driver.optimizer.history, driver.optimizer.config),
        rng.random((5, 3)) * [1, 1, 0],
    )
    step, weights = np.array([0, 1e-6, 0]), np.array([0.3, 0.7])
    slopes = (sources.compute_features(x + step) - sources.compute_features(x - step)) / 2e-6
    assert not slopes[:, 0].any()
    np.testing.assert_allclose(sources.differentiate(x, weights)[:, 1], slopes @ weights, rtol=1e-3)


def test_outcome_is_matched_by_name_and_direction(local, name):
    results = [({"a": a, "b": 0.5}, {"loss": a, "purity": 10 * a}) for a in (0.25, 0.75)]
    source = create_source(local, f"{name} source", results, minimize="loss", outcomes="purity")
    cases = [
        ({"minimize": "cost"}, 1),
        ({"maximize": "score"}, -1),
        ({"maximize": "purity"}, 10),
        ({"maximize": "loss"}, 1),
        ({"match": {"purity": 5}}, 10),
    ]
    for index, (objective, factor) in enumerate(cases):
        study = local.study(f"{name} {index}", space=SQUARE, **objective)
        study.update(related=[source])
        assert [value for _, value in study.definition.related[source.name]] == [0.25 * factor, 0.75 * factor]


def test_censored_value_is_copied_as_the_worst_that_it_allows(local, name):
    values = [Censored(upper=50), 10, 20, Censored(lower=15), Censored(lower=60)]
    source = create_source(local, f"{name} source", [({"a": 0.5, "b": 0.5}, value) for value in values])
    cases = [
        ({"maximize": "y"}, [10, 10, 20, 15, 60]),
        ({"minimize": "y"}, [50, 10, 20, 60, 60]),
        ({"minimize": "loss"}, [-10, -10, -20, -15, -60]),
        ({"match": {"y": 50}}, [10, 10, 20, 15, 60]),
        ({"match": {"y": 15}}, [50, 10, 20, 60, 60]),
    ]
    for index, (objective, expected) in enumerate(cases):
        study = local.study(f"{name} {index}", space=SQUARE, related=source, **objective)
        assert [value for _, value in study.definition.related[source.name]] == expected


@pytest.mark.parametrize("has_fidelity", [False, True])
@pytest.mark.parametrize("max_epochs", [3, 9])
def test_first_trial_is_the_best_at_the_highest_related_fidelity(local, name, has_fidelity, max_epochs):
    space = {"a": Float(0, 1), "epochs": Int(1, 9, fidelity=True)}
    results = [
        ({"a": index / 10, "epochs": epochs}, offset - (index / 10 - optimum) ** 2)
        for epochs, optimum, offset in ((1, 0.2, 3), (max_epochs, 0.8, 0))
        for index in range(11)
    ]
    source = create_source(local, f"{name} source", results, space)
    space = space if has_fidelity else {"a": space["a"]}
    assert local.study(name, space=space, maximize="y", related=source, seed=0).ask().params["a"] == 0.8


def test_first_batch_approaches_a_matched_value():
    driver = Driver(SQUARE, maximize=(), match={"y": 0.5}, related=sample_results(lambda a, b: a + b, 80))
    assert np.median([abs(sum(trial.params.values()) - 0.5) for trial in driver.ask(5)]) < 0.1


def test_invalid_related_studies_are_refused(local, name):
    source = create_source(local, f"{name} source", sample_results(evaluate_waves, 3))
    disjoint = create_source(local, f"{name} disjoint", [({"c": 0.5}, 1)], {"c": Float(0, 1)})
    too_many = {f"study {index}": [({"a": 0.5}, 1)] for index in range(limits.RELATED_STUDIES + 1)}
    cases = {
        "appears twice": [source, source],
        "shares no parameter": disjoint,
        "more than the limit": too_many,
        "expected a pair": ["source"],
    }
    for message, related in cases.items():
        with pytest.raises(asktell.InvalidArgument, match=message):
            local.study(name, space=SQUARE, maximize="y", related=related)
    assert name not in [status.name for status in local.studies()]


def test_results_stored_without_a_study_name_form_one_study():
    message = pb.Definition(space=[pb.Parameter(name="a", type="float", low=0, high=1)], minimize=["y"])
    for a in (0.1, 0.5, 0.9):
        message.related.add(value=abs(a - 0.9)).params.add(name="a").number = a
    definition = Definition.create(**read_settings(message))
    assert list(definition.related) == ["related"]
    assert Driver(definition.space, related=definition.related).ask()[0].params == {"a": 0.9}


def test_study_file_names_several_studies(cli, tmp_path):
    template = 'name = "{}"\nmaximize = "y"\n{}\n[space]\na = {{ type = "float", low = 0, high = 1 }}\n'
    for name in ("first", "second"):
        (tmp_path / f"{name}.toml").write_text(template.format(name, ""))
        cli("create", f"{name}.toml")
        for a in (0.2, 0.8):
            cli("add", name, f"a={a}", f"y={a}")
    (tmp_path / "next.toml").write_text(template.format("next", 'related = ["first", "second"]'))
    assert cli("ask", "next.toml", "--json")[0]["params"] == {"a": 0.8}
    assert cli("related", "next", "--json") == {"first": 0.5, "second": 0.5}
    assert "no related studies" in cli("related", "first")
