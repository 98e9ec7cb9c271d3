"""A convolution as a sum of shifted copies if it has one channel, and else as a matrix product.

XLA's own is fast for float32 with many channels on the last axis. Otherwise it mostly takes one term at a time.
"""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..backend import lengthened, materialize
from ..linalg import LIBRARY_SIZE

_TAPS_AT_ONCE = 32  # in one kernel
_MOST_TAPS = 512  # to compile, in all of a function's convolutions
_PATCH_ENTRIES = 2**16  # in a block
_MOST_ENTRIES = 2**27  # of a signal, whose positions are 32-bit integers
_WIDE = 64  # filters times channels, above which XLA's library wins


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


def shifts_pay(equation: Any, calls: Counter[str]) -> bool:
    how, (signal, kernel), (result,) = equation.params, equation.invars, equation.outvars
    channels = [kernel.aval.shape[axis] for axis in how["dimension_numbers"].rhs_spec[:2]]
    plain = {*channels, *how["window_strides"], *how["lhs_dilation"], *how["rhs_dilation"]} == {1}
    few = min(kernel.aval.size, _TAPS_AT_ONCE) * calls["conv_general_dilated"] <= _MOST_TAPS
    return plain and few and result.aval.dtype == signal.aval.dtype and result.aval.size * kernel.aval.size > 0


def as_patches(signal: Array, kernel: Array, *, window_strides: Any, dimension_numbers: Any, **how: Any) -> Array:
    """The windows as the rows of a matrix, times the kernel. They go in blocks that stay in the cache."""
    (batch, channel, *axes), (outward, inward, *taps) = dimension_numbers[:2]
    signal, kernel = signal.transpose(batch, *axes, channel), kernel.transpose(*taps, inward, outward)
    margins = [(*ends, spread - 1) for ends, spread in zip(how["padding"], how["lhs_dilation"], strict=True)]
    signal = materialize(lax.pad(signal, signal.dtype.type(0), [(0, 0, 0), *margins, (0, 0, 0)]))
    *window, channels, filters = kernel.shape
    shape = len(signal), *(np.subtract(signal.shape[1:-1], window) // window_strides + 1).tolist()
    pitch = np.cumprod(signal.shape[:0:-1])[::-1].tolist()  # from one entry to the next, along each axis
    corners = _grid(shape, np.multiply(pitch, (1, *window_strides)))
    # Along the last axis a window's taps and channels lie side by side, and are read as one line.
    lines, length = _grid(window[:-1], pitch[1:-1]), window[-1] * channels
    flat, matrix = signal.ravel(), materialize(kernel.reshape(-1, filters))

    def product(corners: Array) -> Array:
        starts, along = materialize((corners[:, None] + lines)[..., None]), lax.GatherDimensionNumbers((2,), (), (0,))
        return lax.collapse(lax.gather(flat, starts, along, (length,), mode="promise_in_bounds"), 1) @ matrix

    blocks = math.ceil(len(corners) / max(_PATCH_ENTRIES // len(matrix), LIBRARY_SIZE))
    table = lax.map(product, lengthened(corners, -len(corners) % blocks).reshape(blocks, -1))
    result = lax.collapse(table, 0, 2)[: len(corners)].reshape(*shape, filters)
    first, last, *middle = dimension_numbers.out_spec
    return result.transpose(np.argsort([first, *middle, last]))


def _grid(shape: Sequence[int], pitch: Any) -> Array:
    """The flat positions of all entries of an array whose axes have these steps."""
    steps = (int(step) * lax.broadcasted_iota(np.int32, tuple(shape), axis) for axis, step in enumerate(pitch))
    return sum(steps, jnp.zeros(shape, np.int32)).ravel()


def patches_pay(equation: Any, calls: Counter[str]) -> bool:
    how, (signal, kernel), (result,) = equation.params, equation.invars, equation.outvars
    (_, channel, *_), taps, _ = how["dimension_numbers"]
    filters, channels, *window = (kernel.aval.shape[axis] for axis in taps)
    plain = {how["feature_group_count"], how["batch_group_count"], *how["rhs_dilation"]} == {1} and window
    sized = result.aval.size > 0 and 0 < signal.aval.size <= _MOST_ENTRIES // math.prod(how["lhs_dilation"])
    wide = signal.aval.dtype == np.float32 and channel == signal.aval.ndim - 1 and filters * channels > _WIDE
    return bool(plain and sized and result.aval.dtype == signal.aval.dtype and filters * channels >= 4 and not wide)
