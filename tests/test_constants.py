"""A function's numbers are inputs of the compiled program."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxopt_swarm as js
from jaxopt_swarm.engine.contract import compilations
from jaxopt_swarm.engine.job import prepare

TIMES, BOX = np.linspace(0, 1, 6), [(-2, 2)] * 4


def ring(x, a):
    def step(state, _):
        return jnp.stack([state[i] + a * state[i - 1] * jnp.sin(state[i - 2] + a * i) for i in range(12)]), None

    return lax.scan(step, jnp.tile(x, 3) / 9, length=3)[0].sum()


def scanned(x, a):
    def step(carry, row):
        return (carry[0] * a + row * x[0], carry[1] + 1), (carry[0] / (1 + a), x * a)

    (last, count), (path, copies) = lax.scan(step, (a, 0), TIMES, reverse=True)
    return last * count + path @ TIMES + copies.sum()


FUNCTIONS = {
    "weights": lambda x, a: a * x[0] ** 2 + (1 - a) * (x[1] - 1) ** 2 + (x[2] - a) ** 2.0,
    "angle": lambda x, a: x[0] * jnp.cos(a) + x[1] * np.sin(a),
    "choices": lambda x, a: jnp.where(x[0] > a, x[1], int(9 * a) + 1) + jnp.clip(x, 0, int(9 * a) + 2).sum(),
    "arrays": lambda x, a: jnp.linalg.solve(jnp.outer(x, x) + (1 + a) * jnp.eye(4), jnp.linspace(3, 4 + a, 4)).sum(),
    "exponent": lambda x, a: jnp.sum(abs(x) ** (a + 0.01)),
    "complex": lambda x, a: abs(1 / (x[0] + (1 + a) * 2j * x[1])),
    "rolled": lambda x, a: sum((x[i % 4] * np.sin(a + i + 1) - a - i) ** 2 for i in range(40)),
    "jit": lambda x, a: jax.jit(lambda x: a * jnp.sum(x**2) + (a + TIMES[:4]) @ x)(x),
    "checkpoint": lambda x, a: jax.checkpoint(lambda x: jnp.sin(a * x).sum())(x),
    "cond": lambda x, a: lax.cond(x[0] > a + 0.1, lambda: x[1] * a, lambda: x[2] - a),
    "while": lambda x, a: lax.while_loop(lambda y: y < x[2] + a + 9, lambda y: y + a + x[0] ** 2 + 1, x[1]),
    "batched_while": lambda x, a: jax.vmap(lambda y: lax.while_loop(lambda y: y < 3, jnp.exp, y))(x - a).sum(),
    "scan": lambda x, a: scanned(x, a + 0.3),
    "rolled_scan": lambda x, a: ring(x, a + 0.013),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_that_differ_in_a_number_are_one_function_and_keep_their_values(name):
    function, points, seen = FUNCTIONS[name], np.random.default_rng(0).uniform(-2, 2, (3, 4)), set()
    for a, x in zip((0.0, 1.0, 0.37), points, strict=True):
        model = prepare(js.Problem(lambda x, a=a: function(x, a), BOX))[0].model
        seen.add(model.function)
        assert model.values(x).f == pytest.approx(float(function(jnp.asarray(x), a)), rel=1e-13)
    assert len(seen) == 1


def test_a_new_number_compiles_nothing_and_a_result_does_not_depend_on_earlier_ones():
    def solve(load):
        problem = js.Problem(lambda x: x[0] + 4 * x[1], [(0.1, 10)] * 2, lambda x: load - x[0] * x[1])
        return js.minimize(problem, "de", max_evals=8000).best

    first = solve(3.0)
    with compilations() as compiled:
        for load in (1, 4, 7.5):
            assert solve(load).fun == pytest.approx(4 * load**0.5, rel=1e-6)
        assert np.array_equal(solve(3.0).x, first.x)
    assert not compiled


def test_an_expression_in_both_the_objective_and_a_constraint_is_still_computed_once():
    def costly(x):
        return jnp.arctan(0.3 * x[0] + 0.7 * x[1])

    model = prepare(js.Problem(costly, BOX, lambda x: costly(x) - 0.3))[0].model
    text = jax.jit(type(model).values).lower(model, np.ones(4)).compile({"xla_disable_hlo_passes": "fusion"}).as_text()
    assert text.count(" atan2(") + text.count(" atan(") == 1


def test_an_array_that_a_jitted_function_captures_is_copied():
    def model_of(weights):
        return prepare(js.Problem(jax.jit(lambda x: weights @ x), BOX))[0].model

    model_of(weights := np.arange(4.0) + 0.125)
    weights[:] = 0
    assert model_of(np.arange(4.0) + 0.125).values(np.ones(4)).f == 6.5


@pytest.mark.parametrize("under_jit", [False, True])
def test_a_division_is_exact(under_jit):
    """By a reciprocal, 7 / 10 would exceed 0.7, and 49 / 49 fall short of 1."""
    problem = js.Problem(
        lambda x, size: x[1] + x[2] - x[0],
        [js.Integer(0, 20), js.Integer(40, 60), js.Integer(40, 60)],
        lambda x, size: [x[0] / 10 - 0.7, 1 - jnp.floor(x[1] / 49), 1 - jnp.floor(x[2] / size)],
        args=49.0,
    )
    if under_jit:
        x = jax.jit(lambda key: js.run(problem, js.DE(), key, max_evals=5000).x)(jax.random.key(0))
    else:
        x = js.minimize(problem, "de", max_evals=5000).best.x
    assert x.tolist() == [7, 49, 49]
