"""Many runs, spread over cores, devices and processes."""

import contextlib
import copy
import time
from typing import Any

import jax
import numpy as np

from ..core import checks
from ..core.blackbox import BlackBox
from ..core.random import seed_words
from .job import Job
from .meshes import meshes, own_layout
from .program import cores, plan
from .result import Result, Status
from .seats import SEATS, seats
from .slices import Inputs
from .workers import Work


def _placed(leaf: Any, sharding: Any) -> Any:
    """A large array on the devices. A small NumPy one travels with a few calls for less than `device_put` takes."""
    return jax.device_put(leaf, sharding) if isinstance(leaf, jax.Array) or leaf.size > 4096 else leaf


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
        self.model, job, devices = job.model, job.for_device(), jax.local_devices()
        inputs = Inputs(job, np.int32(runs), np.int32(self.total), seed_words(0))
        self.box, self.limits, self._plan = box, job.limits, plan(inputs, swept)
        width = None if batch_size is None else checks.whole("batch_size", batch_size)
        self.threads = max(1, cores() // len(devices)) if devices[0].platform == "cpu" else 1
        if box is not None:  # the user's function is called on the host, and never on padding
            self.threads = min(box.function.workers, self.total, SEATS)  # runs that wait keep all workers busy
            with seats(self.threads) as device:
                devices, width = [device], 1
        width = width or self._plan.default_width(self.total, devices)
        self._plan.check_memory(self.total, width, min(self.threads, self.total), devices[0])
        self._inputs = inputs
        try:
            self._load(width, devices)
        except Exception as error:
            if meshes(inputs.unseeded()[0]):
                error.add_note("The problem holds arrays that lie on a mesh of devices. Give it NumPy copies of them.")
            raise
        self.compile_time = time.perf_counter() - started

    def _load(self, width: int, devices: list[Any]) -> None:
        self.program, self._solves = self._plan.program(width, devices), 0
        self._arguments = [_placed(leaf, self.program.everywhere) for leaf in self._inputs.unseeded()[0]]

    def for_one_solve(self) -> Batch:
        """A black box remembers its failure and its outputs, so each solve gets one of its own."""
        if self.box is None:
            return self
        batch, job = copy.copy(self), self._inputs.job
        batch.box = self.box.fresh()
        batch._inputs = self._inputs._replace(job=job.calling(batch.box.address))
        return batch

    def _work(self, seed: int, progress: bool | None) -> tuple[BaseException | None, Result]:
        self._solves += 1
        if self._solves == 2:  # more are likely, so placing the small arrays pays too
            self._arguments = jax.device_put(self._arguments, self.program.everywhere)
        work = Work(self.program, (self._arguments, seed_words(seed)), self.total, self.limits, self.box, self.threads)
        return work.run(progress), work.rows()

    @own_layout()
    def solve(self, seed: int, progress: bool | None) -> tuple[Result, BaseException | None]:
        """The rows of all runs; or, with what ended the work early, of those that had begun, numbered in `info`."""
        if self.box is None:
            error, rows = self._work(seed, progress)
        else:
            with seats(self.threads) as device, contextlib.closing(self.box):
                self._load(1, [device])
                error, rows = self._work(seed, progress)
        if jax.process_count() > 1:
            from jax.experimental.multihost_utils import process_allgather

            if not process_allgather(np.array(error is not None)).any():
                rows = process_allgather(rows, tiled=True)
            elif error is None:
                error = RuntimeError("Another process failed or was interrupted. Its own output has the cause.")
        if error is None and len(rows.fun) > self.total:
            rows = jax.tree.map(lambda leaf: leaf[: self.total], rows)
        if error is not None:  # the rows are this process's share, in which threads and devices leave gaps
            run = rows.info["run"] = jax.process_index() * len(rows.fun) + np.arange(len(rows.fun))
            rows = jax.tree.map(lambda leaf: leaf[(rows.nfev > 0) & (run < self.total)], rows)
            rows.status[rows.status == Status.RUNNING] = Status.INTERRUPTED
        return rows, error
