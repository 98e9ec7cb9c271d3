"""The benchmark's parts for functions that take from microseconds to milliseconds a point."""

import functools

import jax
from scipy import optimize

import jaxopt_swarm as js
from jaxopt_swarm.core import blocks as blocking
from jaxopt_swarm.engine.program import cores

from ..common import Page
from . import ours
from .cases import POPULATION, Case, fresh, swap, timed
from .objectives import HEAVY
from .simulator import BOUNDS, simulate


def _in_blocks(name: str, case: Case) -> dict[str, float]:
    solve = js.compile_runs(case.problem(), name, runs=case.runs, max_evals=case.evaluations)
    return ours.per_evaluation(solve, case)


def _at_once(name: str, case: Case) -> dict[str, float]:
    swap(blocking, "block_size", lambda *_: None)
    return _in_blocks(name, case)


def blocks(page: Page, quick: bool) -> None:
    """Each time is the best of two processes."""
    if quick or jax.default_backend() != "cpu":
        return
    names, rows = ["DE", "MCOA", "LSHADE"], []
    for problem, steps in zip(HEAVY, (100, 300, 600), strict=True):
        rows.append([problem])
        for name in names:
            case = Case(problem, cores(), steps)
            pairs = [fresh(_in_blocks, name, case) + fresh(_at_once, name, case) for _ in range(2)]
            new, old = (min(times, key=lambda t: t["ns"]) for times in zip(*pairs, strict=True))
            rows[-1].append(f"{old['ns'] / new['ns']:.1f}x")
        rows[-1].append(f"{new['peak']:.0f} / {old['peak']:.0f}")
    page.add("Blocks against whole populations, warm", ["problem", *names, f"{names[-1]}'s peak, MB"], rows)


def _simulated(workers: int, name: str, case: Case) -> dict[str, float]:
    if name != "SciPy":
        return ours.minimize(name, case, js.Problem.from_python(simulate, BOUNDS, workers=workers))
    options = {"popsize": POPULATION // len(BOUNDS), "tol": 0, "polish": False, "updating": "deferred"}
    return timed(
        lambda: optimize.differential_evolution(simulate, BOUNDS, maxiter=case.steps, workers=workers, **options).fun,
        case.evaluations,
    )


def workers(page: Page, quick: bool) -> None:
    """Whole warm calls, with the start of their workers."""
    rows = []
    for name, runs in [] if quick else [("SciPy", 1), ("DE", 1), ("Auto", 1), ("Auto", cores()), ("SABO", cores())]:
        case = Case("simulator", runs, max(60 // runs, 4))
        (one,), (many,) = (fresh(functools.partial(_simulated, count), name, case) for count in (1, cores()))
        rows.append([name, runs, *(f"{t['ns'] / 1e6:.2f}" for t in (one, many)), f"{one['ns'] / many['ns']:.1f}x"])
    if rows:
        header = ["algorithm", "runs", "one process, ms", "a worker a core, ms", "speed-up"]
        page.add("An evaluation of a Python simulator", header, rows)
