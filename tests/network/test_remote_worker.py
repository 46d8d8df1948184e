"""The commands of docs/deployment.md, run verbatim in two private network namespaces."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import asktell
from tests.harness import find_free_port
from tests.network import doc_samples


def create_namespace(stack, *command):
    """Create a namespace that lives until `stack` closes. Return its pid and its `nsenter` command prefix."""
    pipe = subprocess.PIPE
    process = stack.enter_context(
        subprocess.Popen([*command, "sh", "-c", "echo; cat"], stdin=pipe, stdout=pipe)
    )
    if not process.stdout.readline():
        raise OSError("cannot create a network namespace")
    return process.pid, ["nsenter", "--target", str(process.pid), "--user", "--net", "--preserve-credentials"]


@pytest.fixture
def command_prefixes():
    """Command prefixes for the server and worker namespaces; empty if namespaces are unavailable."""
    with ExitStack() as stack:
        try:
            _, server_prefix = create_namespace(stack, "unshare", "--user", "--map-root-user", "--net")
            pid, worker_prefix = create_namespace(stack, *server_prefix, "unshare", "--net")
            for prefix, script in [
                (server_prefix, f"ip link add veth0 type veth peer name veth0 netns {pid}"),
                (
                    server_prefix,
                    "ip address add 10.0.0.5/24 dev veth0 && ip link set veth0 up && ip link set lo up",
                ),
                (worker_prefix, "ip address add 10.0.0.6/24 dev veth0 && ip link set veth0 up"),
            ]:
                subprocess.run([*prefix, "sh", "-c", script], check=True)
        except OSError, subprocess.CalledProcessError:
            server_prefix = worker_prefix = []
        yield server_prefix, worker_prefix


def get_version_path(project):
    path = doc_samples.ROOT / project
    return path.parent / tomllib.loads(path.read_text())["tool"]["hatch"]["version"]["path"]


def read_project_metadata(project):
    return tomllib.loads((doc_samples.ROOT / project).read_text())["project"]


@pytest.fixture
def client_only_environment(tmp_path):
    """Environment variables for a Python that has only the client package and its dependencies."""
    packages = tmp_path / "packages"
    requirements = read_project_metadata("client/pyproject.toml")["dependencies"]
    packages.mkdir()
    (packages / "asktell").symlink_to(doc_samples.ROOT / "client/asktell")
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            installed = distribution(requirement.name)
            requirements += installed.requires or []
            linked_names = {path.name for path in packages.iterdir()}
            for top_level_name in {file.parts[0] for file in installed.files} - {"..", *linked_names}:
                (packages / top_level_name).symlink_to(installed.locate_file(top_level_name))
    for program, arguments in {"python": "", "asktell": "-m asktell"}.items():
        (script := packages.parent / "bin" / program).parent.mkdir(exist_ok=True)
        script.write_text(f'#!/bin/sh\nPYTHONPATH="{packages}" exec "{sys.executable}" -S {arguments} "$@"\n')
        script.chmod(0o755)
    return {"PATH": f"{script.parent}:{os.environ['PATH']}", "ASKTELL_SPOOL": os.environ["ASKTELL_SPOOL"]}


def test_client_only_worker_completes_remote_study_with_connection_file(
    command_prefixes, client_only_environment, tmp_path, record_property
):
    server_prefix, worker_prefix = command_prefixes
    server_directory, worker_directory = tmp_path / "server", tmp_path / "worker"
    record_property("namespaces", bool(server_prefix))
    server_script, query_script = doc_samples.extract_code_blocks("deployment.md", "sh")
    (script,) = doc_samples.extract_code_blocks("deployment.md", "python")
    if not server_prefix:
        address = f"127.0.0.1:{find_free_port()}"
        server_script = server_script.replace("10.0.0.5:7117", address).replace("0.0.0.0:7117", address)
    server_directory.mkdir()
    worker_directory.mkdir()
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = [*server_prefix, "bash", "-ec", server_script]
    with subprocess.Popen(
        command, cwd=server_directory, env=env, stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        try:
            assert any(line.startswith("Serving on grpcs://") for line in process.stdout)
            shutil.copy(server_directory / "worker.json", worker_directory)
            (worker_directory / "worker.py").write_text(script)
            command = [*worker_prefix, "bash", "-ec", f"python worker.py; {query_script}"]
            best_trial = json.loads(
                subprocess.check_output(command, cwd=worker_directory, env=client_only_environment)
            )
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert best_trial["value"] == (best_trial["params"]["x"] - 0.3) ** 2
    with asktell.connect(server_directory / "studies.db") as client:
        assert [trial.state for trial in client.study("bowl").trials()] == ["completed"] * 10


def test_serve_without_server_package_reports_install_command(client_only_environment, tmp_path):
    result = subprocess.run(
        ["asktell", "serve"], cwd=tmp_path, env=client_only_environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "pip install" in result.stderr
    assert "Traceback" not in result.stderr
    assert "a server or the dashboard" in result.stderr


def test_client_dependencies_are_subset_without_scipy_or_sqlalchemy():
    client_metadata = read_project_metadata("client/pyproject.toml")
    full_metadata = read_project_metadata("pyproject.toml")
    assert get_version_path("client/pyproject.toml") == get_version_path("pyproject.toml")
    assert set(client_metadata["dependencies"]) < set(full_metadata["dependencies"])
    assert not {Requirement(line).name for line in client_metadata["dependencies"]} & {"scipy", "sqlalchemy"}
