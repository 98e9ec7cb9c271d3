"""The covariance matrix adaptation evolution strategy."""

import functools
import math
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..core.algorithm import Algorithm
from ..core.arrays import holder, take
from ..core.backend import materialize
from ..core.branches import switch, when
from ..core.context import Context
from ..core.linalg import cholesky, dot
from ..core.model import Model
from ..core.random import Draws
from ..core.settings import count, number


def default_population(dim: int) -> int:
    return 4 + int(3 * math.log(dim))


class Strategy(NamedTuple):
    """The search distribution, in units of the box's width."""

    mean: Array
    sigma: Array
    covariance: Array
    factor: Array  # covariance = factor.T @ factor, refreshed every few generations
    sigma_path: Array
    covariance_path: Array
    age: Array
    flat: Array  # generations in a row whose points were all equally good
    restarts: Array


class Rates(NamedTuple):
    """Hansen's default constants for one population size."""

    weights: np.ndarray
    mass: float
    sigma: float
    damping: float
    path: float
    rank_one: float
    rank_mu: float

    @classmethod
    def of(cls, size: int, n: int, slots: int) -> Rates:
        raw = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))
        good, bad = np.maximum(raw, 0), np.minimum(raw, 0)
        mass, bad_mass = good.sum() ** 2 / (good**2).sum(), bad.sum() ** 2 / (bad**2).sum()
        sigma = (mass + 2) / (n + mass + 5)
        one = 2 / ((n + 1.3) ** 2 + mass)
        mu = min(1 - one, 2 * (0.25 + mass - 2 + 1 / mass) / ((n + 2) ** 2 + mass))
        negative = min(1 + one / mu, 1 + 2 * bad_mass / (mass + 2), (1 - one - mu) / (n * mu))
        weights = np.pad(good / good.sum() - negative * bad / bad.sum(), (0, slots - size))
        damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1) + sigma
        return cls(weights, mass, sigma, damping, (4 + mass / n) / (n + 4 + 2 * mass / n), one, mu)


class CMAES(Algorithm):
    """CMA-ES with negative weights, and restarts that double the population (IPOP).

    Points are mean + sigma A z with z standard normal and A A' = C. The mean moves to the weighted best
    half; C learns from those steps and from their running sum; sigma grows or shrinks with the length of
    that sum. `population=None` means 4 + 3 ln n, and `sigma` is a share of the box. The population doubles
    at each of the first `doublings` restarts.

    A is the Cholesky factor, not the symmetric root (Krause, Arbones and Igel, NeurIPS 2016), which is
    far cheaper. Points outside the box are mirrored back into it for evaluation.

    Hansen, "The CMA Evolution Strategy: A Tutorial", arXiv:1604.00772; Auger and Hansen, IEEE CEC 2005.
    """

    population: int | None = count(None, 4)
    sigma: float = number(0.3, 1e-300)
    doublings: int = count(3, 0, 10)

    def sized(self, model: Model, max_evals: int) -> Self:
        return self.replace(population=self.population or default_population(model.dim))

    def info(self, state: Strategy) -> dict[str, Array]:
        return {"restarts": state.restarts}

    def init(self, ctx: Context, key: Array) -> tuple[Strategy, Context]:
        given = ctx.scene.x0 is not None
        draw = ctx.draws(key)
        ctx, x, _ = ctx.populate(draw.key(), self.first_evaluations)
        return self.centred(ctx, x[0] if given else ctx.best_x, jnp.int32(0)), ctx

    def centred(self, ctx: Context, x: Array, restarts: Array) -> Strategy:
        mean = (x - ctx.low) / jnp.where(ctx.width > 0, ctx.width, 1)
        eye, zero = jnp.eye(ctx.dim, dtype=ctx.dtype), jnp.zeros_like(mean)
        return Strategy(
            mean, jnp.asarray(self.sigma, ctx.dtype), eye, eye, zero, zero, jnp.int32(0), jnp.int32(0), restarts
        )

    def step(self, state: Strategy, ctx: Context, key: Array) -> tuple[Strategy, Context]:
        draw, first = ctx.draws(key), self.first_evaluations
        key, later = draw.key(), [first << k for k in range(1, self.doublings + 1)]
        # The larger populations share one padded branch, so the first pays for no padding.
        small, large = (functools.partial(generation, draw=ctx.draws(key), sizes=s) for s in ([first], later))
        state, ctx = switch(state.restarts > 0, [small, large], state, ctx) if later else small(state, ctx)
        start = ctx.low + draw.uniform(ctx.dim) * ctx.width
        return lax.cond(exhausted(state), lambda: self.centred(ctx, start, state.restarts + 1), lambda: state), ctx


def in_box(ctx: Context, unit: Array) -> Array:
    return ctx.low + abs(unit - 2 * jnp.round(unit / 2)) * ctx.width


def spread(state: Strategy) -> Array:
    """The largest standard deviation of a coordinate, as a share of the box."""
    return state.sigma * jnp.sqrt(jnp.diagonal(state.covariance).max())


def exhausted(state: Strategy) -> Array:
    """Whether the distribution has collapsed or degenerated, or the points have stopped differing."""
    eps = np.finfo(state.mean.dtype).eps
    return ~(state.sigma * jnp.diagonal(state.factor).min() > eps) | (state.flat >= 10)


def generation(state: Strategy, ctx: Context, draw: Draws, sizes: list[int]) -> tuple[Strategy, Context]:
    """One generation of `sizes[restarts - 1]` points, or of the last size."""
    n, slots = ctx.dim, sizes[-1]
    table = [Rates.of(size, n, slots) for size in sizes]
    which = jnp.clip(state.restarts - 1, 0, len(sizes) - 1) if len(sizes) > 1 else 0
    c = Rates(*(jnp.asarray(np.array(column, ctx.dtype))[which] for column in zip(*table, strict=True)))  # type: ignore[arg-type]
    size = jnp.asarray(sizes, np.int32)[which]

    z = draw.normal(slots, n)
    y = dot(z, state.factor)
    alive = size > np.arange(slots) if len(sizes) > 1 else None
    ctx, fit = ctx.evaluate(in_box(ctx, state.mean + state.sigma * y), where=alive)
    rank = ctx.rank(fit)
    weights = take(jnp.asarray(c.weights), rank)
    y_mean, z_mean = dot(jnp.maximum(weights, 0), y), dot(jnp.maximum(weights, 0), z)

    sigma_path = (1 - c.sigma) * state.sigma_path + jnp.sqrt(c.sigma * (2 - c.sigma) * c.mass) * z_mean
    length = jnp.sqrt(dot(sigma_path, sigma_path)) / (math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2)))
    age = state.age + 1
    steady = length < (1.4 + 2 / (n + 1)) * jnp.sqrt(1 - (1 - c.sigma) ** (2 * age.astype(ctx.dtype)))
    gain = c.path * (2 - c.path)
    path = (1 - c.path) * state.covariance_path + jnp.where(steady, jnp.sqrt(gain * c.mass), 0) * y_mean
    decay = 1 + c.rank_one * (jnp.where(steady, 0, gain) - 1) - c.rank_mu * c.weights.sum()
    weights = c.rank_mu * jnp.where(weights < 0, weights * n / (z**2).sum(1), weights)
    rank_mu_update = dot(materialize(weights[:, None] * y).T, y)
    covariance = decay * state.covariance + c.rank_one * path[:, None] * path + rank_mu_update

    lag = max(1, int(0.5 / (n * (table[-1].rank_one + table[-1].rank_mu))))
    factor = when(age % lag == 0, lambda _: cholesky(covariance), state.factor) if lag > 1 else cholesky(covariance)
    sigma = state.sigma * jnp.exp(jnp.minimum(c.sigma / c.damping * (length - 1), 1))
    best, typical = (take(fit, holder(rank, place)) for place in (0, 3 * size // 4))
    tied = (typical.violation == best.violation) & (typical.f - best.f <= 16 * np.finfo(ctx.dtype).eps * abs(best.f))
    moved = Strategy(
        state.mean + state.sigma * y_mean, sigma, covariance, factor, sigma_path, path, age,
        jnp.where(tied, state.flat + 1, 0), state.restarts,
    )  # fmt: skip
    return moved._replace(sigma=sigma / jnp.maximum(spread(moved), 1)), ctx
