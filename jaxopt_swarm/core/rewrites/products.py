"""A product of the whole batch with one matrix, as in a rotated function, without a call to a library."""

import math
from collections import Counter
from typing import Any

from jax import Array, lax

from ..linalg import LIBRARY_SIZE, dot

_MOST_ENTRIES = 100**2  # of a factor. A larger one leaves the cache, which a library handles better.


def product(a: Array, b: Array, *, dimension_numbers: Any, **_: Any) -> Array:
    """`lax.dot_general` without shared axes."""

    def by_terms(x: Array, summed: tuple[int, ...]) -> Array:
        free = [axis for axis in range(x.ndim) if axis not in summed]
        return lax.collapse(x.transpose(*summed, *free), 0, len(summed))

    a, b = map(by_terms, (a, b), dimension_numbers[0])
    left, right = a.reshape(len(a), -1), b.reshape(len(b), -1)
    table = dot(left.T, right) if left.size <= right.size else dot(right.T, left).T  # the vectors run along the longer
    return table.reshape(a.shape[1:] + b.shape[1:])


def pays(equation: Any, calls: Counter[str]) -> bool:
    a, b, result = (atom.aval for atom in (*equation.invars, *equation.outvars))
    (summed, _), (shared, _) = equation.params["dimension_numbers"]
    terms = result.size * math.prod(a.shape[axis] for axis in summed)
    plain = a.dtype == b.dtype == result.dtype and not shared
    small = max(a.size, b.size) <= _MOST_ENTRIES and 0 < terms < LIBRARY_SIZE**3
    return plain and small and calls["dot_general"] <= 4
