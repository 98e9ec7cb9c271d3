"""What a jaxpr computes, as a value that can be hashed and compared. Stored studies depend on how it prints."""

import functools
import hashlib
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np
from jax.extend import core, linear_util

from .likeness import Known, behaviour, itself

WITH_RULES = "custom_primitive"  # counted for each equation that is known by its values, and not by its derivatives
_CODE = {"callback", "computation"}  # parameters that hold Python code


def _digest(value: Any) -> Hashable:
    if isinstance(value, jax.core.Tracer):
        return Known("traced", itself(value))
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


def _expansion(primitive: Any) -> Callable[..., Any] | None:
    """What gives the values of a primitive whose parameters are new objects in every trace.

    Those are JAX's high-level ones, as of `custom_root`, and Equinox's, as in Lineax, Optimistix and Diffrax.
    """
    if primitive.name == "call_hi_primitive":
        return primitive.to_lojax
    return primitive.impl if getattr(primitive.impl, "__module__", "") == "equinox.internal._primitive" else None


def _parameters(equation: Any, primitives: Counter[str]) -> Hashable:
    rule = equation.primitive.name.startswith("custom_")
    written = tuple(
        (key, Known(value, behaviour(value)) if key in _CODE and callable(value) else parameter(value, primitives))
        for key, value in sorted(equation.params.items())
        # Derivative rules are new objects in every trace. `Traced` compares their effect instead.
        if not (rule and (callable(value) or isinstance(value, linear_util.WrappedFun)))
    )
    if not (expand := _expansion(equation.primitive)):
        return written
    primitives[WITH_RULES] += 1
    try:
        expanded = jax.make_jaxpr(functools.partial(expand, **equation.params))(*(a.aval for a in equation.invars))
    except Exception:  # it needs real values, and so equals only itself
        return written
    return Known(written, parameter(expanded, Counter()))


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
        parameters = _parameters(equation, primitives)
        atoms = tuple(map(name, (*equation.invars, *equation.outvars)))
        parts.append((equation.primitive.name, parameters, atoms))
    return (*parts, *map(name, jaxpr.outvars))
