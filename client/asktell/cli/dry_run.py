"""`asktell run --dry-run`: one attempt, for a copy of the study's definition in a temporary database."""

import shlex
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from asktell.cli.argument_parsing import parse_params
from asktell.cli.context import CliContext
from asktell.client import connect
from asktell.domain import formatting
from asktell.errors import BrokenWorker, InvalidArgument
from asktell.study_file import resolve_study_argument
from asktell.trial import Trial
from asktell.worker.command_evaluator import Attempt, AttemptError, CommandEvaluator, CommandOptions

# These settings could finish the copy before its first trial, or refer to something on the target.
_OMITTED_SETTINGS = ("budget", "deadline", "early_stopping", "policy", "related")
_MAX_SHOWN_CHARACTERS = 4_000  # of each file


def run_dry(context: CliContext, study_reference: str, options: CommandOptions, fixed: Sequence[str]) -> None:
    name, settings = resolve_study_argument(study_reference)
    settings = settings or context.get_study(study_reference).read_definition().settings
    settings = {key: value for key, value in settings.items() if key not in _OMITTED_SETTINGS}
    with tempfile.TemporaryDirectory() as directory, connect(Path(directory, "dry-run.db")) as client:
        study = client.study(name, **settings)
        fixed_params = parse_params(study.read_definition().space, fixed, "fixed")
        evaluator = CommandEvaluator(study, options, fixed_params)
        trial = study.ask(fixed_params)
        attempt = evaluator.create_attempt(trial, "dry-run")
        error = _evaluate_trial(evaluator, trial, attempt)
        report = {
            "params": trial.params,
            "command": attempt.arguments,
            "log_directory": str(attempt.log_directory),
            "trial_directory": str(attempt.trial_directory),
            "files": {str(path): _read_start(path) for path in attempt.rendered_paths},
            "progress": study.curves().get(trial.id, []),
            "values": trial.values,
            "error": error,
        }
    context.print_result(report, lambda: _format_report(report))
    if error:
        raise SystemExit(1)


def _evaluate_trial(evaluator: CommandEvaluator, trial: Trial, attempt: Attempt) -> str:
    """Return the reason why a real trial would have no result, or an empty string."""
    try:
        trial.tell(evaluator.run_attempt(trial, attempt, threading.Event()))
    except (AttemptError, BrokenWorker) as error:
        return str(error)
    except InvalidArgument as error:
        return f"the study would reject the result: {error}"
    finally:
        evaluator.flush_progress(trial)
    return trial.reason


def _read_start(path: Path) -> str:
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_MAX_SHOWN_CHARACTERS) + "…" * len(file.read(1))
    return "(removed by the program)"


def _format_report(report: dict[str, Any]) -> str:
    lines = [
        f"Point: {formatting.format_named_values(report['params'])}",
        f"Command: {shlex.join(report['command'])}",
        f"Logs: {report['log_directory']}",
    ]
    for path, text in report["files"].items():
        lines += [f"File {path}:", *(f"    {line}".expandtabs() for line in text.splitlines())]
    if progress := report["progress"]:
        step, value = progress[-1]
        lines.append(f"Progress: {len(progress):,} reported, last the value {value:g} at step {step:g}")
    if report["values"]:
        lines.append("Result: " + ", ".join(f"{name}={value!r}" for name, value in report["values"].items()))
    if report["error"]:
        lines += f"Failed: {report['error']}".splitlines()
    return "\n".join(map(formatting.escape_control_characters, [*lines, "Nothing was stored."]))
