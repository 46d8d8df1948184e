"""`asktell run` with templates, result patterns and dry runs."""

import json
import math
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import asktell
from asktell.worker.output_parsing import OutputError, parse_group
from asktell.worker.template import PlaceholderSyntax
from tests.worker.helpers import EXAMPLES_DIRECTORY, count_states

LOSS_PATTERN = ["--result-pattern", r"loss *= *(?P<loss>\S+)"]


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.fixture
def study(local, name, monkeypatch, tmp_path):
    monkeypatch.setenv("ASKTELL_TARGET", local.connection.endpoint.target)
    monkeypatch.chdir(tmp_path)
    Path("case").mkdir()
    space = {"x": asktell.Float(0, 1)}
    return local.study(name, space=space, minimize="loss", outcomes="max size", budget=1, policy="random")


@pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not installed")
def test_ngspice_example_stores_results_that_equal_reruns(cli, tmp_path):
    shutil.copytree(EXAMPLES_DIRECTORY / "ngspice", tmp_path, dirs_exist_ok=True)
    comment = re.search(r"asktell (run .*?\.cir)", Path("study.toml").read_text(), re.S)[1]
    command, *arguments = shlex.split(comment.replace("\\\n#", ""))
    cli(command, "--trials", 8, *arguments)
    with asktell.connect() as client:
        trials = client.study("filter").trials()
    assert [trial.state for trial in trials] == ["completed"] * 8
    netlist = Path("circuit/filter.cir.template").read_text()
    for trial in trials:
        Path("rerun.cir").write_text(netlist.format(**trial.params))
        output = subprocess.run(["ngspice", "-b", "rerun.cir"], capture_output=True, text=True, check=True)
        measurements = re.findall(r"^(peak|rise_time) *= *(\S+)", output.stdout, re.M)
        assert trial.values == {name: float(text) for name, text in measurements}


def test_concurrent_attempts_share_no_file(study, cli):
    study.update(budget=8)
    Path("case/input.dat.template").write_text("loss = {x}\n")
    Path("shared").write_text("")
    Path("case/history").symlink_to("../shared")
    script = 'cat input.dat >> history; sleep 0.2; cp history out; test "$PWD" = {trial_directory}'
    options = ["--workers", 4, "--template", "case", "--result-file", "out", *LOSS_PATTERN]
    cli("run", study.name, *options, "--", "sh", "-c", script)
    assert [trial.value == trial.params["x"] for trial in study.trials()] == [True] * 8
    assert (list_names(Path("case")), Path("shared").read_text()) == (["history", "input.dat.template"], "")


def test_template_keeps_bytes_modes_and_literal_values(study, cli):
    label = """a 'b' "c" $(touch injected) {x} \\1 é"""
    study.update(space={"x": asktell.Int(7, 8), "label": asktell.Choice([label])})
    Path("case/system").mkdir()
    Path("case/system/in.template").write_bytes(
        b"\xb5m {x:03d}\r\n{label} {label:json} {{x}} {RL} {{0}} ${x}"
    )
    Path("case/system/in").write_text("outdated")
    Path("case/mesh").write_text("{x}")
    Path("case/stdout.template").write_text("#!/bin/sh\nprintf %s {label:shell} > received; echo 1")
    Path("case/stdout.template").chmod(0o755)
    cli("run", study.name, "--template", "case", "--fixed", "x=7", "--", "./stdout")
    directory = Path("asktell-logs", study.name, "1.1/work")
    expected_text = f"m 007\r\n{label} {json.dumps(label)} {{x}} {{RL}} {{{{0}}}} ${{x}}"
    assert (directory / "system/in").read_bytes() == b"\xb5" + expected_text.encode()
    assert [(directory / name).read_text() for name in ("mesh", "received")] == ["{x}", label]
    assert list_names(directory) == ["mesh", "received", "stdout", "system"]


def test_inactive_parameters_and_other_braces():
    text = PlaceholderSyntax(["a", "b"]).render_text("{a:.1f} [{b:.1f}] {b:json} {a: 1} {{a:.1f}}", {"a": 2})
    assert text == "2.0 [] null {a: 1} {a:.1f}"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("true", "did not write its result file"),
        ("test -e ../../1.1/work/out && exit; echo loss=2 > out; exit 1", "did not write its result file"),
        ("exec 3> out; echo loss=2 >&3; sleep 100 > /dev/null &", "still had the result file open"),
        ("echo diverged > out", "no match for 'loss'"),
        ("printf 'loss=2\\nloss=*****' > out", "'*****' where the pattern expects a number"),
    ],
)
def test_stale_or_incomplete_result_file_is_not_stored(study, cli, script, reason):
    Path("case/out").write_text("loss=1")
    options = ["--template", "case", "--result-file", "out", *LOSS_PATTERN]
    cli("run", study.name, *options, "--", "sh", "-c", script)
    (trial,) = study.trials()
    assert (trial.state, trial.values) == ("failed", {})
    assert reason in trial.reason


@pytest.mark.parametrize(
    "patterns",
    [[r"loss (?P<loss>\S+)$|size\n(?P<max_size>.*)"], [r"loss (\S+)", r"size\s+(?P<max_size>\S+)"]],
)
def test_last_match_of_each_group_is_stored(study, cli, patterns):
    output = r"loss 9\r\nsize\r\n 0.25-100\r\nloss \033[1m-1.5D-03\033[0m\r\ndone\r\n"
    cli("run", study.name, *(f"--result-pattern={pattern}" for pattern in patterns), "--", "printf", output)
    assert study.trial(1).values == {"loss": -1.5e-3, "max size": 0.25e-100}


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"=(\S+)", "e=.5d+2 J", 50),
        (r"=(\S+)", "e=-Infinity", -math.inf),
        (r"=(\S+)", "e=<1D-3", asktell.Censored(upper=1e-3)),
        (r"=(\d+\.\d+)", "e=1.5.", 1.5),
        (r"(\d+)/", "epoch-3/10", 3),
        (r"(.{8})$", " 1.0E+00-2.0E+00", -2),
        (r"=([\d.E+-]+)", "e=1.5D-03", None),
        (r"=([\d.]+)", "e=1.5-103", None),
        (r"=(\d+)", "e=1.5", None),
        (r"e\D*([\d.]+)", "e = -1.5", None),
        (r".*(\d\.\d+)", "e=21.5", None),
        (r"(\d+)$", "e=1e-03", None),
    ],
)
def test_only_whole_numbers_are_captured(pattern, text, expected):
    if expected is None:
        with pytest.raises(OutputError, match="captures only"):
            parse_group(re.search(pattern, text), 1)
    else:
        assert parse_group(re.search(pattern, text), 1) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"{x:d}", [], "cannot format"),
        (b"{x:.1f}", [], "use more digits"),
        (b"{x} {trialid:03d}", [], "did you mean {trial_id}"),
        ("{x}".encode("utf-16"), [], "save it as UTF-8"),
        (b"{x}", ["--logs", "case/logs"], "must not be copied"),
        (b"{x}", ["--result-file", "../out"], "relative path inside"),
        (b"{x}", ["--result-file", "in"], "is an input file"),
        (b"{x}", ["--result-pattern", "(?P<los>.*)"], "objective 'loss'"),
        (b"{x}", ["--result-pattern", "(?P<loss>"], "not a regular expression"),
        (b"{x}", ["--progress-pattern", "(?P<step>.*)"], "needs the groups"),
    ],
)
def test_invalid_setup_is_rejected_before_first_ask(study, cli, content, options, message):
    Path("case/in.template").write_bytes(content)
    assert message in cli("run", study.name, "--template", "case", *options, "--", "cat", "in", exit_code=1)
    assert study.trials() == []


def test_format_that_represents_each_step_is_accepted(study, cli):
    study.update(space={"x": asktell.Float(0, 1, step=0.1)})
    cli("run", study.name, "--", "echo", "{x:.1f}")
    assert study.trial(1).value == study.trial(1).params["x"]


def test_dry_run_shows_attempt_and_changes_no_study(study, cli):
    Path("case/in.template").write_text("asktell-progress 1 2\nloss = {x:.3f}\n")
    previous_change = study.status().change
    options = [study.name, "--dry-run", "--template", "case", "--fixed", "x=0.25"]
    output = cli("run", *options, *LOSS_PATTERN, "--", "cat", "in")
    for text in ("Command: cat in", "    loss = 0.250", "value 2 at step 1", "Result: loss=0.25"):
        assert text in output
    assert "loss = 0.250" in cli("run", "--json", *options, "--", "cat", "in", exit_code=1)["error"]
    assert "would reject" in cli("run", *options, "--", "echo", '{"los": 1}', exit_code=1)
    assert (study.status().change, count_states(study)) == (previous_change, {})


def test_dry_run_of_study_file_creates_no_database(cli):
    report = cli("run", EXAMPLES_DIRECTORY / "train.toml", "--dry-run", "--json", "--", "echo", "{rate}")
    assert report["values"] == {"loss": report["params"]["rate"]}
    assert not Path("asktell.db").exists()
