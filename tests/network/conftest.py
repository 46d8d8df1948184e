import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from asktell.cli import main
from asktell_server.store.database import Database
from asktell_server.transport.token_store import TokenStore
from tests.harness import Server, find_free_port
from tests.network.raw_clients import RawClient

HTTP_OPTIONS = ("--http", "127.0.0.1:0")


def _run_server(server):
    with server, closing(RawClient(server)) as server.raw_client:
        yield server


@pytest.fixture(scope="session")
def tokenless_server(tmp_path_factory):
    """A loopback server that has never had a token."""
    directory = tmp_path_factory.mktemp("tokenless")
    yield from _run_server(Server(directory / "studies.db", *HTTP_OPTIONS, log_path=directory / "log"))


@pytest.fixture(scope="session")
def auth_server(tmp_path_factory):
    """A loopback server with `tokens` by name. `tokens["other"]` is an admin token scoped to one study."""
    directory = tmp_path_factory.mktemp("auth")
    server = Server(directory / "studies.db", *HTTP_OPTIONS, log_path=directory / "log")
    with closing(Database(server.database)) as database:
        token_store = server.token_store = TokenStore(database)
        server.tokens = {role: token_store.create(role, role) for role in ("read", "work", "admin")}
        server.tokens["other"] = token_store.create("other", "admin", ["other"])
        server.tokens["revoked"] = token_store.create("revoked", "admin")
        token_store.revoke("revoked")
        yield from _run_server(server)


@pytest.fixture(scope="session")
def tls_server(tmp_path_factory):
    """A server with a self-signed certificate on both ports, and a `connection_file` for it."""
    directory = tmp_path_factory.mktemp("tls")
    certificate, key = directory / "studies.db-cert.pem", directory / "studies.db-key.pem"
    options = ["--http", f"127.0.0.1:{find_free_port()}", "--cert", certificate, "--key", key]
    server = Server(directory / "studies.db", *options, log_path=directory / "log")
    server.connection_file, server.certificate_path = directory / "worker.json", certificate
    arguments = [
        "invite",
        str(server.connection_file),
        "--target",
        server.database,
        "--address",
        f"127.0.0.1:{server.port}",
    ]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    with server:
        yield server


@pytest.fixture
def run_shell(tmp_path):
    """A function that runs a bash `script` without proxy variables. It skips if one of `tools` is missing."""

    def run_script(script, *tools, **variables):
        for tool in tools:
            if not shutil.which(tool):
                pytest.skip(f"{tool} is not installed")
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        env |= {"PATH": path} | {name: str(value) for name, value in variables.items()}
        command = ["bash", "-euo", "pipefail", "-c", script]
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run_script
