"""A quadratic program in a box, with a few rows, whose Hessian is the identity plus a few outer products.

Each product with a plus sign is one more soft row of `box_qp.Dual`. Those with a minus sign make that dual a saddle:
its maximum over the other multipliers is convex in theirs, and an outer Newton's method minimises it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .arrays import choose, clip
from .backend import materialize
from .box_qp import Dual
from .linalg import dot, solve_definite
from .qp import row_scales

_ROUNDS = 8  # most programs take two, and any round's point is feasible


class Hessian(NamedTuple):
    """I + plus' plus - minus' minus, which must be positive definite."""

    plus: Array
    minus: Array

    def times(self, y: Array) -> Array:
        return y + dot(dot(self.plus, y), self.plus) - dot(dot(self.minus, y), self.minus)


class Solution(NamedTuple):
    point: Array
    multipliers: Array  # positive at a row's upper limit, negative at its lower one
    missed: Array  # by how much each row is out of its limits, beyond rounding
    shift: Callable[[Array], Array]  # the cheapest move that changes the value of each active row by a given amount


def _saddle(dual: Dual, hessian: Hessian, guess: Array, noise: Array) -> Array:
    """The multipliers of `dual`, whose last rows are the Hessian's."""
    concave, eps = len(guess) - len(hessian.minus), np.finfo(guess.dtype).eps
    inner = Dual(dual.start, dual.low, dual.high, *(by_row[:concave] for by_row in dual[3:]))

    def newton(carry: Any) -> Any:
        trial, best, lowest, _, rounds = carry
        tolerance = eps**0.5 * abs(dual.point(trial)).max() + noise + 16 * eps * abs(trial).max()
        tilted = inner._replace(start=dual.start - dot(trial[concave:], dual.rows[concave:]))
        trial = jnp.concatenate([tilted.solve(trial[:concave], tolerance), trial[concave:]])
        y, value, active = dual.point(trial), dual.value(trial), dual.binding(trial)
        slope = jnp.where(active, dual.slope(trial), 0)
        direction = solve_definite(dual.curvature(dual.free_rows(trial, active)), slope)
        better = (rounds == 0) | (value < lowest)
        settled = better & (-dot(direction, slope) <= 1e-4 * dot(y, hessian.times(y)))
        following = jnp.where(better, trial + direction, (trial + best) / 2)
        following = jnp.where(dual.lower > -np.inf, following, jnp.maximum(following, 0))
        return following, *choose(better, (trial, value), (best, lowest)), settled, rounds + 1

    first = guess, guess, noise, jnp.asarray(False), jnp.int32(0)
    return lax.while_loop(lambda carry: ~carry[3] & (carry[4] < _ROUNDS), newton, first)[1]


def minimize(
    gradient: Array, hessian: Hessian, rows: Array, limits: tuple[Array, Array], box: tuple[Array, Array], guess: Array
) -> Solution:
    """Of gradient . y + y . hessian y / 2, with y in `box` and rows @ y between `limits`. A lower one may be -inf.

    Rows that cannot hold are missed by least squares. `guess` has the multipliers of a similar program.
    """
    count, eps = len(rows), np.finfo(gradient.dtype).eps
    stacked = materialize(jnp.concatenate([rows, *hessian]))
    lengths, scale = row_scales(stacked)
    scale, real, guess = jnp.where(lengths > 0, scale, 1), lengths[:count] > 0, guess * lengths[:count]

    def padded(by_row: Array) -> Array:
        return jnp.pad(by_row, (0, len(stacked) - count))

    # A row yields only to the change of its multiplier from the guess, so a sequence of programs ends exact.
    give = float(eps) ** 0.6
    lower, upper = (padded(jnp.where(real, limit * scale[:count] - give * guess, 0)) for limit in limits)
    signs = np.repeat(np.array([1, -1], gradient.dtype), len(hessian.plus))
    softness = jnp.concatenate([jnp.full_like(guess, give), signs * scale[count:] ** 2])
    dual = Dual(*materialize((-gradient, *box, stacked * scale[:, None], lower, upper, softness)))
    noise = 16 * eps * jnp.sqrt(dot(gradient, gradient))
    found = _saddle(dual, hessian, padded(guess), noise)
    multipliers, free = found[:count] * scale[:count], dual.free_rows(found, dual.binding(found))
    curvature = materialize(dual.curvature(free))

    def shift(change: Array) -> Array:
        return dot(solve_definite(curvature, padded(jnp.where(multipliers != 0, change * scale[:count], 0))), free)

    y = dual.point(found)
    y = clip(y + shift(jnp.where(multipliers < 0, *limits) - dot(rows, y)), *box)
    values, blur = dot(rows, y), (eps**0.4 * abs(y).max() + noise) * lengths[:count]
    return Solution(y, multipliers, jnp.maximum(abs(values - clip(values, *limits)) - blur, 0), shift)
