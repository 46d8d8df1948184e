"""A campaign from the browser alone, on Postgres and behind nginx with TLS and a path prefix."""

import csv
import io
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import asktell
from asktell.cli import main
from asktell.transport.connection_file import ConnectionFile
from asktell_server.transport.certificates import Certificate
from tests.dashboard.test_browser import MARKUP, browser  # noqa: F401
from tests.harness import Nginx, Server, find_free_port, find_nginx
from tests.network import doc_samples

OUTCOME = f"yield {MARKUP}"
SOLVENTS = ["DMF", MARKUP]
OLD_RESULTS = [(60.5, 0, 20), (75, 1, 55), (90, 0, 61), (120, 1, 30)]


@pytest.fixture
def site(postgres, tmp_path):
    if not find_nginx():
        pytest.skip("nginx is not installed")
    certificate, port, http_port = (
        Certificate(tmp_path / "chain.pem", tmp_path / "key.pem"),
        find_free_port(),
        find_free_port(),
    )
    certificate.create([])
    database, connection_file = postgres.create_database(), tmp_path / "admin.json"
    options = [
        "--target",
        database,
        "--role",
        "admin",
        "--address",
        f"127.0.0.1:{port}",
        "--ca",
        str(certificate.chain_path),
    ]
    assert CliRunner().invoke(main, ["invite", str(connection_file), *options]).exit_code == 0
    (configuration,) = doc_samples.extract_code_blocks("deployment.md", "nginx")
    configuration = configuration.replace("listen 8443", f"listen 127.0.0.1:{port}")
    configuration = configuration.replace("/etc/asktell", str(tmp_path)).replace(":7118", f":{http_port}")
    with Server(database, "--behind-proxy", "--http", f"127.0.0.1:{http_port}") as server:
        configuration = configuration.replace("grpc://127.0.0.1:7117", server.target)
        with Nginx(tmp_path, configuration, port), asktell.connect(database) as client:
            token = ConnectionFile.read(connection_file).token
            yield SimpleNamespace(
                url=f"https://127.0.0.1:{port}/asktell/", token=token, server=server, client=client
            )


@pytest.fixture
def page(browser):  # noqa: F811
    page, errors = browser.new_page(ignore_https_errors=True), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert errors == []


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def open_tab(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def test_campaign(site, page, tmp_path):
    page.goto(site.url)
    page.get_by_label("Token").fill(site.token)
    click_button(page, "Sign in")
    open_tab(page, "Create your first study")
    rows = [
        ["heat", "solvent", OUTCOME],
        *([heat, SOLVENTS[index], value] for heat, index, value in OLD_RESULTS),
    ]
    page.get_by_label("Table or study file").set_input_files(write_csv(tmp_path / "old.csv", rows))
    click_button(page, "Read the file")
    expect(page.get_by_label("From of parameter 1")).to_have_value("60.5")
    page.get_by_label("Name", exact=True).fill(MARKUP)
    page.get_by_label("Goal of outcome 1").select_option("maximize")
    page.get_by_label("Constraints").fill("haet <= 110")
    expect(page.locator("#definition-check")).to_contain_text("haet")
    page.get_by_label("Constraints").fill("heat <= 110")
    expect(page.locator("#definition-check")).to_contain_text("is valid")
    click_button(page, "Create the study")
    expect(page.locator("#import-preview tbody tr")).to_have_count(4)
    click_button(page, "Store 4 rows")

    # Round 1: a plate, whose results return in its sheet after a restart of the server.
    page.get_by_label("How many").fill("6")
    page.get_by_text("Plate options").click()
    page.get_by_label("Wells on the plate").fill("6")
    click_button(page, "Ask for experiments")
    open_tab(page, "Show as a plate")
    expect(page.locator(".plate a")).to_have_count(6)
    sheet_url = (
        page.get_by_role("link", name="Download the sheet").get_attribute("href").replace("xlsx", "csv")
    )
    sheet = page.evaluate("url => fetch(url).then(response => response.text())", sheet_url)
    header, *rows = csv.reader(io.StringIO(sheet))
    for row in rows:
        row[header.index(OUTCOME)] = 80 - (float(row[header.index("heat")]) - 95) ** 2 / 20
    open_tab(page, "Add results")
    page.get_by_label("Table", exact=True).set_input_files(write_csv(tmp_path / "plate.csv", [header, *rows]))
    click_button(page, "Preview")
    expect(page.locator("#import-preview tbody tr")).to_have_count(6)
    site.server.kill()
    site.server.start()
    click_button(page, "Store 6 rows")
    expect(page.locator(".notice")).to_contain_text("stored")

    # Round 2: the recommended point, run at another temperature.
    open_tab(page, "Predict")
    click_button(page, "Fill in the recommendation")
    expect(page.locator("#predictions")).to_contain_text(OUTCOME)
    click_button(page, "Queue as the next experiment")
    click_button(page, "Ask for experiments")
    page.get_by_text("Run with other values?").click()
    page.get_by_label("heat of trial 11").fill("96")
    page.get_by_label(f"{OUTCOME} of trial 11").fill("79,5")
    click_button(page, "Save results")
    expect(page.locator(".notice")).to_contain_text("Saved")

    # Round 3: a budget that leaves one more trial.
    open_tab(page, "Settings")
    page.get_by_label("Budget").fill("8")
    click_button(page, "Save the settings")
    expect(page.locator(".notice")).to_contain_text("Saved")
    open_tab(page, "Work by hand")
    page.get_by_label("How many").fill("3")
    click_button(page, "Ask for experiments")
    expect(page.locator(".trial-entry")).to_have_count(1)

    study = site.client.study(MARKUP)
    assert study.definition.constraints == ("heat <= 110",) and study.status().counts["completed"] == 11
    assert (study.trial(11).params["heat"], study.trial(11).value) == (96, 79.5)
    open_tab(page, "Settings")
    click_button(page, "Delete the study")
    page.get_by_label("Type the study's name").fill(MARKUP)
    click_button(page, "Yes, delete it")
    expect(page.locator("#studies")).to_contain_text("no studies")
    assert site.client.studies() == []
