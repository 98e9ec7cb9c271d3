"""`jax.random` on the keys that an objective and an algorithm are given."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxopt_swarm as js
from jaxopt_swarm.core import rewrites
from jaxopt_swarm.core.tracing import trace


def test_the_inverse_error_function_agrees_with_scipy():
    generator = np.random.default_rng(0)
    near_one, tiny = 1 - 10 ** generator.uniform(-16, 0, 30_000), 10 ** generator.uniform(-300, 0, 30_000)
    x = np.concatenate([generator.uniform(-1, 1, 30_000), near_one, -near_one, tiny, [0, 1, -1, 2, np.inf, np.nan]])
    np.testing.assert_allclose(jax.jit(rewrites.draws.inverse_erf)(x), special.erfinv(x), rtol=2e-15)
    slope = jax.jit(jax.grad(rewrites.draws.inverse_erf))(0.3)  # which a step may take through `ctx.evaluate`
    np.testing.assert_allclose(slope, np.sqrt(np.pi) / 2 * np.exp(special.erfinv(0.3) ** 2), rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_batch_draws_the_numbers_of_each_key_alone(dtype):
    def draws(key):
        return jax.random.normal(key, (7, 3), dtype), jax.random.randint(key, (2, 5, 3), 0, 99)

    keys = jax.random.split(js.run_key(0), 9)
    traced, captured = trace(draws, keys[0])
    fast = traced.for_cpu()
    batch = jax.jit(lambda keys: fast.over_rows(lambda key: fast(captured, key), keys))
    (normal, whole), (true_normal, true_whole) = batch(keys), jax.jit(jax.vmap(draws))(keys)
    np.testing.assert_allclose(normal, true_normal, rtol=10 * np.finfo(dtype).eps)
    np.testing.assert_array_equal(whole, true_whole)
    assert "tensor<9x21xui" in (text := batch.lower(keys).as_text()) and f"tensor<189xf{np.finfo(dtype).bits}>" in text


def test_poisson_variates_in_an_objective_and_in_an_algorithm():
    class Hops(js.Algorithm):
        def step(self, state, ctx, key):
            return jax.random.poisson(key, 2.0).astype(float), ctx

        def init(self, ctx, key):
            return jnp.zeros(()), ctx.evaluate(ctx.low)[0]

        def info(self, state):
            return {"hop": state}

    demand = js.Problem(lambda x, key: jax.random.poisson(key, x[0]), [(4, 5)], noisy=True)
    result = js.minimize(demand, Hops(), runs=4000, max_iters=1, history=0)
    for sample, rate in ((result.fun, 4), (result.info["hop"], 2)):
        counts, law = np.bincount(np.minimum(sample, 7).astype(int)), stats.poisson(rate)
        assert stats.chisquare(counts, 4000 * np.append(law.pmf(range(7)), law.sf(6))).pvalue > 1e-3


def test_another_missing_feature_is_not_tried_again():
    calls = []

    def objective(x, key):
        calls.append(key)
        raise NotImplementedError("still to do")

    with pytest.raises(NotImplementedError, match="still to do"):
        js.minimize(js.Problem(objective, [(0, 1)], noisy=True))
    assert len(calls) == 1


def test_a_gpu_draws_gamma_variates_side_by_side():
    plain = jax.vmap(lambda key: jax.random.gamma(key, 2.5, (100,)))
    wide, keys = jax.jit(rewrites.in_forms(plain, rewrites.ON_A_GPU, Counter())), jax.random.split(js.run_key(0), 50)
    assert "tensor<5000xi1>" in wide.lower(keys).as_text()  # which of them are still being drawn
    assert "tensor<5000xi1>" not in jax.jit(plain).lower(keys).as_text()
    assert stats.kstest(np.ravel(wide(keys)), stats.gamma(2.5).cdf).pvalue > 1e-3
