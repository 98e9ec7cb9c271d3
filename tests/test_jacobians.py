"""A large function's Jacobian is taken in blocks of directions, and in the mode whose memory stays small."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxopt_swarm as js
from jaxopt_swarm.core.jacobians import Method


@pytest.mark.parametrize("method", [Method(True, 3), Method(True, 99, loops=True), Method(False, 2), Method(False, 99)])
def test_blocks_give_the_closed_form(method):
    matrix, x = np.random.default_rng(0).normal(size=(5, 7)), np.linspace(0, 1, 7)
    found = jax.jit(lambda x: method.jacobian(lambda x: jnp.sin(matrix @ x), x))(x)
    np.testing.assert_allclose(found, np.cos(matrix @ x)[:, None] * matrix, rtol=1e-13)


def temporary_megabytes(problem):
    model = problem.model(np.dtype(float))[0]
    return jax.jit(model.jacobian).lower(np.ones(model.dim)).compile().memory_analysis().temp_size_in_bytes / 2**20


def test_memory_does_not_grow_with_the_directions():
    def levels(x):
        return jnp.cumsum(jnp.tanh(jnp.outer(jnp.arange(2000.0), x)), 0).mean(0)

    assert temporary_megabytes(js.Problem(jnp.sum, [(0, 1)] * 300, levels)) < 200  # at once, one array has 1,370


def test_memory_does_not_grow_with_a_long_simulation():
    def heat(x):
        return lax.fori_loop(0, 10**5, lambda _, u: jnp.tanh(u + jnp.repeat(x, 500)), jnp.zeros(10**4)).sum()

    assert temporary_megabytes(js.Problem(heat, [(0, 1)] * 20)) < 200  # reverse mode keeps 7,600


def squared_distances(x):
    return (x[:, None] - x) ** 2


@pytest.mark.parametrize(
    "objective",
    [
        lambda x: jnp.sqrt(squared_distances(x)).sum(),
        lambda x: (squared_distances(x) ** -3)[np.triu_indices(8, 1)].sum(),
        lambda x: jnp.triu(1 / squared_distances(x), 1).sum(),
        lambda x: jnp.log(squared_distances(x)).at[np.diag_indices(8)].set(0).sum(),
        lambda x: jnp.where(x > 3, (x - 3) ** 0.3, x).sum(),
        lambda x: jnp.where(x > 3, x**2, x).sum(),
        lambda x: (1 / (1 + squared_distances(x))).sum(),
    ],
)
def test_a_function_whose_slope_is_nan_where_its_value_is_not_is_known_beforehand(objective):
    value, slope = jax.jit(jax.value_and_grad(objective))(np.arange(8.0))
    assert np.isfinite(value)
    assert js.Problem(objective, [(0, 9)] * 8).model(np.dtype(float))[0].method.singular == np.isnan(slope).any()
