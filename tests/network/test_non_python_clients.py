"""Clients that do not use the SDK: curl, grpcurl and Node.js."""

import json

import pytest

import asktell
from asktell.serialization import RPCS
from tests.network import doc_samples

EXAMPLES_DIRECTORY = doc_samples.ROOT / "examples"


def assert_study_completed(server, name, output):
    with asktell.connect(server.connection_file) as client:
        study = client.study(name)
        assert [trial.state for trial in study.trials()] == ["completed"] * 12
        best = study.best()
    assert json.loads(output) == {"params": best.params, "value": best.value}
    loss = (best.params["temperature"] - 95) ** 2 / 20 + 8 * (best.params["solvent"] != "DMF")
    assert best.value == pytest.approx(90 - loss)


def read_token(server):
    return json.loads(server.connection_file.read_text())["token"]


def test_curl_worker_completes_study_over_https(tls_server, run_shell):
    script = f"'{EXAMPLES_DIRECTORY}/curl/worker.sh' {tls_server.urls['http']}"
    output = run_shell(
        script, "curl", "jq", ASKTELL_TOKEN=read_token(tls_server), CURL_CA_BUNDLE=tls_server.certificate_path
    )
    assert_study_completed(tls_server, "curl", output)


def test_node_worker_completes_study_with_proto_and_connection_file(tls_server, run_shell):
    if not (EXAMPLES_DIRECTORY / "node/node_modules").exists():
        pytest.skip("run `npm install` in examples/node")
    assert_study_completed(
        tls_server,
        "node",
        run_shell(f"node '{EXAMPLES_DIRECTORY}/node/worker.js' '{tls_server.connection_file}'", "node"),
    )


def test_documented_curl_and_grpcurl_commands_succeed(tokenless_server, run_shell):
    curl, grpcurl = doc_samples.extract_code_blocks("http.md", "sh")
    responses = run_shell(curl.replace("http://127.0.0.1:7118", tokenless_server.urls["http"]), "curl")
    best = json.loads(responses.splitlines()[-1])["trial"]
    assert (best["value"], best["params"]["solvent"]) == (81.5, "DMF")
    method_list, brace, study = run_shell(
        grpcurl.replace("7117", str(tokenless_server.port)), "grpcurl"
    ).partition("{")
    assert {line.rpartition(".")[2] for line in method_list.split()} == RPCS.keys()
    assert json.loads(brace + study)["best"]["value"] == 81.5


def test_grpcurl_authenticates_with_tls_and_environment_token(tls_server, run_shell):
    header = "authorization: Bearer ${ASKTELL_TOKEN}"
    options = f"-cacert '{tls_server.certificate_path}' -expand-headers -H '{header}'"
    script = f"grpcurl {options} 127.0.0.1:{tls_server.port} asktell.v1.AskTell/Hello"
    assert json.loads(run_shell(script, "grpcurl", ASKTELL_TOKEN=read_token(tls_server)))
