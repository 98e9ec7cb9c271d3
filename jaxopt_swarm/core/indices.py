"""JAX reads x[n] as the last entry, which would silently solve another problem. Constant indices are checked here."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend import core

from .jaxprs import broadcast


def _slice(a: np.ndarray, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    return a[*map(slice, start_indices, limit_indices, strides or [1] * a.ndim, strict=True)]


# What JAX does to an index between a table and its use
_ON_THE_WAY: dict[str, Callable[..., Any]] = {
    "slice": _slice,
    "squeeze": lambda a, dimensions: a.squeeze(dimensions),
    "lt": np.less,
    "add": np.add,
    "select_n": lambda which, *cases: np.choose(which, cases),
    "convert_element_type": lambda a, new_dtype, **_: a.astype(new_dtype),
    "broadcast_in_dim": broadcast,
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
}


def _is_integral(atom: Any) -> bool:
    return getattr(atom.aval.dtype, "kind", None) in ("b", "i", "u")


def _reads(equation: Any, value: Callable[[Any], Any]) -> Iterator[tuple[np.ndarray, int]]:
    """The known indices of each axis, with its length. A stated `mode`, or `lax`'s own slice, means to pass the end."""
    name, plain = equation.primitive.name, equation.params.get("mode") is lax.GatherScatterMode.PROMISE_IN_BOUNDS
    if name == "dynamic_slice":
        for start, length in zip(equation.invars[1:], equation.invars[0].aval.shape, strict=True):
            if not isinstance(start, core.Literal) and (index := value(start)) is not None:
                yield index, length
    elif name == "gather" and plain and (table := value(equation.invars[1])) is not None:
        for column, axis in enumerate(equation.params["dimension_numbers"].start_index_map):
            yield table[..., column], equation.invars[0].aval.shape[axis]


def check_indices(jaxpr: Any) -> None:
    constants = zip(jaxpr.constvars, jaxpr.consts, strict=True)
    known = {var: table for var, table in constants if not isinstance(table, jax.core.Tracer)}

    def value(atom: Any) -> np.ndarray | None:
        found = atom.val if isinstance(atom, core.Literal) else known.get(atom)
        return np.asarray(found) if found is not None and _is_integral(atom) else None

    for equation in jaxpr.eqns:
        if (step := _ON_THE_WAY.get(equation.primitive.name)) and _is_integral(equation.outvars[0]):
            operands = list(map(value, equation.invars))
            if not any(operand is None for operand in operands):
                known[equation.outvars[0]] = step(*operands, **equation.params)
        for indices, length in _reads(equation, value):
            if (outside := indices[(indices < 0) | (indices >= length)]).size:
                index = int(outside[0])
                raise ValueError(
                    f"A function uses index {index if index > 0 else index - length} of an array of {length}. "
                    "Indices start at 0, and bounds needs an entry for each variable."
                )
    for inner in core.subjaxprs(jaxpr):
        check_indices(inner)
