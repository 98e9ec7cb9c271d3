"""Living beside a mesh of devices that the caller has set up."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax


@contextlib.contextmanager
def own_layout() -> Iterator[None]:
    """Put aside the mesh of `jax.set_mesh`, for code that spreads runs over the devices itself."""
    with contextlib.nullcontext() if jax.sharding.get_abstract_mesh().empty else jax.set_mesh(None):
        yield


def meshes(leaves: list[Any]) -> list[Any]:
    """The one in force, and those that the arrays lie on."""
    found = jax.sharding.get_abstract_mesh(), *(jax.typeof(leaf).sharding.mesh for leaf in leaves)
    return [mesh for mesh in found if not mesh.empty]
