"""Speed and memory beside the peers, on whatever device JAX has. Peers that are not installed are skipped."""

import importlib.util
import itertools
import os
import shutil
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean

import jaxopt_swarm as js
from jaxopt_swarm.engine.program import cores

from ..common import Page, parser
from . import cuda, ours, peers
from .accelerator import at_scale, each_at_scale
from .cases import COSTLY, EVOSAX, EVOSAX_PSO, HEADLINE, Case, fresh, grid
from .forms import forms, under_jit
from .gradients import gradients, unrolled
from .heavy import blocks, workers
from .loops import loops
from .repeats import repeats
from .users import users_algorithms


def headline(page: Page, quick: bool) -> None:
    """Each pair is timed back to back, so that both see the same load on the machine."""
    few = HEADLINE._replace(runs=cores())
    contests: list[tuple[str, Any, str, Case]] = [("evosax", peers.evosax, name, HEADLINE) for name in EVOSAX]
    contests += [("C", peers.c, "PSO", HEADLINE)] * bool(shutil.which("cc"))
    contests += [
        ("pygmo", peers.pygmo, name, HEADLINE) for name in ("PSO", "GWO", "DE") if importlib.util.find_spec("pygmo")
    ]
    contests += [("SciPy, vectorised", peers.scipy, "DE", few)]
    if importlib.util.find_spec("mealpy") and not quick:
        contests += [("mealpy", peers.mealpy, name, few._replace(steps=100)) for name in peers.MEALPY]
    contests += [("ourselves on one core", ours.one_core, "PSO", HEADLINE)] * hasattr(os, "sched_setaffinity")
    rows, ratios = [], {}
    for peer, function, name, case in contests:
        (mine,), (theirs,) = fresh(ours.compiled, name, HEADLINE), fresh(function, name, case)
        ratio = ratios[f"{name}, {peer}"] = theirs["ns"] / mine["ns"]
        starts = [f"{theirs[key] / mine[key]:.1f}x" if peer == "evosax" else "" for key in ("compile", "cold")]
        quality = f"{mine['median']:.3g} / {theirs['median']:.3g}" if case.steps == HEADLINE.steps else ""
        rows.append([peer, name, f"{1e3 * mine['warm']:.0f}", f"{ratio:.1f}x", *starts, quality])
    header = ["peer", "algorithm", "ours, ms", "warm", "compiling", "cold", "median f, ours / peer"]
    page.add("Speed-up over peers: Rosenbrock, n = 30, 50 runs x 30 members x 500 steps", header, rows)
    figure = Figure((7, 1 + 0.25 * len(ratios)), layout="constrained")
    ax = figure.subplots()
    ax.bar_label(ax.barh(list(ratios), list(ratios.values())), fmt="%.1fx", padding=3)
    ax.axvline(1, color="black", linewidth=1)
    ax.set(
        xscale="log",
        xlim=(0.3, 4 * max(ratios.values())),
        ylim=(len(ratios) - 0.4, -0.6),
        xlabel="warm speed-up per evaluation",
    )
    figure.savefig(page.folder / "speed.png", dpi=110)


def _cell(name: str, case: Case) -> Case | None:
    """CMA-ES at n = 1,000 is left to ten steps of one run, since evosax would take minutes and 40 GB for more."""
    if (name, case.name) != ("CMAES", "n=1000"):
        return case
    return case._replace(steps=10) if case.runs == 1 else None


def _beside_evosax(page: Page, title: str, cases: list[Case], interface: Any = ours.compiled) -> None:
    """Each cell gives the warm and the cold speed-up, from two fresh processes."""
    ratios: dict[str, dict[Case, tuple[float, float]]] = {name: {} for name in EVOSAX}
    for name, case in itertools.product(EVOSAX, cases):
        if cell := _cell(name, case):
            (mine,), (theirs,) = fresh(interface, name, cell), fresh(peers.evosax, name, cell)
            ratios[name][case] = theirs["ns"] / mine["ns"], theirs["cold"] / mine["cold"]

    def shown(pair: Any) -> str:
        return "" if pair is None else "{:.1f}x / {:.1f}x".format(*pair)

    rows = [[case.name, f"{case.runs:,}", case.dtype, *(shown(r.get(case)) for r in ratios.values())] for case in cases]
    rows.append(["geometric mean", "", "", *(shown(gmean(list(r.values()))) for r in ratios.values())])
    if ratios:
        page.add(f"{title}, warm / cold", ["problem", "runs", "precision", *EVOSAX], rows)
        choices = {"all four columns": "", "PSO, DE, CMAES": EVOSAX_PSO, f"{EVOSAX_PSO}, DE, CMAES": "PSO"}
        means = [
            [label, shown(gmean([pair for name in ratios if name != left_out for pair in ratios[name].values()]))]
            for label, left_out in choices.items()
        ]
        page.add(f"{title}: geometric means", ["the cells of", "warm / cold"], means)


def against_evosax(page: Page, quick: bool) -> None:
    _beside_evosax(page, "Speed-up over evosax", grid(quick))
    if single := [case for case in grid(quick) if case.runs == 1]:
        _beside_evosax(page, "The same for `run` under jit", single, ours.run_under_vmap)


def objectives(page: Page, quick: bool) -> None:
    if not quick:
        _beside_evosax(page, "Speed-up over evosax by kind of objective", COSTLY)


def algorithms(page: Page, quick: bool) -> None:
    cases, times = grid(quick), {}
    for name in js.algorithms.ALGORITHMS:
        cells = {case: cell for case in cases if (cell := _cell(name, case))}
        times[name] = dict(zip(cells, fresh(ours.compiled, name, *cells.values()), strict=True))
    for dtype in dict.fromkeys(case.dtype for case in cases):
        columns, rows = [case for case in cases if case.dtype == dtype], []
        for name, found in times.items():
            compiling, peak = (max(found[c][key] for c in columns if c in found) for key in ("compile", "peak"))
            numbers = (f"{found[case]['ns']:.0f}" if case in found else "" for case in columns)
            rows.append([name, *numbers, f"{compiling:.1f}", round(peak)])
        header = ["algorithm", *(f"{case.name} x{case.runs}" for case in columns), "compile, s", "peak, MB"]
        page.add(f"Nanoseconds an evaluation, warm, in {dtype}", header, rows)


def interfaces(page: Page, quick: bool) -> None:
    single, design = HEADLINE._replace(runs=1), Case("design", 50_000, 32)
    trials: list[tuple[str, Any, str, Case]] = [
        ("minimize", ours.minimize, "PSO", HEADLINE),
        ("run under jit and vmap", ours.run_under_vmap, "PSO", HEADLINE),
        ("study", ours.study, "PSO", HEADLINE),
        ("from_python", ours.from_python, "DE", single),
        ("SciPy's DE, point by point", peers.scipy, "pointwise DE", single),
        ("from_python, vectorised", ours.from_python_vectorized, "DE", single),
        ("SciPy's DE, vectorised", peers.scipy, "DE", single),
        ("minimize", ours.minimize, "PSO", design),
        ("sweep of 1,000 x 50", ours.sweep, "PSO", design),
        ("minimize", ours.minimize, "PSO", design._replace(runs=10_000)),
    ]
    if not quick:
        trials += [
            ("minimize", ours.minimize, "PSO", design._replace(runs=10**6)),
            ("minimize", ours.minimize, "PSO", Case("n=10000", 1, 500)),
        ]
    rows: list[list[Any]] = []
    for label, function, name, case in trials:
        (t,) = fresh(function, name, case)
        work = f"{name.split()[-1]}, {case.name}, {case.runs:,} x {case.evaluations:,}"
        rows.append([label, work, f"{t['cold']:.2f}", f"{t['warm']:.3f}", f"{t['ns']:.0f}", round(t["peak"])])
    commands = {"the README's command": ("jaxopt_swarm", "run", "welded_beam", "--algorithm", "mcoa", "--runs", "50")}
    table_2 = {} if quick else {"the CAED paper's Table 2": ("experiments.caed_paper", "--table2", "--out", "{}")}
    for label, arguments in (commands | table_2).items():
        t = ours.command(*arguments)
        rows.append([label, "the whole process", f"{t['cold']:.1f}", f"{t['warm']:.1f}", "", ""])
    page.add(
        "Interfaces",
        ["interface", "work: runs x evaluations", "cold, s", "warm, s", "ns an evaluation", "peak, MB"],
        rows,
    )


def kernels(page: Page, quick: bool) -> None:
    if cuda.h100():
        cases = [Case("design", 2**17, 500), Case("n=30", 2**14, 500)][quick:]
        rows = [
            [name, *("{} / {}".format(*cuda.step_cost(name, case)) for case in cases)]
            for name in js.algorithms.ALGORITHMS
        ]
        page.add("A step for an H100: kernels / waits for the host", ["algorithm", *(c.name for c in cases)], rows)


def main() -> None:
    in_order = [headline, against_evosax, objectives, forms, under_jit, users_algorithms, blocks, loops, repeats]
    in_order += [algorithms, interfaces, gradients, unrolled, workers, at_scale, each_at_scale, kernels]
    parts = {part.__name__: part for part in in_order}
    arguments = parser("speed", __doc__)
    arguments.add_argument(
        "--quick", action="store_true", help="50 runs in float64 only, without slow peers or costly objectives"
    )
    arguments.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    options = arguments.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # this process and its children share a GPU
    page = Page(options.out)
    page.add(
        "Machine",
        ["device", "cores", "JAX", "NumPy"],
        [[jax.devices()[0].device_kind, cores(), jax.__version__, np.__version__]],
    )
    for name in options.only:
        parts[name](page, options.quick)


if __name__ == "__main__":
    main()
