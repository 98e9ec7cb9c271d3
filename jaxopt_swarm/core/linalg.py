"""Dense linear algebra for the small matrices inside a compiled loop.

On a CPU a library call costs more than their arithmetic, and splits the loop into many kernels.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .arrays import put, take
from .backend import LANES, by_device, filled, materialize, only_if

LIBRARY_SIZE = 64  # the side from which a library wins
_matmul = functools.partial(jnp.matmul, precision="highest")


def _sum_of_rows(terms: Array) -> Array:
    """Under a caller's `jit`, XLA hands a plain sum to a library, which takes three times as long.

    Rounding to the precision that the terms have anyway changes nothing, but makes it another kind of sum.
    """
    if not jnp.issubdtype(terms.dtype, jnp.floating):
        return terms.sum(-2)
    zero, bits = terms.dtype.type(0), jnp.finfo(terms.dtype)
    return lax.reduce(terms, zero, lambda a, b: lax.reduce_precision(a + b, bits.nexp, bits.nmant), [terms.ndim - 2])


def _blocked_product(a: Array, b: Array) -> Array:
    """LLVM unrolls a sum of a few terms and vectorises along the rows of `b`. A long sum stays scalar."""
    (size, columns), rows = b.shape, a.shape[:-1]
    blocks = (size - 1) // LANES
    head, b = blocks * LANES, filled(b) if rows and columns > LANES else b
    total = _sum_of_rows(a[..., head:, None] * b[head:])
    if blocks:
        terms = a[..., :head].reshape(*rows, blocks, LANES, 1) * b[:head].reshape(blocks, LANES, b.shape[1])
        total = materialize(total) + _sum_of_rows(materialize(_sum_of_rows(terms)))
    return materialize(total)[..., :columns]


def dot(a: Array, b: Array) -> Array:
    """`a @ b` for vectors and matrices, at full precision on every device."""
    a, b = materialize((a, b))
    if a.ndim == b.ndim == 2 and a.size * b.shape[1] >= LIBRARY_SIZE**3:  # with a vector it is mostly far slower
        return _matmul(a, b)
    if b.ndim == 1:
        return materialize((a * b).sum(-1))
    if len(b) <= LANES:
        return materialize((a[..., None] * b).sum(-2))
    return by_device(_blocked_product, _matmul, a, b)


def _cholesky_by_columns(matrix: Array) -> Array:
    size, matrix = len(matrix), filled(matrix) if len(matrix) > LANES else matrix
    index = lax.iota(np.int32, matrix.shape[1])

    def column(j: Array, upper: Array) -> Array:
        above = lax.dynamic_index_in_dim(upper, j, 1, False, allow_negative_indices=False)
        rest = materialize(take(matrix, j) - _blocked_product(above, upper))
        pivot = take(rest, j)
        scale = materialize(jnp.where(pivot > 0, 1 / jnp.sqrt(jnp.where(pivot > 0, pivot, 1)), 0))
        return put(upper, j, jnp.where(index >= j, rest * scale, 0))

    return lax.fori_loop(np.int32(0), np.int32(size), column, jnp.zeros_like(matrix))[:, :size]


def cholesky(matrix: Array) -> Array:
    """The upper factor. If the matrix is not positive definite, the diagonal holds a NaN or a zero."""

    def library(matrix: Array) -> Array:
        # The library works by columns. Without the first `.T` and the `triu`, XLA would store the matrix and the factor
        # that way too, and transpose each twice in every step.
        return jnp.triu(materialize(lax.linalg.cholesky(matrix.T, symmetrize_input=False).T))

    return by_device(_cholesky_by_columns, library, matrix) if len(matrix) < LIBRARY_SIZE else library(matrix)


def solve_definite(matrix: Array, side: Array) -> Array:
    """For a matrix that needs no pivoting: a definite one, or one with definite blocks of opposite signs."""
    if len(matrix) >= LIBRARY_SIZE:
        return jnp.linalg.solve(matrix, side)

    def eliminate(j: Array, table: Array) -> Array:  # Gauss-Jordan
        column = materialize(lax.dynamic_index_in_dim(table, j, 1, allow_negative_indices=False))
        row = materialize(take(table, j) / take(column, j))
        return put(table - column * row, j, row)

    def next_column(j: Array, table: Array) -> Array:
        return only_if(take(coupled, j), functools.partial(eliminate, j), table)

    coupled = materialize((matrix != 0).sum(1) + (side != 0) > 1)  # any other unknown is 0
    table = filled(jnp.column_stack([matrix, side]))
    return lax.fori_loop(np.int32(0), np.int32(len(side)), next_column, table)[:, len(side)]
