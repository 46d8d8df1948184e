"""Importing tables, adding results, predictions and plates through forms."""

import re

import pytest

import asktell
from asktell_server.dashboard.forms import hash_name

POINT = {"heat": "90", "solvent": hash_name(repr("toluene"))}


def preview_table(http_client, study, text, **options):
    return http_client.load_form("/import", study)({"table": ("results.csv", text), **options}, "preview")


def test_sheet_round_trip_and_correction(http_client, empty_study):
    empty_study.ask_batch(2)
    header, *rows = http_client.get_page("/download", empty_study, state="running").text.splitlines()
    cells = rows[0].split(",")
    for value, options, expected_text in [
        ("71.5", {}, "Result of trial 1"),
        ("17.5", {"correct": "on"}, "Changes trial 1"),
    ]:
        cells[header.split(",").index("yield")] = value
        text, change = "\n".join([header, ",".join(cells), rows[1]]), empty_study.status().change
        if options:
            response = preview_table(http_client, empty_study, text)
            assert response.status_code == 409 and "differs from the 71.5" in response.text
        page = preview_table(http_client, empty_study, text, **options)
        assert expected_text in page.text and empty_study.status().change == change
        assert http_client.parse_form(page)(options, "confirm").status_code == 303
        assert [trial.value for trial in empty_study.trials()] == [float(value), None]


@pytest.mark.parametrize("options", [{}, {"replicates": "on"}])
def test_confirming_twice_stores_once(http_client, empty_study, options):
    page = preview_table(http_client, empty_study, "heat,solvent,yield\n70,DMF,5\n", **options)
    empty_study.ask()  # a worker's ask does not invalidate the preview
    for _ in range(2):
        http_client.parse_form(page)(options, "confirm")
        assert [trial.value for trial in empty_study.trials("completed")] == [5]


def test_confirmation_is_refused_if_the_effect_has_changed(http_client, empty_study):
    trial = empty_study.ask({"heat": 70, "solvent": "DMF"})
    page = preview_table(http_client, empty_study, "id,heat,solvent,yield\n1,70,DMF,5\n", correct="on")
    trial.tell(6)
    response = http_client.parse_form(page)({"correct": "on"}, "confirm")
    assert response.status_code == 409 and "Changes trial 1" in response.text
    assert empty_study.trial(1).value == 6


def test_add_one_result(http_client, empty_study):
    submit_form = http_client.load_form("/import", empty_study)
    assert submit_form(POINT, "add").status_code == 400 and not empty_study.trials()
    for _ in range(2):
        assert submit_form(POINT | {"yield": "81,5"}, "add").status_code == 303
    assert [(t.params, t.values) for t in empty_study.trials()] == [
        ({"heat": 90, "solvent": "toluene"}, {"yield": 81.5})
    ]


def test_actual_parameter_is_stored_with_the_result(http_client, empty_study):
    trial = empty_study.ask({"heat": 70})
    http_client.load_form("/bench", empty_study)({"yield of trial 1": "5", "heat of trial 1": "72"})
    trial.refresh()
    assert (trial.value, trial.params["heat"], trial.asked["heat"]) == (5, 72, 70)


def test_prediction_matches_the_sdk(http_client, unimodal_study):
    page = http_client.load_form("/predict", unimodal_study)(POINT | {"rate": "0.1"}, "predict")
    (expected,) = unimodal_study.predict([{"heat": 90, "solvent": "toluene", "rate": 0.1}])
    shown = re.search(r"<b>([\d.]+)</b></td>\s*<td>([\d.]+) to ([\d.]+)", page.text).groups()
    assert list(map(float, shown)) == pytest.approx([expected.mean, expected.low, expected.high], rel=1e-3)


def test_weights_select_a_trade_off_that_can_be_queued(http_client, dashboard_server, name):
    study = dashboard_server.client.study(name, space={"x": asktell.Float(0, 1)}, maximize=["a", "b"])
    study.add_many(({"x": index / 7}, {"a": index, "b": -index}) for index in range(8))
    for weighted_name in "ab":
        page = http_client.load_form("/predict", study)({f"Weight of {weighted_name}": "9"}, "recommend")
        assert http_client.parse_form(page)({}, "queue").status_code == 303
    first, second = (trial.params["x"] for trial in study.trials("queued"))
    assert first > 0.7 and second < 0.3


def test_each_ask_is_shown_as_its_own_plate(http_client, empty_study):
    empty_study.ask_batch(8, plate_size=24)[0].tell(1)
    empty_study.ask_batch(4, plate_size=6)
    tables = http_client.get_page("/plates", empty_study).text.split('<table class="plate">')[1:]
    assert [table.count("<td>") for table in tables] == [24, 6]
    wells = [re.findall(r"<b>(\w+)</b>\s*<a[^>]*>trial (\d+)", table) for table in tables]
    assert wells[0][0] == ("A2", "2") and wells[0][-1] == ("B2", "8") and wells[1][-1] == ("B1", "12")
