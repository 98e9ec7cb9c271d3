"""The arrays that a rolled function has computed, and the operations that read addresses from them."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from .addresses import SOURCE, Catalogue, is_whole


def _picked(array: Any, places: np.ndarray, shape: tuple[int, ...]) -> Any:
    """Entries of the flattened array, in `shape`. A slice is faster than a gather, and so is its derivative."""
    if isinstance(array, np.ndarray):  # of constants
        return jnp.asarray(array.ravel()[places].reshape(shape))
    if len(places) == array.size and np.array_equal(places, np.arange(array.size)):
        return array if array.shape == shape else array.reshape(shape)
    line, steps = lax.reshape(array, [array.size]), np.unique(np.diff(places))
    if len(steps) > 1 or (steps < 0).any():
        return line.at[places.astype(np.int32).reshape(shape)].get(
            mode="promise_in_bounds", wrap_negative_indices=False
        )
    stretch = lax.slice_in_dim(line, int(places[0]), int(places[-1]) + 1, int(steps.max(initial=1)))
    return jnp.broadcast_to(stretch, len(places)).reshape(shape)


class Memory:
    def __init__(self, catalogue: Catalogue) -> None:
        self._types = catalogue.types
        self._arrays: list[Any] = []
        self._homes = np.zeros((len(self._types), 2), int)  # of each source: the number of an array, and a place in it
        for source, pool in catalogue.constants.items():
            self.write([source], np.array(pool))

    def write(self, sources: Sequence[int], array: Any) -> None:
        """`array` holds the sources one after the other."""
        size = self._types[sources[0]].size
        self._homes[list(sources)] = [(len(self._arrays), i * size) for i in range(len(sources))]
        self._arrays.append(array)

    def _whole(self, source: int) -> Any:
        (number, offset), aval = self._homes[source], self._types[source]
        array = self._arrays[number]
        return array if array.shape == aval.shape else array.reshape(-1, *aval.shape)[offset // aval.size]

    def read(self, addresses: np.ndarray) -> Any:
        """None for an empty value."""
        if not addresses.size:
            return None
        sources, places = np.divmod(addresses.ravel(), SOURCE)
        if is_whole(addresses):
            return jnp.stack(list(map(self._whole, sources))) if addresses.ndim else self._whole(sources[0])
        numbers, offsets = self._homes[sources].T
        places += offsets
        _, firsts, inverse = np.unique(numbers, return_index=True, return_inverse=True)
        if len(firsts) == 1:
            return _picked(self._arrays[numbers[0]], places, addresses.shape)
        few_runs = np.count_nonzero(np.diff(numbers)) < 2 * len(firsts)  # joining those spares a gather
        order = np.arange(len(numbers)) if few_runs else np.argsort(firsts[inverse], stable=True)  # or else by array
        runs = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
        parts = [_picked(self._arrays[numbers[run[0]]], places[run], run.shape) for run in runs]
        return _picked(lax.concatenate(parts, 0), np.argsort(order), addresses.shape)
