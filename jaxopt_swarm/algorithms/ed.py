"""The enterprise development optimiser, and its "comprehensive adaptive" extension."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..core.algorithm import Algorithm, Population
from ..core.arrays import choose, take
from ..core.backend import only_if
from ..core.context import Context
from ..core.ranking import Fit
from ..core.settings import count, number, one_of

TASK, STRUCTURE, TECHNOLOGY, PEOPLE = range(4)


class Enterprise(NamedTuple):
    x: Array
    fit: Fit
    guide: Population  # one point: the working best, which a task step overwrites


class ED(Algorithm):
    """The enterprise development optimiser.

    Each step is one phase: task with probability `task_rate`, else number ceil(3 (1 - U t/T)) of the other
    three. b is the guide, m the mean of three distinct members, k a random member, V uniform on (-1, 1).

        task:        one uniform point replaces the worst member and becomes b
        structure:   y = x + V (b - m); only b can change
        technology:  y = x + U (b - x) + U' (b - x_k)
        people:      y = x, but for one coordinate moved as in structure

    Members take their turns in order, and a trial that is not worse replaces x and b at once.
    Coordinates that leave the box are drawn anew. The authors' program is not available and its ports
    disagree; this is the combination of them that is closest to the CAED paper's ED column.

    Truong and Chou, Engineering Structures 318 (2024) 118679.
    """

    coordinatewise = True
    population: int = count(30)
    task_rate: float = number(0.1, 0, 1)

    def unit_start(self, ctx: Context, key: Array) -> Array:
        return ctx.draws(key).uniform(self.population, ctx.dim)

    def peer_weight(self, progress: Array) -> Array | float:
        return 1.0

    def init(self, ctx: Context, key: Array) -> tuple[Enterprise, Context]:
        ctx, x = ctx.scatter(self.unit_start(ctx, key), self.population)
        ctx, first = ctx.sample(x)
        return Enterprise(first.z, first.fit, Population(ctx.best_x, ctx.best_fit)), ctx

    def step(self, state: Enterprise, ctx: Context, key: Array) -> tuple[Enterprise, Context]:
        draw, (size, dim), t = ctx.draws(key), state.x.shape, ctx.next_progress
        coin, pace = draw.uniform(2)
        phase = jnp.where(coin < self.task_rate, TASK, jnp.ceil(3 * (1 - pace * t))).astype(np.int32)
        weight, worst = self.peer_weight(t), ctx.argworst(state.fit)
        teams, axes = draw.distinct(size, size, min(3, size)), draw.integers(ctx.variables, size)
        uniforms = [draw.uniform(size, dim) for _ in range(3)]

        def turn(i: Array, carry: tuple[Enterprise, Context]) -> tuple[Enterprise, Context]:
            state, ctx = carry
            members, b = Population(state.x, state.fit), state.guide.x
            x, team = take(state.x, i), [take(state.x, member) for member in take(teams, i)]
            u, other_u, fresh = take(uniforms, i)
            structure = x + (2 * u - 1) * (b - sum(team) / len(team))
            technology = x + u * (b - x) + weight * other_u * (b - team[0])
            moved = (phase == STRUCTURE) | (np.arange(dim, dtype=np.int32) == take(axes, i))
            y = jnp.where(phase == TECHNOLOGY, technology, jnp.where(moved, structure, x))
            keep = (phase != TASK) & (y >= ctx.low) & (y <= ctx.high)
            ctx, sample = ctx.sample(jnp.where(keep, y, ctx.low + fresh * ctx.width))
            trial, place = Population(sample.z, sample.fit), jnp.where(phase == TASK, worst, i)
            hired = (phase == TASK) | ((phase != STRUCTURE) & ~ctx.better(take(state.fit, place), trial.fit))
            leads = (phase == TASK) | ((hired | (phase == STRUCTURE)) & ~ctx.better(state.guide.fit, trial.fit))
            guide = only_if(leads, lambda guide: choose(leads, trial, guide), state.guide)
            return Enterprise(*members.replaced(place, trial, hired), guide), ctx

        return ctx.loop(jnp.where(phase == TASK, 1, size), size, turn, (state, ctx))


class CAED(ED):
    """`ED` with three additions, each of which can be switched off.

    - `tent`: a member's starting coordinates follow an orbit of the tent map with peak 0.3.
    - `weight`: the second difference of the technology step is multiplied by 1 - 0.6 t/T.
    - `lens`: after each phase members try c + (c - x) / eta, with c the centre of the box.

    The paper's text (`reading="literal"`) mirrors the best 10 % with eta = 1 from t = 0.7 T, which
    cannot give its Table 2. The default is **inferred** from that table: every member, in every step,
    with eta = (1 + sqrt(t/T))^10. That lens contracts to the centre, which is where most of the paper's
    test functions have their minimum. Seeding each orbit at random is inferred too.

    "Comprehensive Adaptive Enterprise Optimization Algorithm and Its Engineering Applications",
    Biomimetics 10(5) (2025) 302.
    """

    coordinatewise = True
    reading: str = one_of("inferred", "literal")
    tent: bool = True
    weight: bool = True
    lens: bool = True

    def unit_start(self, ctx: Context, key: Array) -> Array:
        if not self.tent:
            return super().unit_start(ctx, key)
        seeds = ctx.draws(key).uniform(self.population)
        return lax.scan(lambda y, _: (jnp.where(y < 0.3, y / 0.3, (1 - y) / 0.7), y), seeds, length=ctx.dim)[1].T

    def peer_weight(self, progress: Array) -> Array | float:
        return 1 - 0.6 * progress if self.weight else 1.0

    def step(self, state: Enterprise, ctx: Context, key: Array) -> tuple[Enterprise, Context]:
        t = ctx.next_progress
        state, ctx = super().step(state, ctx, key)
        if not self.lens:
            return state, ctx
        eta, chosen = (1 + jnp.sqrt(t)) ** 10, None
        if self.reading == "literal":
            eta, chosen = jnp.ones_like(t), (t >= 0.7) & (ctx.rank(state.fit) < math.ceil(self.population / 10))
        centre = ctx.low / 2 + ctx.high / 2
        ctx, image = ctx.sample(centre + (centre - state.x) / eta, where=chosen)
        members = Population(state.x, state.fit).improved(ctx, image.z, image.fit, ties=True)
        best = take(Population(image.z, image.fit), ctx.argbest(image.fit))
        return Enterprise(*members, state.guide.improved(ctx, *best)), ctx
