"""The point of a box nearest to a given one, under a few linear constraints.

`qp.project` takes a pivot for each active bound, so its time grows with the cube of the number of variables.
Here bounds are a clip, and Newton's method works on the multipliers of the other rows alone.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .arrays import clip
from .backend import materialize, scalar_loop
from .linalg import dot, solve_definite
from .qp import row_scales

_BISECTIONS = 24
_REACH = 2.0**48  # a step is between 1 / this and this times Newton's


class Dual(NamedTuple):
    """Of: minimise |y - start|^2 / 2 for low <= y <= high and lower <= rows @ y - softness * multipliers <= upper.

    A row's multiplier is positive at its upper limit and negative at its lower one.
    """

    start: Array
    low: Array
    high: Array
    rows: Array  # of length 1
    lower: Array
    upper: Array
    softness: Array

    def moved(self, multipliers: Array) -> Array:
        return materialize(self.start - dot(multipliers, self.rows))

    def point(self, multipliers: Array) -> Array:
        return clip(self.moved(multipliers), self.low, self.high)

    def binding(self, multipliers: Array) -> Array:
        """The rows held at a limit. An equality always is, and has no kink."""
        return (multipliers != 0) | (self.lower == self.upper)

    def free_rows(self, multipliers: Array, active: Array) -> Array:
        """The `active` rows, without the variables that rest on a bound."""
        y = self.moved(multipliers)
        return materialize(jnp.where(active[:, None] & (y > self.low) & (y < self.high), self.rows, 0))

    def aims(self, multipliers: Array, idle: Any = 0) -> Array:
        """The value that each row should have: `idle` where its multiplier is 0."""
        limit = jnp.where(multipliers > 0, self.upper, jnp.where(multipliers < 0, self.lower, idle))
        return limit + self.softness * multipliers

    def value(self, multipliers: Array) -> Array:
        y, aims = self.point(multipliers), self.aims(multipliers)
        return dot(y, y / 2 - self.moved(multipliers)) - dot(multipliers, aims - self.softness * multipliers / 2)

    def slope(self, multipliers: Array) -> Array:
        values = dot(self.rows, self.point(multipliers))
        return materialize(values - self.aims(multipliers, clip(values, self.lower, self.upper)))

    def curvature(self, free_rows: Array) -> Array:
        return dot(free_rows, free_rows.T) + jnp.diag(self.softness)

    def along(self, multipliers: Array, direction: Array) -> Array:
        """The highest point of a line. The dual is concave, with a kink wherever a multiplier passes 0."""
        y, drift = self.moved(multipliers), dot(direction, self.rows)

        def bisect(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            t = materialize(jnp.sqrt(ends[0] * ends[1]))
            gain = (drift * clip(y - t * drift, self.low, self.high)).sum()
            rising = gain > (direction * self.aims(multipliers + t * direction)).sum()
            return jnp.where(rising, t, ends[0]), jnp.where(rising, ends[1], t)

        short, long = scalar_loop(_BISECTIONS, bisect, (y.dtype.type(1 / _REACH), y.dtype.type(_REACH)))
        before, after = (multipliers + t * direction for t in (jnp.where(short > 1 / _REACH, short, 0), long))
        at_kink = (before != 0) & (jnp.sign(before) != jnp.sign(after))
        return materialize(jnp.where(at_kink, 0, multipliers + jnp.clip(1, short, long) * direction))

    def solve(self, guess: Array, tolerance: Any) -> Array:
        """The multipliers at which no row is missed by more than `tolerance`."""

        def newton(carry: Any) -> Any:
            multipliers, slope, barred, steps = carry
            active = materialize(self.binding(multipliers) | ((slope != 0) & ~barred))
            curvature = self.curvature(self.free_rows(multipliers, active))
            direction = materialize(solve_definite(curvature, jnp.where(active, slope, 0)))
            wrong = active & ~self.binding(multipliers) & (jnp.sign(direction) == -jnp.sign(slope))
            after = self.along(multipliers, materialize(jnp.where(wrong, 0, direction)))
            # A row that spoils or stops a step stays out until one succeeds, or the steps could shrink to nothing.
            blocking = wrong | ((multipliers != 0) & (after == 0))
            return after, self.slope(after), (barred | blocking) & blocking.any(), steps + 1

        def unsettled(carry: Any) -> Array:
            return (abs(carry[1]).max() > tolerance) & (carry[3] < 20 + 8 * len(guess))

        first = guess, self.slope(guess), jnp.zeros(len(guess), bool), jnp.int32(0)
        return lax.while_loop(unsettled, newton, first)[0]


def project_in_box(
    start: Array, rows: Array, limits: Array, low: Array, high: Array, guess: Array
) -> tuple[Array, Array]:
    """Minimise |y - start|^2 / 2 subject to rows @ y <= limits, low <= y <= high. Returns y and the multipliers.

    The rows hold to a few digits, for a box of about unit size. If they cannot, they are missed by least squares.
    A `guess` of the multipliers, such as those of a similar problem, saves steps.
    """
    if not len(rows):
        return clip(start, low, high), limits
    give = max(64 * float(np.finfo(start.dtype).eps), 1e-6)
    lengths, scale = row_scales(rows)
    rows, limits = materialize((rows * scale[:, None], limits * scale))
    dual = Dual(start, low, high, rows, jnp.full_like(limits, -np.inf), limits, jnp.full_like(limits, give))
    multipliers = dual.solve(materialize(guess * lengths), give**0.5)
    return dual.point(multipliers), multipliers * scale
