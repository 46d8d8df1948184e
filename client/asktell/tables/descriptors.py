"""Reads the descriptor and SMILES tables of a study file. Their first column holds the labels."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from asktell.domain.descriptors import Descriptors
from asktell.domain.validation import Value
from asktell.errors import InvalidArgument
from asktell.tables.cells import (
    LabelParser,
    NumberParser,
    Percentage,
    format_location,
    is_blank,
    is_number,
    normalize_name,
)
from asktell.tables.readers import Cells, NumberedRow, read_table


class LabelTable:
    """The rows of the table at `path` that belong to `labels`, or all its rows if `labels` is None."""

    def __init__(self, path: Path, labels: Sequence[Value] | None, field: str) -> None:
        table, self._field = read_table(path, _score_header), field
        self._header = [title.strip() for title in table.header]
        cells = (
            cell
            for _, row in table.rows
            for cell in row[1:]
            if table.default_decimal_mark != "." or "," in str(cell)
        )
        self._number_parser = NumberParser(filter(is_number, cells), None, table.default_decimal_mark)
        rows = [row for row in table.rows if not is_blank(row[1][0])]
        if labels is None:
            labels = [str(cells[0]).strip() for _, cells in rows]
        label_parser = LabelParser(labels, NumberParser(()))
        self.rows: dict[Value, NumberedRow] = {}
        for row in rows:
            cell = row[1][0]
            for label in label_parser.find_matches(cell.strip() if type(cell) is str else cell):
                if (first_row := self.rows.setdefault(label, row)) is not row:
                    raise InvalidArgument(f"{field}: rows {first_row[0]} and {row[0]} both have {label!r}")
        self.rows = {label: self.rows[label] for label in labels if label in self.rows}

    def parse_descriptors(self) -> Descriptors:
        columns = [
            (title, map(partial(self._parse_number, index), self.rows.values()))
            for index, title in enumerate(self._header)
            if index and title
        ]
        return Descriptors.from_columns(list(self.rows), columns, self._field)

    def parse_smiles(self) -> dict[Value, Any]:
        if "smiles" not in (titles := list(map(normalize_name, self._header))):
            raise InvalidArgument(f"{self._field}: the table has no column named SMILES")
        return {label: cells[titles.index("smiles")] for label, (_, cells) in self.rows.items()}

    def _parse_number(self, index: int, row: NumberedRow) -> object:
        """Return None for text. A column's scale has no effect, so 81% is read as 81."""
        if type(cell := row[1][index]) not in (str, Percentage):
            return cell
        try:
            return self._number_parser.parse(cell, "%")
        except InvalidArgument as error:
            if not is_number(cell):
                return {"true": 1.0, "false": 0.0}.get(cell.strip().lower())
            cause = str(error).partition(";")[0]
            raise InvalidArgument(
                f"{self._field}: {format_location(row[0], self._header[index])}{cause}; save it as xlsx"
            ) from None


def _score_header(cells: Cells) -> tuple[bool, int]:
    """The header is the first of the widest rows. pandas leaves the title of the labels blank."""
    return False, sum(not is_blank(cell) for cell in cells[1:])
