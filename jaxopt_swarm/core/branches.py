"""Branches for runs that step together. Under `vmap`, JAX's own compute every branch for every run.

A GPU skips here what no run needs, at the price of a test and some copies: for costly branches that runs mostly
agree on. A CPU takes its runs one by one, and needs no such test.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_ANY_RUN = Primitive("any_run")
_ANY_RUN.def_impl(lambda condition: condition)
_ANY_RUN.def_abstract_eval(lambda condition: condition)
ad.defjvp(_ANY_RUN, None)
batching.primitive_batchers[_ANY_RUN] = lambda conditions, _: (_ANY_RUN.bind(conditions[0].any()), None)
mlir.register_lowering(_ANY_RUN, lambda _, condition: [condition])


def in_any_run(condition: Array) -> Array:
    """A condition as it is, and under `vmap` whether it holds anywhere."""
    return _ANY_RUN.bind(condition)


def when[T](condition: Array, update: Callable[[T], T], state: T) -> T:
    """`update(state)` if `condition`, else `state`."""

    def each_run(state: T) -> T:
        return lax.cond(condition, update, lambda same: same, state)

    if jax.default_backend() == "cpu":
        return each_run(state)
    return lax.cond(in_any_run(condition), each_run, lambda same: same, state)


def when_in_place[T](condition: Array, update: Callable[[T], T], state: T) -> T:
    """`when`, for a large state that reverse mode need not pass through.

    On a CPU, XLA copies an array into and out of a choice. It does not for a loop, so there this is one, of one round
    or none.
    """
    if jax.default_backend() != "cpu":
        return when(condition, update, state)
    start: tuple[Any, T] = condition, state
    return lax.while_loop(lambda carry: carry[0], lambda carry: (np.False_, update(carry[1])), start)[1]


def switch_in_place[*T](index: Array, updates: Sequence[Callable[[*T], tuple[*T]]], *state: *T) -> tuple[*T]:
    """`lax.switch`, likewise."""
    if jax.default_backend() != "cpu":
        return lax.switch(index, updates, *state)
    for i, update in enumerate(updates):
        state = when_in_place(index == i, lambda state: update(*state), state)  # noqa: B023  # it is called at once
    return state


def switch[*T](index: Array, updates: Sequence[Callable[[*T], tuple[*T]]], *state: *T) -> tuple[*T]:
    """`updates[index](*state)`. The index must be in range, and may be a boolean.

    An update should read the state from its arguments. XLA copies one that anything else still reads.
    """
    index = index.astype(np.int32)
    if jax.default_backend() == "cpu":
        return lax.switch(index, updates, *state)
    for i, update in enumerate(updates):
        state = when(index == i, lambda state: update(*state), state)  # noqa: B023  # it is called at once
    return state
