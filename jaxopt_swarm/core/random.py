"""Keys of runs, and the random draws that algorithms make."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import checks
from .arrays import rank
from .backend import materialize
from .splitmix import from_words, unit
from .trigonometry import sin_quarter

_LEVY_SIGMA = 0.6965745025576967  # Mantegna's scale for index 3/2


def seed_words(seed: int) -> np.ndarray:
    return np.array(divmod(checks.seed(seed), 2**32), np.uint32)


@functools.partial(jax.jit, inline=True)  # one by one, its operations would each be compiled
def nth_key(words: Any, run: Any) -> Array:
    return jax.random.fold_in(jax.random.fold_in(from_words(words), 0), run)


def run_key(seed: int, run: Any = 0) -> Array:
    """The key that `minimize(..., seed=seed)` gives to run number `run`."""
    index = run if isinstance(run, Array) else np.uint32(checks.whole("run", run, 0, 2**32 - 1))
    return nth_key(seed_words(seed), index)


def fast_key(key: Any) -> Array:
    """Any JAX key as a SplitMix64 key."""
    typed = isinstance(key, Array) and jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    words = jax.random.key_data(key) if typed else key
    if getattr(words, "dtype", None) != np.uint32 or words.ndim != 1:
        raise TypeError(f"key must be one JAX key, such as jax.random.key(0), got {key!r}. For many, vmap.")
    return _folded(words)


@functools.partial(jax.jit, inline=True)
def _folded(words: Array) -> Array:
    fast = from_words(jnp.resize(words, (2,)))
    for word in words[2:]:
        fast = jax.random.fold_in(fast, word)
    return fast


def as_threefry(key: Array) -> Array:
    """A key of JAX's own generator, from the same words."""
    return jax.random.wrap_key_data(jax.random.key_data(key), impl="threefry2x32")


def with_usable_key[T](function: Callable[[Array], T], key: Array) -> T:
    """`function(key)`, traced again with JAX's own generator if it needs that, as `jax.random.poisson` does."""
    try:
        return function(key)
    except NotImplementedError as error:
        if "threefry" not in str(error):
            raise
    return function(as_threefry(key))


class Draws:
    """Independent random arrays from one key: each call gives a new one.

    The calls are counted while tracing, so inside a loop make a new `Draws` from the loop's index.
    """

    def __init__(self, key: Array, dtype: Any) -> None:
        self._key, self._calls, self.dtype = key, 0, np.dtype(dtype)

    def key(self) -> Array:
        self._calls += 1
        return jax.random.fold_in(self._key, np.uint32(self._calls))

    def _unit(self, shape: tuple[int, ...], dtype: Any) -> Array:
        self._calls += 1
        return unit(self._key, self._calls + 1, shape, dtype)

    def uniform(self, *shape: int) -> Array:
        """Uniform on (0, 1)."""
        return self._unit(shape, self.dtype)

    def signed(self, *shape: int) -> Array:
        """Uniform on (-1, 1)."""
        return 2 * self._unit(shape, self.dtype) - 1

    def integers(self, high: Any, *shape: int) -> Array:
        """Uniform on 0, ..., high - 1."""
        return materialize((self._unit(shape, self.dtype) * high).astype(np.int32))

    def others(self, size: Any, members: int, count: int) -> list[Array]:
        """For each of `members`, `count` distinct indices below `size`, none of them its own."""
        return self.distinct(size, members, count, [lax.iota(np.int32, members)])

    def distinct(self, size: Any, members: int, count: int, taken: list[Array] | None = None) -> list[Array]:
        """For each of `members`, `count` distinct indices below `size` that avoid `taken` (ascending)."""
        taken, chosen = list(taken or []), []
        for _ in range(count):
            index = (self._unit((members,), self.dtype) * (size - len(taken))).astype(np.int32)
            for other in taken:
                index += index >= other
            chosen.append(index := materialize(index))
            for place, other in enumerate(taken):
                taken[place], index = jnp.minimum(other, index), jnp.maximum(other, index)
            taken.append(index)
        return chosen

    def permutation(self, size: int) -> Array:
        return rank((self._unit((size,), self.dtype),))

    # The variates below are made flat and in float32, where XLA vectorises log and exp. Their seven digits
    # set the resolution of a step relative to its own size, not that of the point it is added to.
    def _direction(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The sine and cosine of an angle uniform on (-pi/2, pi/2)."""
        turns = materialize(self._unit(shape, np.float32) / 2 - 0.25).ravel()
        return sin_quarter(turns), sin_quarter(0.25 - abs(turns))

    def _squared_radius(self, shape: tuple[int, ...]) -> Array:
        """With `_direction`, Box and Muller's pair of independent normals, the second without its sign."""
        return -2 * jnp.log(materialize(self._unit(shape, np.float32)).ravel())

    def _shaped(self, flat: Array, shape: tuple[int, ...]) -> Array:
        return materialize(flat).reshape(shape).astype(self.dtype)

    def normal(self, *shape: int) -> Array:
        return self._shaped(jnp.sqrt(self._squared_radius(shape)) * self._direction(shape)[0], shape)

    def cauchy(self, *shape: int) -> Array:
        return self._shaped(jnp.divide(*self._direction(shape)), shape)

    def levy(self, *shape: int) -> Array:
        """Mantegna's Levy variate of index 3/2: sigma Z / |Z'|^(2/3)."""
        sine, cosine = self._direction(shape)
        logarithm = materialize(jnp.log(materialize(self._squared_radius(shape) / cosine**4)))
        return self._shaped(_LEVY_SIGMA * sine * jnp.exp(logarithm / 6), shape)
