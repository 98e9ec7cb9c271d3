"""The ten promises, as checks that any algorithm can be put through."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..core import checks
from ..core.algorithm import Algorithm
from ..core.problem import Problem
from ..core.variables import Choice, Integer
from .job import as_algorithm
from .minimize import minimize
from .single import run
from .xla import compiler_options

_CATALOGUE = (0.25, 0.5, 2.0, 7.0)


def _expect(holds: Any, promise: int, message: str) -> None:
    if not np.all(holds):
        raise AssertionError(f"Promise {promise} is broken: {message}.")


@contextlib.contextmanager
def compilations() -> Iterator[list[str]]:
    """A list that gains an entry each time XLA compiles something."""
    events: list[str] = []

    def listener(event: str, *_: Any, **__: Any) -> None:
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


def _check_evaluations(algorithm: Algorithm, dtype: np.dtype, budget: int) -> None:
    """Promises 1 to 4, against a record of every call."""
    calls: list[np.ndarray] = []
    limit = 1.0

    def spy(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        f = np.where(x[:, 0] < -1, np.nan, 9 - (x[:, 0] - 2) ** 2 - (x[:, 1] - 1.4) ** 2 - x[:, 2])
        g = np.where(x[:, 1] > 3, np.nan, x[:, 0] - limit)
        calls.append(np.column_stack([x, f, g]).astype(dtype))
        return f, g

    bounds = [(-2.1, 3.3), Integer(-3, 4), Choice(_CATALOGUE), (1.5, 1.5)]
    problem = Problem.from_python(spy, bounds, inequalities=1, vectorized=True, maximize=True)
    for limit in (1.0, -9.0):  # noqa: B007  # with the second, nothing is feasible
        calls.clear()
        result = minimize(problem, algorithm, max_evals=budget, dtype=dtype)
        record, best = np.concatenate(calls), result.best
        x, f, g = record[:, :4].astype(float), record[:, 4], record[:, 5]
        _expect(best.nfev == len(x) <= budget, 4, f"nfev is {best.nfev} after {len(x)} calls, budget {budget}")
        _expect((x[:, 0] >= -2.1) & (x[:, 0] <= 3.3) & (x[:, 3] == 1.5), 2, "a point left the box")
        _expect(np.isin(x[:, 1], range(-3, 5)) & np.isin(x[:, 2], _CATALOGUE), 2, "a discrete value is not valid")
        _expect(np.isfinite([best.fun, *best.g]), 3, "a NaN won")
        _expect(((x == best.x).all(1) & (f == best.fun)).any(), 1, "the answer was not evaluated")
        valid = ~np.isnan(f + g)
        if (valid & (g <= 0)).any():
            _expect(best.feasible and best.fun == f[valid & (g <= 0)].max(), 1, "a better feasible point was seen")
        else:
            _expect(not best.feasible and best.violation == g[valid].min(), 1, "a less violating point was seen")


def _bowl(centre: Any, captured: np.ndarray) -> Problem:
    def objective(x: jax.Array, centre: jax.Array) -> jax.Array:  # NaN in a part of the box
        return jnp.sum((x - centre) ** 2) + jnp.sqrt(x[0] + 3) + jnp.sum(captured)

    return Problem(objective, [(-4, 5)] * 3, args=centre)


def _check_programs(algorithm: Algorithm, dtype: np.dtype, budget: int) -> None:
    """Promises 5 to 8."""
    offset = np.zeros(1, dtype)

    def solve(algorithm: Algorithm = algorithm, centre: float = 1.0, runs: int = 4, **options: Any) -> Any:
        return minimize(
            _bowl(centre, offset), algorithm, runs=runs, max_evals=budget, dtype=dtype, batch_size=1, **options
        )

    first = solve(max_iters=3)
    _expect(first.x.dtype == first.fun.dtype == dtype, 8, f"asked for {dtype}, got {first.x.dtype}")
    _expect(len(np.unique(first.fun)) > 1 or len(np.unique(first.history.fun[:, 0])) > 1, 5, "all runs are alike")
    with compilations() as compiled:
        _expect(solve(dataclasses.replace(algorithm), max_iters=3).x == first.x, 5, "the same call gave other bits")
        _expect(solve(runs=2, max_iters=3).x == first.x[:2], 5, "a run depends on the number of runs")
        solve(jax.tree.map(lambda number: number * 0.99, algorithm), centre=2.0, seed=1, max_iters=3)
        offset = offset + 100
        _expect(solve(max_iters=3).fun > 100, 6, "a captured value changed and the answer did not")
        _expect(not compiled, 6, "a new seed, setting or args compiled again")
        longer = solve(max_iters=10**6)
        _expect(not compiled and longer.history.fun.shape == first.history.fun.shape, 7, "more steps need more room")


def _check_gradient(algorithm: Algorithm, dtype: np.dtype, budget: int) -> None:
    """Promise 9, for the steps themselves. The derivative of the optimum does not depend on the algorithm."""

    def outcome(centre: jax.Array) -> jax.Array:
        problem, key = _bowl(centre, np.zeros(1, dtype)), jax.random.key(0)
        return run(
            problem, algorithm, key, max_evals=budget, max_iters=3, dtype=dtype, gradient="unroll", history=0
        ).fun

    # Three steps take no time, so nothing is gained by optimising them.
    options = compiler_options(jax.default_backend()) | {"xla_backend_optimization_level": 0}
    slope_at: Callable[[Any], Any] = jax.jit(jax.value_and_grad(outcome), compiler_options=options)
    try:
        slope = slope_at(dtype.type(1))[1]
    except ValueError as refusal:
        if "differentia" not in str(refusal):
            raise
        return
    _expect(np.isfinite(slope) and slope != 0, 9, f"the unrolled derivative is {slope}")
    if dtype == np.float64:
        expected = (slope_at(dtype.type(1 + 1e-7))[0] - slope_at(dtype.type(1 - 1e-7))[0]) / 2e-7
        _expect(np.isclose(slope, expected, 1e-4, 1e-6), 9, f"the unrolled derivative is {slope}, not {expected}")


def _check_bad_input(algorithm: Algorithm, dtype: np.dtype, budget: int) -> None:
    bad: list[dict[str, Any]] = [{"max_evals": 0}, {"runs": -1}, {"x0": [9, 0, 0]}, {"max_iters": 1.5}]
    for options in bad:
        with compilations() as compiled:
            try:
                minimize(_bowl(1.0, np.zeros(1)), algorithm, dtype=dtype, **options)
                message = ""
            except (ValueError, TypeError) as error:
                message = str(error)
        _expect(next(iter(options)) in message and not compiled, 10, f"{options} was not refused at once")


def check_algorithm(algorithm: Any, dtype: Any = None, budget: int = 997) -> None:
    """Raise an `AssertionError` that names the first promise which `algorithm` breaks.

    Both precisions are checked unless `dtype` picks one. `budget` must exceed the first population.
    """
    algorithm = as_algorithm(algorithm)
    for precision in dict.fromkeys([checks.float_type(dtype), checks.float_type(dtype or "float32")]):
        for check in (_check_evaluations, _check_programs, _check_gradient, _check_bad_input):
            check(algorithm, precision, budget)
