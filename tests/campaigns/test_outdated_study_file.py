"""A study file that matches an earlier version of its study."""

import subprocess
from pathlib import Path

import pytest

import asktell
from tests.harness import ASKTELL
from tests.studies import take_snapshot


def write_study_file(parameter, settings=""):
    Path("study.toml").write_text(
        f'name = "s"\nminimize = "loss"\npolicy = "random"\n{settings}\n[space]\nx = {{ {parameter} }}\n'
    )


def test_reverted_file_requires_update(cli):
    for high, command in [(90, "create"), (200, "update")]:
        write_study_file(f'type = "float", low = 0, high = {high}')
        cli(command, "study.toml")
    write_study_file('type = "float", low = 0, high = 90')
    process = subprocess.run([*ASKTELL, "ask", "study.toml", "-n", "8"], capture_output=True, text=True)
    assert process.returncode == 1
    assert "space.x" in process.stderr and "asktell update study.toml" in process.stderr
    assert cli("--json", "trials", "s") == []
    cli("update", "study.toml")
    assert max(trial["params"]["x"] for trial in cli("--json", "ask", "study.toml", "-n", 8)) <= 90


GRID_PARAMETER = 'type = "int", low = 0, high = 90, step = 10'


@pytest.mark.parametrize(
    ("parameter", "update", "expected_error"),
    [
        (GRID_PARAMETER, {"budget": 20}, None),
        (GRID_PARAMETER, {"space": {"x": asktell.Int(20, 60, step=20)}}, None),
        (GRID_PARAMETER, {"space": {"x": asktell.Int(0, 90, step=5)}}, "space.x"),
        (GRID_PARAMETER, {"space": {"x": asktell.Float(0, 90)}}, "space.x"),
        (GRID_PARAMETER, {"constraints": None}, "x <= 80"),
        (GRID_PARAMETER, {"space": {"x": asktell.Int(0, 90, step=10), "z": asktell.Int(0, 1)}}, "space.z"),
        ('type = "ordinal", values = [1, 2, 3]', {"space": {"x": asktell.Ordinal([1, 2])}}, None),
        ('type = "ordinal", values = [1, 2, 3]', {"space": {"x": asktell.Ordinal([1, 4])}}, "space.x"),
    ],
)
def test_outdated_file_is_accepted_only_if_it_covers_current_space(cli, parameter, update, expected_error):
    write_study_file(parameter, 'budget = 10\nconstraints = ["x <= 80"]')
    cli("create", "study.toml")
    with asktell.connect() as client:
        (study := client.study("s")).update(**update)
        initial_snapshot = take_snapshot(study)
        if expected_error:
            assert expected_error in cli("ask", "study.toml", exit_code=1)
            assert take_snapshot(study) == initial_snapshot
        else:
            assert len(cli("--json", "ask", "study.toml")) == 1


def test_running_loop_follows_live_update(cli):
    write_study_file('type = "float", low = 0, high = 90', "budget = 3")
    cli("create", "study.toml")
    with asktell.connect() as client:
        for trial in (study := client.study("s")):
            trial.tell(1.0)
            write_study_file('type = "float", low = 100, high = 200', "budget = 3")
            cli("update", "study.toml")
        assert [trial.params["x"] >= 100 for trial in study.trials()] == [False, True, True]
