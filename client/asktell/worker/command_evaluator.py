"""Evaluates a trial by running a command.

The output is a result only if the process exits with status 0, uninterrupted, and the output is complete.
"""

import itertools
import json
import logging
import math
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asktell.domain.space import Space
from asktell.domain.validation import Value
from asktell.errors import BrokenWorker, InvalidArgument
from asktell.trial import Trial
from asktell.worker.directory_template import DirectoryTemplate
from asktell.worker.launch import PARAMETER_PREFIX, assign_variables, build_command
from asktell.worker.output_parsing import OutputError
from asktell.worker.process_group import ProcessGroup, terminate_groups
from asktell.worker.progress_lines import POLL_INTERVAL_SECONDS, ProgressReader, ProgressSyntax
from asktell.worker.reports import ADDRESS_VARIABLE, ReportListener
from asktell.worker.result_reader import ResultReader
from asktell.worker.signals import SIGNAL_DELAY_SECONDS
from asktell.worker.template import CommandTemplate, check_format, format_argument, list_probe_values

if TYPE_CHECKING:
    from asktell.study import Study

log = logging.getLogger("asktell")

_BUILTIN_EXAMPLE_VALUES: dict[str, Value] = {"trial_id": 1, "slot": 0} | dict.fromkeys(
    ("trial_key", "params_file", "result_file", "trial_directory"), ""
)
_MAX_STDERR_TAIL_BYTES = 2_000


class AttemptError(Exception):
    """An attempt ended without a result."""


@dataclass(frozen=True)
class CommandOptions:
    command: Sequence[str]
    log_directory: Path
    timeout_seconds: float | None
    grace_seconds: float
    template_directory: Path | None
    result_path: Path | None
    """The result file, relative to the trial directory."""
    result_patterns: Sequence[str]
    progress_pattern: str | None
    database_path: Path | None
    """The target, if it is a file. Copying an open SQLite file would release this process's locks on it."""


@dataclass
class Attempt:
    log_directory: Path
    arguments: list[str] = field(default_factory=list)
    rendered_paths: list[Path] = field(default_factory=list)

    @property
    def trial_directory(self) -> Path:
        """A subdirectory, so that the program's files cannot collide with the logs."""
        return self.log_directory / "work"


class CommandEvaluator:
    def __init__(self, study: Study, options: CommandOptions, fixed_names: Collection[str]) -> None:
        definition = study.read_definition()
        space, names = definition.space, [*definition.space, *_BUILTIN_EXAMPLE_VALUES]
        self._options, self._fixed_names = options, fixed_names
        self._command = CommandTemplate(options.command, names)
        self._placeholders = set(self._command.placeholders)
        self._directory_template = None
        if options.template_directory:
            worker_paths = list(filter(None, [options.log_directory, options.database_path]))
            self._directory_template = DirectoryTemplate(
                options.template_directory, names, options.result_path, worker_paths
            )
            self._placeholders |= self._directory_template.placeholders
        self._placeholder_names = {placeholder.name for placeholder in self._placeholders}
        self._result_reader = ResultReader(
            definition, options.result_patterns, options.result_path, "result_file" in self._placeholder_names
        )
        self._progress_syntax = ProgressSyntax(options.progress_pattern, definition)
        self._variables = assign_variables(space)
        # A command that takes parameters as arguments cannot be assumed to read an added one's variable.
        uses_arguments = not self._placeholder_names.isdisjoint(space)
        self._expected_names = set(space) - set(definition.previous if uses_arguments else ())
        self._check_parameters(space)
        self._check_placeholders(space)
        self._log_directory = options.log_directory.absolute() / re.sub(r"[^\w-]", "_", study.name)[:60]
        self._lock, self._terminated_event = threading.Lock(), threading.Event()
        self._groups_by_slot: dict[int, ProcessGroup] = {}
        self._progress_readers: dict[str, ProgressReader] = {}  # by trial key

    def __call__(self, trial: Trial, shutdown_event: threading.Event) -> Any:
        self._check_parameters(trial.params)
        self.flush_progress(trial)  # of the previous attempt
        if trial.state == "stopped":
            return None
        return self.run_attempt(trial, self.create_attempt(trial, str(trial.id)), shutdown_event)

    def create_attempt(self, trial: Trial, prefix: str) -> Attempt:
        """Create a new directory, so that a retry overwrites no log and reads no stale result."""
        try:
            self._log_directory.mkdir(parents=True, exist_ok=True)
            for attempt_number in itertools.count(1):
                attempt = Attempt(self._log_directory / f"{prefix}.{attempt_number}")
                with suppress(FileExistsError):
                    attempt.log_directory.mkdir()
                    break
            (attempt.log_directory / "params.json").write_text(json.dumps(trial.params), encoding="utf-8")
            attempt.trial_directory.mkdir()
            if self._directory_template:
                self._directory_template.copy_files(attempt.trial_directory)
        except OSError as error:
            raise BrokenWorker(f"the command cannot start, for lack of its directory: {error}") from None
        return attempt

    def run_attempt(self, trial: Trial, attempt: Attempt, shutdown_event: threading.Event) -> Any:
        """Return the result, or None if early stopping has ended `trial`."""
        with ExitStack() as stack:
            with self._lock:
                if shutdown_event.is_set():
                    raise AttemptError
                slot = next(slot for slot in itertools.count() if slot not in self._groups_by_slot)
                try:
                    listener = stack.enter_context(ReportListener(trial.report))
                    group = self._start_command(trial, slot, attempt, listener.address)
                except (OSError, InvalidArgument) as error:
                    hint = _format_start_hint(error, has_template=bool(self._directory_template))
                    raise BrokenWorker(f"the command cannot start: {error}{hint}") from None
                self._groups_by_slot[slot] = group
                stack.callback(self._release_slot, slot)
            try:
                failure_cause = self._wait_for_exit(trial, attempt, group)
                if is_interrupted := shutdown_event.wait(SIGNAL_DELAY_SECONDS):
                    self._terminated_event.wait()  # descendants also get `grace_seconds`
            finally:
                job_signal = group.close(
                    0 if self._terminated_event.is_set() else self._options.grace_seconds
                )
        if is_interrupted:
            raise AttemptError
        if job_signal:
            shutdown_event.set()
            raise KeyboardInterrupt if job_signal == signal.SIGINT else SystemExit(128 + job_signal)
        if trial.state == "stopped":
            return None
        if not failure_cause:
            try:
                return self._result_reader.read_result(
                    group.output, attempt.log_directory / "stdout", self._get_result_path(attempt)
                )
            except OutputError as error:
                failure_cause = str(error)
        stderr_tail = _read_tail(attempt.log_directory / "stderr", _MAX_STDERR_TAIL_BYTES)
        summary = f": {stderr_tail.splitlines()[-1]}" if stderr_tail else ""
        location = f"Log directory: {attempt.log_directory}"
        raise AttemptError(f"{stderr_tail}\n{location}\nthe program {failure_cause}{summary}".strip())

    def flush_progress(self, trial: Trial) -> None:
        """Report the lines that were still unreported at the program's exit.

        Call it after the result is stored: a report could stop the finished trial, or block in an outage.
        """
        if reader := self._progress_readers.pop(trial.key, None):
            reader.flush_reports()

    def _check_placeholders(self, space: Space) -> None:
        for placeholder in sorted(self._placeholders):
            if (name := placeholder.name) not in space:
                check_format(placeholder, [_BUILTIN_EXAMPLE_VALUES[name]])
            elif placeholder.format_spec:
                check_format(placeholder, list_probe_values(space[name]))
        if self._directory_template and "params_file" not in self._placeholder_names:
            for name in sorted(space.keys() - self._placeholder_names - set(self._fixed_names)):
                log.warning(
                    "asktell: {%s} is in no argument or *.template file, so the program must read %s",
                    name,
                    self._variables[name],
                )

    def _check_parameters(self, names: Iterable[str]) -> None:
        """Raise `BrokenWorker` if a parameter would be recorded without reaching the program."""
        if "params_file" in self._placeholder_names:
            return
        for name in names:
            if name in self._fixed_names or name in self._placeholder_names:
                continue
            if name not in self._expected_names:
                cause = "it was added to the study later"
            elif name not in self._variables:
                cause = "its environment variable would be the same as another parameter's"
            else:
                continue
            raise BrokenWorker(
                f"the command does not receive the parameter {name!r}: {cause}. "
                f"Pass {{{name}}} or {{params_file}} to the program, or set its value with --fixed"
            )

    def format_error(self, error: Exception) -> str:
        return str(error)

    def cancel_evaluations(self) -> None:
        with self._lock:
            groups = list(self._groups_by_slot.values())
        try:
            terminate_groups(groups, self._options.grace_seconds)
        finally:
            self._terminated_event.set()

    def _release_slot(self, slot: int) -> None:
        with self._lock:
            del self._groups_by_slot[slot]

    def _get_result_path(self, attempt: Attempt) -> Path:
        path = self._options.result_path
        return attempt.trial_directory / path if path else attempt.log_directory / "result"

    def _start_command(self, trial: Trial, slot: int, attempt: Attempt, report_address: str) -> ProcessGroup:
        builtin_values: dict[str, Value] = {"trial_id": trial.id, "trial_key": trial.key, "slot": slot}
        builtin_values["params_file"] = str(attempt.log_directory / "params.json")
        builtin_values["trial_directory"] = str(attempt.trial_directory)
        environment = {
            name: text
            for name, text in os.environ.items()
            if name != "ASKTELL_TOKEN" and not name.startswith(PARAMETER_PREFIX)
        }
        environment |= {f"ASKTELL_{name.upper()}": str(value) for name, value in builtin_values.items()}
        environment["ASKTELL_STUDY"] = trial.study.name
        environment["ASKTELL_TARGET"] = repr(trial.study.connection.endpoint)  # has no credentials
        environment[ADDRESS_VARIABLE] = report_address
        for name in trial.params.keys() & self._variables.keys():
            environment[self._variables[name]] = format_argument(trial.params[name])
        environment.setdefault("PYTHONUNBUFFERED", "1")  # progress lines must arrive before the exit
        values = builtin_values | {"result_file": str(self._get_result_path(attempt))} | trial.params
        attempt.arguments = self._command.render_arguments(values)
        working_directory = None
        if template := self._directory_template:
            working_directory = attempt.trial_directory
            environment["PWD"] = str(working_directory)
            template.render_files(working_directory, values)
            attempt.rendered_paths = [working_directory / path for path in template.rendered_paths]
        return ProcessGroup(
            build_command(attempt.arguments), attempt.log_directory, environment, working_directory
        )

    def _wait_for_exit(self, trial: Trial, attempt: Attempt, group: ProcessGroup) -> str:
        """Return the cause of failure, or an empty string if the attempt succeeded."""
        timeout_seconds = self._options.timeout_seconds or math.inf
        deadline = time.monotonic() + timeout_seconds
        log_paths = [attempt.log_directory / name for name in ("stdout", "stderr")]
        reader = self._progress_readers[trial.key] = ProgressReader(trial, self._progress_syntax, log_paths)
        try:
            while (
                group.process.poll() is None and not reader.is_trial_stopped and time.monotonic() < deadline
            ):
                with suppress(subprocess.TimeoutExpired):
                    group.process.wait(POLL_INTERVAL_SECONDS)
            exit_status = group.process.poll()
        finally:
            reader.stop_following()
        if exit_status is None:
            terminate_groups([group], self._options.grace_seconds)
            return (
                "was stopped early" if reader.is_trial_stopped else f"timed out after {timeout_seconds:g} s"
            )
        if exit_status < 0:
            return f"was killed by signal {-exit_status} ({signal.strsignal(-exit_status)})"
        if exit_status:
            return f"failed with exit status {exit_status}"
        if not group.output.wait_until_complete() and not self._result_reader.uses_file:
            return "exited, but a process that it started kept writing to standard output"
        if self._result_reader.uses_file and group.is_file_open(self._get_result_path(attempt)):
            return "exited, but a process that it started still had the result file open"
        if error := group.output.log_error:  # the program's own files may be truncated too
            return f"may have incomplete output, because its log could not be written ({error})"
        return ""


def _format_start_hint(error: Exception, has_template: bool) -> str:
    name = str(error.filename) if isinstance(error, FileNotFoundError) else ""
    if name and Path(name).is_file():
        if has_template:
            return f"; it runs in a copy of the template, so use {Path(name).absolute()}"
        if "/" not in name:
            return f"; for the file in the working directory, use ./{name}"
    return "; it runs without a shell, so put no quotes around the whole command" if " " in name else ""


def _read_tail(path: Path, max_bytes: int) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - max_bytes, 0))
        return file.read(max_bytes).decode("utf-8-sig", errors="replace").strip()
