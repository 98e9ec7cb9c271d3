"""Operations that take the points of a batch in turn, since `vmap` would multiply their work.

Under `vmap` an open loop copies its whole state in each round, though it may write one entry. A convolution whose
signal and kernel both differ between the points takes time with the square of their number.
"""

import functools
from collections import Counter
from typing import Any

import jax
import numpy as np
from jax import lax

from ..arrays import take
from ..footprint import FACTORIZATIONS
from ..jaxprs import nested

_LEAST_BUFFER = 64  # entries
_WRITES = "scatter", "dynamic_update_slice", "maybe_set"  # the last is Equinox's, which Diffrax uses
_BETTER_TOGETHER = {"dot_general", *FACTORIZATIONS}


def _apply(primitive: Any, deciding: int, *operands: Any, **params: Any) -> Any:
    """The primitive, point by point if its first `deciding` operands all differ between the points."""

    @jax.custom_batching.custom_vmap
    def plain(*operands: Any) -> Any:
        return primitive.bind(*operands, **params)

    @plain.def_vmap
    def _(points: int, batched: list[bool], *operands: Any) -> Any:
        def at(i: Any) -> Any:
            return plain.fun(*(take(a, i) if own else a for a, own in zip(operands, batched, strict=True)))

        if all(batched[:deciding]):
            results = lax.map(at, lax.iota(np.int32, points))
        else:
            results = jax.vmap(plain.fun, [0 if own else None for own in batched])(*operands)
        return results, jax.tree.map(lambda _: True, results)

    return plain(*operands)


loop = functools.partial(_apply, lax.while_p, 0)
convolution = functools.partial(_apply, lax.conv_general_dilated_p, 2)


def fills_a_buffer(equation: Any, _: Counter[str]) -> bool:
    """Other loops gain as much from whole vectors and shared matrices as they lose by waiting."""
    inside = list(nested(equation.params["body_jaxpr"]))
    if equation.effects or any(each.primitive.name in _BETTER_TOGETHER for each in inside):
        return False
    writes = (each for each in inside if each.primitive.name.startswith(_WRITES))
    carried = {var.aval.shape for var in equation.outvars if var.aval.size >= _LEAST_BUFFER}
    return any(each.outvars[0].aval.shape in carried for each in writes)
