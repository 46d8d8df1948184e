"""Reads an attempt's result from its standard output or its result file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asktell.domain.definition import Definition
from asktell.errors import InvalidArgument
from asktell.worker.output import MAX_RESULT_BYTES, OutputReader
from asktell.worker.output_parsing import OutputError, ResultPatterns, decode_output, parse_result

_MAX_SEARCHED_BYTES = 2**28


class ResultReader:
    def __init__(
        self, definition: Definition, patterns: Sequence[str], path: Path | None, has_placeholder: bool
    ) -> None:
        """The result is in a file if there is a `path`, or if the program receives `{result_file}`."""
        if path and (path.anchor or ".." in path.parts or not path.name):
            raise InvalidArgument(
                f"result-file: {path} must be a relative path inside {{trial_directory}}, "
                "because other attempts could write to any other file"
            )
        self.uses_file = bool(path) or has_placeholder
        self._patterns = ResultPatterns(patterns, definition) if patterns else None

    def read_result(self, output: OutputReader, stdout_path: Path, result_path: Path) -> Any:
        if self.uses_file and not result_path.is_file():
            raise OutputError(f"did not write its result file {result_path}")
        max_bytes = _MAX_SEARCHED_BYTES if self._patterns else MAX_RESULT_BYTES
        if self.uses_file or self._patterns:
            source_name = "its result file" if self.uses_file else "its output"
            with (result_path if self.uses_file else stdout_path).open("rb") as file:
                content = file.read(max_bytes + 1)
        else:
            source_name, content = "its last line of output", output.get_last_line()
        if len(content) > max_bytes:
            raise OutputError(f"exceeded the limit of {max_bytes:,} bytes in {source_name}")
        parse_text = self._patterns.find_outcomes if self._patterns else parse_result
        return parse_text(decode_output(content), source_name)
