"""Short sorts by comparing all pairs. XLA's own sort calls a function for each comparison."""

from collections import Counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..arrays import ALL_PAIRS_LIMIT, order, take

_MOST_PAIRS = 2**23  # under a caller's `jit`, XLA may store them all


def sort(*operands: Array, dimension: int, **_: Any) -> list[Array]:
    def row(*rows: Array) -> tuple[Array, ...]:
        # As in `lax.sort`, a NaN of either sign comes last.
        return take(rows, order((jnp.where(jnp.isnan(rows[0]), np.nan, rows[0]),)))

    rows = [jnp.moveaxis(operand, dimension, -1) for operand in operands]
    done = jax.vmap(row)(*(a.reshape(-1, a.shape[-1]) for a in rows))
    return [jnp.moveaxis(a.reshape(rows[0].shape), -1, dimension) for a in done]


def pays(equation: Any, calls: Counter[str]) -> bool:
    key = equation.invars[0].aval
    length = key.shape[equation.params["dimension"]]
    few = equation.params["num_keys"] == 1 and calls["sort"] <= 4
    return few and length <= ALL_PAIRS_LIMIT and 0 < key.size * length <= _MOST_PAIRS
