"""Derivatives of the optimum, from the KKT conditions at a run's answer."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from ..core import checks
from ..core.model import Model
from ..core.tangents import Leaves, moving, restricted
from .job import Job
from .result import Result
from .xla import cached_jit

MAX_VARIABLES = 2000  # the KKT matrix is dense
_NEWTON_STEPS = 8
_REACH = 1e-3  # an answer farther than this from a KKT point, in scaled variables, has not converged


class Frame(NamedTuple):
    """Units in which the variables, the objective and every constraint near the answer are of order 1."""

    origin: Array
    scale: Array
    weights: Array  # of the objective and of each constraint
    upper: Array  # the variables whose nearer bound is the upper one

    def terms(self, model: Model, u: Array) -> Array:
        """The objective, g, h, and one bound for each variable. A discrete one is tied to its value."""
        x, space = self.origin + self.scale * u, model.space
        bound = jnp.where(space.discrete, x - self.origin, jnp.where(self.upper, x - space.high, space.low - x))
        return self.weights * jnp.concatenate([model.values(x).stacked(), bound])

    def residual(self, model: Model, active: Array, unknowns: Array) -> Array:
        u, multipliers = jnp.split(unknowns, [len(self.origin)])
        terms, pull = jax.vjp(functools.partial(self.terms, model), u)
        (slope,) = pull(jnp.concatenate([jnp.ones(1, u.dtype), jnp.where(active, multipliers, 0)]))
        return jnp.concatenate([slope, jnp.where(active, terms[1:], multipliers)])


def _frame(model: Model, x: Array) -> Frame:
    low, high = model.space.low, model.space.high
    scale = jnp.where(high > low, model.space.scale(x), 1)
    frame = Frame(x, scale, jnp.ones(1 + model.constraints + model.dim, x.dtype), high - x < x - low)
    terms, zero = functools.partial(frame.terms, model), jnp.zeros_like(x)
    slopes = jax.jacfwd(terms)(zero)
    sizes = abs(slopes).max(1).at[0].max(abs(jax.hessian(lambda u: terms(u)[0])(zero)).max())
    # A fixed variable rests on whichever of its two equal bounds the objective pushes it against.
    return frame._replace(
        weights=1 / jnp.where(sizes > 0, sizes, 1), upper=jnp.where(high > low, frame.upper, slopes[0] < 0)
    )


def _kkt_point(model: Model, frame: Frame) -> tuple[Array, Array, Array, Array]:
    """The KKT point next to the answer, its active set and matrix, and whether it is a regular strict minimum."""
    n, dtype, m = model.dim, model.dtype, model.signature.g.size
    eps = np.finfo(dtype).eps
    equal = jnp.concatenate([np.arange(model.constraints) >= m, model.space.discrete])

    def newton(i: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        """The first round takes no step. So the derivatives, most of what there is to compile, appear once."""
        unknowns, active, _, matrix, residual, _ = carry
        step = lax.cond(i > 0, lambda: jnp.linalg.lstsq(matrix, -residual)[0], lambda: jnp.zeros_like(unknowns))
        unknowns += step
        limits = frame.terms(model, unknowns[:n])[1:]
        active = equal | jnp.where(i > 0, jnp.where(active, unknowns[n:], limits) > 0, limits > -_REACH / 10)
        matrix, residual = jax.jacfwd(lambda at: (frame.residual(model, active, at),) * 2, has_aux=True)(unknowns)
        return unknowns, active, limits, matrix, residual, step

    zero = jnp.zeros(n + len(equal), dtype)
    blank = zero, equal, zero[n:], jnp.diag(zero), zero, zero
    unknowns, active, limits, matrix, residual, step = lax.fori_loop(0, _NEWTON_STEPS + 1, newton, blank)
    (u, multipliers), curvatures = jnp.split(unknowns, [n]), jnp.linalg.eigvalsh(matrix)
    margins = jnp.where(active, multipliers, -limits)
    regular = (
        (abs(u).max() < _REACH * (1 if dtype == np.float64 else 10))
        & (jnp.maximum(abs(step), abs(residual)).max() < eps**0.6 * (1 + abs(multipliers).max()))
        & (equal | (margins > eps**0.6)).all()  # strict complementarity
        & (abs(curvatures).min() > eps**0.8 * abs(curvatures).max())  # independent normals, isolated optimum
        & ((curvatures < 0).sum() == active.sum())  # this inertia means a minimum along the constraints
    )
    return unknowns, active, matrix, regular


@jax.custom_jvp
def _root(model: Model, frame: Frame, active: Array, matrix: Array, unknowns: Array) -> Array:
    """`unknowns`, which moves with the model so that the residual stays 0. `matrix` is the residual's Jacobian."""
    return unknowns


@functools.partial(_root.defjvp, symbolic_zeros=True)
def _root_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (model, frame, active, matrix, _), unknowns, dots = primals, _root(*primals), moving(tangents[0])
    with jax.default_matmul_precision("highest"):
        residual, start = restricted(lambda model: frame.residual(model, active, unknowns), model, dots)
        _, linear = jax.linearize(functools.partial(frame.residual, model, active), unknowns)
        _, change = jax.jvp(residual, (start,), (dots,))
        step = lax.custom_linear_solve(linear, change, lambda _, rhs: jnp.linalg.solve(matrix, rhs), symmetric=True)
    return unknowns, -step


def _optimum(model: Model, x: Array) -> tuple[tuple[Array, ...], Array]:
    """x, f, g and h at the KKT point, as differentiable functions of the model."""
    frozen, x = lax.stop_gradient((model, x))
    with jax.default_matmul_precision("highest"):
        frame = _frame(frozen, x)
        unknowns, active, matrix, regular = _kkt_point(frozen, frame)
        # Reverse mode sends zeros through a refused run that nothing depends on, and they must stay zeros.
        unknowns, matrix = (
            jnp.where(regular, unknowns, 0),
            jnp.where(regular, matrix, jnp.identity(len(matrix), x.dtype)),
        )
        unknowns = _root(model, frame, active, matrix, unknowns)
    x = frame.origin + frame.scale * unknowns[: model.dim]
    f, g, h = model.values(x)
    return (x, model.signature.sign * f, g, h), regular


def _refused(tangent: Array, refuse: Any = True) -> Array:
    """NaN if `refuse`. In reverse mode that reaches only a result which depends on this one."""
    return lax.custom_linear_solve(  # for its separate rules in the two modes
        lambda same: same,
        tangent,
        solve=lambda _, tangent: jnp.where(refuse, np.nan, tangent),
        transpose_solve=lambda _, cotangent: jnp.where(refuse & (cotangent != 0), np.nan, cotangent),
    )


def _tangents(model: Model, dots: Leaves, x: Array, feasible: Array) -> tuple[Array, ...]:
    optimum, start = restricted(lambda model: _optimum(model, x), model, dots)
    _, tangents, regular = jax.jvp(optimum, (start,), (dots,), has_aux=True)
    # The NaN is tied to every input, since reverse mode would drop it on its way to an inactive constraint.
    inputs = sum(leaf.sum() for leaf in dots.values() if jnp.issubdtype(leaf.dtype, jnp.floating))
    return tuple(_refused(tangent + jnp.asarray(0 * inputs, x.dtype), ~(regular & feasible)) for tangent in tangents)


@jax.custom_jvp
def _attach(job: Job, result: Result) -> Result:
    return result


@functools.partial(_attach.defjvp, symbolic_zeros=True)
def _attach_jvp(primals: tuple[Job, Result], tangents: tuple[Job, Result]) -> tuple[Result, Result]:
    (job, result), change = primals, tangents[0]
    if not all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves((change.algorithm, change.ranking))):
        raise ValueError(
            'The optimum does not depend on the search\'s settings. To differentiate the steps, pass gradient="unroll".'
        )
    if job.model.signature.h.size and not isinstance(change.model.tolerance, SymbolicZero):
        raise ValueError("The optimum is differentiated with exact equalities, so equality_tol must be a constant.")
    if job.model.function is None or job.model.noisy:
        raise ValueError("The optimum of a noisy objective or of a black box cannot be differentiated.")
    if job.model.dim > MAX_VARIABLES:
        raise ValueError(f"Implicit gradients take up to {MAX_VARIABLES} variables, got {job.model.dim}.")
    x, fun, g, h = cached_jit(_tangents, job.model, moving(change.model), result.x, result.feasible)

    def unknown(leaf: Array) -> Any:  # history and the like depend on the path, which is not differentiated
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return zero_from_primal(leaf, symbolic_zeros=True)
        return _refused(jnp.broadcast_to(fun, leaf.shape))

    others = jax.tree.map(unknown, result)
    return _attach(job, result), dataclasses.replace(others, x=x, fun=fun, g=g, h=h, violation=fun * 0)


def differentiable(job: Job, result: Result) -> Result:
    """`result`, with the derivatives of the optimum attached."""
    return _attach(job, result) if checks.is_traced(job) else result
