"""From a user's arguments to a validated pytree that the loop can run."""

import dataclasses
from typing import Any

import jax
import numpy as np

from .. import algorithms
from ..core import checks
from ..core.algorithm import Algorithm
from ..core.backend import LANES
from ..core.blackbox import Address, BlackBox
from ..core.context import Limits
from ..core.model import Model
from ..core.problem import Problem, as_leaf
from ..core.ranking import FeasibleFirst, Ranking

DEFAULT_HISTORY = 32
MAX_HISTORY = 100_000


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Job:
    model: Model
    algorithm: Algorithm
    ranking: Ranking
    limits: Limits
    x0: Any
    history: int = dataclasses.field(metadata={"static": True})
    populations: bool = dataclasses.field(metadata={"static": True})
    unrolled: bool = dataclasses.field(default=False, metadata={"static": True})
    spare: int = dataclasses.field(default=0, metadata={"static": True})  # fixed coordinates added to each point

    def for_device(self, lengthen: bool = True) -> Job:
        """On a CPU the function gets faster forms, and short points fill whole vectors where allowed."""
        if jax.default_backend() != "cpu":
            return self
        model, allowed = self.model, lengthen and vars(type(self.algorithm)).get("coordinatewise")
        spare = -model.dim % LANES if allowed and LANES / 2 < model.dim < 8 * LANES else 0
        model = dataclasses.replace(model, function=model.function and model.function.for_cpu())
        return dataclasses.replace(self, model=model, spare=spare)

    def calling(self, address: Address) -> Job:
        """The job of a black box, with another address."""
        return dataclasses.replace(self, model=dataclasses.replace(self.model, captured=address))


def default_budget(dim: int) -> int:
    return min(10_000 * dim, 500_000)


def as_algorithm(algorithm: Any) -> Algorithm:
    if algorithm is None or isinstance(algorithm, str):
        return algorithms.get(algorithm or "auto")
    if isinstance(algorithm, type) and issubclass(algorithm, Algorithm):
        return algorithm()
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"algorithm must be a name or a js.Algorithm, such as js.DE(), got {algorithm!r}.")
    return algorithm


def _limits(model: Model, max_evals: Any, max_iters: Any, target: Any) -> Limits:
    if max_evals is None:
        max_evals = default_budget(model.dim) if max_iters is None else checks.MAX_COUNT
    max_evals = checks.whole("max_evals", max_evals)
    # The default also ends a run whose steps have stopped evaluating anything.
    max_iters = max_evals if max_iters is None else checks.whole("max_iters", max_iters)
    if target is not None:
        target = as_leaf(model.signature.sign * checks.real("target", target), model.dtype)
    return Limits(np.int32(max_evals), np.int32(max_iters), target)


def _start(problem: Problem, x0: Any, dtype: np.dtype) -> Any:
    if x0 is None:
        return None
    space = problem.space
    points = space.point(x0, "x0").reshape(-1, problem.dim)
    if not checks.is_traced((points, space)):
        outside = ~((points >= space.low) & (points <= space.high))
        if outside.any():
            row, i = np.argwhere(outside)[0]
            raise ValueError(
                f"x0 has {space.names.labels('x')[i]} = {points[row, i]:g}, outside its bounds "
                f"({space.low[i]:g}, {space.high[i]:g}). Move it inside, or widen them."
            )
    return points.astype(dtype)


def prepare(
    problem: Problem,
    algorithm: Any = None,
    model: Model | None = None,
    swept_args: bool = False,
    differentiated: bool = False,
    *,
    max_evals: int | None = None,
    max_iters: int | None = None,
    target: float | None = None,
    x0: Any = None,
    constraints: Ranking | None = None,
    history: int | None = None,
    populations: bool = False,
    dtype: Any = None,
) -> tuple[Job, BlackBox | None]:
    """`model` is for a caller that has traced the problem already. Work on `args` is done now, unless swept.

    `differentiated` says that the result may be, whether or not the search takes derivatives.
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a js.Problem, got {problem!r}. Use js.Problem(f, bounds) or js.problems.get.")
    ranking = FeasibleFirst() if constraints is None else constraints
    if not isinstance(ranking, Ranking):
        raise TypeError(
            f"constraints must be js.FeasibleFirst(), js.Epsilon() or js.Penalty(q), got {ranking!r}. "
            "The constraint functions belong in the Problem."
        )
    if history is None or isinstance(history, bool):
        history = 0 if history is False else DEFAULT_HISTORY
    history = checks.whole("history", history, int(checks.flag("populations", populations)), MAX_HISTORY)
    algorithm, dtype = as_algorithm(algorithm), checks.float_type(dtype)
    model, box = problem.model(dtype) if model is None else (model, None)
    model = model if differentiated or algorithms.may_differentiate(algorithm) else model.for_values()
    limits = _limits(model, max_evals, max_iters, target)
    algorithm = algorithm.sized(model, int(limits.max_evals))
    if limits.max_evals < algorithm.first_evaluations:
        raise ValueError(
            f"max_evals={limits.max_evals} is below the first population of {type(algorithm).__name__}, "
            f"{algorithm.first_evaluations} points. Raise max_evals or lower the population."
        )
    algorithm, ranking = jax.tree.map(lambda leaf: as_leaf(leaf, dtype), (algorithm, ranking))
    x0 = _start(problem, x0, dtype)
    return Job(model.general(not swept_args).hoisted(), algorithm, ranking, limits, x0, history, populations), box


def check_options(options: dict[str, Any], *more: str) -> None:
    """Refuse a keyword that neither `prepare` nor the caller takes."""
    valid = [*prepare.__kwdefaults__, *more]  # type: ignore[misc]
    for name in options:
        if name not in valid:
            raise TypeError(checks.unknown("option", name, valid))
