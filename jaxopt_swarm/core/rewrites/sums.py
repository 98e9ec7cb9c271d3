"""The small matrix products and the short sums of a user's function, in the forms that a CPU computes fastest.

A product would be a library call, which costs more than its arithmetic and splits the loop into many kernels.
A short sum would take the terms past its last whole vector one by one, which can cost more than all the others.
"""

import functools
import math
from collections import Counter
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..backend import LANES, VECTORISES_MORE, materialize

_MOST_TERMS = 512  # at one point. With more, a library that takes the whole population at once wins.
_UNROLLED_TERMS = 20  # LLVM unrolls a sum this short, and vectorises across its neighbours


def product(a: Array, b: Array, *, dimension_numbers: Any, **_: Any) -> Array:
    """`lax.dot_general`."""

    def arranged(x: Array, summed: tuple[int, ...], shared: tuple[int, ...]) -> Array:
        free = [axis for axis in range(x.ndim) if axis not in (*summed, *shared)]
        return materialize(lax.collapse(x.transpose(*summed, *shared, *free), 0, len(summed)))

    (a_summed, b_summed), (a_shared, b_shared) = dimension_numbers
    a, b, common = arranged(a, a_summed, a_shared), arranged(b, b_summed, b_shared), 1 + len(a_shared)
    terms = lax.expand_dims(a, range(a.ndim, a.ndim + b.ndim - common)) * lax.expand_dims(b, range(common, a.ndim))
    return terms.sum(0) if len(terms) <= _UNROLLED_TERMS else jnp.moveaxis(terms, 0, -1).sum(-1)


def is_small_product(equation: Any, _: Counter[str]) -> bool:
    a, b, result = (atom.aval for atom in (*equation.invars, *equation.outvars))
    terms = result.size * math.prod(a.shape[axis] for axis in equation.params["dimension_numbers"][0][0])
    return a.dtype == b.dtype == result.dtype and (terms <= _MOST_TERMS or result.size == 1)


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
    least = LANES if (calls["sin"] or calls["cos"]) and VECTORISES_MORE else 2 * LANES
    return (terms.ndim, result.ndim) == (1, 0) and least < terms.size < 4 * LANES and terms.size % LANES > 0
