import csv
import io
import json
import re
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from tests.harness import ASKTELL, Server

STUDY_PATHS = ["/study", "/trials", "/bench", "/trial", "/download", "/panel"]
POLLING_HEADERS = {"X-Polling": "1"}


def parse_trial_ids(response):
    return [int(trial_id) for trial_id in re.findall(r'<th scope="row"><a [^>]*>(\d+)', response.text)]


def add_results(study, values):
    study.add_many(({"heat": 70, "solvent": "DMF"}, value) for value in values)


def test_cached_pages_reject_unauthorized_tokens(
    http_client, http_client_factory, dashboard_server, empty_study
):
    add_results(empty_study, [12345.5])
    query = {"uid": empty_study.trial(1).uid, "panel": "history"}
    other_study_token = dashboard_server.token_store.create(empty_study.name, "admin", ["another"])
    for path in STUDY_PATHS:
        assert http_client.get_page(path, empty_study, **query).status_code == 200
        for token, expected_status_code in [(None, 401), ("invalid", 401), (other_study_token, 403)]:
            response = http_client_factory(token).get_page(path, empty_study, **query)
            assert response.status_code == expected_status_code and "12345.5" not in response.text
    assert empty_study.name in http_client.get("/").text
    assert empty_study.name not in http_client_factory(other_study_token).get("/").text


def test_read_token_cannot_view_or_submit_forms(
    http_client, http_client_factory, dashboard_server, empty_study, tmp_path
):
    trial, read_only_client = empty_study.ask(), http_client_factory(dashboard_server.read_token)
    change_before = empty_study.status().change
    for path, query in [("/bench", {}), ("/trial", {"uid": trial.uid})]:
        text = read_only_client.get_page(path, empty_study, **query).text
        assert "may only read" in text and 'name="action"' not in text
        submit_form = http_client.load_form(path, empty_study, **query)
        assert submit_form({"yield of trial 1": "1"}, http_client=read_only_client).status_code == 403
    assert empty_study.status().change == change_before
    assert not list(tmp_path.glob("spool/*/*"))  # a more privileged client would deliver a spooled result


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "a.test"}]
)
def test_cross_site_submission_is_rejected(http_client, http_client_factory, empty_study, headers):
    cross_site_client = http_client_factory()
    cross_site_client.headers.update(headers)
    submit_form = http_client.load_form("/bench", empty_study)
    assert submit_form({}, "ask", http_client=cross_site_client).status_code == 403
    assert empty_study.trials() == []


@pytest.mark.parametrize("next_url", ["//a.test", "https://a.test/study?", "study?\r\nX: 1"])
def test_login_redirects_only_to_dashboard_urls(http_client_factory, dashboard_server, next_url):
    response = http_client_factory(None).post(
        "/login", data={"token": dashboard_server.read_token, "next": next_url}
    )
    assert response.headers["location"] == "./" and "httponly" in response.headers["set-cookie"].lower()


@pytest.mark.parametrize(
    "path, query",
    [
        ("/trials", {"page": "-1"}),
        ("/trials", {"sort": "unknown"}),
        ("/trials", {"max_id": "²"}),
        ("/trial", {"uid": "1"}),
        ("/panel", {"panel": "unknown"}),
        ("/panel", {"panel": "slices", "columns": "0"}),
        ("/panel", {"panel": "history", "outcome": "unknown"}),
        ("/download", {"format": "../db"}),
    ],
)
def test_invalid_query_parameter_is_named_in_error(http_client, empty_study, path, query):
    response = http_client.get_page(path, empty_study, **query)
    assert response.status_code == 400 and list(query)[-1].removeprefix("u") in response.text


def test_trial_table_sorts_filters_and_paginates_stably(http_client, empty_study):
    add_results(empty_study, [(7 * i) % 60 for i in range(60)])
    empty_study.ask().fail("Traceback\nValueError: the vial leaked")
    response = http_client.get_page("/trials", empty_study, sort="outcome.yield")
    assert parse_trial_ids(response)[0] == empty_study.best().id
    response = http_client.get_page("/trials", empty_study, sort="outcome.yield", order="ascending", page=2)
    assert parse_trial_ids(response)[-1] == 61
    response = http_client.get_page("/trials", empty_study, state="failed")
    assert parse_trial_ids(response) == [61] and "ValueError: the vial leaked" in response.text
    (next_url,) = re.findall(r'href="([^"]*)">Next', http_client.get_page("/trials", empty_study).text)
    add_results(empty_study, [1, 2, 3])
    assert parse_trial_ids(http_client.get(next_url.replace("&amp;", "&"))) == list(range(11, 0, -1))


def test_download_matches_export(http_client, empty_study):
    add_results(empty_study, [0.1 + 0.2])
    text = http_client.get_page("/download", empty_study).content.decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(text))
    assert float(row["yield"]) == 0.1 + 0.2
    assert http_client.get_page("/download", empty_study, format="xlsx").content.startswith(b"PK")


def test_polling_uses_stale_snapshot_within_refresh_interval(
    http_client, http_client_factory, empty_study, monkeypatch
):
    monkeypatch.setattr("asktell_server.dashboard.cache.MIN_REFRESH_INTERVAL_SECONDS", {"trials": 1e9})
    polling_client = http_client_factory()
    polling_client.headers.update(POLLING_HEADERS)
    add_results(empty_study, [1])
    assert parse_trial_ids(polling_client.get_page("/trials", empty_study)) == [1]
    add_results(empty_study, [2])
    assert parse_trial_ids(polling_client.get_page("/trials", empty_study)) == [1]
    monkeypatch.setattr("asktell_server.dashboard.cache.MIN_REFRESH_INTERVAL_SECONDS", {"trials": 0})
    assert parse_trial_ids(http_client.get_page("/trials", empty_study)) == [2, 1]
    add_results(empty_study, [3])
    assert parse_trial_ids(polling_client.get_page("/trials", empty_study)) == [3, 2, 1]


@contextmanager
def run_dashboard_command(target, *options):
    command = [*ASKTELL, "dashboard", "--json", "--target", target, "--listen", "127.0.0.1:0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield urlsplit(json.loads(process.stdout.readline())["http"])
        finally:
            process.terminate()
    assert process.returncode == 0


def test_server_hosts_dashboard_and_command_uses_owner_token(
    http_client_factory, dashboard_server, empty_study, monkeypatch
):
    with Server(dashboard_server.database, "--http", "127.0.0.1:0") as server:
        assert empty_study.name in http_client_factory(url=server.urls["http"]).get("/").text
        monkeypatch.setenv("ASKTELL_TOKEN", dashboard_server.read_token)
        with run_dashboard_command(server.target) as url_parts:
            assert dashboard_server.read_token not in url_parts.geturl()
            assert empty_study.name in http_client_factory(None, url_parts.geturl()).get("/").text
            submit_form = http_client_factory(None, url_parts.geturl()).load_form("/bench", empty_study)
            assert submit_form({}, "ask").status_code == 403
    assert empty_study.trials() == []


def test_dashboard_command_requires_tokens_and_loopback_address(http_client_factory, dashboard_server, cli):
    with run_dashboard_command(dashboard_server.database) as url_parts:
        for token, expected_status_code in [(None, 401), (dashboard_server.read_token, 200)]:
            assert http_client_factory(token, url_parts.geturl()).get("/").status_code == expected_status_code
    assert "serve --http" in cli(
        "dashboard", "--target", dashboard_server.database, "--listen", "0.0.0.0:0", exit_code=1
    )
