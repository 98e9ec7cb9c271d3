"""The best setting over one problem or several, with an honest score."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core import checks
from ..core.algorithm import Algorithm
from ..core.arrays import largest_finite
from ..core.problem import Problem
from ..core.ranking import Ranking
from ..engine.display import table
from ..engine.minimize import minimize
from ..engine.result import Result
from .axes import replaced, setting
from .sweep_result import SweepResult
from .sweeps import resolve, roots_of, sweep


@dataclasses.dataclass(frozen=True)
class Tuning:
    """`results` and `baselines` are runs on fresh seeds, tuned and untuned, one for each problem."""

    setting: dict[str, Any]
    algorithm: Algorithm
    constraints: Ranking
    results: list[Result]
    baselines: list[Result]
    sweeps: list[SweepResult]

    @property
    def score(self) -> list[float]:
        """For each problem, the median of the feasible runs on fresh seeds."""
        return [result.summary()["median"] for result in self.results]

    def __str__(self) -> str:
        rows = [
            [
                tuned.about and tuned.about.problem,
                *(r.summary()[name] for r in (tuned, plain) for name in ("median", "feasible")),
            ]
            for tuned, plain in zip(self.results, self.baselines, strict=True)
        ]
        header = ["problem", "tuned median", "tuned feasible", "untuned median", "untuned feasible"]
        return f"Best setting: {self.setting}\nOn fresh seeds:\n\n{table(header, rows)}"


def tune(
    problems: Problem | Sequence[Problem],
    algorithm: Any,
    space: Mapping[str, Any],
    *,
    samples: int | None = 64,
    sampling: str | None = None,
    runs: int = 20,
    fresh_runs: int = 50,
    seed: int = 0,
    **options: Any,
) -> Tuning:
    """Sweep `space`, pick the setting whose runs rank best on average, and run it again on fresh seeds.

    `space` holds ranges, as for `sweep`; with `sampling="grid"` or "zip", lists of values. Runs are ranked
    within each problem as in `Comparison`, with ties broken by the evaluations used. The winner of a sweep
    is partly lucky, so only the fresh runs (seed + 1) are reported.
    """
    from scipy.stats import rankdata

    from .statistics import places

    problems = list(problems) if isinstance(problems, Iterable) and not isinstance(problems, str) else [problems]
    if not problems:
        raise ValueError("problems is empty. Pass a js.Problem or a list of them.")
    fresh_runs = checks.whole("fresh_runs", fresh_runs)
    roots = roots_of(problems[0], algorithm, options.get("constraints"))
    roots["args"] = None  # those belong to the problem, not to the search
    where, samples = resolve(roots, space), None if str(sampling).lower() in ("grid", "zip") else samples
    search: Any = options | {"sampling": sampling, "samples": samples, "runs": runs, "seed": seed}
    search |= {"history": 0, "populations": False}  # only the fresh runs keep those
    sweeps = [sweep(problem, algorithm, space, **search) for problem in problems]
    ranks = 0
    for result in sweeps:
        cost, sign = result.signature.sign * result.fun.ravel(), result.signature.sign
        cost = cost if result.target is None else np.maximum(cost, sign * result.target)
        # Runs that differ by rounding are tied, but not all runs of an objective that is tiny throughout.
        size = largest_finite(cost[result.feasible.ravel()])
        place = places(cost, result.violation.ravel(), floor=1e-12, scale=min(size, 1))
        ranks += rankdata(place + result.nfev.ravel() / (result.nfev.max() + 1.0)).reshape(-1, int(runs)).mean(1)
    best = setting(sweeps[0].settings, np.argmin(ranks))
    tuned = replaced(roots, {where[name].path: value for name, value in best.items()})

    def fresh(chosen: dict[str, Any]) -> list[Result]:
        rest = options | {"constraints": chosen["constraints"]}
        return [minimize(problem, chosen["algorithm"], runs=fresh_runs, seed=seed + 1, **rest) for problem in problems]

    return Tuning(best, tuned["algorithm"], tuned["constraints"], fresh(tuned), fresh(roots), sweeps)
