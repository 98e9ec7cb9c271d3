"""Threads that see JAX as their caller does."""

import concurrent.futures
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any

import jax

from .program import cores

_MOST_COMPILERS = 8  # tracing holds the interpreter's lock, so more would only wait for it
_HELPERS = concurrent.futures.ThreadPoolExecutor(cores())  # for work so brief that starting threads would show


def _in_this_mode[T](function: Callable[..., T]) -> Callable[..., T]:
    """A thread does not inherit a scoped x64 setting."""
    x64 = jax.enable_x64.value

    def call(*arguments: Any) -> T:
        with jax.enable_x64(x64):
            return function(*arguments)

    return call


def in_background(function: Callable[..., Any], *arguments: Any, brief: bool = False) -> concurrent.futures.Future:
    """On a daemon thread, unless it is brief. A pool's threads would keep the interpreter from exiting."""
    function = _in_this_mode(function)
    if brief and threading.main_thread().is_alive():
        return _HELPERS.submit(function, *arguments)
    future: concurrent.futures.Future = concurrent.futures.Future()

    def work() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def compiled_ahead[T](build: Callable[[Any], T], items: Collection[Any]) -> Iterator[T]:
    """`map`, with the later items built on other threads while the caller uses the earlier ones."""
    if len(items) < 2:
        yield from map(build, items)
        return
    pool = concurrent.futures.ThreadPoolExecutor(min(cores(), _MOST_COMPILERS))
    try:
        yield from pool.map(_in_this_mode(build), items)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
