"""`exp`, `log` and their kin on short rows, as in a small network. XLA would take the entries one by one."""

from collections import Counter
from typing import Any

from jax import Array, lax

from ..backend import LANES, materialize

PRIMITIVES = lax.exp_p, lax.expm1_p, lax.log_p, lax.log1p_p, lax.logistic_p, lax.tanh_p
_MOST_ENTRIES = 2**14  # more leave the cache


def flat(primitive: Any, x: Array, **params: Any) -> Array:
    line = materialize(materialize(x).ravel())  # without the outer barrier, the kernel would still go by rows
    return materialize(primitive.bind(line, **params)).reshape(x.shape)


def pays(equation: Any, calls: Counter[str]) -> bool:
    x, count = equation.invars[0].aval, sum(calls[primitive.name] for primitive in PRIMITIVES)
    return 16 * LANES <= x.size <= _MOST_ENTRIES and x.shape[-1] <= 2 * LANES and count <= 6
