"""Parses a table's rows into parameters, outcomes and trial fields."""

import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from asktell.domain import validation
from asktell.domain.parameters import Levels
from asktell.domain.records import STATES, TrialRecord
from asktell.domain.validation import Params
from asktell.errors import InvalidArgument
from asktell.tables.cells import (
    LabelParser,
    NumberParser,
    format_location,
    is_blank,
    is_missing,
    is_number,
    normalize_name,
    reject_invalid_cell,
)
from asktell.tables.columns import Layout
from asktell.tables.readers import Cells, NumberedRow, Table

STATE_BY_SPELLING: dict[str, str] = (
    {state: state for state in STATES}
    | dict.fromkeys(("complete", "done", "finished", "ok", "success"), "completed")
    | dict.fromkeys(("pending", "planned", "started", "waiting", "in progress"), "running")
    | {"fail": "failed", "canceled": "cancelled", "withdrawn": "cancelled", "pruned": "stopped"}
)
DISCARDED_STATES = ("cancelled", "stopped")
"""A number in a row with such a state is not a final result."""


@dataclass(slots=True)
class Row:
    """The non-empty cells of one row."""

    number: int
    params: Params
    values: dict[str, float]
    noise: dict[str, float]
    has_result: bool
    is_failed: bool
    state: str
    id: int | None
    uid: str
    version: int | None
    """The trial's version when the row was exported."""
    note: str
    reason: str


class RowParser:
    def __init__(
        self,
        table: Table,
        layout: Layout,
        indexes: Mapping[str, int],
        trials: Collection[TrialRecord],
        decimal: str | None,
        ignore: Collection[str],
    ) -> None:
        self._table, self._definition = table, layout.definition
        space = layout.definition.space

        def select_indexes(titles: Mapping[str, str]) -> dict[str, int]:
            return {name: indexes[title] for name, title in titles.items() if title in indexes}

        self._param_indexes = select_indexes({name: name for name in space})
        self._outcome_indexes = select_indexes({name: name for name in layout.definition.outcome_names})
        self._noise_indexes = select_indexes(layout.noise_columns)
        self._field_indexes = select_indexes(layout.field_columns)
        self._trials_by_uid = {trial.uid: trial for trial in trials}
        numeric_indexes = [index for name, index in self._param_indexes.items() if space[name].is_numeric]
        numeric_indexes += [*self._outcome_indexes.values(), *self._noise_indexes.values()]
        numeric_cells = (cell for index in numeric_indexes for cell in table.get_column(index))
        self._number_parser = NumberParser(numeric_cells, decimal, table.default_decimal_mark)
        self._label_parsers = {
            # Old rows may have labels that were removed from the space since.
            name: LabelParser(
                [*parameter.values, *(trial.params[name] for trial in trials if name in trial.params)],
                self._number_parser,
            )
            for name, parameter in space.items()
            if isinstance(parameter, Levels) and not parameter.is_numeric and name in indexes
        }
        self._canonicalize = functools.cache(self._find_level)
        table.drop_extra_headers(numeric_indexes, self._has_label)
        # An ignored column of text may have any label. One that numbers the rows may not.
        first_cells = table.rows[0][1] if table.rows else ()
        exempt_indexes = {indexes[name] for name in self._label_parsers} | {
            index
            for index, (title, cell) in enumerate(zip(table.header, first_cells, strict=False))
            if title.strip() in ignore and not is_number(cell)
        }
        self._summary_indexes = [index for index in range(len(table.header)) if index not in exempt_indexes]

    def parse_rows(self) -> Iterator[Row]:
        """Yield the rows that have a result or one of the `DISCARDED_STATES`."""
        objectives = self._definition.objectives
        for row in self._table.rows:
            state_text = self._parse_field(row, "state")
            state = STATE_BY_SPELLING.get(normalize_name(state_text), "")
            values, is_failed = {}, False
            for name, index in self._outcome_indexes.items():
                if type(cell := row[1][index]) is str and cell.strip().lower() == "failed":
                    is_failed |= name in objectives
                elif not is_missing(cell):
                    values[name] = self._parse_cell(row, index, self._parse_outcome, row[0], index)
            results = [values[name] for name in objectives if name in values]
            is_failed |= not all(map(math.isfinite, results)) if results else state == "failed"
            # A row that is only planned may already list an outcome such as its cost.
            is_planned = state in ("queued", "running", "lost") and not self._parse_field(row, "uid")
            has_result = is_failed or bool(results) or (bool(values) and not is_planned)
            if has_result and not state and not is_missing(state_text):
                title = self._table.header[self._field_indexes["state"]].strip()
                raise InvalidArgument(
                    f"{format_location(row[0], title)}: {state_text!r:.80} is none of {', '.join(STATES)}; "
                    f"correct it, or use --ignore {title}"
                )
            if has_result or state in DISCARDED_STATES:
                yield self._build_row(row, values, has_result, is_failed, state)

    def _build_row(
        self, row: NumberedRow, values: dict[str, float], has_result: bool, is_failed: bool, state: str
    ) -> Row:
        number, cells = row
        uid = self._parse_field(row, "uid").strip().lower()
        if (trial := self._trials_by_uid.get(uid)) is None:
            self._table.reject_summary_row(row, self._summary_indexes, "exclude the column with --ignore")
        params = {
            name: self._parse_cell(row, index, self._parse_param, name, trial)
            for name, index in self._param_indexes.items()
            if has_result and not self._is_absent(name, cells[index])
        }
        noise = {
            name: self._parse_cell(row, index, self._number_parser.parse, self._table.header[index])
            for name, index in self._noise_indexes.items()
            if not is_missing(cells[index])
        }
        return Row(
            number,
            params,
            values,
            noise,
            has_result,
            is_failed,
            state,
            id=self._parse_integer_field(row, "id"),
            uid="" if is_missing(uid) else uid,
            version=self._parse_integer_field(row, "trial_version") if trial else None,
            note=self._parse_field(row, "note"),
            reason=self._parse_field(row, "reason"),
        )

    def _has_label(self, cells: Cells) -> bool:
        return any(
            not is_missing(cell := cells[self._param_indexes[name]]) and parser.find_matches(cell)
            for name, parser in self._label_parsers.items()
        )

    def _is_absent(self, name: str, cell: Any) -> bool:
        """Return whether `cell` is blank or, for a conditional parameter, a placeholder that is no label."""
        if not (self._definition.space[name].when and is_missing(cell)) or is_blank(cell):
            return is_blank(cell)
        return name not in self._label_parsers or not self._label_parsers[name].find_matches(cell)

    def _parse_cell(self, row: NumberedRow, index: int, parse: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return parse(row[1][index], *arguments)
        except InvalidArgument as error:
            raise InvalidArgument(f"{format_location(row[0], self._table.header[index])}{error}") from None

    def _parse_param(self, cell: Any, name: str, trial: TrialRecord | None) -> Any:
        if name in self._label_parsers:
            return self._label_parsers[name].parse(cell, trial.params.get(name) if trial else None)
        value = self._number_parser.parse(cell, self._table.header[self._param_indexes[name]])
        if not math.isfinite(value):
            raise validation.make_type_error("", "a finite number", cell)
        return value if self._definition.space[name].size is None else self._canonicalize(name, value)

    def _find_level(self, name: str, value: float) -> Any:
        with suppress(InvalidArgument):  # `value` may be rounded; if it is invalid, the service rejects it
            return self._definition.space[name].canonicalize(value, "")
        return value

    def _parse_outcome(self, cell: Any, row_number: int, index: int) -> float:
        if (row_number, index) in self._table.merged_cells:
            raise InvalidArgument(": is merged, so one measurement would be stored repeatedly; unmerge it")
        try:
            return self._number_parser.parse_outcome(cell, self._table.header[index])
        except InvalidArgument as error:
            expected = "expected a number, the word 'failed' or an empty cell"
            raise InvalidArgument(str(error).replace("expected a number", expected, 1)) from None

    def _parse_field(self, row: NumberedRow, field: str) -> str:
        index = self._field_indexes.get(field)
        if index is None or is_blank(cell := row[1][index]):
            return ""
        if type(cell) is not str:
            self._parse_cell(row, index, reject_invalid_cell)
        return str(cell)

    def _parse_integer_field(self, row: NumberedRow, field: str) -> int | None:
        digits = self._parse_field(row, field).strip().removesuffix(".0")
        return int(digits) if digits.isdecimal() and len(digits) < 10 else None
