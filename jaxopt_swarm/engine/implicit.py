"""Derivatives of the optimum, from the KKT conditions at a run's answer."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero, zero_from_primal

from ..core import checks
from ..core.model import Model
from ..core.tangents import Leaves, moving, restricted
from .job import Job
from .kkt import Frame, nearby
from .result import Result
from .xla import cached_jit

MAX_VARIABLES = 2000  # the KKT matrix is dense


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
        step = lax.custom_linear_solve(
            linear, change, lambda _, rhs: jnp.linalg.solve(matrix, rhs), lambda _, rhs: jnp.linalg.solve(matrix.T, rhs)
        )
    return unknowns, -step


def _optimum(model: Model, x: Array) -> tuple[tuple[Array, ...], Array]:
    """x, f, g and h at the KKT point, as differentiable functions of the model."""
    frozen, x = lax.stop_gradient((model, x))
    with jax.default_matmul_precision("highest"):
        frame, point, regular = nearby(frozen, x)
        # Reverse mode sends zeros through a refused run that nothing depends on, and they must stay zeros.
        matrix = jnp.where(regular, point.matrix, jnp.identity(len(point.matrix), x.dtype))
        unknowns = _root(model, frame, point.active, matrix, jnp.where(regular, point.unknowns, 0))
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
