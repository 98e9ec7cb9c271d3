"""The size of an objective that is tiny throughout. An absolute floor on errors would tie all of its runs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jax import Array

from ..core.model import Model
from ..core.random import run_key
from ..engine.result import Result
from ..engine.xla import cached_jit

_TINY = 1e-3
_PROBES = 64
_EARLY = 1000  # evaluations. A later checkpoint may be small only because the run has converged.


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


def largest_finite(*values: np.ndarray) -> float:
    return max(float(np.max(abs(part), initial=0, where=np.isfinite(part))) for part in values)


def scale(results: Sequence[Result], model: Model | None = None) -> float:
    """The largest |f| in the runs and at random points if that is tiny, else 1. A black box gets no extra calls.

    Without `model` it takes that of a fresh result. Results from files do not say enough.
    """
    fresh = (result.about.inspector.model for result in results if result.about and result.about.inspector)
    if (model := model or next(fresh, None)) is None:
        return 1.0
    histories = [result.history for result in results if result.history is not None]
    size = largest_finite(*(result.fun for result in results), *(history.fun for history in histories))
    if size < _TINY and model.function is not None:
        size = max(size, largest_finite(*_at_random_points(model)))
    elif not any(np.min(history.nfev) <= _EARLY for history in histories):
        return 1.0
    return size if 0 < size < _TINY else 1.0


def scales_of(outcomes: Mapping[Any, Any], models: Mapping[str, Model] | None = None) -> dict[str, float]:
    """By problem, from outcomes by (problem, algorithm). Other keys are those of audits."""
    results = defaultdict(list)
    for cell, outcome in outcomes.items():
        if len(cell) == 2:
            results[cell[0]].append(outcome)
    return {problem: scale(runs, (models or {}).get(problem)) for problem, runs in results.items()}
