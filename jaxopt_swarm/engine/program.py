"""The compiled program behind `minimize`: its layout on the devices, and the cache of programs."""

import collections
import dataclasses
import functools
import math
import os
import threading
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding, make_single_device_sharding

from ..core import rewrites
from ..core.blocks import block_size
from ..core.context import Limits
from ..core.tracing import CACHED_PROGRAMS
from .lockstep import BURST
from .packing import Packing
from .slices import Cursor, Desk, Inputs, Runs
from .xla import compiler_options

_WORKING_COPIES = 8  # a step holds about this many arrays of the state's size
_BUFFER_BYTES = 2**16
_IDLE_BYTES = 2**21  # of the desks that a cached program keeps
_CHUNK_BYTES = 2**29  # of state; a GPU's pass over this much far outlasts a step's launches
_BRIEF_STEP_BYTES = 2**25  # a GPU passes over this much state in about the time of a few kernel launches


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def nbytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


@functools.cache
def _memory(device: Any = None) -> int:
    """Of a device, or of the host."""
    return (device and device.memory_stats() or {}).get("bytes_limit") or psutil.virtual_memory().total


@dataclasses.dataclass
class Program:
    # (inputs, seed, desk) -> desk, with a leading axis of devices on the desk. The inputs and the carry are lists
    # of their leaves, which JAX walks without calling back into Python. It writes into the desk, and so uses it up.
    call: Any
    new_desk: Callable[[], Desk]
    idle: collections.deque[Desk]  # left by earlier work. A run's start overwrites all that it reads.
    packing: Packing  # of one run's result
    everywhere: Sharding  # of the inputs
    split: Sharding  # of the desk
    width: int
    slots: int  # the most chunks that one call can finish
    quota: int = 256  # the work in a slice; learnt from the clock, and without effect on results
    step_evals: float = 0  # the evaluations of a step, on average; learnt likewise, from the last run

    def runs_in_a_slice(self, limits: Limits) -> float:
        """About how many, one after another, if each goes on until a limit."""
        evals, steps = float(limits.max_evals), float(limits.max_iters)
        if self.step_evals:
            evals, steps = min(evals, steps * self.step_evals), min(steps, evals / self.step_evals)
        return self.quota / (evals + steps)

    def desk(self) -> Desk:
        try:
            return self.idle.pop()
        except IndexError:
            return self.new_desk()


class Plan:
    """The programs for one shape of job, by their width and devices."""

    def __init__(self, inputs: Inputs, swept: tuple[int, ...]) -> None:
        self.runs = Runs(inputs, swept)
        self._state_bytes, self._row_bytes = nbytes(self.runs.carry), nbytes(self.runs.row)
        function = inputs.job.model.function
        self._library = function is not None and function.on_cpu and function.versions.gains_from_library
        self._programs: dict[Any, Program] = {}
        self._compiling = threading.Lock()

    def _function_bytes(self) -> int:
        """Of the largest array that one run's population makes inside the problem's functions."""
        job = self.runs.inputs.job
        assert job.model.function is not None
        cost, points = job.model.function.versions.footprint, job.algorithm.first_evaluations
        return max((block_size(cost, points, False) or points) * cost.largest * job.model.dtype.itemsize, 1)

    def default_width(self, total: int, devices: list[Any]) -> int:
        """On a CPU one run at a time: it stays in cache, takes only its own branches, and stops when done."""
        if devices[0].platform == "cpu":
            return 1
        most = max(min(_memory(devices[0]) // (4 * _WORKING_COPIES), _CHUNK_BYTES) // self._state_bytes, 1)
        most = min(most, max(_memory(devices[0]) // (4 * _WORKING_COPIES * self._function_bytes()), 1))
        lanes = len(devices) * jax.process_count()
        chunks = lanes * -(-total // (lanes * most))
        width = -(-total // chunks)
        # Rounded up, so that similar jobs share a program: by under a sixteenth, or more where the state is small.
        unit = 1 << max(width.bit_length() - 5, 0)
        doubled = 1 << (width - 1).bit_length()
        return doubled if doubled * self._state_bytes < _BRIEF_STEP_BYTES // 8 else unit * -(-width // unit)

    def check_memory(self, total: int, width: int, threads: int, device: Any) -> None:
        results, state = total * self._row_bytes, threads * width * _WORKING_COPIES * self._state_bytes
        if results > _memory() * 0.8:
            raise ValueError(
                f"The results of {total:,} runs need {results / 1e9:,.1f} GB, too much for this machine's memory. "
                "Lower runs or history, or split the work by seed."
            )
        if state > _memory(device):
            raise ValueError(
                f"The search needs about {state / 1e9:,.1f} GB, too much for the device's memory. "
                "Lower the population, batch_size or the number of variables."
            )

    def program(self, width: int, devices: list[Any]) -> Program:
        key = width, tuple(devices)
        with self._compiling:
            if key not in self._programs:
                self._programs[key] = self._compile(width, devices)
        return self._programs[key]

    def _slots(self, width: int) -> int:
        """A buffer as large as the state costs little and saves calls."""
        room = min(max(self._state_bytes, _BUFFER_BYTES), 16 * _BUFFER_BYTES)
        return max(room // (width * self._row_bytes), 1)

    def _desk(self, width: int, devices: int) -> Desk:
        def stacked(tree: Any, *axes: int) -> Any:
            axes = (devices, *axes) if width == 1 else (devices, *axes, width)
            return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(axes + leaf.shape, leaf.dtype), tree)

        cursor = jax.ShapeDtypeStruct((devices, len(Cursor._fields)), np.int32)
        rows = stacked(self.runs.packing.vectors, self._slots(width))
        return Desk(cursor, stacked(jax.tree.leaves(self.runs.carry)), rows)

    def lower(self, width: int, devices: list[Any]) -> Any:
        # A GPU waits for the host at each test of a loop's condition, so brief steps go in bursts.
        brief = devices[0].platform != "cpu" and width * self._state_bytes < _BRIEF_STEP_BYTES
        inputs, tree = self.runs.inputs.unseeded()

        def on_device(inputs: list[Any], seed: Any, desk: Desk) -> Any:
            desk = jax.tree.map(lambda a: lax.squeeze(a, [0]), desk)
            desk = desk._replace(carry=jax.tree.unflatten(jax.tree.structure(self.runs.carry), desk.carry))
            desk = self.runs.slice(width, BURST if brief else 1, tree.unflatten(inputs)._replace(seed=seed), desk)
            return jax.tree.map(lambda a: lax.expand_dims(a, [0]), desk._replace(carry=jax.tree.leaves(desk.carry)))

        if self._library:
            on_device = rewrites.in_forms(on_device, rewrites.WITHOUT_OPTIONS, collections.Counter())
        whole, split = _shardings(devices)
        if len(devices) > 1:
            specs = whole.spec, whole.spec, split.spec
            on_device = jax.shard_map(on_device, mesh=split.mesh, in_specs=specs, out_specs=split.spec, check_vma=False)
        jitted = jax.jit(on_device, in_shardings=(whole, whole, split), out_shardings=split, donate_argnums=2)
        return jitted.lower(inputs, self.runs.inputs.seed, self._desk(width, len(devices)))

    def _compile(self, width: int, devices: list[Any]) -> Program:
        compiled = self.lower(width, devices).compile(compiler_options(devices[0].platform, self._library))
        desk, (whole, split) = self._desk(width, len(devices)), _shardings(devices)
        new_desk = _zeros_maker(desk, split, on_host=devices[0].platform == "cpu")
        idle, slots = collections.deque[Desk](maxlen=_IDLE_BYTES // nbytes(desk)), self._slots(width)
        return Program(compiled, new_desk, idle, self.runs.packing, whole, split, width, slots)


def _zeros_maker(shapes: Any, sharding: Any, on_host: bool) -> Callable[[], Any]:
    """A CPU is spared compiling this. A GPU is spared a transfer of the whole state."""

    def zeros(leaf: Any) -> Any:
        plain = on_host and not jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        return (np if plain else jnp).zeros(leaf.shape, leaf.dtype)

    def make() -> Any:
        return jax.tree.map(zeros, shapes)

    if not on_host:
        return jax.jit(make, out_shardings=sharding)
    return make if sharding.num_devices == 1 else lambda: jax.device_put(make(), sharding)


def _shardings(devices: list[Any]) -> tuple[Any, Any]:
    if len(devices) == 1:  # its arrays are cheaper to make than a mesh's
        return (only := make_single_device_sharding(devices[0])), only
    mesh = Mesh(np.array(devices), ("runs",))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("runs"))


@functools.lru_cache(CACHED_PROGRAMS)
def _plan(tree: Any, types: tuple[Any, ...], swept: tuple[int, ...], x64: bool) -> Plan:
    return Plan(tree.unflatten(jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in types), swept)


def plan(inputs: Inputs, swept: tuple[int, ...] = ()) -> Plan:
    leaves, tree = jax.tree.flatten(inputs)
    return _plan(tree, tuple(map(jax.typeof, leaves)), swept, jax.enable_x64.value)
