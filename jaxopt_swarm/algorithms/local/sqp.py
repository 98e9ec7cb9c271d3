"""Sequential quadratic programming on the continuous variables.

Damped BFGS in product form (Powell 1978; Brodlie, Gourlay and Greenstadt 1973), an l1 merit function
with a weight for each constraint, and a second-order correction. Rescaling the objective, a constraint
or a variable changes nothing but rounding.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ...core.backend import materialize
from ...core.context import Context, Sample
from ...core.linalg import dot
from ...core.model import Model
from ...core.qp import Projection, project
from .chart import Chart, can_linearize, linearize
from .line import line_search

_FIRST_STEP = 0.3  # its length without constraints, as a share of the box
_GROWTH = 1.5  # the most that one step may widen the whole Hessian's factor
_RELAXED_STEPS = 10
_REPAIR_STEPS = 5


def one_sided(model: Model, stacked: Array, tolerance: Any = 0) -> Array:
    """The constraint rows of values or of a Jacobian, with each |h| <= tolerance as two inequalities."""
    g, h = jnp.split(stacked[1:], [model.signature.g.size])
    return jnp.concatenate([g, h - tolerance, -h - tolerance])


class Plan(NamedTuple):
    """The solution of one quadratic subproblem, in coordinates where the Hessian is the identity."""

    step: Array
    multipliers: Array
    shortfall: Array  # the share of the violations that the linear model could not remove
    projection: Projection


def plan_step(factor: Array, gradient: Array, rows: Array, values: Array, below: Array, above: Array) -> Plan:
    """Minimise gradient . d + |y|^2 / 2 for d = factor @ y, with rows @ d + values <= 0, below <= d <= above.

    Powell's extra variable lets all violated rows fall short together, so there is always a solution.
    """
    start, rows = -dot(gradient, factor), dot(rows, factor)
    lengths = materialize(jnp.sqrt((rows**2).sum(1)))
    missed = jnp.where(lengths > 0, jnp.maximum(values, 0), 0)
    distance = jnp.max(missed / jnp.where(lengths > 0, lengths, 1), initial=0)
    price = materialize(np.finfo(start.dtype).eps ** -0.2 * (distance + abs(start).max()) + np.finfo(start.dtype).tiny)
    relief = jnp.pad(-missed / price, (0, 2 * len(start)))[:, None]
    matrix = jnp.concatenate([jnp.concatenate([rows, factor, -factor]), relief], 1)
    found = project(*materialize((jnp.pad(start, (0, 1)), matrix, jnp.concatenate([-values, above, -below]))))
    return Plan(*materialize((found.point[:-1], found.multipliers[: len(values)], found.point[-1] / price)), found)


def _bfgs(factor: Array, step: Array, change: Array, first: Array) -> Array:
    """The factor of the inverse Hessian after `step` (whitened) changed the gradient by `change`."""
    change = dot(change, factor)
    ss, sy = dot(step, step), dot(step, change)
    # Where the curvature is lower than thought, it is usually so in all directions.
    grow = materialize(
        jnp.where(sy > 0, jnp.sqrt(jnp.clip(ss / sy, jnp.where(first, 1e-4, 1), jnp.where(first, 1e4, _GROWTH))), 1)
    )
    factor, step, change, ss = factor * grow, step / grow, change * grow, ss / grow**2
    mix = jnp.where(sy < 0.2 * ss, 0.8 * ss / (ss - sy), 1)
    change, sy = mix * change + (1 - mix) * step, jnp.maximum(sy, 0.2 * ss)
    update = materialize(step / (jnp.sqrt(ss) * jnp.sqrt(sy)) - change / sy)
    return factor + dot(factor, step)[:, None] * jnp.where(jnp.isfinite(update), update, 0)


class _Iterate(NamedTuple):
    point: Sample
    jacobian: Array  # by the values, at the last point where it was taken
    slope: Array  # of the Lagrangian, before the last step
    factor: Array
    step: Array
    multipliers: Array
    weights: Array
    age: Array  # steps since the Hessian was reset
    steps: Array
    relaxed: Array  # steps whose linear model had no feasible point
    trouble: Array  # a running mean of the failed trials of a step
    settled_at: Array  # what the objective must go below for another such reset to be worth it
    steepest: Array
    repairs: Array  # the steps left for reaching the constraints, once that is all that matters
    finished: Array
    converged: Array

    @classmethod
    def at(cls, start: Sample, rows: int) -> _Iterate:
        def zeros(*shape: int) -> Array:
            return jnp.zeros(shape, start.x.dtype)

        n, none, invalid = len(start.x), jnp.int32(0), start.fit.f >= np.finfo(start.x.dtype).max / 2
        arrays = zeros(len(start.values.stacked()), n), zeros(n), zeros(n, n), zeros(n), zeros(rows), zeros(rows)
        return cls(
            start, *arrays, none, none, none, zeros(), zeros() + np.inf, zeros(), none, invalid, jnp.asarray(False)
        )


def sqp(
    ctx: Context, start: Sample, chart: Chart, until: Array, repair: Any = False, loose: Array | None = None
) -> tuple[Context, Sample, Array, Array]:
    """From `start` until a KKT point, a dead end or `until` evaluations in all.

    With `repair` the objective is ignored, which leaves Gauss-Newton steps to the nearest feasible point.
    Discrete variables are held, except the `loose` ones, which move with the others and are rounded in each trial.
    Returns the last point, the last Jacobian, and whether the slope vanished, as it does not at a kink.
    """
    model, n, eps = ctx.scene.model, ctx.dim, np.finfo(ctx.dtype).eps
    space = model.space
    held = space.discrete if loose is None else space.discrete & ~loose
    free = (~held & (chart.span > 0)).astype(ctx.dtype)
    inequality = np.arange(model.signature.g.size + 2 * model.signature.h.size) < model.signature.g.size

    def iterate(carry: tuple[Context, _Iterate]) -> tuple[Context, _Iterate]:
        ctx, s = carry
        repair = s.repairs > 0
        pull = (~repair).astype(ctx.dtype)
        x, f = s.point.x, pull * s.point.values.f
        ctx, jacobian = linearize(ctx, s.point)
        scaled = materialize(jacobian * chart.stretch(x) * free)
        gradient, rows = materialize((pull * scaled[0], one_sided(model, scaled)))
        # Aim inside each constraint by more than its rounding error, so that any arithmetic finds it met.
        margin = eps**0.77 * dot(abs(one_sided(model, jacobian)), abs(x) * free)
        rounding: Any = 0 if loose is None else jnp.where(loose, chart.cell(x) / 2, 0)
        margin = margin if loose is None else margin + dot(abs(rows), rounding)
        margin = materialize(jnp.where(inequality, margin, jnp.minimum(margin, model.tolerance)))

        def constraints(point: Sample) -> Array:
            return one_sided(model, point.values.stacked(), model.tolerance) + margin

        size = abs(gradient).max()
        fresh = jnp.diag(free * jnp.where(size > 0, jnp.sqrt(_FIRST_STEP / size), 1))
        updated = _bfgs(s.factor, s.step, gradient + dot(s.multipliers, rows) - s.slope, s.age == 1)
        factor, values = materialize((jnp.where((s.age == 0) | repair, fresh, updated), constraints(s.point)))
        below, above = chart.offset(x, space.low), chart.offset(x, space.high)
        plan = plan_step(factor, gradient, rows, values, below, above)
        direction, relaxed = dot(factor, plan.step), plan.shortfall > 0.01
        # A Hessian too ill-conditioned for this precision shows as a step that misses its own linear model.
        predicted = materialize(values + dot(rows, direction))
        inexact = (predicted > margin + 0.1 * jnp.maximum(values, 0) + eps**0.5 * dot(abs(rows), abs(direction))).any()
        weights = materialize(jnp.maximum(1.5 * plan.multipliers, (s.weights + plan.multipliers) / 2))

        def merit(point: Sample) -> Array:
            penalty = (weights * jnp.maximum(constraints(point), 0)).sum()
            return jnp.where(point.fit.f < np.finfo(ctx.dtype).max / 2, pull * point.values.f + penalty, np.inf)

        change, before = dot(gradient, direction), merit(s.point)
        descent = change - (1 - plan.shortfall) * dot(weights, jnp.maximum(values, 0))
        feasible, still = s.point.fit.violation == 0, ~(abs(direction) > eps + rounding).any()
        settled = feasible & (still | (abs(change) + dot(plan.multipliers, abs(values)) <= eps**0.85 * abs(f)))
        # A Hessian learnt on far steeper ground also gives tiny steps. Then the slope is not small: reset it.
        slope = materialize(gradient + dot(plan.multipliers, rows))
        residual = jnp.where(jnp.where(slope > 0, -below, above) < eps**0.5, 0, abs(slope)).max()
        steep = residual > eps**0.2 * (abs(f) + abs(gradient - slope).max())
        stale = settled & steep & (s.age > 0) & (f < s.settled_at)
        steepest = jnp.maximum(s.steepest, size)
        converged = feasible & (steepest > 0) & (~steep | (residual < steepest / 100))
        hopeless = still | (relaxed & ((abs(direction).max() < 1e-3) | (s.relaxed >= _RELAXED_STEPS)))

        def attempt(ctx: Context, step: Array) -> tuple[Context, Sample, Array, Array]:
            ctx, point = ctx.sample(space.encode(chart.moved(x, dot(factor, step))))
            # A curved constraint spoils a full step; bending back to it saves the step.
            error = jnp.pad(predicted - constraints(point), (0, 2 * n))
            return ctx, point, merit(point) - before, plan.projection.shift(error)[:-1]

        room = jnp.where(abs(direction) > eps, jnp.where(direction > 0, above, below) / direction, np.inf).min()
        longest = jnp.where((plan.multipliers > 0).any(), 1, jnp.maximum(room, 1))
        wanted = ~settled & ~hopeless
        ctx, point, step, accepted, misses = line_search(
            ctx, attempt, s.point, plan.step, descent, 8 * eps * abs(before), longest, wanted
        )
        trouble = 0.9 * s.trouble + 0.1 * misses.astype(ctx.dtype)
        outside = point.fit.violation > 0
        stuck = (wanted & ~accepted & (s.age == 0)) | (trouble > 2.5) | (s.steps > 100 + 30 * n)
        ending = stuck | (jnp.minimum(ctx.remaining, until - ctx.nfev) < 3 * (n + 2))
        # A search that has to end outside the constraints, as at a kink, steps back inside first.
        retreat = ending & outside & ~repair & ~hopeless
        repaired = repair & (~outside | ~accepted | (s.repairs == 1))
        finished = (~wanted & ~stale) | repaired | (stuck & ~repair & ~retreat)
        return ctx, _Iterate(
            point=point,
            jacobian=jacobian,
            slope=slope,
            factor=factor,
            step=step,
            multipliers=plan.multipliers,
            weights=jnp.where(relaxed | retreat, 0, weights),
            age=jnp.where(accepted & ~relaxed & ~inexact, s.age + 1, 0),
            steps=s.steps + 1,
            relaxed=s.relaxed + relaxed,
            trouble=trouble,
            settled_at=jnp.where(stale, f - 0.1 * abs(f), s.settled_at),
            steepest=steepest,
            repairs=jnp.where(retreat, _REPAIR_STEPS, s.repairs - repair),
            finished=finished,
            converged=converged & ~repair,
        )

    first = _Iterate.at(start, len(inequality))._replace(repairs=jnp.where(repair, _REPAIR_STEPS, 0).astype(np.int32))
    ctx, last = lax.while_loop(lambda c: ~c[1].finished & can_linearize(c[0], until), iterate, (ctx, first))
    return ctx, last.point, last.jacobian, last.converged
