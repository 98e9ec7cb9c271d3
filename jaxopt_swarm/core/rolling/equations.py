"""One equation of a jaxpr: how to apply it, and when two do the same."""

import contextlib
import functools
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from .. import jaxprs
from ..content import parameter
from .addresses import SMALL


def with_empties(values: Iterable[Any], atoms: Sequence[Any]) -> list[Any]:
    pairs = zip(values, atoms, strict=True)
    return [jnp.zeros(atom.aval.shape, atom.aval.dtype) if value is None else value for value, atom in pairs]


def bind(equation: Any, *operands: Any) -> list[Any]:
    return jaxprs.bind(equation, *with_empties(operands, equation.invars))


def may_batch(equation: Any) -> bool:
    """Not one that calls back, or that would make a large array for all rounds at once."""
    inner = (each for jaxpr in core.jaxprs_in_params(equation.params) for each in jaxprs.nested(jaxpr))
    return all(
        "callback" not in each.primitive.name and all(var.aval.size <= SMALL for var in each.outvars)
        for each in (equation, *inner)
    )


def meaning(equation: Any) -> Hashable:
    """Equal only for equations that do the same. Each trace makes its branches and derivative rules anew."""
    name, params = equation.primitive.name, tuple(equation.params.items())
    if name == "custom_jvp_call":
        types = tuple(atom.aval for atom in equation.invars)
        with contextlib.suppress(Exception):  # of integers, or of a user's rule that refuses
            slope = jax.make_jaxpr(functools.partial(jax.jvp, functools.partial(bind, equation)))(types, types)
            return name, parameter(slope, Counter())
    if name in ("cond", "scan", "while"):
        written = parameter(params, inside := Counter[str]())
        if not any(part.startswith("custom_") for part in inside):  # whose rules `written` leaves out
            return name, equation.ctx, written
    try:
        hash(params)
    except TypeError:  # a rule with arguments that are not differentiated, as in `odeint`
        return id(equation)
    return equation.primitive, equation.ctx, params
