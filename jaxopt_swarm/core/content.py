"""What a jaxpr computes, as a value that can be hashed and compared. Stored studies depend on its exact form."""

import hashlib
from collections import Counter
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
from jax.extend import core, linear_util


def _digest(value: Any) -> Hashable:
    if isinstance(value, jax.core.Tracer):
        return id(value)
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    data = array.tobytes()
    return array.dtype.name, array.shape, data if len(data) <= 16 else hashlib.sha256(data).digest()


def parameter(value: Any, primitives: Counter[str]) -> Hashable:
    if isinstance(value, core.Jaxpr):
        return content(value, primitives), tuple(map(_digest, value.consts))
    if isinstance(value, tuple | list):
        return tuple(parameter(item, primitives) for item in value)
    return value if isinstance(value, Hashable) else repr(value)


def content(jaxpr: Any, primitives: Counter[str]) -> Hashable:
    """Everything that decides what `jaxpr` computes. Counts the primitives met in `primitives`."""
    numbers: dict[Any, int] = {}

    def name(atom: Any) -> Hashable:
        if isinstance(atom, core.Literal):
            return atom.aval.str_short(), _digest(atom.val)
        return numbers.setdefault(atom, len(numbers))

    parts: list[Hashable] = [(name(var), var.aval.str_short()) for var in (*jaxpr.constvars, *jaxpr.invars)]
    for equation in jaxpr.eqns:
        primitives[equation.primitive.name] += 1
        rule = equation.primitive.name.startswith("custom_")
        parameters = tuple(
            (key, parameter(value, primitives))
            for key, value in sorted(equation.params.items())
            # Derivative rules are new objects in every trace. `Traced` compares their effect instead.
            if not (rule and (callable(value) or isinstance(value, linear_util.WrappedFun)))
        )
        atoms = tuple(map(name, (*equation.invars, *equation.outvars)))
        parts.append((equation.primitive.name, parameters, atoms))
    return (*parts, *map(name, jaxpr.outvars))
