"""Descriptors: a table of numbers with one row for each label of a `Choice`."""

import math
import zlib
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from asktell import limits
from asktell.domain import validation
from asktell.domain.validation import Value
from asktell.errors import InvalidArgument


@dataclass(frozen=True, repr=False)
class Descriptors(Mapping[Value, dict[str, float]]):
    """Maps each label to its numbers by name. A row omits its missing values."""

    labels: tuple[Value, ...]
    columns: Mapping[str, bytes]
    """One double for each label, NaN where it is missing. As bytes they are compact, and NaN equals NaN."""

    @classmethod
    def from_columns(
        cls, labels: Sequence[Value], columns: Collection[tuple[object, Iterable[object]]], field: str
    ) -> Descriptors:
        """Keep the columns that have a number. A cell that is no finite number is a missing value."""
        _check_size(len(labels), len(columns), field)
        packed_columns: dict[str, bytes] = {}
        for title, cells in columns:
            numbers = array("d", map(_convert_cell, cells))
            if len(numbers) != len(labels):
                raise InvalidArgument(f"{field}.{title}: has {len(numbers)} values for {len(labels)} labels")
            if not all(map(math.isnan, numbers)):
                if (name := validation.validate_name(str(title), field)) in packed_columns:
                    raise InvalidArgument(f"{field}: the column {name!r} appears twice")
                packed_columns[name] = numbers.tobytes()
        descriptors = cls(tuple(labels), packed_columns)
        for index, label in enumerate(labels):
            if descriptors._row_indexes[label] != index:
                raise InvalidArgument(f"{field}: the label {label!r} has several rows")
        return descriptors

    @classmethod
    def from_rows(cls, rows: Mapping[Value, Mapping[Any, object]], field: str) -> Descriptors:
        names = dict.fromkeys(name for row in rows.values() for name in row)
        _check_size(len(rows), len(names), field)
        columns = [(name, [row.get(name) for row in rows.values()]) for name in names]
        return cls.from_columns(list(rows), columns, field)

    def get_column(self, name: str) -> Sequence[float]:
        return memoryview(self.columns[name]).cast("d")

    @cached_property
    def _row_indexes(self) -> dict[Value, int]:
        return {label: index for index, label in enumerate(self.labels)}

    def __getitem__(self, label: Value) -> dict[str, float]:
        index = self._row_indexes[label]
        numbers = ((name, self.get_column(name)[index]) for name in self.columns)
        return {name: number for name, number in numbers if not math.isnan(number)}

    def __contains__(self, label: object) -> bool:
        return label in self._row_indexes

    def __iter__(self) -> Iterator[Value]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        checksum = zlib.crc32(b"".join(self.columns.values()))
        return f"<{len(self.labels):,} rows of {len(self.columns):,} columns, checksum {checksum:08x}>"


def validate_descriptors(table: Any, labels: Sequence[Value], field: str) -> Descriptors:
    """Return the rows of `table`, a pandas frame or a mapping, that belong to `labels`, in their order."""
    if isinstance(table, Descriptors) and table.labels == tuple(labels):
        return table
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        order = {label: index for index, label in enumerate(labels)}
        rows = sorted((order[label], row) for row, label in enumerate(table.index) if label in order)
        _check_size(len(rows), len(table.columns), field)
        columns = [(name, column.tolist()) for name, column in table.iloc[[row for _, row in rows]].items()]
        return Descriptors.from_columns([labels[index] for index, _ in rows], columns, field)
    if not isinstance(table, Mapping):
        raise validation.make_type_error(field, "a pandas frame or {label: {name: number}}", table)
    rows_by_label = {label: table[label] for label in labels if label in table}
    for label, row in rows_by_label.items():
        if not isinstance(row, Mapping):
            raise validation.make_type_error(f"{field}[{label!r}]", "a mapping from names to numbers", row)
    return Descriptors.from_rows(rows_by_label, field)


def check_descriptors_are_complete(descriptors: Descriptors, labels: Sequence[Value], field: str) -> None:
    if missing_labels := [label for label in labels if label not in descriptors]:
        raise InvalidArgument(
            f"{field}: has no row for {len(missing_labels):,} of the {len(labels):,} labels, such as "
            f"{missing_labels[0]!r}. A frame must be indexed by label; a row may be empty"
        )
    if not descriptors.columns:
        raise InvalidArgument(f"{field}: has no column of numbers")


def _check_size(row_count: int, column_count: int, field: str) -> None:
    if column_count > limits.DESCRIPTORS:
        raise InvalidArgument(f"{field}: more than the limit of {limits.DESCRIPTORS:,} columns")
    if row_count * column_count > limits.DESCRIPTOR_CELLS:
        raise InvalidArgument(
            f"{field}: {row_count:,} rows of {column_count:,} columns are more than the limit of "
            f"{limits.DESCRIPTOR_CELLS:,} cells"
        )


def _convert_cell(cell: Any) -> float:
    try:
        return number if math.isfinite(number := float(cell)) else math.nan
    except TypeError, ValueError, OverflowError:
        return math.nan
