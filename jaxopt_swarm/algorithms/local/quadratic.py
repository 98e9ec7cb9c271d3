"""What SQP's two kinds of Hessian share: the subproblem, its solution, and the damping of an update."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array


class Subproblem(NamedTuple):
    """Minimise gradient . d + d . hessian d / 2, with rows @ d + values <= 0 and below <= d <= above."""

    gradient: Array
    rows: Array
    values: Array
    below: Array
    above: Array
    guess: Array  # of the multipliers
    equalities: int = 0  # the last rows are these, and then the same again with the other sign


class Plan(NamedTuple):
    """A subproblem's solution. Steps are in the Hessian's own coordinates."""

    step: Array
    multipliers: Array
    shortfall: Array  # the share of the violations that the linear model could not remove
    shift: Callable[[Array], Array]  # the least step that changes the value of each active row by a given amount
    credence: Any = None  # the share of the Lagrangian's curvature along this step to learn, if not all


def damped(change: Array, curvature: Array, expected: Array, believed: Array) -> tuple[Array, Array]:
    """Powell's blend of a gradient's change with the `expected` one, for at least a fifth of the believed curvature."""
    mix = jnp.where(curvature < 0.2 * believed, 0.8 * believed / (believed - curvature), 1)
    return mix * change + (1 - mix) * expected, jnp.maximum(curvature, 0.2 * believed)
