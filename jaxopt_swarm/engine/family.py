"""Problems of one shape, joined so that one compiled program serves them all."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from ..core.footprint import FACTORIZATIONS
from ..core.model import Model
from ..core.splitmix import abstract_key
from ..core.tracing import trace

_MOST_BRANCHES = 16


def _plain(model: Model) -> bool:
    """Others may lack derivatives, split the loop into kernels or go in blocks, and would pass that on."""
    risky, function = ("callback", "while", "custom_", "sort"), model.function
    if function is None or function.primitives.keys() & FACTORIZATIONS or function.versions.footprint.work:
        return False
    if function.parts():  # in a branch, its work on the data alone could not be taken out
        return False
    return not any(word in name for name in function.primitives for word in risky)


def _joined(groups: Sequence[dict[Any, Model]]) -> Iterator[tuple[Any, Model]]:
    """Each group has one function, and becomes one branch."""
    firsts = [next(iter(group.values())) for group in groups]

    def branch(i: int, x: Array, data: list[Any], key: Any) -> Any:
        return firsts[i].function(data[i], x, key)  # type: ignore[misc]

    def values(x: Array, args: Any, key: Any) -> Any:
        return lax.switch(args[0], [functools.partial(branch, i) for i in range(len(groups))], x, args[1], key)

    data, key = jax.device_put([model.captured for model in firsts]), abstract_key() if firsts[0].noisy else None
    function, captured = trace(values, firsts[0].space.low, (np.int32(0), data), key)
    for i, group in enumerate(groups):
        for name, model in group.items():
            own = data[i] if model is firsts[i] else jax.device_put(model.captured)
            args = np.int32(i), [*data[:i], own, *data[i + 1 :]]
            yield name, dataclasses.replace(model, function=function, captured=captured, args=args)


def share(models: dict[Any, Model]) -> dict[Any, Model]:
    """The same models, with those of one shape as branches of one function."""
    shared = {name: model.general() for name, model in models.items()}
    families: dict[Any, Any] = defaultdict(lambda: defaultdict(dict))
    for name, model in shared.items():
        if _plain(model):
            shape = model.signature, model.dtype, jax.tree.structure(model.space)
            families[shape, model.noisy, model.cheap_padding][model.function][name] = model
    for family in families.values():
        for groups in itertools.batched(family.values(), _MOST_BRANCHES, strict=False):
            shared.update(_joined(groups) if len(groups) > 1 else ())
    return shared
