"""How an algorithm's `init` and `step` are called."""

import functools
from typing import Any

from jax import Array

from . import rewrites
from .algorithm import Algorithm
from .context import Context
from .jaxprs import calls_in, edited, is_sealed
from .random import with_usable_key
from .rewrites.shared import computed_once

_POINTS = 30  # that a step is taken to handle


def _called(algorithm: Algorithm, method: str, key: Array, *arguments: Any) -> tuple[Any, Context]:
    returned = with_usable_key(functools.partial(getattr(algorithm, method), *arguments), key)
    if not (isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], Context)):
        raise TypeError(f"{type(algorithm).__name__}.{method} must return (state, ctx), in that order.")
    return returned


def _in_forms(jaxpr: Any) -> Any:
    calls = calls_in(jaxpr, is_sealed)
    jaxpr = computed_once(jaxpr, 1 / _POINTS)
    for forms in (rewrites.AT_A_POINT, rewrites.ON_A_CPU, rewrites.IN_A_BATCH):
        jaxpr = rewrites.rewrite(jaxpr, forms, calls, is_sealed)
    return jaxpr


def init(algorithm: Algorithm, ctx: Context, key: Array) -> tuple[Any, Context]:
    return _called(algorithm, "init", key, ctx)


def step(algorithm: Algorithm, state: Any, ctx: Context, key: Array) -> tuple[Any, Context]:
    """A user's step gets the faster forms where the objective has them. Ours are written in those forms."""
    function, ours = ctx.scene.model.function, str(algorithm.step.__module__).startswith("jaxopt_swarm.")
    if ours or function is None or not function.on_cpu:
        return _called(algorithm, "step", key, state, ctx)
    state, inner = edited(lambda: _called(algorithm, "step", key, state, ctx.view(sealing=True)), _in_forms)()
    return state, ctx.resume(inner)
