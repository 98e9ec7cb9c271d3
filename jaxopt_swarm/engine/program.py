"""The compiled program behind `minimize`: it works through a range of runs, a bounded slice at a time."""

import dataclasses
import functools
import math
import os
import threading
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..core.arrays import put, take
from ..core.random import nth_key
from . import loop
from .job import Job
from .result import Result
from .xla import CACHED_PROGRAMS, FUSES_LOOPS, compile_lowered, runs_alone

_WORKING_COPIES = 8  # a step holds about this many arrays of the state's size
_BUFFER_BYTES = 2**18
_MOST_SLOTS = 512


class Inputs(NamedTuple):
    job: Job  # swept leaves have a leading axis of settings
    seed: Any
    runs: Any  # for each setting
    total: Any


class Cursor(NamedTuple):
    """Where one device stands. A chunk is `width` runs that step together."""

    chunk: Any
    fresh: Any  # the chunk has not begun
    carry: Any
    rows: Any  # the results of the chunks that the last call worked on


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def nbytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _device_memory(device: Any) -> int:
    return (device.memory_stats() or {}).get("bytes_limit") or psutil.virtual_memory().total


def _member(swept: tuple[int, ...], inputs: Inputs, index: Array) -> tuple[Job, Array]:
    """The job and key of one run. Padding repeats the last run."""
    leaves, tree = jax.tree.flatten(inputs.job)
    index = jnp.minimum(index, inputs.total - 1)
    for place in swept:
        leaves[place] = take(leaves[place], lax.div(index, inputs.runs))
    return jax.tree.unflatten(tree, leaves), nth_key(inputs.seed, lax.rem(index, inputs.runs))


class Plan:
    """One run of a job, traced: enough to know its size before anything is compiled."""

    def __init__(self, tree: Any, leaves: tuple[Any, ...], swept: tuple[int, ...]) -> None:
        self.inputs, self.swept = tree.unflatten(leaves), swept
        self.begin = jax.jit(lambda inputs, index: loop.begin(*_member(swept, inputs, index)), inline=True)
        self.finish = jax.jit(functools.partial(self._apply, loop.finish), inline=True)
        index = jax.ShapeDtypeStruct((), np.int32)
        self.carry = self.begin.eval_shape(self.inputs, index)
        self.row: Result = self.finish.eval_shape(self.inputs, index, self.carry)
        self.programs: dict[Any, Program] = {}
        self._compiling = threading.Lock()

    def _apply(self, function: Any, inputs: Inputs, index: Array, carry: loop.Carry) -> Any:
        job, key = _member(self.swept, inputs, index)
        return function(job, carry, key)

    def default_width(self, total: int, devices: list[Any]) -> int:
        """On a CPU one run at a time: it stays in cache, takes only its own branches, and stops when done."""
        if devices[0].platform == "cpu":
            # Where every operation is a kernel of its own, member-by-member steps must share its launch.
            shared = self.inputs.job.algorithm.in_turns and not FUSES_LOOPS and nbytes(self.carry) < 2**15
            return 13 if shared and total >= 13 else 1
        room = _device_memory(devices[0]) // (4 * _WORKING_COPIES * nbytes(self.carry))
        wanted = -(-total // len(devices))
        return max(1, min(1 << (wanted - 1).bit_length(), 1 << max(room, 1).bit_length() - 1, 2**18))

    def check_memory(self, total: int, width: int, threads: int, device: Any) -> None:
        results, state = total * nbytes(self.row), threads * width * _WORKING_COPIES * nbytes(self.carry)
        if results > psutil.virtual_memory().total * 0.8:
            raise ValueError(
                f"The results of {total:,} runs need {results / 1e9:,.1f} GB, too much for this machine's memory. "
                "Lower runs or history, or split the work by seed."
            )
        if state > _device_memory(device):
            raise ValueError(
                f"The search needs about {state / 1e9:,.1f} GB, too much for the device's memory. "
                "Lower the population, batch_size or the number of variables."
            )

    def function(self, width: int, slots: int) -> Any:
        """(inputs, cursor, end, quota) -> cursor: go on until chunk `end` or `quota` evaluations."""

        def work(carry: loop.Carry) -> Array:
            return carry.tally.nfev + carry.tally.nit

        def advance(inputs: Inputs, index: Array, carry: loop.Carry, quota: Array) -> tuple[Any, ...]:
            job, key = _member(self.swept, inputs, index)
            start = work(carry)
            carry = lax.while_loop(
                lambda c: loop.running(job, c, key) & (work(c) - start < quota), lambda c: loop.step(job, c, key), carry
            )
            return (carry, self.finish(inputs, index, carry), work(carry) - start, ~loop.running(job, carry, key))

        def across(function: Any, *axes: int | None) -> Any:
            return function if width == 1 else jax.vmap(function, axes)

        def slice_of_work(inputs: Inputs, cursor: Cursor, end: Array, quota: Array) -> Cursor:
            def next_chunk(state: Any) -> Any:
                (chunk, fresh, carry, rows), quota = state
                index = chunk if width == 1 else chunk * width + lax.iota(np.int32, width)
                carry = lax.cond(fresh, lambda: across(self.begin, None, 0)(inputs, index), lambda: carry)
                carry, row, used, done = across(advance, None, 0, 0, None)(inputs, index, carry, quota)
                rows = put(rows, chunk - cursor.chunk, row)
                return Cursor(chunk + done.all(), done.all(), carry, rows), quota - used.max() - 1

            end = jnp.minimum(end, cursor.chunk + slots)
            return lax.while_loop(lambda s: (s[0].chunk < end) & (s[1] > 0), next_chunk, (cursor, quota))[0]

        return slice_of_work

    def program(self, width: int, devices: list[Any]) -> "Program":
        key = width, tuple(devices)
        with self._compiling:
            if key not in self.programs:
                self.programs[key] = self._compile(width, devices)
        return self.programs[key]

    def blank(self, width: int, slots: int, devices: int) -> Cursor:
        """A cursor before its first chunk, with a leading axis of devices."""

        def zeros(leaf: Any, *slots: int) -> Any:
            xp = jnp if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else np
            return xp.zeros((devices, *slots, *(width,) * (width > 1), *leaf.shape), leaf.dtype)

        rows = jax.tree.map(lambda leaf: zeros(leaf, slots), self.row)
        return Cursor(np.zeros(devices, np.int32), np.ones(devices, bool), jax.tree.map(zeros, self.carry), rows)

    def _compile(self, width: int, devices: list[Any]) -> "Program":
        slots = int(np.clip(_BUFFER_BYTES // (width * nbytes(self.row)), 1, _MOST_SLOTS))
        function = self.function(width, slots)

        def on_device(inputs: Inputs, cursor: Cursor, end: Array, quota: Array) -> Any:
            cursor, end = jax.tree.map(lambda leaf: lax.squeeze(leaf, [0]), (cursor, end))
            return jax.tree.map(lambda leaf: lax.expand_dims(leaf, [0]), function(inputs, cursor, end, quota))

        mesh, split, whole = Mesh(np.array(devices), ("runs",)), PartitionSpec("runs"), PartitionSpec()
        specs = whole, split, split, whole
        shardings = [NamedSharding(mesh, spec) for spec in specs]
        if len(devices) > 1:
            on_device = jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
        blank = self.blank(width, slots, len(devices))
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), blank)
        jitted = jax.jit(on_device, in_shardings=tuple(shardings), out_shardings=shardings[1])
        lowered = jitted.lower(self.inputs, shapes, shapes.chunk, np.int32(0))
        compiled = compile_lowered(lowered, devices[0].platform, self.inputs.job.model.dim)
        if nbytes(blank) < 4 * _BUFFER_BYTES:  # a larger one stays untouched zero pages while it is cached
            blank = jax.device_put(blank, shardings[1])
        return Program(compiled, blank, shardings[0], shardings[1], width, slots, runs_alone(lowered))


@dataclasses.dataclass
class Program:
    call: Any
    blank: Cursor
    everywhere: Any  # the sharding of the inputs
    split: Any  # that of the cursor
    width: int
    slots: int  # the most chunks that one call can finish
    alone: bool  # only one thread may call it
    quota: int = 256  # evaluations in a slice; learnt from the clock, and without effect on results


@functools.lru_cache(CACHED_PROGRAMS)
def _plan(tree: Any, leaves: tuple[Any, ...], swept: tuple[int, ...], x64: bool) -> Plan:
    return Plan(tree, leaves, swept)


def plan(inputs: Inputs, swept: tuple[int, ...] = ()) -> Plan:
    leaves, tree = jax.tree.flatten(inputs)
    types = (jax.typeof(leaf) for leaf in leaves)
    shapes = tuple(jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in types)
    return _plan(tree, shapes, swept, jax.enable_x64.value)
