"""Matrix products without a call to a library, which costs more than their arithmetic and splits the loop's kernel."""

import math
from collections import Counter
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from ..backend import materialize
from ..linalg import LIBRARY_SIZE, dot

_MOST_TERMS = 512  # at one point. With more, one product for the whole batch wins.
_UNROLLED_TERMS = 20  # LLVM unrolls a sum this short, and vectorises across its neighbours
_MOST_ENTRIES = 100**2  # of a factor. A larger one leaves the cache, which a library handles better.


def _by_terms(x: Array, summed: tuple[int, ...], shared: tuple[int, ...]) -> Array:
    """A factor with its summed axes as the first one, then the shared axes, then its own."""
    free = [axis for axis in range(x.ndim) if axis not in (*summed, *shared)]
    return lax.collapse(x.transpose(*summed, *shared, *free), 0, len(summed))


def _terms(equation: Any) -> int:
    summed = equation.params["dimension_numbers"][0][0]
    return equation.outvars[0].aval.size * math.prod(equation.invars[0].aval.shape[axis] for axis in summed)


def _has_one_dtype(equation: Any) -> bool:
    return len({atom.aval.dtype for atom in (*equation.invars, *equation.outvars)}) == 1


def as_sums(a: Array, b: Array, *, dimension_numbers: Any, **_: Any) -> Array:
    """`lax.dot_general` at one point."""
    a, b = map(materialize, map(_by_terms, (a, b), *dimension_numbers, strict=True))
    common = 1 + len(dimension_numbers[1][0])
    terms = lax.expand_dims(a, range(a.ndim, a.ndim + b.ndim - common)) * lax.expand_dims(b, range(common, a.ndim))
    return terms.sum(0) if len(terms) <= _UNROLLED_TERMS else jnp.moveaxis(terms, 0, -1).sum(-1)


def sums_pay(equation: Any, _: Counter[str]) -> bool:
    """The library takes a stack of matrices one by one. XLA makes sums of a stack of inner products itself."""
    stack = math.prod(equation.invars[0].aval.shape[axis] for axis in equation.params["dimension_numbers"][1][0])
    entries = equation.outvars[0].aval.size
    most = _MOST_TERMS * (stack if entries > stack else 1)
    return _has_one_dtype(equation) and (_terms(equation) <= most or entries == 1)


def as_table(a: Array, b: Array, *, dimension_numbers: Any, **_: Any) -> Array:
    """`lax.dot_general` of the whole batch with one matrix, as in a rotated function. No axis is shared."""
    a, b = map(_by_terms, (a, b), *dimension_numbers, strict=True)
    left, right = a.reshape(len(a), -1), b.reshape(len(b), -1)
    table = dot(left.T, right) if left.size <= right.size else dot(right.T, left).T  # the vectors run along the longer
    return table.reshape(a.shape[1:] + b.shape[1:])


def table_pays(equation: Any, calls: Counter[str]) -> bool:
    shared = equation.params["dimension_numbers"][1][0]
    small = all(atom.aval.size <= _MOST_ENTRIES for atom in equation.invars) and 0 < _terms(equation) < LIBRARY_SIZE**3
    return _has_one_dtype(equation) and not shared and small and calls["dot_general"] <= 4


def is_of_matrices(equation: Any) -> bool:
    return equation.primitive.name == "dot_general" and min(atom.aval.ndim for atom in equation.invars) > 1
