"""The cells of xlsx, xls and ods workbooks, with their number formats, formulas and merged ranges."""

import functools
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any
from xml.etree import ElementTree

import openpyxl
import xlrd
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils import datetime as excel_dates
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from asktell.tables.cells import InvalidCell, Percentage, shift_decimal_point

type MergedRange = tuple[range, range]
"""Row numbers, which count from 1, and column indexes."""
type SheetReader = Callable[[list[MergedRange]], Iterator[tuple[int, list[Any]]]]
"""Yields the numbered rows of a sheet, and appends its merged ranges to the argument."""

_MAX_COLUMNS = 16_384
_UNCALCULATED = InvalidCell("its formula was never calculated; recalculate and save the workbook")
_AGGREGATE = InvalidCell("its formula summarizes other rows of this column; delete the summary row")
_TABLE, _OFFICE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office", "text")
)


def open_sheets(content: bytes) -> dict[str, SheetReader]:
    openers = {"xlsx": _open_xlsx, "xls": _open_xls, "ods": _open_ods}
    if not content or (file_format := xlrd.inspect_format(content=content)) not in openers:
        raise ValueError("its content is not xlsx, xls or ods")
    return openers[file_format](content)


def _apply_format(value: Any, number_format: str, epoch: datetime) -> Any:
    if type(value) not in (int, float) or number_format == "General":
        return value
    if "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format):  # a literal % does not scale the number
        return Percentage(shift_decimal_point(value, 2))
    if is_date_format(number_format):
        with suppress(OverflowError, ValueError):
            return excel_dates.from_excel(value, epoch, is_timedelta_format(number_format))
    return value


def _check_formula(value: Any, formula: str, column_number: int) -> Any:
    """Return the cached `value`, unless there is none or `formula` has a range in its own column."""
    cell = rf"\.?\$?{get_column_letter(column_number)}\$?\d+"
    if re.search(rf"(?<![\w!.$']){cell}:{cell}", formula):
        return _AGGREGATE
    return _UNCALCULATED if value is None else value


def _open_xlsx(content: bytes) -> dict[str, SheetReader]:
    workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, keep_links=False)
    if not workbook.worksheets:
        raise ValueError("no worksheet was found; if it is Strict Open XML, save it as an Excel Workbook")
    # A writer that cannot calculate caches 0 for each formula and sets this flag. It is read from the XML
    # because openpyxl reports an absent flag as true.
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        needs_calculation = bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))
    return {
        sheet.title: functools.partial(_read_xlsx_sheet, sheet, needs_calculation)
        for sheet in workbook.worksheets
    }


def _read_xlsx_sheet(
    sheet: Any, needs_calculation: bool, merged_ranges: list[MergedRange]
) -> Iterator[tuple[int, list[Any]]]:
    # openpyxl's public API streams neither merged ranges nor a formula together with its cached value.
    class FormulaParser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Any) -> Any:
            cell: Any = super().parse_cell(element)
            if element.find(FORMULA_TAG) is not None:
                value = cell["value"]
                if element.get("t") == "str":
                    value = value or ""
                elif needs_calculation and value == 0:
                    value = None
                formula = self.parse_formula(element)
                cell["value"] = _check_formula(value, getattr(formula, "text", formula) or "", cell["column"])
            return cell

    @functools.cache
    def get_number_format(style_id: int) -> str:
        return str(openpyxl.cell.read_only.ReadOnlyCell(sheet, 1, 1, None, style_id=style_id).number_format)

    with sheet._get_source() as source:
        parser: Any = FormulaParser(source, sheet._shared_strings, data_only=True)
        for row_number, cells in parser.parse():
            values = {
                cell["column"]: unescape(value)
                if type(value) is str
                else _apply_format(value, get_number_format(cell["style_id"] or 0), sheet.parent.epoch)
                for cell in cells
                if (value := cell["value"]) is not None
            }
            yield row_number, list(map(values.get, range(1, max(values, default=0) + 1)))
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        rows, columns = range(merged.min_row, merged.max_row + 1), range(merged.min_col - 1, merged.max_col)
        merged_ranges.append((rows, columns))


def _open_xls(content: bytes) -> dict[str, SheetReader]:
    workbook = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    return {sheet.name: functools.partial(_read_xls_sheet, sheet) for sheet in workbook.sheets()}


def _read_xls_sheet(sheet: Any, merged_ranges: list[MergedRange]) -> Iterator[tuple[int, list[Any]]]:
    workbook = sheet.book
    epoch = excel_dates.MAC_EPOCH if workbook.datemode else excel_dates.WINDOWS_EPOCH

    def convert_cell(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        number_format = workbook.format_map[workbook.xf_list[cell.xf_index].format_key].format_str
        return _apply_format(cell.value, number_format or "General", epoch)

    for top, bottom, left, right in sheet.merged_cells:
        merged_ranges.append((range(top + 1, bottom + 1), range(left, right)))
    for row_number, cells in enumerate(sheet.get_rows(), 1):
        yield row_number, list(map(convert_cell, cells))


def _open_ods(content: bytes) -> dict[str, SheetReader]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        document = ElementTree.fromstring(archive.read("content.xml"))
    return {
        sheet.attrib[f"{_TABLE}name"]: functools.partial(_read_ods_sheet, sheet)
        for sheet in document.iterfind(f".//{_OFFICE}spreadsheet/{_TABLE}table")
    }


def _read_ods_sheet(
    sheet: ElementTree.Element, merged_ranges: list[MergedRange]
) -> Iterator[tuple[int, list[Any]]]:
    def get_count(element: ElementTree.Element, name: str) -> int:
        return int(element.get(f"{_TABLE}number-{name}", 1))

    row_number = 1
    for row in sheet.iter(f"{_TABLE}table-row"):
        cells: list[Any] = []
        column_index = 0
        for cell in row:
            height, width = get_count(cell, "rows-spanned"), get_count(cell, "columns-spanned")
            if height * width > 1:
                rows = range(row_number, row_number + height)
                merged_ranges.append((rows, range(column_index, column_index + width)))
            value, repeat_count = _convert_ods_cell(cell), get_count(cell, "columns-repeated")
            if formula := cell.get(f"{_TABLE}formula"):
                value = _check_formula(value, formula, column_index + 1)
            if value is not None:
                if column_index + repeat_count > _MAX_COLUMNS:
                    raise ValueError(f"row {row_number} has more than {_MAX_COLUMNS:,} columns")
                cells += [None] * (column_index - len(cells)) + [value] * repeat_count
            column_index += repeat_count
        next_row_number = row_number + get_count(row, "rows-repeated")
        if cells:
            yield from ((number, cells.copy()) for number in range(row_number, next_row_number))
        row_number = next_row_number


def _convert_ods_cell(cell: ElementTree.Element) -> Any:
    match cell.get(f"{_OFFICE}value-type"), cell.get(f"{_OFFICE}value"):
        case "percentage", str(value):
            return Percentage(shift_decimal_point(float(value), 2))
        case "float" | "currency", str(value):
            return float(value)
        case "boolean", _:
            return cell.get(f"{_OFFICE}boolean-value") == "true"
        case "date" | "time" as value_type, _:  # not the displayed text, which may look like a number
            return cell.get(f"{_OFFICE}{value_type}-value")
    for space in cell.iterfind(f".//{_TEXT}s"):
        space.text = " "
    paragraphs = ["".join(paragraph.itertext()) for paragraph in cell.iterfind(f"{_TEXT}p")]
    return "\n".join(paragraphs) if paragraphs else cell.get(f"{_OFFICE}string-value")
