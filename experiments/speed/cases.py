"""What is timed, and how."""

import concurrent.futures
import importlib.util
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxopt_swarm as js

from .objectives import HEAVY, OBJECTIVES

POPULATION = 30
EVOSAX_PSO = "PSO as in evosax"  # two draws a particle; our default has two a coordinate
EVOSAX = ("PSO", EVOSAX_PSO, "DE", "CMAES") if importlib.util.find_spec("evosax") else ()


# The grid's two problems are for measuring only. Profile on others.
def zakharov(x: Array) -> Array:
    weighted = jnp.sum(jnp.arange(1, len(x) + 1, dtype=x.dtype) * x) / 2
    return jnp.sum(x**2) + weighted**2 + weighted**4


def i_beam() -> js.Problem:
    """The least deflection for a given area and stress."""

    def inertia(x: Array) -> Array:
        height, width, web, flange = x
        return web * (height - 2 * flange) ** 3 + 2 * width * flange * (
            4 * flange**2 + 3 * height * (height - 2 * flange)
        )

    def limits(x: Array) -> list[Array]:
        height, width, web, flange = x
        inner = height - 2 * flange
        stress = 180_000 * height / inertia(x) + 15_000 * width / (inner * web**3 + 2 * flange * width**3)
        return [2 * width * flange + web * inner - 300, stress - 6]

    return js.Problem(lambda x: 60_000 / inertia(x), [(10, 80), (10, 50), (0.9, 5), (0.9, 5)], limits)


class Case(NamedTuple):
    name: str
    runs: int
    steps: int
    dtype: str = "float64"

    @property
    def evaluations(self) -> int:
        return POPULATION * (self.steps + 1)

    def problem(self) -> js.Problem:
        if self.name in (written := OBJECTIVES | HEAVY):
            objective, variables, bounds = written[self.name]
            return js.Problem(objective, [bounds] * variables)
        if self.name == "design":
            return i_beam()
        if self.name == "rosenbrock":  # in the box that pygmo's C++ version has
            return js.problems.get("f5").replace(bounds=np.tile([-5, 10], (30, 1)))
        return js.Problem(zakharov, np.tile([-5, 10], (int(self.name.removeprefix("n=")), 1)))


HEADLINE = Case("rosenbrock", 50, 500)
COSTLY = [Case(name, 50, 200) for name in OBJECTIVES]
_STEPS = {"design": (500, 500, 50), "n=30": (500, 500, 20), "n=1000": (100, 20, 2)}


def grid(quick: bool) -> list[Case]:
    return [
        Case(name, runs, steps, dtype)
        for dtype in (["float64"] if quick else ["float64", "float32"])
        for name, lengths in _STEPS.items()
        for runs, steps in zip((1, 50, 5000), lengths, strict=True)
        if runs == 50 or not quick
    ]


def algorithm(name: str) -> js.Algorithm:
    """At population 30 where there is one size. CMA-ES has no larger restarts, like its peers."""
    if name == EVOSAX_PSO:
        return js.PSO(POPULATION, 0.75, None, 1.5, 2.0, 1.0, draws="particle")
    sized = {} if name in ("Auto", "COA", "MCOA") else {"population": POPULATION}
    return js.algorithms.get(name, **sized, **{"CMAES": {"doublings": 0}}.get(name, {}))


def timed(solve: Callable[[], Any], evaluations: float, patience: float = 0.3) -> dict[str, float]:
    """The first call, and the fastest of the calls that follow for `patience` seconds. `solve` gives values."""
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds[1:]) < patience:
        started = time.perf_counter()
        values = np.asarray(solve(), float)
        seconds.append(time.perf_counter() - started)
    warm = min(seconds[1:])
    return {"cold": seconds[0], "warm": warm, "ns": 1e9 * warm / evaluations, "median": float(np.median(values))}


def _peak_megabytes() -> float:
    """Linux only. `getrusage` would include the parent's memory."""
    status = Path("/proc/self/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**10 if status.exists() else 0


def _measure(function: Callable[..., dict[str, float]], name: str, cases: list[Case]) -> list[dict[str, float]]:
    found = []
    for case in cases:
        with jax.enable_x64(case.dtype == "float64"):
            jax.random.split(jax.random.key(0))  # starting JAX and its compiler is charged to nobody
            found.append(function(name, case) | {"peak": _peak_megabytes()})
    return found


def swap(module: Any, name: str, stand_in: Any) -> None:
    """For a baseline in a fresh process. A name that the package no longer has is an error."""
    mock.patch.object(module, name, stand_in).start()


def fresh(function: Callable[..., dict[str, float]], name: str, *cases: Case) -> list[dict[str, float]]:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, function, name, list(cases)).result()
