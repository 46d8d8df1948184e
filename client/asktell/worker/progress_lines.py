"""Reports the progress lines that a program prints.

The lines are read from the attempt's logs, so a slow or unavailable server never blocks the program.
"""

import logging
import re
import threading
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from asktell.domain import validation
from asktell.domain.definition import Definition
from asktell.errors import Error, InvalidArgument
from asktell.trial import Trial
from asktell.worker.output_parsing import (
    OutputError,
    compile_pattern,
    decode_output,
    map_group_names,
    parse_group,
)

log = logging.getLogger("asktell")

POLL_INTERVAL_SECONDS = 0.05
_LINE_PREFIX = "asktell-progress "
_CHUNK_BYTES = 2**16  # also the maximum length of a progress line
_JOIN_TIMEOUT_SECONDS = 1.0


class ProgressSyntax:
    """`asktell-progress STEP VALUE`, `asktell-progress STEP NAME=VALUE...`, or the user's `pattern`."""

    def __init__(self, pattern: str | None, definition: Definition) -> None:
        self.outcomes_by_name = {"value": definition.objective} | map_group_names(definition)
        self.pattern = compile_pattern(pattern, "progress-pattern") if pattern else None
        if self.pattern:
            names = self.pattern.groupindex.keys() - {"step"}
            for name in names:
                validation.validate_member(name, self.outcomes_by_name, "progress-pattern", "outcome")
            objectives = set(definition.objectives) if definition.early_stopping else {definition.objective}
            if "step" not in self.pattern.groupindex or objectives - {*map(self.outcomes_by_name.get, names)}:
                raise InvalidArgument(
                    f"progress-pattern: {pattern!r} needs the groups `step` and {sorted(objectives)}; "
                    "`value` stands for the first objective"
                )


class ProgressReader:
    """Reports in a thread until `stop_following`. `flush_reports` then reports the remaining lines."""

    def __init__(self, trial: Trial, syntax: ProgressSyntax, log_paths: Iterable[Path]) -> None:
        self._trial, self._syntax = trial, syntax
        self._offsets = dict.fromkeys(log_paths, 0)
        self._reports: deque[tuple[float, dict[str, float]]] = deque()
        self._step: float | None = None
        self._values: dict[str, float] = {}  # of the groups that have matched since the last report
        self._has_warned = False
        self.is_trial_stopped = False
        """Whether early stopping ended the trial in response to a progress line."""
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._follow_logs, name="asktell-progress", daemon=True)
        self._thread.start()

    def stop_following(self) -> None:
        self._stop_event.set()
        self._thread.join(_JOIN_TIMEOUT_SECONDS)  # a report blocks during an outage

    def flush_reports(self) -> None:
        self._thread.join()
        while self._send_next_report():
            pass

    def _follow_logs(self) -> None:
        while not self._stop_event.is_set():
            if not self._send_next_report():
                self._stop_event.wait(POLL_INTERVAL_SECONDS)

    def _send_next_report(self) -> bool:
        """Send one report or read one chunk of each log. Return False if there is nothing to do."""
        if self._trial.state == "stopped":
            return False
        if not self._reports:
            return sum(map(self._read_chunk, self._offsets)) > 0
        try:
            self.is_trial_stopped = self._trial.report(*self._reports.popleft())
        except Error as error:
            self._warn_once(str(error))
        return True

    def _read_chunk(self, path: Path) -> int:
        """Queue the reports in the next complete lines of `path`, and return the number of bytes consumed."""
        try:
            with path.open("rb") as file:
                file.seek(self._offsets[path])
                chunk = file.read(_CHUNK_BYTES)
        except OSError as error:
            self._warn_once(str(error))
            return 0
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        for line in decode_output(chunk[:end]).splitlines():
            try:
                self._parse_line(line)
            except OutputError as error:
                self._warn_once(f"the program {error}")
        byte_count = end or (len(chunk) if len(chunk) == _CHUNK_BYTES else 0)
        self._offsets[path] += byte_count
        return byte_count

    def _parse_line(self, line: str) -> None:
        if pattern := self._syntax.pattern:
            for match in pattern.finditer(line):
                self._collect_groups(match)
        elif line.startswith(_LINE_PREFIX):
            fields = re.finditer(r"(?:(?P<name>\S+)=)?(?P<number>\S+)", line.removeprefix(_LINE_PREFIX))
            pairs = [(field["name"] or "value", parse_group(field, "number")) for field in fields]
            if len(pairs) < 2 or len(values := dict(pairs[1:])) < len(pairs) - 1:
                raise OutputError(f"wrote {line[:200]!r}, not a step and then VALUE or NAME=VALUE pairs")
            self._queue_report(pairs[0][1], values)

    def _collect_groups(self, match: re.Match[str]) -> None:
        """Queue a report once every group has matched. Alternatives may match separate lines."""
        names = [name for name, text in match.groupdict().items() if text is not None and name != "step"]
        if match["step"] is not None:
            self._step, self._values = None, {}  # an invalid step must not leave the previous one
            self._step = parse_group(match, "step")
        self._values |= {name: parse_group(match, name) for name in names}
        if self._step is not None and len(self._values) == len(match.re.groupindex) - 1:
            self._queue_report(self._step, self._values)
            self._values = {}

    def _queue_report(self, step: float, values: dict[str, float]) -> None:
        outcomes = {self._syntax.outcomes_by_name.get(name, name): value for name, value in values.items()}
        self._reports.append((step, outcomes))

    def _warn_once(self, cause: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("asktell: a progress line of trial %d was skipped: %s", self._trial.id, cause)
