"""SciPy's constraint objects as functions g(x) <= 0 and h(x) = 0."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from . import checks


class Sides(NamedTuple):
    """Which entries of a `Range` have each kind of limit, and its two ends."""

    above: np.ndarray
    below: np.ndarray
    equal: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def split(self, value: Any, xp: Any) -> tuple[Any, Any]:
        """The inequalities and the equalities."""
        above, below, equal, low, high = self
        return xp.concatenate([low[above] - value[above], value[below] - high[below]]), value[equal] - low[equal]


class Range(NamedTuple):
    """low <= fun(x) <= high, entry by entry."""

    fun: Callable[[Any], Any]
    low: Any
    high: Any

    def sides(self, size: int) -> Sides:
        low, high = (np.broadcast_to(np.asarray(end, float), size) for end in (self.low, self.high))
        equal = low == high
        return Sides(np.isfinite(low) & ~equal, np.isfinite(high) & ~equal, equal, low, high)


def _range(constraint: Any) -> Range:
    if isinstance(constraint, Mapping):
        kind = checks.lookup("constraint type", constraint.get("type"), ["eq", "ineq"])
        return Range(lambda x: constraint["fun"](x, *constraint.get("args", ())), 0, 0 if kind == "eq" else np.inf)
    if hasattr(constraint, "A"):
        matrix = constraint.A.toarray() if hasattr(constraint.A, "toarray") else np.asarray(constraint.A)
        return Range(lambda x: matrix @ x, constraint.lb, constraint.ub)
    if hasattr(constraint, "fun"):
        return Range(constraint.fun, constraint.lb, constraint.ub)
    raise TypeError(
        f"constraints takes SciPy's LinearConstraint, NonlinearConstraint or dicts, got {constraint!r}. "
        "Pass plain functions as inequality= or equality=."
    )


def as_ranges(constraints: Any) -> list[Range]:
    listed = constraints if isinstance(constraints, list | tuple) else [constraints]
    return [_range(constraint) for constraint in listed if constraint is not None]


def as_functions(constraints: Any) -> tuple[list[Callable[..., Any]], list[Callable[..., Any]]]:
    """The inequality functions and the equality functions, for tracing."""

    def side(limits: Range, which: int, x: Any) -> Any:
        value = jnp.ravel(jnp.asarray(limits.fun(x)))
        return limits.sides(len(value)).split(value, jnp)[which]

    ranges = as_ranges(constraints)
    return [functools.partial(side, r, 0) for r in ranges], [functools.partial(side, r, 1) for r in ranges]
