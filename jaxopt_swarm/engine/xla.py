"""What the engine tells the compiler, and the cache in front of `jit`."""

import functools
from collections.abc import Callable
from typing import Any

import jax

CACHED_PROGRAMS = 128


def compiler_options(platform: str) -> dict[str, Any]:
    if platform == "cpu" and jax.__version_info__ < (0, 12):
        # These versions drop `materialize`'s barriers before fusing, which makes a step three times slower.
        return {"xla_disable_hlo_passes": "cse_barrier_expander"}
    return {}


@functools.lru_cache(CACHED_PROGRAMS)
def _jitted(function: Callable[..., Any], tree: Any, static: tuple[Any, ...], outermost: bool) -> Any:
    options = compiler_options(jax.default_backend()) if outermost else None
    return jax.jit(lambda *leaves: function(*tree.unflatten(leaves), **dict(static)), compiler_options=options)


def cached_jit(function: Callable[..., Any], *arguments: Any, **static: Any) -> Any:
    """`jit(function)(*arguments)`, in a bounded cache: JAX's own would keep every problem's jaxpr for ever."""
    leaves, tree = jax.tree.flatten(arguments)
    # Only the outermost jit may carry compiler options. Under any transformation, even a copy is a tracer.
    outermost = not any(isinstance(leaf, jax.core.Tracer) for leaf in (*leaves, jax.lax.optimization_barrier(0)))
    return _jitted(function, tree, tuple(static.items()), outermost)(*leaves)
