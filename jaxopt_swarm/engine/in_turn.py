"""Under a caller's `vmap`, a CPU takes the runs one by one, as in `minimize`."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from ..core.backend import by_device

_DEFERRED = Primitive("deferred")  # a call that is traced only if it is lowered
_DEFERRED.multiple_results = True
_DEFERRED.def_abstract_eval(lambda *_, function, types: types)
mlir.register_lowering(_DEFERRED, mlir.lower_fun(lambda *leaves, function, types: jax.tree.leaves(function(*leaves))))


def _deferred_batch(leaves: Any, axes: Any, function: Any, types: Any) -> tuple[Any, list[int]]:
    size = next(leaf.shape[axis] for leaf, axis in zip(leaves, axes, strict=True) if axis is not None)
    types = tuple(jax.core.ShapedArray((size, *t.shape), t.dtype, t.weak_type) for t in types)
    return _DEFERRED.bind(*leaves, function=jax.vmap(function, tuple(axes)), types=types), [0] * len(types)


batching.primitive_batchers[_DEFERRED] = _deferred_batch


def in_turn_on_cpu[T](function: Callable[..., T]) -> Callable[..., T]:
    """For a function of arrays. A program that is exported to another device has the runs side by side."""
    jitted = jax.jit(function, inline=True)  # which keeps its trace
    wrapped = jax.custom_batching.custom_vmap(jitted)

    def elsewhere(*leaves: Any) -> T:
        """Batching a whole search can take seconds, which a CPU would spend for nothing."""
        shapes, tree = jax.tree.flatten(jitted.eval_shape(*leaves))
        results = _DEFERRED.bind(*leaves, function=jitted, types=tuple(map(jax.typeof, shapes)))
        return jax.tree.unflatten(tree, results)

    @wrapped.def_vmap
    def batched(_: int, mapped: Any, *leaves: Any) -> tuple[T, Any]:
        axes = tuple(0 if flag else None for flag in mapped)
        in_turn = jax.vmap(jax.custom_batching.sequential_vmap(jitted), axes)
        results = by_device(in_turn, jax.vmap(elsewhere, axes), *leaves)
        return results, jax.tree.map(lambda _: True, results)

    return wrapped
