"""The benchmark's part for problems that are written with Python loops. They are for measuring only."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxopt_swarm as js
from jaxopt_swarm.core import versions

from ..common import Page
from . import ours
from .cases import Case, fresh, swap

_INFECTED = 0.3 * np.exp(-(((np.arange(120) - 50) / 20) ** 2))


def dixon_price(x: Array) -> Array:
    return (x[0] - 1) ** 2 + sum((i + 1) * (2 * x[i] ** 2 - x[i - 1]) ** 2 for i in range(1, len(x)))


def spacing(x: Array) -> list[Array]:
    """Turbines, as rows of x and y, stand at least 1 apart."""
    return [1 - jnp.hypot(*(a - b)) for a, b in itertools.combinations(x.reshape(-1, 2), 2)]


def epidemic(x: Array) -> Array:
    susceptible, infected, misfit = 1 - x[2], x[2], jnp.zeros(())
    for seen in _INFECTED:
        new = x[0] * susceptible * infected
        susceptible, infected = susceptible - new, infected + new - x[1] * infected
        misfit += (infected - seen) ** 2
    return misfit


PROBLEMS = {
    "a sum of 200 terms": lambda: js.Problem(dixon_price, [(-10, 10)] * 200),
    "190 distances as constraints": lambda: js.Problem(lambda x: jnp.sum(x**2), [(-5, 5)] * 40, spacing),
    "an epidemic of 120 days": lambda: js.Problem(epidemic, [(0, 1), (0, 1), (0, 0.1)]),
}


def _solved(roll: bool, name: str, case: Case) -> dict[str, float]:
    if not roll:
        swap(versions, "rolled", lambda jaxpr: jaxpr)
    return ours.compiled(name, case, PROBLEMS[case.name]())


def loops(page: Page, quick: bool) -> None:
    rows = []
    for problem in [] if quick else PROBLEMS:
        rows.append([problem])
        for name in ("DE", "Auto"):
            case = Case(problem, 10, 500)
            (new,), (old,) = (fresh(functools.partial(_solved, roll), name, case) for roll in (True, False))
            rows[-1] += [f"{new['cold']:.1f} / {old['cold']:.1f}", f"{old['ns'] / new['ns']:.1f}x"]
    if rows:
        header = ["problem", "DE cold, s", "warm gain", "Auto cold, s", "warm gain"]
        page.add("Python loops: rolled / as written", header, rows)
