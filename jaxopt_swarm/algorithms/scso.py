"""Sand cat swarm optimisation."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..core.algorithm import Algorithm, Population
from ..core.arrays import put, take
from ..core.backend import materialize
from ..core.branches import when
from ..core.context import Context
from ..core.settings import count

_COSINES = np.cos(np.arange(1, 362))


class SCSO(Algorithm):
    """Sand cat swarm optimisation. With S = 2 (1 - t/T), each member draws r = S U and Q = S V:

        |Q| <= 1:  x <- g - r |U g - x| cos(k),   k from 1..360 with weight k, taken as radians
        |Q| > 1:   x <- r (x_peer - U x),         with a random peer for each coordinate

    As in the author's program, members move in place, so an earlier peer is read after its own move.

    Seyyedabbasi and Kiani, Engineering with Computers, doi:10.1007/s00366-022-01604-x.
    """

    coordinatewise = True
    population: int = count(30)

    def step(self, state: Population, ctx: Context, key: Array) -> tuple[Population, Context]:
        draw, x, g, (size, dim) = ctx.draws(key), state.x, ctx.best_x, state.x.shape
        s = 2 * (1 - ctx.progress)
        r, searching = materialize((s * draw.uniform(size, 1), abs(s * draw.signed(size)) > 1))
        u, pick = materialize((draw.uniform(size, dim), draw.uniform(size, dim)))
        k = materialize(((jnp.sqrt(1 + 4 * 360 * 361 * pick) - 1) / 2).astype(np.int32))  # the roulette's inverse
        attack = materialize(g - r * abs(u * g - x) * take(jnp.asarray(_COSINES, ctx.dtype), k))

        def move(i: Array, x: Array) -> Array:
            def search() -> Array:
                peers = (take(pick, i) * size).astype(np.int32) * dim + np.arange(dim, dtype=np.int32)
                return take(r, i) * (take(x.ravel(), peers) - take(u, i) * take(x, i))

            return put(x, i, lax.cond(take(searching, i), search, lambda: take(attack, i)))

        x = when(searching.any(), lambda _: lax.fori_loop(np.int32(0), np.int32(size), move, x), attack)
        ctx, moved = ctx.sample(x)
        return Population(moved.z, moved.fit), ctx
