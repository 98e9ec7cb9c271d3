"""Success-history based adaptive differential evolution."""

import functools
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..core.algorithm import Algorithm, Population
from ..core.arrays import choose, put, take
from ..core.backend import materialize
from ..core.branches import switch
from ..core.context import Context
from ..core.model import Model
from ..core.ranking import Fit
from ..core.settings import count, number
from .de import binomial_crossover


class Generation(NamedTuple):
    x: Array  # the first `size` are alive
    fit: Fit
    size: Array
    archive: Array
    memory: Array  # a row of (F, CR) for each remembered generation
    successes: Array


class SHADE(Algorithm):
    """Success-history based adaptive differential evolution, with an archive.

        v = x + F (x_pbest - x) + F (x_a - x_b)

    x_pbest is one of the best `greed` of the population, and x_b may be an archived parent. F is Cauchy
    and CR normal, both of scale 0.1, around one of `memory` remembered pairs; a pair is the Lehmer mean of
    a generation's successful values, weighted by their gains. A coordinate that leaves the box goes
    halfway to the bound. With `final_population`, the worst members are dropped linearly over the run.
    `population=None` means 5 n, from 30 to 100.

    Departures: the archive starts as a copy of the population and has its size; a gain in violation
    counts as well as one in f; a negative F is drawn again twice, then mirrored; CR has no terminal value.

    Tanabe and Fukunaga, IEEE CEC 2013 and 2014.
    """

    coordinatewise = True
    members_per_variable: ClassVar[tuple[int, int, int]] = (5, 30, 100)
    population: int | None = count(None, 4)
    final_population: int | None = count(None, 4)
    memory: int = count(6, 1, 1000)
    greed: float = number(0.11, 0, 1)

    def sized(self, model: Model, max_evals: int) -> Self:
        factor, least, most = self.members_per_variable
        return self.replace(population=self.population or max(4, min(max(factor * model.dim, least), most, max_evals)))

    def init(self, ctx: Context, key: Array) -> tuple[Generation, Context]:
        ctx, x, fit = ctx.populate(key, self.first_evaluations)
        return self.founded(Population(x, fit)), ctx

    def founded(self, members: Population) -> Generation:
        memory = jnp.full((self.memory, 2), 0.5, members.x.dtype)
        return Generation(*members, jnp.int32(len(members.x)), members.x, memory, jnp.int32(0))

    def step(self, state: Generation, ctx: Context, key: Array) -> tuple[Generation, Context]:
        slots, generation = len(state.x), functools.partial(self.generation, key=key)
        if self.final_population is None or slots < 64:
            return generation(state, ctx)

        def short(state: Generation, ctx: Context) -> tuple[Generation, Context]:
            """Most generations are small, and need not pay for padding."""
            x, fit, archive = jax.tree.map(lambda leaf: leaf[: slots // 4], (state.x, state.fit, state.archive))
            new, ctx = generation(state._replace(x=x, fit=fit, archive=archive), ctx, first=slots)
            new = materialize(new)  # fused into the write below, its arithmetic would go entry by entry
            return jax.tree.map(lambda old, part: lax.dynamic_update_slice(old, part, (0,) * old.ndim), state, new), ctx

        return switch(state.size <= slots // 4, [generation, short], state, ctx)

    def generation(self, state: Generation, ctx: Context, key: Array, first: int = 0) -> tuple[Generation, Context]:
        """`first` is the size of the first population, where `state` has fewer rows."""
        draw, slots, size = ctx.draws(key), len(state.x), state.size
        index, members = np.arange(slots, dtype=np.int32), Population(state.x, state.fit)
        order = ctx.order(members.fit)
        if self.final_population is not None:
            first = first or slots
            size = jnp.round(first + (min(self.final_population, first) - first) * ctx.progress).astype(np.int32)
            members, order = take(members, order), jnp.asarray(index)
            members = members._replace(fit=choose(index < size, members.fit, Fit(np.inf, np.inf)))  # type: ignore[arg-type]
        x = members.x

        centre = take(state.memory, draw.integers(self.memory, slots))
        scale = centre[:, 0] + 0.1 * draw.cauchy(3, slots)
        scale = jnp.where(scale[0] > 0, scale[0], jnp.where(scale[1] > 0, scale[1], abs(scale[2])))
        scale, rate = jnp.minimum(scale, 1), jnp.clip(centre[:, 1] + 0.1 * draw.normal(slots), 0, 1)

        elite = jnp.maximum(jnp.round(self.greed * size), 2).astype(ctx.dtype)
        leader, (a, b) = take(x, take(order, draw.integers(elite, slots))), draw.others(size, slots, 2)
        a, b = jnp.minimum(a, slots - 1), jnp.minimum(b, slots - 1)
        second = choose(materialize(draw.uniform(slots) < 0.5), take(state.archive, b), take(x, b))
        mutant = x + scale[:, None] * (leader - x + take(x, a) - second)
        mutant = jnp.where(mutant < ctx.low, (x + ctx.low) / 2, mutant)
        mutant = jnp.where(mutant > ctx.high, (x + ctx.high) / 2, mutant)
        alive = None if self.final_population is None else size > index
        ctx, trial = ctx.sample(binomial_crossover(ctx, draw, x, mutant, rate[:, None]), where=alive)

        won = ctx.better(trial.fit, members.fit)
        donor = (index + draw.integers(size)) % size
        archive = choose(take(won, donor), take(x, donor), state.archive)
        memory = _remember(state, won, members.fit, trial.fit, jnp.stack([scale, rate]))
        members = members.improved(ctx, trial.z, trial.fit, ties=True)
        return Generation(*members, size, archive, memory, state.successes + won.any()), ctx


def _remember(state: Generation, won: Array, old: Fit, new: Fit, used: Array) -> Array:
    """The memory, with the weighted Lehmer means of the successful F and CR in its oldest row."""
    limit = np.finfo(used.dtype).max ** 0.25

    def shares(gain: Array) -> Array:
        gain = jnp.where(won, jnp.clip(gain, 0, limit), 0)
        total = gain.sum()
        return gain / jnp.where(total > 0, total, 1)

    old, new = choose(won, (old, new), (Fit(0, 0), Fit(0, 0)))  # type: ignore[arg-type]
    weights = shares(old.f - new.f) + shares(old.violation - new.violation)
    total = (weights * used).sum(1)
    row = state.successes % len(state.memory)
    means = jnp.where(total > 0, (weights * used**2).sum(1) / jnp.where(total > 0, total, 1), take(state.memory, row))
    return put(state.memory, row, means)


class LSHADE(SHADE):
    """`SHADE` with linear population reduction: from 18 n members (at most 250) down to 4."""

    coordinatewise = True
    members_per_variable: ClassVar[tuple[int, int, int]] = (18, 30, 250)
    final_population: int | None = count(4, 4)
