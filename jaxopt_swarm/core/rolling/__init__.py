"""Python loops in a user's function, rolled up again.

Tracing writes a loop out round by round. Each operation then takes milliseconds to compile, at every place that
evaluates or differentiates the function, and far longer if the rounds depend on each other. So independent rounds
become one `vmap` (see `steps`), and dependent ones a `scan` (see `repeats`).
"""

import functools
from typing import Any

import jax

from ..jaxprs import as_one_call, evaluate, nested, opened, with_bodies, with_equations
from .equations import with_empties
from .memory import Memory
from .repeats import with_scans
from .steps import Steps

_FEW = 100  # operations, which compile soon enough as they are


def _length(jaxpr: Any) -> int:
    return sum(1 for _ in nested(jaxpr))


def _has_only_arrays(jaxpr: Any) -> bool:
    """A token, for one, has no entries to stack."""
    return all(isinstance(var.aval, jax.core.ShapedArray) for equation in nested(jaxpr) for var in equation.outvars)


def _count(steps: list[Any]) -> int:
    return sum(step.length for step in steps)


def _pays(before: int, after: int) -> bool:
    return 2 * after < before or before - after > 3 * _FEW


def _shortened(jaxpr: Any) -> Any:
    """Without a look inside its loops and choices."""
    found = Steps(opened(jaxpr))
    steps = with_scans(list(found.by_kind()), found.outputs, found.catalogue)
    if _count(steps) > _FEW:  # kinds that span the rounds of a recurrence can hide that they repeat
        in_order = with_scans(found.written, found.outputs, found.catalogue)
        steps = in_order if 2 * _count(in_order) < _count(steps) else steps
    if not _pays(found.operations, _count(steps)):
        return jaxpr

    def function(*inputs: Any) -> list[Any]:
        memory = Memory(found.catalogue)
        for source, value in zip(found.inputs, [*jaxpr.consts, *inputs], strict=True):
            memory.write([source], value)
        for step in steps:
            step.run(memory)
        return with_empties(map(memory.read, found.outputs), jaxpr.outvars)

    shorter = jax.make_jaxpr(function)(*jaxpr.in_avals)
    return shorter if _pays(_length(jaxpr), _length(shorter)) else jaxpr  # reading scattered entries adds some


def rolled(jaxpr: Any) -> Any:
    """The same function in far fewer operations, or `jaxpr` itself. Long sums can round differently."""

    def roll(jaxpr: Any) -> Any:
        if _length(jaxpr) <= _FEW:
            return jaxpr
        outer = jaxpr if jaxpr.effects or not _has_only_arrays(jaxpr) else _shortened(jaxpr)
        return with_equations(outer, lambda equation: with_bodies(equation, roll_body))

    @functools.cache  # a jitted helper has the same body at each call
    def roll_body(body: Any) -> Any:
        if (shorter := roll(body)) is body:
            return body
        # Not every body may have constants. With `jaxpr_as_fun`, `lift` would take the call for JAX's own and skip it.
        return as_one_call(functools.partial(evaluate, shorter), body.invars)

    return roll(jaxpr)
