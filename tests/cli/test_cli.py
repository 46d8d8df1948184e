"""Study and trial commands, with text and JSON output."""

import re
from pathlib import Path

import pytest

from asktell.cli import main

STUDY_FILE = """
name = "coupling"
maximize = "yield"
outcomes = ["cost"]
budget = 4

[space]
temperature = { type = "float", low = 60, high = 120 }
solvent = { type = "choice", values = ["DMF", "1", 2] }
"""


@pytest.fixture
def cli_with_study(cli):
    Path("study.toml").write_text(STUDY_FILE)
    cli("create", "study.toml")
    return cli


def test_manual_ask_tell_workflow(cli_with_study):
    cli = cli_with_study
    cli("enqueue", "coupling", "temperature=70", "solvent=1")
    new_trials = cli("ask", "coupling", "-n", 3, "--json")
    assert (new_trials[0]["params"], [trial["id"] for trial in new_trials]) == (
        {"temperature": 70, "solvent": "1"},
        [1, 2, 3],
    )
    assert cli("ask", "coupling", "--fixed", "solvent=2", "--json")[0]["params"]["solvent"] == 2
    assert "manual" in cli("status", "coupling")
    cli("tell", "coupling", 1, -81.5)
    cli("tell", "coupling", new_trials[1]["uid"], "yield=-90", "cost=3", "--param", "temperature=99")
    cli("tell", "coupling", 3, "nan")
    cli("cancel", "coupling", 4)
    assert cli("--json", "best", "coupling").items() >= {"id": 1, "value": -81.5}.items()
    assert "correct" in cli("tell", "coupling", 2, 90, exit_code=1)
    cli("tell", "coupling", 2, 90, "--correct")
    trials = cli("trials", "coupling", "--json")
    assert [(trial["state"], trial["values"]) for trial in trials[1:]] == [
        ("completed", {"yield": 90, "cost": 3}),
        ("failed", {"yield": "NaN"}),
        ("cancelled", {}),
    ]
    assert trials[1]["params"]["temperature"] == 99
    assert "completed" in cli("trials", "coupling")


def test_study_update_pause_and_delete(cli_with_study):
    cli = cli_with_study
    cli("ask", "coupling", "-n", 4)
    assert cli("ask", "coupling", "--json", exit_code=1)["error"] == "StudyFinished"
    Path("study.toml").write_text(STUDY_FILE.replace("budget = 4", "budget = 5"))
    assert "stored 4, given 5" in cli("create", "study.toml", exit_code=1)
    cli("update", "study.toml")
    cli("pause", "coupling")
    assert "paused" in cli("status")
    cli("resume", "coupling")
    assert cli("ask", "coupling", "--json")[0]["id"] == 5
    assert "--yes" in cli("delete", "coupling", "--json", exit_code=2)["message"]
    assert "'coupling' and its 5 trials" in cli("delete", "coupling", exit_code=1)
    cli("delete", "coupling", "--yes")
    assert cli("status", "--json") == []


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("low =", "lo =", "did you mean 'low'"),
        ('"float"', '"flot"', "temperature.type"),
        ("budget", "bugdet", "'budget'"),
        ("[space]", "[space", "line 7"),
    ],
)
def test_invalid_study_file_error_names_field(cli, original, replacement, message):
    Path("study.toml").write_text(STUDY_FILE.replace(original, replacement))
    assert message in cli("create", "study.toml", exit_code=1)


def test_invalid_target_creates_no_file(cli):
    assert "there is no" in cli("status", "--target", "studeis.db", exit_code=1)
    Path("study.toml").write_text(STUDY_FILE)
    assert "grpc://localhost:7117" in cli("create", "study.toml", "--target", "localhost:7117", exit_code=1)
    assert list(Path().iterdir()) == [Path("study.toml")]


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        ("--json bets coupling", "bets"),
        ("--json --traget x best", "--traget"),
        ("best --json", "STUDY"),
        ("ask coupling -n few --json", "few"),
        ("token create --json", "NAME"),
        ("tell coupling 1 -3 --noize 1 --json", "--noize"),
    ],
)
def test_usage_error_is_printed_as_json(cli, command_line, cause):
    response = cli(*command_line.split(), exit_code=2)
    assert response["error"] == "InvalidArgument"
    assert cause in response["message"]


def test_study_argument_accepts_study_file(cli):
    Path("study.toml").write_text(STUDY_FILE)
    cli("ask", "study.toml")
    Path("study.toml").write_text(
        STUDY_FILE.replace("budget = 4", "budget = 5")
    )  # `tell` accepts a changed file
    cli("tell", "study.toml", 1, 81.5)
    assert cli("best", "study.toml", "--json")["value"] == 81.5
    assert "asktell.db has no study 'Coupling', only 'coupling'" in cli("best", "Coupling", exit_code=1)


def test_study_file_resolves_related_study(cli_with_study):
    cli = cli_with_study
    for temperature in (70, 90, 110):
        cli("add", "coupling", f"temperature={temperature}", "solvent=DMF", f"yield={-abs(temperature - 90)}")
    Path("next.toml").write_text(STUDY_FILE.replace('"coupling"', '"next"\nrelated = "coupling"'))
    assert cli("ask", "next.toml", "--json")[0]["params"] == {"temperature": 90, "solvent": "DMF"}


def test_help_lists_every_command_once(cli):
    assert sorted(re.findall(r"^  ([a-z][a-z-]*)  ", cli("--help"), re.M)) == sorted(main.commands)


def test_names_and_labels_may_contain_equals_sign(cli):
    space = '"a=b" = { type = "choice", values = ["C=C", "C=O"] }'
    Path("odd.toml").write_text(f'name = "odd"\nmaximize = "F1 (t=0.5)"\n[space]\n{space}\n')
    cli("create", "odd.toml")
    cli("add", "odd", "a=b=C=O", "F1 (t=0.5)=0.75")
    assert cli("export", "odd", "-", "--json").items() >= {"a=b": "C=O", "F1 (t=0.5)": 0.75}.items()


@pytest.mark.parametrize(
    "command_line", ["create study.toml", "ask study.toml", "import study.toml results.csv"]
)
def test_new_database_path_is_printed_once(cli, command_line):
    Path("study.toml").write_text(STUDY_FILE)
    Path("results.csv").write_text("temperature,solvent,yield\n80,DMF,55\n")
    assert f"Started a new database, {Path('asktell.db').absolute()}" in cli(*command_line.split())
    assert "database" not in cli(*command_line.split())
