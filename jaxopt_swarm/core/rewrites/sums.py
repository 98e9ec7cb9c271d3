"""Short sums and products in whole vectors. The terms left over would go one by one, and cost more than the rest."""

import functools
from collections import Counter
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..backend import LANES


def _in_vectors(terms: Array, neutral: int) -> list[Array]:
    """Whole vectors. The last overlaps the one before, and is `neutral` at the terms that they share."""
    last = jnp.where(np.arange(LANES) < -len(terms) % LANES, neutral, terms[-LANES:])
    return [last, *(terms[start : start + LANES] for start in range(0, len(terms) - LANES, LANES))]


def folded_sum(terms: Array, **_: Any) -> Array:
    return functools.reduce(lax.add, _in_vectors(terms, 0)).sum()


def folded_product(terms: Array, **_: Any) -> Array:
    return functools.reduce(lax.mul, _in_vectors(terms, 1)).prod()


def is_short(equation: Any, calls: Counter[str]) -> bool:
    """From four vectors on, LLVM vectorises a remainder itself. Below two, only a sine costs enough to matter."""
    terms, result = equation.invars[0].aval, equation.outvars[0].aval
    least = LANES if calls["sin"] or calls["cos"] else 2 * LANES
    return (terms.ndim, result.ndim) == (1, 0) and least < terms.size < 4 * LANES and terms.size % LANES > 0
