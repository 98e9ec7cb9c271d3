"""Shifts and rotations that keep the optimum known and inside the box."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core import checks
from ..core.problem import Problem

MAX_ROTATED = 5000  # the rotation is a dense matrix


@functools.lru_cache(8)
def _rotation(seed: int, dim: int) -> np.ndarray:
    q, r = np.linalg.qr(np.random.default_rng([seed, 1]).normal(size=(dim, dim)))
    return q * np.sign(np.diagonal(r))


def transformed(problem: Problem, shift: float = 0.0, rotate: bool = False, seed: int = 0) -> Problem:
    """The problem with its optimum moved by `shift` of the range in every coordinate, and turned about it.

    Each direction of the shift is drawn from `seed`, and reversed where it would leave the box. Where
    the new box reaches beyond the old one, the function continues as it is if `problem.unbounded` says
    that nothing lower lies there. Otherwise it is mirrored at the old bounds.
    """
    shift, seed = checks.real("shift", shift, 0, 0.5), checks.whole("seed", seed, 0)
    space, rotate = problem.space, checks.flag("rotate", rotate)
    if problem.solution is None or not callable(problem.objective):
        raise ValueError(f"To shift or rotate {problem.name}, it needs a JAX objective and a known solution=.")
    if problem.inequality or problem.equality or problem.constraints or any(space.kinds) or space.names.shapes:
        raise ValueError(
            f"Only unconstrained problems in a plain continuous box can be moved, and {problem.name} is not."
        )
    if rotate and problem.dim > MAX_ROTATED:
        raise ValueError(f"rotate=True takes up to {MAX_ROTATED} variables, got {problem.dim}.")
    low, width, old = space.low, space.high - space.low, space.point(problem.solution, "solution")
    step = shift * width * np.random.default_rng([seed, 0]).choice([-1, 1], problem.dim)
    new = np.where((old + step < low) | (old + step > space.high), old - step, old + step)
    span = np.where(width > 0, width, 1)
    matrix = width[:, None] * _rotation(seed, problem.dim) / span if rotate else None

    def objective(x: Array, *rest: Any, function: Any = problem.objective) -> Any:
        offset = x - new.astype(x.dtype)
        y = old.astype(x.dtype) + (
            offset if matrix is None else jnp.matmul(matrix.astype(x.dtype), offset, precision="highest")
        )
        if not problem.unbounded:
            u = (y - low.astype(x.dtype)) / span.astype(x.dtype)
            y = jnp.where((u < 0) | (u > 1), (low + abs(u - 2 * jnp.round(u / 2)) * width).astype(x.dtype), y)
        return function(y, *rest)

    name = problem.name + " shifted" * bool(shift) + " rotated" * rotate
    outputs = problem.outputs and functools.partial(objective, function=problem.outputs)
    return problem.replace(objective=objective, outputs=outputs, solution=new, name=name)
