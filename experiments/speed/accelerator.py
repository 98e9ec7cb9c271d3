"""The benchmark's parts for a GPU. Starting one takes seconds, so several cases share a process."""

import concurrent.futures
from typing import Any

import jax
from scipy.stats import gmean

import jaxopt_swarm as js

from ..common import Page
from . import ours, peers
from .cases import EVOSAX, Case, algorithm, fresh

SIZES = [
    Case("n=30", 50, 500),
    Case("n=30", 10_000, 100),
    Case("n=30", 10**6, 100),
    Case("n=30", 10_000, 100, "float32"),
    Case("design", 50, 500),
    Case("design", 10_000, 100),
]
_PEER_RUNS = 20_000  # these fill a GPU. evosax cannot hold a million, and would take such calls in turn.


def at_scale(page: Page, quick: bool) -> None:
    if jax.default_backend() == "cpu":
        return
    cases = SIZES[:2] if quick else SIZES
    capped = [case._replace(runs=min(case.runs, _PEER_RUNS)) for case in cases]
    peer = {kind: fresh(peers.evosax, kind, *capped) for kind in {name.split()[0] for name in EVOSAX}}
    rows, ratios = [], []
    for name in EVOSAX or ["PSO"]:
        for i, (case, mine) in enumerate(zip(cases, fresh(ours.compiled, name, *cases), strict=True)):
            row = [name, case.name, f"{case.runs:,} x {case.steps}", case.dtype, f"{1e9 / mine['ns']:.2g}"]
            row += [f"{mine['cold']:.1f}", "", ""]
            if peer:
                theirs = peer[name.split()[0]][i]
                ratios.append(theirs["ns"] / mine["ns"])
                row[-2:] = f"{ratios[-1]:.1f}x", f"{theirs['cold'] / mine['cold']:.1f}x" if case == capped[i] else ""
            rows.append(row)
    header = ["algorithm", "problem", "runs x steps", "precision", "evaluations a second", "first call, s"]
    means = [["geometric mean", *[""] * 5, f"{gmean(ratios):.1f}x", ""]] if ratios else []
    page.add("On a GPU, and the speed-up over evosax", [*header, "warm", "cold"], rows + means)


def _side_by_side(_: str, case: Case) -> dict[str, float]:
    """Nanoseconds an evaluation for every algorithm. All are compiled, on threads, before any is timed."""

    def compiled(name: str) -> Any:
        return js.compile_runs(case.problem(), algorithm(name), runs=case.runs, max_evals=case.evaluations)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        solvers = dict(zip(js.algorithms.ALGORITHMS, pool.map(compiled, js.algorithms.ALGORITHMS), strict=True))
    return {name: ours.per_evaluation(solve, case)["ns"] for name, solve in solvers.items()}


def each_at_scale(page: Page, quick: bool) -> None:
    if jax.default_backend() == "cpu":
        return
    cases = [Case("n=30", runs, 100) for runs in (50, 10_000)[: 1 if quick else 2]]
    times = fresh(_side_by_side, "", *cases)
    rows = [[name, *(f"{1e9 / ns[name]:.2g}" for ns in times)] for name in js.algorithms.ALGORITHMS]
    page.add("Evaluations a second on a GPU at n = 30", ["algorithm", *(f"{c.runs:,} runs" for c in cases)], rows)
