"""What the engine tells the compiler, and the cache in front of `jit`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..core.backend import materialize
from ..core.model import Model
from ..core.tracing import CACHED_PROGRAMS
from .meshes import meshes


def compiler_options(platform: str, library: bool = False) -> dict[str, Any]:
    """Options for one program; nothing global is set. XLA ignores the name of a pass that it lacks.

    `library` lets XLA hand products to its library, for a program whose sums are `WITHOUT_OPTIONS`.
    """
    if platform != "cpu":
        return {}
    return {
        "xla_backend_optimization_level": 1,  # vectorises as well as 3, compiles faster
        "xla_cpu_prefer_vector_width": 512,  # where the processor has such vectors
        # These two turn sums into scalar windows or library calls, at up to twice the time of a step.
        "xla_disable_hlo_passes": "tree_reduction_rewriter" + ("" if library else ",dot-library-rewriter"),
    }


def _opaque(part: Any) -> Any:
    """Under a caller's `jit` a problem's numbers are constants, and XLA would turn x / 49 into x * (1 / 49)."""
    if not isinstance(part, Model):
        return part
    # One by one, or a leaf's tangent would give all others one.
    return dataclasses.replace(part, captured=jax.tree.map(jax.lax.optimization_barrier, part.captured))


@functools.lru_cache(CACHED_PROGRAMS)
def _jitted(function: Callable[..., Any], tree: Any, static: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    def program(*leaves: Any) -> Any:
        arguments = jax.tree.map(_opaque, tree.unflatten(leaves), is_leaf=lambda part: isinstance(part, Model))
        return function(*arguments, **dict(static))

    return jax.jit(program, compiler_options=dict(options))


def cached_jit(function: Callable[..., Any], *arguments: Any, **static: Any) -> Any:
    """`jit(function)(*arguments)`, in a bounded cache: JAX's own would keep every problem's jaxpr for ever."""
    leaves, tree = jax.tree.flatten(arguments)
    # Only the outermost jit may carry compiler options. Inside another, even a constant's copy is a tracer.
    outermost = not any(isinstance(leaf, jax.core.Tracer) for leaf in (*leaves, materialize(np.int32(0))))
    options = compiler_options(jax.default_backend()) if outermost else {}
    try:
        return _jitted(function, tree, tuple(static.items()), tuple(options.items()))(*leaves)
    except Exception as error:
        if any(mesh.explicit_axes for mesh in meshes(leaves)):  # JAX cannot infer the sharding of a gather
            error.add_note(
                "js.run, js.init and js.advance do not support a mesh with Explicit axes, the default of "
                "jax.make_mesh. Put jax.shard_map(..., check_vma=False) around the call, or use Auto axes."
            )
        raise
