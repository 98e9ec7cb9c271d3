"""Selection and clustering in padded arrays whose filled part changes size."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .arrays import Keys, argbest, choose, order, precedes, put, take
from .backend import by_device, materialize

_SELECTION_LIMIT = 256  # each of the chosen can cost a pass over all entries, so for more a sort is safer
_LLOYD_LIMIT = 100


def compact(mask: Array, size: int) -> Array:
    """The indices where `mask` holds, padded to `size` with `len(mask)`."""
    ones, unfilled = materialize(mask.astype(np.int32)), jnp.full(size + 1, len(mask), np.int32)

    def append(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        listed, end = carry  # the next index overwrites an unwanted one, and any past `size` land on the spare place
        return put(listed, end, i.astype(np.int32)), end + take(ones, i)

    def one_by_one() -> Array:
        listed, end = lax.fori_loop(0, len(mask), append, (unfilled, np.int32(0)))
        return put(listed, end, jnp.int32(len(mask)))

    def at_once() -> Array:
        return unfilled.at[jnp.where(mask, lax.cumsum(ones) - 1, size)].set(lax.iota(np.int32, len(mask)))

    return materialize(by_device(one_by_one, at_once)[:size])


def best_few(keys: Keys, count: int, wanted: Any = True) -> Array:
    """The indices of the `count` lowest entries, in no order; of tied ones the first. Any, unless `wanted`."""
    keys = materialize(lax.stop_gradient(keys))

    def selected() -> Array:  # unless wanted, too few are found, and `compact` pads with an index past the end
        return jnp.minimum(compact(_quickselect(keys, count, wanted), count), len(keys[0]) - 1)

    def ordered() -> Array:
        return order(keys)[:count]

    return ordered() if count > _SELECTION_LIMIT else by_device(selected, ordered)


def _quickselect(keys: Keys, count: int, wanted: Any) -> Array:
    """Which entries are the `count` lowest. No entry moves: each between the two nearest pivots is the next one."""
    keys = *keys, lax.iota(keys[0].dtype, len(keys[0]))

    def searching(carry: Any) -> Array:
        i, _, _, found = carry
        return wanted & ~found & (i < len(keys[0]))

    def narrow(carry: Any) -> Any:
        i, below, above, _ = carry
        pivot = take(keys, i)

        def tried() -> Any:
            place = (~precedes(pivot, keys)).sum(dtype=int)
            return *choose(place <= count, (pivot, above), (below, pivot)), place == count

        return i + 1, *lax.cond(precedes(below, pivot) & precedes(pivot, above), tried, lambda: carry[1:])

    ends = (tuple(np.array(end, key.dtype) for key in keys) for end in (-np.inf, np.inf))
    start: Any = np.int32(0), *ends, False
    return ~precedes(lax.while_loop(searching, narrow, start)[1], keys)


def group_means(x: Array, group: Array, groups: int, empty: Any) -> Array:
    """The mean row of each group; `empty` for one without members."""
    member = (group == np.arange(groups, dtype=np.int32)[:, None])[:, None, :]
    sizes = member.sum(-1, dtype=x.dtype)
    return jnp.where(sizes > 0, jnp.where(member, x.T, 0).sum(-1) / jnp.maximum(sizes, 1), empty)


def spread_seeds(x: Array, alive: Array, uniforms: Array) -> Array:
    """k-means++: a centre for each row of `uniforms`, drawn by squared distance from the earlier ones."""

    def pick(weights: Array, turn: tuple[Array, Array]) -> tuple[Array, Array]:
        waits, first = turn
        centre = take(x, argbest((jnp.where(weights > 0, waits / weights, np.inf),)))
        distance = jnp.where(alive, ((x - centre) ** 2).sum(1), 0)
        return jnp.where(first, distance, jnp.minimum(weights, distance)), centre

    x, waits = materialize((lax.stop_gradient(x), -jnp.log(uniforms.astype(np.float32)).astype(x.dtype)))
    return lax.scan(pick, alive.astype(x.dtype), (waits, jnp.arange(len(waits)) == 0))[1]


def kmeans(x: Array, alive: Array, centres: Array) -> Array:
    """Lloyd's algorithm: the group of each row, -1 for the padding."""
    x, centres = materialize(lax.stop_gradient((x, centres)))

    def refine(carry: Any) -> Any:
        centres, group, _, rounds = carry
        distance = materialize(((x - centres[:, None]) ** 2).sum(-1))
        nearest = materialize(jnp.where(alive, lax.argmin(distance, 0, np.int32), -1))
        return group_means(x, nearest, len(centres), centres), nearest, (nearest != group).any(), rounds + 1

    start = centres, jnp.full(len(x), -1, np.int32), jnp.asarray(True), np.int32(0)
    return lax.while_loop(lambda carry: carry[2] & (carry[3] < _LLOYD_LIMIT), refine, start)[1]
