"""Derives a draft study file, or a pool of candidates, from a table that has no study yet."""

import json
import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from asktell.domain import validation
from asktell.domain.censored import split_bound
from asktell.domain.validation import Scalar
from asktell.errors import InvalidArgument
from asktell.tables.cells import (
    InvalidCell,
    LabelParser,
    NumberParser,
    format_location,
    is_blank,
    is_missing,
    is_number,
    normalize_name,
    reject_invalid_cell,
)
from asktell.tables.columns import TRIAL_FIELDS, strip_unit
from asktell.tables.derived_columns import DERIVED_FIELDS
from asktell.tables.readers import NON_FINITE_RESULTS, Cells, read_table
from asktell.tables.rows import STATE_BY_SPELLING

_IDENTIFIER_NAME = re.compile(r"id|index|entry|row|run|no\.?|#|number|trial|sample|experiment|unnamed: 0")
_MINIMIZED_NAME = re.compile(r"loss|error|cost|latency|perplexity|impurit|defect|(?<![a-z])(?:r?mse|mae)\b")
_MAX_ORDINAL_LEVELS = 6


def _score_header(cells: Cells) -> tuple[bool, int]:
    names = {cell for cell in cells if type(cell) is str and not is_blank(cell)}
    return False, 0 if any(map(is_number, cells)) else len(names)


def _is_numeric_column(cells: Sequence[Any]) -> bool:
    """Return whether most `cells` are numbers and none is a code with a leading zero, such as 007."""
    values = [
        cell
        for cell in cells
        if not is_missing(cell) and (type(cell) is not str or cell.strip().lower() not in NON_FINITE_RESULTS)
    ]
    has_codes = any(type(cell) is str and re.fullmatch(r"0\d+", cell.strip()) for cell in values)
    if any(map(is_number, values)):  # a column with only bounds, such as <5 and >5, holds labels
        values = [split_bound(cell)[1] if type(cell) is str else cell for cell in values]
    numbers = (is_number(cell) or type(cell) is InvalidCell for cell in values)
    return not has_codes and 2 * sum(numbers) > len(values)


class TypedColumns:
    """A table's columns by name, each of numbers or of labels."""

    def __init__(
        self, path: Path, sheet: str | None = None, decimal: str | None = None, ignore: Collection[str] = ()
    ) -> None:
        self._table = table = read_table(path, _score_header, sheet)
        titles = [title.strip() for title in table.header]
        for title in ignore:
            validation.validate_member(title, titles, "ignore", "column")
        self._indexes: dict[str, int] = {}
        for index, title in enumerate(titles):
            if title and title not in ignore and self._indexes.setdefault(title, index) != index:
                raise InvalidArgument(f"column {title!r}: appears twice in the header")
        self.names = list(self._indexes)
        table.drop_extra_headers(self._find_numeric_indexes(), has_label=lambda cells: False)
        if not table.rows:
            raise InvalidArgument(f"{path}: has no rows below its header")
        numeric_indexes = self._find_numeric_indexes()
        self.numeric_names = [name for name, index in self._indexes.items() if index in numeric_indexes]
        self._reject_summary_rows(numeric_indexes)
        numeric_cells = (cell for name in self.numeric_names for cell in self._get_cells(name))
        self._number_parser = NumberParser(numeric_cells, decimal, table.default_decimal_mark)

    def _find_numeric_indexes(self) -> list[int]:
        table = self._table
        return [index for index in range(len(table.header)) if _is_numeric_column(table.get_column(index))]

    def _reject_summary_rows(self, numeric_indexes: Sequence[int]) -> None:
        table = self._table
        for row in table.rows:
            table.reject_summary_row(row, numeric_indexes, "correct the cell")
        # "mean" and "max" can be labels, so a column of labels is checked only for a unique last value.
        columns = map(table.get_column, range(len(table.header)))
        indexes = [index for index, cells in enumerate(columns) if cells.count(cells[-1]) == 1]
        table.reject_summary_row(table.rows[-1], indexes, "move it up")

    def _get_cells(self, name: str) -> list[Any]:
        return self._table.get_column(self._indexes[name])

    def format_location(self, row_index: int, name: str) -> str:
        return format_location(self._table.rows[row_index][0], name)

    def resolve_name(self, name: str, field: str) -> str:
        """Return the title of the column that `name` denotes, in any letter case and without its unit."""
        for get_key in (str, normalize_name, lambda title: normalize_name(strip_unit(title))):
            titles = [title for title in self.names if get_key(title) in (name, normalize_name(name))]
            if name in titles or len(titles) == 1:
                return name if name in titles else titles[0]
        validation.validate_member(name, self.names, field, "column")
        return name

    def parse_column(self, name: str) -> list[Any]:
        """Return the values of column `name`, with None for a missing value."""
        is_numeric, values = name in self.numeric_names, []
        compute_key, spellings = LabelParser((), self._number_parser).compute_key, dict[str, Scalar]()
        for row_index, cell in enumerate(self._get_cells(name)):
            try:
                reject_invalid_cell(cell)
                if is_missing(cell) if is_numeric else is_blank(cell):
                    value: Scalar = None
                elif is_numeric:
                    value = validation.validate_finite(self._number_parser.parse(cell, name), "")
                else:
                    label = cell if isinstance(cell, bool) else str(cell).strip()
                    value = spellings.setdefault(compute_key(label), label)
            except InvalidArgument as error:
                raise InvalidArgument(f"{self.format_location(row_index, name)}{error}") from None
            values.append(value)
        if all(
            value is None or (type(value) is float and value.is_integer() and abs(value) < 2**53)
            for value in values
        ):
            return [value if value is None else int(value) for value in values]
        return values

    def list_parameter_names(self, outcome_names: Collection[str]) -> list[str]:
        """Return the columns that are not outcomes, trial fields or row numbers."""
        excluded = {normalize_name(f"{name}{suffix}") for name in outcome_names for suffix in ("", " noise")}
        excluded |= {
            "note",
            "notes",
            "comment",
            *(TRIAL_FIELDS + DERIVED_FIELDS if "uid" in self.names else ()),
        }
        return [
            name
            for name in self.names
            if excluded.isdisjoint(map(normalize_name, (name, strip_unit(name))))
            and not self._is_metadata(name)
        ]

    def _is_metadata(self, name: str) -> bool:
        key, cells = normalize_name(name), self._get_cells(name)
        if key in ("state", "status"):
            return all(is_missing(cell) or normalize_name(str(cell)) in STATE_BY_SPELLING for cell in cells)
        is_identifier = _IDENTIFIER_NAME.fullmatch(key) or (key == "name" and name in self.numeric_names)
        return bool(is_identifier) and len(set(map(str, cells))) == len(cells)


def read_pool_rows(
    path: Path, names: Sequence[str] | None, outcome_names: Collection[str], **options: Any
) -> list[dict[str, Any]]:
    columns = TypedColumns(path, **options)
    names = columns.list_parameter_names(outcome_names) if names is None else names
    values = {name: columns.parse_column(columns.resolve_name(name, "pool.columns")) for name in names}
    for name, column in values.items():
        if None in column:
            raise InvalidArgument(
                f"pool: {columns.format_location(column.index(None), name)}: has no value; "
                "fill it in, or list the parameters as pool.columns"
            )
    return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]


def draft_study_file(
    columns: TypedColumns,
    study_name: str,
    goals: dict[str, Sequence[str]],
    pool_path: str | None = None,
    match: dict[str, float] | None = None,
) -> str:
    """`goals` has the column names for `minimize`, `maximize` and `outcomes`."""
    goals = {
        goal: [columns.resolve_name(name, goal) for name in names] for goal, names in goals.items() if names
    }
    lines = [f"name = {_format_value(study_name)}"]
    lines += [f"{goal} = {_format_value(names if names[1:] else names[0])}" for goal, names in goals.items()]
    outcome_names = [*names for names in goals.values()]
    for name, value in (match or {}).items():
        outcome_names.append(title := columns.resolve_name(name, "match"))
        lines.append(f"match.{_format_value(title)} = {validation.validate_finite(value, 'match')!r}")
    if not (match or goals.keys() & {"minimize", "maximize"}):
        candidates = [
            name for name in columns.list_parameter_names(outcome_names) if name in columns.numeric_names
        ]
        if not candidates:
            raise InvalidArgument(
                "table: no column is numeric; name the objective with --maximize or --minimize"
            )
        outcome_names.append(objective := candidates[-1])
        goal = "minimize" if _MINIMIZED_NAME.search(normalize_name(objective)) else "maximize"
        lines.append(f"{goal} = {_format_value(objective)}  # a guess: check the column and the direction")
    lines.append("# budget = 50")
    values = {name: columns.parse_column(name) for name in columns.list_parameter_names(outcome_names)}
    exclusions = {
        name: reason
        for name, column in values.items()
        if (reason := _get_exclusion_reason(column, name in columns.numeric_names or bool(pool_path)))
    }
    if not pool_path:
        usable_columns = {name: column for name, column in values.items() if name not in exclusions}
        exclusions |= _find_redundant_columns(usable_columns, columns.numeric_names)
    values = {name: column for name, column in values.items() if name not in exclusions}
    if not values:
        raise InvalidArgument(f"table: no column can be a parameter: {exclusions}")
    if pool_path:
        lines.append(
            f"pool = {{ file = {_format_value(pool_path)}, columns = {_format_value(list(values))} }}"
        )
    else:
        lines += _draft_mixture_constraint(
            {n: column for n, column in values.items() if n in columns.numeric_names}
        )
        lines += ["", "[space]  # the ranges are those of the table; widen them to explore further"]
        for name, column in values.items():
            fields = _infer_parameter(column, name in columns.numeric_names)
            inline_table = ", ".join(f"{key} = {_format_value(value)}" for key, value in fields.items())
            lines.append(f"{_format_key(name)} = {{ {inline_table} }}")
    lines += [f"# {_format_key(name)} is left out: {reason}" for name, reason in exclusions.items()]
    return "\n".join(lines) + "\n"


def _get_exclusion_reason(column: Sequence[Any], allow_unique: bool) -> str:
    level_count = len(set(column))
    if None in column:
        return "some of its cells are empty"
    if level_count == 1:
        return "it never varies"
    return "it differs in every row" if not allow_unique and level_count == len(column) > 20 else ""


def _find_redundant_columns(values: dict[str, list[Any]], numeric_names: Collection[str]) -> dict[str, str]:
    """Return a reason for each column that is a function of another, such as a solvent's SMILES."""
    level_counts = {name: len(set(column)) for name, column in values.items()}

    def is_function_of(name: str, source: str) -> bool:
        level_count, row_count = level_counts[source], len(values[source])
        is_bijection = level_counts[name] == level_count
        if source in numeric_names:  # only the same quantity in another unit
            has_evidence = is_bijection and normalize_name(strip_unit(name)) == normalize_name(
                strip_unit(source)
            )
        else:  # unique values determine any column, so levels must repeat
            has_evidence = row_count >= 2 * level_count or (
                is_bijection and (name not in numeric_names or row_count > level_count)
            )
        return has_evidence and len(set(zip(values[source], values[name], strict=True))) == level_count

    reasons, sources = {}, list[str]()
    for name in sorted(values, key=lambda name: (name in numeric_names, -level_counts[name])):
        if source := next((source for source in sources if is_function_of(name, source)), None):
            reasons[name] = f"it is determined by {_format_key(source)}"
        elif not _IDENTIFIER_NAME.fullmatch(normalize_name(name)):
            sources.append(name)
    return reasons


def _infer_parameter(column: list[Any], is_numeric: bool) -> dict[str, Any]:
    levels = list(dict.fromkeys(column))
    if not is_numeric:
        return {"type": "choice", "values": levels}
    low, high = min(levels), max(levels)
    if len(levels) <= _MAX_ORDINAL_LEVELS and len(column) >= 5 * len(levels):
        return {"type": "ordinal", "values": sorted(levels)}
    is_skewed = low > 0 and high >= 100 * low and sorted(levels)[len(levels) // 2] < high / 10
    return {"type": type(low).__name__, "low": low, "high": high} | ({"log": True} if is_skewed else {})


def _draft_mixture_constraint(components: dict[str, list[float]]) -> list[str]:
    sums = sorted(map(sum, zip(*components.values(), strict=True)))
    for total in (1, 100) if len(components) > 1 and not any("`" in name for name in components) else ():
        if sum(math.isclose(row_sum, total, rel_tol=0.01) for row_sum in sums) > 0.9 * len(sums):
            terms = " + ".join(name if name.isidentifier() else f"`{name}`" for name in components)
            # An infeasible result cannot be the best, so enable the constraint only if all rows satisfy it.
            constraints = _format_value([f"{terms} == {total}"])
            prefix = "" if sums[0] >= 0.99 * total and sums[-1] <= 1.01 * total else "# "
            return [f"{prefix}constraints = {constraints}  # the rows look like mixtures"]
    return []


def _format_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _format_value(name)


def _format_value(value: object) -> str:
    """Return `value` as TOML."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
