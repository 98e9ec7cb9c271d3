"""Worker processes that call one Python function."""

import concurrent.futures
import functools
import math
import multiprocessing
import os
import pickle
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import loky

from .python_function import Cancelled

_TASK_SECONDS = 0.1  # briefer calls travel together, since a round trip takes a millisecond or two
_IDLE_SECONDS = 60  # ends the workers of a search that nobody closes, as under a user's own jit


class RemoteError(Exception):
    """The traceback of an exception in a worker."""


def _worker_code() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Nested functions are pickled by value, so a worker imports JAX only if the user's function needs it."""

    def install(function: bytes) -> None:
        vars(multiprocessing.current_process())["load"] = functools.cache(lambda: pickle.loads(function))

    def work(calls: list[Any]) -> tuple[list[tuple[bytes, str]], float]:
        function, outcomes = vars(multiprocessing.current_process())["load"](), []
        started = time.perf_counter()
        for arguments in calls:
            try:  # pickled at once, since the next call may reuse the answer's arrays
                outcomes.append((cloudpickle.dumps(function(*arguments)), ""))
            except BaseException as error:
                outcomes.append((cloudpickle.dumps(error), traceback.format_exc()))
        return outcomes, time.perf_counter() - started

    return install, work


def _unpickled(outcome: bytes, failure: str) -> Any:
    if not failure:
        return pickle.loads(outcome)
    try:
        error = pickle.loads(outcome)
    except Exception:  # as for an exception whose class takes other arguments than it keeps
        raise RemoteError(failure) from None
    raise error from RemoteError(failure)


class Processes:
    """The function travels to each worker once, with its data as they are now. Many threads may call."""

    def __init__(self, function: Callable[..., Any], workers: int) -> None:
        try:
            pickled = cloudpickle.dumps(function)
        except Exception as error:
            raise TypeError(f"With workers={workers} the function must be picklable, and is not: {error}") from error
        defaults = {"JAX_ENABLE_X64": "1", "OMP_NUM_THREADS": str(max(loky.cpu_count() // workers, 1))}
        environment = {name: value for name, value in defaults.items() if name not in os.environ}
        install, self._work = _worker_code()
        # Not loky's reusable pool: it keeps one for each thread, and XLA calls from any of its threads.
        self._pool = loky.ProcessPoolExecutor(
            workers, timeout=_IDLE_SECONDS, initializer=install, initargs=(pickled,), env=environment
        )
        # Tasks queue here, where they can still be dropped, and leave only for a worker that is free.
        self._queue = concurrent.futures.ThreadPoolExecutor(workers)
        self._workers, self._calls, self._seconds = workers, 0, 0.0

    def _task(self, calls: list[Any], wanted: Callable[[], bool]) -> list[tuple[bytes, str]]:
        if not wanted():
            raise Cancelled
        outcomes, seconds = self._pool.submit(self._work, calls).result()
        self._calls, self._seconds = self._calls + len(calls), self._seconds + seconds
        return outcomes

    def map(self, calls: list[Any], wanted: Callable[[], bool]) -> Iterator[Callable[[], Any]]:
        """For each tuple of arguments, a function that waits for the answer. No task begins unless `wanted()`."""
        each = self._seconds / self._calls if self._calls else _TASK_SECONDS
        rounds = 1 + int(len(calls) * each / (self._workers * _TASK_SECONDS))
        size = math.ceil(len(calls) / (self._workers * rounds))
        tasks = [self._queue.submit(self._task, calls[i : i + size], wanted) for i in range(0, len(calls), size)]

        def answer(i: int) -> Any:
            return _unpickled(*tasks[i // size].result()[i % size])

        return (functools.partial(answer, i) for i in range(len(calls)))

    def close(self) -> None:
        self._queue.shutdown()
        self._pool.shutdown()
