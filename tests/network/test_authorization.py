"""Token authentication and roles. `call_all_rpcs` covers every RPC in the proto, including new ones."""

import json
import random
import socket
import threading
from contextlib import closing

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import asktell
from asktell import limits
from asktell.serialization import RPCS, SERVICE, pb, roles
from asktell_server.service import Service
from asktell_server.transport.auth import AuthorizedService, Unauthenticated
from asktell_server.transport.token_store import hash_token
from tests.network import generators
from tests.network.raw_clients import build_auth_headers, dump_database

SPACE = {"x": asktell.Float(0, 1)}
DEFINITION = {"space": [{"name": "x", "type": "float", "low": 0, "high": 1}], "minimize": ["loss"]}
AUTH_ERROR_STATUSES = ("UNAUTHENTICATED", "PERMISSION_DENIED")


@pytest.fixture(params=["grpc", "http"])
def call_all_rpcs(request, auth_server, name):
    """A function that sends a valid request for each RPC with `token`, and returns the statuses by method."""
    with asktell.connect(auth_server.target, auth_server.tokens["admin"]) as client:
        study = client.study(name, space=SPACE, minimize="loss")
        study.add_many([({"x": x / 4}, x) for x in range(3)])
        study.enqueue({"x": 1.0})
        study.ask()

    def send_request(method, token):
        data = generators.generate_request(random.Random(method), method, name, DEFINITION, 4)
        body = (
            json.dumps(data)
            if request.param == "http"
            else generators.build_message(data, RPCS[method][0]).SerializeToString()
        )
        return getattr(auth_server.raw_client, f"call_{request.param}")(method, body, token)[0]

    def send_all_requests(token):
        return {method: send_request(method, token) for method in sorted(RPCS, key="DeleteStudy".__eq__)}

    return send_all_requests


def select_authorized_methods(statuses):
    return {method for method, status in statuses.items() if status not in AUTH_ERROR_STATUSES}


def list_methods_requiring(*role_names):
    return {method for method in RPCS if roles.REQUIRED_ROLES[method] in role_names}


def test_every_rpc_declares_required_role():
    assert roles.REQUIRED_ROLES.keys() == RPCS.keys()


def test_missing_invalid_or_revoked_token_is_rejected_by_every_rpc(auth_server, call_all_rpcs):
    rows_before = dump_database(auth_server.database)
    stored_digest = hash_token(auth_server.tokens["admin"])
    for token in (
        None,
        "asktell_" + "0" * 64,
        auth_server.tokens["admin"][:-1],
        stored_digest,
        auth_server.tokens["revoked"],
    ):
        assert set(call_all_rpcs(token).values()) == {"UNAUTHENTICATED"}
    assert dump_database(auth_server.database) == rows_before


def test_read_role_allows_only_read_only_rpcs(auth_server, call_all_rpcs):
    rows_before = dump_database(auth_server.database)
    statuses = call_all_rpcs(auth_server.tokens["read"])
    # The OpenStudy request has a space, so it requires the role "work".
    assert select_authorized_methods(statuses) == list_methods_requiring("read") - {"OpenStudy"}
    assert dump_database(auth_server.database) == rows_before


def test_scoped_token_cannot_access_other_study(auth_server, call_all_rpcs):
    rows_before = dump_database(auth_server.database)
    assert select_authorized_methods(call_all_rpcs(auth_server.tokens["other"])) == {"Hello", "ListStudies"}
    assert dump_database(auth_server.database) == rows_before


def test_work_role_allows_all_except_admin_rpcs(auth_server, call_all_rpcs):
    admin_methods = {"UpdateStudy", "DeleteStudy"}
    assert select_authorized_methods(call_all_rpcs(auth_server.tokens["work"])) == RPCS.keys() - admin_methods
    assert select_authorized_methods(call_all_rpcs(auth_server.tokens["admin"])) == RPCS.keys()


def test_rpc_without_declared_role_is_disabled(tmp_path, monkeypatch):
    monkeypatch.delitem(roles.REQUIRED_ROLES, "Hello")
    with (
        closing(Service(str(tmp_path / "a.db"))) as service,
        pytest.raises(asktell.PermissionDenied, match="disabled"),
    ):
        AuthorizedService(service).call("Hello", pb.HelloRequest(), None)


def test_read_role_opens_but_cannot_create_study(auth_server, name):
    with asktell.connect(auth_server.target, auth_server.tokens["read"]) as reader:
        with pytest.raises(asktell.PermissionDenied, match="needs the role 'work'"):
            reader.study(name, space=SPACE, minimize="loss")
        with pytest.raises(asktell.NotFound):
            reader.study(name)
        with asktell.connect(auth_server.target, auth_server.tokens["work"]) as worker:
            worker.study(name, space=SPACE, minimize="loss").add({"x": 0.5}, 2.0)
        assert reader.study(name).best().value == 2.0


def test_scoped_token_cannot_list_other_studies_or_access_their_trials_by_uid(auth_server, name):
    with (
        asktell.connect(auth_server.target, auth_server.tokens["admin"]) as admin,
        asktell.connect(auth_server.target, auth_server.tokens["other"]) as other,
    ):
        other.study("other", space=SPACE, minimize="loss")
        trial = admin.study(name, space=SPACE, minimize="loss").ask(lease=600)
        assert [status.name for status in other.studies()] == ["other"]
        rows_before = dump_database(auth_server.database)
        tell_request = pb.TellRequest(study=name, trial_uid=trial.uid, value=1)
        for method, request in {
            "GetTrial": pb.TrialRequest(study="other", trial_uid=trial.uid),
            "Tell": pb.TellRequest(study="other", trial_uid=trial.uid, value=1),
            "AddResults": pb.AddResultsRequest(study="other", results=[tell_request]),
        }.items():
            with pytest.raises(asktell.NotFound):
                other.connection.call(method, request)
        other.connection.call("Renew", pb.RenewRequest(study="other", trial_uids=[trial.uid]))
        assert dump_database(auth_server.database) == rows_before


def test_sdk_does_not_retry_permission_denied(auth_server):
    def count_rejections():
        lines = auth_server.raw_client.http.get(
            "/metrics", headers=build_auth_headers(auth_server.tokens["read"])
        ).text.splitlines()
        return sum(float(line.split()[1]) for line in lines if "total" in line and "PermissionDenied" in line)

    count_before = count_rejections()
    with (
        asktell.connect(auth_server.target, auth_server.tokens["other"]) as client,
        pytest.raises(asktell.PermissionDenied),
    ):
        client.study("out of scope", space=SPACE, minimize="loss")
    assert count_rejections() == count_before + 1


def test_result_rejected_for_revoked_token_is_delivered_with_new_token(auth_server, name):
    with asktell.connect(auth_server.target, auth_server.token_store.create(name, "work")) as client:
        trial = client.study(name, space=SPACE, minimize="loss").ask()
        auth_server.token_store.revoke(name)
        with pytest.raises(asktell.PermissionDenied, match="revoked"):
            trial.tell(4.5)
    with asktell.connect(auth_server.target, auth_server.token_store.create(name, "work")) as client:
        assert client.flush(refused=True) == 1
        assert client.study(name).best().value == 4.5


def test_token_changes_apply_to_all_servers_and_authentication_stays_required(database, cli):
    with closing(Service(database)) as first_service, closing(Service(database)) as second_service:
        authorized_services = [AuthorizedService(first_service), AuthorizedService(second_service)]

        def get_authorization_results(token):
            results = []
            for authorized_service in authorized_services:
                try:
                    results.append(
                        bool(authorized_service.call("Hello", pb.HelloRequest(), token).database_uid)
                    )
                except Unauthenticated:
                    results.append(False)
            return results

        assert get_authorization_results(None) == [True, True]
        token = cli("token", "create", "lab", "--target", database, "--json")["token"]
        assert get_authorization_results(None) == [False, False]
        assert get_authorization_results(token) == [True, True]
        cli("token", "revoke", "lab", "--target", database)
        assert get_authorization_results(None) == get_authorization_results(token) == [False, False]


def test_token_commands_hide_secrets_and_reject_duplicate_or_unknown_name(cli):
    secret = cli("token", "create", "lab", "--role", "read", "--study", "b", "--study", "a").split()[-1]
    assert "already" in cli("token", "create", "lab", exit_code=1)
    assert "did you mean 'lab'" in cli("token", "revoke", "labs", exit_code=1)
    (token_row,) = cli("token", "list", "--json")
    assert (token_row["name"], token_row["role"], token_row["studies"], token_row["revoked"]) == (
        "lab",
        "read",
        ["a", "b"],
        None,
    )
    assert secret not in cli("token", "list") + str(dump_database("asktell.db"))


def test_secrets_are_absent_from_log_and_error_messages(auth_server):
    error_messages = [
        auth_server.raw_client.call_grpc("DeleteStudy", b"", token)[1].decode()
        for token in auth_server.tokens.values()
    ]
    error_messages += [
        auth_server.raw_client.call_http("DeleteStudy", "{}", token + "x")[1].decode()
        for token in auth_server.tokens.values()
    ]
    combined_output = "".join(error_messages) + auth_server.log_path.read_text()
    assert [name for name, token in auth_server.tokens.items() if token[8:40] in combined_output] == []


def test_grpc_rejects_caller_before_reading_request(auth_server):
    rejection_event = threading.Event()

    def generate_no_requests():
        rejection_event.wait()
        yield from ()

    try:
        with pytest.raises(grpc.RpcError) as error:
            auth_server.raw_client.channel.stream_unary(f"/{SERVICE.full_name}/AddResults")(
                generate_no_requests(), timeout=30
            )
    finally:
        rejection_event.set()
    assert error.value.code() == grpc.StatusCode.UNAUTHENTICATED


@pytest.mark.parametrize(
    ("token", "content_length", "expected_status"),
    [(None, 10**8, 401), ("read", 10**8, 403), ("work", limits.MESSAGE + 1, 413)],
)
def test_http_rejects_caller_before_reading_body(auth_server, token, content_length, expected_status):
    headers = {"host": "localhost", "content-type": "application/json", "content-length": content_length}
    lines = [
        f"{key}: {value}"
        for key, value in (headers | build_auth_headers(auth_server.tokens.get(token))).items()
    ]
    with socket.create_connection(("127.0.0.1", auth_server.raw_client.http.base_url.port), 30) as connection:
        connection.sendall("\r\n".join(["POST /v1/AddResults HTTP/1.1", *lines, "", ""]).encode())
        assert connection.recv(12) == b"HTTP/1.1 %d" % expected_status


@pytest.mark.parametrize("is_chunked", [False, True])
def test_oversized_body_returns_json_error_with_limit(auth_server, is_chunked):
    body = bytes(4 * 2**20 + 1)
    headers = {"content-type": "application/x-www-form-urlencoded"}
    response = auth_server.raw_client.http.post(
        "/login", content=iter([body]) if is_chunked else body, headers=headers
    )
    assert response.status_code == 413
    assert response.json() == {
        "error": "ContentTooLarge",
        "message": "request: larger than the limit of 4 MiB",
    }


def test_token_is_required_for_metrics_and_reflection_but_not_health(auth_server):
    assert auth_server.raw_client.http.get("/health").json() == {"serving": True}
    health = health_pb2_grpc.HealthStub(auth_server.raw_client.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING
    assert auth_server.raw_client.http.get("/metrics").status_code == 401
    with pytest.raises(grpc.RpcError, match="needs a token"):
        ProtoReflectionDescriptorDatabase(auth_server.raw_client.channel).get_services()


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_large_unauthenticated_request_receives_status(auth_server, transport):
    assert (
        getattr(auth_server.raw_client, f"call_{transport}")("AddResults", bytes(2**25))[0]
        == "UNAUTHENTICATED"
    )


def test_token_revoked_between_headers_and_request_is_rejected(auth_server, name):
    def generate_request_after_revocation():
        # After this round trip, the open UpdateStudy call has passed `authorize_method`.
        assert auth_server.raw_client.call_grpc("Hello", b"", token)[0] == "OK"
        auth_server.token_store.revoke(name)
        yield pb.UpdateStudyRequest(study=name, paused=True).SerializeToString()

    token = auth_server.token_store.create(name, "admin")
    with asktell.connect(auth_server.target, auth_server.tokens["admin"]) as client:
        study = client.study(name, space=SPACE, minimize="loss")
        stub = auth_server.raw_client.channel.stream_unary(f"/{SERVICE.full_name}/UpdateStudy")
        with pytest.raises(grpc.RpcError, match="was revoked"):
            stub(generate_request_after_revocation(), 60, list(build_auth_headers(token).items()))
        assert not study.status().paused
