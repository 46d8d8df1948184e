"""Interleaved calls, including changes between a call's preparation and its transaction."""

from contextlib import closing

import pytest

import asktell
from asktell_server.service import Service
from asktell_server.service.handlers import tell
from tests.studies import create_small_study

SPACE = {"x": asktell.Float(0, 1), "y": asktell.Int(0, 3)}


@pytest.mark.parametrize("space", [SPACE, {"x": asktell.Float(1e16, 1e16 + 40)}])
def test_point_fixed_by_another_service_is_not_repeated(tmp_path, space):
    with asktell.connect(tmp_path / "a.db") as client, asktell.connect(tmp_path / "a.db") as other_client:
        study, reference_study = (
            client.study(name, space=space, minimize="v", policy="random", seed=2) for name in "ab"
        )
        expected_params = [reference_study.ask().params for _ in range(6)]
        assert [study.ask().params for _ in range(4)] == expected_params[:4]
        other_client.study("a").ask(expected_params[5])
        assert study.ask().params != expected_params[5]


@pytest.mark.parametrize("is_fixed", [False, True], ids=["added", "fixed"])
def test_point_added_or_fixed_between_asks_is_not_suggested(tmp_path, is_fixed):
    with asktell.connect(tmp_path / "a.db") as client:
        study, reference_study = (
            client.study(name, space=SPACE, minimize="v", policy="random", seed=1) for name in "ab"
        )
        expected_params = [reference_study.ask().params for _ in range(6)]
        assert [study.ask().params for _ in range(4)] == expected_params[:4]
        if is_fixed:
            study.ask(expected_params[5])
        else:
            study.add(expected_params[4], 1.0)
        assert study.ask().params not in expected_params


def test_tell_refits_only_without_concurrent_calls(tmp_path):
    def tell_during_suggestion(event, seconds):
        events.append(event)
        if event == "suggest" and pending_trials:
            pending_trials.pop().tell(1.0)

    with asktell.connect(tmp_path / "a.db") as client, closing(Service(str(tmp_path / "a.db"))) as service:
        client.connection._call_once = lambda method, request, timeout_seconds: service.call(method, request)
        first, second = (client.study(name, space=SPACE, minimize="v") for name in "ab")
        events, (last_trial, *pending_trials) = [], first.ask_batch(2)
        service.events.listeners.append(tell_during_suggestion)
        second.ask()
        assert (events, len(first.trials("completed"))) == (["suggest"], 1)
        last_trial.tell(2.0)
        assert events == ["suggest", "refit"]


def test_add_is_revalidated_after_concurrent_definition_update(tmp_path, monkeypatch):
    def update_then_parse_row(*arguments):
        monkeypatch.setattr(tell, "_parse_row", parse_row)
        study.update(space={"x": asktell.Float(0, 1)})
        return parse_row(*arguments)

    with asktell.connect(tmp_path / "a.db") as client:
        study, parse_row = create_small_study(client), tell._parse_row
        monkeypatch.setattr(tell, "_parse_row", update_then_parse_row)
        with pytest.raises(asktell.InvalidArgument, match="unknown parameter 'y'"):
            study.add({"x": 0.5, "y": 0}, 1.0)
        assert study.trials() == []
