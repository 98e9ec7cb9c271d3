"""A full Hessian for SQP: damped BFGS in product form (Powell 1978; Brodlie, Gourlay and Greenstadt 1973)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ...core.backend import materialize
from ...core.linalg import dot
from ...core.qp import project, row_scales
from .quadratic import Plan, Subproblem, damped

_GROWTH = 1.5  # the most that one step may widen the whole factor


class Dense(NamedTuple):
    factor: Array  # of the inverse Hessian

    @classmethod
    def diagonal(cls, scale: Array) -> Dense:
        return cls(jnp.diag(scale))

    def move(self, step: Array) -> Array:
        """From the coordinates in which the Hessian is the identity to the chart's."""
        return dot(self.factor, step)

    def updated(self, step: Array, change: Array, first: Array) -> Dense:
        """After `step` changed the gradient by `change`."""
        change = dot(change, self.factor)
        ss, sy = dot(step, step), dot(step, change)
        # Where the curvature is lower than thought, it is usually so in all directions.
        least, most = jnp.where(first, 1e-4, 1), jnp.where(first, 1e4, _GROWTH)
        grow = materialize(jnp.where(sy > 0, jnp.sqrt(jnp.clip(ss / sy, least, most)), 1))
        factor, step, change, ss = self.factor * grow, step / grow, change * grow, ss / grow**2
        change, sy = damped(change, sy, step, ss)
        update = materialize(step / (jnp.sqrt(ss) * jnp.sqrt(sy)) - change / sy)
        return Dense(factor + dot(factor, step)[:, None] * jnp.where(jnp.isfinite(update), update, 0))

    def plan(self, task: Subproblem) -> Plan:
        """Powell's extra variable lets all violated rows fall short together, so there is always a solution."""
        factor, values, precision = self.factor, task.values, np.finfo(self.factor.dtype)
        start, rows, bounds = -dot(task.gradient, factor), dot(task.rows, factor), (0, 2 * len(factor))
        lengths, _ = row_scales(rows)
        missed = jnp.where(lengths > 0, jnp.maximum(values, 0), 0)
        distance = jnp.max(missed / jnp.where(lengths > 0, lengths, 1), initial=0)
        price = materialize(precision.eps**-0.2 * (distance + abs(start).max()) + precision.tiny)
        relief = jnp.pad(-missed / price, bounds)[:, None]
        matrix = jnp.concatenate([jnp.concatenate([rows, factor, -factor]), relief], 1)
        limits = jnp.concatenate([-values, task.above, -task.below])
        found = project(*materialize((jnp.pad(start, (0, 1)), matrix, limits)))
        solution = materialize((found.point[:-1], found.multipliers[: len(values)], found.point[-1] / price))
        return Plan(*solution, lambda change: found.shift(jnp.pad(change, bounds))[:-1])
