"""The small matrix products of a user's function, rewritten as sums.

On a CPU each would be a library call, which costs more than its arithmetic and splits the loop into many kernels.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core

from .backend import materialize

_MOST_TERMS = 512  # at one point. With more, a library that takes the whole population at once wins.
_UNROLLED_TERMS = 20  # LLVM unrolls a sum this short, and vectorises across its neighbours
_NESTING = {"jit", "scan", "while", "cond"}


def _summed(a: Array, b: Array, dimensions: Any) -> Array:
    """`lax.dot_general`."""

    def arranged(x: Array, summed: tuple[int, ...], shared: tuple[int, ...]) -> Array:
        free = [axis for axis in range(x.ndim) if axis not in (*summed, *shared)]
        return materialize(lax.collapse(x.transpose(*summed, *shared, *free), 0, len(summed)))

    (a_summed, b_summed), (a_shared, b_shared) = dimensions
    a, b, common = arranged(a, a_summed, a_shared), arranged(b, b_summed, b_shared), 1 + len(a_shared)
    terms = lax.expand_dims(a, range(a.ndim, a.ndim + b.ndim - common)) * lax.expand_dims(b, range(common, a.ndim))
    return terms.sum(0) if len(terms) <= _UNROLLED_TERMS else jnp.moveaxis(terms, 0, -1).sum(-1)


def _is_small_product(equation: Any) -> bool:
    if equation.primitive is not lax.dot_general_p:
        return False
    a, b, result = (atom.aval for atom in (*equation.invars, *equation.outvars))
    terms = result.size * math.prod(a.shape[axis] for axis in equation.params["dimension_numbers"][0][0])
    plain = a.dtype == b.dtype == result.dtype and a.dtype in ("float32", "float64")
    return plain and (terms <= _MOST_TERMS or result.size == 1)


def _rewritten(equation: Any) -> Any:
    if equation.primitive.name in _NESTING:
        return equation.replace(params={name: with_sums(value) for name, value in equation.params.items()})
    if not _is_small_product(equation):
        return equation
    summed = jax.jit(functools.partial(_summed, dimensions=equation.params["dimension_numbers"]))
    with jax.disable_jit(False):
        (call,) = jax.make_jaxpr(summed)(*(atom.aval for atom in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def with_sums(jaxpr: Any) -> Any:
    """Also takes the parameters of a primitive, and leaves those that hold no jaxpr as they are."""
    if isinstance(jaxpr, core.Jaxpr):
        return jaxpr.replace(eqns=list(map(_rewritten, jaxpr.eqns)))
    if isinstance(jaxpr, core.ClosedJaxpr):
        return jaxpr.replace(jaxpr=with_sums(jaxpr.jaxpr))
    return tuple(map(with_sums, jaxpr)) if type(jaxpr) is tuple else jaxpr
