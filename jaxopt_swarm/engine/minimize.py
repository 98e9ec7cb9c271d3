"""The front door."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

from ..core import checks
from ..core.model import Model
from ..core.problem import Problem
from .batch import Batch
from .design import Inspector
from .job import as_algorithm, check_options, prepare
from .meshes import own_layout
from .result import About, Result


@own_layout()
def compile_runs(
    problem: Problem,
    algorithm: Any = None,
    model: Model | None = None,
    /,
    *,
    runs: int = 1,
    seed: int = 0,
    batch_size: int | None = None,
    **options: Any,
) -> Callable[..., Result]:
    """Validate and compile once. What comes back does the runs of `minimize`, and takes `seed` and `progress`.

    It keeps the problem as it is now, which saves the milliseconds that `minimize` spends tracing it again.

    >>> import jaxopt_swarm as js
    >>> solve = js.compile_runs(js.problems.get("f16"), "de", runs=2, max_evals=100)
    >>> bool(solve(seed=1).best.fun != solve(seed=2).best.fun)
    True
    """
    check_options(options, "runs", "seed", "batch_size", "progress")
    checks.seed(seed)
    job, box = prepare(problem, algorithm, model, **options)
    if checks.is_traced(job):
        raise TypeError("js.minimize returns NumPy and cannot be traced. Under jit, vmap or grad, use js.run.")
    inspector, compiled = Inspector.of(problem, job.model, box), Batch(job, box, runs, batch_size)

    def solve(*, seed: int = seed, progress: bool | None = None) -> Result:
        started, batch = time.perf_counter(), compiled.for_one_solve()
        rows, error = batch.solve(seed, progress)
        about = describe(problem, algorithm, seed, batch, time.perf_counter() - started)
        about.inspector = inspector
        keep_outputs(about, batch, rows)
        return deliver(dataclasses.replace(rows, about=about).named(), error)

    return solve


def describe(problem: Problem, algorithm: Any, seed: int, batch: Batch, run_time: float) -> About:
    max_evals = int(batch.limits.max_evals)
    return About(
        problem=problem.name,
        algorithm=type(as_algorithm(algorithm)).__name__,
        seed=int(seed),
        batch_size=batch.program.width,
        max_evals=None if max_evals == checks.MAX_COUNT else max_evals,
        optimum=None if problem.optimum is None else float(problem.optimum),
        widths=(problem.space.high - problem.space.low).tolist(),
        compile_time=batch.compile_time,
        run_time=run_time,
        first_size=None if batch.box is None else batch.box.first_size,
    )


def keep_outputs(about: About, batch: Batch, rows: Result) -> None:
    """A black box gave its other outputs during the search, and is not called again for them."""
    if batch.box is not None and len(rows.fun):
        x = rows.x[rows.ranked()[0]]
        about.known(x)["extra_outputs"] = batch.box.outputs_at(x)


def deliver(result: Result, error: BaseException | None) -> Result:
    if error is not None:
        vars(error)["swarm_result"] = result
        raise error
    return result


def minimize(
    problem: Problem,
    algorithm: Any = None,
    *,
    runs: int = 1,
    seed: int = 0,
    batch_size: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Result:
    """Solve `problem` in `runs` independent runs, on every core or device. The result holds NumPy arrays.

    Args:
        algorithm: An `Algorithm` or its name. The default is `Auto()`.
        runs: Run i draws from `run_key(seed, i)` alone.
        batch_size: How many runs step together under `vmap`: by default 1 on a CPU, and as many as fit on a
            GPU. It can change the last bits, so the result records it.
        progress: A bar on stderr. By default it appears in a terminal after a second.
        max_evals: For each run, and never passed. With neither limit, 10,000 n and at most 500,000.
        max_iters: The most steps of a run.
        target: A run stops at a feasible point at least this good.
        x0: A point, or several, for the first population.
        constraints: How the search ranks points: `FeasibleFirst()`, `Epsilon()` or `Penalty(q)`.
        history: The number of checkpoints, 32 by default; 0 keeps none.
        populations: Keep the population at each checkpoint too.
        dtype: float64 or float32.

    After Ctrl-C, or an exception in a `from_python` function, the exception has the results so far as
    `swarm_result`, and in the second case the point as `swarm_point`.

    >>> import jaxopt_swarm as js
    >>> result = js.minimize(js.problems.get("three_bar_truss"), runs=5, max_evals=1000)
    >>> round(result.best.fun, 6), int(result.feasible.sum())
    (263.895843, 5)
    """
    return compile_runs(problem, algorithm, runs=runs, seed=seed, batch_size=batch_size, **options)(progress=progress)
