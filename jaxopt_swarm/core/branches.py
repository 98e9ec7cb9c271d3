"""Branches for runs that step together. Under `vmap`, JAX's own compute every branch for every run.

A GPU skips here what no run needs. A CPU takes its runs one by one, and gets JAX's own.
"""

from collections.abc import Callable, Sequence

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


def when[T](condition: Array, compute: Callable[[], T], otherwise: T) -> T:
    """`compute()` if `condition`, else `otherwise`."""

    def each_run() -> T:
        return lax.cond(condition, compute, lambda: otherwise)

    return (
        each_run() if jax.default_backend() == "cpu" else lax.cond(in_any_run(condition), each_run, lambda: otherwise)
    )


def switch[T](index: Array, branches: Sequence[Callable[[], T]], like: T) -> T:
    """`branches[index]()`, which has the types of `like`. The index must be in range, and may be a boolean."""
    index = index.astype(np.int32)
    if jax.default_backend() == "cpu":
        return lax.switch(index, branches)
    for i, branch in enumerate(branches):
        like = when(index == i, branch, like)
    return like
