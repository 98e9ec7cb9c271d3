"""The point of a box nearest to a given one, under a few linear constraints.

`qp.project` takes a pivot for each active bound, so its time grows with the cube of the number of variables.
Here bounds are a clip, and Newton's method works on the multipliers of the other rows alone.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .arrays import clip, put, take
from .backend import materialize, scalar_loop
from .linalg import dot
from .qp import row_scales

_BISECTIONS = 24
_REACH = 2.0**32  # a step is between 1 / this and this times Newton's


def _solve(matrix: Array, side: Array) -> Array:
    """Gauss-Jordan elimination. A positive definite matrix needs no pivoting."""

    def eliminate(j: Array, table: Array) -> Array:
        column = materialize(lax.dynamic_index_in_dim(table, j, 1, allow_negative_indices=False))
        row = materialize(take(table, j) / take(column, j))
        return put(table - column * row, j, row)

    return lax.fori_loop(np.int32(0), np.int32(len(side)), eliminate, jnp.column_stack([matrix, side]))[:, -1]


def project_in_box(
    start: Array, rows: Array, limits: Array, low: Array, high: Array, guess: Array
) -> tuple[Array, Array]:
    """Minimise |y - start|^2 / 2 subject to rows @ y <= limits, low <= y <= high. Returns y and the multipliers.

    The rows hold to a few digits, for a box of about unit size. If they cannot, they are missed by least squares.
    A `guess` of the multipliers, such as those of a similar problem, saves steps.
    """
    dtype, count = start.dtype, len(rows)
    if not count:
        return clip(start, low, high), limits
    give = max(64 * float(np.finfo(dtype).eps), 1e-6)  # by how much a row yields to a multiplier of 1
    lengths, scale = row_scales(rows)
    rows, limits = materialize((rows * scale[:, None], limits * scale))

    def moved(multipliers: Array) -> Array:
        return materialize(start - dot(multipliers, rows))

    def softness(multipliers: Array) -> Array:
        """A row's excess for each unit of multiplier. A satisfied row takes a tiny negative one, so none is bounded."""
        return jnp.where(multipliers < 0, 1 / give, give).astype(dtype)

    def yielded(multipliers: Array) -> Array:
        return multipliers * softness(multipliers)

    def residual(multipliers: Array) -> Array:
        return dot(rows, clip(moved(multipliers), low, high)) - limits - yielded(multipliers)

    def newton(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        multipliers, missed, steps = carry
        y = moved(multipliers)
        curvature = dot(rows * ((y > low) & (y < high)), rows.T)
        direction = materialize(_solve(curvature + jnp.diag(softness(multipliers)), missed))
        drift, offset = dot(direction, rows), dot(direction, limits)

        def bisect(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:  # the dual is concave along a line
            t = materialize(jnp.sqrt(ends[0] * ends[1]))
            along = (drift * clip(y - t * drift, low, high)).sum()
            rising = along - (direction * yielded(multipliers + t * direction)).sum() > offset
            return jnp.where(rising, t, ends[0]), jnp.where(rising, ends[1], t)

        _, length = scalar_loop(_BISECTIONS, bisect, (dtype.type(1 / _REACH), dtype.type(_REACH)))
        multipliers = materialize(multipliers + length * direction)
        return multipliers, residual(multipliers), steps + 1

    def unsettled(carry: tuple[Array, Array, Array]) -> Array:
        return (abs(carry[1]).max() > give**0.5) & (carry[2] < 20 + 8 * count)

    first = materialize(guess * lengths)
    first = jnp.where(first > 0, first, give * jnp.minimum(residual(first), 0))
    multipliers, _, _ = lax.while_loop(unsettled, newton, (first, residual(first), jnp.int32(0)))
    return clip(moved(multipliers), low, high), jnp.maximum(multipliers, 0) * scale
