"""A user's function, with some operations in the forms that a CPU computes fastest, or that keep full precision."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from jax.extend import core

from ..jaxprs import as_one_call, edited, with_bodies, with_equations
from . import (
    convolutions,
    draws,
    elementary,
    in_turn,
    long_sums,
    precision,
    products,
    reductions,
    rows,
    running,
    sines,
    solves,
    sorts,
    sums,
)

_REAL, _COMPLEX = ("float32", "float64"), ("complex64", "complex128")


class Form(NamedTuple):
    primitive: str
    suits: Callable[[Any, Counter[str]], bool]  # given an equation, and how often the function calls each primitive
    function: Callable[..., Any]  # of the primitive's operands and parameters
    dtypes: tuple[str, ...] | None = _REAL  # of the first operand, or None for any


# These hold at one point, and are then batched or differentiated.
AT_A_POINT = [
    Form("dot_general", products.sums_pay, products.as_sums, _REAL + _COMPLEX),
    Form("conv_general_dilated", convolutions.shifts_pay, convolutions.as_shifts),
    Form("reduce_sum", sums.is_short, sums.folded_sum),
    Form("reduce_prod", sums.is_short, sums.folded_product),
]
# These change what `vmap` makes of an operation.
BEFORE_A_BATCH = [
    Form("while", in_turn.fills_a_buffer, in_turn.loop, None),
    Form("conv_general_dilated", lambda *_: True, in_turn.convolution, None),
]
# These see all points of a batch, and are never differentiated. Most add kernels to compile, so they do not pay where
# there are many.
IN_A_BATCH = [
    Form("dot_general", products.table_pays, products.as_table),
    Form("conv_general_dilated", convolutions.patches_pay, convolutions.as_patches),
    Form("sin", sines.pays, sines.sin),
    Form("cos", sines.pays, sines.cos),
    Form("asin", elementary.fills_a_vector, elementary.asin),
    Form("acos", elementary.fills_a_vector, elementary.acos),
    Form("atan2", elementary.fills_a_vector, elementary.atan2),
    Form("exp", elementary.complex_exp_pays, elementary.complex_exp, _COMPLEX),
    Form("pow", elementary.is_half_power, elementary.half_power),
    Form("sort", sorts.is_short, sorts.by_pairs),
    Form("sort", sorts.has_one_key, sorts.by_integers),
    Form("top_k", sorts.takes_few, sorts.top_k, ("float64",)),  # XLA has a fast one for float32
    *(
        Form(name, running.pays, functools.partial(running.in_one_pass, operation), (*_REAL, "int32", "int64"))
        for name, operation in running.OPERATIONS.items()
    ),
    Form("lu", solves.pays, solves.lu, _REAL + _COMPLEX),
    Form("triangular_solve", solves.pays, solves.triangular_solve, _REAL + _COMPLEX),
    Form("random_bits", draws.flat_bits_pay, draws.flat_bits, None),
    Form("erf_inv", rows.pays, functools.partial(rows.flat, draws.inverse_erf), ("float64",)),
    Form("erf_inv", draws.inverse_erf_pays, draws.inverse_erf, ("float64",)),
    *(Form(p.name, rows.pays, functools.partial(rows.flat, p.bind)) for p in rows.PRIMITIVES),
]
# These stand in for our compiler options, in a whole search under a caller's `jit`.
WITHOUT_OPTIONS = [
    Form(name, reductions.is_large, functools.partial(reductions.paired, operation, neutral), dtypes)
    for name, operation, neutral, dtypes in reductions.KINDS
]
# These keep the digits that the device would lose, and a GPU from drawing variates in turn.
ON_A_CPU = [Form("reduce_sum", long_sums.is_long, long_sums.in_stages, ("float32", "complex64"))]
ON_A_GPU = [
    *(
        Form(p.name, precision.is_unstated, functools.partial(precision.highest, p), _REAL + _COMPLEX)
        for p in precision.PRIMITIVES
    ),
    Form("random_gamma", draws.has_our_key, draws.gamma_side_by_side, None),
]


def _calling(function: Callable[..., Any], equation: Any) -> Any:
    if any(core.jaxprs_in_params(equation.params)):  # JAX would keep these as long as the function lives
        function = functools.partial(function)
    (call,) = as_one_call(function, equation.invars, **equation.params).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def rewrite(jaxpr: Any, forms: list[Form], calls: Counter[str], closed: Callable[[Any], bool] | None = None) -> Any:
    """Each equation takes the first form that suits it. One that is `closed` stays as it is."""

    def rewritten(equation: Any) -> Any:
        if closed and closed(equation):
            return equation
        equation = with_bodies(equation, lambda body: rewrite(body, forms, calls, closed))
        for primitive, suits, function, dtypes in forms:
            fits = primitive == equation.primitive.name and (not dtypes or equation.invars[0].aval.dtype in dtypes)
            if fits and suits(equation, calls):
                return _calling(function, equation)
        return equation

    return with_equations(jaxpr, rewritten)


def in_forms[T](function: Callable[..., T], forms: list[Form], calls: Counter[str]) -> Callable[..., T]:
    return edited(function, lambda jaxpr: rewrite(jaxpr, forms, calls))
