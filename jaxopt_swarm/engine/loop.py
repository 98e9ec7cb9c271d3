"""One run: its start, its step, its history and its result."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ..core import stepping
from ..core.arrays import choose, put, take
from ..core.backend import lengthened, materialize
from ..core.context import Context, Scene, Tally
from ..core.ranking import Penalty, excess
from .job import Job
from .result import History, Result, Status

_SHORT_HISTORY = 256  # checkpoints. A step rewrites so few for less than filling in the gaps takes to compile.


class Carry(NamedTuple):
    state: Any
    tally: Tally
    history: History | None
    filled: Array | None  # the checkpoints that a step wrote, where it writes only its own


def context(job: Job, tally: Tally | None, key: Array, x0: Array | None = None) -> Context:
    low, high = (lengthened(jnp.asarray(end), job.spare) for end in job.model.space.box())
    tally = Tally.empty(job.model, job.ranking, low) if tally is None else tally
    noise = jax.random.fold_in(key, np.uint32(2**32 - 1)) if job.model.noisy else None
    return Context(tally, Scene(job.model, job.ranking, job.limits, (low, high), noise, job.unrolled, x0))


def _settled(tree: Any, dtype: np.dtype) -> Any:
    """With floats in the working precision and no weak types, so that every step sees the same types."""

    def settle(leaf: Any) -> Array:
        leaf = jnp.asarray(leaf)
        if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return leaf
        return lax.convert_element_type(leaf, dtype if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf.dtype)

    return jax.tree.map(settle, tree)


def _checkpoint(job: Job, state: Any, ctx: Context) -> History:
    answer, population = ctx.tally.answer, None
    if job.populations:
        population = job.algorithm.positions(state)
        if population is None:
            raise ValueError(f"populations=True needs a population, and {type(job.algorithm).__name__} keeps none.")
        population = job.model.space.decode(population[..., : job.model.dim])
    return History(ctx.nfev, job.model.signature.sign * answer.values.f, answer.fit.violation == 0, population)


def _recorded(history: History, filled: Array | None, now: History, progress: Array) -> tuple[History, Array | None]:
    """Checkpoint k is the last state at or before (k + 1) / history of the run, or else the first with a point."""
    count = len(history.nfev)
    slot = jnp.clip(jnp.ceil(progress * count - 1e-3).astype(np.int32) - 1, 0, count - 1)
    if filled is None:
        return choose(materialize((lax.iota(np.int32, count) >= slot) | (history.nfev == 0)), now, history), None
    first = materialize(jnp.where(history.nfev[0] == 0, 0, slot))
    history = History(*put(history[:3], first, now[:3]), history.population)
    return put((history, filled), slot, (now, jnp.asarray(True)))


def begin(job: Job, key: Array) -> Carry:
    x0 = None if job.x0 is None else lengthened(job.model.space.encode(job.x0), job.spare)
    ctx = context(job, None, key, x0)
    state, ctx = stepping.init(job.algorithm, ctx, jax.random.fold_in(key, 0))
    if ctx.scene.x0 is not None:  # starting points that the algorithm did not take still count
        ctx, _ = ctx.evaluate(ctx.scene.x0)
    history = None
    if job.history:
        history = jax.tree.map(lambda leaf: lax.broadcast(leaf, (job.history,)), _checkpoint(job, state, ctx))
    filled = jnp.zeros(job.history, bool) if job.populations or job.history > _SHORT_HISTORY else None
    return _settled(Carry(state, ctx.tally, history, filled), job.model.dtype)


def step(job: Job, carry: Carry, key: Array) -> Carry:
    ctx = context(job, carry.tally, key)
    step_key = materialize(jax.random.fold_in(key, ctx.nit + 1))
    state, ctx = stepping.step(job.algorithm, carry.state, ctx, step_key)
    before, after = (jax.tree.map(jnp.shape, tree) for tree in (carry.state, state))
    if jax.tree.flatten(before) != jax.tree.flatten(after):
        raise TypeError(f"{type(job.algorithm).__name__}.step must keep the state's shapes: {before} became {after}.")
    ctx, history, filled = ctx.update(nit=ctx.nit + 1), carry.history, carry.filled
    if history is not None:
        history, filled = _recorded(history, filled, _checkpoint(job, state, ctx), ctx.progress)
    return _settled(Carry(state, ctx.tally, history, filled), job.model.dtype)


def running(job: Job, carry: Carry, key: Array) -> Array:
    return context(job, carry.tally, key).running


def finish(job: Job, carry: Carry, key: Array) -> Result:
    """The result so far, with x, g and h as flat vectors."""
    ctx, answer, sign = context(job, carry.tally, key), carry.tally.answer, job.model.signature.sign
    f, g, h = answer.values
    status = np.int32(Status.RUNNING)
    for reached, reason in (
        (ctx.nit >= job.limits.max_iters, Status.MAX_ITERS),
        (carry.tally.stopped, Status.CONVERGED),
        (ctx.remaining <= 0, Status.MAX_EVALS),
        (ctx.on_target, Status.TARGET),
        (~ctx.running & (answer.fit.f >= np.finfo(f.dtype).max), Status.ONLY_NAN),
    ):
        status = jnp.where(reached, np.int32(reason), status)  # type: ignore[assignment]
    history, info = carry.history, dict(job.algorithm.info(carry.state))
    if history is not None and carry.filled is not None:
        latest = lax.cummax(jnp.where(carry.filled, lax.iota(np.int32, job.history), 0))
        history = take(history, latest)
    if isinstance(job.ranking, Penalty) and job.model.constraints:
        info["penalized_cost"] = sign * ctx.keys(ctx.best_fit)[0]
        info["penalized_fun"] = sign * ctx.best_fit.f
    violation = excess(g, h, job.model.tolerance).sum()
    violation = jnp.where(jnp.isnan(violation) | jnp.isnan(f), np.inf, violation)
    return Result(
        answer.x, sign * f, g, h, violation, answer.fit.violation == 0, ctx.nfev, ctx.nit, status, history, info,
        job.model.signature,
    )  # fmt: skip
