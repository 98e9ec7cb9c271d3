"""What the compiled program does: it works through a range of runs, a bounded slice at a time."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..core.arrays import put, take
from ..core.backend import splitting_the_loop
from ..core.random import nth_key
from . import loop
from .job import Job
from .lockstep import repeated, step_if_running
from .loop import Carry
from .packing import Packing
from .result import Result


class Inputs(NamedTuple):
    job: Job  # swept leaves have a leading axis of settings
    runs: Any  # for each setting
    total: Any
    seed: Any

    def unseeded(self) -> tuple[list[Any], Any]:
        """The leaves that stay from one solve to the next, and their tree."""
        return jax.tree.flatten(self._replace(seed=None))


class Cursor(NamedTuple):
    """Where one device stands. It travels as one array. A chunk is the runs that step together."""

    chunk: Any
    end: Any  # the chunk to stop before
    fresh: Any = 1  # 1 if the chunk has not begun
    quota: Any = 0  # the work left in this slice: evaluations plus steps, of one run of a chunk
    stored: Any = 0  # the chunks that this slice has written rows for


class Desk(NamedTuple):
    """What a device carries through a slice."""

    cursor: Any
    carry: Any
    rows: list[Any]  # packed results, with room for every chunk up to the cursor's end


class Runs:
    """The runs of a batch by their index, with one of them traced, which tells their size before compiling."""

    def __init__(self, inputs: Inputs, swept: tuple[int, ...]) -> None:
        self.inputs, self.swept = inputs, swept
        # `jit` keeps these two traces for the program.
        self._begin = jax.jit(lambda inputs, index: loop.begin(*self._member(inputs, index)), inline=True)
        self._finish = jax.jit(functools.partial(self._apply, loop.finish), inline=True)
        index = jax.ShapeDtypeStruct((), np.int32)
        self.carry: Carry = self._begin.eval_shape(inputs, index)
        self.row: Result = self._finish.eval_shape(inputs, index, self.carry)
        self.packing = Packing(self.row)

    def _member(self, inputs: Inputs, index: Array) -> tuple[Job, Array]:
        """The job and key of one run. Padding repeats the last run."""
        leaves, tree = jax.tree.flatten(inputs.job)
        index = lax.min(index, inputs.total - 1)
        for place in self.swept:
            leaves[place] = take(leaves[place], lax.div(index, inputs.runs))
        job = jax.tree.unflatten(tree, leaves)
        if job.model.function is None:
            job = job.calling(job.model.captured._replace(run=index))
        return job, nth_key(inputs.seed, lax.rem(index, inputs.runs))

    def _apply(self, function: Any, inputs: Inputs, index: Array, carry: Carry) -> Any:
        job, key = self._member(inputs, index)
        return function(job, carry, key)

    def slice(self, width: int, burst: int, inputs: Inputs, desk: Desk) -> Desk:
        """Go on until the cursor's end or quota.

        A chunk has `width` runs, and takes `burst` steps between tests of whether to go on.
        """

        def across(function: Any, *axes: int | None) -> Any:
            return function if width == 1 else jax.vmap(function, axes)

        def next_chunk(desk: Desk) -> Desk:
            # One kernel compiles on one core. Split, a run's start and end compile beside its steps.
            chunk, end = jnp.unstack(splitting_the_loop(desk.cursor[:2]))
            fresh, quota, slot = jnp.unstack(desk.cursor[2:])
            index = chunk if width == 1 else chunk * width + lax.iota(np.int32, width)
            carry = lax.cond(fresh > 0, lambda: across(self._begin, None, 0)(inputs, index), lambda: desk.carry)
            start = carry.tally.nfev + carry.tally.nit

            def each(function: Any, carry: Carry) -> Any:
                return across(functools.partial(self._apply, function), None, 0, 0)(inputs, index, carry)

            def used(carry: Carry) -> Array:
                return (carry.tally.nfev + carry.tally.nit - start).max()

            steps = repeated(burst, functools.partial(each, loop.step if width == burst == 1 else step_if_running))
            carry = lax.while_loop(lambda c: each(loop.running, c).any() & (used(c) < quota), steps, carry)
            done = (~each(loop.running, carry).any()).astype(np.int32)
            results = across(self._finish, None, 0, 0)(inputs, index, carry)
            rows = put(desk.rows, slot, across(self.packing.pack, 0)(results))
            work = used(carry) + fresh * start.max()
            return Desk(jnp.stack(Cursor(chunk + done, end, done, quota - work, slot + 1)), carry, rows)

        def more(desk: Desk) -> Array:
            cursor = Cursor(*jnp.unstack(desk.cursor))
            return (cursor.chunk < cursor.end) & (cursor.quota > 0)

        return lax.while_loop(more, next_chunk, desk)
