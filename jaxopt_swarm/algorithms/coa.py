"""The cuckoo optimisation algorithm, and its modification with a shrinking egg-laying radius."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..core import checks
from ..core.algorithm import Algorithm, Population
from ..core.arrays import argbest, choose, join, put, take
from ..core.backend import LANES, materialize
from ..core.context import Context
from ..core.groups import best_few, compact, group_means, kmeans, spread_seeds
from ..core.random import Draws
from ..core.ranking import Fit
from ..core.settings import count, number, one_of


class Flock(NamedTuple):
    x: Array  # the mothers come first; the rest is padding
    size: Array
    alpha: Array
    mothers: Array  # summed over the steps so far
    mean_radius: Array  # of the last step, as a share of the box
    chaos: Array


def _variance(x: Array, alive: Array) -> Array:
    """Summed over the coordinates. Offsets from the first row keep it free of cancellation."""
    offsets, size = jnp.where(alive[:, None], x - x[0], 0), alive.sum(dtype=x.dtype)
    return abs((offsets**2).sum() - (offsets.sum(0) ** 2).sum() / size) / jnp.maximum(size - 1, 1)


def _distinct(eggs: Array, laid: Array) -> Array:
    """Which of the `laid` eggs, of shape (clutch, mothers, dim), equal no earlier one of their mother."""
    size = len(eggs)
    later, earlier = np.array(np.tril_indices(size, -1), np.int32)
    pair = np.zeros((size, size), np.int32)
    pair[later, earlier] = range(len(later))

    def equal(eggs: Array) -> Array:  # as integers, which XLA moves faster than booleans
        return materialize(((take(eggs, later) == take(eggs, earlier)).all(-1) & take(laid, later)).astype(np.int32))

    twins = equal(eggs[..., :LANES])
    if eggs.shape[-1] > LANES:  # the first coordinates mostly tell all eggs apart
        twins = lax.cond(twins.max() > 0, lambda: equal(eggs), lambda: twins)
    return laid & (materialize((take(twins, pair) * np.tri(size, k=-1, dtype=np.int32)[..., None]).max(1)) == 0)


class COA(Algorithm):
    """The cuckoo optimisation algorithm, as Rajabioun's program computes it.

    1. Mother i lays e_i eggs, uniform on `min_eggs`, ..., `max_eggs` - 1, within the radius
       R_i = alpha (high - low) e_i / sum(e). Egg k lies at x + R_i U (s cos t + sin t), with a random sign s
       for each coordinate and t = 2 pi (k - 1) / (e_i - 1). An egg equal to an earlier sibling is dropped.
    2. Mothers and eggs are evaluated. With more than `max_cuckoos` mothers, the best `max_cuckoos` of them
       all survive. Otherwise all the eggs do, and no mother.
    3. The run ends once the survivors' summed variance is below `min_variance`, or the radius is zero.
    4. k-means splits the survivors into `clusters`. The goal z is the best member of the group with the
       best mean, and every survivor moves by x <- x + `motion` U (z - x), with U for each coordinate.
    5. The last mother becomes the best point so far, g, and the one before it U g.

    The MCOA paper's prose has two steps that the program lacks. `destroyed=0.1` removes the worst tenth
    of the eggs before they can become mothers. `deviation="uniform"` makes a migrant fly one fraction,
    `motion` U, of the way, turned by up to `max_angle`; "chaotic" takes that angle from the logistic
    map, as the paper proposes.

    The paper's evaluation counts are mothers only. That count is `Result.info["mothers"]`, and
    `max_mothers` stops on it; `nfev` counts eggs too. The program's four redundant evaluations a step
    and its rounding of eggs to multiples of 1e-20 are left out.

    Rajabioun, Applied Soft Computing 11 (2011) 5508-5518.
    """

    coordinatewise = True
    population: int = count(5)
    min_eggs: int = count(2, 2, 99)
    max_eggs: int = count(5, 2, 100)
    max_cuckoos: int = count(40, 2, 100_000)
    clusters: int = count(1, 1, 100)
    motion: float = number(3.5, 0)
    radius: float = number(1.0, 0)
    min_variance: float = number(0.0, 0)
    max_mothers: float | None = number(None, 1, checks.MAX_COUNT)
    destroyed: float | None = number(None, 0, 0.5)
    deviation: str = one_of("none", "uniform", "chaotic")
    max_angle: float = number(math.pi / 6, 0, math.pi)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_eggs < self.min_eggs:
            raise ValueError(f"max_eggs={self.max_eggs} is below min_eggs={self.min_eggs}. Raise max_eggs.")

    @property
    def _clutch(self) -> int:
        return max(self.max_eggs - 1, self.min_eggs)

    def shrink(self, t: Array) -> Array | float:
        """The factor on alpha in step t = 1, 2, ..."""
        return 1.0

    def reach(self, ctx: Context) -> Array:
        """What the radius is a share of. The program has one range for all variables; here each has its own."""
        return ctx.width

    def info(self, state: Flock) -> dict[str, Array]:
        return {"mothers": state.mothers}

    def positions(self, state: Flock) -> Array:
        return jnp.where(jnp.arange(len(state.x))[:, None] < state.size, state.x, np.nan)

    def init(self, ctx: Context, key: Array) -> tuple[Flock, Context]:
        draw = ctx.draws(key)
        slots = self.max_cuckoos * max(self._clutch, -(-self.population // self.max_cuckoos))
        # The first step evaluates the first mothers, as it does all later ones.
        ctx, x = ctx.scatter(draw.uniform(slots, ctx.dim), self.population)
        alpha = jnp.asarray(self.radius, ctx.dtype)
        return Flock(x, jnp.int32(self.population), alpha, jnp.int32(0), alpha, draw.uniform()), ctx

    def step(self, state: Flock, ctx: Context, key: Array) -> tuple[Flock, Context]:
        draw, slots = ctx.draws(key), jnp.arange(len(state.x), dtype=np.int32)
        alpha = state.alpha * self.shrink((ctx.nit + 1).astype(ctx.dtype))
        clutch = self.min_eggs + draw.integers(self._clutch + 1 - self.min_eggs, len(slots))
        clutch = jnp.where(slots < state.size, clutch, 0)
        radius = alpha * clutch.astype(ctx.dtype) / clutch.sum(dtype=ctx.dtype)
        ctx, survivors, size = self._breed(ctx, draw.key(), state, clutch, radius)

        alive = slots < size
        x, mothers = survivors.x, state.mothers + state.size
        gathered = lax.cond(self.min_variance > 0, lambda: _variance(x, alive) < self.min_variance, lambda: False)
        ctx = ctx.stop(gathered | (alpha == 0))
        if self.max_mothers is not None:
            ctx = ctx.stop(mothers >= self.max_mothers)

        goal, listed = self._goal(ctx, draw, Population(x, survivors.fit), alive)
        flight, chaos = self._flight(ctx, draw, goal - x, state.chaos)
        last = argbest((-listed,))
        before_last = argbest((-jnp.where(slots == last, -1, listed),))
        x = put(ctx.clip(x + flight), before_last, ctx.clip(draw.uniform(ctx.dim) * ctx.best_x))
        x = put(x, last, ctx.best_x)
        return Flock(x, size, alpha, mothers, alpha / state.size.astype(ctx.dtype), chaos), ctx

    def _lay(self, ctx: Context, draw: Draws, mothers: Array, clutch: Array, radius: Array) -> tuple[Array, Array]:
        """Each mother's first egg, then each one's second, and so on, and which of them exist."""
        k = np.arange(self._clutch, dtype=np.int32)
        angles = 2 * np.pi * k / np.maximum(np.arange(self._clutch + 1)[:, None] - 1, 1)
        cos, sin = (take(jnp.asarray(f(angles), ctx.dtype), clutch).T for f in (np.cos, np.sin))
        length = materialize(radius * draw.uniform(len(mothers), len(k)).T)
        cos, sin = materialize(((length * cos)[..., None], (length * sin)[..., None]))
        negative = draw.uniform(len(mothers), len(k), ctx.dim).swapaxes(0, 1) < 0.5
        offset = jnp.where(negative, sin - cos, sin + cos)
        eggs = ctx.clip(mothers + offset * self.reach(ctx))
        return eggs.reshape(-1, ctx.dim), _distinct(eggs, clutch > k[:, None]).ravel()

    def _breed(
        self, ctx: Context, key: Array, state: Flock, clutch: Array, radius: Array
    ) -> tuple[Context, Population, Array]:
        """Lay and evaluate, `max_cuckoos` mothers at a time, so that the work follows the flock's size."""
        cap, slots = self.max_cuckoos, len(state.x)
        crowded = state.size > cap
        blocks = state.x.reshape(-1, cap, ctx.dim), clutch.reshape(-1, cap), radius.reshape(-1, cap)

        def breed(
            block: Array, carry: tuple[Context, Population, Population]
        ) -> tuple[Context, Population, Population]:
            ctx, best, _ = carry
            mothers, clutch, radius = take(blocks, block)
            eggs, laid = self._lay(ctx, ctx.draws(jax.random.fold_in(key, block)), mothers, clutch, radius)
            ctx, old = ctx.sample(mothers, where=clutch > 0)
            ctx, new = ctx.sample(eggs, where=laid)
            pool = join(best, Population(old.z, old.fit), Population(new.z, new.fit))
            return ctx, take(pool, best_few(ctx.keys(pool.fit), cap, crowded)), Population(new.z, new.fit)

        def nobody(size: int) -> Population:
            worst = jnp.full(size, np.inf, ctx.dtype)
            return Population(jnp.zeros((size, ctx.dim), ctx.dtype), Fit(worst, worst))

        start = ctx, nobody(cap), nobody(cap * self._clutch)
        ctx, best, eggs = ctx.loop((state.size + cap - 1) // cap, slots // cap, breed, start)

        def culled() -> Population:
            return join(take(best, ctx.order(best.fit)), nobody(slots - cap))

        def hatched() -> Population:
            kept = eggs.fit.f < np.inf
            if self.destroyed is not None:
                kept &= ctx.rank(eggs.fit) < kept.sum() - jnp.round(self.destroyed * kept.sum())
            by_mother = np.arange(len(kept), dtype=np.int32).reshape(-1, cap).T.ravel()
            listed = take(np.append(by_mother, np.int32(len(kept))), compact(take(kept, by_mother), slots))
            return take(join(eggs, nobody(1)), listed)

        survivors = lax.cond(crowded, culled, hatched)
        return ctx, survivors, jnp.maximum((survivors.fit.f < np.inf).sum(dtype=np.int32), 1)

    def _goal(self, ctx: Context, draw: Draws, flock: Population, alive: Array) -> tuple[Array, Array]:
        """The goal, and each survivor's place when they are listed group by group."""
        place = np.arange(len(alive), dtype=np.int32)
        if self.clusters == 1:
            return take(flock.x, ctx.argbest(flock.fit)), jnp.where(alive, place, -1)
        group = kmeans(flock.x, alive, spread_seeds(flock.x, alive, draw.uniform(self.clusters, len(alive))))
        means = jax.tree.map(lambda value: group_means(value[:, None], group, self.clusters, np.inf)[:, 0], flock.fit)
        fit = choose(group == ctx.argbest(means), flock.fit, jax.tree.map(lambda _: np.inf, flock.fit))
        return take(flock.x, ctx.argbest(fit)), jnp.where(alive, group * len(place) + place, -1)

    def _flight(self, ctx: Context, draw: Draws, towards: Array, chaos: Array) -> tuple[Array, Array]:
        size, dim = towards.shape
        if self.deviation == "none":
            return self.motion * draw.uniform(size, dim) * towards, chaos
        if self.deviation == "uniform":
            turn = draw.signed(size)
        else:
            # Rounding can drop the orbit onto the map's fixed point 0, so it is kept off the ends.
            chaos, orbit = lax.scan(lambda c, _: (jnp.clip(4 * c * (1 - c), 1e-6, 1 - 1e-6), c), chaos, length=size)
            turn = 2 * orbit - 1

        def norm(v: Array) -> Array:
            return jnp.sqrt((v**2).sum(1, keepdims=True) + np.finfo(v.dtype).tiny ** 0.5)

        aside, unit = jnp.where(ctx.width > 0, draw.normal(size, dim), 0), towards / norm(towards)
        aside -= (aside * unit).sum(1, keepdims=True) * unit
        angle = (self.max_angle * turn)[:, None] * ((ctx.width > 0).sum() > 1)
        direction = jnp.cos(angle) * towards + jnp.sin(angle) * norm(towards) * aside / norm(aside)
        return self.motion * draw.uniform(size, 1) * direction, chaos


class MCOA(COA):
    """`COA` with a shrinking radius: alpha_t = alpha_(t-1) (1 + log10 t)^(-1/8), the paper's Eqs. 4-6.

    No program was published; that the paper ran Rajabioun's with this one change is inferred from its
    Table 1 and from how well that reproduces its results.

    "A new accurate and fast convergence cuckoo search algorithm for solving constrained engineering
    optimization problems".
    """

    coordinatewise = True
    radius: float = number(6.0, 0)

    def shrink(self, t: Array) -> Array:
        return (1 + jnp.log10(t)) ** -0.125
