"""A costly array that has several readers, computed once.

XLA computes an entry where it is read: twice for `diff(exp(x))`, and often no longer in vectors. A barrier stores the
array instead. All costs are rough, and counted in additions.
"""

import functools
import math
from collections import Counter, defaultdict
from typing import Any

import jax
from jax.extend import core

from ..backend import materialize
from ..footprint import rounds
from ..jaxprs import as_one_call, bind, evaluate, inlined, interpret, with_bodies, with_equations

_PARTS = {"dynamic_slice", "gather", "slice", "split", "unstack"}
_MOVES = {"concatenate", "pad", "rev", "stack", "transpose", *_PARTS}  # these read an entry at another place
_COSTS = dict.fromkeys(_MOVES, 0) | {
    name: cost
    for cost, names in {
        0: "bitcast_convert_type broadcast_in_dim copy imag real reshape squeeze stop_gradient",
        1: "abs add add_any and clamp convert_element_type eq ge gt le lt max min mul ne neg not or select_n sub xor",
        2: "ceil complex conj floor fmuladd integer_pow is_finite round shift_left shift_right_logical sign square",
        6: "div rsqrt sqrt",
        20: "atan atanpi cos cospi exp exp2 expm1 log log1p log2 logistic polynomial random_bits sin sinpi tanh",
        80: "acos acosh asin asinh atan2 atanh bessel_i0e bessel_i1e cbrt cosh erf erf_inv erfc pow rem sinh tan",
    }.items()
    for name in names.split()
}  # of an entry, for the operations that XLA joins with their readers
_WITH_BODIES = {"cond", "remat2", "scan", "while"}
_LEAST_GAIN = 400  # at a point, for one more kernel to compile
_MOST_WAYS = 15  # beyond which XLA stores a value itself

type Ways = dict[Any, float]  # from a value into kernels, with how often each computes an entry


def _operands(equation: Any) -> list[Any]:
    return list(dict.fromkeys(atom for atom in equation.invars if not isinstance(atom, core.Literal)))


def _cost(equation: Any) -> int | None:
    """None for an operation that ends a kernel."""
    if equation.primitive.name not in ("custom_jvp_call", "jit"):
        return _COSTS.get(equation.primitive.name)
    inside = [_cost(each) for body in core.jaxprs_in_params(equation.params) for each in body.eqns]
    return None if None in inside else sum(filter(None, inside))


def _entry_costs(jaxpr: Any, stored: set[Any]) -> dict[Any, float]:
    """Of each joined value, since its kernel began. Users share a cost, so branches that meet again count it once."""
    users, costs = Counter(var for equation in jaxpr.eqns for var in _operands(equation)), dict[Any, float]()
    for equation in jaxpr.eqns:
        if (own := _cost(equation)) is not None:
            for result in equation.outvars:
                costs[result] = own + sum(
                    costs.get(var, 0) / users[var] * min(var.aval.size / max(result.aval.size, 1), 1)
                    for var in _operands(equation)
                    if var not in stored
                )
    return costs


def _repeats(equation: Any, var: Any, result: Any) -> float:
    """How often `result` computes an entry of `var`. A repeat along the last axes is taken out of their loops."""
    name, old, new = equation.primitive.name, var.aval.shape, result.aval.shape
    if name in _PARTS:
        return math.prod(new) / max(math.prod(old), 1)
    if name in _MOVES or math.prod(new) <= math.prod(old):
        return 1
    axes = equation.params.get("broadcast_dimensions", range(len(new) - len(old), len(new)))
    last = max((axis for axis, length in zip(axes, old, strict=True) if length > 1), default=-1)
    return math.prod(new[: last + 1]) / max(math.prod(old), 1)


def _gain(size: int, cost: float, ways: Ways) -> float:
    """Of storing an array that has `size` entries at each point of a batch."""
    if not 1 < size <= 2**20:  # a scalar gains nothing, and a huge array would take too much memory
        return 0
    again = max(sum(ways.values()) - 1, 0.25 * (len(ways) > 1))  # any second way can spoil the vectors
    storing = 8 if size <= 2**14 else 50  # in the cache, or not
    return size * (again * cost - storing)


def _worth_storing(jaxpr: Any, calls: float, earlier: set[Any]) -> set[Any]:
    """From the results backwards, so that one barrier covers all that leads up to it since the `earlier` ones."""
    costs, stored = _entry_costs(jaxpr, earlier), set()
    found = defaultdict[Any, Ways](dict, {var: {var: 1} for var in jaxpr.outvars if isinstance(var, core.Var)})
    for equation in reversed(jaxpr.eqns):
        for result in filter(found.__contains__, equation.outvars):
            ways, joined = found.pop(result), result in costs
            if joined and calls * _gain(result.aval.size, costs[result], ways) >= _LEAST_GAIN:
                stored.add(result)
            if not joined or result in stored or len(ways) > _MOST_WAYS:
                ways = {result: 1}
            for var in _operands(equation):
                repeats = _repeats(equation, var, result) if joined else 1
                moved = equation.primitive.name in _MOVES or repeats != 1
                found[var] |= {hash((result, way)) if moved else way: repeats * times for way, times in ways.items()}
    return stored


def _in_bodies(calls: float, equation: Any) -> Any:
    def changed(body: Any) -> Any:
        new = computed_once(body, calls * rounds(equation))
        return body if new is body else as_one_call(functools.partial(evaluate, new), body.invars)  # without constants

    return with_bodies(equation, changed) if equation.primitive.name in _WITH_BODIES else equation


def computed_once(jaxpr: Any, calls: float = 1) -> Any:
    """With barriers where they pay, or `jaxpr` itself. `calls` is how often it runs at a point."""
    flat = inlined(jaxpr)
    deep = with_equations(flat, functools.partial(_in_bodies, calls))
    stored = _worth_storing(deep, calls, _worth_storing(deep, calls, set()))  # one barrier can make the next needless

    def apply(equation: Any, *operands: Any) -> list[Any]:
        results = zip(equation.outvars, bind(equation, *operands), strict=True)
        return [materialize(value) if var in stored else value for var, value in results]

    if not stored and deep is flat:
        return jaxpr
    return jax.make_jaxpr(functools.partial(interpret, deep, apply))(*jaxpr.in_avals)
