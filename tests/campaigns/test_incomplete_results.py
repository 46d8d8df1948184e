"""Partial and censored results, extra metrics, and tuples of objectives."""

import collections
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

from asktell import Censored, Conflict, Float, InvalidArgument, NotFound
from asktell.serialization import pb
from asktell.transport import spool
from tests.studies import assert_rejected

SPACE = {"x": Float(0, 1)}


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def study(local, name):
    return local.study(name, space=SPACE, maximize=["strength", "lifetime"], policy="random")


def import_text(study, text, **options):
    Path("table.csv").write_text(text)
    return study.import_table("table.csv", **options)


def list_values(study):
    return [trial.values for trial in study.trials()]


def test_result_round_trips_and_gains_outcomes(client, name):
    study = client.study(name, space=SPACE, minimize="impurity", outcomes=["yield"], policy="random")
    trial = study.ask()
    trial.tell({"yield": Censored(lower=99)})
    assert (trial.state, trial.value) == ("completed", None)
    with pytest.raises(NotFound, match="impurity"):
        study.best()
    for _ in range(2):
        trial.tell(Censored(upper=0.1))
        study.tell(trial.id, {"yield": Censored(lower=99)})
    expected = {"impurity": Censored(upper=0.1), "yield": Censored(lower=99)}
    assert [revision.values for revision in trial.revisions()] == [{"yield": Censored(lower=99)}, expected]
    assert (study.best().value, study.status().spent) == (Censored(upper=0.1), 1)
    for value in (0.1, Censored(lower=0.1), math.nan):
        with assert_rejected(study, Conflict, "correct it"):
            trial.tell(value)
    trial.correct(0.1)
    assert study.trial(1).values == expected | {"impurity": 0.1}


def test_addition_keeps_noise_and_cannot_move_the_point(study):
    (trial := study.ask()).tell({"strength": 1}, noise={"strength": 0.1})
    with assert_rejected(study, Conflict, "correct it"):
        trial.tell({"lifetime": 2}, params={"x": 0.123})
    assert study.pareto() == []
    trial.tell({"lifetime": 2}, noise={"lifetime": 0.2})
    assert study.pareto()[0].noise == {"strength": 0.1, "lifetime": 0.2}


def test_scalar_correction_keeps_the_other_outcomes(local, name):
    study = local.study(name, space=SPACE, minimize="loss", outcomes="cost")
    (trial := study.add({"x": 0.5}, {"cost": 3})).correct(1)
    assert trial.values == {"cost": 3, "loss": 1}


def test_extra_metrics_are_stored_and_misspellings_are_rejected(study):
    trial = study.ask()
    with assert_rejected(study, InvalidArgument, "did you mean 'lifetime'"):
        trial.tell({"strength": 1, "liftime": 2})
    trial.tell({"strength": 1, "lifetime": 2, "train_loss": 3, "x": 4, "note": 5})
    for change in (trial.tell, trial.correct):
        with assert_rejected(study, InvalidArgument, "did you mean 'lifetime'"):
            change({"liftime": 7})
    study.update(outcomes="cost")
    trial.correct({"train_loss": 6})
    row = study.to_frame().iloc[0]
    assert list(row[["train_loss", "metric.x", "metric.note", "x"]]) == [6, 4, 5, trial.params["x"]]
    study.export_table("table.csv")
    assert study.import_table("table.csv").unchanged == 1


def test_tuple_names_the_objectives_in_order(study):
    pair = collections.namedtuple("Pair", "lifetime strength")
    for value in ((1, 2), [1, 2], np.array([1, 2]), pair(2, 1)):
        assert study.add({"x": 0.5}, value).values == {"strength": 1, "lifetime": 2}
    for value in ((1, 2, 3), 1.0, Censored(upper=1)):
        with assert_rejected(study, InvalidArgument, "a number for each"):
            study.add({"x": 0.5}, value)
    study.optimize(lambda x: (x, Censored(lower=5)), trials=1, progress=False)
    assert study.trial(5).values["lifetime"] == Censored(lower=5)


def test_tuple_is_rejected_if_objectives_were_declared_in_another_order(local, name):
    study = local.study(name, space=SPACE, maximize="accuracy", minimize="latency")
    with assert_rejected(study, InvalidArgument, "another order"):
        study.add({"x": 0.5}, (0.9, 20))
    study = local.study(name, minimize="latency", maximize="accuracy")
    assert study.add({"x": 0.5}, (20, 0.9)).values == {"accuracy": 0.9, "latency": 20}


def test_censored_is_a_distinct_value():
    value = Censored(upper=0.1)
    assert value != 0.1 and value != Censored(lower=0.1) and pickle.loads(pickle.dumps(value)) == value
    assert (value.upper, value.lower, str(value), f"{value:.2f}") == (0.1, None, "<0.1", "<0.10")
    for arguments in ({}, {"upper": 1, "lower": 0}, {"upper": math.inf}, {"lower": "1"}):
        with pytest.raises(InvalidArgument, match="Censored"):
            Censored(**arguments)


def test_bound_ranks_by_its_worst_value(local, name):
    study = local.study(name, space=SPACE, minimize="loss", outcomes="cost", constraints="0 <= cost <= 5")
    results = [(Censored(lower=0), 1), (1, Censored(lower=1)), (2, Censored(upper=4)), (Censored(upper=3), 1)]
    study.add_many(({"x": 0.5}, {"loss": loss, "cost": cost}) for loss, cost in results)
    assert [study.best().id, *(trial.id for trial in study.pareto())] == [4, 4]
    study.update(outcome_ranges={"cost": (0, None)})
    assert [study.best().id, *(trial.id for trial in study.pareto())] == [3, 3]


def test_bound_survives_the_spool(local, name):
    study = local.study(name, space=SPACE, minimize="loss")
    request = study.build_request(pb.TellRequest, trial_uid=study.ask().uid, request_id="spooled")
    request.upper_bounds["loss"] = 0.1
    study.connection.spool.write_entry("Tell", request)
    assert local.flush() == 1 and study.trial(1).value == Censored(upper=0.1)
    assert spool._build_add_request(request, {"x": 0.5}).results[0].upper_bounds == {"loss": 0.1}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl"])
def test_bound_round_trips_through_a_table(local, name, study, suffix):
    import_text(study, "x;strength;lifetime\n0,5;< 1,125;≥1000\n0,25;2;3\n")
    assert study.trial(1).values == {"strength": Censored(upper=1.125), "lifetime": Censored(lower=1000)}
    study.export_table(path := f"export.{suffix}")
    assert study.import_table(path).unchanged == study.import_table(study.to_frame()).unchanged == 2
    (copy := local.study(f"{name} copy", space=SPACE, maximize=study.objective_names)).import_table(path)
    assert list_values(copy) == list_values(study)


def test_table_cannot_silently_replace_a_bound(study):
    uid = study.add({"x": 0.5}, (Censored(upper=1), 2)).uid
    with assert_rejected(study, Conflict, "--correct"):
        import_text(study, text := f"uid,strength,lifetime\n{uid},1,2\n")
    import_text(study, text, correct=True)
    assert list_values(study) == [{"strength": 1, "lifetime": 2}]


def test_table_rows_gain_outcomes_without_duplicates(study):
    import_text(study, old_text := "x,strength,lifetime\n0.3,25,\n0.5,,340\n0.7,,120\n")
    assert import_text(study, "x,strength,lifetime\n0.5,30,340\n").updated == 1
    assert import_text(study, "x,lifetime\n0.3,200\n").updated == 1
    assert import_text(study, old_text).unchanged == 3
    assert [tuple(values.values()) for values in list_values(study)] == [(200, 25), (340, 30), (120,)]


def test_command_line_takes_and_shows_bounds(cli):
    text = 'name = "s"\nmatch = { pH = 7.4 }\noutcomes = ["impurity"]\n'
    text += 'space.x = { type = "float", low = 0, high = 1 }'
    Path("study.toml").write_text(text)
    cli("ask", "study.toml")
    cli("tell", "study.toml", 1, "impurity=<0.1")
    cli("tell", "study.toml", 1, ">9")
    cli("add", "study.toml", "x=0.5", "pH=7", "impurity=>2")
    assert [trial["values"] for trial in cli("trials", "study.toml", "--json")] == [
        {"impurity": "<0.1", "pH": ">9.0"},
        {"impurity": ">2.0", "pH": 7},
    ]
    assert cli("best", "study.toml", "--json")["id"] == 2


def test_predictions_respect_bounds(local, name):
    study = local.study(name, space=SPACE, maximize="y", seed=0)
    points = np.linspace(0, 1, 13)
    values = np.sin(np.pi * points)
    study.add_many(
        ({"x": x}, Censored(lower=0.8) if y > 0.8 else y) for x, y in zip(points, values, strict=True)
    )
    (prediction,) = study.predict([{"x": 0.5}])
    assert 0.9 < prediction.mean < 1.15 and prediction.low < 1 < prediction.high
    assert len(study.check().trials) == (values <= 0.8).sum()
    assert study.recommend().params["x"] == pytest.approx(0.5, abs=0.05)
