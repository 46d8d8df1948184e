import json
import os
import secrets
import signal
from contextlib import ExitStack

import pytest
from click.testing import CliRunner
from hypothesis import settings

import asktell
from asktell.cli import main
from tests.harness import Postgres, Server, find_postgres_bin_directory

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts a background job with SIGINT ignored, and the tests' subprocesses would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

TARGET_TYPES = ["embedded-sqlite", "embedded-postgres", "grpc-sqlite", "grpc-postgres"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("ASKTELL_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("ASKTELL_SPOOL", str(tmp_path / "spool"))
    monkeypatch.delenv("ASKTELL_TARGET", raising=False)
    monkeypatch.delenv("ASKTELL_TOKEN", raising=False)


@pytest.fixture(scope="session")
def postgres():
    """A Postgres cluster shared by the session. A test that kills it must restart it."""
    if find_postgres_bin_directory() is None:
        pytest.skip("Postgres is not installed (no initdb)")
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A new, empty database, parametrized over SQLite and Postgres."""
    if request.param == "sqlite":
        return str(tmp_path / "studies.db")
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture(scope="session")
def shared_target_factory(tmp_path_factory, request):
    """A function from an entry of `TARGET_TYPES` to its target. Targets are shared, so use unique `name`s."""
    with ExitStack() as exit_stack:
        targets_by_type = {}

        def get_target(target_type):
            if target_type not in targets_by_type:
                transport, engine = target_type.split("-")
                directory = tmp_path_factory.mktemp(target_type)
                url = (
                    directory / "studies.db"
                    if engine == "sqlite"
                    else request.getfixturevalue(engine).create_database()
                )
                targets_by_type[target_type] = (
                    exit_stack.enter_context(Server(url, log_path=directory / "log")).target
                    if transport == "grpc"
                    else url
                )
            return targets_by_type[target_type]

        yield get_target


@pytest.fixture(params=TARGET_TYPES)
def target(request, shared_target_factory):
    return shared_target_factory(request.param)


@pytest.fixture
def client(target):
    """A client, parametrized over `TARGET_TYPES`."""
    with asktell.connect(target) as client:
        yield client


@pytest.fixture
def local(shared_target_factory):
    """An embedded SQLite client, for tests that do not depend on the target type."""
    with asktell.connect(shared_target_factory("embedded-sqlite")) as client:
        yield client


@pytest.fixture
def remote(shared_target_factory):
    """A gRPC client of a server that uses SQLite."""
    with asktell.connect(shared_target_factory("grpc-sqlite")) as client:
        yield client


@pytest.fixture
def name():
    """A unique study name."""
    return f"study-{secrets.token_hex(4)}"


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """A function that runs a command in `tmp_path` and returns its output, parsed if `--json` is passed."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, exit_code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run_command
