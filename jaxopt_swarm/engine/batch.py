"""Many runs: spread over cores, devices and processes, with progress and a clean interrupt."""

import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from ..core import checks
from ..core.blackbox import BlackBox
from ..core.random import seed_words
from .job import Job
from .program import Inputs, cores, plan
from .result import Result, Status

_SLICE_SECONDS = 0.2  # how soon an interrupt is noticed
_QUIET_SECONDS = 1.0  # shorter work shows no progress bar


def placed(tree: Any, sharding: Any) -> Any:
    """Large arrays on the devices. Small NumPy ones travel faster with each call than through `device_put`."""
    return jax.tree.map(lambda a: jax.device_put(a, sharding) if isinstance(a, jax.Array) or a.size > 4096 else a, tree)


def in_background(function: Callable[..., Any], *arguments: Any) -> concurrent.futures.Future:
    """On a daemon thread. A pool's threads would keep the interpreter from exiting."""
    future: concurrent.futures.Future = concurrent.futures.Future()

    def work() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


@contextlib.contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter if wanted is None else wanted):
        yield lambda share: None
        return
    with Progress(console=console, transient=not wanted) as bar:
        task = bar.add_task("Optimising", total=1)
        yield lambda share: bar.update(task, completed=share)


class Batch:
    """`runs` runs of each of `settings` settings. Building it compiles; `solve` runs."""

    def __init__(
        self,
        job: Job,
        box: BlackBox | None,
        runs: int,
        batch_size: int | None,
        swept: tuple[int, ...] = (),
        settings: int = 1,
    ) -> None:
        started = time.perf_counter()
        runs = checks.whole("runs", runs, 1, 10**9)
        self.total = checks.whole("settings x runs", runs * settings, 1, 10**9)
        self.box, self.inputs = box, Inputs(job, seed_words(0), np.int32(runs), np.int32(self.total))
        self.plan, devices = plan(self.inputs, swept), jax.local_devices()
        default = self.plan.default_width(self.total, devices)
        width = checks.whole("batch_size", default if batch_size is None else batch_size)
        self.threads = max(1, cores() // len(devices)) if devices[0].platform == "cpu" else 1
        if box is not None:  # the user's function is called for one run at a time, and never on padding
            devices, width, self.threads = devices[:1], 1, 1
        self.plan.check_memory(self.total, width, min(self.threads, self.total), devices[0])
        self.program = self.plan.program(width, devices)
        self.compile_time = time.perf_counter() - started

    def solve(self, seed: int, progress: bool | None) -> tuple[Result, BaseException | None]:
        """The rows of all runs; or, with what ended the work early, of those that had begun."""
        if self.box is not None:
            self.box.reset()
        work = _Work(self, seed)
        error, rows = work.run(progress), work.rows
        if jax.process_count() > 1 and error is None:
            from jax.experimental.multihost_utils import process_allgather

            rows = process_allgather(rows, tiled=True)
        rows = jax.tree.map(lambda leaf: leaf[: self.total], rows)
        if error is None:
            return rows, None
        rows = jax.tree.map(lambda leaf: leaf[rows.nfev > 0], rows)
        rows.status[rows.status == Status.RUNNING] = Status.INTERRUPTED
        if self.box is not None:
            rows.status[-1:] = Status.INTERRUPTED
        return rows, error


class _Work:
    """This process's share of a batch, which its threads take in ranges of chunks."""

    def __init__(self, batch: Batch, seed: int) -> None:
        self.program, self.box = batch.program, batch.box
        self.threads = 1 if self.program.alone else batch.threads
        self.inputs, self.limits = batch.inputs._replace(seed=seed_words(seed)), batch.inputs.job.limits
        chunks = -(-batch.total // self.program.width)
        share = -(-chunks // jax.process_count())
        self._first = self._next = min(jax.process_index() * share, chunks)
        self._end = min(self._first + share, chunks)
        size = share * self.program.width
        self.rows = jax.tree.map(lambda leaf: np.zeros((size, *leaf.shape), leaf.dtype), batch.plan.row)
        self._lock, self._halt = threading.Lock(), False
        self._done: dict[int, float] = {}

    def run(self, progress: bool | None) -> BaseException | None:
        inputs = placed(self.inputs, self.program.everywhere)
        count, error = max(1, min(self.threads, self._end - self._first)), None
        x64 = jax.enable_x64.value
        tasks = [in_background(self._work, inputs, worker, x64) for worker in range(count)]
        try:
            busy = concurrent.futures.wait(tasks, 0 if progress else _QUIET_SECONDS).not_done
            if busy or progress:
                with progress_bar(progress) as show:
                    while busy:
                        busy = concurrent.futures.wait(busy, 0.1).not_done
                        show(sum(self._done.copy().values()) / max(self._end - self._first, 1))
        except KeyboardInterrupt as interrupt:
            error = interrupt
            if self.box is not None:
                self.box.error = self.box.error or interrupt
        finally:
            self._halt = True
        for task in tasks:
            task.result()
        return error or (self.box.error if self.box is not None else None)

    def _claim(self) -> np.ndarray:
        """The edges of a range of chunks for each device. Ranges shrink so that threads end together."""
        lanes = len(self.program.blank.chunk)
        with self._lock:
            left = self._end - self._next
            size = min(-(-left // (self.threads * lanes)), self.program.slots)
            if self.threads > 1 and size * self.threads >= left:
                size = -(-left // (self.threads + 1))
            edges = np.minimum(self._next + size * np.arange(lanes + 1), self._end).astype(np.int32)
            self._next = int(edges[-1])
        return edges

    def _work(self, inputs: Inputs, worker: int, x64: bool) -> None:
        program, finished = self.program, 0
        quota = program.quota if self.box is None else 1
        with jax.enable_x64(x64):  # a scoped setting is not inherited by threads
            cursor = program.blank
            while not self._halt and (edges := self._claim())[0] < edges[-1]:
                at, ends = edges[:-1], edges[1:]
                cursor = cursor._replace(chunk=at)
                while not self._halt and (at < ends).any():
                    started = time.perf_counter()
                    own = (cursor, ends) if len(ends) == 1 else jax.device_put((cursor, ends), program.split)
                    cursor = program.call(inputs, *own, np.int32(quota))
                    now, fresh, rows = jax.tree.map(np.asarray, (cursor.chunk, cursor.fresh, cursor.rows))
                    seconds = time.perf_counter() - started
                    if seconds > 2 * _SLICE_SECONDS or not (fresh & (now == ends)).all():
                        quota = program.quota = int(np.clip(quota * min(16, _SLICE_SECONDS / seconds), 1, 2**30))
                    partial = self._store(rows, at, now, fresh)
                    finished, at = finished + int((now - at).sum()), now
                    self._done[worker] = finished + partial
                    self._halt |= self.box is not None and self.box.error is not None

    def _store(self, rows: Result, start: np.ndarray, end: np.ndarray, fresh: np.ndarray) -> float:
        """Copy out the chunks that each device finished or is in. Returns the progress of the latter."""
        width, partial = self.program.width, 0.0
        for lane, (first, count) in enumerate(
            zip((start - self._first).tolist(), (end - start + ~fresh).tolist(), strict=True)
        ):
            for target, leaf in zip(jax.tree.leaves(self.rows), jax.tree.leaves(rows), strict=True):
                target[first * width : (first + count) * width] = leaf[lane, :count].reshape(
                    count * width, *target.shape[1:]
                )
            if not fresh[lane]:
                used = (
                    rows.nfev[lane, count - 1] / self.limits.max_evals,
                    rows.nit[lane, count - 1] / self.limits.max_iters,
                )
                partial += float(np.max(used))
        return partial
