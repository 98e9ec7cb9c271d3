"""How to differentiate a function: in which mode, and how many directions at a time."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax

from .jaxprs import calls_in, evaluate, nested

_MOST_ENTRIES = 2**23  # in an array of all directions
_BLOCK_ENTRIES = 2**21
_LONGEST_TAPE = 2**27  # entries that reverse mode keeps from a function's loops
_MOST_FORWARD = 1_000  # variables for which time is traded for that memory
_ROOTS = {
    "sqrt",
    "rsqrt",
    "cbrt",
    "pow",
    "asin",
    "acos",
    "acosh",
    "atan2",
    "eigh",
    "svd",
}  # may be finite, with no slope
_POLES = {"div", "log", "log1p"}  # not finite at some points, as a negative power is
_DISCARDING = {"select_n", "gather", "scatter"}  # these can leave out such a value, but not its slope


class Method(NamedTuple):
    forward: bool
    blocks: int = 1  # of directions
    loops: bool = False  # then each block computes the values again, which would otherwise be kept for all rounds
    singular: bool = False  # its slope may not be finite where its value is

    def jacobian(self, function: Callable[[Array], Array], x: Array) -> Array:
        if self.blocks == 1:
            return (jax.jacfwd if self.forward else jax.jacrev)(function)(x)
        if self.forward and self.loops:
            return self._rows(lambda change: jax.jvp(function, (x,), (change,))[1], x).T
        if self.forward:
            return self._rows(jax.linearize(function, x)[1], x).T
        values, pull_back = jax.vjp(function, x)
        return self._rows(lambda weights: pull_back(weights)[0], values)

    def _rows(self, linear: Callable[[Array], Array], like: Array) -> Array:
        def row(i: Array) -> Array:
            return linear(jax.nn.one_hot(i, len(like), dtype=like.dtype))

        size = math.ceil(len(like) / self.blocks)
        return lax.map(row, lax.iota(np.int32, size * math.ceil(len(like) / size)), batch_size=size)[: len(like)]


def derivatives(jaxpr: Any, example: tuple[Any, ...]) -> Iterator[tuple[bool, Any]]:
    """For each mode that works, the cheaper first: whether it is forward, and its Jacobian by the second argument."""
    wide = example[1].size > 2 * sum(aval.size for aval in jaxpr.out_avals) + 4
    for forward in (not wide, wide):
        mode = jax.jacfwd if forward else jax.jacrev
        try:
            derivative = jax.make_jaxpr(mode(functools.partial(evaluate, jaxpr), argnums=1))(*example)
        except Exception:  # a callback, a loop in reverse mode, or a rule that refuses, with an error of its choice
            continue
        yield forward, derivative


def _largest(jaxpr: Any) -> int:
    return max((var.aval.size for equation in nested(jaxpr) for var in equation.outvars), default=0)


def _tape(jaxpr: Any) -> int:
    return sum(
        var.aval.size for equation in nested(jaxpr) if equation.primitive.name == "scan" for var in equation.outvars
    )


def _is_singular(jaxpr: Any) -> bool:
    names = calls_in(jaxpr).keys()
    powers = (each.params["y"] for each in nested(jaxpr) if each.primitive.name == "integer_pow")
    return bool(names & _ROOTS or (names & _DISCARDING and (names & _POLES or min(powers, default=0) < 0)))


def method(jaxpr: Any, example: tuple[Any, ...]) -> Method | None:
    """None if JAX cannot differentiate the function."""
    modes = derivatives(jaxpr, example)
    if not (found := next(modes, None)):
        return None
    if not found[0] and example[1].size <= _MOST_FORWARD and _tape(found[1]) > _LONGEST_TAPE:
        found = next(modes, found)
    forward, derivative = found
    largest, loops = _largest(derivative), any(each.primitive.name in ("scan", "while") for each in nested(jaxpr))
    return Method(forward, largest // _BLOCK_ENTRIES if largest > _MOST_ENTRIES else 1, loops, _is_singular(jaxpr))
