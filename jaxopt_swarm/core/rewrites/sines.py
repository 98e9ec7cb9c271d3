"""`sin` and `cos` in float64, faster than XLA's own. The error is below two units in the last place plus 1e-35 |x|."""

import math
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..backend import LANES, filled, materialize
from ..trigonometry import horner

_REACH = 2.0**40  # up to here the quarter turns fit two numbers of 20 bits, whose products with 33 bits are exact
_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755")
_HIGH = Fraction(round(_HALF_PI * 2**32), 2**32)
_MIDDLE = Fraction(round((_HALF_PI - _HIGH) * 2**65), 2**65)
_PARTS = float(_HIGH), float(_MIDDLE), float(_HALF_PI - _HIGH - _MIDDLE)


def _reduced(x: Array) -> tuple[Array, Array]:
    """Cody and Waite's reduction: x = n pi/2 + r, with |r| up to pi/4."""
    high, middle, low = _PARTS
    n = jnp.round(x * (2 / math.pi))
    many = jnp.round(x * (2 / math.pi / 2**20)) * 2**20
    few = n - many
    exact = x - many * high - few * high - many * middle
    rounded = exact - few * middle
    return n, rounded + ((exact - rounded) - few * middle - n * low)  # with what that rounding lost


def series(x: Array, quarters: int) -> Array:
    """sin(x + quarters pi/2) within reach: Taylor's series of sin r in even quadrants, and of cos r in odd ones."""
    n, r = _reduced(x)
    quadrant = lax.bitcast_convert_type(n + (1.5 * 2**52 + quarters), np.int64)  # in the sum's last bits
    even, square = quadrant & 1 == 0, r * r
    coefficients = [
        jnp.where(even, (-1) ** k / math.factorial(2 * k + 1), (-1) ** k / math.factorial(2 * k))
        for k in range(8, 0, -1)
    ]
    total = horner(coefficients, square)
    first = jnp.where(even, r, 1)
    value = first + first * square * total
    value = jnp.where(quadrant & 2 == 0, value, -value)
    return value if quarters else jnp.where(x == 0, x, value)  # sin(-0.0) is -0.0


def beyond_reach(angles: Array) -> Array:
    return (abs(angles) > _REACH).astype(np.int32).max() > 0


def _sine(x: Array, quarters: int, by_xla: Callable[[Array], Array]) -> Array:
    """All angles take one branch, and go flat to fill the vectors."""
    flat = materialize(x).ravel()
    flat = filled(flat) if x.size < 16 * LANES else flat  # the copy costs a longer one more than its remainder
    return lax.cond(beyond_reach(flat), by_xla, lambda flat: series(flat, quarters), flat)[: x.size].reshape(x.shape)


def sin(x: Array, **_: Any) -> Array:
    return _sine(x, 0, lax.sin)


def cos(x: Array, **_: Any) -> Array:
    return _sine(x, 1, lax.cos)


def are_many(angles: int, uses: int) -> bool:
    return angles > LANES and (uses <= 4 or angles >= 2 * LANES * uses)


def pays(equation: Any, calls: Counter[str]) -> bool:
    angles = equation.invars[0].aval
    return angles.dtype == np.float64 and are_many(angles.size, calls["sin"] + calls["cos"])  # float32 is fast as it is
