from pathlib import Path

import pandas
import pytest

import asktell

SPACE = {"temp": asktell.Float(20, 2000), "solvent": asktell.Choice(["DMF", "toluène", "=1+1"])}
HEADER = "temp,solvent,yield\n"


def write_csv(text):
    (path := Path("table.csv")).write_text(text, encoding="utf-8", newline="")
    return path


def import_text(study, text, **options):
    return study.import_table(write_csv(text), **options)


def assert_rejected(study, table, message, **options):
    """`table` is CSV text, a path or a frame."""
    change = study.status().change
    with pytest.raises((asktell.InvalidArgument, asktell.Conflict), match=message):
        study.import_table(write_csv(table) if isinstance(table, str) else table, **options)
    assert study.status().change == change


def list_values(study):
    return [trial.value for trial in study.trials()]


def edit_export(study, *edits):
    """Return the study's export as a frame of text, with one mapping of replaced cells for each row."""
    study.export_table("export.csv")
    frame = pandas.read_csv("export.csv", dtype=str)
    for row_index, cells in enumerate(edits):
        for column, cell in cells.items():
            frame.loc[row_index, column] = str(cell)
    return frame
