"""A server without tokens admits only the operating-system user who started it."""

import json
import os
import socket
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

import asktell
from asktell.serialization import RPCS, SERVICE, pb
from asktell_server.service import Service
from asktell_server.transport import peers
from asktell_server.transport.auth import AuthorizedService
from asktell_server.transport.grpc_server import GrpcServer
from asktell_server.transport.peers import Peer
from tests.dashboard.test_pages import run_dashboard_command
from tests.harness import Server, wait_until
from tests.network.raw_clients import dump_database

SPACE = {"x": asktell.Float(0, 1)}
CURL = ["curl", "--disable", "--silent", "--show-error", "--noproxy", "*"]
REFLECTION_PATH = "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"

requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as `nobody`")


# The script calls setuid after the imports, since `nobody` may be unable to read the Python installation.
GRPC_CLIENT_SCRIPT = """
import os, pwd, sys, grpc
address, request, *paths = sys.argv[1:]
with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
    os.setuid(pwd.getpwnam("nobody").pw_uid)  # the channel connects at its first call
    for path in paths:
        print(channel.unary_unary(f"/{path}").future(bytes.fromhex(request), 60).code().name)
"""


def run_curl_as_nobody(*arguments):
    """Return the response, with its headers."""
    command = [*CURL, "--include", *arguments]
    return subprocess.check_output(command, user="nobody", cwd="/", text=True, timeout=60)


def request_as_nobody(url, *arguments):
    """Return the HTTP status."""
    return int(run_curl_as_nobody(url, *arguments).split()[1])


def call_grpc_as_nobody(server, paths, request):
    """Return the set of gRPC status names."""
    arguments = [f"127.0.0.1:{server.port}", request.SerializeToString().hex(), *paths]
    output = subprocess.check_output([sys.executable, "-c", GRPC_CLIENT_SCRIPT, *arguments], text=True)
    return set(output.split())


@requires_root
def test_default_server_rejects_other_os_user(tokenless_server, name):
    url = tokenless_server.urls["http"]
    with asktell.connect(tokenless_server.target) as client:
        client.study(name, space=SPACE, minimize="loss")
        assert name in tokenless_server.raw_client.http.get("/").text
        rows_before = dump_database(tokenless_server.database)
        request = pb.DeleteStudyRequest(study=name)
        paths = [REFLECTION_PATH, *(f"{SERVICE.full_name}/{method}" for method in RPCS)]
        assert call_grpc_as_nobody(tokenless_server, paths, request) == {"PERMISSION_DENIED"}
        response = run_curl_as_nobody(f"{url}/v1/DeleteStudy", "--json", json.dumps({"study": name}))
        assert " 403 " in response and "--allow-anonymous" in response
        for path in ("/", f"/download?study={name}", "/metrics"):
            assert request_as_nobody(url + path) == 403
        assert request_as_nobody(f"{url}/bench?study={name}", "--data", "action=ask") == 403
        assert dump_database(tokenless_server.database) == rows_before
    assert request_as_nobody(f"{url}/health") == 200


@requires_root
def test_forwarded_header_does_not_authenticate_peer(tokenless_server):
    url = tokenless_server.urls["http"]
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as owner_socket:
        header = f"X-Forwarded-For: 127.0.0.1:{owner_socket.getsockname()[1]}"
        assert request_as_nobody(url, "-H", header) == 403


@requires_root
def test_allow_anonymous_accepts_other_user_until_token_exists(tmp_path, cli):
    with Server(tmp_path / "studies.db", "--allow-anonymous", "--http", "127.0.0.1:0") as server:
        url, path = server.urls["http"], f"{SERVICE.full_name}/Hello"
        assert call_grpc_as_nobody(server, [path], pb.HelloRequest()) == {"OK"}
        assert request_as_nobody(url) == 200
        cli("token", "create", "lab", "--target", server.database)
        assert call_grpc_as_nobody(server, [path], pb.HelloRequest()) == {"UNAUTHENTICATED"}
        assert request_as_nobody(url) == 401


def test_allow_anonymous_is_rejected_behind_proxy(cli):
    assert "allow-anonymous: not possible" in cli("serve", "--allow-anonymous", "--behind-proxy", exit_code=1)


@requires_root
@pytest.mark.parametrize(
    ("target_attribute", "options", "expected_status"),
    [("database", [], 403), ("target", [], 403), ("target", ["--allow-anonymous"], 200)],
)
def test_dashboard_command_accepts_only_owner_by_default(
    tokenless_server, target_attribute, options, expected_status
):
    with run_dashboard_command(getattr(tokenless_server, target_attribute), *options) as url:
        assert httpx.get(url.geturl(), trust_env=False).status_code == 200
        assert request_as_nobody(url.geturl()) == expected_status


@requires_root
def test_login_cookie_of_owner_is_rejected_for_other_user(auth_server):
    url, token = auth_server.urls["http"], auth_server.tokens["admin"]
    ((cookie_name, value),) = httpx.post(
        f"{url}/login", data={"token": token}, trust_env=False
    ).cookies.items()
    cookie = f"{cookie_name}={value}"
    assert token not in cookie
    assert httpx.get(url, headers={"cookie": cookie}, trust_env=False).status_code == 200
    assert request_as_nobody(url, "--cookie", cookie) == 401
    assert request_as_nobody(url, "-H", f"Authorization: Bearer {value}") == 401
    assert request_as_nobody(url, "-H", f"Authorization: Bearer {token}") == 200


@pytest.fixture(params=["sock_diag", "process_search"])
def lookup_method(request, monkeypatch):
    """Selects a peer lookup by disabling the other. Non-Linux systems have only the process search."""
    disabled_function = "_search_owner_processes" if request.param == "sock_diag" else "_query_socket_uid"
    monkeypatch.setattr(peers, disabled_function, lambda peer: None)


@pytest.mark.parametrize(
    ("listen_host", "target_host"),
    [("127.0.0.2", "127.0.0.2"), ("::1", "[::1]"), ("localhost", "127.0.0.1")],
)
def test_owner_is_accepted_on_every_loopback_address(lookup_method, tmp_path, listen_host, target_host):
    with closing(Service(str(tmp_path / "studies.db"))) as service:
        server = GrpcServer(AuthorizedService(service), listen_host, 0)
        try:
            with asktell.connect(f"grpc://{target_host}:{server.port}") as client:
                assert client.studies() == []
        finally:
            server.stop(0)


@requires_root
def test_socket_of_other_user_fails_owner_check_before_and_after_close(lookup_method):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        listener.settimeout(60)
        with subprocess.Popen([*CURL, f"http://127.0.0.1:{address[1]}"], user="nobody", cwd="/") as process:
            connection, client_address = listener.accept()
            peer = Peer(client_address, address)
            is_owner_while_open = peer.is_owner()
            process.kill()
        with connection:
            wait_until(lambda: not connection.recv(4096))
            assert not is_owner_while_open
            assert not peer.is_owner()  # Linux reports uid 0 for a closed socket
        assert not Peer(address, client_address).is_owner()  # matches only the owner's listener
