"""Reverse mode through a search, most of whose points the result does not depend on.

Such a point gets cotangents of zero, and a slope that is not finite would turn them into NaN. So two gates stand around
the function. Forwards they change nothing. Backwards, the exit tells the entry over a wire whether any value counts.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .arrays import choose
from .tangents import Leaves, moving, restricted


def _gate(name: str, backwards: Callable[..., list[Any]]) -> Callable[..., list[Array]]:
    """The identity of a wire and some arrays, which all start with the wire's axes."""
    gate = Primitive(name)
    gate.multiple_results = True
    gate.def_impl(lambda *parts: parts)
    gate.def_abstract_eval(lambda *parts: parts)
    mlir.register_lowering(gate, lambda _, *parts: parts)

    def forwards(parts: list[Array], tangents: list[Any]) -> tuple[list[Array], list[Any]]:
        """Symbolic zeros stay so, except the wire's, which needs an axis for the points."""
        dots = {0: parts[0]} | {i: dot for i, dot in enumerate(tangents) if not isinstance(dot, ad.Zero)}
        dots = dict(zip(dots, gate.bind(*dots.values()), strict=True))
        return gate.bind(*parts), [dots.get(i, zero) for i, zero in enumerate(tangents)]

    def batched(parts: list[Array], axes: list[int | None]) -> tuple[list[Array], list[int]]:
        return gate.bind(*jax.vmap(lambda *same: same, tuple(axes))(*parts)), [0] * len(parts)

    ad.primitive_jvps[gate], batching.primitive_batchers[gate] = forwards, batched
    ad.primitive_transposes[gate] = lambda cotangents, *_: backwards(*map(ad.instantiate_zeros, cotangents))
    return gate.bind


def _leaving(wire: Array, *cotangents: Array) -> list[Any]:
    counts = sum((part != 0).sum(range(wire.ndim, part.ndim), dtype=wire.dtype) for part in cotangents)
    return [wire + counts, *cotangents]


def _entering(wire: Array, *cotangents: Array) -> list[Any]:
    return [None, *(choose(wire != 0, part, jnp.where(jnp.isfinite(part), part, 0)) for part in cotangents)]


_EXIT, _ENTRY = _gate("exit", _leaving), _gate("entry", _entering)


def _between_gates(function: Callable[[Leaves], Any], inputs: Leaves, x: Array) -> Any:
    wire, *leaves = _ENTRY(lax.stop_gradient(x[0]), *inputs.values())  # any number that each point has for itself
    f, g, h = values = function(dict(zip(inputs, leaves, strict=True)))
    # A ranking's own slope makes NaN of a zero where a value is not finite. A limit at infinity does no harm.
    finite = jnp.isfinite(f) & (g < np.inf).all() & jnp.isfinite(h).all()
    return values._make(_EXIT(jnp.where(finite, wire, 0), *values)[1:])


def guarded[T](function: Callable[[Any], T], inputs: tuple[Any, ...], own_reverse_rule: bool) -> T:
    """f, g and h from `function(inputs)`, under a `vmap` over the point, which is the first input."""
    if own_reverse_rule:  # JAX cannot batch one that has been applied, as it would be inside the rule below
        return _between_gates(*restricted(function, inputs, moving(inputs)), inputs[0])
    return _where_moving(function, inputs)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _where_moving[T](function: Callable[[Any], T], inputs: tuple[Any, ...]) -> T:
    """Each point gets its own copy of what passes the entry, so data that are not differentiated go around it."""
    return _between_gates(lambda _: function(inputs), {}, inputs[0])


@functools.partial(_where_moving.defjvp, symbolic_zeros=True)
def _where_moving_jvp(function: Callable[[Any], Any], primals: Any, tangents: Any) -> Any:
    (inputs,), dots = primals, moving(tangents)
    at, start = restricted(function, inputs, dots)
    return jax.jvp(lambda chosen: _between_gates(at, chosen, inputs[0]), (start,), (dots,))
