"""The JSON API, cross-site request protection and Prometheus metrics."""

import json
import math
import re
from contextlib import closing

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from asktell import limits
from asktell.serialization import pb
from asktell.serialization.scalars import write_params
from asktell_server.service import Service
from asktell_server.service.handlers import studies
from asktell_server.transport import http_api, http_server, json_codec
from asktell_server.transport.auth import AuthorizedService
from tests.harness import wait_until
from tests.network import doc_samples
from tests.network.raw_clients import dump_database

SPACE = [
    {"name": "t", "type": "float", "low": 60, "high": 120},
    {"name": "s", "type": "choice", "values": ["DMF", 2, None]},
]


@pytest.fixture
def call_rpc(tokenless_server, name):
    """A function that posts an RPC for a new study, asserts `expected_status`, and returns the JSON."""

    def post_rpc(method, expected_status=200, **fields):
        response = tokenless_server.raw_client.http.post(f"/v1/{method}", json={"study": name} | fields)
        assert response.status_code == expected_status, response.text
        return response.json()

    post_rpc("OpenStudy", definition={"space": SPACE, "maximize": "yield", "seed": 2**53})
    return post_rpc


@pytest.fixture
def in_process_client(tmp_path):
    """An HTTP client of a server in this process, so that tests can monkeypatch the server."""
    with closing(Service(str(tmp_path / "studies.db"))) as service:
        server = http_server.HttpServer(
            http_server.create_application(http_api.create_routes(AuthorizedService(service))), "127.0.0.1", 0
        )
        with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
            yield client
        server.stop(10)


def test_json_encodes_points_as_objects_and_scalars_and_int64_as_primitives(call_rpc):
    (trial,) = call_rpc("Ask", fixed={"s": 2, "t": 71.3})["trials"]
    assert (trial["params"], "value" in trial) == ({"t": 71.3, "s": 2}, False)
    assert call_rpc("Tell", trialUid=trial["uid"], value=0.1 + 0.2)["value"] == 0.1 + 0.2
    definition = call_rpc("GetDefinition")
    assert (definition["space"][1]["values"], definition["seed"]) == (["DMF", 2, None], 2**53)
    call_rpc("OpenStudy", definition=definition)


def test_nan_is_encoded_as_string_and_null_value_is_rejected(call_rpc):
    call_rpc("Ask")
    assert "value" in call_rpc("Tell", 400, trial=1, value=None)["message"]
    assert "values.yield" in call_rpc("Tell", 400, trial=1, values={"yield": None})["message"]
    trial = call_rpc("Tell", trial=1, value="NaN")
    assert (trial["state"], trial["values"]) == ("failed", {"yield": "NaN"})


FINITE_FLOATS = st.floats(allow_nan=False, allow_infinity=False)
SCALARS = st.none() | st.booleans() | st.integers(-limits.WHOLE, limits.WHOLE) | FINITE_FLOATS | st.text()


@given(st.dictionaries(st.text(min_size=1), SCALARS), st.floats().map(lambda x: math.nan if x != x else x))
def test_json_round_trip_is_bit_exact(params, value):
    message = pb.TellRequest(value=value, values={"a": value})
    write_params(message.params, params)
    assert (
        json_codec.loads(json_codec.dumps(message), pb.TellRequest).SerializeToString()
        == message.SerializeToString()
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('{"study": "x", "vlaue": 1}', "did you mean 'value'"),
        ('{"study": "x", "value": 1, "value": 2}', "duplicate key"),
        ('{"study": "x", "trial": 1.5}', "trial: expected a whole number"),
        ('{"study": "x", "value": true}', "value: expected a number"),
        ('{"study": "x", "params": {"t": [[1]]}}', "params.t: expected"),
        ('{"study": "\\ud800"}', "study: expected valid Unicode"),
        ("[" * 100_000, "nested too deeply"),
        ("study=x", "not valid JSON"),
    ],
    ids=range(8),
)
def test_invalid_json_error_names_cause(tokenless_server, body, message):
    status, response = tokenless_server.raw_client.call_http("Tell", body)
    assert status == "INVALID_ARGUMENT"
    assert message in json.loads(response)["message"]


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"host": "127.0.0.1.example"}, 403),
        ({"host": "rebound.example", "origin": "http://rebound.example"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"content-type": "text/plain; application/json"}, 415),
        ({"content-type": "application/x-www-form-urlencoded"}, 415),
    ],
    ids=str,
)
def test_cross_site_request_is_rejected_without_changes(
    tokenless_server, call_rpc, name, headers, expected_status
):
    rows_before = dump_database(tokenless_server.database)
    assert (
        tokenless_server.raw_client.http.post(
            "/v1/DeleteStudy", json={"study": name}, headers=headers
        ).status_code
        == expected_status
    )
    assert dump_database(tokenless_server.database) == rows_before


def test_same_origin_request_succeeds_and_cors_preflight_fails(tokenless_server):
    http_client, origin = tokenless_server.raw_client.http, tokenless_server.urls["http"]
    assert http_client.post(
        "/v1/Hello", json={}, headers={"origin": origin, "sec-fetch-site": "same-origin"}
    ).is_success
    preflight = http_client.options("/v1/Hello", headers={"origin": "https://other.example"})
    assert (preflight.status_code, "access-control-allow-origin" in preflight.headers) == (403, False)
    assert http_client.get("/v1/Hello").is_client_error


def test_internal_error_exposes_only_incident_id(in_process_client, monkeypatch, caplog):
    monkeypatch.setattr(studies.studies, "list_studies", lambda db: {}["/secret/path"])
    response = in_process_client.post("/v1/ListStudies", json={})
    assert response.status_code == 500
    assert re.fullmatch(r"internal error; .* incident \w{8}", response.json()["message"])
    assert "/secret/path" in caplog.text


def parse_metrics(text):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_metrics_count_calls_refits_and_lost_leases_without_study_names(tokenless_server, call_rpc, name):
    def get_metric_increase(*key):
        metrics = parse_metrics(tokenless_server.raw_client.http.get("/metrics").text)
        return metrics.get(key, 0) - metrics_before.get(key, 0)

    metrics_before = parse_metrics(tokenless_server.raw_client.http.get("/metrics").text)
    call_rpc("Ask")
    call_rpc("Tell", trial=1, value=1)
    call_rpc("Tell", 409, trial=1, value=2)
    assert (
        get_metric_increase("asktell_calls_total", "Tell", "OK")
        == get_metric_increase("asktell_calls_total", "Tell", "Conflict")
        == 1
    )
    assert get_metric_increase("asktell_call_seconds_count", "Tell") == 2
    assert get_metric_increase("asktell_suggest_seconds_count") == 1
    wait_until(lambda: get_metric_increase("asktell_refit_seconds_count"))
    call_rpc("UpdateStudy", definition={"budget": 2})
    call_rpc("Ask", lease=0.1)
    wait_until(lambda: call_rpc("Ask")["trials"])
    assert get_metric_increase("asktell_lost_leases_total") == 1
    text = tokenless_server.raw_client.http.get("/metrics").text
    assert name not in text
    assert all(
        metric in text for metric in re.findall(r"`(asktell_\w+)", doc_samples.read_page("deployment.md"))
    )


def test_metrics_count_fallbacks(in_process_client, monkeypatch):
    monkeypatch.setattr("asktell_server.optimizer.policies.bayesian.maximize_acquisition", None)
    results = [{"params": {"t": 60 + i, "s": 2}, "value": i % 7} for i in range(30)]
    in_process_client.post(
        "/v1/OpenStudy", json={"study": "a", "definition": {"space": SPACE, "minimize": "y"}}
    )
    in_process_client.post("/v1/AddResults", json={"study": "a", "results": results})
    assert in_process_client.post("/v1/Ask", json={"study": "a"}).json()["trials"][0]["source"] == "fallback"
    assert parse_metrics(in_process_client.get("/metrics").text)["asktell_fallbacks_total",] == 1
