"""Runs a `Worker` in a thread, and its objective and callbacks on the caller's event loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Executor, Future
from functools import partial
from typing import TYPE_CHECKING, Any

from asktell.status import Status
from asktell.trial import Trial
from asktell.worker.function_evaluator import FunctionEvaluator, Objective
from asktell.worker.loop import Callback, Worker, validate_callbacks
from asktell.worker.signals import SHUTDOWN_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from asktell.study import Study


class _EventLoopExecutor(Executor):
    """Calls each function in a task of the running event loop, and awaits its result if that is awaitable."""

    def __init__(self) -> None:
        self._loop, self._context = asyncio.get_running_loop(), contextvars.copy_context()
        self.tasks: set[asyncio.Task[Any]] = set()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        coroutine = self._run_tracked(partial(function, *args, **kwargs))
        return self._context.copy().run(asyncio.run_coroutine_threadsafe, coroutine, self._loop)

    async def _run_tracked(self, call: Callable[[], Any]) -> Any:
        if task := asyncio.current_task():
            self.tasks.add(task)
            task.add_done_callback(self.tasks.discard)
        return await _await_result(call)


class _CoroutineEvaluator(FunctionEvaluator):
    @staticmethod
    async def _run_task(call: partial[Any], nonce: str) -> tuple[Any, None]:
        return await _await_result(call), None


async def optimize_async(
    study: Study, function: Callable[..., Any], slot_count: int, callbacks: Iterable[Callback], **options: Any
) -> Status:
    """See `Study.optimize_async`. `options` are keywords of `Worker`."""
    executor = _EventLoopExecutor()
    blocking_callbacks = [
        partial(_run_callback, executor, callback) for callback in validate_callbacks(callbacks)
    ]

    def create_worker() -> Worker:
        evaluator = _CoroutineEvaluator(Objective.from_function(function, study), executor, slot_count)
        return Worker(study, evaluator, slot_count, callbacks=blocking_callbacks, **options)

    worker = await _start_thread(create_worker)
    worker_future = _start_thread(worker.run)
    try:
        await asyncio.shield(worker_future)
    except asyncio.CancelledError:
        worker.interrupt()
        await asyncio.wait([worker_future], timeout=2 * SHUTDOWN_TIMEOUT_SECONDS)  # releases the trials
        raise
    finally:
        worker_future.cancel()
        await asyncio.gather(*executor.tasks, return_exceptions=True)  # cancelled objectives clean up
    return await _start_thread(study.status)


async def _await_result(call: Callable[[], Any]) -> Any:
    result = call()
    return await result if inspect.isawaitable(result) else result


def _run_callback(executor: Executor, callback: Callback, trial: Trial) -> None:
    executor.submit(lambda: callback(trial)).result()


def _start_thread[T](function: Callable[[], T]) -> asyncio.Future[T]:
    """Like `asyncio.to_thread`, but in a daemon thread, so that an outage cannot prevent the exit."""
    future = Future[T]()
    future.set_running_or_notify_cancel()

    def run_function() -> None:
        try:
            future.set_result(function())
        except KeyboardInterrupt:  # from `Worker.interrupt`; asyncio would stop the event loop for it
            future.set_exception(CancelledError())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_function, name="asktell-worker", daemon=True).start()
    return asyncio.wrap_future(future)
