"""The benchmark's part for users' algorithms, in plain `jax.numpy` and `jax.random`. They are for measuring only."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxopt_swarm as js
from jaxopt_swarm.core import stepping

from ..common import Page
from . import ours
from .cases import POPULATION, Case, fresh, swap


class Greedy(js.Algorithm):
    population: int = POPULATION

    def trials(self, state: js.Population, ctx: js.Context, a: Array, b: Array, c: Array) -> Array:
        raise NotImplementedError

    def step(self, state: js.Population, ctx: js.Context, key: Array) -> tuple[js.Population, js.Context]:
        trials = jnp.clip(self.trials(state, ctx, *jax.random.split(key, 3)), ctx.low, ctx.high)
        ctx, fit = ctx.evaluate(trials)
        return state.improved(ctx, trials, fit), ctx


class BareBones(Greedy):
    def trials(self, state: js.Population, ctx: js.Context, a: Array, *_: Array) -> Array:
        return (state.x + ctx.best_x) / 2 + abs(state.x - ctx.best_x) * jax.random.normal(a, state.x.shape)


class Spirals(Greedy):
    def trials(self, state: js.Population, ctx: js.Context, a: Array, *_: Array) -> Array:
        flames = state.x[jnp.argsort(ctx.rank(state.fit))]
        t = jax.random.uniform(a, state.x.shape, minval=-1 - ctx.progress)
        return flames + abs(flames - state.x) * jnp.exp(t) * jnp.cos(2 * np.pi * t)


class Pollination(Greedy):
    def trials(self, state: js.Population, ctx: js.Context, a: Array, b: Array, c: Array) -> Array:
        x, (top, bottom) = state.x, jax.random.normal(a, (2, *state.x.shape))
        far = x + 0.07 * top / abs(bottom) ** (2 / 3) * (ctx.best_x - x)
        chance, share = jax.random.uniform(b, (2, len(x), 1))
        i, j = jax.random.randint(c, (2, len(x)), 0, len(x))
        return jnp.where(chance < 0.8, far, x + share * (x[i] - x[j]))


ALGORITHMS: dict[str, Any] = {"Gaussian samples": BareBones, "spirals": Spirals, "Levy flights": Pollination}


def _with_forms(name: str, case: Case) -> dict[str, float]:
    solve = js.compile_runs(case.problem(), ALGORITHMS[name](), runs=case.runs, max_evals=case.evaluations)
    return ours.per_evaluation(solve, case)


def _as_written(name: str, case: Case) -> dict[str, float]:
    swap(stepping, "_in_forms", lambda jaxpr: jaxpr)
    return _with_forms(name, case)


def users_algorithms(page: Page, quick: bool) -> None:
    """Each time is the best of three processes."""
    if quick or jax.default_backend() != "cpu":
        return
    cases, rows = [Case(f"n={n}", 10, 500) for n in (10, 30, 100)], []
    for name in ALGORITHMS:
        rounds = [[fresh(way, name, *cases) for way in (_with_forms, _as_written)] for _ in range(3)]
        fast, plain = np.min([[[found["ns"] for found in way] for way in pair] for pair in rounds], 0)
        rows.append([name, *(f"{gain:.1f}x" for gain in plain / fast)])
    page.add("Users' algorithms with the faster forms, against none", ["step", *(c.name for c in cases)], rows)
