"""How a search compares points under constraints. The answer is always the best feasible point."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .arrays import Keys, order, take
from .settings import Settings, count, number


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Fit:
    """The objective (lower is better, also when maximising) and the violation of points.

    A point with a NaN anywhere has the largest float in both; one that was not evaluated has infinity.
    Compare fits through the context, since what is better may change during a run.
    """

    f: Array
    violation: Array

    def __getitem__(self, index: Any) -> Fit:
        return Fit(self.f[index], self.violation[index])


def excess(g: Any, h: Any, tolerance: Any) -> Any:
    """By how much each constraint is missed."""
    xp = jnp if isinstance(g, Array) else np
    return xp.maximum(xp.concatenate([g, abs(h) - tolerance], -1), 0)


class Ranking(Settings):
    def violation(self, g: Array, h: Array, tolerance: Array) -> Array:
        """The `violation` of a `Fit`."""
        return excess(g, h, tolerance).sum(-1)

    def level(self, first: Fit) -> Array | None:
        """A number taken from the first population and handed to `keys` from then on."""
        return None

    def keys(self, fit: Fit, level: Any, progress: Array) -> Keys:
        return fit.violation, fit.f


class FeasibleFirst(Ranking):
    """Deb's rules: less violation wins, and among equals the lower objective. Nothing to tune."""


class Penalty(Ranking):
    """Rank by f + q (sum max(g, 0)^power + sum |h|^power).

    Power 1 is Eqs. 7-9 of the MCOA paper, and is exact once q exceeds every Lagrange multiplier.
    With power 2 the minimum is infeasible for every finite q.
    """

    q: float = number(1e6, 0)
    power: int = count(1, 1, 8)

    def violation(self, g: Array, h: Array, tolerance: Array) -> Array:
        return (excess(g, h, 0) ** self.power).sum(-1)

    def keys(self, fit: Fit, level: Any, progress: Array) -> Keys:
        cost = fit.f + self.q * fit.violation
        return (jnp.where(jnp.isnan(cost), jnp.inf, cost),)


class Epsilon(Ranking):
    """Takahama and Sakai's epsilon constraints: a violation below a shrinking level counts as none.

    The level starts at the `quantile` of the first population's violations, and falls as
    (1 - progress / until)^power to 0.
    """

    quantile: float = number(0.2, 0, 1)
    until: float = number(0.5, 1e-6, 1)
    power: float = number(5.0, 0)

    def level(self, first: Fit) -> Array:
        violation = first.violation
        valid = violation < np.finfo(violation.dtype).max / 4
        place = jnp.maximum(self.quantile * (valid.sum(dtype=np.int32) - 1), 0).astype(np.int32)
        return take(jnp.where(valid, violation, 0), take(order((violation,)), place))

    def keys(self, fit: Fit, level: Any, progress: Array) -> Keys:
        left = 1 - progress / self.until
        allowed = jnp.where(left > 0, level * jnp.abs(left) ** self.power, 0)
        return jnp.where(fit.violation <= allowed, 0, fit.violation), fit.f
