"""What the engine tells the compiler, and the cache in front of `jit`."""

import functools
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..core.algorithm import Algorithm
from ..core.backend import FUSES_LOOPS, identity, materialize
from .meshes import meshes, split_by_xla

CACHED_PROGRAMS = 128


def compiler_options(platform: str, dim: int) -> dict[str, Any]:
    """Options for one program; nothing global is set. XLA ignores the name of a pass that it lacks."""
    if platform != "cpu":
        return {}
    # These two turn sums into library calls or scalar windows, at up to twice the time of a step.
    skipped = ["dot-library-rewriter", "tree_reduction_rewriter"]
    options: dict[str, Any] = {"xla_backend_optimization_level": 1}  # vectorises as well as 3, compiles faster
    options["xla_cpu_prefer_vector_width"] = 512  # where the processor has such vectors
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = dim > 12  # the older ones compile twice as fast, but lose on long rows
    return options | {"xla_disable_hlo_passes": ",".join(skipped)}


def runs_alone(lowered: Any) -> bool:
    """Before JAX 0.12, a batched LAPACK call waits on XLA's own thread pool, and one a core deadlocks it."""
    return jax.__version_info__ < (0, 12) and bool(re.search(r'lapack_.*num_batch_dims = "[1-9]', lowered.as_text()))


def _module(*arguments: Any) -> Any:
    from .kernels import Module  # only here: it loads a dialect that newer JAX has no use for

    return Module(*arguments)


def shares_launches(algorithm: Algorithm, lower_start: Callable[[], Any]) -> bool:
    """Whether runs should step together on a CPU: where members go one by one, and each operation is a kernel."""
    return algorithm.in_turns and not FUSES_LOOPS and not _module(lower_start().compiler_ir()).fits_a_kernel()


def compile_lowered(lowered: Any, platform: str, dim: int) -> Any:
    if platform == "cpu" and not FUSES_LOOPS:
        _module(lowered.compiler_ir()).fuse()
    return lowered.compile(compiler_options(platform, dim))


def _fuse_producer(ctx: Any, value: Any) -> list[Any]:
    """A caller compiles its own program, so this changes our function in it as soon as that has been lowered."""
    call, context = value.owner, ctx.module_context
    # A kernel is not StableHLO, and cannot hold what XLA adds when it splits a program.
    allowed = not (context.lowering_parameters.for_export or split_by_xla(context.axis_context))
    if allowed and getattr(call, "name", "") == "func.call":
        name = call.attributes["callee"].value
        if name.startswith("fusable"):
            _module(context.module, name).fuse()
    return [value]


_FUSED = identity("fused", _fuse_producer, cacheable=False)


@functools.lru_cache(CACHED_PROGRAMS)
def _jitted(function: Callable[..., Any], tree: Any, static: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    def fusable(*leaves: Any) -> Any:
        return function(*tree.unflatten(leaves), **dict(static))

    def fused(*leaves: Any) -> Any:
        return jax.tree.map(_FUSED.bind, jax.jit(fusable)(*leaves))

    return jax.jit(fusable if FUSES_LOOPS else fused, compiler_options=dict(options))


def cached_jit(function: Callable[..., Any], dim: int, *arguments: Any, **static: Any) -> Any:
    """`jit(function)(*arguments)`, in a bounded cache: JAX's own would keep every problem's jaxpr for ever."""
    leaves, tree = jax.tree.flatten(arguments)
    # Only the outermost jit may carry compiler options. Inside another, even a constant's copy is a tracer.
    outermost = not any(isinstance(leaf, jax.core.Tracer) for leaf in (*leaves, materialize(np.int32(0))))
    options = compiler_options(jax.default_backend(), dim) if outermost else {}
    try:
        return _jitted(function, tree, tuple(static.items()), tuple(options.items()))(*leaves)
    except Exception as error:
        if any(mesh.explicit_axes for mesh in meshes(leaves)):  # JAX cannot infer the sharding of a gather
            error.add_note(
                "js.run, js.init and js.advance do not support a mesh with Explicit axes, the default of "
                "jax.make_mesh. Put jax.shard_map(..., check_vma=False) around the call, or use Auto axes."
            )
        raise
