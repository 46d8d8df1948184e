import os
import subprocess
import sys

SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from asktell_server.optimizer.blas_threads import limit_blas_threads
from tests.optimizer.driver import Driver, create_cube, quadratic

def get_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

def get_limited_thread_counts():
    with limit_blas_threads():
        return get_thread_counts()

def run_study(seed):
    return Driver(create_cube(2), seed=seed).run(quadratic, 12).points

original = get_thread_counts()
with ThreadPoolExecutor(4) as pool:
    assert get_limited_thread_counts() == pool.submit(get_limited_thread_counts).result() == {1}
    assert list(pool.map(run_study, range(8))) == list(map(run_study, range(8)))
    assert get_thread_counts() == original

with ThreadPoolExecutor(1) as pool:  # the first thread to enter is the first to exit
    with limit_blas_threads():
        limiter = pool.submit(limit_blas_threads).result()
        pool.submit(limiter.__enter__).result()
    pool.submit(limiter.__exit__, None, None, None).result()
assert get_thread_counts() == original
"""


def test_overlapping_threads_are_reproducible_and_restore_the_thread_count_of_the_host():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)
