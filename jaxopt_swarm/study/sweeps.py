"""Settings times seeds, in one compiled program."""

import dataclasses
import functools
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from ..core import checks
from ..core.problem import Problem, as_leaf
from ..core.ranking import FeasibleFirst
from ..engine.batch import Batch
from ..engine.design import Inspector
from ..engine.job import as_algorithm, check_options, prepare
from ..engine.meshes import own_layout
from ..engine.minimize import deliver, describe, keep_outputs
from ..engine.result import Result
from ..engine.threads import compiled_ahead
from .axes import Axis, axes_of, columns, replaced, span
from .scales import scale
from .sweep_result import SweepResult


def roots_of(problem: Problem, algorithm: Any, constraints: Any) -> dict[str, Any]:
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a js.Problem, got {problem!r}.")
    return {"algorithm": as_algorithm(algorithm), "constraints": constraints or FeasibleFirst(), "args": problem.args}


def resolve(roots: dict[str, Any], names: Any) -> dict[str, Axis]:
    known = axes_of(roots)
    return {name: known[checks.lookup("setting", name, known)] for name in names}


def _places(roots: dict[str, Any], values: dict[str, np.ndarray]) -> dict[str, Axis]:
    """Where each axis acts. One that lists None or an algorithm changes the program, and so is static."""
    where, names = resolve(roots, values), dict[Any, str]()
    for name, axis in where.items():
        if names.setdefault(axis.path, name) != name:
            raise ValueError(f"The axes {names[axis.path]!r} and {name!r} are the same setting. Keep one.")
    return {name: axis._replace(traced=axis.traced and values[name].dtype != object) for name, axis in where.items()}


def _label(rows: Result, settings: dict[str, np.ndarray], members: Any, runs: int) -> None:
    """Put each run's setting into `info`. An interrupted sweep has no grid that would tell it."""
    place, rows.info["run"] = np.divmod(rows.info.get("run", np.arange(len(rows.fun))), runs)
    for name, column in settings.items():
        values = column[members][place]
        rows.info[f"setting.{name}"] = values.astype(str) if values.dtype == object else values


def _stacked(*parts: np.ndarray) -> np.ndarray:
    """The runs of all groups. A smaller population is filled up with NaN."""
    shape = np.max([part.shape for part in parts], 0)[1:]

    def filled(part: np.ndarray) -> np.ndarray:
        gaps = [(0, 0), *((0, gap) for gap in shape - part.shape[1:])]
        return np.pad(part, gaps, constant_values=np.nan) if np.any(gaps) else part

    return np.concatenate([filled(part) for part in parts])


def _checked_group(
    problem: Problem,
    roots: dict[str, Any],
    where: dict[str, Axis],
    values: dict[str, np.ndarray],
    options: dict[str, Any],
) -> Callable[..., Batch]:
    """For settings that agree on every static axis, a function that compiles them for `runs` and `batch_size`."""
    first = {where[name].path: column.item(0) if column.ndim == 1 else column[0] for name, column in values.items()}
    traced = {where[name].path: column for name, column in values.items() if where[name].traced}
    for path, column in traced.items():
        if path[0] != "args":  # ranges are checked at both ends
            for end in (np.min(column), np.max(column)) if column.dtype.kind in "fiu" else column:
                replaced(roots, first | {path: end})
    roots = replaced(roots, first)
    problem = problem if roots["args"] is problem.args else problem.replace(args=roots["args"])
    swept_args = any(path[0] == "args" for path in traced)
    job, box = prepare(problem, roots["algorithm"], None, swept_args, **options | {"constraints": roots["constraints"]})
    homes = {"algorithm": ("algorithm",), "constraints": ("ranking",), "args": ("model", "args")}
    stacks = {
        homes[path[0]] + path[1:]: as_leaf(column if path[0] == "args" else column.astype(float), job.model.dtype)
        for path, column in traced.items()
    }
    job = replaced(job, stacks, validate=False) if stacks else job
    stacked = list(stacks.values())
    if swept_args:
        model, more = job.model.hoisted_for_each(stacked)
        job, stacked = dataclasses.replace(job, model=model), stacked + more
    swept = tuple(i for i, leaf in enumerate(jax.tree.leaves(job)) if any(leaf is stack for stack in stacked))
    return functools.partial(Batch, job, box, swept=swept, settings=len(next(iter(values.values()))))


@own_layout()
def sweep(
    problem: Problem,
    algorithm: Any,
    axes: Mapping[str, Any],
    *,
    sampling: str | None = None,
    samples: int | None = None,
    runs: int = 1,
    seed: int = 0,
    batch_size: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> SweepResult:
    """`runs` runs of every setting. All settings see the same seeds; the other options are `minimize`'s.

    Args:
        axes: By name: a setting of the algorithm ("inertia"), of the ranking ("constraints.q"), or a part
            of the problem's args ("args", "args.load"). Static settings such as "population" compile once
            for each value; everything else shares one program.
        sampling: "grid" crosses lists of values, and "zip" pairs them up. "random" and "sobol" draw
            `samples` settings from ranges: `(low, high)`, `Log`, `Integer` or `Choice`.

    >>> import jaxopt_swarm as js
    >>> axes = {"mutation": [0.01, 0.6], "crossover": [0.1, 0.5, 0.9]}
    >>> result = sweep(js.problems.get("f5", dim=3), js.DE(), axes, runs=10, max_evals=10_000)
    >>> result.fun.shape, result.best_setting
    ((2, 3, 10), {'mutation': 0.6, 'crossover': 0.9})
    """
    check_options(options, "sampling", "samples", "runs", "seed", "batch_size", "progress")
    values, shape = span(axes, sampling, samples, checks.seed(seed))
    roots, settings = roots_of(problem, algorithm, options.get("constraints")), columns(values, shape)
    where = _places(roots, values)
    static = [column.tolist() for name, column in settings.items() if not where[name].traced]
    groups: dict[Any, Any] = defaultdict(list) if static else {(): slice(None)}
    for index, key in enumerate(zip(*static, strict=True)):
        groups[key].append(index)
    checked = [
        _checked_group(problem, roots, where, {name: column[members] for name, column in settings.items()}, options)
        for members in groups.values()
    ]
    compiling = time.perf_counter()
    batches = list(compiled_ahead(lambda group: group(runs, batch_size), checked))
    own_args = not any(axis.path[0] == "args" for axis in where.values())
    inspector = Inspector.of(problem, batches[0].model, batches[0].box) if own_args else None
    started, parts, error = time.perf_counter(), [], None
    for batch in batches:
        if error is None:
            rows, error = batch.solve(seed, progress)
            parts.append(rows)
    about = describe(problem, algorithm, seed, batches[0], time.perf_counter() - started)
    about.compile_time, about.inspector = started - compiling, inspector
    about.optimum = about.optimum if own_args else None
    for batch, part in zip(batches, parts, strict=False):
        keep_outputs(about, batch, part)
    if error is not None:
        for part, members in zip(parts, groups.values(), strict=False):
            _label(part, settings, members, int(runs))
    if len(parts) > 1:
        rows = jax.tree.map(_stacked, *parts)
    if len(parts) > 1 and error is None:
        places = np.argsort(np.concatenate(list(groups.values())))[:, None] * int(runs) + np.arange(int(runs))
        rows = jax.tree.map(lambda leaf: leaf[places.ravel()], rows)
    rows = deliver(dataclasses.replace(rows, about=about).named(), error).flat()
    size = scale([rows]) if about.optimum == 0 else 1.0
    return SweepResult.of(rows, shape, axes=values, target=options.get("target"), scale=size)
