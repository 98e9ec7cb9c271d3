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

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _shift(z: Array, bits: int) -> Array:
    return lax.shift_right_logical(z, np.uint64(bits))


def _output(words: Array, position: Array) -> Array:
    """For words of shape (*keys, 2), an array of shape (*keys, *position.shape)."""
    wide, keys = lax.convert_element_type(words, np.uint64), words.shape[:-1]
    high, low = (lax.index_in_dim(wide, i, len(keys), False) for i in (0, 1))
    state = lax.add(lax.bitwise_or(lax.shift_left(high, np.uint64(32)), low), _GAMMA)
    state = lax.broadcast_in_dim(state, keys + position.shape, range(len(keys)))
    z = lax.add(state, lax.broadcast(lax.mul(position, _GAMMA), keys))
    z = lax.mul(lax.bitwise_xor(z, _shift(z, 30)), np.uint64(0xBF58476D1CE4E5B9))
    z = lax.mul(lax.bitwise_xor(z, _shift(z, 27)), np.uint64(0x94D049BB133111EB))
    return lax.bitwise_xor(z, _shift(z, 31))


def _outputs(words: Array, shape: tuple[int, ...], first: int = 0) -> Array:
    return _output(words, lax.add(lax.reshape(lax.iota(np.uint64, math.prod(shape)), shape), np.uint64(first)))


def _words(z: Array) -> Array:
    halves = [lax.expand_dims(half, [z.ndim]) for half in (_shift(z, 32), z)]
    return lax.convert_element_type(lax.concatenate(halves, z.ndim), np.uint32)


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
        return _words(_output(words, lax.convert_element_type(data, np.uint64)))


def _bits(words: Array, width: int, shape: tuple[int, ...]) -> Array:
    with jax.enable_x64(True):
        return lax.convert_element_type(_shift(_outputs(words, shape), 64 - width), np.dtype(f"uint{width}"))


def _unit(words: Array, *, stream: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
    info, word = np.finfo(dtype), np.dtype(f"uint{8 * dtype.itemsize}")
    with jax.enable_x64(True):
        mantissa = lax.convert_element_type(_shift(_outputs(words, shape, stream << 40), 64 - info.nmant), word)
        one_to_two = lax.bitcast_convert_type(lax.bitwise_or(mantissa, dtype.type(1).view(word)), dtype)
        return lax.sub(one_to_two, dtype.type(1 - info.eps / 2))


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
    """Uniform on (0, 1) without its ends, from the key's outputs number 2^40 `stream` and on.

    One primitive and no key splitting: draws would otherwise be most of what there is to compile.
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
