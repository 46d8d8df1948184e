"""Extracts a table from a file or frame: its separator, sheet, header and data rows."""

import bisect
import csv
import io
import itertools
import json
import logging
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from asktell import limits
from asktell.domain import validation
from asktell.errors import InvalidArgument
from asktell.tables.cells import format_location, is_blank, is_missing, normalize_name, unescape_formula
lazy from asktell.tables.workbooks import MergedRange, open_sheets

log = logging.getLogger("asktell")

type Cells = Sequence[Any]
type NumberedRow = tuple[int, Cells]
type HeaderScorer = Callable[[Cells], tuple[bool, int]]
"""Returns whether a row is a complete header, and how many column names it has."""

NON_FINITE_RESULTS = ("failed", "nan", "inf", "-inf")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_MAX_BYTES = 2**30  # of a file, or of a decompressed workbook
_MAX_COLUMNS = 16_384
_MAX_CELLS = 200_000_000
_HEADER_SEARCH_ROWS = 100
_MAX_SUMMARY_LABEL_LENGTH = 50
_STATISTIC = (
    r"(?:sub)?totals?|sum|mean|averages?|avg|median|std|stdev|stddev|s\.?d|sem|rsd|deviation|variance|count"
    r"|min|max|minimum|maximum|overall|summary|summe|gesamt|mittelwert|moyenne|promedio|合计|合計|平均"
)
_SUMMARY_LABEL = re.compile(
    rf"(?:grand |standard |st\.? ?)?(?:{_STATISTIC}|dev)\b(?:\W+(?:{_STATISTIC}|dev|n|\d+))*\W*"
)
_SUMMARY_PHRASE = re.compile(rf"(?:{_STATISTIC})[ :].*|.* (?:total|mean|average)\W*")


@dataclass
class Table:
    header: list[str]
    rows: list[NumberedRow]
    """The non-empty rows, each at least as wide as the header."""
    has_title: bool = False
    default_decimal_mark: str = "."
    """Empty if the file's format is also used with decimal commas."""
    merged_cells: Collection[tuple[int, int]] = field(default_factory=set)
    """The row number and column index of each cell that takes its value from a merged range."""

    def get_column(self, index: int) -> list[Any]:
        return [cells[index] for _, cells in self.rows]

    def drop_extra_headers(
        self, numeric_indexes: Collection[int], has_label: Callable[[Cells], bool]
    ) -> None:
        """Drop repeats of the header, rows of units or types directly below it, and a Markdown fence."""

        def is_subheader(row: NumberedRow) -> bool:
            number, cells = row
            if numeric_indexes and all(map(is_missing, cells)):
                return True
            texts = [cells[index] for index in numeric_indexes if not is_missing(cells[index])]
            has_data = has_label(cells) or not all(
                is_blank(cell) or (type(cell) is str and not re.match(r"\W*\d(?!/[a-z])|#[A-Z]", cell))
                for cell in cells
            )
            if has_data or not texts or any(normalize_name(text) in NON_FINITE_RESULTS for text in texts):
                return False
            log.warning("asktell: row %d has no numbers, so it is read as part of the header", number)
            return True

        rows = (row for row in self.rows if row[1] != self.header and row[1][0] != "```")
        self.rows = list(itertools.dropwhile(is_subheader, rows))

    def reject_summary_row(self, row: NumberedRow, indexes: Iterable[int], alternative: str) -> None:
        """Raise if a cell at one of `indexes` names a statistic, or has text in place of a row number."""
        number, cells = row
        for index in indexes:
            if type(cell := cells[index]) is not str or len(cell) > _MAX_SUMMARY_LABEL_LENGTH:
                continue
            text = normalize_name(cell)
            if index == 0 and number == self._first_unnumbered_row:
                alternative = "give it a number"
            elif not _SUMMARY_LABEL.fullmatch(text) and not (
                _SUMMARY_PHRASE.fullmatch(text) and all(map(is_blank, cells[:index]))
            ):
                continue
            raise InvalidArgument(
                f"{format_location(number, self.header[index])}: {cell!r} marks a summary row; "
                f"delete the row or, if it is data, {alternative}"
            )

    @cached_property
    def _first_unnumbered_row(self) -> int | None:
        """The first row with a word in the first column, if that column counts the rows above it."""
        labels = [(number, str(cells[0])) for number, cells in self.rows if not is_missing(cells[0])]
        counters = list(itertools.takewhile(lambda row: re.fullmatch(r" *\d{1,9}(\.0)? *", row[1]), labels))
        steps = {float(second[1]) - float(first[1]) for first, second in itertools.pairwise(counters)}
        if steps != {1} or len(counters) == len(labels):
            return None
        number, label = labels[len(counters)]
        return None if re.search(r"\d", label) else number


def read_table(source: Any, score_header: HeaderScorer, sheet: str | None = None) -> Table:
    """`source` is a path, a pandas frame or a `Table`."""
    if isinstance(source, Table):
        return source
    if hasattr(source, "notna"):
        return _read_frame(source)
    if not isinstance(source, str | os.PathLike):
        raise validation.make_type_error("table", "a path or a pandas frame", source)
    path = Path(source)
    try:
        _check_limit(path.stat().st_size, _MAX_BYTES, "bytes")
        if path.suffix.lower() in _WORKBOOK_SUFFIXES:
            return _read_workbook(path, score_header, sheet)
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise InvalidArgument(f"{path}: cannot be read: {error.strerror or error}") from None
    except UnicodeError:
        raise InvalidArgument(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8' or as xlsx") from None
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return _read_json_lines(text)
    return _read_delimited(text, score_header)


def _check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InvalidArgument(f"table: more than the limit of {limit:,} {unit}")


def _collect_rows[Row: Cells](rows: Iterable[tuple[int, Row]]) -> list[tuple[int, Row]]:
    """Return the non-empty rows, reading no further than the limits."""
    nonempty_rows, width = [], 0
    for row in rows:
        if not all(map(is_blank, row[1])):
            nonempty_rows.append(row)
            _check_limit(width := max(width, len(row[1])), _MAX_COLUMNS, "columns")
            _check_limit(width * len(nonempty_rows), _MAX_CELLS, "cells")
            if len(nonempty_rows) > limits.ADDED + _HEADER_SEARCH_ROWS:
                _check_limit(len(nonempty_rows), limits.ADDED, "rows")
    return nonempty_rows


def _build_table(header: Cells, rows: Sequence[NumberedRow], **fields: Any) -> Table:
    _check_limit(len(rows), limits.ADDED, "rows")
    width = len(header)
    padded_rows = [
        (number, cells if len(cells) >= width else [*cells, *[None] * (width - len(cells))])
        for number, cells in rows
    ]
    return Table(["" if name is None else str(name) for name in header], padded_rows, **fields)


def _split_at_header(rows: Sequence[NumberedRow], score_header: HeaderScorer, **fields: Any) -> Table:
    if not rows:
        raise InvalidArgument("table: is empty")
    scores = [score_header(cells) for _, cells in rows[:_HEADER_SEARCH_ROWS]]
    complete_indexes = (index for index, (is_complete, _) in enumerate(scores) if is_complete)
    index = next(complete_indexes, scores.index(max(scores)))
    return _build_table(rows[index][1], rows[index + 1 :], has_title=index > 0, **fields)


def _read_delimited(text: str, score_header: HeaderScorer) -> Table:
    def score_separator(separator: str) -> tuple[bool, int, int]:
        scores = [(False, 0, 0)]
        with suppress(InvalidArgument):
            for _, cells in itertools.islice(_parse_records(text[: 2**20], separator), _HEADER_SEARCH_ROWS):
                scores.append((*score_header(cells), len(cells)))
        return max(scores)

    csv.field_size_limit(max(csv.field_size_limit(), _MAX_BYTES))
    separator = max(",;\t|", key=score_separator)
    rows = _collect_rows(_parse_records(text, separator))
    table = _split_at_header(rows, score_header, default_decimal_mark="." if separator == "," else "")
    named_width = max(index + 1 for index, name in enumerate(table.header) if name.strip())
    expected_width = max(len(table.header), min((len(cells) for _, cells in table.rows), default=0))
    for number, cells in table.rows:
        if len(cells) > expected_width or not all(map(is_blank, cells[named_width:])):
            raise InvalidArgument(
                f"row {number}: has more cells than the header has names; "
                f"does a number or a text contain {separator!r} without quotes around it?"
            )
    return table


def _parse_records(text: str, separator: str) -> Iterator[NumberedRow]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    has_escapes, number = "'" in text, 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, list(map(unescape_formula, cells)) if has_escapes else cells
    except csv.Error as error:
        raise InvalidArgument(f"row {number + 1}: its quotes are unbalanced ({error})") from None


def _read_workbook(path: Path, score_header: HeaderScorer, sheet: str | None) -> Table:
    content = path.read_bytes()
    merged_ranges: list[MergedRange] = []
    try:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_limit(sum(part.file_size for part in archive.infolist()), _MAX_BYTES, "bytes")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about unsupported styling
            sheets = open_sheets(content)
            if sheet is None:
                sheet = _select_sheet({name: read([]) for name, read in sheets.items()}, score_header)
            validation.validate_member(sheet, sheets, "sheet", "sheet")
            rows = _collect_rows(sheets[sheet](merged_ranges))
    except InvalidArgument:
        raise
    except Exception as error:  # the parsers raise many unrelated types on malformed input
        raise InvalidArgument(f"{path}: is empty, damaged, encrypted or not a workbook: {error}") from None
    merged_cells = _fill_merged_ranges(rows, merged_ranges)
    return _split_at_header(rows, score_header, default_decimal_mark="", merged_cells=merged_cells)


def _select_sheet(sheets: dict[str, Iterable[NumberedRow]], score_header: HeaderScorer) -> str:
    scores = {}
    for name, rows in sheets.items():
        first_rows = _collect_rows(itertools.islice(rows, _HEADER_SEARCH_ROWS))
        scores[name] = max((score_header(cells) for _, cells in first_rows), default=(False, -1))
    best_score = max(scores.values())
    names = [name for name, score in scores.items() if score[0] or score == best_score]
    if len(names) > 1 and best_score[1] > 0:
        raise InvalidArgument(f"sheet: {names} all contain such a table; select one with --sheet")
    return names[0]


def _fill_merged_ranges(
    rows: Sequence[tuple[int, list[Any]]], merged_ranges: Iterable[MergedRange]
) -> set[tuple[int, int]]:
    """Copy each range's first value to its other cells in non-empty rows, and return those cells."""
    row_numbers, filled_cells = [number for number, _ in rows], set()
    width = max((len(cells) for _, cells in rows), default=0)
    for numbers, indexes in merged_ranges:
        start, stop = (bisect.bisect_left(row_numbers, bound) for bound in (numbers.start, numbers.stop))
        if start == stop or row_numbers[start] != numbers.start or indexes.start >= len(rows[start][1]):
            continue  # the range is empty
        value = rows[start][1][indexes.start]
        if stop - start == 1 and sum(not is_blank(cell) for cell in rows[start][1]) == 1:
            continue  # a title or a footnote
        for number, cells in rows[start:stop]:
            cells += [None] * (width - len(cells))
            for index in range(indexes.start + (number == numbers.start), min(indexes.stop, width)):
                cells[index] = value
                filled_cells.add((number, index))
    return filled_cells


def _read_json_lines(text: str) -> Table:
    records = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not is_blank(line):
            try:
                records[number] = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise InvalidArgument(f"row {number}: is not JSON: {getattr(error, 'msg', error)}") from None
            if not isinstance(records[number], dict):
                raise validation.make_type_error(f"row {number}", "a JSON object", records[number])
    header = list({name: None for record in records.values() for name in record})
    rows = ((number, list(map(record.get, header))) for number, record in records.items())
    return _build_table(header, _collect_rows(rows))


def _read_frame(frame: Any) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return _build_table(list(frame.columns), _collect_rows(enumerate(rows)))
