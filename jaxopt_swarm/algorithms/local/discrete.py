"""Moves between valid values of integers and catalogues, chosen by the Jacobian at a valid point."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...core.arrays import in_units, rank
from ...core.backend import materialize
from ...core.box_qp import project_in_box
from ...core.context import Context, Sample
from ...core.linalg import dot
from ...core.random import Draws
from .chart import Chart
from .dense import Dense
from .quadratic import Subproblem
from .sqp import one_sided

_MOST_ROUNDS = 6
_MANY = 16  # variables. From here on, with up to half as many rows, Newton steps cost less than pivots.


def _best_step(reach: Array, task: Subproblem) -> tuple[Array, Array]:
    """The step and the multipliers, for the Hessian 1 / reach^2."""
    if len(reach) < max(_MANY, 2 * len(task.rows)):
        hessian = Dense.diagonal(reach)
        plan = hessian.plan(task)
        return hessian.move(plan.step), plan.multipliers
    low, high = in_units(task.below, reach), in_units(task.above, reach)
    step, multipliers = project_in_box(-task.gradient * reach, task.rows * reach, -task.values, low, high, task.guess)
    return materialize(step * reach), multipliers


def discrete_move(ctx: Context, draw: Draws, point: Sample, jacobian: Array, chart: Chart) -> Array:
    """A nearby point that the linear model likes, as box coordinates. Nothing is evaluated.

    The model is minimised with all variables free, over a random reach. Then, group by group, discrete
    variables are rounded at random and held, and the others are solved again to make up for it.
    """
    model, x, n = ctx.scene.model, point.x, ctx.dim
    space, discrete = model.space, model.space.discrete
    scaled = materialize(jacobian * chart.stretch(x))
    rows, values = one_sided(model, scaled), one_sided(model, point.values.stacked(), model.tolerance)
    below, above = chart.offset(x, space.low), chart.offset(x, space.high)

    def value_at(z: Array) -> Array:
        return space.decode(ctx.clip(z))

    cell = chart.cell(x)
    cell = jnp.where(discrete, cell, 3 * jnp.where(discrete, cell, 0).max() * (chart.span > 0))
    reach = materialize(cell * 2 ** (5 * draw.uniform() ** 2 - 1) * (0.5 + draw.uniform(n)))
    size = abs(scaled[0] * reach).max()
    gradient = materialize(scaled[0] / jnp.where(size > 0, size, 1) * 2 ** (8 * draw.uniform()))
    below, above = (jnp.where(discrete, jnp.clip(side, -reach, reach), side) for side in (below, above))
    rounds = min(int(discrete.sum()), _MOST_ROUNDS)
    turn = materialize(jnp.where(discrete, rank((draw.uniform(n) + ~discrete,)) % rounds, rounds))
    thresholds, cautious = materialize((draw.uniform(n), draw.uniform(n)))

    def fix(round_: Array, carry: Any) -> Any:
        held, guess, _ = carry  # the offsets of the variables that are rounded already, and the last multipliers
        left = jnp.where(turn >= round_, reach, 0)
        step, multipliers = _best_step(left, Subproblem(gradient, rows, values + dot(rows, held), below, above, guess))
        aim = chart.moved(x, held + step)
        nearest = jnp.round(space.encode(aim))
        down = materialize(jnp.where(value_at(nearest) > aim, nearest - 1, nearest))
        lower, upper = value_at(down), value_at(down + 1)
        fraction = jnp.where(upper > lower, (aim - lower) / (upper - lower), 0)
        # Late rounds leave little to make up for a violation, so they lean away from the active constraints.
        pressure = dot(multipliers, rows)
        lean = (pressure != 0) & (cautious < 0.8 * ((round_ + 1) / rounds) ** 2)
        up = fraction > jnp.where(lean, jnp.where(pressure < 0, 0.01, 0.99), thresholds)
        aim = materialize(jnp.where(discrete, jnp.where(up, upper, lower), aim))
        return jnp.where(turn == round_, chart.offset(x, aim), held), multipliers, aim

    solves = rounds + (not discrete.all())
    *_, aim = lax.fori_loop(np.int32(0), np.int32(solves), fix, (jnp.zeros_like(x), jnp.zeros_like(values), x))
    return space.encode(aim)
