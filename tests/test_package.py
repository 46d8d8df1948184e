"""Import-time dependencies and the built wheel."""

import os
import subprocess
import sys
import zipfile

from tests.test_docs import ROOT, extract_python_samples


def test_cli_import_loads_no_large_dependency():
    code = "import asktell.cli, sys; print({'numpy', 'sqlalchemy', 'pandas', 'plotly'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_wheel_runs_readme_sample_outside_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site_directory := tmp_path / "site_directory")
    code = (
        extract_python_samples(ROOT / "README.md")[0]
        + "\nfrom asktell_server.store import migrate; print(migrate.SCRIPT_DIRECTORY)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site_directory)},
        text=True,
    )
    assert "(completed)" in output
    assert output.splitlines()[-1].startswith(str(site_directory))
