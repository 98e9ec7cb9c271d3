"""Runs that step together until the last one ends."""

from collections.abc import Callable

from jax import Array, lax

from ..core.arrays import choose
from ..core.branches import in_any_run
from . import loop
from .job import Job
from .loop import Carry

BURST = 8  # a GPU's steps between two tests of whether to go on. At each test it waits for the host.


def step_if_running(job: Job, carry: Carry, key: Array) -> Carry:
    """An ended run keeps what its result is made of. Keeping its whole state would double a step's traffic."""
    after = loop.step(job, carry, key)
    ended = carry if job.algorithm.info(carry.state) else carry._replace(state=after.state)
    return choose(loop.running(job, carry, key), after, ended)


def repeated(count: int, step: Callable[[Carry], Carry]) -> Callable[[Carry], Carry]:
    return step if count == 1 else lambda carry: lax.fori_loop(0, count, lambda _, carry: step(carry), carry)


def to_the_end(job: Job, carry: Carry, key: Array) -> Carry:
    """For a GPU. With a condition for each run, the caller's `vmap` would keep the whole state of the ended ones."""
    burst = repeated(BURST, lambda carry: step_if_running(job, carry, key))
    return lax.while_loop(lambda carry: in_any_run(loop.running(job, carry, key)), burst, carry)
