"""On a CPU the small matrix products of an objective become sums."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxopt_swarm as js
from jaxopt_swarm.core.tracing import trace


def rewritten(function, *arguments):
    """The value, and how many products are left."""
    traced, captured = trace(function, *arguments)
    summing = jax.jit(lambda *arguments: traced.summing()(captured, *arguments)[0])
    return summing(*arguments), summing.lower(*arguments).as_text().count("dot_general")


@pytest.mark.parametrize(
    "formula", ["l,l->", "ij,j->i", "j,ji->i", "im,km->ki", "ibj,jkb->bik", "ijk,kjb->ib", "ie,ej->ij"]
)
def test_a_sum_equals_numpys_product(formula):
    sizes, generator = {"i": 2, "j": 3, "k": 4, "b": 5, "m": 25, "l": 1000, "e": 0}, np.random.default_rng(0)
    a, b = (generator.normal(size=[sizes[axis] for axis in axes]) for axes in formula.split("->")[0].split(","))
    value, left = rewritten(lambda a, b: jnp.einsum(formula, a, b), a, b)
    np.testing.assert_allclose(value, np.einsum(formula, a, b), atol=1e-12)
    assert left == 0


def test_inside_loops_and_branches():
    @jax.jit
    def turn(matrix, y):
        return lax.cond(y[0] > 0, lambda: matrix @ y, lambda: y @ matrix)

    matrix, y = np.array([[0.5, -1], [2, 0.25]]), np.ones(2)
    value, left = rewritten(lambda matrix, y: lax.fori_loop(0, 2, lambda _, y: turn(matrix, y), y), matrix, y)
    assert (value.tolist(), left) == ((matrix @ y @ matrix).tolist(), 0)


@pytest.mark.parametrize("matrix", [np.ones((30, 30)), np.ones((3, 3), np.int8)], ids=["large", "integer"])
def test_other_products_stay(matrix):
    assert rewritten(jnp.matmul, matrix, matrix[0])[1] == 1


def test_without_jit():
    traced, captured = trace(lambda x: x @ x, np.ones(2))
    with jax.disable_jit():
        assert traced.summing()(captured, np.array([3.0, 4.0])) == [25]


def test_least_squares_with_a_gradient():
    matrix, aim = np.random.default_rng(0).normal(size=(6, 3)), np.arange(6.0) / 6
    problem = js.Problem(lambda x: (matrix @ x - aim) @ (matrix @ x - aim), [(-5, 5)] * 3)
    best = js.minimize(problem, js.Polish(js.DE()), max_evals=1000).best
    np.testing.assert_allclose(best.x, np.linalg.lstsq(matrix, aim)[0], atol=1e-6)
