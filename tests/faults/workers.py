"""Worker subprocesses for the fault tests."""

import subprocess
import sys
import textwrap
from pathlib import Path

from asktell.transport import spool

PRELUDE = """
import os, sys, time
import asktell
from tests.studies import create_small_study
target = sys.argv[1]
def print_line(*values):
    print(*values, flush=True)
"""


def start_worker(target, code, *arguments):
    """Run `code` in a subprocess. `read_line` reads its output, and `resume_worker` unblocks `input()`."""
    project_root = Path(__file__).parents[2]
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), str(target), *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, cwd=project_root)


def read_line(process):
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return line.strip()


def resume_worker(process):
    process.stdin.write("\n")
    process.stdin.flush()


def wait_for_success(process):
    """Wait for `process`, assert exit code 0, and return its stdout and stderr."""
    stdout, stderr = process.communicate(timeout=200)
    assert process.returncode == 0, stderr
    return stdout, stderr


def kill_worker(process):
    process.kill()
    process.communicate()


def list_spool_entries():
    """Return the spool entries of all databases."""
    directories = spool.get_spool_directory().glob("*")
    return [entry for directory in directories for entry in spool.list_entries(directory, "any")]
