"""Sorts and selections of floats. XLA's own call a function for each comparison."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arrays import ALL_PAIRS_LIMIT, argbest, as_integers, order, take
from ..backend import materialize

_MOST_PAIRS = 2**23  # under a caller's `jit`, XLA may store them all
_MOST_ROUNDS = 32  # of a selection, each of which reads all entries


def _nan_last(key: Array) -> Array:
    """As in `lax.sort`, a NaN of either sign comes last."""
    return jnp.where(jnp.isnan(key), np.nan, key)


def _mirrored(bits: Array) -> Array:
    """A float's bits as an integer in IEEE's total order, and back."""
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _in_total_order(x: Array) -> Array:
    return _mirrored(x.view(f"int{8 * x.dtype.itemsize}"))


def _by_rows(function: Any, axis: int, *operands: Array) -> list[Array]:
    rows = [jnp.moveaxis(operand, axis, -1) for operand in operands]
    done = jax.vmap(function)(*(a.reshape(-1, a.shape[-1]) for a in rows))
    return [jnp.moveaxis(a.reshape(*rows[0].shape[:-1], -1), -1, axis) for a in done]


def by_pairs(*operands: Array, dimension: int, **_: Any) -> list[Array]:
    return _by_rows(lambda *rows: take(rows, order((_nan_last(rows[0]),))), dimension, *operands)


def is_short(equation: Any, calls: Counter[str]) -> bool:
    key = equation.invars[0].aval
    length = key.shape[equation.params["dimension"]]
    few = has_one_key(equation, calls) and calls["sort"] <= 4
    return few and length <= ALL_PAIRS_LIMIT and 0 < key.size * length <= _MOST_PAIRS


def by_integers(key: Array, *others: Array, dimension: int, **_: Any) -> Sequence[Array]:
    """In the sorted key, -0.0 comes before 0.0. For the other operands the two are tied, as in `lax.sort`."""
    key = _nan_last(key)
    ascending = _mirrored(lax.sort(_in_total_order(key), dimension)).view(key.dtype)  # dropped where only they are read
    return ascending, *(lax.sort((as_integers(key), other), dimension)[1] for other in others)


def has_one_key(equation: Any, _: Counter[str]) -> bool:
    return bool(equation.params["num_keys"] == 1)


def top_k(x: Array, *, k: int, axis: int, **_: Any) -> list[Array]:
    def row(x: Array) -> tuple[Array, Array]:
        def pick(left: Array, _: None) -> tuple[Array, Array]:
            i = materialize(argbest((left,)))
            return jnp.where(lax.iota(np.int32, len(x)) == i, np.iinfo(left.dtype).max, left), i

        # The clip leaves the largest integer, which only a NaN could be, for the entries that are taken.
        indices = lax.scan(pick, jnp.minimum(~_in_total_order(x), 2**63 - 2), length=k)[1]
        return take(x, indices), indices

    return _by_rows(row, axis, x)


def takes_few(equation: Any, _: Counter[str]) -> bool:
    return equation.params["k"] <= _MOST_ROUNDS and equation.outvars[0].aval.size > 0
