"""The benchmark's part for derivatives of the optimum and of the steps."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxopt_swarm as js

from ..common import Page
from .cases import Case, fresh, timed


def _allocated(derivative: bool, name: str, case: Case) -> dict[str, float]:
    """Power is shared among noisy channels. About half of them get none."""
    n = int(case.name)

    def first_share(noise: Array) -> Array:
        problem = js.Problem(lambda x: -jnp.log(noise + x).sum(), [(0, 1)] * n, lambda x: x.sum() - n / 8)
        return js.run(problem, name, js.run_key(0), max_evals=n * case.steps).x[0]

    noise = np.random.default_rng(0).uniform(0.5, 1.5, (case.runs, n))
    batch = jax.jit(jax.vmap(jax.grad(first_share) if derivative else first_share))
    times = timed(lambda: batch(noise), case.runs)
    return times | {"refused": np.isnan(batch(noise)).reshape(case.runs, -1).any(1).sum()}


def _stepped(derivative: bool, name: str, case: Case) -> dict[str, float]:
    """The mean outcome of some runs, or its slope by the inertia."""
    keys, gradient = jax.random.split(js.run_key(0), case.runs), "unroll" if derivative else "implicit"

    def outcome(inertia: Array) -> Array:
        search = js.algorithms.get(name, inertia=inertia)
        run = functools.partial(js.run, case.problem(), search, max_iters=case.steps, gradient=gradient)
        return jax.vmap(run)(keys).fun.mean()

    compiled = jax.jit(jax.grad(outcome) if derivative else outcome)
    return timed(lambda: compiled(0.7), case.runs)


def unrolled(page: Page, quick: bool) -> None:
    rows = []
    for name in [] if quick else ["design", "n=30", "a fit, 120 exp", "an ODE, 100 steps", "a network on 10,000 rows"]:
        case = Case(name, 4, 20)
        (value,), (slope,) = (fresh(functools.partial(_stepped, flag), "PSO", case) for flag in (False, True))
        rows.append([name, *(f"{1e3 * t['warm']:,.2f} / {t['cold']:.1f}" for t in (value, slope))])
    if rows:
        page.add("Derivatives of the steps, warm ms / cold s", ["problem", "search", "with its gradient"], rows)


def gradients(page: Page, quick: bool) -> None:
    rows = []
    for case in [] if quick else [Case("10", 200, 300), Case("200", 4, 300), Case("1000", 1, 300)]:
        (value,), (slope,) = (fresh(functools.partial(_allocated, flag), "Auto", case) for flag in (False, True))
        rows.append([case.name, case.runs, *(f"{1e3 * t['warm']:.0f}" for t in (value, slope)), int(slope["refused"])])
    if rows:
        header = ["variables", "runs", "search, ms", "with its gradient, ms", "refused"]
        page.add("Derivatives of the optimum, warm", header, rows)
