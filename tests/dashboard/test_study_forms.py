"""Creating, editing, pausing and deleting a study through forms."""

import html

import pytest

import asktell
from asktell_server.dashboard import uploads
from asktell_server.dashboard.forms import hash_name

TABLE = "Run;heat;solvent;yield\n1;60,5;DMF;41\n2;80;toluene;63\n3;110;DMF;58\n"
DESCRIPTORS = 'solvent,boiling_point\nDMF,153\n"1,4-dioxane",101\n'


@pytest.fixture
def admin_client(http_client_factory, dashboard_server):
    return http_client_factory(dashboard_server.admin_token)


@pytest.fixture
def detailed_study(dashboard_server, name, unimodal_study):
    """A study with settings that the form has no fields for."""
    space = {
        "heat": asktell.Float(0.1 + 0.2, 120),
        "layers": asktell.Choice([(8,), (8, 8), True, "1"]),
        "solvent": asktell.Choice(["DMF", "THF"], descriptors={"DMF": {"bp": 153}, "THF": {"bp": 66}}),
        "water": asktell.Ordinal([0, 0.5, 2], when={"solvent": ["THF"]}),
    }
    return dashboard_server.client.study(
        name,
        space=space,
        maximize="yield",
        match={"pH": 7},
        outcomes="purity",
        constraints=["heat <= solvent.bp", "purity >= 95"],
        model=asktell.GP(kernel="matern32"),
        outcome_ranges={"yield": (0, None), "purity": (None, 100)},
        guess={"heat": 50},
        related=unimodal_study,
        seed=7,
    )


def upload_file(http_client, filename, content):
    return http_client.post("/new", data={"action": "upload"}, files={"table": (filename, content)})


def list_study_names(dashboard_server):
    return [status.name for status in dashboard_server.client.studies()]


def test_form_creates_a_study_with_descriptors_and_a_related_study(
    http_client, dashboard_server, name, unimodal_study
):
    edits = {
        "Name": name,
        "Parameter of parameter 1": "heat",
        "From of parameter 1": "25",
        "To of parameter 1": "140,5",
    }
    edits |= {"Outcome of outcome 1": "yield", "Budget, in trials (optional)": "12"}
    page = http_client.load_form("/new", None)(edits, "add parameter")
    edits = {"Parameter of parameter 2": "solvent", "Type of parameter 2": "choice"}
    edits |= {"Values, one per line of parameter 2": "DMF\r\n\r\n1,4-dioxane "}
    edits |= {"Descriptors (optional) of parameter 2": ("solvents.csv", DESCRIPTORS)}
    page = http_client.parse_form(page)(edits | {"constraints": "heat <= solvent.boiling_pont"})
    assert page.status_code == 400 and "boiling_point" in page.text
    assert name not in list_study_names(dashboard_server)

    edits = {"constraints": "heat <= solvent.boiling_point", f"related.{hash_name('unimodal')}": "on"}
    assert http_client.parse_form(page)(edits).status_code == 303
    study = dashboard_server.client.study(name)
    definition = study.definition
    assert definition.space["heat"] == asktell.Float(25.0, 140.5)
    assert dict(definition.space["solvent"].descriptors) == {
        "DMF": {"boiling_point": 153},
        "1,4-dioxane": {"boiling_point": 101},
    }
    assert (definition.maximize, definition.budget) == (("yield",), 12)
    assert len(definition.related["unimodal"]) == 20
    response = http_client.parse_form(page)(edits)
    assert response.status_code == 409 and "exists already" in response.text


def test_table_is_drafted_and_its_rows_are_previewed(http_client, dashboard_server, name):
    page = upload_file(http_client, f"{name}.CSV", TABLE)
    assert name not in list_study_names(dashboard_server)
    http_client.follow_redirects = True
    page = http_client.parse_form(page)({"To of parameter 1": "150"})
    study = dashboard_server.client.study(name)
    assert dict(study.definition.space) == {
        "heat": asktell.Float(60.5, 150.0),
        "solvent": asktell.Choice(("DMF", "toluene")),
    }
    assert "3 added" in page.text and not study.trials()
    http_client.parse_form(page)({}, "confirm")
    assert [trial.value for trial in study.trials()] == [41, 63, 58]


def test_study_file_round_trip(http_client, dashboard_server, detailed_study):
    text = http_client.get_page("/download", detailed_study, format="toml").text
    page = upload_file(http_client, "study.toml", text)
    assert http_client.parse_form(page)({"Name": (name := f"{detailed_study.name} copy")}).status_code == 303
    assert dashboard_server.client.study(name).definition == detailed_study.definition


def test_download_refuses_a_value_that_toml_lacks(http_client, dashboard_server, name):
    study = dashboard_server.client.study(name, space={"x": asktell.Choice([None, 1])}, maximize="y")
    response = http_client.get_page("/download", study, format="toml")
    assert response.status_code == 400 and "None" in response.text


@pytest.mark.parametrize(
    "setting",
    ["pool = {path}", "pool = {{file = {path}}}", "space.x = {{type = 'choice', descriptors = {path}}}"],
)
def test_uploaded_study_file_cannot_name_a_path(http_client, tmp_path, setting):
    (path := tmp_path / "private.csv").write_text("x,number\nconfidential,1\nlabel,2\n")
    text = f"name = 'a'\nmaximize = 'y'\n{setting.format(path=repr(str(path)))}"
    response = upload_file(http_client, "a.toml", text)
    assert response.status_code == 400 and "cannot name another file" in response.text
    assert "confidential" not in response.text


def test_upload_errors_name_the_file_and_the_limit(http_client, monkeypatch):
    submit_form = http_client.load_form("/new", None)
    assert "../a.csv: is not UTF-8" in submit_form({"table": ("../a.csv", b"\xff")}, "upload").text
    monkeypatch.setattr(uploads, "MAX_UPLOAD_BYTES", 2**20)
    response = submit_form({"table": ("a.csv", b"1" * (2**20 + 1))}, "upload")
    assert response.status_code == 400 and "limit of 1 MB" in response.text


def test_edit_changes_only_the_edited_settings(admin_client, detailed_study):
    expected = detailed_study.definition.settings
    assert admin_client.load_form("/settings", detailed_study)({}).status_code == 303
    assert detailed_study.status().version == 1

    edits = {"Budget, in trials (optional)": "40", "Values, one per line of parameter 4": "0\n0.5\n2\n4"}
    page = admin_client.load_form("/settings", detailed_study)(edits, "add parameter")
    edits = {"Parameter of parameter 5": "hours", "From of parameter 5": "1", "To of parameter 5": "9"}
    edits |= {"Type of parameter 5": "int", "Value in earlier trials of parameter 5": "2"}
    assert admin_client.parse_form(page)(edits).status_code == 303
    water = asktell.Ordinal((0, 0.5, 2, 4), when={"solvent": ("THF",)})
    expected["space"] = {**expected["space"], "water": water, "hours": asktell.Int(1, 9)}
    assert detailed_study.definition.settings == expected | {"budget": 40, "previous": {"hours": 2}}


def test_stale_settings_form_changes_nothing(admin_client, empty_study):
    submit_form = admin_client.load_form("/settings", empty_study)
    empty_study.update(budget=5)
    response = submit_form({"To of parameter 1": "130"})
    assert response.status_code == 409 and "changed the study" in response.text
    assert (empty_study.definition.budget, empty_study.definition.space["heat"].high) == (5, 120)


def test_pause_resume_and_delete(admin_client, dashboard_server, empty_study):
    def post_action(action, **data):
        return admin_client.post(
            "/state", params={"study": empty_study.name}, data={"action": action, **data}
        )

    assert post_action("pause").status_code == 303 and empty_study.status().paused
    assert post_action("resume").status_code == 303 and not empty_study.status().paused
    assert post_action("delete", confirmation="another name").status_code == 400
    assert post_action("delete", confirmation=empty_study.name, study_uid="0" * 32).status_code >= 400
    assert empty_study.name in list_study_names(dashboard_server)
    assert post_action("delete", confirmation=empty_study.name).status_code == 303
    assert empty_study.name not in list_study_names(dashboard_server)


@pytest.mark.parametrize(
    ("role", "path", "action"),
    [
        *[("work", "/state", action) for action in ("pause", "delete")],
        ("work", "/settings", "save"),
        ("read", "/new", "save"),
        *[("read", "/import", action) for action in ("preview", "confirm", "add")],
        ("read", "/predict", "queue"),
    ],
)
def test_insufficient_role_changes_nothing(
    http_client_factory, dashboard_server, empty_study, role, path, action
):
    change, client = (
        empty_study.status().change,
        http_client_factory(getattr(dashboard_server, f"{role}_token")),
    )
    data = {"action": action, "confirmation": empty_study.name, f"point.{hash_name('heat')}": "70"}
    data[f"point.{hash_name('solvent')}"] = hash_name(repr("DMF"))
    response = client.post(path, params={"study": empty_study.name}, data=data)
    assert response.status_code == 403 and "role" in html.unescape(response.text)
    assert empty_study.status().change == change
