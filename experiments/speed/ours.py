"""This package, through each of its interfaces."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxopt_swarm as js

from .cases import Case, algorithm, timed
from .peers import rosenbrock


def minimize(name: str, case: Case, problem: js.Problem | None = None) -> dict[str, float]:
    options: Any = {"runs": case.runs, "max_evals": case.evaluations, "dtype": case.dtype}
    problem = problem or case.problem()
    return timed(lambda: js.minimize(problem, algorithm(name), **options).fun, case.runs * case.evaluations)


def per_evaluation(solve: Callable[[], Any], case: Case) -> dict[str, float]:
    """By the evaluations that were made, since a run may end before its budget."""
    last: dict[str, float] = {}

    def values() -> np.ndarray:
        result = solve()
        last.update(nfev=result.nfev.mean(), compile=result.about.compile_time)
        return result.fun

    times = timed(values, case.runs)
    return times | {"ns": times["ns"] / last["nfev"], "compile": last["compile"]}


def compiled(name: str, case: Case, problem: js.Problem | None = None) -> dict[str, float]:
    """Like for like with a peer's compiled function: later calls do not look at the problem again."""
    solver = functools.cache(
        lambda: js.compile_runs(
            problem or case.problem(), algorithm(name), runs=case.runs, max_evals=case.evaluations, dtype=case.dtype
        )
    )
    return per_evaluation(lambda: solver()(), case)


def one_core(name: str, case: Case) -> dict[str, float]:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    return compiled(name, case)


def run_under_vmap(name: str, case: Case, problem: js.Problem | None = None) -> dict[str, float]:
    problem, keys = problem or case.problem(), jax.random.split(jax.random.key(0), case.runs)
    options: Any = {"max_evals": case.evaluations, "dtype": case.dtype}
    batch = jax.jit(jax.vmap(lambda key: js.run(problem, algorithm(name), key, **options).fun))
    return timed(lambda: batch(keys), case.runs * case.evaluations)


def sweep(name: str, case: Case) -> dict[str, float]:
    problem, axes = case.problem(), {"inertia": np.linspace(0.5, 0.9, case.runs // 50)}
    return timed(
        lambda: js.sweep(problem, algorithm(name), axes, runs=50, max_evals=case.evaluations).fun,
        case.runs * case.evaluations,
    )


def from_python(name: str, case: Case) -> dict[str, float]:
    return minimize(name, case, js.Problem.from_python(rosenbrock, [(-5, 10)] * 30))


def from_python_vectorized(name: str, case: Case) -> dict[str, float]:
    return minimize(name, case, js.Problem.from_python(lambda x: rosenbrock(x.T), [(-5, 10)] * 30, vectorized=True))


def study(name: str, case: Case) -> dict[str, float]:
    def solve() -> Any:
        with tempfile.TemporaryDirectory() as folder:
            plan = js.Study(case.problem(), algorithm(name), runs=case.runs, max_evals=case.evaluations, audit=False)
            return plan.run(folder).runs.fun

    return timed(solve, case.runs * case.evaluations)


def command(*arguments: str) -> dict[str, float]:
    """A whole process, with an empty compilation cache and then with a full one."""
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(2):
            with tempfile.TemporaryDirectory() as folder:
                started, environment = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
                subprocess.run(
                    [sys.executable, "-m", *(a.format(folder) for a in arguments)],
                    env=environment,
                    check=True,
                    capture_output=True,
                )
                seconds.append(time.perf_counter() - started)
    return {"cold": seconds[0], "warm": seconds[1]}
