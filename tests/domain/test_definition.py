import dataclasses
from datetime import UTC, datetime

import pytest

from asktell import GP, Convergence, Float, InvalidArgument
from asktell.domain.definition import Definition, StudySettings
from asktell.serialization import pb
from asktell.serialization.definitions import read_settings, write_settings

SETTING_NAMES = [field.name for field in dataclasses.fields(Definition)]
REQUIRED_SETTINGS = {"space": {"x": Float(0, 1)}, "minimize": "loss", "cost": "loss"}
NON_DEFAULT_VALUES = {
    "space": {"z": Float(1, 2, log=True)},
    "minimize": ["size", "time"],
    "maximize": "yield",
    "outcomes": "latency",
    "constraints": "x <= 0.5",
    "budget": 0,
    "cost": "duration",
    "cost_budget": 0.0,
    "seed": 2**64 - 1,
    "lease": 5,
    "model": GP(noise=0.1),
    "policy": "random",
    "replicates": 2,
    "match": {"pH": 7.4},
    "thresholds": {"loss": 1.0},
    "outcome_ranges": {"loss": (0, None)},
    "deadline": datetime(2030, 1, 1, tzinfo=UTC),
    "target": 0.0,
    "convergence": Convergence(0.1, 0.2),
    "early_stopping": True,
    "guess": {"x": 0.5},
    "related": [({"x": 0.5}, 1.0)],
    "previous": {"x": 0.25},
}


def test_static_types_and_proto_declare_every_setting():
    assert StudySettings.__optional_keys__ == set(SETTING_NAMES)
    assert set(pb.Definition.DESCRIPTOR.fields_by_name) == {*SETTING_NAMES, "pool", "version", "max_step"}


@pytest.mark.parametrize("setting", SETTING_NAMES)
def test_setting_survives_serialization_round_trip(setting):
    definition = Definition.create(**REQUIRED_SETTINGS | {setting: NON_DEFAULT_VALUES[setting]})
    assert definition != Definition.create(**REQUIRED_SETTINGS)
    assert Definition.create(**read_settings(write_settings(definition.settings))) == definition


@pytest.mark.parametrize("setting", SETTING_NAMES)
def test_wrong_type_is_rejected_with_setting_name(setting):
    with pytest.raises(InvalidArgument, match=f"^{setting}: expected"):
        Definition.create(**REQUIRED_SETTINGS | {setting: object()})


@pytest.mark.parametrize("setting", ["target", "convergence", "early_stopping"])
def test_single_objective_setting_is_rejected_with_two_objectives(setting):
    with pytest.raises(InvalidArgument, match=f"^{setting}: needs a study with one objective"):
        Definition.create(**REQUIRED_SETTINGS, maximize="yield", **{setting: NON_DEFAULT_VALUES[setting]})
