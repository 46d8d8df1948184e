"""Descriptors of a choice: input forms, storage, updates, and their effect on the model."""

import math
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import asktell
from asktell import Choice, Conflict, Float, InvalidArgument, Pool, limits
from asktell.domain.molecules import _compute_row
from asktell.serialization import pb
from asktell.serialization.definitions import read_settings
from asktell.study_file import read_study_file
from asktell_server.gp.label_embedding import LabelEmbedding
from asktell_server.transport import json_codec
from tests.optimizer.driver import Driver

ROWS = {"THF": {"bp": 66.0, "polarity": 0.1 + 0.2}, "DMF": {"bp": 153.0}, "none": {}}
SMILES = {"methanol": "CO", "ethanol": "CCO", "toluene": "Cc1ccccc1", "none": None}


def create_solvent_space(rows=ROWS, labels=None):
    return {"solvent": Choice(list(labels or rows), descriptors=rows)}


def compute_distances(table):
    codes = np.arange(-1.0, len(table) + 2)  # the inactive code, the labels, and two removed labels
    return LabelEmbedding.from_descriptors(table).compute_squared_distances(codes, codes)


def test_raw_frame_is_stored_exactly(client, name):
    frame = pd.DataFrame(
        {
            "supplier": ["a", "b", "c", "d"],
            "bp": ["153", "decomposes", "66", "100"],
            "polarity": pd.array([None, math.inf, 0.1 + 0.2, 1.0], dtype="Float64"),
        },
        index=["DMF", "none", "THF", "water"],
    )
    client.study(name, space=create_solvent_space(frame, ROWS), maximize="y")
    study = client.study(name, space=create_solvent_space())
    assert dict(study.definition.space["solvent"].descriptors) == ROWS
    assert study.definition.space["solvent"].get_descriptor("bp")["DMF"] == 153
    with pytest.raises(Conflict, match="checksum"):
        client.study(name, space=create_solvent_space(ROWS | {"DMF": {"bp": 154}}))


@pytest.mark.parametrize(
    ("descriptors", "message"),
    [
        ({"THF": {"bp": 66}}, "no row for 1 of the 2 labels, such as 'DMF'"),
        (pd.DataFrame({"name": ["THF", "DMF"], "bp": [66, 153]}), "must be indexed by label"),
        (pd.DataFrame({"bp": [66, 67, 153]}, index=["THF", "THF", "DMF"]), "'THF' has several rows"),
        ({"THF": {"class": "ether"}, "DMF": {"class": "amide"}}, "no column of numbers"),
        ({"THF": 66, "DMF": 153}, "a mapping from names to numbers"),
        ("solvents.csv", "a pandas frame"),
        ({"THF": dict.fromkeys(range(limits.DESCRIPTORS + 1), 1), "DMF": {}}, "limit of 10,000 columns"),
    ],
)
def test_invalid_descriptors_are_rejected(local, name, descriptors, message):
    with pytest.raises(InvalidArgument, match=f"space.solvent.descriptors.*{message}"):
        local.study(name, space={"solvent": Choice(["THF", "DMF"], descriptors=descriptors)}, maximize="y")
    assert name not in [status.name for status in local.studies()]


def test_cell_limit_is_checked_before_conversion():
    rows = dict.fromkeys(range(1001), dict.fromkeys(range(5000), 1.0))
    with pytest.raises(InvalidArgument, match="limit of 5,000,000 cells"):
        Choice(list(rows), descriptors=rows).validate("solvent")


@pytest.mark.parametrize("is_pool", [False, True])
def test_added_label_needs_only_its_row(local, name, is_pool):
    def create_space(labels, rows):
        pool_rows = [{"solvent": label} for label in labels]
        return (
            Pool(pool_rows, descriptors={"solvent": rows}) if is_pool else create_solvent_space(rows, labels)
        )

    study = local.study(name, space=create_space(ROWS, ROWS), maximize="y")
    study.add_many([({"solvent": "THF"}, 1.0), ({"solvent": "DMF"}, 2.0), ({"solvent": "none"}, 0.0)])
    labels = ["DMSO", "DMF", "THF"]
    with pytest.raises(InvalidArgument, match="such as 'DMSO'"):
        study.update(space=create_space(labels, {}))
    assert dict(study.definition.space["solvent"].descriptors) == ROWS
    study.update(space=create_space(labels, {"DMSO": {"bp": 189}}))
    expected = {"DMSO": {"bp": 189}, "DMF": ROWS["DMF"], "THF": ROWS["THF"]}
    assert dict(study.definition.space["solvent"].descriptors) == expected
    assert study.ask().params == {"solvent": "DMSO"}


def test_smiles_become_descriptors(local, name):
    choice = Choice(list(SMILES), smiles=SMILES, descriptors={"ethanol": {"price": 3}})
    stored = local.study(name, space={"solvent": choice}, maximize="y").definition.space["solvent"]
    assert stored.descriptors["ethanol"]["MolWt"] == pytest.approx(46.07, abs=0.01)
    assert (stored.descriptors["ethanol"]["price"], stored.descriptors["none"]) == (3, {})
    distances = compute_distances(pd.DataFrame(stored.descriptors.values()).to_numpy())
    assert distances[1, 2] < distances[1, 3] / 2


@pytest.mark.parametrize("text", ["C1CC", "CC O"])
def test_invalid_smiles_is_rejected(text):
    with pytest.raises(InvalidArgument, match=r"solvent.smiles\['a'\]: expected a valid SMILES"):
        Choice(["a"], smiles={"a": text}).validate("solvent")


def test_smiles_without_rdkit_names_the_extra(monkeypatch):
    _compute_row.cache_clear()
    monkeypatch.setitem(sys.modules, "rdkit", None)
    with pytest.raises(InvalidArgument, match="extra `chem`"):
        Choice(["a"], smiles={"a": "C"}).validate("solvent")


@pytest.mark.parametrize(
    "text",
    [
        ",bp,class,polarity\nDMF,153,amide,\nnone,n/a,,\nTHF,66,ether,0.5\n",
        "\ufeffList;;;\r\nsolvent;bp;class;polarity\r\nDMF ;153;amide;-\r\nnone;;;\r\nTHF;66;ether;0,5\r\n",
    ],
)
@pytest.mark.parametrize(
    "settings_text",
    [
        '[space]\nsolvent = {type = "choice", values = ["THF", "DMF", "none"], descriptors = "table.csv"}',
        '[space]\nsolvent = {type = "choice", descriptors = "table.csv"}',
        '[pool]\nfile = "pool.csv"\ndescriptors.solvent = "table.csv"',
    ],
)
def test_study_file_reads_descriptor_table(cli, tmp_path, text, settings_text):
    (tmp_path / "table.csv").write_text(text)
    (tmp_path / "pool.csv").write_text("solvent,hours\nTHF,1\nDMF,2\nnone,2\n")
    (tmp_path / "study.toml").write_text(f'name = "s"\nmaximize = "y"\n{settings_text}')
    cli("create", "study.toml", "--target", "lab.db")
    cli("ask", "study.toml", "--target", "lab.db")
    with asktell.connect(tmp_path / "lab.db") as client:
        stored = client.study("s").definition.space["solvent"].descriptors
    assert dict(stored) == {"THF": {"bp": 66, "polarity": 0.5}, "DMF": {"bp": 153}, "none": {}}


def test_study_file_reads_smiles_table(tmp_path):
    (tmp_path / "table.csv").write_text("name,CAS,SMILES\nmethanol,67-56-1,CO\nnone,,\n")
    (tmp_path / "study.toml").write_text(
        'name = "s"\nspace.solvent = {type = "choice", smiles = "table.csv"}'
    )
    choice = read_study_file(tmp_path / "study.toml")[1]["space"]["solvent"].validate("solvent")
    assert choice == Choice(["methanol", "none"], smiles=SMILES).validate("solvent")


def test_json_round_trip():
    body = b"""{"space": [{"name": "solvent", "type": "choice", "values": ["THF", "DMF"], "descriptors":
        {"labels": ["DMF", "THF"], "columns": [{"name": "bp", "values": ["NaN", 66]}]}}]}"""
    message = json_codec.loads(json_codec.dumps(json_codec.loads(body, pb.Definition)), pb.Definition)
    choice = read_settings(message)["space"]["solvent"].validate("solvent")
    assert list(choice.descriptors.items()) == [("THF", {"bp": 66}), ("DMF", {})]


@settings(max_examples=60)
@given(
    arrays(
        float,
        st.tuples(st.integers(1, 6), st.integers(1, 8)),
        elements=st.floats(allow_infinity=False) | st.just(math.nan),
    )
)
def test_distances_are_euclidean_and_separate_all_labels(table):
    distances = compute_distances(table)
    centering = np.eye(len(distances)) - 1 / len(distances)
    assert np.linalg.eigvalsh(-centering @ distances @ centering).min() > -1e-9
    assert np.array_equal(distances > 0.01, ~np.eye(len(distances), dtype=bool))


@pytest.mark.parametrize("shape", [(5, 40), (40, 5), (300, 200)])
def test_distances_average_one_in_any_units(shape):
    rng = np.random.default_rng(0)
    table = rng.standard_normal(shape)
    distances = compute_distances(table)
    assert distances[1:-2, 1:-2].sum() / (shape[0] * (shape[0] - 1)) == pytest.approx(1, abs=0.01)
    rescaled = np.column_stack([(table + 7) * 10 ** rng.uniform(-200, 200, shape[1]), np.ones(shape[0])])
    assert compute_distances(rescaled) == pytest.approx(distances)


def test_untried_label_is_predicted_from_similar_labels(local, name):
    rows = {f"ligand {index}": {"angle": index} for index in range(21)}
    space = {"ligand": Choice(list(rows), descriptors=rows), "time": Float(0, 1)}
    study = local.study(name, space=space, maximize="y")
    study.add_many([({"ligand": f"ligand {index}", "time": 0.5}, index) for index in range(0, 21, 2)])
    predictions = study.predict([{"ligand": f"ligand {index}", "time": 0.5} for index in (3, 17)])
    assert [prediction.mean for prediction in predictions] == pytest.approx([3, 17], abs=1)


@pytest.mark.parametrize("is_pool", [False, True])
def test_search_among_thousands_of_labels(is_pool):
    rng = np.random.default_rng(0)
    latent = rng.uniform(-1, 1, (3000, 3))
    frame = pd.DataFrame(latent @ rng.standard_normal((3, 40))).rename(index=str)
    losses = dict(zip(frame.index, ((latent - 0.4) ** 2).sum(axis=1), strict=True))
    space = {"ligand": Choice(list(losses), descriptors=frame)}
    if is_pool:
        space = Pool([{"ligand": label} for label in losses], descriptors={"ligand": frame})
    driver = Driver(space).run(lambda ligand: losses[ligand], 30)
    assert driver.best_value <= sorted(losses.values())[4]  # random search: probability 0.05


def test_best_follows_an_update_of_a_constrained_descriptor(local, name):
    def build_space(boiling_point):
        descriptors = {"THF": {"boiling_point": boiling_point}, "DMF": {"boiling_point": 153}}
        solvent = asktell.Choice(["THF", "DMF"], descriptors=descriptors)
        return {"solvent": solvent, "temperature": asktell.Float(25, 140)}

    constraint = "temperature <= solvent.boiling_point"
    study = local.study(name, space=build_space(166), maximize="yield", constraints=constraint)
    study.add_many([({"solvent": "THF", "temperature": 90}, 80), ({"solvent": "DMF", "temperature": 90}, 50)])
    assert study.best().id == 1
    study.update(space=build_space(66))
    assert study.best().id == 2
    assert [trial.id for trial in study.pareto()] == [2]
