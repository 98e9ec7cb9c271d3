"""The frame that GWO and GJO share: a pack that moves without selection, behind a few leaders."""

import functools
import operator
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..core.algorithm import Algorithm, Population
from ..core.arrays import choose, precedes, take
from ..core.backend import only_if, scalar_loop
from ..core.context import Context
from ..core.random import Draws
from ..core.ranking import Fit
from ..core.settings import count


class Pack(NamedTuple):
    x: Array
    fit: Fit
    leaders: list[Population]  # one point each


def _offer(leaders: list[Population], pack: Population, ctx: Context) -> list[Population]:
    """Members, in order, overwrite the first record that they beat. The old leader is not demoted."""
    keys = lax.stop_gradient(ctx.keys(pack.fit))

    def offer(i: Array, records: list[Any]) -> list[Any]:
        mine = take(keys, i)

        def overwritten(records: list[Any]) -> list[Any]:
            behind, updated = jnp.asarray(True), []
            for record in records:
                updated.append(choose(behind & precedes(mine, record[0]), (mine, i), record))
                behind &= precedes(record[0], mine)
            return updated

        beats = [precedes(mine, record[0]) for record in records]
        return only_if(functools.reduce(operator.or_, beats), overwritten, records)

    records = [(lax.stop_gradient(ctx.keys(leader.fit)), np.int32(-1)) for leader in leaders]
    records = scalar_loop(len(pack.x), offer, records)
    return [choose(i < 0, old, take(pack, jnp.maximum(i, 0))) for old, (_, i) in zip(leaders, records, strict=True)]


class Led(Algorithm):
    leader_count: ClassVar[int]
    population: int = count(30)

    def move(self, x: Array, leaders: list[Array], progress: Array, draw: Draws) -> Array:
        raise NotImplementedError

    def init(self, ctx: Context, key: Array) -> tuple[Pack, Context]:
        ctx, x, fit = ctx.populate(key, self.population)
        worst = jnp.asarray(np.inf, ctx.dtype)
        return Pack(x, fit, [Population(jnp.zeros_like(x[0]), Fit(worst, worst))] * self.leader_count), ctx

    def step(self, state: Pack, ctx: Context, key: Array) -> tuple[Pack, Context]:
        leaders = _offer(state.leaders, Population(state.x, state.fit), ctx)
        ctx, moved = ctx.sample(self.move(state.x, [leader.x for leader in leaders], ctx.progress, ctx.draws(key)))
        return Pack(moved.z, moved.fit, leaders), ctx
