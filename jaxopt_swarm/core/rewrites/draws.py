"""The random numbers of a noisy objective."""

import itertools
import math
from collections import Counter
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core.primitives import random_bits_p, random_gamma_p

from ..backend import LANES, materialize
from ..random import as_threefry
from ..splitmix import abstract_key
from ..trigonometry import horner
from . import rows

# Wichura's algorithm AS 241 (Applied Statistics, 1988) for the normal quantile: a ratio of two polynomials, whose
# coefficients stand here from the highest power down. The columns are the centre, the tail and the far tail.
_NUMERATOR = (
    (2509.0809287301227, 0.0007745450142783414, 2.0103343992922881e-07),
    (33430.57558358813, 0.022723844989269184, 2.7115555687434876e-05),
    (67265.7709270087, 0.2417807251774506, 0.0012426609473880784),
    (45921.95393154987, 1.2704582524523684, 0.026532189526576124),
    (13731.69376550946, 3.6478483247632045, 0.29656057182850487),
    (1971.5909503065513, 5.769497221460691, 1.7848265399172913),
    (133.14166789178438, 4.630337846156546, 5.463784911164114),
    (3.3871328727963665, 1.4234371107496835, 6.657904643501103),
)
_DENOMINATOR = (
    (5226.495278852854, 1.0507500716444169e-09, 2.0442631033899397e-15),
    (28729.085735721943, 0.0005475938084995345, 1.421511758316446e-07),
    (39307.89580009271, 0.015198666563616457, 1.8463183175100548e-05),
    (21213.794301586597, 0.14810397642748008, 0.0007868691311456133),
    (5394.196021424751, 0.6897673349851, 0.014875361290850615),
    (687.1870074920579, 1.6763848301838038, 0.1369298809227358),
    (42.31333070160091, 2.053191626637759, 0.599832206555888),
    (1.0, 1.0, 1.0),
)


def inverse_erf(x: Array) -> Array:
    """In float64, within a relative 2e-15. JAX makes normal variates with it."""
    depth = materialize(jnp.sqrt(-jnp.log((1 - abs(x)) / 2)))  # in one kernel, each entry would be too long a chain
    central, near = abs(x) <= 0.85, depth <= 5

    def of_region(centre: Any, tail: Any, far: Any) -> Array:
        return jnp.where(central, centre, jnp.where(near, tail, far))

    t = of_region(0.180625 - x * x / 4, depth - 1.6, depth - 5)
    top, bottom = (horner(itertools.starmap(of_region, table), t) for table in (_NUMERATOR, _DENOMINATOR))
    factor = jnp.where(central, x / 2, lax.sign(x)) / math.sqrt(2)
    return jnp.where(abs(x) == 1, lax.sign(x) * np.inf, factor * top / bottom)


def inverse_erf_pays(equation: Any, calls: Counter[str]) -> bool:
    return bool(LANES <= equation.outvars[0].aval.size <= 2**19 and calls["erf_inv"] <= 6)  # within the cache


def has_our_key(equation: Any, _: Counter[str]) -> bool:
    return bool(equation.invars[0].aval.dtype == abstract_key().dtype)


def flat_bits(key: Array, *, shape: tuple[int, ...], **params: Any) -> list[Array]:
    """Short rows would be drawn entry by entry. Our generator counts through them, so these are the same bits."""
    (line,) = random_bits_p.bind(key, shape=(math.prod(shape),), **params)
    return [materialize(line).reshape(*key.shape, *shape)]


def flat_bits_pay(equation: Any, calls: Counter[str]) -> bool:
    plain = has_our_key(equation, calls) and len(equation.outvars) == 1 and "order" not in equation.params
    return plain and rows.are_short(equation.outvars[0].aval) and calls["random_bits"] <= 6


def gamma_side_by_side(key: Array, *shapes: Array, **params: Any) -> Array:
    """From any generator but its own, JAX draws gamma variates one after another."""
    return random_gamma_p.bind(as_threefry(key), *shapes, **params)
