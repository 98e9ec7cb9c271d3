"""The point of a polyhedron nearest to a given one: a dense dual active-set method of fixed shape.

Goldfarb and Idnani, Mathematical Programming 27 (1983), with the Hessian already factored out. The
pseudo-inverse of the active normals is kept by Greville's rank-one updates, so there is no factorisation.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .arrays import argbest, in_units, put, take
from .backend import materialize
from .linalg import dot


class Projection(NamedTuple):
    point: Array
    multipliers: Array  # of each row
    inverse: Array  # with `select`, the pseudo-inverse of the active rows
    select: Array

    def shift(self, change: Array) -> Array:
        """The least move that changes the value of each active row by `change`."""
        return dot(dot(self.select, change), self.inverse)


class _Search(NamedTuple):
    point: Array
    normals: Array  # a slot for each active row; free slots are zero
    inverse: Array
    multipliers: Array
    members: Array  # the row in each slot, or -1
    active: Array  # for each row
    entering: Array  # the row on its way in, or -1 at the end
    weight: Array  # its multiplier so far
    steps: Array


def row_scales(rows: Array) -> tuple[Array, Array]:
    """The length of each row, and the factor that makes it 1. That is 0 for a row of zeros."""
    lengths = materialize(jnp.sqrt((rows**2).sum(1)))
    return lengths, in_units(1, lengths)


def project(start: Array, rows: Array, limits: Array) -> Projection:
    """Minimise |y - start|^2 / 2 subject to rows @ y <= limits. If nothing is feasible, it stops short."""
    size, dtype, eps = len(start), start.dtype, np.finfo(start.dtype).eps
    lengths, scale = row_scales(rows)
    rows, limits = materialize((rows * scale[:, None], jnp.where(lengths > 0, limits * scale, 1)))
    slack = 4 * eps * abs(start).max()

    def most_violated(point: Array, active: Array) -> Array:
        room = materialize(jnp.where(active, 0, limits - dot(rows, point)))
        row = argbest((room,))
        return jnp.where(take(room, row) < -slack, row, -1)

    def pivot(s: _Search) -> _Search:
        normal = take(rows, s.entering)
        along = dot(s.inverse, normal)
        across = normal - dot(along, s.normals)
        rest = dot(s.inverse, across)  # a second pass restores the orthogonality lost to rounding
        along, across = materialize((along + rest, across - dot(rest, s.normals)))
        square, free = dot(across, across), lax.argmin(s.members, 0, np.int32)
        independent = (square > eps**1.4) & (take(s.members, free) < 0)
        ratios = materialize(jnp.where(along > eps**0.75, jnp.maximum(s.multipliers, 0) / along, np.inf))
        leaving = argbest((ratios,))
        full = jnp.where(independent, (dot(normal, s.point) - take(limits, s.entering)) / square, np.inf)
        step = jnp.minimum(full, take(ratios, leaving))
        possible = step < np.inf
        step, enters = materialize((jnp.where(possible, step, 0), possible & (full <= step)))

        # Entering and leaving are the same rank-one update with different vectors.
        old = take(s.inverse, leaving)
        direction = materialize(jnp.where(enters, across / square, jnp.where(possible, old / dot(old, old), 0)))
        inverse = s.inverse - jnp.where(enters, along, dot(s.inverse, old))[:, None] * direction
        slot = jnp.where(enters, free, leaving)
        new = (
            jnp.where(enters, value, blank)
            for value, blank in ((normal, 0), (direction, 0), (s.weight + step, 0), (s.entering, -1))
        )
        slots = (s.normals, materialize(inverse), s.multipliers - step * along, s.members)
        changed = jnp.where(enters, s.entering, take(s.members, leaving))
        active = jnp.where(lax.iota(np.int32, len(rows)) == changed, enters, s.active)
        point = materialize(s.point - jnp.where(independent, step, 0) * across)
        entering = jnp.where(enters, most_violated(point, active), jnp.where(possible, s.entering, -1))
        return _Search(
            point, *put(slots, slot, tuple(new)), active, entering, jnp.where(enters, 0, s.weight + step), s.steps + 1
        )  # type: ignore[call-arg]

    blank, none = jnp.zeros((size, size), dtype), jnp.zeros(len(rows), bool)
    first = _Search(
        start,
        blank,
        blank,
        blank[0],
        jnp.full(size, -1, np.int32),
        none,
        most_violated(start, none),
        blank[0, 0],
        jnp.int32(0),
    )
    end = lax.while_loop(lambda s: (s.entering >= 0) & (s.steps < 4 * size + 20), pivot, first)
    select = jnp.where(end.members[:, None] == lax.iota(np.int32, len(rows)), scale, 0)
    found = Projection(end.point, dot(end.multipliers, select), end.inverse, select)
    # Starting far away costs digits; putting the point back on its active rows recovers them.
    return found._replace(point=end.point + found.shift((limits - dot(rows, end.point)) * lengths))
