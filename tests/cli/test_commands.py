import os
import subprocess
import sys

import pytest

import asktell


@pytest.fixture
def study(cli):
    with asktell.connect() as client:
        space = {"x": asktell.Float(0, 1), "kind": asktell.Choice(["a b", "c"])}
        yield client.study("s", space=space, minimize="loss")


def test_add_is_atomic(study, cli):
    assert "needs a number" in cli("add", "s", "x=0.5", "kind=c", exit_code=1)
    cli("add", "s", "loss=-2", "x=0.5", "kind=c", "--noise", "0.1")
    assert [(trial.params, trial.value, trial.noise) for trial in study.trials()] == [
        ({"x": 0.5, "kind": "c"}, -2, {"loss": 0.1})
    ]


def test_history_shows_progress_and_revisions(study, cli):
    trial = study.ask()
    assert cli("progress", "s", trial.id, 1, -0.5) == "continue\n"
    trial.tell(1.0)
    trial.correct(2.0, "a typo")
    history = cli("history", "s", trial.id, "--json")
    assert (history["curve"], [revision["values"]["loss"] for revision in history["revisions"]]) == (
        [[1, -0.5]],
        [1, 2],
    )
    assert "a typo" in cli("history", "s", trial.id)


def test_posterior_samples_match_sdk(study, cli):
    points = [{"x": x / 4, "kind": "a b"} for x in range(5)]
    study.add_many((point, point["x"]) for point in points)
    samples = cli("sample", "s", "x=0 'kind=a b'", "x=0.25 'kind=a b'", "-n", 2, "--json")
    assert samples == study.sample(points[:2], 2)
    assert [optimum["params"] for optimum in cli("optimum", "s", "-n", 2, "--json")] == [
        optimum.params for optimum in study.optimum(2)
    ]


def test_bash_completion(tmp_path):
    (command := tmp_path / "asktell").write_text(f"#!{sys.executable}\nfrom asktell.cli import main\nmain()")
    command.chmod(0o755)
    script = 'eval "$(asktell completion bash)"; COMP_WORDS=(asktell exp); COMP_CWORD=1;'
    script += '_asktell_completion asktell; echo "${COMPREPLY[@]}"'
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=environment, text=True) == "export\n"
