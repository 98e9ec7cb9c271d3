"""What the engine tells the compiler, and the cache in front of `jit`."""

import functools
import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..core.backend import FUSES_LOOPS, materialize

CACHED_PROGRAMS = 128


def compiler_options(platform: str, dim: int, barriers: bool = True) -> dict[str, Any]:
    """Options for one program; nothing global is set. XLA ignores the name of a pass that it lacks."""
    if platform != "cpu":
        return {}
    # These two turn sums into library calls or scalar windows, at up to twice the time of a step.
    skipped = ["dot-library-rewriter", "tree_reduction_rewriter"]
    options: dict[str, Any] = {"xla_backend_optimization_level": 1}  # vectorises as well as 3, compiles faster
    options["xla_cpu_prefer_vector_width"] = 512  # where the processor has such vectors
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = dim > 12  # the older ones compile twice as fast, but lose on long rows
        # The first drops `materialize`'s barriers before fusion, which makes a step three times slower. The second
        # makes kernels that cannot hold a barrier. `replace_barriers` leaves none.
        skipped += ["cse_barrier_expander", "small-while-loop-hoisting"] * barriers
    return options | {"xla_disable_hlo_passes": ",".join(skipped)}


def runs_alone(lowered: Any) -> bool:
    """Before JAX 0.12, a batched LAPACK call waits on XLA's own thread pool, and one a core deadlocks it."""
    return jax.__version_info__ < (0, 12) and bool(re.search(r'lapack_.*num_batch_dims = "[1-9]', lowered.as_text()))


def compile_lowered(lowered: Any, platform: str, dim: int) -> Any:
    if platform == "cpu" and not FUSES_LOOPS:
        from .kernels import Module  # only here: it loads a dialect that newer JAX has no use for

        module = Module(lowered)
        module.fuse_loops()
        module.replace_barriers()
    return lowered.compile(compiler_options(platform, dim, barriers=False))


@functools.lru_cache(CACHED_PROGRAMS)
def _jitted(function: Callable[..., Any], tree: Any, static: tuple[Any, ...], options: tuple[Any, ...]) -> Any:
    return jax.jit(lambda *leaves: function(*tree.unflatten(leaves), **dict(static)), compiler_options=dict(options))


def cached_jit(function: Callable[..., Any], dim: int, *arguments: Any, **static: Any) -> Any:
    """`jit(function)(*arguments)`, in a bounded cache: JAX's own would keep every problem's jaxpr for ever."""
    leaves, tree = jax.tree.flatten(arguments)
    # Only the outermost jit may carry compiler options. Inside another, even a constant's copy is a tracer.
    outermost = not any(isinstance(leaf, jax.core.Tracer) for leaf in (*leaves, materialize(np.int32(0))))
    options = compiler_options(jax.default_backend(), dim) if outermost else {}
    return _jitted(function, tree, tuple(static.items()), tuple(options.items()))(*leaves)
