"""A costly function takes a population in blocks, which keeps its arrays small and leaves out the padding."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .arrays import choose, running_count, take
from .backend import LANES, materialize, splitting_the_loop
from .footprint import Footprint
from .groups import compact

_CACHE_ENTRIES = 2**21  # an array of a CPU's batch that has more is slow
_MOST_ENTRIES = 2**25  # in an array of a block
_SPREAD_WORK = 2**19  # of a block that is worth several cores


def block_size(cost: Footprint, points: int, padded: bool) -> int | None:
    """None where all points should go at once. It does not depend on the cores, so neither do the bits."""
    on_cpu, fitting = jax.default_backend() == "cpu", max(_MOST_ENTRIES // max(cost.largest, 1), 1)
    too_large = points * cost.largest > (_CACHE_ENTRIES if on_cpu else _MOST_ENTRIES)
    if not cost.work or not (too_large or (padded and on_cpu)):
        return None
    size = min(fitting, LANES if too_large else 2 * LANES) if on_cpu else fitting
    # Every block repeats the shared work, which must cost less than blocks gain.
    size = max(size, (4 if too_large else 32) * cost.shared // cost.work)
    if points < 2 * size:
        return None
    size = size if padded else math.ceil(points / (points // size))  # the last block should be nearly full
    return size + size % 2 if size > 1 else 1  # XLA does not spread a small odd number of points over cores


def in_blocks[T](function: Callable[..., T], rows: Any, cost: Footprint, wanted: Array, skip: T | None) -> T:
    """`function(*rows)`. Given `skip`, a value for one row, the rows that are not `wanted` may get that instead."""
    count = len(wanted)
    if not (size := block_size(cost, count, skip is not None)):
        return function(*rows)
    slots = math.ceil(count / size) * size

    def block(listed: Array) -> T:
        listed = jnp.minimum(listed, count - 1)
        # XLA spreads a kernel over cores only if it is neither the whole loop nor fused with the write of its results.
        listed = splitting_the_loop(listed) if size * cost.work > _SPREAD_WORK else listed
        return materialize(function(*materialize(take(rows, listed))))

    def blank(length: int) -> T:
        return jax.tree.map(lambda leaf: lax.broadcast(leaf, (length,)), skip)

    def if_any(listed: Array) -> T:
        return lax.cond(listed[0] < count, block, lambda _: blank(size), listed)

    listed = lax.iota(np.int32, slots) if skip is None else compact(wanted, slots)
    table = lax.map(block if skip is None else if_any, listed.reshape(-1, size))
    table = jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[:count], table)
    if skip is None:
        return table
    return choose(wanted, take(table, jnp.maximum(running_count(wanted) - 1, 0)), blank(count))
