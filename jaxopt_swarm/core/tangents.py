"""Derivative rules that follow only the inputs which are differentiated.

The others have tangents of zero. Multiplied out, those give NaN wherever the slope is not finite, as that of
sqrt(t) is for data t that start at 0.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

type Leaves = dict[int, Array]  # some of a pytree's, by their positions


def moving(tangents: Any) -> Leaves:
    """From the tangents that a `custom_jvp` rule gets with `symbolic_zeros`."""
    dots = {i: dot for i, dot in enumerate(jax.tree.leaves(tangents)) if not isinstance(dot, SymbolicZero)}
    return {i: dot for i, dot in dots.items() if jax.dtypes.issubdtype(jax.typeof(dot).dtype, np.inexact)}


def restricted[T](function: Callable[[Any], T], inputs: Any, dots: Leaves) -> tuple[Callable[[Leaves], T], Leaves]:
    """`function` of only the leaves that `dots` has, and their values in `inputs`."""
    leaves, tree = jax.tree.flatten(inputs)

    def at(chosen: Leaves) -> T:
        return function(jax.tree.unflatten(tree, [chosen.get(i, leaf) for i, leaf in enumerate(leaves)]))

    return at, {i: leaves[i] for i in dots}
