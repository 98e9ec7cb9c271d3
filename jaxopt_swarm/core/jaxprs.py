"""Reading, running and editing a jaxpr. What needs no change stays the same object, which JAX's caches know."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend import core

_NESTING = {"jit", "scan", "while", "cond", "remat2", "custom_jvp_call", "custom_vjp_call", "custom_linear_solve"}


def _same(new: Iterable[Any], old: Iterable[Any]) -> bool:
    return all(map(operator.is_, new, old, strict=True))


def evaluate(jaxpr: Any, *arguments: Any) -> list[jax.Array]:
    return jax.core.eval_jaxpr(jaxpr, jaxpr.consts, *jax.tree.leaves(arguments))


def bind(equation: Any, *operands: Any) -> list[Any]:
    primitive = equation.primitive
    with equation.ctx.manager:
        result = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return result if primitive.multiple_results else [result]


def interpret(jaxpr: Any, apply: Callable[..., list[Any]], *inputs: Any) -> list[Any]:
    """`evaluate`, with `apply` in the place of `bind`."""
    values = dict(zip(jaxpr.all_invars, (*jaxpr.consts, *inputs), strict=True))

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        values.update(zip(equation.outvars, apply(equation, *map(read, equation.invars)), strict=True))
    return list(map(read, jaxpr.outvars))


def sealed[T](function: Callable[[], T]) -> T:
    """`function()`, as one equation that `is_sealed`."""

    def _sealed_call() -> T:
        return function()

    return jax.jit(_sealed_call)()


def is_sealed(equation: Any) -> bool:
    return equation.params.get("name") == "_sealed_call"


def _inlining(equation: Any, *operands: Any) -> list[Any]:
    if equation.primitive.name == "jit" and not is_sealed(equation):
        return interpret(equation.params["jaxpr"], _inlining, *operands)
    return bind(equation, *operands)


def inlined(jaxpr: Any) -> Any:
    """With each jitted call written out, unless it is sealed."""
    return jax.make_jaxpr(functools.partial(interpret, jaxpr, _inlining))(*jaxpr.in_avals)


def broadcast(a: np.ndarray, shape: tuple[int, ...], broadcast_dimensions: tuple[int, ...], **_: Any) -> np.ndarray:
    """`broadcast_in_dim` in NumPy."""
    return np.broadcast_to(np.expand_dims(a, [i for i in range(len(shape)) if i not in broadcast_dimensions]), shape)


def nested(jaxpr: Any, closed: Callable[[Any], bool] | None = None) -> Iterator[Any]:
    """Its equations, and those of every jaxpr inside one that is not `closed`."""
    yield from jaxpr.eqns
    for equation in itertools.filterfalse(closed, jaxpr.eqns) if closed else jaxpr.eqns:
        for inner in core.jaxprs_in_params(equation.params):
            yield from nested(inner, closed)


def calls_in(jaxpr: Any, closed: Callable[[Any], bool] | None = None) -> Counter[str]:
    """How often each primitive stands among its `nested` equations."""
    return Counter(equation.primitive.name for equation in nested(jaxpr, closed))


def with_equations(jaxpr: Any, change: Callable[[Any], Any]) -> Any:
    equations = list(map(change, jaxpr.eqns))
    return jaxpr if _same(equations, jaxpr.eqns) else jaxpr.replace(eqns=equations)


def with_bodies(equation: Any, change: Callable[[Any], Any]) -> Any:
    """With each jaxpr of a call, a loop or a choice changed."""

    def changed(part: Any) -> Any:
        if isinstance(part, tuple) and not _same(items := list(map(changed, part)), part):
            return getattr(part, "_make", tuple)(items)
        return change(part) if isinstance(part, core.Jaxpr) else part

    if equation.primitive.name not in _NESTING:
        return equation
    params = {name: changed(value) for name, value in equation.params.items()}
    return equation if _same(params.values(), equation.params.values()) else equation.replace(params=params)


def edited[T](function: Callable[..., T], change: Callable[[Any], Any]) -> Callable[..., T]:
    """`function`, traced and changed at each call."""

    def call(*arguments: Any) -> T:
        jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        return jax.tree.unflatten(jax.tree.structure(shapes), evaluate(change(jaxpr), arguments))

    return call


def as_one_call(function: Callable[..., Any], operands: Iterable[Any], /, **static: Any) -> Any:
    """A jaxpr of one equation, which keeps the function's constants inside."""
    jitted = functools.partial(jax.jit(function, static_argnames=tuple(static)), **static)
    with jax.disable_jit(False):
        return jax.make_jaxpr(jitted)(*(atom.aval for atom in operands))


def copied_constants(jaxpr: Any) -> list[Any]:
    """JAX takes views of NumPy arrays, and the user may change them before a later solve or `best.outputs`."""
    return [a.copy() if isinstance(a, np.ndarray) and a.flags.writeable else a for a in jaxpr.consts]


def opened(jaxpr: Any) -> Any:
    """With its constants as the first inputs."""
    return jaxpr.replace(constvars=[], invars=jaxpr.all_invars)
