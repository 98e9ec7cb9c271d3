"""SplitMix64 as a JAX key type, so that all of `jax.random` runs on it.

Steele, Lea and Flood, "Fast splittable pseudorandom number generators", OOPSLA 2014, with
Stafford's Mix13 finaliser. Output i of state s is mix(s + (i + 1) * gamma): a pure function of a
counter that vectorises and compiles to a handful of instructions, where Threefry takes a loop.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.random import define_prng_impl

_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _shift(z: Array, bits: int) -> Array:
    return lax.shift_right_logical(z, np.uint64(bits))


def _output(words: Array, position: Array) -> Array:
    high, low = (lax.convert_element_type(lax.index_in_dim(words, i, 0, False), np.uint64) for i in (0, 1))
    state = lax.bitwise_or(lax.shift_left(high, np.uint64(32)), low)
    z = lax.add(lax.mul(position, _GAMMA), lax.add(state, _GAMMA))
    z = lax.mul(lax.bitwise_xor(z, _shift(z, 30)), np.uint64(0xBF58476D1CE4E5B9))
    z = lax.mul(lax.bitwise_xor(z, _shift(z, 27)), np.uint64(0x94D049BB133111EB))
    return lax.bitwise_xor(z, _shift(z, 31))


def _outputs(words: Array, shape: tuple[int, ...]) -> Array:
    return _output(words, lax.reshape(lax.iota(np.uint64, math.prod(shape)), shape))


def _words(z: Array) -> Array:
    halves = [lax.expand_dims(half, [z.ndim]) for half in (_shift(z, 32), z)]
    return lax.convert_element_type(lax.concatenate(halves, z.ndim), np.uint32)


# JAX calls these four only while it lowers a random primitive, and they take and return 32-bit
# words. The scoped switch therefore gives them uint64 without it reaching the user's program.
def _seed(seed: Array) -> Array:
    with jax.enable_x64(True):
        return _words(lax.convert_element_type(seed, np.uint64))


def _split(words: Array, shape: tuple[int, ...]) -> Array:
    with jax.enable_x64(True):
        return _words(_outputs(words, shape))


def _fold_in(words: Array, data: Array) -> Array:
    with jax.enable_x64(True):
        return _words(_output(words, lax.convert_element_type(data, np.uint64)))


def _bits(words: Array, width: int, shape: tuple[int, ...]) -> Array:
    with jax.enable_x64(True):
        return lax.convert_element_type(_shift(_outputs(words, shape), 64 - width), np.dtype(f"uint{width}"))


SPLITMIX: Any = define_prng_impl(
    key_shape=(2,), seed=_seed, split=_split, random_bits=_bits, fold_in=_fold_in, name="splitmix64", tag="smx"
)


def from_words(words: Any) -> Array:
    """The key whose 64-bit state is these two uint32 words, high word first."""
    return jax.random.wrap_key_data(words, impl=SPLITMIX)
