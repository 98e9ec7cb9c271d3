"""Selection on arrays and pytrees, in the forms that XLA compiles well.

Sorts, scatters and library calls keep XLA's CPU backend from turning a whole loop into one kernel,
so small populations are ranked and reordered without them.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .backend import LANES, by_device, filled, materialize

Keys = tuple[Array, ...]  # compared lexicographically, lowest first; never NaN

ALL_PAIRS_LIMIT = 256  # above this many values a sort is faster


def choose[T](mask: Any, new: T, old: T) -> T:
    """`where` over pytrees, with the mask along the leading axes."""

    def where(a: Array, b: Array) -> Array:
        if a is b:
            return a
        extra = max(jnp.ndim(a), jnp.ndim(b)) - jnp.ndim(mask)
        return jnp.where(lax.expand_dims(mask, range(-extra, 0)) if jnp.ndim(mask) else mask, a, b)

    return jax.tree.map(where, new, old)


def choose_rows(mask: Array, new: Array, old: Array) -> Array:
    """`choose` for points. Rows of one or two vectors go flat, or LLVM would copy them entry by entry."""
    if new.shape != old.shape or new.shape not in ((mask.size, LANES), (mask.size, 2 * LANES)):
        return choose(mask, new, old)
    flat = jnp.where(jnp.repeat(materialize(mask), new.shape[1]), new.ravel(), old.ravel())
    return materialize(flat).reshape(new.shape)


def clip(x: Array, low: Any, high: Any) -> Array:
    """NaN goes to `low`. Each comparison is then one machine instruction, which `jnp.clip`'s are not."""
    x = jnp.where(x > low, x, low)
    return jnp.where(x < high, x, high)


def in_units(a: Any, unit: Array) -> Array:
    """`a / unit`, and 0 where the unit is 0, as for a variable that is fixed or held."""
    return materialize(jnp.where(unit > 0, a / unit, 0))


def take[T](tree: T, index: Any) -> T:
    """Rows of every leaf. The indices must be in range and not negative."""

    def rows(a: Array) -> Array:
        if jnp.ndim(index) == 0:
            return lax.dynamic_index_in_dim(a, index, keepdims=False, allow_negative_indices=False)
        axes = lax.GatherDimensionNumbers(tuple(range(index.ndim, index.ndim + a.ndim - 1)), (0,), (0,))
        return lax.gather(a, index[..., None], axes, (1, *a.shape[1:]), mode="promise_in_bounds")

    return jax.tree.map(rows, tree)


def put[T](tree: T, index: Any, row: T) -> T:
    """Every leaf with one row replaced."""
    return jax.tree.map(
        lambda a, new: lax.dynamic_update_index_in_dim(a, new, index, 0, allow_negative_indices=False), tree, row
    )


def join[T](*trees: T) -> T:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *trees)


def running_count(mask: Array) -> Array:
    """How many entries hold, up to and including each."""
    ones = materialize(mask.astype(np.int32))
    return by_device(
        lambda: lax.scan(lambda n, one: (n + one, n + one), jnp.int32(0), ones)[1], lambda: lax.cumsum(ones)
    )


def count_below(rows: np.ndarray, x: Array) -> Array:
    """For each entry of a point, how many numbers in its ascending row are lower, as a float."""
    if rows.shape[1] <= ALL_PAIRS_LIMIT:
        return (x[..., None] > rows).sum(-1, dtype=x.dtype)
    return jax.vmap(jnp.searchsorted, (0, -1), -1)(rows, x).astype(x.dtype)


def precedes(a: Keys, b: Keys) -> Array:
    """Whether `a` is strictly before `b`."""
    before = a[-1] < b[-1]
    for left, right in zip(a[-2::-1], b[-2::-1], strict=True):
        before = (left < right) | ((left == right) & before)
    return before


def as_integers(key: Array) -> Array:
    """Integers in the same order. Unlike floats, they get a vectorised minimum and a sort with inlined comparisons."""
    if not jnp.issubdtype(key.dtype, jnp.floating):
        return key
    bits = lax.bitcast_convert_type(key, np.dtype(f"int{8 * key.dtype.itemsize}"))
    return lax.select(bits < 0, np.iinfo(bits.dtype).min - bits, bits)


def argbest(keys: Keys) -> Array:
    """The index of the lowest entry; the first, if several tie."""
    first, *later = map(as_integers, lax.stop_gradient(keys))
    tied = first == first.min()
    for key in later:
        tied &= key == jnp.where(tied, key, np.iinfo(key.dtype).max).min()
    return jnp.where(tied, lax.iota(np.int32, len(tied)), len(tied) - 1).min()


def rank(keys: Keys) -> Array:
    """Each entry's place, 0 for the lowest. Ties keep their order."""
    size = len(keys[0])
    if size > ALL_PAIRS_LIMIT:
        return _inverse(order(keys))
    keys = materialize(tuple(map(as_integers, lax.stop_gradient(keys))))
    keys = tuple(filled(key, np.iinfo(key.dtype).max) for key in keys)
    index = lax.iota(keys[0].dtype, len(keys[0]))
    before = index < index[:size, None]
    for key in reversed(keys):  # a tie goes to the later keys' verdict, like a borrow in a subtraction
        before = key < key[:size, None] + before
    return materialize(before.sum(1, dtype=index.dtype)).astype(np.int32)


def order(keys: Keys) -> Array:
    """The indices from the lowest entry to the highest. Ties keep their order."""
    size = len(keys[0])
    if size <= ALL_PAIRS_LIMIT:
        return _inverse(rank(keys))
    index = lax.iota(np.int32, size)
    for key in reversed(lax.stop_gradient(keys)):  # only a sort by one integer key is fast
        index = lax.sort((take(as_integers(key), index), index))[1]
    return index


def holder(places: Array, place: Any) -> Array:
    """The index of the entry that has `place` in a ranking."""
    return jnp.where(places == place, lax.iota(np.int32, len(places)), 0).sum(-1, dtype=np.int32)


def _inverse(permutation: Array) -> Array:
    index = lax.iota(np.int32, len(permutation))
    if len(permutation) > ALL_PAIRS_LIMIT:
        return index.at[permutation].set(index, unique_indices=True)
    return materialize(holder(filled(permutation, -1), index[:, None]))


def largest_finite(*values: np.ndarray) -> float:
    return max(float(np.max(abs(part), initial=0, where=np.isfinite(part))) for part in values)
