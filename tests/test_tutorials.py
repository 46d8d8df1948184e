"""The command-line tutorials of docs/tutorials.md, run verbatim."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import asktell
from tests.network.doc_samples import extract_code_blocks

PAGE = "tutorials.md"


def run_script(script, directory):
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": search_path, "ASKTELL_TARGET": "asktell.db"}
    subprocess.run(["sh", "-ec", script], cwd=directory, env=environment, check=True)


def test_laboratory_tutorial_stores_a_batch_and_asks_for_the_next(tmp_path):
    (tmp_path / "coupling.toml").write_text(extract_code_blocks(PAGE, "toml")[0])
    ask_script, import_script, _ = extract_code_blocks(PAGE, "sh")
    run_script(ask_script, tmp_path)
    rows = list(csv.DictReader((tmp_path / "batch.csv").read_text(encoding="utf-8-sig").splitlines()))
    with (tmp_path / "batch.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for row, cell in zip(rows, ["failed", "<1", 12, 25, 31, 40, 52, 60], strict=True):
            writer.writerow(row | {"yield": cell})
    run_script(import_script, tmp_path)
    with asktell.connect(tmp_path / "asktell.db") as client:
        study = client.study("coupling")
        assert study.best().value == 60
        assert [len(study.trials(state)) for state in ("failed", "completed", "running")] == [1, 7, 8]


def test_simulation_tutorial_finds_a_feasible_beam(tmp_path):
    (tmp_path / "beam.py").write_text(extract_code_blocks(PAGE, "python")[-1])
    (tmp_path / "beam.toml").write_text(extract_code_blocks(PAGE, "toml")[-1])
    run_script(extract_code_blocks(PAGE, "sh")[-1], tmp_path)
    with asktell.connect(tmp_path / "asktell.db") as client:
        study = client.study("beam")
        assert len(study.trials("completed")) == 12
        assert study.best().values["deflection"] <= 0.02
