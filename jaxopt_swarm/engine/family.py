"""Problems of one shape, joined so that one compiled program serves them all."""

import dataclasses
import functools
from collections import defaultdict
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from ..core.footprint import FACTORIZATIONS
from ..core.model import Model
from ..core.splitmix import abstract_key
from ..core.tracing import trace

_MOST_MEMBERS = 16


def _plain(model: Model) -> bool:
    """Others may lack derivatives, split the loop into kernels or go in blocks, and would pass that on."""
    risky, function = ("callback", "while", "custom_", "sort"), model.function
    if function is None or function.primitives.keys() & FACTORIZATIONS or function.footprint.work:
        return False
    if function.parts():  # in a branch, its work on the data alone could not be taken out
        return False
    return not any(word in name for name in function.primitives for word in risky)


def _joined(models: list[Model]) -> list[Model]:
    def branch(i: int, x: Array, data: list[Any], key: Any) -> Any:
        return models[i].function(data[i][0], x, data[i][1], key)  # type: ignore[misc]

    def values(x: Array, args: Any, key: Any) -> Any:
        return lax.switch(args[0], [functools.partial(branch, i) for i in range(len(models))], x, args[1], key)

    first, data = models[0], jax.device_put([(model.captured, model.args) for model in models])
    function, captured = trace(values, first.space.low, (np.int32(0), data), abstract_key() if first.noisy else None)
    return [
        dataclasses.replace(model, function=function, captured=captured, args=(np.int32(i), data))
        for i, model in enumerate(models)
    ]


def share(models: dict[Any, Model]) -> dict[Any, Model]:
    """The same models, with those of one shape as branches of one function."""
    families, shared = defaultdict(list), dict(models)
    for name, model in models.items():
        if _plain(model):
            shape = model.signature, model.dtype, jax.tree.structure(model.space)
            families[shape, model.noisy, model.cheap_padding].append(name)
    for names in families.values():
        for start in range(0, len(names), _MOST_MEMBERS):
            members = names[start : start + _MOST_MEMBERS]
            if len({models[name].function for name in members}) > 1:
                shared.update(zip(members, _joined([models[name] for name in members]), strict=True))
    return shared
