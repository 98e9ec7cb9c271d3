"""The size of an objective that is tiny throughout. An absolute floor on errors would tie all of its runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from ..core.model import Model
from ..core.random import Draws, run_key
from ..engine.result import Result
from ..engine.xla import cached_jit

_TINY = 1e-3
_PROBES = 64
_EARLY = 1000  # evaluations. A later checkpoint may be small only because the run has converged.


def _at_random_points(model: Model, key: Array) -> Array:
    low, high = model.space.box()
    x = model.space.decode(low + Draws(key, model.dtype).uniform(_PROBES, model.dim) * (high - low))
    return jax.lax.map(lambda at: model.values(*at).f, (x, jax.random.split(key, _PROBES) if model.noisy else None))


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
        size = max(size, largest_finite(np.asarray(cached_jit(_at_random_points, model, run_key(0)))))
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
