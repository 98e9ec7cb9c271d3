"""Other libraries on our problems. Each function makes one run and returns its best feasible value."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from scipy import optimize

import jaxopt_swarm as js


class Finished(Exception):
    pass


class Counted:
    """A problem for a peer, compiled by JAX and with exact Jacobians, under our rules of counting.

    A point costs one evaluation however many of f and g are asked for, and a Jacobian costs n. A point
    counts as feasible up to a violation of 1e-9, since these solvers do not aim for the inner side.
    """

    def __init__(self, problem: js.Problem) -> None:
        model = problem.model(np.dtype(float))[0]
        self.space, self.dim = problem.space, problem.dim
        self.low, self.high = problem.space.low, problem.space.high
        key = js.run_key(0)

        def values(x: Any, count: Any) -> Any:
            return model.values(x, jax.random.fold_in(key, count) if model.noisy else None).stacked()

        self._values, self._jacobian = jax.jit(values), jax.jit(jax.jacfwd(values))
        self.catalogue = bool(problem.space.catalogues)
        self._snap = jax.jit(lambda x: model.space.decode(model.space.encode(x)))
        self.constraints, self.calls = model.constraints, 0

    @contextlib.contextmanager
    def run(self, budget: int, target: float) -> Iterator[None]:
        self.left, self.target, self.best = budget, target, np.inf
        self._known: dict[Any, np.ndarray] = {}
        with contextlib.suppress(Finished), warnings.catch_warnings(action="ignore"):
            yield

    def valid(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self._snap(x)) if self.catalogue else np.where(self.space.discrete, np.round(x), x)

    def _cached(self, function: Any, x: np.ndarray, cost: int) -> np.ndarray:
        if (key := (cost, x.tobytes())) not in self._known:
            self.left, self.calls = self.left - cost, self.calls + 1
            if self.left < 0 or self.best <= self.target:
                raise Finished
            self._known[key] = np.nan_to_num(np.asarray(function(x, self.calls)), nan=1e30, posinf=1e30)
        return self._known[key]

    def values(self, x: np.ndarray) -> np.ndarray:
        values = self._cached(self._values, x, 1)
        if values[0] < self.best and (values[1:] <= 1e-9).all() and np.allclose(self.valid(x), x, 0, 1e-9):
            self.best = values[0]
        return values

    def jacobian(self, x: np.ndarray) -> np.ndarray:
        return self._cached(self._jacobian, x, self.dim)


def slsqp_restarts(p: Counted, seed: int) -> None:
    """In the unit box. A relaxed answer with discrete variables is rounded and solved again."""
    rng = np.random.default_rng(seed)

    def solve(start: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        width = high - low
        scale = abs(p.values(start)) + 1e-12

        def values(u: np.ndarray) -> np.ndarray:
            return p.values(low + u * width) / scale

        def slopes(u: np.ndarray) -> np.ndarray:
            return p.jacobian(low + u * width) * width / scale[:, None]

        limits = {"type": "ineq", "fun": lambda u: -values(u)[1:], "jac": lambda u: -slopes(u)[1:]}
        found = optimize.minimize(
            lambda u: values(u)[0], (start - low) / np.where(width > 0, width, 1), jac=lambda u: slopes(u)[0],
            bounds=[(0, 1)] * p.dim, constraints=limits, method="SLSQP", options={"ftol": 1e-15},
        )  # fmt: skip
        return low + found.x * width

    while True:
        x = solve(rng.uniform(p.low, p.high), p.low, p.high)
        if p.space.discrete.any():
            x = p.valid(x + p.space.discrete * rng.normal(0, 0.005, p.dim) * (p.high - p.low))
            solve(x, np.where(p.space.discrete, x, p.low), np.where(p.space.discrete, x, p.high))


def scipy_de(p: Counted, seed: int) -> None:
    limits = optimize.NonlinearConstraint(lambda x: p.values(p.valid(x))[1:], -np.inf, 0) if p.constraints else ()
    bounds = optimize.Bounds(p.low, p.high)
    optimize.differential_evolution(
        lambda x: p.values(p.valid(x))[0], bounds, constraints=limits, maxiter=10**4, tol=0, polish=False, seed=seed
    )


def pygmo_sade(p: Counted, seed: int) -> None:
    """Self-adaptive DE under an exact l1 penalty."""
    import pygmo

    class Wrapped:
        def fitness(self, x: np.ndarray) -> list[float]:
            values = p.values(p.valid(x))
            return [values[0] + 1e5 * np.maximum(values[1:], 0).sum()]

        def get_bounds(self) -> Any:
            return p.low, p.high

    pygmo.algorithm(pygmo.sade(10**4, ftol=0, xtol=0, seed=seed)).evolve(pygmo.population(Wrapped(), 20, seed=seed))


def pycma(p: Counted, seed: int) -> None:
    import cma

    rng, width = np.random.default_rng(seed), p.high - p.low
    options = {"bounds": [0, 1], "seed": seed + 1, "verbose": -9, "tolfun": 1e-13, "tolx": 1e-14}
    cma.fmin2(lambda u: p.values(p.low + u * width)[0], lambda: rng.random(p.dim), 0.3, options, restarts=9)


def best_values(
    peer: Callable[[Counted, int], None], problem: Counted, runs: int, budget: int, target: float
) -> np.ndarray:
    found = []
    for seed in range(runs):
        with problem.run(budget, target):
            peer(problem, seed)
        found.append(problem.best)
    return np.array(found)
