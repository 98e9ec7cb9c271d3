"""The black-winged kite algorithm."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from ..core.algorithm import Algorithm, Population
from ..core.arrays import choose, take
from ..core.context import Context
from ..core.ranking import Fit
from ..core.settings import count


class Kites(NamedTuple):
    x: Array
    fit: Fit
    r: Array  # drawn once for the whole run


class BKA(Algorithm):
    """The black-winged kite algorithm. With n = 0.05 exp(-2 (t/T)^2), each member makes two greedy trials:

        attack:     y = x (1 + n (1 + sin r)) if r > 0.9, else x (1 + n V)
        migration:  y = x + C (x - b) if x beats a random member, else x + C (b - 2 cos(r) x)

    b is the best member at the start of the step. As in the authors' program, r is drawn once a run and
    C is one Cauchy number a member. Attacks do not depend on each other, so they are evaluated together;
    each migration still sees its peer as it would be in the program's order.

    Wang et al., Artificial Intelligence Review (2024), doi:10.1007/s10462-024-10723-4.
    """

    coordinatewise = True
    population: int = count(30)

    def init(self, ctx: Context, key: Array) -> tuple[Kites, Context]:
        draw = ctx.draws(key)
        ctx, x, fit = ctx.populate(draw.key(), self.population)
        return Kites(x, fit, draw.uniform()), ctx

    def step(self, state: Kites, ctx: Context, key: Array) -> tuple[Kites, Context]:
        draw, (size, dim), r = ctx.draws(key), state.x.shape, state.r
        b, n = take(state.x, ctx.argbest(state.fit)), 0.05 * jnp.exp(-2 * ctx.next_progress**2)
        ctx, attack = ctx.sample(state.x * (1 + n * jnp.where(r > 0.9, 1 + jnp.sin(r), draw.signed(size, dim))))
        peers, jumps = draw.integers(size, size), draw.cauchy(size)

        def migration(i: Array, kites: Population, ctx: Context) -> Array:
            (x, fit), k = take(kites, i), take(peers, i)
            peer = choose(k > i, take(state.fit, k), take(kites.fit, k))
            return x + take(jumps, i) * jnp.where(ctx.better(fit, peer), x - b, b - 2 * jnp.cos(r) * x)

        kites, ctx = Population(state.x, state.fit).improved(ctx, attack.z, attack.fit).in_turn(ctx, migration)
        return Kites(*kites, r), ctx
