"""On a CPU the small matrix products of an objective become sums, and its short sums fill whole vectors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxopt_swarm as js
from jaxopt_swarm.core.sums import with_sums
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


@pytest.mark.parametrize("size", [8, 9, 15, 17, 24, 30, 31, 33])
def test_a_short_sum_takes_each_term_once(size):
    def totals(x):
        return jnp.stack([x.sum(), x.prod(), jnp.cos(x).sum(), jnp.outer(x, x[:2]).sum(0)[0]])

    x = np.random.default_rng(size).uniform(0.5, 1.5, size)
    traced, captured = trace(totals, x)
    summing = jax.jit(jax.vmap(lambda x: traced.summing()(captured, x)[0]))
    spoilt = np.where(np.eye(size), np.inf, x)  # also where the last two vectors overlap
    values = summing(np.vstack([x, spoilt]))
    np.testing.assert_allclose(values[0], [x.sum(), x.prod(), np.cos(x).sum(), x.sum() * x[0]], rtol=1e-14)
    assert (values[1:, :2] == np.inf).all() and np.isnan(values[1:, 2]).all()


def test_a_short_sum_is_folded_and_keeps_its_gradient():
    x = np.linspace(0.5, 1.5, 30)
    traced, captured = trace(lambda x: (x**2).sum() + x.prod(), x)
    folded = jax.jit(lambda x: traced.summing()(captured, x)[0])
    reductions = [line for line in folded.lower(x).as_text().splitlines() if "hlo.reduce" in line]
    assert len(reductions) == 2 and all("(tensor<8xf64>" in line for line in reductions)
    np.testing.assert_allclose(jax.jit(jax.grad(folded))(x), 2 * x + x.prod() / x, rtol=1e-14)


def test_a_function_with_nothing_to_rewrite_stays_the_same_object():
    jaxpr = jax.make_jaxpr(lambda x: lax.cond(x[0] > 0, jnp.sum, lambda x: jnp.where(x > 1, x, 0).sum(), x))(np.ones(5))
    assert with_sums(jaxpr) is jaxpr


def test_without_jit():
    traced, captured = trace(lambda x: x @ x, np.ones(2))
    with jax.disable_jit():
        assert traced.summing()(captured, np.array([3.0, 4.0])) == [25]


def test_least_squares_with_a_gradient():
    matrix, aim = np.random.default_rng(0).normal(size=(6, 3)), np.arange(6.0) / 6
    problem = js.Problem(lambda x: (matrix @ x - aim) @ (matrix @ x - aim), [(-5, 5)] * 3)
    best = js.minimize(problem, js.Polish(js.DE()), max_evals=1000).best
    np.testing.assert_allclose(best.x, np.linalg.lstsq(matrix, aim)[0], atol=1e-6)
