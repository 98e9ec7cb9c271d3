"""The size of an objective that is tiny throughout. An absolute floor on errors would tie all of its runs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jax import Array

from ..core.arrays import largest_finite
from ..core.model import Model
from ..core.random import run_key
from ..engine.result import Result
from ..engine.xla import cached_jit

_TINY = 1e-3
_PROBES = 64
_EARLY = 1000  # evaluations. A checkpoint this early stands in for a stored cell's missing `first_size`.


def _objective(model: Model, unit: Array, key: Array | None) -> Array:
    low, high = model.space.box()
    return model.values(model.space.decode(low + unit * (high - low)), key).f


def _at_random_points(model: Model) -> Iterator[np.ndarray]:
    """Until one is not tiny. One point at a time compiles fastest, and mostly the first decides."""
    rng = np.random.default_rng(0)
    for probe in range(_PROBES):
        key = run_key(0, probe) if model.noisy else None
        yield (f := np.asarray(cached_jit(_objective, model, rng.random(model.dim, model.dtype), key)))
        if largest_finite(f) >= _TINY:
            return


def scale(results: Sequence[Result], model: Model | None = None) -> float:
    """The largest |f| in the runs and at random points if that is tiny, else 1.

    A black box's random points are its first population. Others need `model`, or a result that is not from a file.
    """
    abouts = [result.about for result in results if result.about]
    model = model or next((about.inspector.model for about in abouts if about.inspector), None)
    histories = [result.history for result in results if result.history is not None]
    size = largest_finite(*(result.fun for result in results), *(history.fun for history in histories))
    if firsts := [about.first_size for about in abouts if about.first_size is not None]:
        size = max(size, *firsts)
    elif model is not None and model.function is not None:
        size = max(size, largest_finite(*_at_random_points(model))) if size < _TINY else size
    elif model is None or not any(np.min(history.nfev) <= _EARLY for history in histories):
        return 1.0
    return size if 0 < size < _TINY else 1.0


def scales_of(outcomes: Mapping[Any, Any], models: Mapping[str, Model] | None = None) -> dict[str, float]:
    """By problem, from outcomes by (problem, algorithm). Other keys are those of audits."""
    results = defaultdict(list)
    for cell, outcome in outcomes.items():
        if len(cell) == 2:
            results[cell[0]].append(outcome)
    return {problem: scale(runs, (models or {}).get(problem)) for problem, runs in results.items()}
