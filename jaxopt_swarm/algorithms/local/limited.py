"""A Hessian for SQP on many variables: a diagonal, corrected by damped BFGS for the last few steps."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...core import low_rank_qp
from ...core.arrays import choose, in_units, put, take
from ...core.backend import materialize
from ...core.linalg import dot
from ...core.low_rank_qp import Hessian
from .quadratic import Plan, Subproblem, damped

_MEMORY = 10


def _diagonal(scale: Array, steps: Array, changes: Array) -> Array:
    """The next diagonal, in units of the present one.

    A variable whose slope has followed its own steps alone gets the curvature that they show. The others keep most
    of their proportions, so that a wrong guess fades, and are sized together by the last step.
    """
    ss, sy, yy = ((a * b).sum(0) for a, b in ((steps, steps), (steps, changes), (changes, changes)))
    alone = (sy > 0.99 * jnp.sqrt(ss * yy)) & ((steps != 0).sum(0) > 3)
    faded = materialize(jnp.where(scale > 0, (scale / scale.max()) ** 0.2, 1))
    size = jnp.where(steps[-1] != 0, changes[-1] ** 2 / faded, 0).sum()  # a variable resting on a bound says nothing
    return jnp.where(alone, yy / sy, size * faded)


def _unrolled(steps: Array, changes: Array) -> Hessian:
    """The identity after an update for each step and its change of the gradient, scaled to a product of 1."""

    def update(i: Array, hessian: Hessian) -> Hessian:
        step = take(steps, i)
        expected = hessian.times(step)
        believed = dot(step, expected)
        rows = Hessian(take(changes, i), expected / jnp.sqrt(believed))
        return put(hessian, i, Hessian(*(jnp.where(believed > 0, row, 0) for row in rows)))

    return lax.fori_loop(np.int32(0), np.int32(_MEMORY), update, Hessian(*[jnp.zeros_like(steps)] * 2))


class Limited(NamedTuple):
    scale: Array  # of each variable: 1 over the root of the diagonal, or 0 if it is held
    hessian: Hessian  # in units of that
    steps: Array  # oldest first, in the chart's coordinates

    @classmethod
    def diagonal(cls, scale: Array) -> Limited:
        none = jnp.zeros((_MEMORY, len(scale)), scale.dtype)
        return cls(scale, Hessian(none, none), none)

    def move(self, step: Array) -> Array:
        return self.scale * step

    def updated(self, step: Array, change: Array, first: Array) -> Limited:
        """After `step` changed the gradient by `change`. Every update rescales the diagonal, not only the `first`."""
        expected, change = materialize((self.hessian.times(step), change * self.scale))
        change, curvature = damped(change, dot(step, change), expected, dot(step, expected))
        change = materialize(change / jnp.sqrt(curvature))
        steps = materialize(jnp.vstack([self.steps[1:], self.move(step) / jnp.sqrt(curvature)]))
        scaled, changes = in_units(steps, self.scale), materialize(jnp.vstack([self.hessian.plus[1:], change]))
        root = materialize(jnp.sqrt(_diagonal(self.scale, scaled, changes)))
        scale, hessian = self.scale / root, _unrolled(*materialize((scaled * root, changes / root)))
        return choose(jnp.isfinite((scale + hessian.plus + hessian.minus).sum()), Limited(scale, hessian, steps), self)

    def plan(self, task: Subproblem) -> Plan:
        count = len(task.rows) - task.equalities
        inequalities = count - task.equalities

        def other_side(by_row: Array, missing: float = 0) -> Array:
            return jnp.pad(by_row[count:], (inequalities, 0), constant_values=missing)

        def folded(by_row: Array) -> Array:
            return by_row[:count] - other_side(by_row)

        gradient, rows = materialize((task.gradient * self.scale, task.rows[:count] * self.scale))
        limits = other_side(task.values, -np.inf), -task.values[:count]
        box = in_units(task.below, self.scale), in_units(task.above, self.scale)
        found = low_rank_qp.minimize(gradient, self.hessian, rows, limits, box, folded(task.guess))
        multipliers = jnp.maximum(jnp.concatenate([found.multipliers, -found.multipliers[inequalities:]]), 0)
        before, after = dot(multipliers, jnp.maximum(task.values, 0)), dot(abs(found.multipliers), found.missed)
        # Far outside the constraints, multipliers grow with the Hessian, and it with them. The objective caps both.
        pull = abs(jnp.where(found.point != 0, gradient + dot(found.multipliers, rows), 0)).max()
        return Plan(
            found.point,
            multipliers,
            jnp.where(after > 0, jnp.minimum(after / before, 1), 0),
            lambda change: found.shift(folded(jnp.where(multipliers > 0, change, 0))),
            jnp.where(pull > 0, jnp.minimum(3 * abs(gradient).max() / pull, 1), 1),
        )
