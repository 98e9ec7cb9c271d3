"""The subtraction-average-based optimiser."""

import jax
import jax.numpy as jnp
from jax import Array

from ..core.algorithm import Algorithm, Population
from ..core.arrays import take
from ..core.context import Context
from ..core.linalg import dot
from ..core.settings import count


class SABO(Algorithm):
    """The subtraction-average-based optimiser.

        y = x_i + (U / N) sum over k of sign(f_i - f_k) (x_k - I_k x_i)

    I_k is 1, 2 or 3 with probabilities 1/8, 3/4 and 1/8. A better trial replaces x_i at once, and later
    members see it. It follows the authors' program, whose difference is not the article's.

    Trojovsky and Dehghani, Biomimetics 8(2) (2023) 149.
    """

    coordinatewise = True
    population: int = count(30)

    def step(self, state: Population, ctx: Context, key: Array) -> tuple[Population, Context]:
        def trial(i: Array, state: Population, ctx: Context) -> Array:
            draw, (x, fit) = ctx.draws(jax.random.fold_in(key, i)), take(state, i)
            sign = ctx.better(state.fit, fit).astype(ctx.dtype) - ctx.better(fit, state.fit).astype(ctx.dtype)
            u = draw.uniform(self.population)
            factor = dot(sign, jnp.where(u < 1 / 8, 1, jnp.where(u < 7 / 8, 2, 3)).astype(ctx.dtype))
            return x + draw.uniform(ctx.dim) / self.population * (dot(sign, state.x) - factor * x)

        return state.in_turn(ctx, trial)
