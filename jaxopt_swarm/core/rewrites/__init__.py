"""A user's function, with some operations in the forms that a CPU computes fastest, or a GPU in full precision.

A form is a pair of functions. The first says whether it applies, given an equation and how often the whole function
calls each primitive. The second takes the primitive's operands and parameters.
"""

import functools
import operator
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import jax
from jax.extend import core

from . import precision, products, rows, sines, solves, sorts, sums

_NESTING = {"jit", "scan", "while", "cond", "remat2", "custom_jvp_call", "custom_vjp_call", "custom_linear_solve"}

# These hold at one point, and are then batched or differentiated.
AT_A_POINT = {
    "dot_general": (products.sums_pay, products.as_sums),
    "reduce_sum": (sums.is_short, sums.folded_sum),
    "reduce_prod": (sums.is_short, sums.folded_product),
}
# These see all points of a batch. Each use adds kernels to compile, so they do not pay where there are many.
# Under a caller's `jit`, without our compiler options, they lose as often as they win.
IN_A_BATCH = {
    "dot_general": (products.table_pays, products.as_table),
    "sin": (sines.pays, sines.sin),
    "cos": (sines.pays, sines.cos),
    "sort": (sorts.pays, sorts.sort),
    "lu": (solves.pays, solves.lu),
    "triangular_solve": (solves.pays, solves.triangular_solve),
    **{primitive.name: (rows.pays, functools.partial(rows.flat, primitive)) for primitive in rows.PRIMITIVES},
}
ON_A_GPU = {p.name: (precision.is_unstated, functools.partial(precision.highest, p)) for p in precision.PRIMITIVES}


def _calling(function: Callable[..., Any], equation: Any) -> Any:
    jitted = functools.partial(jax.jit(function, static_argnames=tuple(equation.params)), **equation.params)
    with jax.disable_jit(False):
        (call,) = jax.make_jaxpr(jitted)(*(atom.aval for atom in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _same(new: Iterable[Any], old: Iterable[Any]) -> bool:
    return all(map(operator.is_, new, old, strict=True))


def rewrite(part: Any, forms: dict[str, Any], calls: Counter[str]) -> Any:
    """A jaxpr, or a parameter of a primitive. What needs no change stays the same object, which JAX's caches know."""

    def rewritten(equation: Any) -> Any:
        if equation.primitive.name in _NESTING:
            params = {name: rewrite(value, forms, calls) for name, value in equation.params.items()}
            return equation if _same(params.values(), equation.params.values()) else equation.replace(params=params)
        if equation.primitive.name not in forms or equation.invars[0].aval.dtype not in ("float32", "float64"):
            return equation
        suits, function = forms[equation.primitive.name]
        return _calling(function, equation) if suits(equation, calls) else equation

    if isinstance(part, core.Jaxpr):
        equations = [rewritten(equation) for equation in part.eqns]
        return part if _same(equations, part.eqns) else part.replace(eqns=equations)
    if isinstance(part, core.ClosedJaxpr):
        inner = rewrite(part.jaxpr, forms, calls)
        return part if inner is part.jaxpr else part.replace(jaxpr=inner)
    if isinstance(part, tuple) and not _same(items := [rewrite(item, forms, calls) for item in part], part):
        return getattr(part, "_make", tuple)(items)
    return part
