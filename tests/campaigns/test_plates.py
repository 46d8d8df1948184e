"""Batches with shared values, replicates, wells and rounded values."""

import csv
import math
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import asktell
from asktell import Choice, Float, Int
from asktell.serialization import pb
from asktell_server.optimizer.optimizer import Optimizer

SPACE = {"temperature": Float(60, 120), "loading": Float(0.1, 5, log=True), "base": Choice(["P", "Q", "R"])}


def compute_yield(temperature, loading, base):
    return 90 - ((temperature - 104) / 6) ** 2 - 4 * math.log(loading) ** 2 - 5 * (base != "Q")


def collect_values(trials, name):
    return {trial.params.get(name) for trial in trials}


def count_replicates(trials):
    return list(Counter(tuple(trial.params.items()) for trial in trials).values())


@pytest.fixture
def study(local, name):
    return local.study(name, space=SPACE, maximize="yield", seed=0)


def test_plate_round_trip(client, name):
    study = client.study(name, space=SPACE, maximize="yield", seed=0)
    plate = study.ask_batch(8, shared=["temperature"], replicate_count=2, plate_size=24)
    assert len(collect_values(plate, "temperature")) == 1
    assert [trial.params for trial in plate[::2]] == [trial.params for trial in plate[1::2]]
    assert count_replicates(plate) == [2] * 4
    assert [trial.well for trial in study.trials()] == ["A1", "A2", "A3", "A4", "A5", "A6", "B1", "B2"]
    assert len({trial.key for trial in plate}) == 8


def test_shared_value_approaches_the_optimum(study):
    for _ in range(6):
        plate = study.ask_batch(6, shared="temperature")
        assert len(collect_values(plate, "temperature")) == 1
        assert count_replicates(plate) == [1] * 6
        for trial in plate:
            assert trial.source != "fallback"
            trial.tell(compute_yield(**trial.params))
    assert study.best().params["temperature"] == pytest.approx(104, abs=5)


@pytest.mark.parametrize(("plate_size", "last_well"), [(24, "D6"), (96, "H12"), (384, "P24")])
def test_wells_fill_the_plate(local, name, plate_size, last_well):
    study = local.study(name, space=SPACE, maximize="yield", policy="random")
    wells = [trial.well for trial in study.ask_batch(plate_size, plate_size=plate_size)]
    assert (len(set(wells)), wells[-1]) == (plate_size, last_well)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shared": ["temprature"]}, "shared.*temprature"),
        ({"shared": [1]}, "shared"),
        ({"replicate_count": 3}, "must divide the number of trials, 8"),
        ({"replicate_count": 0}, "replicate_count"),
        ({"plate_size": 25}, "plate_size.*24, 48, 96"),
        ({"plate_size": 6}, "8 trials do not fit in 6 wells"),
    ],
)
def test_invalid_layout_is_rejected(study, arguments, message):
    with pytest.raises(asktell.InvalidArgument, match=message):
        study.ask_batch(8, **arguments)
    assert study.trials() == []


def test_conditional_parameter_is_shared_with_its_parent(local, name):
    space = SPACE | {"pressure": Float(1, 9, when=[{"base": "P"}, {"base": "Q"}])}
    study = local.study(name, space=space, maximize="yield", policy="random", seed=0)
    with pytest.raises(asktell.InvalidArgument, match="'pressure' depends on 'base'"):
        study.ask_batch(3, shared=["pressure"])
    assert study.trials() == []
    plates = [study.ask_batch(3, shared=["pressure", "base"]) for _ in range(10)]
    plates.append(study.ask_batch(3, {"base": "P"}, shared=["pressure"]))
    assert all(len(plate) == 3 and len(collect_values(plate, "pressure")) == 1 for plate in plates)
    assert {"pressure" in plate[0].params for plate in plates} == {True, False}


def test_shared_value_leaves_enough_rows_of_a_pool(local, name):
    sizes = {60: 1, 70: 2, 80: 5, 90: 2, 100: 3}
    rows = [{"temperature": value, "loading": index} for value in sizes for index in range(sizes[value])]
    study = local.study(name, space=asktell.Pool(rows), maximize="yield", seed=0)
    plates = [study.ask_batch(4, shared=["temperature"]) for _ in range(6)]
    assert [len(plate) for plate in plates] == [4, 3, 2, 2, 1, 1]
    assert count_replicates(study.trials()) == [1] * len(rows)
    with pytest.raises(asktell.StudyFinished):
        study.ask_batch(4, shared=["temperature"])


def test_budget_truncates_the_last_replicates(local, name):
    study = local.study(name, space=SPACE, maximize="yield", budget=11)
    assert count_replicates(study.ask_batch(6, replicate_count=3)) == [3, 3]
    assert count_replicates(study.ask_batch(6, replicate_count=3)) == [3, 2]
    with pytest.raises(asktell.StudyFinished):
        study.ask_batch(6, replicate_count=3)


def test_released_plate_is_assigned_again(study):
    arguments = {"shared": ["temperature"], "replicate_count": 2, "plate_size": 24}
    plate = study.ask_batch(6, **arguments)
    expected = [(trial.id, trial.well, trial.params) for trial in plate]
    for trial in plate:
        trial.release()
    assert [(trial.id, trial.well, trial.params) for trial in study.ask_batch(6, **arguments)] == expected
    study.trial(1).release()
    assert (study.ask().id, study.trial(1).well) == (1, None)


def test_enqueued_point_sets_the_shared_value_and_is_replicated(study):
    for temperature, base in ((70.123456, "P"), (80, "Q"), (70.123456, "R")):
        study.enqueue({"temperature": temperature, "loading": 1, "base": base})
    plate = study.ask_batch(6, shared=["temperature"], replicate_count=2, rounded=True)
    assert collect_values(plate, "temperature") == {70.123456}
    assert count_replicates(plate) == [2, 2, 2]
    assert [trial.id for trial in study.trials("queued")] == [2]


def test_point_enqueued_during_the_computation_sets_the_shared_value(study, monkeypatch):
    suggest = Optimizer.suggest

    def enqueue_and_suggest(*arguments):
        monkeypatch.undo()
        study.enqueue({"temperature": 61, "loading": 1, "base": "P"})
        return suggest(*arguments)

    monkeypatch.setattr(Optimizer, "suggest", enqueue_and_suggest)
    plate = study.ask_batch(4, shared=["temperature"])
    assert (len(plate), collect_values(plate, "temperature")) == (4, {61})


def test_retry_returns_the_same_plate(study):
    fields = {"count": 4, "shared": ["base"], "replicate_count": 2, "plate_size": 24, "request_id": "retry"}
    first, second = (study.connection.call("Ask", study.build_request(pb.AskRequest, **fields)) for _ in "12")
    assert first == second
    assert len(study.trials()) == 4


def test_concurrent_plates_keep_their_layouts_within_the_budget(remote, name):
    study = remote.study(name, space=SPACE, maximize="yield", budget=33, seed=0)
    with ThreadPoolExecutor(6) as executor:
        plates = list(
            executor.map(lambda _: study.ask_batch(6, shared=["temperature"], replicate_count=2), range(6))
        )
    assert sorted(map(count_replicates, plates)) == [[2, 1]] + [[2, 2, 2]] * 5
    assert all(len(collect_values(plate, "temperature")) == 1 for plate in plates)
    assert len(count_replicates(study.trials())) == 17


@pytest.mark.parametrize("seed", range(2))
def test_rounded_plates_satisfy_constraints(local, name, seed):
    rng = random.Random(seed)
    space = {"a": Float(0, 1), "b": Float(0, 0.4), "c": Float(0.05, 0.9), "d": Int(1, 4), "e": Float(0, 700)}
    constraints = ["a + b + c == 1", "e + 100 * d <= 633.33"]
    study = local.study(name, space=space, constraints=constraints, maximize="y", seed=seed)
    for _ in range(3):
        shared = rng.sample(list(space), 2)
        plate = study.ask_batch(6, shared=shared, replicate_count=rng.choice([1, 2, 3]), rounded=True)
        assert len(plate) == 6
        assert all(len(collect_values(plate, name)) == 1 for name in shared)
        for trial in plate:
            a, b, c, d, e = (trial.params[name] for name in space)
            assert a + b + c == pytest.approx(1, abs=1e-9)
            assert e + 100 * d <= 633.33
            assert all(value == round(value, 4) for value in (a, b, c, e)), trial.params
            trial.tell(e / 500 - (a - 0.3) ** 2)


def test_shared_fraction_avoids_a_vertex_of_the_mixture(local, name):
    space = {name: Float(0, 1) for name in "abc"}
    study = local.study(name, space=space, constraints=["a + b + c == 1"], maximize="y", seed=0)
    study.add_many(({"a": a, "b": b, "c": 1 - a - b}, a) for a in (0, 0.2, 0.5, 0.7) for b in (0, 0.1, 0.3))
    plate = study.ask_batch(4, shared=["a"], rounded=True)
    (fraction,) = collect_values(plate, "a")
    assert len(plate) == 4 and 0.8 < fraction < 1  # at the optimum, a = 1, there is only one point


def test_sheet_has_wells_and_the_stored_values(cli):
    with asktell.connect("lab.db") as client:
        study = client.study("plate", space=SPACE, maximize="yield", seed=0)
        options = ["--plate-size", 24, "--shared", "temperature", "--replicate-count", 2]
        assert "D6" in cli("ask", "plate", *options, "-o", "plate.csv", "--target", "lab.db")
        rows = list(csv.DictReader(Path("plate.csv").read_text().splitlines()))
        assert [row["well"] for row in rows] == [trial.well for trial in study.trials()]
        assert max(len(row["loading"]) for row in rows) <= 5
        with Path("plate.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(row | {"yield": index} for index, row in enumerate(rows))
        summary = study.import_table("plate.csv")
        assert (summary.told, summary.ignored) == (24, [])
        assert [(trial.value, trial.params["loading"]) for trial in study.trials()] == [
            (index, float(row["loading"])) for index, row in enumerate(rows)
        ]
