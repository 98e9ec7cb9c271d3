"""A pytree of arrays as one vector for each dtype. Every array that leaves a program costs a kernel and a buffer."""

from typing import Any

import jax
import numpy as np
from jax import Array, lax


class Packing:
    def __init__(self, shapes: Any) -> None:
        self.leaves, self.tree = jax.tree.flatten(shapes)
        fields: dict[np.dtype, list[Any]] = {}
        for place, leaf in enumerate(self.leaves):
            fields.setdefault(leaf.dtype, []).append((str(place), leaf.dtype, leaf.shape))
        self._records = [np.dtype(parts) for parts in fields.values()]
        self.vectors = [
            jax.ShapeDtypeStruct((record.itemsize // dtype.itemsize,), dtype)
            for dtype, record in zip(fields, self._records, strict=True)
        ]

    def pack(self, tree: Any) -> list[Array]:
        leaves = jax.tree.leaves(tree)
        return [lax.concatenate([a.ravel() for a in leaves if a.dtype == kind.dtype], 0) for kind in self.vectors]

    def unpack(self, tables: list[np.ndarray], columns: list[np.ndarray], rows: slice) -> None:
        """Copy trees, from their vectors one after another, into `rows` of a column for each leaf."""
        for table, record in zip(tables, self._records, strict=True):
            trees = np.frombuffer(table, record)
            for name in record.names or ():
                columns[int(name)][rows] = trees[name]
