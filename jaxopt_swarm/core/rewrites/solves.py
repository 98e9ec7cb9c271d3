"""Many small linear systems at once, one in each lane of a vector. LAPACK's calls cost more than their arithmetic."""

import math
from collections import Counter
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..arrays import put, take
from ..backend import LANES, materialize
from ..footprint import FACTORIZATIONS

_LARGEST = 16  # the side of a matrix beyond which LAPACK is about as fast


def _into_lanes(matrices: Array) -> Array:
    """From (..., rows, columns) to (rows, columns, lanes). The last matrix fills the last vector."""
    flat = matrices.reshape(-1, *matrices.shape[-2:])
    lanes = np.arange(-(-len(flat) // LANES) * LANES, dtype=np.int32)
    return materialize(jnp.moveaxis(take(materialize(flat), np.minimum(lanes, len(flat) - 1)), 0, -1))


def _out_of_lanes(a: Array, batch: tuple[int, ...]) -> Array:
    return jnp.moveaxis(a[..., : math.prod(batch)], -1, 0).reshape(*batch, *a.shape[:-1])


def _column(a: Array, k: Array) -> Array:
    return lax.dynamic_index_in_dim(a, k, 1, allow_negative_indices=False)


def lu(matrices: Array) -> tuple[Array, Array, Array]:
    """`lax.linalg.lu`: Gaussian elimination with partial pivoting."""
    a, n = _into_lanes(matrices), matrices.shape[-1]
    i, j = np.arange(n, dtype=np.int32)[:, None, None], np.arange(n, dtype=np.int32)[:, None]

    def eliminate(k: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        a, swaps, permutation = carry
        column = _column(a, k)
        size = materialize(jnp.where(i >= k, abs(column.real) + abs(column.imag), -1))  # LAPACK's measure
        p = materialize(jnp.where((size < size.max(0)) | (i < k), n - 1, i).min(0))

        def swapped(rows: Array) -> tuple[Array, Array]:
            chosen, displaced = materialize((jnp.where(i == p, rows, 0).sum(0, dtype=rows.dtype), take(rows, k)))
            return jnp.where(i == k, chosen, jnp.where(i == p, displaced, rows)), chosen

        a, pivot_row = swapped(a)
        pivot = take(pivot_row, k)
        factor = materialize(_column(a, k) / jnp.where(pivot == 0, 1, pivot))
        a = jnp.where((i > k) & (j >= k), jnp.where(j == k, factor, a - factor * pivot_row), a)
        return a, put(swaps, k, p[0]), swapped(permutation)[0]

    unmoved = jnp.broadcast_to(i, (n, 1, a.shape[-1]))
    a, swaps, permutation = lax.fori_loop(np.int32(0), np.int32(n), eliminate, (a, unmoved[:, 0], unmoved))
    batch = matrices.shape[:-2]
    return _out_of_lanes(a, batch), _out_of_lanes(swaps, batch), _out_of_lanes(permutation[:, 0], batch)


def triangular_solve(
    matrices: Array, sides: Array, *, lower: bool, transpose_a: bool, unit_diagonal: bool, **_: Any
) -> Array:
    """`lax.linalg.triangular_solve` from the left."""
    a, n, forward = _into_lanes(matrices), matrices.shape[-1], lower != transpose_a
    a, i = a.swapaxes(0, 1) if transpose_a else a, np.arange(n, dtype=np.int32)[:, None, None]

    def substitute(step: Array, x: Array) -> Array:
        k = step if forward else n - 1 - step
        column = _column(a, k)
        known = materialize(take(x, k) if unit_diagonal else take(x, k) / take(column, k))
        return jnp.where(i > k if forward else i < k, x - column * known, jnp.where(i == k, known, x))

    return _out_of_lanes(lax.fori_loop(np.int32(0), np.int32(n), substitute, _into_lanes(sides)), sides.shape[:-2])


def pays(equation: Any, calls: Counter[str]) -> bool:
    *batch, rows, columns = equation.invars[0].aval.shape
    how = equation.params
    plain = how.get("left_side", True) and not how.get("conjugate_a") and equation.invars[-1].aval.size > 0
    spares_lapack = calls.keys() & FACTORIZATIONS <= {"lu", "triangular_solve"} and calls["lu"] <= 2
    return plain and spares_lapack and rows == columns <= _LARGEST and math.prod(batch) >= LANES / 2
