"""Dense linear algebra for the small matrices inside a compiled loop."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .arrays import put, take

_LIBRARY_SIZE = 20  # from here on LAPACK is worth a call, which splits the loop into many kernels


def cholesky(matrix: Array) -> Array:
    """The lower factor. If the matrix is not positive definite, the diagonal holds a NaN or a zero."""
    size = len(matrix)
    if size >= _LIBRARY_SIZE:
        return lax.linalg.cholesky(matrix, symmetrize_input=False)
    index = lax.iota(np.int32, size)

    def column(j: Array, upper: Array) -> Array:
        rest = take(matrix, j) - (lax.dynamic_index_in_dim(upper, j, 1) * upper).sum(0)
        pivot = take(rest, j)
        scale = jnp.where(pivot > 0, lax.rsqrt(jnp.where(pivot > 0, pivot, 1)), 0)
        return put(upper, j, jnp.where(index >= j, rest * scale, 0))

    return lax.fori_loop(np.int32(0), np.int32(size), column, jnp.zeros_like(matrix)).T
