"""Functions on short rows, as in a small network or a sample of noise. XLA would take the entries one by one."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from jax import Array, lax

from ..backend import LANES, materialize

_BRIEF = lax.exp_p, lax.expm1_p, lax.log_p, lax.log1p_p, lax.logistic_p, lax.tanh_p
_LONG = (
    lax.erf_inv_p, lax.erfc_p, lax.sinh_p, lax.cosh_p, lax.asinh_p, lax.acosh_p, lax.atanh_p, lax.bessel_i0e_p,
    lax.bessel_i1e_p,
)  # fmt: skip
PRIMITIVES = _BRIEF + _LONG
_CACHE_ENTRIES = 2**14  # only a long formula repays leaving the cache
_MOST_ENTRIES = 2**23  # of a batch, which need not have been stored otherwise


def flat(function: Callable[..., Array], x: Array, **params: Any) -> Array:
    line = materialize(materialize(x).ravel())  # without the outer barrier, the kernel would still go by rows
    return materialize(function(line, **params)).reshape(x.shape)


def are_short(x: Any) -> bool:
    """For a long formula, which loses much on what is left of a row after its whole vectors."""
    return bool(16 * LANES <= x.size <= _MOST_ENTRIES and x.shape[-1] < 8 * LANES)


def pays(equation: Any, calls: Counter[str]) -> bool:
    x, kin = equation.invars[0].aval, _LONG if equation.primitive in _LONG else _BRIEF
    counts = [calls[primitive.name] for primitive in kin if calls[primitive.name]]
    if not are_short(x) or sum(counts) > 6:
        return False
    chained = len(counts) > 1 or calls["random_bits"] > 0  # brief ones may add up to a long formula
    return kin is _LONG or (x.shape[-1] <= 2 * LANES and (chained or x.size <= _CACHE_ENTRIES))
