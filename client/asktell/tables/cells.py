"""Parsing of single cells: numbers, labels, placeholders and rounded values."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from asktell.domain import validation
from asktell.domain.censored import Censored, split_bound
from asktell.domain.validation import Scalar, Value
from asktell.errors import InvalidArgument

_FORMULA_PREFIX = re.compile(r"'*[=+\-@\s]")
_PLACEHOLDER = re.compile(
    r"[-–—−?./_]*|n[./]?a\.?|none|null|<na>|missing|pending|running|queued|tb[acd]|to ?do"
    r"|not (?:yet )?(?:available|done|measured|run)"
)
_DIGIT_GROUPS = r"[+-]?[1-9]\d{{0,2}}(?:[{}]\d{{3}})+"
_SPACE_GROUPED = re.compile(_DIGIT_GROUPS.format(" '’") + r"(?:[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_INTEGER = re.compile(r"[+-]?\d+\.?(?:[eE][+-]?\d+)?")
# Both are keyed by the decimal mark.
_UNGROUPED = {mark: re.compile(rf"[+-]?\d*[{mark}]\d+(?:[eE][+-]?\d+)?") for mark in ".,"}
_GROUPED = {
    mark: re.compile(_DIGIT_GROUPS.format(other) + rf"(?:[{mark}]\d+)?") for mark, other in (".,", ",.")
}
_TO_ASCII = str.maketrans("０１２３４５６７８９．－−％", "0123456789.--%")


@dataclass(frozen=True)
class Percentage:
    """A workbook's number in a percent format. `percent` is 81 for a cell that shows 81%."""

    percent: float

    def __str__(self) -> str:
        return f"{self.percent:.15g}%"


@dataclass(frozen=True)
class InvalidCell:
    """A workbook's cell without a usable value. It is an error only in a column that is read."""

    cause: str


def reject_invalid_cell(cell: object) -> None:
    if type(cell) is InvalidCell:
        raise InvalidArgument(f": {cell.cause}")


def is_blank(cell: object) -> bool:
    return cell is None or (type(cell) is str and not cell.strip())


def is_missing(cell: object) -> bool:
    """Return whether `cell` is blank or a placeholder such as `NA`."""
    return cell is None or (type(cell) is str and bool(_PLACEHOLDER.fullmatch(cell.strip().lower())))


def is_number(cell: object) -> bool:
    """Return whether `cell` is a number under either decimal mark."""
    if type(cell) is not str:
        return isinstance(cell, int | float | Percentage) and not isinstance(cell, bool)
    text = _normalize_number(cell)[0]
    return bool(_INTEGER.fullmatch(text) or _find_decimal_mark(text))


def is_ambiguous_number(text: str) -> bool:
    return bool(_AMBIGUOUS.fullmatch(text))


def escape_formula(text: str) -> str:
    return f"'{text}" if _FORMULA_PREFIX.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_PREFIX.match(text) else text


def normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def normalize_name(name: str) -> str:
    return normalize_text(name).casefold()


def format_location(row_number: int, column_name: str) -> str:
    return f"row {row_number}, column {column_name.strip()!r}"


class NumberParser:
    """Parses the numbers of one table.

    The mark in an ambiguous number such as 1,200 is resolved by `decimal`, else by the unambiguous numbers
    among `cells`, else by `default_mark`.
    """

    def __init__(self, cells: Iterable[Any], decimal: str | None = None, default_mark: str = ".") -> None:
        if decimal is not None:
            validation.validate_member(decimal, (".", ","), "decimal", "mark")
        self._decimal, self._default_mark = decimal, default_mark
        self._texts = [cell for cell in cells if type(cell) is str]
        self._uses_point = (decimal or default_mark) == "." and "," not in "".join(self._texts)

    def parse(self, cell: Any, column_name: str = "") -> float:
        """`column_name` declares the scale of a percentage."""
        if type(cell) is Percentage:
            return _scale_percentage(cell.percent, column_name)
        if type(cell) is not str:
            reject_invalid_cell(cell)
            return validation.validate_float(cell, "")
        if self._uses_point and "_" not in cell:
            try:
                return float(cell)
            except ValueError:
                pass
        text, is_percentage = _normalize_number(cell)
        if mark := self._resolve_mark(text) if is_ambiguous_number(text) else _find_decimal_mark(text):
            text = text.replace("," if mark == "." else ".", "").replace(",", ".")
        try:
            number = float(text.replace("_", "?"))  # float() would accept 1_000
        except ValueError:
            raise validation.make_type_error("", "a number", cell) from None
        return _scale_percentage(number, column_name) if is_percentage else number

    def parse_outcome(self, cell: Any, column_name: str = "") -> float:
        """Parse a number, or a bound such as `<0.1`."""
        keyword, text = split_bound(str(cell)) if isinstance(cell, str | Censored) else ("", "")
        if not keyword:
            return self.parse(cell, column_name)
        return Censored(**{keyword: validation.validate_finite(self.parse(text, column_name), "")})

    @cached_property
    def _observed_marks(self) -> tuple[set[str], set[str]]:
        """The decimal marks of all unambiguous numbers, and of those with digit groups."""
        texts = {_normalize_number(split_bound(text)[1])[0] for text in set(self._texts)}
        marks = {text: _find_decimal_mark(text) for text in texts if not is_ambiguous_number(text)}
        grouped = {mark for text, mark in marks.items() if mark and _GROUPED[mark].fullmatch(text)}
        return set(marks.values()) - {""}, grouped

    def _resolve_mark(self, text: str) -> str:
        if self._decimal:
            return self._decimal
        mark, other_mark = ",." if "," in text else ".,"
        marks, grouped_marks = self._observed_marks
        if (marks or {self._default_mark}) == {mark}:
            return mark
        if other_mark in grouped_marks and mark not in marks:
            return other_mark
        raise InvalidArgument(
            f": {text!r} may be {float(text.replace(',', '.')):g} or {text.replace(mark, '')}; "
            "specify the decimal mark with --decimal"
        )


def _normalize_number(text: str) -> tuple[str, bool]:
    """Return `text` without spaces and a percent sign, and whether it had that sign."""
    text = re.sub(r"\s", " ", text.strip()).translate(_TO_ASCII)  # not NFKC, which turns 10² into 102
    digits = text.removesuffix("%").rstrip()
    return re.sub("[ '’]", "", digits) if _SPACE_GROUPED.fullmatch(digits) else digits, digits != text


def _find_decimal_mark(text: str) -> str:
    return next(
        (mark for mark in ".," if _UNGROUPED[mark].fullmatch(text) or _GROUPED[mark].fullmatch(text)), ""
    )


def shift_decimal_point(number: float, digit_count: int) -> float:
    """Multiply by a power of ten without binary rounding error, so that 0.07 becomes exactly 7."""
    return float(Decimal(repr(number)).scaleb(digit_count))


def _scale_percentage(percent: float, column_name: str) -> float:
    fraction, name = shift_decimal_point(percent, -2), normalize_name(column_name)
    if re.search("%|percent|pct", name):
        return percent
    if "(fraction)" in name:
        return fraction
    hint = f"add '(%)' to the column's header for {percent:g}, or '(fraction)' for {fraction:g}"
    raise InvalidArgument(f": {percent:g}% may be {percent:g} or {fraction:g}; {hint}")


def parse_tuple(cell: Any) -> Any:
    """Return the tuple that `cell` denotes as a list, or as JSON or Python text; else `cell` itself."""
    with suppress(InvalidArgument, ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        text = cell.strip() if type(cell) is str else ""
        items = json.loads(text) if text[:1] == "[" else ast.literal_eval(text) if text[:1] == "(" else cell
        if isinstance(items, tuple | list):
            return validation.validate_value(items, "")
    return cell


class LabelParser:
    """Maps the spellings of a choice's values to those values."""

    def __init__(self, labels: Iterable[Value], number_parser: NumberParser) -> None:
        self._number_parser = number_parser
        self._labels = list(dict.fromkeys(labels))
        self._by_text: dict[str, list[Value]] = {}
        self._by_key: dict[str, list[Value]] = {}
        for label in self._labels:
            self._by_text.setdefault(str(label), []).append(label)
            self._by_key.setdefault(self.compute_key(label), []).append(label)
        self._typed_labels = {(type(label), label) for label in self._labels}
        self._tuples = {label: label for label in self._labels if type(label) is tuple}

    def compute_key(self, cell: Any) -> str:
        """Return a key that all spellings of one label share."""
        if isinstance(cell, str | int | float) and not isinstance(cell, bool):
            with suppress(InvalidArgument):
                if math.isfinite(number := self._number_parser.parse(cell)):
                    return f"{number:.15g}"
        return _normalize_label(str(cell))

    def find_matches(self, cell: Any) -> list[Value]:
        if self._tuples and type(items := parse_tuple(cell)) is tuple and items in self._tuples:
            return [self._tuples[items]]
        if type(cell) is not str and isinstance(cell, Scalar) and (type(cell), cell) in self._typed_labels:
            return [cell]
        return self._by_text.get(str(cell)) or self._by_key.get(self.compute_key(cell), [])

    def parse(self, cell: Any, expected: Value = None) -> Value:
        """`expected` decides between labels with the same spelling, such as 1 and "1"."""
        reject_invalid_cell(cell)
        matches = self.find_matches(cell)
        if not matches:
            validation.validate_member(str(cell), self._labels, "", "value")
            raise validation.make_type_error("", f"one of {self._labels[:12]}", cell)
        if len(matches) > 1 and (expected is None or expected not in matches):
            raise InvalidArgument(f": {cell!r} could be any of {matches}")
        return expected if len(matches) > 1 else matches[0]


@lru_cache(4096)
def _normalize_label(label: str) -> str:
    # Case distinguishes chemical formulas: Co from CO, and c1ccccc1 from C1CCCCC1.
    text = normalize_text(label)
    return text if len(text) < 3 or re.search(r"\d", text) else text.casefold()


def is_rounding(exact: float, displayed: float, tolerance: float) -> bool:
    """Return whether `displayed` is `exact` rounded to fewer digits, and within `tolerance` of it."""
    if math.isclose(exact, displayed, rel_tol=1e-14) or repr(exact) == repr(displayed):
        return True
    if not (math.isfinite(displayed) and abs(exact - displayed) <= tolerance):
        return False
    exponent = int(Decimal(repr(displayed)).normalize().as_tuple().exponent)
    if abs(displayed) < 1e11:  # spreadsheets display all integer digits of smaller numbers
        exponent = min(exponent, 0)
    return abs(exact - displayed) <= 0.500001 * 10.0**exponent
