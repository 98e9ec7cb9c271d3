"""Long sums in single precision, taken in stages. One loop over a million terms can lose half of the digits."""

import math
from collections import Counter
from typing import Any

import jax.numpy as jnp
from jax import Array

from ..backend import materialize

_STAGE = 1024  # terms


def _is_long(shape: tuple[int, ...], axes: tuple[int, ...]) -> bool:
    return math.prod(shape[axis] for axis in axes) > 4 * _STAGE


def in_stages(terms: Array, axes: tuple[int, ...], **_: Any) -> Array:
    while _is_long(shape := terms.shape, axes):
        axis = max(reversed(axes), key=shape.__getitem__)
        size = min(shape[axis], _STAGE)
        blocks = shape[axis] // size
        whole, rest = jnp.split(terms, [blocks * size], axis)
        sums = [whole.reshape(*shape[:axis], blocks, size, *shape[axis + 1 :]).sum(axis + 1)]
        sums += [rest.sum(axis, keepdims=True)] if rest.shape[axis] else []
        terms = materialize(jnp.concatenate(sums, axis))  # or XLA would merge the stages again
    return terms.sum(axes)


def is_long(equation: Any, _: Counter[str]) -> bool:
    return _is_long(equation.invars[0].aval.shape, equation.params["axes"])
