"""One run as a pure function, for the caller's own `jit`, `vmap` and `grad`."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array, lax

from ..core import checks, rewrites
from ..core.problem import Problem
from ..core.random import fast_key
from . import lockstep, loop
from .implicit import differentiable
from .in_turn import in_turn_on_cpu
from .job import Job, check_options, prepare
from .result import Result
from .xla import cached_jit


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Run:
    """A run in progress. It is a pytree: scan over it, vmap it, or keep it and go on later."""

    job: Job
    carry: loop.Carry
    key: Array

    @property
    def state(self) -> Any:
        """The algorithm's own state."""
        return self.carry.state

    @property
    def done(self) -> Array:
        return cached_jit(_done, self.job, self.carry, self.key)

    def result(self) -> Result:
        """The result so far."""
        return cached_jit(loop.finish, self.job, self.carry, self.key).named()


def _done(job: Job, carry: loop.Carry, key: Array) -> Array:
    return ~loop.running(job, carry, key)


def _job(problem: Problem, algorithm: Any, options: dict[str, Any]) -> Job:
    check_options(options)
    job, box = prepare(problem, algorithm, differentiated=True, **options)
    return dataclasses.replace(job, model=dataclasses.replace(job.model, keep_alive=box))


def _raise_failure(job: Job, outcome: Any, last: bool = False) -> None:
    box = job.model.keep_alive
    if box is not None:
        box.deferred = not checks.is_traced(outcome)
        if box.deferred:
            jax.block_until_ready(outcome)
            if last:
                box.close()
            if box.error is not None:
                raise box.error


def _advance(job: Job, carry: loop.Carry, key: Array, steps: Any) -> loop.Carry:
    start = carry.tally.nit
    return lax.while_loop(
        lambda c: loop.running(job, c, key) & (c.tally.nit - start < steps), lambda c: loop.step(job, c, key), carry
    )


def _unroll(job: Job, carry: loop.Carry, key: Array, steps: int) -> loop.Carry:
    @jax.checkpoint
    def step(carry: loop.Carry, _: None) -> tuple[loop.Carry, None]:
        return lax.cond(loop.running(job, carry, key), lambda: loop.step(job, carry, key), lambda: carry), None

    return lax.scan(step, carry, length=steps)[0]


def _whole_run(job: Job, key: Array, steps: int | None = None) -> Result:
    key = fast_key(key)
    carry = loop.begin(job, key)
    carry = _advance(job, carry, key, checks.MAX_COUNT) if steps is None else _unroll(job, carry, key, steps)
    return loop.finish(job, carry, key)


def _as_in_minimize[T](function: Callable[..., T], job: Job, *arguments: Any) -> T:
    """`function(job, *arguments)`, at a CPU's full speed under the caller's `jit` and `vmap` too."""
    if job.model.function is None or jax.default_backend() != "cpu":
        return function(job, *arguments)
    leaves, tree = jax.tree.flatten((job, *arguments))
    flat = rewrites.in_forms(
        lambda *leaves: function(*jax.tree.unflatten(tree, leaves)), rewrites.WITHOUT_OPTIONS, Counter()
    )
    return in_turn_on_cpu(flat)(*leaves)


def _plain_run(job: Job, key: Array) -> Result:
    key = fast_key(key)
    if jax.default_backend() != "cpu" and job.model.function is not None:
        return loop.finish(job, lockstep.to_the_end(job, loop.begin(job, key), key), key)
    return _as_in_minimize(_whole_run, job.for_device(), key)


def _plain_advance(job: Job, carry: loop.Carry, key: Array, steps: Any) -> loop.Carry:
    """Taking runs in turn copies their states at each call, which only a costly function repays."""
    if job.model.function is None or not job.model.function.versions.footprint.work:
        return _advance(job, carry, key, steps)
    job = job.for_device(lengthen=False)  # the caller sees the state
    return _as_in_minimize(_advance, job, _no_derivative(carry), key, steps)


def _unrolled(gradient: str) -> bool:
    return checks.lookup("gradient", gradient, ["implicit", "unroll"]) == "unroll"


def run(problem: Problem, algorithm: Any, key: Array, *, gradient: str = "implicit", **options: Any) -> Result:
    """One run. The result holds JAX arrays and has no axis of runs.

    The options are `max_evals`, `max_iters`, `target`, `x0`, `constraints`, `history`, `populations` and
    `dtype`, as for `minimize`.

    With `gradient="implicit"`, derivatives of `fun`, `x`, `g` and `h` are those of the optimum, from the
    KKT conditions, and NaN where these do not hold. With "unroll" they are those of the steps themselves.

    >>> import jax, jaxopt_swarm as js
    >>> def optimum(a):  # min x^2 subject to x >= a
    ...     problem = js.Problem(lambda x, a: x[0] ** 2, [(-5, 5)], lambda x, a: a - x[0], args=a)
    ...     return js.run(problem, js.DE(), jax.random.key(0), max_evals=5000).fun
    >>> round(float(jax.grad(optimum)(1.5)), 6)
    3.0
    """
    job = _job(problem, algorithm, options)
    if _unrolled(gradient):
        job = dataclasses.replace(job, unrolled=True)
        result = cached_jit(_whole_run, job, key, steps=int(job.limits.max_iters))
    else:
        result = differentiable(
            job, cached_jit(_plain_run, lax.stop_gradient(job) if checks.is_traced(job) else job, key)
        )
    _raise_failure(job, result, last=True)
    return result.named()


def init(problem: Problem, algorithm: Any, key: Array, *, gradient: str = "implicit", **options: Any) -> Run:
    """Start a run, with the arguments of `run`. The budget is that of the whole run.

    Derivatives through `init` and `advance` are those of the steps, and need `gradient="unroll"`.
    """
    job, key = (dataclasses.replace(_job(problem, algorithm, options), unrolled=_unrolled(gradient)), fast_key(key))
    started = Run(job, cached_jit(loop.begin, _guard(job), key), key)
    _raise_failure(job, started.carry)
    return started


def advance(run: Run, steps: int = 1) -> Run:
    """The run after `steps` more steps, or at its end if that comes first."""
    if run.job.unrolled:
        carry = cached_jit(_unroll, run.job, run.carry, run.key, steps=checks.whole("steps", steps, 0))
    else:
        count = steps if checks.is_traced(steps) else np.int32(checks.whole("steps", steps, 0))
        carry = cached_jit(_plain_advance, _guard(run.job), run.carry, run.key, count)
    _raise_failure(run.job, carry)
    return Run(run.job, carry, run.key)


def _guard(job: Job) -> Job:
    return job if job.unrolled or not checks.is_traced(job) else _no_derivative(job)


@jax.custom_jvp
def _no_derivative(tree: Any) -> Any:
    return tree


@functools.partial(_no_derivative.defjvp, symbolic_zeros=True)
def _refuse(primals: Any, tangents: Any) -> Any:
    raise ValueError('To differentiate through init and advance, pass gradient="unroll". For the optimum, use js.run.')
