"""examples/train_network.py, interrupted and resumed."""

import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import asktell
from tests.harness import wait_until

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "train_network.py"


def test_interrupted_training_resumes_from_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    example = runpy.run_path(EXAMPLE_PATH)
    command = [sys.executable, EXAMPLE_PATH, "--budget", "6"]
    with asktell.connect() as client:
        study = client.study(
            "network",
            example["SPACE"],
            minimize="loss",
            budget=6,
            seed=0,
            early_stopping=asktell.EarlyStopping(example["EPOCH_COUNT"]),
        )
        trial = study.enqueue({"learning_rate_init": 0.02, "alpha": 1e-4, "hidden_layer_sizes": 64})
        with subprocess.Popen(command, start_new_session=True) as process:
            wait_until(Path("checkpoints", trial.key).exists)
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        assert study.trial(1).state == "queued"
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        assert "Trial 1 resumes after epoch" in output
        assert {trial.state for trial in study.trials()} == {"completed", "stopped"}
        assert all(trial.revision == 1 for trial in study.trials())
        resumed_curve, uninterrupted_curve = study.curves([1])[1], []
    stub_trial = SimpleNamespace(key="rerun", report=lambda *report: uninterrupted_curve.append(report))
    example["train"](stub_trial, **trial.params)
    assert len(resumed_curve) > 1
    assert dict(resumed_curve) == pytest.approx(dict(uninterrupted_curve[: len(resumed_curve)]))
