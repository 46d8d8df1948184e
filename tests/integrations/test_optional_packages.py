"""The client without Optuna or without the server package."""

import subprocess
import sys

import pytest


def run_without_package(package_name, code, directory):
    """Run `code` in a subprocess in which `package_name` cannot be imported."""
    command = [sys.executable, "-c", f"import sys; sys.modules[{package_name!r}] = None\n{code}"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_optuna_is_imported_only_on_attribute_access(tmp_path):
    process = run_without_package("optuna", "import asktell; help(asktell); asktell.optuna", tmp_path)
    assert "class Study" in process.stdout
    assert process.stderr.splitlines()[-1].startswith("ModuleNotFoundError")


@pytest.mark.parametrize(
    "code",
    [
        "import asktell; asktell.connect('studies.db')",
        "import asktell.cli; asktell.cli.main(['serve'])",
        "import asktell.cli; asktell.cli.main(['token', 'create', 'worker'])",
    ],
)
def test_missing_server_package_is_reported(tmp_path, code):
    process = run_without_package("asktell_server", code, tmp_path)
    assert process.returncode == 1
    assert "only its client is installed" in process.stderr.splitlines()[-1]
    assert list(tmp_path.glob("*.db")) == []
