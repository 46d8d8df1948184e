import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import asktell
from asktell_server.dashboard.forms import hash_name

POINT = {"heat": 70, "solvent": "DMF"}


def test_duplicate_ask_submission_creates_one_batch(http_client, empty_study):
    submit_form = http_client.load_form("/bench", empty_study)
    with ThreadPoolExecutor(3) as pool:
        status_codes = list(pool.map(lambda _: submit_form({"How many": "2"}, "ask").status_code, range(3)))
    assert status_codes == [303] * 3 and len(empty_study.trials()) == 2
    http_client.load_form("/bench", empty_study)({"How many": "2"}, "ask")
    assert [trial.lease for trial in empty_study.trials()] == [None] * 4


def test_form_stores_edits_once_and_leaves_blank_trials_running(http_client, empty_study):
    first, second, third, _ = empty_study.ask_batch(4)
    submit_form = http_client.load_form("/bench", empty_study)
    edits = {
        "yield of trial 1": " 81,5 ",
        "Note of trial 1": "cloudy",
        f"{second.uid}.failed": "on",
        "Note of trial 2": "leak",
        "Note of trial 3": "in the oven",
    }
    assert [submit_form(edits).status_code for _ in range(2)] == [303, 303]
    assert [(t.state, t.values, t.note or t.reason) for t in empty_study.trials()] == [
        ("completed", {"yield": 81.5}, "cloudy"),
        ("failed", {}, "leak"),
        ("running", {}, "in the oven"),
        ("running", {}, ""),
    ]
    assert len(first.revisions()) == 1 and not third.revisions()


@pytest.mark.parametrize("text", ["eighty", "1,250", "nan", "1e999", "1_0", "12 %", "<"])
def test_invalid_number_rejects_form_and_preserves_input(http_client, empty_study, text):
    empty_study.ask_batch(2)
    change_before = empty_study.status().change
    edits = {"yield of trial 1": "70.25", "yield of trial 2": text, "purity of trial 2": "0.9"}
    response = http_client.load_form("/bench", empty_study)(edits, "ask")
    assert response.status_code == 400 and empty_study.status().change == change_before
    assert response.text.count('aria-invalid="true"') == 1 and 'value="70.25"' in response.text


def test_concurrently_entered_result_is_not_overwritten(http_client, empty_study):
    first, _ = empty_study.ask_batch(2)
    submit_form = http_client.load_form("/bench", empty_study)
    first.tell(1)
    response = submit_form({"yield of trial 1": "2.5", "yield of trial 2": "3"})
    assert (
        response.status_code == 409
        and 'value="2.5"' in response.text
        and "Saved only trial 2" in response.text
    )
    assert [trial.value for trial in empty_study.trials()] == [1, 3]


def test_form_is_rejected_for_recreated_study(http_client, dashboard_server, empty_study):
    empty_study.ask()
    submit_form, definition = http_client.load_form("/bench", empty_study), empty_study.definition
    dashboard_server.client.delete(empty_study.name)
    recreated_study = dashboard_server.client.study(empty_study.name, **definition.settings)
    recreated_study.ask()
    assert submit_form({"yield of trial 1": "5"}, "ask").status_code == 404
    assert [trial.state for trial in recreated_study.trials()] == ["running"]


def test_ask_fixes_context_parameters_and_reports_exhausted_budget(http_client, dashboard_server, name):
    space = {"x": asktell.Float(0, 1), "humidity": asktell.Float(0, 100, context=True)}
    study = dashboard_server.client.study(name, space=space, minimize="y", budget=1, policy="random")
    submit_stale_form = http_client.load_form("/bench", study)
    assert submit_stale_form({}, "ask").status_code == 400
    http_client.load_form("/bench", study)({"humidity": "45"}, "ask")
    assert "budget" in submit_stale_form({"humidity": "50"}, "ask").text
    assert [trial.params["humidity"] for trial in study.trials()] == [45]


def test_correction_changes_only_edited_fields_and_adds_one_revision(http_client, empty_study):
    trial = empty_study.add(
        {"heat": 100 / 1.3, "solvent": "toluene"}, {"yield": 8.15, "purity": 1 / 3}, noise=0.5
    )
    submit_form = http_client.load_form("/trial", empty_study, uid=trial.uid)
    edits = {"yield of trial 1": "81.5", "Reason for the change": "typo"}
    assert [submit_form(edits).status_code for _ in range(2)] == [303, 303]
    stored = empty_study.trial(1)
    assert (stored.params, stored.values, stored.noise) == (
        trial.params,
        {"yield": 81.5, "purity": 1 / 3},
        {"yield": 0.5},
    )
    assert [(r.values["yield"], r.reason) for r in trial.revisions()] == [(8.15, ""), (81.5, "typo")]


def test_correction_can_clear_outcome_change_parameter_or_mark_failure(http_client, empty_study):
    trial = empty_study.add({"heat": 70, "solvent": "DMF"}, {"yield": 8, "purity": 0.5})
    http_client.load_form("/trial", empty_study, uid=trial.uid)({"purity of trial 1": "", "heat": "72"})
    assert (empty_study.trial(1).values, empty_study.trial(1).params["heat"]) == ({"yield": 8}, 72)
    http_client.load_form("/trial", empty_study, uid=trial.uid)(
        {"yield of trial 1": "", f"{trial.uid}.failed": "on"}
    )
    assert empty_study.trial(1).state == "failed"


@pytest.mark.parametrize("action", ["save", "drop"])
def test_stale_form_does_not_overwrite_newer_correction(http_client, empty_study, action):
    trial = empty_study.add({"heat": 70, "solvent": "DMF"}, 1)
    submit_form = http_client.load_form("/trial", empty_study, uid=trial.uid)
    trial.correct(2)
    assert submit_form({"yield of trial 1": "3"}, action).status_code == 409
    assert empty_study.trial(1).value == 2


def test_drop_cancels_running_trial_and_withdraws_result(http_client, empty_study):
    trials = empty_study.ask_batch(2)
    trials[0].tell(5)
    for trial in trials:
        submit_form = http_client.load_form("/trial", empty_study, uid=trial.uid)
        assert [submit_form({}, "drop").status_code for _ in range(2)] == [303, 303]
    assert [trial.state for trial in empty_study.trials()] == ["cancelled"] * 2
    assert trials[0].revisions()[0].values == {"yield": 5}


def resubmit_form(http_client, response, edits=(), action="save"):
    """Submit the form in `response` as a browser would, after replacing the fields in `edits`."""
    inputs = re.findall(
        r'<input type="(?:hidden|text)"[^>]*? name="([^"]*)"[^>]*? value="([^"]*)"', response.text
    )
    selects = re.findall(
        r'<select[^>]* name="([^"]*)"(?:(?!</select>).)*?value="(\w*)" selected', response.text, re.S
    )
    checkboxes = re.findall(r'<input type="checkbox" name="([^"]*)" checked', response.text)
    data = {name: html.unescape(text) for name, text in inputs + selects} | dict.fromkeys(checkboxes, "on")
    return http_client.post(response.request.url, data=data | dict(edits) | {"action": action})


def get_conflict_text(response):
    assert response.status_code == 409
    return re.search(r'<div class="conflict.*?</table>', response.text, re.S)[0]


@pytest.mark.parametrize(
    "path, has_result, method",
    [
        ("/trial", True, "withdraw"),
        ("/trial", True, "annotate"),
        ("/trial", False, "cancel"),
        ("/trial", False, "annotate"),
        ("/bench", False, "cancel"),
        ("/bench", False, "annotate"),
    ],
)
@pytest.mark.parametrize("edits", [{"yield of trial 1": "5"}, {"Note of trial 1": "from tab A"}])
def test_conflict_response_shows_concurrent_change(http_client, empty_study, path, has_result, method, edits):
    trial = empty_study.add(POINT, 1) if has_result else empty_study.ask()
    submit_form = http_client.load_form(path, empty_study, uid=trial.uid)
    getattr(trial, method)("from tab B")
    change_before = empty_study.status().change
    assert "from tab B" in get_conflict_text(submit_form(edits))
    assert empty_study.status().change == change_before


@pytest.mark.parametrize("path", ["/trial", "/bench"])
def test_stale_form_conflicts_after_validation_error(http_client, empty_study, path):
    trial = empty_study.ask()
    submit_form = http_client.load_form(path, empty_study, uid=trial.uid)
    trial.tell(12.5)
    response = submit_form({"yield of trial 1": "high"})
    assert response.status_code == 400
    response = resubmit_form(http_client, response, {f"{trial.uid}.value.{hash_name('yield')}": "3"})
    assert "12.5" in get_conflict_text(response) and empty_study.trial(1).value == 12.5


def test_resubmission_after_conflict_changes_only_edited_fields(http_client, empty_study):
    trial = empty_study.add(POINT, {"yield": 8, "purity": 0.5})
    submit_form = http_client.load_form("/trial", empty_study, uid=trial.uid)
    trial.correct({"purity": 1 / 3}, "recalibrated", params={"heat": 75, "solvent": "toluene"})
    trial.annotate("cloudy")
    response = submit_form({"yield of trial 1": "80", "Reason for the change": "typo"})
    assert "toluene" in get_conflict_text(response)
    assert resubmit_form(http_client, response).status_code == 303
    trial.refresh()
    assert (trial.values, trial.note) == ({"yield": 80, "purity": 1 / 3}, "cloudy")
    assert trial.params == {"heat": 75, "solvent": "toluene"}
    history = http_client.get_page("/trial", empty_study, uid=trial.uid).text.partition('id="revisions"')[2]
    assert all(text in history for text in ("typo", "recalibrated", "DMF", "<mark>toluene", "<mark>75"))


def test_change_before_resubmission_causes_second_conflict(http_client, empty_study):
    trial = empty_study.add(POINT, {"yield": 8, "purity": 0.5})
    submit_form = http_client.load_form("/trial", empty_study, uid=trial.uid)
    trial.correct(9)
    response = submit_form({"purity of trial 1": "0.6"})
    trial.withdraw("wrong vial")
    assert "wrong vial" in get_conflict_text(resubmit_form(http_client, response))
    assert empty_study.trial(1).state == "cancelled"


@pytest.mark.parametrize("state", ["completed", "failed", "cancelled"])
def test_note_or_reason_alone_is_stored_on_finished_trial(http_client, empty_study, state):
    trial = empty_study.ask()
    {"completed": trial.tell, "failed": trial.fail, "cancelled": trial.cancel}[state](1 / 3)
    expected = (state, trial.values, trial.params, "cloudy")
    checkbox = {f"{trial.uid}.failed": "on"} if state == "failed" else {}
    for edits in ({"Note of trial 1": "cloudy"}, {f"{trial.uid}.reason": "checked twice"}):
        submit_form = http_client.load_form("/trial", empty_study, uid=trial.uid)
        assert [submit_form(edits | checkbox).status_code for _ in range(2)] == [303, 303]
    trial.refresh()
    assert (trial.state, trial.values, trial.params, trial.note) == expected
    assert len(trial.revisions()) <= 2
    assert "checked twice" in http_client.get_page("/trial", empty_study, uid=trial.uid).text


def test_unedited_form_reports_nothing_to_save(http_client, empty_study):
    trial = empty_study.add(POINT, 1 / 3)
    change_before = empty_study.status().change
    response = http_client.load_form("/trial", empty_study, uid=trial.uid)({})
    assert "nothing to save" in http_client.get(response.headers["location"]).text
    assert empty_study.status().change == change_before


@pytest.mark.parametrize("has_result", [False, True])
def test_concurrent_duplicate_submissions_store_one_revision(http_client, empty_study, has_result):
    trial = empty_study.add(POINT | {"heat": 71}, 1) if has_result else empty_study.ask()
    submit_form = http_client.load_form("/trial", empty_study, uid=trial.uid)
    edits = {"yield of trial 1": "70", "heat": "70", "Note of trial 1": "cloudy"}
    with ThreadPoolExecutor(3) as pool:
        responses = [*pool.map(submit_form, [edits] * 3), submit_form(edits)]
    assert [response.status_code for response in responses] == [303] * 4
    trial.refresh()
    assert (trial.value, trial.params["heat"], len(trial.revisions())) == (70, 70, 1 + has_result)


def test_activating_conditional_parameter_requires_its_value(http_client, dashboard_server, name):
    space = {
        "base": asktell.Choice(["none", "DBU"]),
        "equivalents": asktell.Float(1, 3, when={"base": "DBU"}),
    }
    study = dashboard_server.client.study(name, space=space, maximize="yield", policy="random")
    trial = study.add({"base": "none"}, 5)
    submit_form = http_client.load_form("/trial", study, uid=trial.uid)
    for edits in ({"base": hash_name("'DBU'")}, {"equivalents": "2"}):
        response = submit_form(edits)
        assert response.status_code == 400 and f'{hash_name("equivalents")}-error" role' in response.text
    assert study.trial(1).params == {"base": "none"}
    submit_form({"base": hash_name("'DBU'"), "equivalents": "2"})
    assert study.trial(1).params == {"base": "DBU", "equivalents": 2}
    http_client.load_form("/trial", study, uid=trial.uid)({"base": hash_name("'none'")})
    assert study.trial(1).params == {"base": "none"}


def test_out_of_range_parameter_requires_confirmation(http_client, empty_study):
    trial = empty_study.add(POINT, 1)
    submit_form = http_client.load_form("/trial", empty_study, uid=trial.uid)
    confirmation = {f"{trial.uid}.params.{hash_name('heat')}.confirmed": "125"}
    for edits in ({"heat": "700"}, {"heat": "700"} | confirmation):
        assert "700 is outside the range 60 to 120" in submit_form(edits).text
    assert empty_study.trial(1).params == POINT
    submit_form({"heat": "125"} | confirmation)
    assert empty_study.trial(1).params["heat"] == 125


def test_read_token_gets_no_input_fields(http_client_factory, dashboard_server, empty_study):
    trial = empty_study.ask()
    for path in ("/bench", "/trial"):
        text = (
            http_client_factory(dashboard_server.read_token).get_page(path, empty_study, uid=trial.uid).text
        )
        assert "Trial 1" in text and not re.search(r'<input type="(text|checkbox)|<select', text)


def test_numbers_are_formatted_readably(http_client, empty_study):
    trial = empty_study.add(POINT | {"heat": 100 / 1.3}, 1234567.0)
    assert 'value="76.92307692"' in http_client.get_page("/trial", empty_study, uid=trial.uid).text
    assert ">1234567<" in http_client.get_page("/trials", empty_study).text


def test_note_preserves_reason_of_trial_with_exhausted_retries(http_client, empty_study):
    while not (failed := empty_study.trials("failed")):
        empty_study.ask().fail("out of memory", retry=True)
    (trial,) = failed
    edits = {f"{trial.uid}.note": "needs a larger node", f"{trial.uid}.failed": "on"}
    http_client.load_form("/trial", empty_study, uid=trial.uid)(edits)
    stored = empty_study.trial(trial.id)
    assert (stored.state, stored.reason, stored.note) == ("failed", trial.reason, "needs a larger node")
