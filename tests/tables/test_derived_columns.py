"""The exported columns that describe how a trial ran."""

from pathlib import Path

import pandas
import pytest

import asktell
from tests.tables.helpers import import_text


@pytest.fixture
def study(create_study, local):
    name = create_study(constraints="purity >= 90").name
    with asktell.connect(local.connection.endpoint.target, worker="=node") as client:
        study = client.study(name)
        study.ask().tell({"yield": 1, "purity": 95})
        study.ask().tell({"yield": 2, "purity": 80})
        study.ask().fail("spilled")
        study.ask()
        study.add({"temp": 30, "solvent": "DMF"}, {"yield": 3, "purity": 99})
        yield study


def test_frame_has_typed_columns_and_imports_unchanged(study):
    frame, trial = study.to_frame(), study.trial(1)
    duration = (trial.finished - trial.started).total_seconds()
    cells = frame.loc[0, ["worker", "started", "finished", "duration"]]
    assert cells.tolist() == ["=node", trial.started, trial.finished, duration]
    assert frame["duration"].isna().tolist() == [False, False, False, True, True]
    assert frame[frame["feasible"]]["id"].tolist() == [1, 5]
    assert frame[~frame["feasible"]]["id"].tolist() == [2]
    assert repr(study.import_table(frame)) == "Rows: 4 already stored, 1 without a result."


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "jsonl"])
def test_export_imports_unchanged_and_is_replaced_without_backup(study, create_study, suffix):
    study.export_table(path := Path(f"all.{suffix}"))
    assert repr(study.import_table(path)) == "Rows: 4 already stored, 1 without a result."
    assert create_study().import_table(path).added == 4
    study.update(constraints="purity >= 70")
    study.export_table(path)
    assert list(Path().glob("all.*")) == [path]


def test_file_has_iso_times_and_escaped_worker(study):
    study.export_table("all.csv")
    row = pandas.read_csv("all.csv", parse_dates=["started"]).loc[0]
    assert abs(row["started"] - study.trial(1).started).total_seconds() < 0.001
    assert (row["worker"], row["feasible"]) == ("'=node", True)


def test_names_of_outcomes_and_metrics_do_not_collide(create_study):
    study = create_study(outcomes="duration")
    study.ask().tell({"yield": 1, "duration": 1000})
    frame = study.to_frame()
    assert frame.loc[0, ["duration", "feasible"]].tolist() == [1000, True]
    assert frame.loc[0, "trial_duration"] < 1000


def test_column_of_users_own_table_is_listed_as_ignored(create_study):
    assert import_text(create_study(), "temp,solvent,yield,worker\n30,DMF,1,A\n").ignored == ["worker"]
