"""A convolution with one channel, as a sum of shifted copies. XLA's own is made for many channels."""

import functools
from collections import Counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..backend import materialize

_TAPS_AT_ONCE = 32  # in one kernel
_MOST_TAPS = 512  # to compile, in all of a function's convolutions


def as_shifts(signal: Array, kernel: Array, *, padding: Any, dimension_numbers: Any, **_: Any) -> Array:
    signal, kernel = signal.transpose(dimension_numbers.lhs_spec), kernel.transpose(dimension_numbers.rhs_spec)
    margins = [(before, after, 0) for before, after in [(0, 0), (0, 0), *padding]]
    signal = materialize(lax.pad(signal, signal.dtype.type(0), margins))
    shape = np.subtract(signal.shape, kernel.shape) + 1

    @functools.partial(jax.checkpoint, prevent_cse=False)  # or reverse mode would keep every copy
    def add(total: Array, tap: Any) -> tuple[Array, None]:
        start, weight = tap
        return total + weight * lax.dynamic_slice(signal, start, shape, allow_negative_indices=False), None

    taps: Any = np.indices(kernel.shape, np.int32).reshape(kernel.ndim, -1).T, materialize(kernel).ravel()
    total = lax.scan(add, jnp.zeros(shape, signal.dtype), taps, unroll=_TAPS_AT_ONCE)[0]
    return materialize(total).transpose(np.argsort(dimension_numbers.out_spec))


def pays(equation: Any, calls: Counter[str]) -> bool:
    how, (signal, kernel), (result,) = equation.params, equation.invars, equation.outvars
    channels = [kernel.aval.shape[axis] for axis in how["dimension_numbers"].rhs_spec[:2]]
    plain = {*channels, *how["window_strides"], *how["lhs_dilation"], *how["rhs_dilation"]} == {1}
    few = min(kernel.aval.size, _TAPS_AT_ONCE) * calls["conv_general_dilated"] <= _MOST_TAPS
    return plain and few and result.aval.dtype == signal.aval.dtype and result.aval.size * kernel.aval.size > 0
