"""The thread limit of linear algebra."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import get_cached_controller

_LOCK = threading.Lock()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. On matrices this small, more threads only wait for each other.

    If another thread has set the limit, do nothing: restoring that value later would make it permanent.
    """
    exit_stack = ExitStack()
    try:
        with _LOCK:
            blas = get_cached_controller().select(user_api="blas")
            if any(info["num_threads"] > 1 for info in blas.info()):
                exit_stack.enter_context(blas.limit(limits=1))
        yield
    finally:
        with _LOCK:  # NumPy and SciPy each have a BLAS, and no thread may see only one of them restored
            exit_stack.close()
