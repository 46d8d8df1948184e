"""Study helpers shared by the tests."""

import dataclasses
from contextlib import contextmanager

import pytest

import asktell

SPACE = {"x": asktell.Float(0, 1), "y": asktell.Float(0, 1)}


def create_small_study(client, name="small", **settings):
    """Open a study on `SPACE`. The default policy is random search, because most tests need no model."""
    return client.study(name, **{"space": SPACE, "minimize": "loss", "policy": "random"} | settings)


def quadratic(x, y):
    return (x - 0.3) ** 2 + (y - 0.6) ** 2


def get_trial_states(study):
    return [trial.state for trial in study.trials()]


def take_snapshot(study):
    status = study.status()
    trials = [
        repr([getattr(trial, field.name) for field in dataclasses.fields(trial)]) for trial in study.trials()
    ]
    return status.change, status.version, status.spent, status.counts, trials


@contextmanager
def assert_rejected(study, error, match):
    """Assert that the block raises `error` with a message matching `match`, and leaves `study` unchanged."""
    snapshot_before = take_snapshot(study)
    with pytest.raises(error, match=match):
        yield
    assert take_snapshot(study) == snapshot_before
