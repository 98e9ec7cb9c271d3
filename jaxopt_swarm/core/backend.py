"""What differs between XLA's backends. The tricks that only a CPU needs go through here."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

LANES = 8  # of a CPU's vectors. The remainder of a short row that fills none costs as much as all the rest.


_BARRIER = Primitive("cpu_barrier")  # it changes no value
_BARRIER.def_impl(lambda x: x)
_BARRIER.def_abstract_eval(lambda x: x)
ad.deflinear2(_BARRIER, lambda cotangent, _: [cotangent])
batching.defvectorized(_BARRIER)
mlir.register_lowering(_BARRIER, lambda _, x: [x])
mlir.register_lowering(_BARRIER, mlir.lower_fun(lax.optimization_barrier, multiple_results=False), "cpu")


def materialize[T](tree: T) -> T:
    """On a CPU, compute a value once: XLA would repeat its arithmetic, draws included, for every reader.

    A GPU's compiler weighs that against one more kernel itself, so there this does nothing.
    """
    return jax.tree.map(_BARRIER.bind, tree)


_NEEDED = Primitive("needed")  # a condition as it is for one run on a CPU, and true anywhere else
_NEEDED.def_impl(lambda condition: condition)
_NEEDED.def_abstract_eval(lambda condition: condition)
ad.defjvp(_NEEDED, None)
batching.primitive_batchers[_NEEDED] = lambda *_: (np.True_, None)
mlir.register_lowering(_NEEDED, lambda *_: [mlir.ir_constant(np.True_)])
mlir.register_lowering(_NEEDED, lambda _, condition: [condition], "cpu")


def only_if[T](needed: Array, update: Callable[[T], T], state: T) -> T:
    """`update(state)`, which must change nothing unless `needed`.

    A CPU branches around it, and so runs ahead on a guess instead of waiting for the values that decide.
    A GPU and a `vmap` gain nothing from a branch, and get none.
    """
    return lax.cond(_NEEDED.bind(needed), update, lambda same: same, state)


def by_device[T](on_cpu: Callable[..., T], elsewhere: Callable[..., T], *arguments: Any) -> T:
    """One of two ways to the same value, chosen when the program is lowered."""
    return lax.platform_dependent(*arguments, cpu=on_cpu, default=elsewhere)


def scalar_loop[T](count: int, body: Callable[[Array, T], T], carry: T) -> T:
    """`fori_loop` over a few scalars. For a GPU it is unrolled, so that many rounds share a kernel."""

    def loop(unroll: int) -> Callable[[T], T]:
        return lambda carry: lax.fori_loop(np.int32(0), np.int32(count), body, carry, unroll=unroll)

    return by_device(loop(1), loop(32), carry)


def splitting_the_loop(ascending: Array) -> Array:
    """An ascending array as it is. On a CPU it is sorted, which keeps the loop around from becoming one kernel."""
    return by_device(lax.sort, lambda same: same, ascending)


def lengthened(a: Array, count: int, value: Any = 0) -> Array:
    """With `count` more entries of `value` at the end of each row."""
    if not count:
        return a
    longer = materialize(lax.full((*a.shape[:-1], a.shape[-1] + count), value, a.dtype))
    return materialize(lax.dynamic_update_slice(longer, a, (0,) * a.ndim))  # `lax.pad` copies entry by entry


def filled(a: Array, value: Any = 0) -> Array:
    """Lengthened to a whole number of vectors."""
    return lengthened(a, -a.shape[-1] % LANES, value)
