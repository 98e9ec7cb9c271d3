"""The arithmetic optimisation algorithm."""

import jax.numpy as jnp
from jax import Array

from ..core.algorithm import Algorithm, Population
from ..core.arrays import take
from ..core.context import Context
from ..core.settings import count, number


class AOA(Algorithm):
    """The arithmetic optimisation algorithm.

    With A = 0.2 + 0.8 t/T, P = 1 - (t/T)^(1/alpha) and s = low + mu (high - low), each coordinate of a
    trial is g s / P or g s P (probability A/2 each), or g - s P or g + s P. The best point g is updated
    after each member.

    It follows the program, which swaps the article's two probabilities and has mu = 0.499 for 0.5.

    Abualigah et al., Computer Methods in Applied Mechanics and Engineering 376 (2021) 113609.
    """

    coordinatewise = True
    population: int = count(30)
    mu: float = number(0.499, 0, 1)
    alpha: float = number(5.0, 1e-6)

    def step(self, state: Population, ctx: Context, key: Array) -> tuple[Population, Context]:
        t, u = ctx.next_progress, ctx.draws(key).uniform(*state.x.shape)
        a, p, s = 0.2 + 0.8 * t, 1 - t ** (1 / self.alpha), ctx.low + self.mu * ctx.width
        factor = jnp.where(u < a / 2, s / (p + 2.2e-16), jnp.where(u < a, s * p, 1))
        shift = jnp.where(u < a, 0, jnp.where(u < (1 + a) / 2, -s * p, s * p))

        def trial(i: Array, state: Population, ctx: Context) -> Array:
            return ctx.best_x * take(factor, i) + take(shift, i)

        return state.in_turn(ctx, trial)
