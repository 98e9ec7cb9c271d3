"""Functions that XLA computes entry by entry, in terms of those that it computes in vectors."""

from collections import Counter
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core

from ..backend import LANES, materialize
from . import sines


def fills_a_vector(equation: Any, _: Counter[str]) -> bool:
    return bool(equation.outvars[0].aval.size >= LANES)


def asin(x: Array) -> Array:
    return 2 * lax.atan(x / (1 + jnp.sqrt((1 - x) * (1 + x))))


def acos(x: Array) -> Array:
    return 2 * lax.atan(jnp.sqrt((1 - x) / (1 + x)))


def atan2(y: Array, x: Array) -> Array:
    angle = lax.atan(jnp.where(abs(y) == abs(x), jnp.sign(abs(y)), abs(y / x)))  # also for 0 / 0 and inf / inf
    return jnp.copysign(jnp.where(jnp.signbit(x), np.pi - angle, angle), y)


def complex_exp(z: Array, **_: Any) -> Array:
    modulus, angle = (part.ravel() for part in materialize((jnp.exp(z.real), z.imag)))

    def polar(cos: Array, sin: Array) -> Array:
        return lax.complex(modulus * cos, jnp.where(angle == 0, angle, modulus * sin))

    def by_xla() -> Array:
        return polar(lax.cos(angle), lax.sin(angle))

    def by_series() -> Array:
        return polar(sines.series(angle, 1), sines.series(angle, 0))

    flat = lax.cond(sines.beyond_reach(angle), by_xla, by_series) if angle.dtype == np.float64 else by_xla()
    return materialize(flat).reshape(z.shape)


def complex_exp_pays(equation: Any, calls: Counter[str]) -> bool:
    return sines.are_many(equation.invars[0].aval.size, calls["exp"])


def half_power(x: Array, exponent: Array) -> Array:
    """`x ** exponent` by a square root, which keeps an exact power exact. XLA drops the cases of other exponents."""
    x = jnp.where(x == -np.inf, np.inf, x)
    power = abs(jnp.sqrt(x) * jnp.select([abs(exponent) == 1.5, abs(exponent) == 2.5], [x, x * x], 1))
    return jnp.where(exponent > 0, power, 1 / power)


def is_half_power(equation: Any, _: Counter[str]) -> bool:
    exponent = equation.invars[1]
    return isinstance(exponent, core.Literal) and not np.ndim(exponent.val) and abs(exponent.val) in (0.5, 1.5, 2.5)
