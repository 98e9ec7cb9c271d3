"""A pytree of arrays as one vector for each dtype. Every array that leaves a program costs a kernel and a buffer."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array, lax


class Packing:
    def __init__(self, shapes: Any) -> None:
        self.leaves, self.tree = jax.tree.flatten(shapes)
        lengths = dict.fromkeys((leaf.dtype for leaf in self.leaves), 0)
        self._places: list[tuple[int, slice]] = []
        for leaf in self.leaves:
            start = lengths[leaf.dtype]
            lengths[leaf.dtype] += leaf.size
            self._places.append((list(lengths).index(leaf.dtype), slice(start, start + leaf.size)))
        self.vectors = [jax.ShapeDtypeStruct((length,), dtype) for dtype, length in lengths.items()]

    def pack(self, tree: Any) -> list[Array]:
        leaves = jax.tree.leaves(tree)
        return [lax.concatenate([a.ravel() for a in leaves if a.dtype == kind.dtype], 0) for kind in self.vectors]

    def unpack(self, tables: list[np.ndarray]) -> Iterator[np.ndarray]:
        """The leaves of many trees, from their vectors stacked as rows."""
        for leaf, (table, columns) in zip(self.leaves, self._places, strict=True):
            yield tables[table][:, columns].reshape(len(tables[table]), *leaf.shape)
