"""Tuples of scalars as the values of a choice."""

import pytest

import asktell
from asktell import Choice, Float, InvalidArgument
from asktell.serialization import pb
from asktell.serialization.scalars import read_params
from asktell_server.transport import json_codec

LAYERS = [(64,), (64, 64), (), (0.1 + 0.2, 2.0, "a'[\0", True, None), 64]


def list_stored_values(study):
    """As text, which distinguishes 2.0 from 2 and a tuple from a list."""
    return sorted(repr(trial.params["layers"]) for trial in study.trials())


def test_tuples_are_stored_exactly(client, name):
    space = {"layers": Choice(LAYERS), "dropout": Float(0, 1, when={"layers": [(64, 64)]})}
    study = client.study(name, space=space, minimize="y", guess={"layers": (64,)})
    assert repr(client.study(name, space=space).definition.space["layers"].values) == repr(tuple(LAYERS))
    trial = study.ask()
    assert trial.params == {"layers": (64,)}
    trial.tell(1.0)
    study.ask(fixed={"layers": [64.0, 64]}).tell(2.0)
    study.ask(fixed={"layers": 64}).tell(3.0, params={"layers": ()})
    study.add_many([({"layers": value}, 4.0) for value in LAYERS[3:]])
    assert list_stored_values(study) == sorted(map(repr, LAYERS))
    assert study.best().params == {"layers": (64,)}
    assert study.ask().params["layers"] == (64, 64)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl"])
def test_table_round_trip(local, name, tmp_path, suffix):
    source, copy = (local.study(name + end, space={"layers": Choice(LAYERS)}, minimize="y") for end in "ab")
    source.add_many([({"layers": value}, index) for index, value in enumerate(LAYERS)])
    source.export_table(path := tmp_path / f"trials.{suffix}")
    for study in (source, copy):
        study.import_table(path)
        assert list_stored_values(study) == sorted(map(repr, LAYERS))


def test_command_line(cli, tmp_path):
    (tmp_path / "s.toml").write_text(
        'name = "s"\nminimize = "y"\nspace.layers = {type = "choice", values = [[64], [64, 64], [8, 8]]}'
    )
    cli("create", "s.toml", "--target", "lab.db")
    for text in ("[64,64]", "(64,)", "(8,8)"):
        cli("enqueue", "s.toml", f"layers={text}", "--target", "lab.db")
    assert "unknown value (9, 9)" in cli("enqueue", "s", "layers=[9,9]", "--target", "lab.db", exit_code=1)
    with asktell.connect(tmp_path / "lab.db") as client:
        assert list_stored_values(client.study("s")) == ["(64, 64)", "(64,)", "(8, 8)"]


def test_json_arrays_are_tuples():
    request = json_codec.loads(b'{"params": {"layers": [64, 2.0, null], "none": []}}', pb.EnqueueRequest)
    assert repr(read_params(request.params)) == "{'layers': (64, 2.0, None), 'none': ()}"
    assert b'{"layers": [64, 2.0, null], "none": []}' in json_codec.dumps(request)


@pytest.mark.parametrize(
    ("values", "message"),
    [([((1,),)], "expected a number"), ([(1,), [1.0]], "duplicates"), ([(1,) * 101], "limit of 100")],
)
def test_invalid_tuples_are_rejected(values, message):
    with pytest.raises(InvalidArgument, match=f"layers.values.*{message}"):
        Choice(values).validate("layers")
