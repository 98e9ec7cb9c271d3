"""The threads that call a compiled program, with progress and a clean interrupt."""

import concurrent.futures
import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from ..core.blackbox import BlackBox
from ..core.context import Limits
from .program import Program
from .result import Result, Status
from .slices import Cursor
from .threads import in_background

_SLICE_SECONDS = 0.2  # how soon an interrupt is noticed
_QUIET_SECONDS = 1.0  # shorter work shows no progress bar
_TRIFLE = 1 / 4  # of a slice: splitting less work than this costs more than it evens out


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


class Work:
    """This process's share of a batch, which its threads take in ranges of chunks."""

    def __init__(
        self, program: Program, inputs: tuple[Any, ...], runs: int, limits: Limits, box: BlackBox | None, threads: int
    ) -> None:
        self.program, self.inputs, self.box, self.limits = program, inputs, box, limits
        chunks = -(-runs // program.width)
        share = -(-chunks // jax.process_count())
        self._first = min(jax.process_index() * share, chunks)
        self._count = min(share, chunks - self._first)
        self._unclaimed = self._ranges(self._first, self._first + self._count)
        self.threads = max(1, min(threads, self._count))
        self._sliceful = program.runs_in_a_slice(limits)  # chunks
        self._columns = [np.zeros((share * program.width, *leaf.shape), leaf.dtype) for leaf in program.packing.leaves]
        self._lock, self._halt = threading.Lock(), False
        self._shifts = [threading.Lock() for _ in range(self.threads)]  # each is held while its thread works
        self._done: dict[int, float] = {}

    def rows(self) -> Result:
        """A row for each run of this share and its padding. One that has not begun has an `nfev` of 0."""
        return jax.tree.unflatten(self.program.packing.tree, self._columns)

    def run(self, progress: bool | None) -> BaseException | None:
        """Returns what ended the work early, if anything did."""
        # Brief work needs no watching, so the calling thread can be one of the workers.
        brief = self.box is None and not progress and self._count <= self._sliceful * self.threads
        tasks, error = [], None
        try:
            for worker in range(brief, self.threads):
                tasks.append(in_background(self._help, worker, brief=brief))
            if brief:
                self._work(0)
            if tasks:
                self._watch(tasks, progress)
        except KeyboardInterrupt as interrupt:
            error = interrupt
            if self.box is not None:
                self.box.error = self.box.error or interrupt
        finally:
            self._halt = True
        for shift in self._shifts:  # `tasks` lacks a thread that was starting when the interrupt came
            with shift:
                pass
        for task in tasks:
            task.result()
        rows = self.rows()
        self.program.step_evals = int(rows.nfev[0]) / max(int(rows.nit[0]), 1)
        return error or (self.box.error if self.box is not None else None)

    def _watch(self, tasks: list[concurrent.futures.Future], progress: bool | None) -> None:
        busy = concurrent.futures.wait(tasks, 0 if progress else _QUIET_SECONDS).not_done
        if busy or progress:
            with progress_bar(progress) as show:
                while busy:
                    busy = concurrent.futures.wait(busy, 0.1).not_done
                    show(sum(self._done.copy().values()) / max(self._count, 1))

    def _ranges(self, first: int, end: int) -> Iterator[list[Cursor]]:
        """A range of chunks for each device. Each round shares half of what is left evenly, so threads end together."""
        lanes = self.program.split.num_devices
        while first < end:
            share = -(-(end - first) // (self.threads * lanes))
            last_round = self.threads == 1 or share <= _TRIFLE * self._sliceful
            size = min(share if last_round else -(-share // 2), self.program.slots)
            for _ in range(self.threads):
                edges = [min(first + size * lane, end) for lane in range(lanes + 1)]
                first = edges[-1]
                yield [Cursor(*pair) for pair in itertools.pairwise(edges)]

    def _claim(self) -> list[Cursor]:
        with self._lock:
            return next(self._unclaimed, [])

    def _help(self, worker: int) -> None:
        with self._shifts[worker]:
            self._work(worker)

    def _work(self, worker: int) -> None:
        program, desk, finished = self.program, self.program.desk(), 0
        quota = program.quota if self.box is None else 1
        while not self._halt and (cursors := self._claim()):
            while not self._halt and any(cursor.chunk < cursor.end for cursor in cursors):
                before, started = [cursor._replace(quota=quota, stored=0) for cursor in cursors], time.perf_counter()
                orders = np.array(before, np.int32)
                desk = desk._replace(cursor=orders if len(before) == 1 else jax.device_put(orders, program.split))
                desk = program.call(*self.inputs, desk)
                cursors = [Cursor(*report) for report in np.asarray(desk.cursor).tolist()]
                pace = (quota - min(cursor.quota for cursor in cursors)) / (time.perf_counter() - started)
                quota = program.quota = int(min(max(pace * _SLICE_SECONDS, 1), 64 * quota, 2**30))
                try:
                    partial = self._store(desk.rows, before, cursors)
                except KeyboardInterrupt:  # on the calling thread. No row may stay half written.
                    self._store(desk.rows, before, cursors)
                    raise
                finished += sum(new.chunk - old.chunk for old, new in zip(before, cursors, strict=True))
                self._done[worker] = finished + partial
                if self.box is not None and self.box.error is not None:  # it ended this run, whatever the row says
                    self.rows().status[before[0].chunk - self._first], self._halt = Status.INTERRUPTED, True
        program.idle.append(desk)

    def _store(self, rows: list[Any], before: list[Cursor], after: list[Cursor]) -> float:
        """Copy out the chunks that each device finished or is in. Returns the progress of the latter."""
        width, partial, tables = self.program.width, 0.0, [np.asarray(table) for table in rows]
        for lane, (old, new) in enumerate(zip(before, after, strict=True)):
            first, size = (old.chunk - self._first) * width, new.stored * width
            filled = [table[lane, : new.stored].reshape(size, table.shape[-1]) for table in tables]
            for column, leaf in zip(self._columns, self.program.packing.unpack(filled), strict=True):
                column[first : first + size] = leaf
            if not new.fresh:
                so_far, last = self.rows(), first + size - 1
                partial += max(so_far.nfev[last] / self.limits.max_evals, so_far.nit[last] / self.limits.max_iters)
        return partial
