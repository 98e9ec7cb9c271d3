"""Running sums, products and extremes in one pass. XLA's own take several times as long."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..backend import materialize

OPERATIONS = {"cumsum": lax.add, "cumprod": lax.mul, "cummax": lax.max, "cummin": lax.min}
_LEAST_STEPS = 16
_MOST_IN_FLOAT32 = 1024  # steps. A longer chain of roundings would lose digits that XLA's tree keeps.


def in_one_pass(operation: Callable[..., Array], x: Array, *, axis: int, reverse: bool) -> Array:
    """Each step takes one entry of every row."""
    x, last = materialize(x), x.shape[axis] - 1

    def place(step: Any) -> Any:
        return last - step if reverse else step

    def entries(step: Any) -> Array:
        return lax.dynamic_slice_in_dim(x, place(step), 1, axis, allow_negative_indices=False)

    def noted(step: Any, totals: Array, table: Array) -> tuple[Array, Array]:
        return totals, lax.dynamic_update_slice_in_dim(table, totals, place(step), axis, allow_negative_indices=False)

    def advance(step: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        return noted(step, operation(carry[0], entries(step)), carry[1])

    return lax.fori_loop(np.int32(1), np.int32(last + 1), advance, noted(0, entries(0), jnp.zeros_like(x)))[1]


def pays(equation: Any, calls: Counter[str]) -> bool:
    x = equation.invars[0].aval
    steps, few = x.shape[equation.params["axis"]], sum(calls[name] for name in OPERATIONS) <= 4
    return few and x.size > 0 and steps >= _LEAST_STEPS and (x.dtype != np.float32 or steps <= _MOST_IN_FLOAT32)
