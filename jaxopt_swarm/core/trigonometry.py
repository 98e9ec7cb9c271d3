"""Sine and cosine of whole turns. On a CPU XLA's own are slower."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
from jax import Array

from .backend import materialize

# Taylor's series of sin(2 pi r) / r in r^2. For |r| <= 1/4 the first term left out is below 2e-18.
_SERIES = [(-1) ** k * (2 * math.pi) ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11)]


def horner(coefficients: Iterable[Any], t: Array) -> Array:
    """The polynomial with these coefficients, from the highest power down."""
    return functools.reduce(lambda total, coefficient: total * t + coefficient, coefficients)


def sin_quarter(r: Array) -> Array:
    """sin(2 pi r) within a quarter turn of 0."""
    series = _SERIES if r.dtype.itemsize == 8 else _SERIES[:7]
    return r * horner(reversed(series), r * r)


def _fraction(turns: Array) -> Array:
    return turns - jnp.round(turns)


def sin_turns(turns: Array) -> Array:
    """sin(2 pi turns), within a few units in the last place."""
    r = _fraction(turns)
    return materialize(sin_quarter(jnp.where(r > 0.25, 0.5 - r, jnp.where(r < -0.25, -0.5 - r, r))))


def cos_turns(turns: Array) -> Array:
    """cos(2 pi turns), within 1e-15, and exactly 1 at whole turns."""
    return materialize(1 - 2 * sin_quarter(_fraction(turns) / 2) ** 2)
