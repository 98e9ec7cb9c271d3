"""The small matrix products and the short sums of a user's function, in the forms that a CPU computes fastest.

A product would be a library call, which costs more than its arithmetic and splits the loop into many kernels.
A short sum would take the terms past its last whole vector one by one, which can cost more than all the others.
"""

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend import core

from .backend import LANES, VECTORISES_MORE, materialize

_MOST_TERMS = 512  # at one point. With more, a library that takes the whole population at once wins.
_UNROLLED_TERMS = 20  # LLVM unrolls a sum this short, and vectorises across its neighbours
_NESTING = {"jit", "scan", "while", "cond"}
_FLOATS = ("float32", "float64")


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
    plain = a.dtype == b.dtype == result.dtype and a.dtype in _FLOATS
    return plain and (terms <= _MOST_TERMS or result.size == 1)


def _folded(terms: Array, multiply: bool) -> Array:
    """A sum or product in whole vectors. The last one overlaps the one before, and skips the terms that they share."""
    head = [terms[start : start + LANES] for start in range(0, len(terms) - LANES, LANES)]
    last = jnp.where(np.arange(LANES) < -len(terms) % LANES, int(multiply), terms[-LANES:])
    return math.prod(head, start=last).prod() if multiply else sum(head, last).sum()


def _lengths_to_fold(jaxpr: Any) -> range:
    """From four vectors on, LLVM vectorises a remainder itself. Below two, only a sine costs enough to matter."""
    if not any(e.primitive in (lax.sin_p, lax.cos_p) and e.outvars[0].aval.size > LANES for e in jaxpr.eqns):
        return range(2 * LANES, 4 * LANES)
    return range(LANES, 4 * LANES) if VECTORISES_MORE else range(0)


def _is_short_reduction(equation: Any, lengths: range) -> bool:
    if equation.primitive not in (lax.reduce_sum_p, lax.reduce_prod_p):
        return False
    terms, result = equation.invars[0].aval, equation.outvars[0].aval
    uneven = terms.size in lengths and terms.size % LANES > 0
    return uneven and (terms.ndim, result.ndim) == (1, 0) and terms.dtype in _FLOATS


def _calling(function: Any, equation: Any) -> Any:
    with jax.disable_jit(False):
        (call,) = jax.make_jaxpr(jax.jit(function))(*(atom.aval for atom in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _rewritten(equation: Any, lengths: range) -> Any:
    if equation.primitive.name in _NESTING:
        params = {name: with_sums(value) for name, value in equation.params.items()}
        return equation if _same(params.values(), equation.params.values()) else equation.replace(params=params)
    if _is_small_product(equation):
        return _calling(functools.partial(_summed, dimensions=equation.params["dimension_numbers"]), equation)
    if _is_short_reduction(equation, lengths):
        return _calling(functools.partial(_folded, multiply=equation.primitive is lax.reduce_prod_p), equation)
    return equation


def _same(new: Iterable[Any], old: Iterable[Any]) -> bool:
    return all(map(operator.is_, new, old))


def with_sums(jaxpr: Any) -> Any:
    """Also takes the parameters of a primitive. What needs no change stays the same object, which JAX's caches know."""
    if isinstance(jaxpr, core.Jaxpr):
        lengths = _lengths_to_fold(jaxpr)
        equations = [_rewritten(equation, lengths) for equation in jaxpr.eqns]
        return jaxpr if _same(equations, jaxpr.eqns) else jaxpr.replace(eqns=equations)
    if isinstance(jaxpr, core.ClosedJaxpr):
        inner = with_sums(jaxpr.jaxpr)
        return jaxpr if inner is jaxpr.jaxpr else jaxpr.replace(jaxpr=inner)
    if type(jaxpr) is tuple and not _same(branches := tuple(map(with_sums, jaxpr)), jaxpr):
        return branches
    return jaxpr
