"""On a CPU a costly array with several readers is computed once, in an objective and in a user's algorithm."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxopt_swarm as js
from jaxopt_swarm.core import stepping
from jaxopt_swarm.core.jaxprs import evaluate, is_sealed, nested
from jaxopt_swarm.core.random import fast_key
from jaxopt_swarm.core.rewrites.shared import computed_once
from jaxopt_swarm.engine import loop
from jaxopt_swarm.engine.job import prepare

X = np.random.default_rng(0).uniform(0.5, 1.5, 120)
ORDER = np.random.default_rng(0).integers(0, 120, 400)


def barriers(jaxpr):
    return sum(equation.primitive.name == "cpu_barrier" for equation in nested(jaxpr))


@pytest.mark.parametrize(
    ("reader", "stored"),
    [
        (lambda xp, y: xp.diff(y, 2), True),
        (lambda xp, y: y * y[::-1], True),
        (lambda xp, y: y[ORDER], True),
        (lambda xp, y: y.sum() * y.max(), True),
        (lambda xp, y: y - X[:9, None], True),
        (lambda xp, y: y[:, None] - X[:9], False),  # the inner loop reads one entry
        (lambda xp, y: y * y + xp.sqrt(y), False),  # at one place
        (lambda xp, y: y[:60] * y[60:], False),  # each entry once
        (lambda xp, y: xp.diff(y[:2]), False),
    ],
)
def test_a_barrier_only_where_entries_are_read_again(reader, stored):
    jaxpr = jax.make_jaxpr(lambda x: reader(jnp, 2 * jnp.exp(x)))(X)
    once = computed_once(jaxpr)
    assert barriers(once) == stored and (stored or once is jaxpr)
    np.testing.assert_allclose(jax.jit(evaluate, static_argnums=0)(once, X)[0], reader(np, 2 * np.exp(X)), atol=1e-12)


def test_a_cheap_array_is_left_to_xla():
    jaxpr = jax.make_jaxpr(lambda x: jnp.diff(2 * x + 1))(np.ones(10_000))
    assert computed_once(jaxpr) is jaxpr


def test_tokens_and_empty_arrays_pass():
    def odd(x):
        _, y = lax.optimization_barrier((lax.create_token(), x))
        return jnp.diff(jnp.exp(y)).sum() + jnp.diff(jnp.exp(y[:0])).sum()

    np.testing.assert_allclose(evaluate(computed_once(jax.make_jaxpr(odd)(X)), X), np.diff(np.exp(X)).sum())


def test_inside_a_loop_and_through_its_derivative():
    def diffused(xp, u):
        conductivity = xp.exp(u / 2)
        return u + 0.05 * xp.pad(xp.diff((conductivity[1:] + conductivity[:-1]) * xp.diff(u)), 1)

    def by_numpy(u):
        for _ in range(5):
            u = diffused(np, u)
        return u @ X

    jaxpr = jax.make_jaxpr(lambda u: lax.fori_loop(0, 5, lambda _, u: diffused(jnp, u), u) @ X)(X)
    once = computed_once(jaxpr)
    value, slope = jax.jit(jax.value_and_grad(lambda u: evaluate(once, u)[0]))(X)
    assert barriers(once) > 0
    np.testing.assert_allclose([value, slope @ X], [by_numpy(X), by_numpy(X + 1e-20j * X).imag * 1e20], rtol=1e-12)


class Waves(js.Algorithm):
    """Written without a thought for the compiler."""

    population: int = 24

    def step(self, state, ctx, key):
        a, b = jax.random.split(key)
        noise, angle = jax.random.normal(a, state.x.shape), 7 * jax.random.uniform(b, state.x.shape)
        partner = state.x[jnp.argsort(angle[:, 0])]
        trial = jnp.clip(ctx.best_x + jnp.sin(angle) * (partner - state.x) + noise / 10, ctx.low, ctx.high)
        ctx, fit = ctx.evaluate(trial)
        return state.improved(ctx, trial, fit), ctx


RIPPLES = js.Problem(lambda x: jnp.sum(x * x - jnp.cos(3 * x)), [(-4, 5)] * 10)


def test_a_users_step_gives_the_same_in_its_faster_forms():
    fast = js.minimize(RIPPLES, Waves(), max_iters=15).best
    plain = js.advance(js.init(RIPPLES, Waves(), js.run_key(0), max_iters=15), 15).result()
    np.testing.assert_allclose(fast.x, plain.x, atol=1e-10)
    assert fast.nfev == plain.nfev == 24 * 16


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the forms are a CPU's")
@pytest.mark.parametrize("algorithm", [Waves(), js.Repair(Waves())])
def test_a_users_step_is_rewritten_and_its_objective_only_once(algorithm):
    job, key = prepare(RIPPLES, algorithm)[0].for_device(), fast_key(js.run_key(0))

    def step(carry):
        return stepping.step(job.algorithm, carry.state, loop.context(job, carry.tally, key), key)[0]

    equations = list(nested(jax.make_jaxpr(step)(jax.eval_shape(loop.begin, job, key))))
    names = [equation.primitive.name for equation in equations]
    assert "erf_inv" not in names and "sort" not in names and sum(map(is_sealed, equations)) == 1
    assert names.count("cond") == 2  # between the series and XLA: for the step's sine, and the objective's cosine
