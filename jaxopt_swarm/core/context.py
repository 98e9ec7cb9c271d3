"""`Context`: the only door from an algorithm to the problem, the budget and the best point so far."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import arrays
from .arrays import Keys, choose, precedes, take
from .backend import materialize, only_if
from .checks import MAX_COUNT
from .jaxprs import sealed
from .model import Model, Values
from .random import Draws
from .ranking import FeasibleFirst, Fit, Ranking


class Limits(NamedTuple):
    max_evals: Any  # MAX_COUNT stands for no limit
    max_iters: Any
    target: Any  # with the sign that makes lower better, or None


class Sample(NamedTuple):
    """Evaluated points: box coordinates, the valid values they stand for, and the results."""

    z: Array
    x: Array
    values: Values
    fit: Fit


class Tally(NamedTuple):
    """What the context carries from one evaluation to the next."""

    nfev: Array
    nit: Array
    stopped: Array
    answer: Sample  # the best point, feasible first
    guide: tuple[Array, Fit] | None  # the best by the search's ranking, where that is another one
    level: Array | None

    @classmethod
    def empty(cls, model: Model, ranking: Ranking, corner: Array) -> Tally:
        worst, zero = lax.full((), np.inf, model.dtype), lax.full((), 0, np.int32)
        answer = Sample(corner, lax.full((model.dim,), np.nan, model.dtype), model.unknown(), Fit(worst, worst))
        ranked = model.constraints > 0 and not isinstance(ranking, FeasibleFirst)
        guide = (answer.z, answer.fit) if ranked else None
        level = ranking.level(answer.fit[None]) if ranked else None
        return cls(zero, zero, lax.full((), False, bool), answer, guide, level)


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    """What stays fixed during a step. It rides along as static data, so no loop carries a copy."""

    model: Model
    ranking: Ranking
    limits: Limits
    box: tuple[Array, Array]
    noise: Array | None  # the key of a noisy objective
    unrolled: bool  # reverse mode will pass through the steps
    x0: Array | None = None  # until the first population takes it
    window: tuple[Any, Any] | None = None  # the stretch of the run that `progress` measures
    sealing: bool = False  # the step will be rewritten, and the function, which has been, must stay as it is


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Context:
    """Given to `init` and `step`. It is immutable: methods that count something return a new one."""

    tally: Tally
    scene: Scene = dataclasses.field(metadata={"static": True})

    # The box

    @property
    def low(self) -> Array:
        return self.scene.box[0]

    @property
    def high(self) -> Array:
        return self.scene.box[1]

    @property
    def width(self) -> Array:
        return self.high - self.low

    @property
    def dim(self) -> int:
        """The length of a point, spare coordinates included."""
        return len(self.low)

    @property
    def variables(self) -> int:
        """The length of a point without the spare coordinates that a `coordinatewise` algorithm may be given."""
        return self.scene.model.dim

    @property
    def dtype(self) -> np.dtype:
        return self.scene.model.dtype

    def clip(self, x: Array) -> Array:
        """The nearest point of the box. NaN goes to the lower bound."""
        return materialize(arrays.clip(x, self.low, self.high))

    def draws(self, key: Array) -> Draws:
        """Fast random arrays in the working precision. `jax.random` works on the key as well."""
        return Draws(key, self.dtype)

    # The budget

    @property
    def nfev(self) -> Array:
        return self.tally.nfev

    @property
    def nit(self) -> Array:
        """The steps finished so far."""
        return self.tally.nit

    @property
    def remaining(self) -> Array:
        return self.scene.limits.max_evals - self.nfev

    def _share(self, steps: Array) -> Array:
        limits = self.scene.limits
        evals = jnp.where(limits.max_evals == MAX_COUNT, 0, self.nfev).astype(self.dtype) / limits.max_evals
        share = jnp.maximum(evals, steps.astype(self.dtype) / limits.max_iters).astype(self.dtype)
        if self.scene.window is not None:
            start, end = self.scene.window
            share = jnp.clip((share - start) / jnp.maximum(end - start, 1e-9), 0, 1)
        return materialize(share)

    @property
    def progress(self) -> Array:
        """t/T for t = 0, ..., T - 1: the larger of the shares of evaluations and of steps used."""
        return self._share(self.nit)

    @property
    def next_progress(self) -> Array:
        """t/T for t = 1, ..., T: `progress` with the present step counted."""
        return self._share(self.nit + 1)

    @property
    def on_target(self) -> Array:
        target, fit = self.scene.limits.target, self.tally.answer.fit
        return jnp.asarray(False) if target is None else (fit.violation == 0) & (fit.f <= target)

    @property
    def running(self) -> Array:
        within = (self.remaining > 0) & (self.nit < self.scene.limits.max_iters)
        return within & ~self.tally.stopped & ~self.on_target

    def stop(self, converged: Any = True) -> Context:
        """End the run after this step, if `converged`."""
        return self.update(stopped=self.tally.stopped | converged)

    def update(self, **changes: Any) -> Context:
        return Context(self.tally._replace(**changes), self.scene)

    def view(self, **changes: Any) -> Context:
        """The context for an inner algorithm, with another `window` or `ranking`. Undo it with `resume`."""
        return Context(self.tally, dataclasses.replace(self.scene, **changes))

    def resume(self, inner: Context) -> Context:
        return Context(inner.tally, self.scene)

    def loop[T](self, count: Any, limit: int, body: Callable[[Array, T], T], carry: T) -> T:
        """`fori_loop` to a traced `count` of at most `limit`, in a form that can also be differentiated."""
        if not self.scene.unrolled:
            return lax.fori_loop(np.int32(0), jnp.asarray(count, np.int32), body, carry)
        return lax.fori_loop(np.int32(0), np.int32(limit), lambda i, c: choose(i < count, body(i, c), c), carry)

    # Comparing

    @property
    def best_x(self) -> Array:
        """The best point evaluated so far, by the search's ranking."""
        return self.tally.answer.z if self.tally.guide is None else self.tally.guide[0]

    @property
    def best_fit(self) -> Fit:
        return self.tally.answer.fit if self.tally.guide is None else self.tally.guide[1]

    def keys(self, fit: Fit) -> Keys:
        if not self.scene.model.constraints:
            return (fit.f,)
        return self.scene.ranking.keys(fit, self.tally.level, self.progress)

    def better(self, a: Fit, b: Fit) -> Array:
        """Whether `a` is strictly better than `b`. "Not worse" is `~ctx.better(b, a)`."""
        return precedes(self.keys(a), self.keys(b))

    def argbest(self, fit: Fit) -> Array:
        return arrays.argbest(self.keys(fit))

    def argworst(self, fit: Fit) -> Array:
        return arrays.argbest(tuple(-key for key in self.keys(fit)))

    def rank(self, fit: Fit) -> Array:
        """Each point's place, 0 for the best."""
        return arrays.rank(self.keys(fit))

    def order(self, fit: Fit) -> Array:
        """The indices from the best point to the worst."""
        return arrays.order(self.keys(fit))

    # Evaluating

    def scatter(self, unit: Array, size: int) -> tuple[Context, Array]:
        """Starting points at `unit` in (0, 1). The user's `x0` takes the first rows, up to `size`."""
        x, x0 = self.low + unit * self.width, self.scene.x0
        if x0 is None:
            return self, x
        return self.view(x0=x0[size:] if len(x0) > size else None), jnp.concatenate([x0[:size], x[len(x0[:size]) :]])

    def populate(self, key: Array, size: int) -> tuple[Context, Array, Fit]:
        """A uniform first population, with the user's `x0` in it, and its fit."""
        ctx, x = self.scatter(self.draws(key).uniform(size, self.dim), size)
        ctx, sample = ctx.sample(x)
        return ctx, sample.z, sample.fit

    def evaluate(self, x: Array, where: Array | None = None) -> tuple[Context, Fit]:
        """The fit of one point or of a row of points, each clipped to the box and made valid.

        Points outside `where` or beyond the budget are not counted, and come back as the worst.
        """
        ctx, sample = self.sample(x, where)
        return ctx, sample.fit

    def sample(self, z: Array, where: Array | None = None) -> tuple[Context, Sample]:
        """`evaluate`, with the constraint values and the valid points as well."""
        if z.ndim not in (1, 2) or z.shape[-1] != self.dim:
            raise ValueError(f"ctx.evaluate takes shape ({self.dim},) or (points, {self.dim}), got {z.shape}.")
        if z.ndim == 1:
            ctx, sample = self.sample(z[None], None if where is None else jnp.reshape(where, 1))
            return ctx, _first(sample)
        model, tally = self.scene.model, self.tally
        # Two copies of the arithmetic may round differently, and the point kept must be the one evaluated.
        z = lax.optimization_barrier(arrays.clip(z.astype(self.dtype), self.low, self.high))
        x = z[:, : model.dim]
        x = lax.optimization_barrier(model.space.decode(x)) if any(model.space.kinds) else x
        wanted = self._affordable(len(z), where)
        batch = functools.partial(model.batch, x, wanted, self.noise_key, self.scene.unrolled, where is not None)
        values, counted, failed = sealed(batch) if self.scene.sealing else batch()
        plain = Sample(z, x, values, self.view(ranking=FeasibleFirst()).score(values, counted))
        feasible_first = isinstance(self.scene.ranking, FeasibleFirst) or not model.constraints
        fit = plain.fit if feasible_first else self.score(values, counted)

        def strict(fit: Fit) -> Keys:
            return (fit.violation, fit.f) if model.constraints else (fit.f,)

        def row(i: Any) -> Sample:  # sliced from its own z, x need not be copied for the whole batch
            point = take(plain, i)
            return point if any(model.space.kinds) else point._replace(x=point.z[: model.dim])

        all_wanted = where is None and failed is None
        ctx = self.update(
            nfev=tally.nfev + (jnp.clip(self.remaining, 0, len(z)) if all_wanted else counted.sum(dtype=np.int32)),
            answer=_improve(tally.answer, strict(tally.answer.fit), row, strict(plain.fit)),
        )
        if failed is not None:
            ctx = ctx.stop(failed)
        if tally.level is not None:
            ctx = ctx.update(level=lax.cond(tally.nfev == 0, self.scene.ranking.level, lambda _: tally.level, fit))
        if tally.guide is not None:
            guide = _improve(tally.guide, ctx.keys(tally.guide[1]), lambda i: take((z, fit), i), ctx.keys(fit))
            ctx = ctx.update(guide=guide)
        return ctx, plain._replace(fit=fit)

    @property
    def noise_key(self) -> Array | None:
        return None if self.scene.noise is None else jax.random.fold_in(self.scene.noise, self.nfev)

    def _affordable(self, size: int, where: Array | None) -> Array:
        if where is None:
            return lax.iota(np.int32, size) < self.remaining
        where = materialize(jnp.broadcast_to(where, size))
        return lax.cond(
            self.remaining >= size, lambda: where, lambda: where & (arrays.running_count(where) <= self.remaining)
        )

    def score(self, values: Values, counted: Array) -> Fit:
        """The fit of values under this context's ranking."""
        model, largest = self.scene.model, np.finfo(self.dtype).max
        if model.constraints:
            violation = self.scene.ranking.violation(values.g, values.h, model.tolerance)
            valid = ~jnp.isnan(values.f) & ~jnp.isnan(violation)
        else:
            violation, valid = jnp.zeros_like(values.f), ~jnp.isnan(values.f)

        def ordered(value: Array) -> Array:  # numbers, then infinity, then NaN, then padding
            return jnp.where(
                counted, jnp.where(valid, jnp.where(value < largest / 2, value, largest / 2), largest), np.inf
            )

        fit = Fit(ordered(values.f), ordered(violation))
        return materialize(fit) if model.constraints else fit


def _first[T](batch: T) -> T:
    return jax.tree.map(lambda leaf: lax.index_in_dim(leaf, 0, keepdims=False), batch)


def _improve[T](record: T, record_keys: Keys, pick: Callable[[Any], T], keys: Keys) -> T:
    """The record, or the best of a batch if that is strictly better. `pick` takes one from the batch."""

    def improved(record: T) -> T:
        best = 0 if len(keys[0]) == 1 else arrays.argbest(keys)
        return choose(precedes(take(keys, best), record_keys), pick(best), record)

    return only_if(precedes(keys, record_keys)[0], improved, record) if len(keys[0]) == 1 else improved(record)
