"""The benchmark's part for one problem that is solved again and again, with another number in it."""

import functools
import itertools
from typing import Any

import jaxopt_swarm as js
from jaxopt_swarm.core import tracing
from jaxopt_swarm.core.jaxprs import opened

from ..common import Page
from . import ours
from .cases import Case, algorithm, fresh, swap, timed


def _with_new_numbers(name: str, case: Case) -> dict[str, float]:
    problem, weights = case.problem(), itertools.count(1.5)

    def solve() -> Any:
        weight = next(weights)
        changed = problem.replace(objective=lambda x: weight * problem.objective(x))
        return js.minimize(changed, algorithm(name), runs=case.runs, max_evals=case.evaluations).fun

    return timed(solve, case.runs * case.evaluations)


def _compiled(lift: bool, name: str, case: Case) -> dict[str, float]:
    if not lift:
        swap(tracing, "lift", lambda jaxpr: (opened(jaxpr), list(jaxpr.consts)))
    return ours.compiled(name, case)


def repeats(page: Page, quick: bool) -> None:
    rows = []
    for problem in [] if quick else ["design", "a fit, 120 exp", "an ODE, 100 steps"]:
        rows.append([problem])
        for name in ("DE", "Auto"):
            (times,) = fresh(_with_new_numbers, name, Case(problem, 1, 100))
            rows[-1] += [f"{times['cold']:.1f}", f"{1e3 * times['warm']:.0f}"]
        pairs = [
            [fresh(functools.partial(_compiled, lift), "DE", Case(problem, 50, 200))[0]["ns"] for lift in (True, False)]
            for _ in range(3)
        ]
        new, old = map(min, zip(*pairs, strict=True))
        rows[-1].append(f"{new / old:.2f}x")
    if rows:
        header = ["problem", "DE first, s", "later, ms", "Auto first, s", "later, ms", "time of a search"]
        page.add("A new number at each call", header, rows)
