"""Certificates, connection files, and the server's start-up checks for TLS and tokens."""

import asyncio
import json
import pickle
import ssl
import stat
import subprocess
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

import asktell
from asktell_server.service import Service
from asktell_server.transport.auth import AuthorizedService
from asktell_server.transport.certificates import Certificate, locate_self_signed_certificate
from asktell_server.transport.grpc_server import GrpcServer
from tests.harness import ASKTELL, Server, find_free_port

SPACE = {"x": asktell.Float(0, 1)}


def write_modified_connection_file(server, directory, **overrides):
    """Return the path of a copy of the server's connection file, with `overrides` applied."""
    path = directory / "modified.json"
    path.write_text(json.dumps(json.loads(server.connection_file.read_text()) | overrides))
    return path


def test_connection_file_configures_sdk_and_cli(tls_server, name, cli, monkeypatch):
    monkeypatch.setenv("ASKTELL_TOKEN", "stale-token")
    with asktell.connect(tls_server.connection_file) as client:
        study = client.study(name, space=SPACE, minimize="loss")
        pickle.loads(pickle.dumps(study.ask())).tell(1.5)
        assert json.loads(tls_server.connection_file.read_text())["token"] not in repr(client) + repr(study)
    assert cli("best", name, "--target", tls_server.connection_file, "--json")["value"] == 1.5


def test_database_key_and_connection_files_have_mode_0600(tls_server):
    files = [tls_server.connection_file, *tls_server.connection_file.parent.glob("studies.db*")]
    assert {"studies.db-wal", "studies.db-key.pem"} < {file.name for file in files}
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


def test_second_invite_reuses_certificate_and_overwrites_nothing(tls_server, cli, name):
    options = ["--target", tls_server.database, "--address", f"localhost:{tls_server.port}", "--role", "read"]
    cli("invite", f"{name}.json", *options)
    original_text = Path(f"{name}.json").read_text()
    assert "exists already" in cli("invite", f"{name}.json", *options, exit_code=1)
    assert "already" in cli("invite", "again.json", "--name", name, *options, exit_code=1)
    assert "ends in .json" in cli("invite", "worker.txt", *options, exit_code=1)
    assert [path.read_text() for path in Path().iterdir() if path.is_file()] == [original_text]
    for file in (tls_server.connection_file, f"{name}.json"):
        cli("status", "--target", file)


def test_default_invite_address_uses_system_resolver(tls_server, cli, name, monkeypatch):
    # getaddrinfo expands this name to 127.0.0.1. It is in no hosts file, and c-ares does not parse it.
    monkeypatch.setattr("socket.gethostname", lambda: f"0x7f.1:{tls_server.port}")
    cli("invite", f"{name}.json", "--target", tls_server.database)
    monkeypatch.delenv("GRPC_DNS_RESOLVER")
    subprocess.run([*ASKTELL, "status", "--target", f"{name}.json"], check=True)


def test_tls_misconfiguration_is_reported_on_connect(tls_server, tokenless_server, tmp_path):
    untrusted_certificate = Certificate(tmp_path / "cert.pem", tmp_path / "key.pem")
    untrusted_certificate.create([])
    for overrides, message in [
        ({"certificate": untrusted_certificate.chain_path.read_text()}, "not trusted"),
        ({"certificate": ""}, "not trusted"),
        ({"certificate": "not PEM"}, "cannot be read"),
        ({"server_name": "other-host"}, "another host name"),
        ({"target": f"grpcs://127.0.0.1:{tokenless_server.port}"}, "does not use TLS"),
    ]:
        with pytest.raises(asktell.InvalidArgument, match=message):
            asktell.connect(write_modified_connection_file(tls_server, tmp_path, **overrides))
    with pytest.raises(asktell.Unavailable, match="if it uses TLS"):
        asktell.connect(f"grpc://127.0.0.1:{tls_server.port}", patience=0.5)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"token": "s3cret"', '{"target": "a.db"}', '{"target": 1, "token": "s3cret"}']
)
def test_invalid_connection_file_is_rejected_without_leaking_token(tmp_path, text):
    (path := tmp_path / "worker.json").write_text(text)
    with pytest.raises(asktell.InvalidArgument, match="not a connection file") as error:
        asktell.connect(path)
    assert "s3cret" not in str(error.value)


def test_missing_connection_file_is_not_created_as_database(tmp_path):
    with pytest.raises(asktell.InvalidArgument, match="cannot read"):
        asktell.connect(tmp_path / "worker.json")
    assert not (tmp_path / "worker.json").exists()


@pytest.mark.parametrize("target", ["grpc://lab.invalid", "grpc://127.0.0.1:1,lab.invalid"])
def test_sdk_rejects_plaintext_token_for_non_loopback_target(target, monkeypatch):
    monkeypatch.setattr("grpc.insecure_channel", Mock(side_effect=AssertionError))
    with pytest.raises(asktell.InvalidArgument, match="in the clear"):
        asktell.connect(target, token="s3cret")


def test_public_server_requires_tls_and_tokens(tls_server, cli, monkeypatch):
    for attribute in ("configure_logging", "signal", "sys"):  # these change process-wide state
        monkeypatch.setattr(f"asktell_server.server.{attribute}", Mock())
    monkeypatch.setattr("asktell_server.server.GrpcServer", Mock(side_effect=AssertionError))
    public_serve_command = ["serve", "--listen", "0.0.0.0:0"]
    key = tls_server.certificate_path.with_name("studies.db-key.pem")
    assert "asktell invite" in cli(*public_serve_command, exit_code=1)
    assert "asktell invite" in cli("serve", "--http", "[::]:0", exit_code=1)
    assert "asktell token create" in cli(
        *public_serve_command, "--cert", tls_server.certificate_path, "--key", key, exit_code=1
    )
    assert "asktell token create" in cli("serve", "--behind-proxy", exit_code=1)
    assert "certificate and its key" in cli(
        *public_serve_command, "--cert", tls_server.certificate_path, exit_code=1
    )
    cli("token", "create", "lab")
    assert "asktell invite" in cli(*public_serve_command, exit_code=1)


def test_custom_ca_works_with_tls_terminating_proxy(tmp_path, cli, run_shell):
    run_shell(
        """
        new="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        openssl req -x509 $new -keyout ca.key -out ca.pem -subj /CN=Lab
        openssl req -x509 $new -keyout key.pem -out cert.pem -subj /CN=server -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        cat ca.key ca.pem > ca-with-key.pem
        """,
        "openssl",
    )
    server = Server("asktell.db", "--behind-proxy", "--http", "127.0.0.1:0")
    with run_tls_proxy(server.port, "cert.pem", "key.pem") as port:
        cli("invite", "worker.json", "--address", f"127.0.0.1:{port}", "--ca", "ca-with-key.pem")
        assert "PRIVATE" not in Path("worker.json").read_text()
        assert not Path("asktell.db-cert.pem").exists()
        with server, asktell.connect("worker.json") as client:
            assert client.studies() == []
            hello_url = f"{server.urls['http']}/v1/Hello"
            assert (
                httpx.post(hello_url, json={}, headers={"host": "lab.example"}, trust_env=False).status_code
                == 401
            )


@contextmanager
def run_tls_proxy(upstream_port, cert, key):
    """Yield the port of a proxy that terminates TLS and forwards to `upstream_port`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    context.set_alpn_protocols(["h2"])

    async def copy_stream(reader, writer):
        with closing(writer), suppress(OSError):
            while data := await reader.read(65_536):
                writer.write(data)

    async def handle_connection(reader, writer):
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", upstream_port)
        await asyncio.gather(copy_stream(reader, upstream_writer), copy_stream(upstream_reader, writer))

    with start_blocking_portal() as portal:
        listener = portal.call(partial(asyncio.start_server, handle_connection, "127.0.0.1", 0, ssl=context))
        yield listener.sockets[0].getsockname()[1]
        portal.call(listener.close)


def test_connection_file_fails_over_between_postgres_servers(postgres, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_config_path", lambda name: tmp_path / "config" / name)
    database, ports = postgres.create_database(), [find_free_port(), find_free_port()]
    cli("invite", "worker.json", "--target", database, *(f"--address=127.0.0.1:{port}" for port in ports))
    with closing(Service(database)) as first_service, closing(Service(database)) as second_service:
        certificate = locate_self_signed_certificate(first_service.database)
        first_server, second_server = (
            GrpcServer(AuthorizedService(service), "127.0.0.1", port, certificate)
            for service, port in zip((first_service, second_service), ports, strict=True)
        )
        try:
            with asktell.connect("worker.json") as client:
                trial = client.study("a", space=SPACE, minimize="loss").ask()
                first_server.stop(0)
                trial.tell(2.5)
                assert client.study("a").best().value == 2.5
        finally:
            first_server.stop(0)
            second_server.stop(0)
