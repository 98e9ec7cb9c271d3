"""What a sweep varies: the names of axes, and the settings that they span."""

import copy
import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core import checks
from ..core.settings import Settings
from ..core.variables import Choice, Integer, Log, parse_bounds

MAX_SETTINGS = 10_000_000


class Axis(NamedTuple):
    """A place in {"algorithm": ..., "constraints": ..., "args": ...}."""

    path: tuple[Any, ...]
    traced: bool


def _children(node: Any) -> dict[Any, Any]:
    if dataclasses.is_dataclass(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    if hasattr(node, "_asdict"):
        return node._asdict()
    if isinstance(node, Mapping):
        return dict(node)
    return dict(enumerate(node)) if isinstance(node, list | tuple) else {}


def axes_of(roots: dict[str, Any]) -> dict[str, Axis]:
    """Every name that can be swept. A setting of the algorithm needs no prefix."""
    found: dict[str, Axis] = {}

    def visit(node: Any, path: tuple[Any, ...], traced: bool) -> None:
        for name, child in _children(node).items():
            visit(child, (*path, name), traced and (not isinstance(node, Settings) or name in node.traced_fields))
        if not _children(node) and not isinstance(node, Settings) and (node is not None or path[0] != "args"):
            plain = path[0] == "algorithm" and path[-1] not in found
            found[path[-1] if plain else ".".join(map(str, path))] = Axis(path, traced)

    for root, node in roots.items():
        visit(node, (root,), True)
    return found


def replaced(node: Any, changes: dict[tuple[Any, ...], Any], validate: bool = True) -> Any:
    """A copy of `node` with the values at some paths changed."""
    if () in changes:
        return changes[()]
    old = _children(node)
    new = {
        name: replaced(old[name], {path[1:]: value for path, value in changes.items() if path[0] == name}, validate)
        for name in dict.fromkeys(path[0] for path in changes)
    }
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        if validate:
            return dataclasses.replace(node, **new)
        node = copy.copy(node)
        for name, value in new.items():
            object.__setattr__(node, name, value)
        return node
    if hasattr(node, "_replace"):
        return node._replace(**new)
    return old | new if isinstance(node, Mapping) else type(node)((old | new).values())


def _listed(name: str, values: Any) -> np.ndarray:
    if isinstance(values, Log | Integer):
        raise TypeError(f"Axis {name!r} is a range. Give samples= to draw from it, or list its values.")
    array = np.array(values.values if isinstance(values, Choice) else values)
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(f"Axis {name!r} must list at least one value, got {values!r}.")
    return array


def _sampled(ranges: Mapping[str, Any], sampling: str, samples: int, seed: int) -> dict[str, np.ndarray]:
    from scipy.stats import qmc

    space, rng = parse_bounds(dict(ranges)), np.random.default_rng(seed)
    if sampling == "sobol":
        unit = qmc.Sobol(space.names.size, seed=rng).random_base2(math.ceil(math.log2(samples)))[:samples]
    else:
        unit = rng.random((samples, space.names.size))
    low, high = (np.asarray(end) for end in space.box())
    values = space.names.unpack(np.asarray(space.decode(low + unit * (high - low))))
    return {name: v.astype(int) if isinstance(ranges[name], Integer) else v for name, v in values.items()}


def span(
    axes: Any, sampling: str | None, samples: int | None, seed: int
) -> tuple[dict[str, np.ndarray], tuple[int, ...]]:
    """Each axis's values, and the shape of the settings: an axis each for a grid, otherwise one in all."""
    if not isinstance(axes, Mapping) or not axes:
        raise TypeError(f'axes must be a dict such as {{"inertia": [0.4, 0.9]}}, got {axes!r}.')
    sampling = checks.lookup(
        "sampling", sampling or ("grid" if samples is None else "sobol"), ["grid", "zip", "random", "sobol"]
    )
    if (sampling in ("random", "sobol")) != (samples is not None):
        raise ValueError(f'samples= goes with sampling="random" or "sobol", got {sampling!r} and samples={samples}.')
    if samples is not None:
        samples = checks.whole("samples", samples, 1, MAX_SETTINGS)
        return _sampled(axes, sampling, samples, seed), (samples,)
    values = {name: _listed(name, listed) for name, listed in axes.items()}
    shape = tuple(len(array) for array in values.values())
    if sampling == "zip" and len(set(shape)) > 1:
        raise ValueError(f"Zipped axes must be equally long, got {dict(zip(values, shape, strict=True))}.")
    shape = shape[:1] if sampling == "zip" else shape
    checks.whole("The number of settings", math.prod(shape), 1, MAX_SETTINGS)
    return values, shape


def setting(columns: dict[str, np.ndarray], index: Any) -> dict[str, Any]:
    """One setting, as plain values."""
    return {name: column[index, ...].tolist() for name, column in columns.items()}


def columns(values: dict[str, np.ndarray], shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Each axis's value in every setting, in the order of the flattened shape."""
    if len(shape) == 1:
        return values
    return {name: array[index.ravel()] for (name, array), index in zip(values.items(), np.indices(shape), strict=True)}
