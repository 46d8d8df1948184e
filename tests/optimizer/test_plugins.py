"""Policies from installed packages."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from asktell import Float, InvalidArgument, NotFound

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_policy"
SPACE = {"a": Float(0, 1), "b": Float(0, 1)}


@pytest.fixture
def installed_example(tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=EXAMPLE, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")


def test_installed_policy_is_selected_by_name_and_keeps_the_constraints(installed_example, local, name):
    study = local.study(
        name, space=SPACE, maximize="y", constraints="a + b <= 1", policy="evolution", budget=40, seed=0
    )
    for trial in study:
        assert trial.source == "evolution"
        assert min(trial.params.values()) >= 0
        assert sum(trial.params.values()) <= 1
        trial.tell(trial.params["a"] * trial.params["b"])
    # The maximum is 1/4, and uniform points average 1/12.
    assert sum(trial.value for trial in study.trials()[-10:]) / 10 > 0.2


@pytest.mark.parametrize("policy", ["evolutoin", "os:getcwd", "this"])
def test_unknown_policy_is_rejected_without_an_import(local, name, policy):
    with pytest.raises(InvalidArgument, match=f"unknown policy '{policy}'"):
        local.study(name, space=SPACE, maximize="y", policy=policy)
    with pytest.raises(NotFound):
        local.study(name)
    assert "this" not in sys.modules
