"""Reductions that stay plain loops without our compiler options.

XLA hands a large one to a library, with the arrays that lead up to it written out, and splits a long one into scalar
windows. It does neither to a reduction with two results.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_ORDERED = ("float32", "float64", "int32", "int64")
_NUMBERS = (*_ORDERED, "complex64", "complex128")
KINDS = [  # a primitive, its operation, the value that this ignores, and their types
    ("reduce_sum", lax.add, 0, _NUMBERS),
    ("reduce_prod", lax.mul, 1, _NUMBERS),
    ("reduce_max", lax.max, -math.inf, _ORDERED),
    ("reduce_min", lax.min, math.inf, _ORDERED),
    ("reduce_or", lax.bitwise_or, False, ("bool",)),
    ("reduce_and", lax.bitwise_and, True, ("bool",)),
]
_LIBRARY_ENTRIES = 4096
_WINDOW = 32


def paired(operation: Callable[..., Array], neutral: float, terms: Array, axes: tuple[int, ...], **_: Any) -> Array:
    if terms.dtype.kind == "i":
        neutral = min(max(neutral, np.iinfo(terms.dtype).min), np.iinfo(terms.dtype).max)
    pair, start = (terms, jnp.zeros_like(terms, bool)), (np.array(neutral, terms.dtype), np.False_)
    results = lax.reduce(pair, start, lambda a, b: (operation(a[0], b[0]), a[1] | b[1]), axes)
    return lax.optimization_barrier(results)[0]  # or the idle result would be dropped


def is_large(equation: Any, _: Counter[str]) -> bool:
    terms = equation.invars[0].aval
    return terms.size >= _LIBRARY_ENTRIES or any(terms.shape[axis] > _WINDOW for axis in equation.params["axes"])
