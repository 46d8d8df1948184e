import csv
import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openpyxl
import pandas
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import asktell
from tests.tables.helpers import HEADER, SPACE, assert_rejected, edit_export, import_text, list_values

FORMATS = ["csv", "tsv", "xlsx", "jsonl"]


def list_results(study):
    return [(t.state, t.params, repr(t.values), t.noise, t.note) for t in study.trials()]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "1200.5,toluène,61.25\n",
        "yield,solvent,temp,operator\n61.25,toluène,1200.5,AB",
        "\ufeffRun of May\r\n\r\n Temp ;SOLVENT;Yield;\r\n;;;\r\n1.200,5; Tolue\u0300ne ;61,25;\r\n",
        "sep=\t\rtemp\tsolvent\tyield\r°C\t\t\r1\u00a0200,5\ttoluène\t6.125E1\r",
        'temp, solvent, yield\n"1,200.5", "toluène", 61.25\n',
    ],
)
def test_table_format_variants_parse_identically(study, text):
    import_text(study, text)
    assert [(t.params, t.value) for t in study.trials()] == [({"temp": 1200.5, "solvent": "toluène"}, 61.25)]


def test_numbers_are_exact_and_missing_values_are_not_zero(study):
    cells = ["-7.5e-05", "1.5E-1", "nan", "", "Failed"]
    summary = import_text(study, HEADER + "".join(f"50,DMF,{cell}\n" for cell in cells))
    assert list_values(study) == [-7.5e-05, 0.15, None, None]
    assert (len(study.trials("failed")), summary.blank) == (2, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tmep,solvent,yield\n50,DMF,1", "column 'tmep'.*'temp' is missing"),
        ("temp,solvent,yield,purty\n50,DMF,1,2", "column 'purty'.*'purity' is missing"),
        ("temp,solvent,yield,Yield\n50,DMF,1,2", "'Yield': duplicates column 'yield'"),
        (HEADER + "50,DMF,1\n\n60,DMSO,2", "row 4, column 'solvent'.*'DMSO'"),
        (HEADER + "50,DMF,1\n,DMF,2", "row 3, column 'temp': is missing"),
        (HEADER + "50,DMF,1\n60,DMF,n.d.", "row 3, column 'yield'.*'n.d.'"),
        (HEADER + "50,DMF,1\n60,DMF,10²", "row 3, column 'yield'"),
        (HEADER + "50,DMF,1\n60,DMF,61,5", "row 3: has more cells"),
        ("temp,solvent,yield,note\n50,DMF,1,\n60,DMF,61,5,", "row 3: has more cells"),
        (HEADER + '50,DMF,1\n60,"DMF,2\n70,DMF,3', "row 3: its quotes"),
        (HEADER + '50,DMF,"1,200"', "row 2, column 'yield'.*--decimal"),
        ("temp;solvent;yield\n50,5;DMF;61.25\n1.200;DMF;1", "row 3, column 'temp'.*--decimal"),
        ("id,yield\n7,1", "row 2, column 'id'.*no trial 7"),
        ("", "is empty"),
    ],
)
def test_rejected_import_names_cell_and_stores_nothing(study, text, message):
    assert_rejected(study, text, message)


@pytest.mark.parametrize(("decimal", "value"), [(",", 1.2), (".", 1200)])
def test_decimal_option_resolves_ambiguous_number(study, decimal, value):
    import_text(study, "temp;solvent;yield\n50;DMF;1,200", decimal=decimal)
    assert list_values(study) == [value]


def test_chemical_formulas_are_case_sensitive(create_study):
    study = create_study(space={"ring": asktell.Choice(["C1CCCCC1", "CO"])})
    assert_rejected(study, "ring,yield\nc1ccccc1,1", "unknown value")
    assert_rejected(study, "ring,yield\nCo,1", "unknown value")


ROWS = st.tuples(
    st.sampled_from([50, 60.5]), st.sampled_from(["DMF", "toluène"]), st.sampled_from([1, 2, "failed"])
)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(ROWS, max_size=4), max_size=4), st.randoms())
def test_appended_rows_are_stored_once_in_any_order(create_study, batches, random):
    study, rows = create_study(), []
    for batch in batches:
        rows += batch
        random.shuffle(rows)
        assert import_text(study, HEADER + "".join(f"{t},{s},{y}\n" for t, s, y in rows)).added == len(batch)
    stored = [(t.params["temp"], t.params["solvent"], t.value or "failed") for t in study.trials()]
    assert len(stored) == len(rows)
    assert all(stored.count(row) == rows.count(row) for row in rows)


def test_changed_result_needs_correct_and_separate_table_adds_replicates(study):
    import_text(study, HEADER + "50,DMF,1\n60,DMF,2\n")
    changed_text = HEADER + "50,DMF,1\n60,DMF,3\n70,DMF,4\n"
    assert_rejected(study, changed_text, "row 3, column 'yield'.*--correct")
    import_text(study, changed_text, correct=True)
    assert [revision.values["yield"] for revision in study.trial(2).revisions()] == [2, 3]
    import_text(study, HEADER + "60,DMF,3.5\n")
    import_text(study, HEADER + "70,DMF,4.5\n", replicates=True)
    assert list_values(study) == [1, 3, 4, 3.5, 4.5]


@pytest.mark.parametrize("digit_count", [16, 15, 9])
def test_rounded_rows_are_not_duplicated(study, digit_count):
    numbers = [(20 + math.pi * i, math.e / i) for i in range(1, 60)]
    study.add_many(({"temp": temp, "solvent": "DMF"}, value) for temp, value in numbers)
    text = HEADER + "".join(
        f"{temp:.{digit_count}g},DMF,{value:.{digit_count}g}\n" for temp, value in numbers
    )
    assert import_text(study, text).unchanged == 59


def test_ask_edit_import_workflow(cli):
    space = 'temp = { type = "float", low = 20, high = 120 }'
    Path("lab.toml").write_text(f'name = "lab"\nmaximize = "yield"\npolicy = "random"\n[space]\n{space}')
    cli("create", "lab.toml")
    assert "format" in cli("ask", "lab", "-o", "batch.doc", exit_code=1)
    new_trials = cli("ask", "lab", "-n", 4, "-o", "batch.xlsx", "--json")
    workbook = openpyxl.load_workbook("batch.xlsx")
    assert [cell.value for cell in workbook.active[1]][:4] == ["id", "state", "temp", "yield"]
    workbook.active["D2"], workbook.active["D3"], workbook.active["D4"] = 81.5, "failed", "#DIV/0!"
    workbook.create_sheet("notes", 0)["A1"] = "yield"
    workbook.save("batch.xlsx")
    assert "row 4, column 'yield'" in cli("import", "lab", "batch.xlsx", exit_code=1)
    workbook["trials"]["D4"] = None
    workbook.save("batch.xlsx")
    assert cli("import", "lab", "batch.xlsx", "--json")["told"] == 2
    workbook["trials"]["D5"] = 0
    workbook.save("batch.xlsx")
    assert cli("import", "lab", "batch.xlsx") == "Rows: 1 told, 2 already stored, 1 without a result.\n"
    trials = cli("trials", "lab", "--json")
    assert [(t["state"], t["value"]) for t in trials] == [
        ("completed", 81.5),
        ("failed", None),
        ("running", None),
        ("completed", 0),
    ]
    assert [t["params"] for t in trials] == [t["params"] for t in new_trials]


@pytest.mark.parametrize("dropped_columns", [[], ["uid"]])
def test_rounded_parameter_is_ignored_and_changed_parameter_is_stored(study, dropped_columns):
    first, second = (trial.params["temp"] for trial in study.ask_batch(2))
    sheet = edit_export(study, {"temp": f"{first:.1f}", "yield": 1}, {"temp": round(second) + 2, "yield": 2})
    assert study.import_table(sheet.drop(columns=dropped_columns)).told == 2
    assert [trial.params["temp"] for trial in study.trials()] == [first, round(second) + 2]
    assert study.import_table(sheet.drop(columns=dropped_columns)).unchanged == 2


def test_row_does_not_match_unrelated_trial_with_same_id(study, create_study):
    point = study.ask().params
    other_study = create_study(seed=1)
    other_study.ask()
    other_study.import_table(edit_export(study, {"yield": 5, "state": "completed"}))
    assert [(t.state, t.params == point) for t in other_study.trials()] == [
        ("running", False),
        ("completed", True),
    ]
    assert_rejected(
        other_study, f"id,uid,yield\n2,{other_study.trial(1).uid},5", "its uid is that of trial 1"
    )
    assert_rejected(other_study, "id,yield\n1,5\n1,6", "row 3: trial 1 already has its result in row 2")
    assert_rejected(other_study, "id,temp,solvent,yield\n1,33,DMF,5\n9,34,DMF,5", "column 'id'.*--ignore id")


def test_row_numbers_are_not_treated_as_trial_ids(study):
    text = "id,temp,solvent,yield\n0,50,DMF,1\n1,60,DMF,2\n"
    import_text(study, text)
    import_text(study, text + "2,70,DMF,3\n")
    assert list_values(study) == [1, 2, 3]


def test_later_import_adds_outcome_and_empty_cell_erases_nothing(study):
    study.ask().tell(1.0, noise=0.1)
    import_text(study, "id,yield,purity,note\n1,1,0.9,cloudy")
    assert import_text(study, "id,yield,purity,note\n1,1,,").unchanged == 1
    assert list_results(study)[0][2:] == ("{'purity': 0.9, 'yield': 1.0}", {"yield": 0.1}, "cloudy")
    assert_rejected(study, "id,yield\n1,failed", "--correct")
    import_text(study, "id,yield\n1,failed", correct=True)
    import_text(study, "id,yield\n1,2", correct=True)
    assert study.best().values == {"purity": 0.9, "yield": 2.0}


def test_reimport_is_idempotent_after_withdrawal_and_space_update(study):
    import_text(study, text := HEADER + "50,DMF,1\n60,toluène,2\n")
    study.trial(1).withdraw()
    space = SPACE | {"solvent": asktell.Choice(["DMF"]), "stir": asktell.Int(0, 5)}
    study.update(space=space, previous={"stir": 1})
    assert import_text(study, text).unchanged == 2
    assert [trial.state for trial in study.trials()] == ["cancelled", "completed"]


@pytest.mark.parametrize("correct", [False, True])
def test_noise_or_note_does_not_restore_withdrawn_result(study, correct):
    import_text(study, text := "temp,solvent,yield,yield noise,note\n50,DMF,5,0.1,\n")
    study.trial(1).withdraw()
    for sheet in (text, text.replace("0.1,", ",the vial cracked")):
        assert import_text(study, sheet, correct=correct).unchanged == 1
    assert [trial.state for trial in study.trials()] == ["cancelled"]


@pytest.mark.parametrize("correct", [False, True])
def test_earlier_revision_of_withdrawn_trial_is_not_restored(study, correct):
    import_text(study, text := HEADER + "50,DMF,5\n")
    study.trial(1).correct(6)
    study.trial(1).withdraw()
    assert import_text(study, text, correct=correct).unchanged == 1
    assert [trial.state for trial in study.trials()] == ["cancelled"]
    assert import_text(study, HEADER + "50,DMF,7\n", correct=True).updated == 1
    assert study.trial(1).value == 7


def test_concurrent_imports_store_each_row_once(client, name, tmp_path):
    study = client.study(name, space=SPACE, maximize="yield")
    (path := tmp_path / "table.csv").write_text(HEADER + "50,DMF,1\n" * 50)
    with ThreadPoolExecutor(4) as pool:
        assert sum(summary.added for summary in pool.map(study.import_table, [path] * 4)) == 50
    assert len(study.trials()) == 50


EDGE_CASE_SPACE = {
    "id": asktell.Float(0, 1),
    "=name": asktell.Choice(["=1+1", "'=1+1", " a", "a", "-5", "@x\ny", "007", "é", True, None, 2.5]),
    "inner": asktell.Ordinal([1, 2.5], when={"=name": ["a"]}),
}


@pytest.mark.parametrize("format", [*FORMATS, "frame"])
def test_round_trip_is_bit_exact(create_study, format):
    study, copy = create_study(space=EDGE_CASE_SPACE), create_study(space=EDGE_CASE_SPACE)
    for index, label in enumerate(EDGE_CASE_SPACE["=name"].values):
        params = {"id": (0.1 + 0.2) / (index + 1), "=name": label} | ({"inner": 1} if label == "a" else {})
        study.add(params, {"yield": 1e308 / 7**index, "purity": -math.inf}, noise=1 / 3)
    study.trial(1).annotate('+"note",\n;')
    study.ask().fail()
    table = study.to_frame() if format == "frame" else f"all.{format}"
    if format != "frame":
        study.export_table(table)
    copy.import_table(table)
    assert list_results(copy) == list_results(study)
    assert study.import_table(table).unchanged == copy.import_table(table).unchanged == 12


def test_exported_text_is_never_formula(create_study):
    study = create_study(space={"=A1": asktell.Choice(["=1+1", "@SUM(1)", "-1+1", "\t=1", "{=1}"])})
    markup = "<r></r></is><f>1+1</f><is><r></r>"
    study.add({"=A1": "=1+1"}, -1.0).annotate(markup)
    for trial in study:
        trial.tell(-1.0)
        trial.annotate("+cmd|' /C calc'!A0")
    study.export_table("all.csv")
    study.export_table("all.xlsx")
    cells = [cell for row in csv.reader(Path("all.csv").read_text().splitlines()) for cell in row]
    assert {cell for cell in cells if cell.startswith(tuple("=+-@\t"))} == {"-1.0"}
    assert {cell.data_type for row in openpyxl.load_workbook("all.xlsx").active for cell in row} == set("snb")
    assert markup in next(openpyxl.load_workbook("all.xlsx").active.iter_rows(2, values_only=True))


def test_export_backs_up_table_with_unimported_results(study):
    study.ask_batch(2)
    sheet = edit_export(study, {"yield": 5})
    sheet.to_csv("export.csv", index=False)
    study.export_table("export.csv")
    study.import_table("export.old1.csv")
    study.export_table("export.csv")
    assert list_values(study) == [5, None]
    assert sorted(map(str, Path().glob("*.csv"))) == ["export.csv", "export.old1.csv"]


MANUAL_EDITS = {
    "another sheet": lambda workbook, sheet: workbook.create_sheet("HPLC").append([1234.5]),
    "a title": lambda workbook, sheet: (sheet.insert_rows(1), sheet.cell(1, 1, "Plate 3, lot B-17")),
    "a cell beside the table": lambda workbook, sheet: sheet.cell(2, 20, "check the balance"),
    "a pending trial's parameter": lambda workbook, sheet: sheet.cell(3, 3, 77),
    "a pending trial's state": lambda workbook, sheet: sheet.cell(3, 2, "started"),
    "a formula": lambda workbook, sheet: sheet.cell(3, 6, "=12.3/15"),
    "a comment": lambda workbook, sheet: setattr(
        sheet["C2"], "comment", openpyxl.comments.Comment("hot", "")
    ),
}


@pytest.mark.parametrize("edit", MANUAL_EDITS.values(), ids=MANUAL_EDITS)
def test_export_backs_up_workbook_with_manual_edits(study, edit):
    study.ask_batch(2)
    study.export_table("export.xlsx")
    workbook = openpyxl.load_workbook("export.xlsx")
    edit(workbook, workbook.active)
    workbook.save("export.xlsx")
    expected_content = Path("export.xlsx").read_bytes()
    study.import_table("export.xlsx", ignore="purity")
    study.export_table("export.xlsx")
    assert Path("export.old1.xlsx").read_bytes() == expected_content


@pytest.mark.parametrize("format", FORMATS)
def test_export_overwrites_outdated_export_without_backup(study, format):
    trials = study.ask_batch(4)
    trials[0].tell({"yield": 1 / 3, "purity": math.nan}, noise={"yield": 0.1})
    trials[1].fail("- it boiled,\n over ")
    trials[0].annotate("=cloudy", {"lot": 17, "dry": True})
    study.export_table(f"export.{format}")
    trials[2].tell(5)
    trials[3].cancel()
    study.export_table(f"export.{format}", "running")
    assert list(Path().glob("export.old*")) == []


def test_result_with_failed_state_is_rejected_unless_correction(study):
    study.ask_batch(2)[0].fail("spilt")
    sheet = edit_export(study, {}, {"yield": 0, "state": "Failed"}).to_csv(index=False)
    assert_rejected(study, sheet, "row 3, column 'state': says 'failed', but the row has a result")
    sheet = edit_export(study, {"yield": 7}).to_csv(index=False)
    assert (import_text(study, sheet, correct=True).updated, import_text(study, sheet).unchanged) == (1, 1)


def test_codes_with_leading_zeros_stay_text_in_pool(cli):
    Path("stock.csv").write_text("lot,angle\n007,1.5\n012,2.5\n130,0\n")
    Path("study.toml").write_text('name = "s"\nmaximize = "y"\npool = "stock.csv"\n')
    lots = {trial["params"]["lot"] for trial in cli("ask", "study.toml", "-n", 3, "--json")}
    assert lots == {"007", "012", "130"}


def test_frame_of_conditional_points_can_be_predicted(create_study):
    study = create_study(space=SPACE | {"wet": asktell.Float(0, 1, when={"solvent": ["DMF"]})})
    points = [{"temp": 50, "solvent": "DMF", "wet": 0.5}, {"temp": 90, "solvent": "toluène"}]
    study.add_many(zip(points, [1, 2], strict=True))
    assert study.predict(pandas.DataFrame(points)) == study.predict(points)


def test_drafted_study_imports_its_source_table(cli):
    rows = [f"{i};{i},5;{'ab'[i % 2]};{10 * (i % 3)};{10.0 ** -(i % 9):.9f};x;{i / 7:.2f}" for i in range(30)]
    Path("runs.csv").write_text("\n".join(["Runs", "entry;a (%);kind;n;rate;site;loss", *rows]))
    cli("init", "runs.csv", "-o", "runs.toml")
    assert "exists" in cli("init", "runs.csv", "-o", "runs.toml", exit_code=1)
    assert "\nRows: 30 added. Ignored columns: entry, site.\n" in cli("import", "runs.toml", "runs.csv")
    with asktell.connect() as client:
        definition = client.study("runs").definition
    assert definition.minimize == ("loss",)
    assert definition.space == {
        "a (%)": asktell.Float(0.5, 29.5),
        "kind": asktell.Choice(("a", "b")),
        "n": asktell.Ordinal((0, 10, 20)),
        "rate": asktell.Float(1e-8, 1, log=True),
    }
    assert json.loads(cli("export", "runs", "-", "--format", "jsonl").splitlines()[1])["a (%)"] == 1.5


def test_study_file_reads_pool_from_table(cli):
    Path("lab").mkdir()
    Path("lab/stock.csv").write_text("ligand,temp,yield\nXPhos,90,\nPPh3,105,\nXPhos,120,\n")
    Path("lab/study.toml").write_text('name = "screen"\nmaximize = "yield"\npool = "stock.csv"')
    cli("create", "lab/study.toml")
    points = {tuple(trial["params"].values()) for trial in cli("ask", "screen", "-n", 9, "--json")}
    assert points == {("XPhos", 90), ("PPh3", 105), ("XPhos", 120)}


def test_imported_row_does_not_replace_worker_result(create_study):
    study = create_study(space={"solvent": asktell.Choice(["DMF"])})
    Path("old.csv").write_text("solvent,yield\nDMF,5\n")
    for trial in study:
        study.import_table("old.csv")
        trial.tell(6.0)
    assert [trial.value for trial in study.trials()] == [6.0, 5.0]
