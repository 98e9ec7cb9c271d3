"""SplitMix64 as a JAX key type, so that all of `jax.random` runs on it.

Steele, Lea and Flood, "Fast splittable pseudorandom number generators", OOPSLA 2014, with
Stafford's Mix13 finaliser. Output i of state s is mix(s + (i + 1) * gamma): a pure function of a
counter that vectorises and compiles to a handful of instructions, where Threefry takes a loop.
"""

import math
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.extend.random import define_prng_impl
from jax.interpreters import batching, mlir

_GAMMA = 0x9E3779B97F4A7C15
_ROW = 16  # each row of a draw starts at a multiple of this many outputs


def _shift(z: Array, bits: int) -> Array:
    return lax.shift_right_logical(z, np.uint64(bits))


def _state(words: Array, skipped: int = 0) -> Array:
    """The 64-bit states of words of shape (*keys, 2), just before they give output number `skipped`."""
    high, low = (lax.convert_element_type(lax.index_in_dim(words, i, -1, False), np.uint64) for i in (0, 1))
    ahead = np.uint64((skipped + 1) * _GAMMA % 2**64)
    return lax.add(lax.bitwise_or(lax.shift_left(high, np.uint64(32)), low), ahead)


def _advance(state: Array, steps: Array, stride: int = 1) -> Array:
    """Each state after each of `stride` times `steps` steps, with shape (*state.shape, *steps.shape)."""
    distance = lax.broadcast(lax.mul(steps, np.uint64(stride * _GAMMA % 2**64)), state.shape)
    return lax.add(lax.broadcast_in_dim(state, distance.shape, range(state.ndim)), distance)


def _mix(z: Array) -> Array:
    z = lax.mul(lax.bitwise_xor(z, _shift(z, 30)), np.uint64(0xBF58476D1CE4E5B9))
    z = lax.mul(lax.bitwise_xor(z, _shift(z, 27)), np.uint64(0x94D049BB133111EB))
    return lax.bitwise_xor(z, _shift(z, 31))


def _count(shape: tuple[int, ...]) -> Array:
    return lax.reshape(lax.iota(np.uint64, math.prod(shape)), shape)


def _outputs(words: Array, shape: tuple[int, ...]) -> Array:
    return _mix(_advance(_state(words), _count(shape)))


def _words(z: Array) -> Array:
    halves = [lax.expand_dims(lax.convert_element_type(half, np.uint32), [z.ndim]) for half in (_shift(z, 32), z)]
    return lax.concatenate(halves, z.ndim)  # last, so that XLA cancels it against the next `_state`


# JAX calls the functions below only while it lowers a random primitive, and they take and return 32-bit
# words. The scoped switch therefore gives them uint64 without it reaching the user's program.
def _seed(seed: Array) -> Array:
    with jax.enable_x64(True):
        return _words(lax.convert_element_type(seed, np.uint64))


def _split(words: Array, shape: tuple[int, ...]) -> Array:
    with jax.enable_x64(True):
        return _words(_outputs(words, shape))


def _fold_in(words: Array, data: Any) -> Array:
    with jax.enable_x64(True):
        return _words(_mix(_advance(_state(words), lax.convert_element_type(data, np.uint64))))


def _bits(words: Array, width: int, shape: tuple[int, ...]) -> Array:
    with jax.enable_x64(True):
        return lax.convert_element_type(_shift(_outputs(words, shape), 64 - width), np.dtype(f"uint{width}"))


def _unit(words: Array, *, stream: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    word, mantissa = np.dtype(f"uint{8 * dtype.itemsize}"), np.finfo(dtype).nmant
    (pair, half), bits = divmod(stream, 2), min(mantissa, 32)
    with jax.enable_x64(True):
        rows = _advance(_state(words, pair << 40), _count(shape[:-1]), _ROW * -(-math.prod(shape[-1:]) // _ROW))
        z = _mix(_advance(rows, _count(shape[-1:])))
        excess = 64 - 32 * half - mantissa  # shifting by it puts the half at the top of a float's fraction
        z = lax.convert_element_type(_shift(z, excess) if excess > 0 else lax.shift_left(z, np.uint64(-excess)), word)
        fraction = lax.bitwise_and(z, word.type((2**bits - 1) << (mantissa - bits)))
        one_to_two = lax.bitcast_convert_type(lax.bitwise_or(fraction, dtype.type(1).view(word)), dtype)
        return lax.sub(one_to_two, dtype.type(1 - 0.5 ** (bits + 1)))


_UNIT = Primitive("splitmix_unit")
_UNIT.def_impl(_unit)
_UNIT.def_abstract_eval(
    lambda words, *, stream, shape, dtype: words.update(shape=words.shape[:-1] + shape, dtype=dtype)
)
batching.primitive_batchers[_UNIT] = lambda words, axes, **how: (
    _UNIT.bind(jax.numpy.moveaxis(words[0], axes[0], 0), **how),
    0,
)
mlir.register_lowering(_UNIT, mlir.lower_fun(_unit, multiple_results=False))


def unit(key: Array, stream: int, shape: tuple[int, ...], dtype: Any) -> Array:
    """Uniform on (0, 1) without its ends, with 32 random bits, or the 23 that float32 holds.

    Streams 2k and 2k + 1 are the high and low halves of the key's outputs from number 2^40 k on, so two
    draws of one shape cost one. Spare coordinates leave the draws of the others as they are.
    It is one primitive and splits no key: draws would otherwise be most of what there is to compile.
    """
    return _UNIT.bind(jax.random.key_data(key), stream=stream, shape=shape, dtype=np.dtype(dtype))


SPLITMIX: Any = define_prng_impl(
    key_shape=(2,), seed=_seed, split=_split, random_bits=_bits, fold_in=_fold_in, name="splitmix64", tag="smx"
)


def from_words(words: Any) -> Array:
    """The key whose 64-bit state is these two uint32 words, high word first."""
    return jax.random.wrap_key_data(words, impl=SPLITMIX)


def abstract_key() -> Any:
    """The type of a key, for tracing."""
    return jax.eval_shape(from_words, np.zeros(2, np.uint32))
