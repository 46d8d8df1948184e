"""Telling, adding and correcting results, on each transport and database engine."""

import math
import struct

import numpy as np
import pytest

from asktell import Choice, Conflict, Float, Int, InvalidArgument, NotFound
from asktell.serialization import pb
from tests.studies import assert_rejected, create_small_study, get_trial_states


def test_values_are_stored_bit_exactly(client, name):
    values = [1e308, -1e50, 5e-324, -0.0, 1e16, 0.1 + 0.2]
    study = create_small_study(client, name)
    for value in values:
        study.ask().tell(value)
    assert [struct.pack("d", trial.value) for trial in study.trials()] == [
        struct.pack("d", value) for value in values
    ]
    assert study.best().value == -1e50


def test_non_finite_results_fail_and_are_never_best(client, name):
    study = create_small_study(client, name, policy="ei")
    for value in (math.inf, -math.inf, math.nan, 3.0):
        (trial := study.ask()).tell(value)
        trial.tell(value)
    client.close()
    assert get_trial_states(study) == ["failed", "failed", "failed", "completed"]
    assert [repr(trial.values["loss"]) for trial in study.trials()] == ["inf", "-inf", "nan", "3.0"]
    assert study.best().id == 4
    assert study.ask().source != "fallback"


def test_numpy_scalars_are_converted_to_python_types(client, name):
    space = {
        "x": Float(np.float32(0), np.int64(1)),
        "n": Int(np.int8(0), 9),
        "c": Choice(np.array(["a", "b"])),
    }
    study = create_small_study(client, name, space=space, budget=np.int32(3))
    trial = study.add({"x": np.float32(0.5), "n": np.float64(3), "c": np.str_("b")}, np.float32(0.25))
    assert [(value, type(value)) for value in (*trial.params.values(), trial.value)] == [
        (0.5, float),
        (3, int),
        ("b", str),
        (0.25, float),
    ]
    assert study.tell(np.int64(study.ask().id), np.array(2)).value == 2


def test_duplicate_result_succeeds_and_different_result_conflicts(client, name):
    (trial := (study := create_small_study(client, name)).ask()).tell(1.0)
    trial.tell(1.0)
    for conflicting_change in (
        lambda: trial.tell(2.0),
        trial.fail,
        trial.cancel,
        lambda: trial.fail(retry=True),
    ):
        with assert_rejected(study, Conflict, "trial 1"):
            conflicting_change()
    assert len(trial.revisions()) == 1


def test_retried_request_returns_stored_response(client, name):
    study, call = create_small_study(client, name), client.connection.call
    ask_request = study.build_request(pb.AskRequest, count=2, request_id="ask-1")
    assert call("Ask", ask_request) == call("Ask", ask_request)
    add_request = study.build_request(pb.AddResultsRequest, request_id="add-1")
    add_request.results.add(value=1, params=[pb.Param(name="x", number=0), pb.Param(name="y", number=0)])
    assert call("AddResults", add_request) == call("AddResults", add_request)
    with assert_rejected(study, Conflict, "already used"):
        call("Tell", study.build_request(pb.TellRequest, trial=1, value=1, request_id="ask-1"))
    assert get_trial_states(study) == ["running", "running", "completed"]


def test_invalid_result_error_names_field(client, name):
    trial = (study := create_small_study(client, name, outcomes="cost")).ask()
    for arguments, message in [
        ({"value": "1"}, "value: expected a number"),
        ({"value": None}, "value: expected a number"),
        ({"value": True}, "value: expected a number"),
        ({"value": {}}, "value: needs"),
        ({"value": {"loss": 1, "cots": 1}}, "did you mean 'cost'"),
        ({"value": {"los": 1}}, "did you mean 'loss'"),
        ({"value": 1, "noise": -1}, "noise"),
        ({"value": 1, "gradient": {"z": 1}}, "gradient"),
        ({"value": 1, "params": {"x": "wide"}}, r"params\.x"),
    ]:
        with assert_rejected(study, InvalidArgument, message):
            trial.tell(**arguments)
    for unknown_id in (0, 2, -1, 2**40, "0" * 32):
        with assert_rejected(study, NotFound, "no trial"):
            study.tell(unknown_id, 1.0)


def test_add_many_is_atomic(client, name):
    study = create_small_study(client, name, budget=1)
    valid_rows = [({"x": index / 10, "y": 0.5}, float(index)) for index in range(10)]
    with assert_rejected(study, InvalidArgument, r"results\[10\]: params\.y: is missing"):
        study.add_many([*valid_rows, ({"x": 0.5}, 1.0)])
    assert study.add_many(valid_rows) == list(range(1, 11))
    assert study.ask().id == 11  # added results use no budget


def test_out_of_bounds_result_is_stored_and_flagged(client, name):
    study = create_small_study(client, name)
    study.add({"x": 7, "y": 0}, -1.0)
    assert study.best().outside
    assert "outside" in repr(study.best())


def test_tell_stores_parameter_overrides_noise_and_gradient(client, name):
    trial = (study := create_small_study(client, name)).ask()
    asked = dict(trial.params)
    trial.tell(1.0, noise=0.1, gradient={"x": -2}, params={"x": 0.25})
    stored = study.trial(trial.uid)
    assert (stored.asked, stored.params) == (asked, asked | {"x": 0.25})
    assert (stored.noise, stored.gradient) == ({"loss": 0.1}, {"x": -2})


def test_corrections_and_withdrawals_are_stored_as_revisions(client, name):
    study = create_small_study(client, name, outcomes="cost", budget=2)
    first, second = study.ask_batch(2)
    first.tell({"loss": 1, "cost": 5})
    second.tell(2)
    first.correct(10, "decimal point error")
    assert (study.best().id, first.values) == (2, {"loss": 10, "cost": 5})
    second.withdraw("contaminated")
    assert study.best().id == 1
    assert [
        (revision.values.get("loss"), revision.reason) for revision in first.revisions() + second.revisions()
    ] == [
        (1, ""),
        (10, "decimal point error"),
        (2, ""),
        (None, "contaminated"),
    ]
    assert study.ask().id == 3


def test_notes_and_reasons_round_trip_arbitrary_text(client, name):
    text = "nul \0 quote ' \U0001f9ea \x1b[31m"
    trial = (study := create_small_study(client, name)).ask()
    trial.annotate(text, {text: text, "n": 1})
    trial.annotate(metadata={"n": 2})
    trial.fail("x" * 100_000 + text)
    stored = study.trial(1)
    assert (stored.note, stored.metadata) == (text, {text: text, "n": 2})
    assert stored.reason.endswith(text)
    assert "\x1b" not in repr(stored)


def test_reports_are_sorted_and_replaced_by_step(client, name):
    trial = (study := create_small_study(client, name)).ask()
    assert not any(trial.report(step, value) for step, value in [(2, 0.5), (1, 0.9), (2, math.inf)])
    assert study.curves() == {1: [(1, 0.9), (2, math.inf)]}


@pytest.mark.parametrize("target", ["grpc-sqlite", "embedded-postgres"], indirect=True)
def test_listing_returns_all_pages(client, name):
    study = create_small_study(client, name)
    study.add_many(({"x": index / 6000, "y": 0}, index) for index in range(5_100))
    change_number = study.status().change
    study.ask()
    assert [trial.id for trial in study.trials()] == list(range(1, 5_102))
    assert [trial.id for trial in study.trials(since=change_number) + study.trials("running")] == [
        5_101,
        5_101,
    ]


def test_rejected_result_is_spooled_and_deliverable(client, name):
    study = create_small_study(client, name)
    with pytest.raises(InvalidArgument, match="accuracy"):
        for trial in study:
            trial.tell({"accuracy": 0.9})
    study.update(outcomes="accuracy")
    assert (client.flush(), client.flush(refused=True)) == (0, 1)
    assert study.trial(1).values == {"accuracy": 0.9}


def test_scalar_correction_is_rejected_for_multiple_objectives(client, name):
    study = client.study(name, space={"x": Float(0, 1)}, minimize=["cost", "time"])
    study.add({"x": 0.5}, {"cost": 1, "time": 2})
    with pytest.raises(InvalidArgument, match="needs a number for each"):
        study.trial(1).correct(7)
    assert (study.trial(1).values, study.trial(1).revision) == ({"cost": 1, "time": 2}, 1)
