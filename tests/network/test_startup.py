"""Process-wide settings that the server applies before it accepts requests."""

import json
import platform
import subprocess
import sys

# In each cycle, the four 1 MiB arrays exceed glibc's trim threshold unless the server has raised it.
SERVER_SCRIPT = """
import json, resource, sys
import numpy as np
from threadpoolctl import threadpool_info
from asktell_server.server import serve

def count_page_faults(cycle_count):
    count_before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(cycle_count):
        [np.ones(2**20, dtype=np.uint8) for _ in range(4)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - count_before

def report_and_exit(urls):
    import scipy.linalg
    thread_counts = [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]
    print(json.dumps([thread_counts, count_page_faults(100)]))
    sys.exit()

serve(sys.argv[1], "127.0.0.1:0", None, None, None, False, False, report_and_exit, False)
"""


def test_server_limits_blas_threads_and_reuses_heap_pages(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    output = subprocess.check_output([sys.executable, "-c", SERVER_SCRIPT, tmp_path / "studies.db"])
    thread_counts, page_fault_count = json.loads(output)
    assert set(thread_counts) == {1}
    if platform.libc_ver()[0] == "glibc":
        assert page_fault_count < 10_000  # one cycle touches 1,024 pages of 4 KiB
