import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl
import pytest
import xlsxwriter
import xlwt

from tests.tables.helpers import assert_rejected, list_values

HEADER = ["temp", "solvent", "yield"]


def write_xlsx(path, rows, merged, formats):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for (row, column), number_format in formats.items():
        workbook.active.cell(row + 1, column + 1).number_format = number_format
    for top, bottom, left, right in merged:
        workbook.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    workbook.save(path)


def write_xls(path, rows, merged, formats):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("results", cell_overwrite_ok=True)
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell, xlwt.easyxf(num_format_str=formats.get((row, column), "General")))
    for bounds in merged:
        sheet.merge(*bounds)
    workbook.save(path)


def write_ods(path, rows, merged, formats):
    spans = {(top, left): (bottom - top + 1, right - left + 1) for top, bottom, left, right in merged}

    def format_cell(position, cell):
        height, width = spans.get(position, (1, 1))
        start = (
            f'<table:table-cell table:number-rows-spanned="{height}" table:number-columns-spanned="{width}"'
        )
        if cell is None:
            return "<table:covered-table-cell/>"
        if isinstance(cell, str):
            return f'{start} office:value-type="string"><text:p>{escape(cell)}</text:p></table:table-cell>'
        value_type = "percentage" if position in formats else "float"
        return f'{start} office:value-type="{value_type}" office:value="{cell}"/>'

    padding = '<table:table-cell table:number-columns-repeated="16000"/>'
    body = "".join(
        f"<table:table-row>{''.join(format_cell((row, column), cell) for column, cell in enumerate(cells))}"
        f"{padding}</table:table-row>"
        for row, cells in enumerate(rows)
    )
    body += f'<table:table-row table:number-rows-repeated="1048000">{padding}</table:table-row>'
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="a">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


WRITERS = {"xlsx": write_xlsx, "xls": write_xls, "ods": write_ods}


@pytest.fixture(params=WRITERS)
def write_workbook(request):
    def write_file(rows, merged=(), formats=None):
        WRITERS[request.param](path := Path(f"plate.{request.param}"), rows, merged, formats or {})
        return path

    return write_file


def test_merged_parameter_applies_to_its_range(study, write_workbook):
    uids = [trial.uid for trial in study.ask_batch(3)]
    rows = [["Plate 7"], ["uid", *HEADER], [uids[0], 85, "DMF", 1], [uids[1], None, None, 2]]
    rows += [[uids[2], 95, None, 3], ["measured on Monday"]]
    study.import_table(write_workbook(rows, [(0, 0, 0, 3), (2, 3, 1, 1), (2, 4, 2, 2), (5, 5, 0, 3)]))
    assert [(*trial.params.values(), trial.value) for trial in study.trials()] == [
        (85, "DMF", 1),
        (85, "DMF", 2),
        (95, "DMF", 3),
    ]


def test_merged_result_is_rejected(study, write_workbook):
    path = write_workbook([HEADER, [50, "DMF", 1], [60, "DMF", None]], [(1, 2, 2, 2)])
    assert_rejected(study, path, "row 3, column 'yield': is merged")


def test_percent_format_needs_scale_in_header(create_study, write_workbook):
    def write_with_title(title):
        return write_workbook([["temp", "solvent", title], [50, "DMF", 0.07]], formats={(1, 2): "0.0%"})

    assert_rejected(create_study(), write_with_title("yield"), "row 2, column 'yield': 7% may be 7 or 0.07")
    for title, expected in [("yield (%)", 7), ("yield (fraction)", 0.07)]:
        (study := create_study()).import_table(write_with_title(title))
        assert list_values(study) == [expected]


@pytest.mark.parametrize("write", [write_xlsx, write_xls])
def test_other_number_formats(study, write):
    path = Path("plate.xls")  # the content decides the format
    write(path, [HEADER, [50, "DMF", 1e300], [60, "DMF", 81]], [], {(1, 2): "[h]:mm", (2, 2): '0"%"'})
    study.import_table(path)
    assert list_values(study) == [1e300, 81]
    write(path, [HEADER, [70, "DMF", 46143]], [], {(1, 2): "d-mmm"})
    assert_rejected(study, path, "row 2, column 'yield': expected a number")


def write_formulas(*formulas):
    with xlsxwriter.Workbook(path := Path("plate.xlsx")) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, [*HEADER, "scratch"])
        for row, (formula, cached_value) in enumerate(formulas, 1):
            sheet.write_row(row, 0, [50, "DMF", None, "=1+1"])
            sheet.write_formula(row, 2, formula, None, cached_value)
    return path


def test_formula_needs_calculated_value(study):
    message = "row 2, column 'yield': its formula was never calculated"
    assert_rejected(study, write_formulas(("=3*4", 0)), message)
    write_xlsx(path := Path("plate.xlsx"), [HEADER, [50, "DMF", "=3*4"]], [], {})
    assert_rejected(study, path, message)
    study.import_table(write_formulas(("=AVERAGE(Raw!C1:C3)", 12)))
    assert list_values(study) == [12]


def test_calculated_zero_is_result(study):
    with zipfile.ZipFile(write_formulas(("=1-1", 0))) as source, zipfile.ZipFile("saved.xlsx", "w") as saved:
        for part in source.namelist():
            saved.writestr(part, source.read(part).replace(b'fullCalcOnLoad="1"', b""))
    study.import_table("saved.xlsx")
    assert list_values(study) == [0]


def test_unlabeled_aggregate_is_rejected(study):
    path = write_formulas(("=2*2", 4), ("=2*3", 6), ("=AVERAGE(C2:C3)", 5))
    assert_rejected(study, path, "row 4, column 'yield'.*summary row")


def test_second_sheet_of_results_is_not_skipped(study):
    workbook = openpyxl.Workbook()
    for name, header, value in [("May", [*HEADER, "note"], 1), ("June", HEADER, 2)]:
        sheet = workbook.create_sheet(name)
        sheet.append(header)
        sheet.append([50, "DMF", value])
    workbook.save(path := Path("plate.xlsx"))
    assert_rejected(study, path, "May.*June.*--sheet")
    study.import_table(path, sheet="June")
    assert list_values(study) == [2]


def test_truncated_workbook_is_rejected(study, write_workbook):
    path = write_workbook([HEADER, [50, "DMF", 1]])
    path.write_bytes(path.read_bytes()[:300])
    assert_rejected(study, path, "damaged")
