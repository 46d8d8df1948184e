import subprocess
import sys
from pathlib import Path


def test_parser_stays_within_memory_and_cpu_limits():
    command = [sys.executable, "-m", "tests.network.constraint_fuzzer", "500"]
    accepted_count = int(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    assert accepted_count > 50
