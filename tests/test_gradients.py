"""Derivatives of the optimum against closed forms and re-solved problems; derivatives of the steps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tiers import slow

import jaxopt_swarm as js

KEY = jax.random.key(0)


def solve(problem, algorithm="de", **options):
    return js.run(problem, algorithm, KEY, **{"max_evals": 20_000} | options)


def corner(theta):
    """Nearest point to (3, 3, 3) with x0 + 2 x1 <= a and x2 <= b."""
    a, b = theta
    problem = js.Problem(
        lambda x, a: jnp.sum((x - 3) ** 2), [(-5, 5), (-5, 5), (-5, b)], lambda x, a: x[0] + 2 * x[1] - a, args=a
    )
    result = solve(problem)
    return jnp.append(result.x, result.fun)


@pytest.mark.parametrize("derivative", [jax.jacfwd, jax.jacrev])
def test_active_constraint_and_bound(derivative):
    thetas = jnp.array([[4.0, 1.0], [12.0, 4.0]])  # both bind; neither does
    expected = [[[0.2, 0], [0.4, 0], [0, 1], [-2, -4]], np.zeros((4, 2))]
    np.testing.assert_allclose(jax.jit(jax.vmap(derivative(corner)))(thetas), expected, atol=1e-8)


@pytest.mark.slow
def test_equality_maximising_captured_values_and_second_derivatives():
    def area(perimeter):
        problem = js.Problem(
            lambda x: x[0] * x[1], [(0, 9)] * 2, equality=lambda x: 2 * x.sum() - perimeter, maximize=True
        )
        return solve(problem, "auto", max_evals=500).fun

    both = jax.jit(lambda perimeter: jax.jvp(jax.grad(area), (perimeter,), (1.0,)))
    np.testing.assert_allclose(both(12.0), [12 / 8, 1 / 8], rtol=0, atol=1e-8)


def test_a_logarithmic_variable_far_below_its_upper_bound():
    def least(a):
        return solve(js.Problem(lambda x: x[0], [js.Log(1e-9, 1e3)], lambda x: a**2 / x[0] - 1)).x[0]

    assert jax.grad(least)(1e-3) == pytest.approx(2e-3, rel=1e-8)


def test_the_tolerance_of_equalities_has_no_derivative():
    def optimum(tolerance):
        return solve(js.Problem(lambda x: x[0], [(0, 2)], equality=lambda x: x[0] - 1, equality_tol=tolerance)).fun

    with pytest.raises(ValueError, match="equality_tol"):
        jax.eval_shape(jax.grad(optimum), 1e-6)


def test_many_bounds_bind_in_a_projection_onto_the_simplex():
    aim = np.random.default_rng(0).normal(size=120) / 20
    shift = max((np.cumsum(np.sort(aim)[::-1]) - 1) / np.arange(1, 121))
    answer, inside = np.maximum(aim - shift, 0), aim > shift

    def nearest(aim):
        problem = js.Problem(lambda x: jnp.sum((x - aim) ** 2), [(0, 1)] * 120, equality=lambda x: x.sum() - 1)
        return solve(problem, x0=answer, max_evals=50).x

    assert 20 < inside.sum() < 100
    expected = np.diag(inside) - np.outer(inside, inside) / inside.sum()
    np.testing.assert_allclose(jax.jacrev(nearest)(aim), expected, atol=1e-10)


def test_constraints_that_almost_bind_are_told_from_those_that_do():
    def vertex(limits):
        def inequality(x):
            return [x[0] + x[1] - limits[0], 2 * (x[0] + x[1] - limits[1])]

        return solve(js.Problem(lambda x: -x[0] - 2 * x[1], [(0, 1)] * 2, inequality)).x

    limits = np.array([[1.5, 1.50005], [1.50005, 1.5], [1.99995, 3], [2.00005, 3]])
    first, second = [[1, 0], [0, 0]], [[0, 1], [0, 0]]
    found = jax.jit(jax.vmap(jax.jacfwd(vertex)))(limits)
    np.testing.assert_allclose(found, [first, second, first, np.zeros((2, 2))], atol=1e-10)


def test_a_fixed_variable_follows_its_bounds_whatever_presses_on_it():
    def design(thickness):
        bounds = [(0, 10), (thickness, thickness), (1, 1)]  # nothing presses on the last
        return solve(js.Problem(lambda x: x[0] + x[1], bounds, lambda x: 1 + 1e4 * (x[1] - 5e-4) ** 2 - x[0])).x

    np.testing.assert_allclose(jax.jacrev(design)(1e-4), [-8, 1, 0], atol=1e-9)


@pytest.mark.slow
def test_against_finite_differences_of_a_design_with_an_integer():
    reducer = js.problems.get("speed_reducer")

    def optimum(slack):
        problem = js.Problem(
            lambda x, s: reducer.objective(x),
            reducer.bounds,
            lambda x, s: jnp.stack(reducer.inequality(x)) - s,
            args=slack,
        )
        result = solve(problem, max_evals=60_000)
        return jnp.append(result.x, result.fun)

    with_slope = jax.jit(lambda slack: jax.jvp(optimum, (slack,), (1.0,)))
    (above, _), (below, _), (_, slope) = (with_slope(2e-3 + step) for step in (1e-4, -1e-4, 0.0))
    np.testing.assert_allclose(slope, (above - below) / 2e-4, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("objective", "inequality", "budget"),
    [
        (lambda x, a: jnp.sum((x - a) ** 2), None, 100),
        (lambda x, a: jnp.sum((x - a) ** 2), lambda x, a: 9 * a - x[0], 20_000),
        (lambda x, a: (x[0] - a) ** 2, None, 20_000),
        (lambda x, a: jnp.sum((x - 1) ** 2), lambda x, a: x[0] - a, 20_000),
        (lambda x, a: jnp.sum(x**2), lambda x, a: [a - x[0], 2 - a - x[0]], 20_000),
        (lambda x, a: jnp.sum(abs(x - a) + 0.1 * x**2), None, 20_000),
    ],
    ids=["unconverged", "infeasible", "not unique", "weakly active", "dependent normals", "kink"],
)
def test_no_plausible_wrong_number(objective, inequality, budget):
    def x0(a):
        return solve(js.Problem(objective, [(-5, 5)] * 2, inequality, args=a), max_evals=budget).x[0]

    assert np.isnan(jax.grad(x0)(1.0))


def test_a_refused_run_spoils_only_what_depends_on_it():
    def optima(a):
        def with_curvature(weight):  # without curvature in x1, the minimum is not isolated
            problem = js.Problem(lambda x: (x[0] - a) ** 2 + weight * (x[1] ** 2 - 1) + a**3, [(-5, 5)] * 2)
            return solve(problem)

        runs = jax.vmap(with_curvature)(jnp.array([1.0, 0.0]))
        cancelling = runs.x[1, 0] - runs.x[1, 1]
        return jnp.stack([runs.fun.min(), runs.x[0, 0], runs.fun.sum(), cancelling, runs.history.fun[0, 0]])

    slopes, curvatures = jax.jit(lambda a: jax.jvp(jax.jacrev(optima), (a,), (1.0,)))(2.0)
    np.testing.assert_allclose(slopes, [12, 1, np.nan, np.nan, np.nan], atol=1e-8)
    np.testing.assert_allclose(curvatures, [12, 0, np.nan, np.nan, np.nan], atol=1e-8)


def test_settings_have_a_derivative_only_when_unrolled():
    problem = js.problems.get("f1", dim=4, shift=0.1)

    def outcome(inertia, gradient="unroll"):
        return js.run(problem, js.PSO(inertia=inertia), KEY, max_iters=8, gradient=gradient).fun

    with pytest.raises(ValueError, match="unroll"):
        jax.grad(outcome)(0.7, "implicit")
    with pytest.raises(ValueError, match="unroll"):
        jax.grad(lambda w: js.advance(js.init(problem, js.PSO(inertia=w), KEY), 8).result().fun)(0.7)
    both = jax.jit(jax.value_and_grad(outcome))
    expected = float(both(0.7 + 1e-7)[0] - both(0.7 - 1e-7)[0]) / 2e-7
    assert expected != 0
    assert both(0.7)[1] == pytest.approx(expected, rel=1e-5)

    def stepped(inertia):
        return (
            js.advance(js.init(problem, js.PSO(inertia=inertia), KEY, max_iters=8, gradient="unroll"), 8).result().fun
        )

    assert jax.jit(jax.jacfwd(stepped))(0.7) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("gradient", ["implicit", "unroll"])
def test_data_with_no_finite_slope_spoil_no_other_derivative(gradient):
    times = np.linspace(0, 1, 5)  # the slope of sqrt(t) is infinite at 0, and an exponent's is NaN for x < 0

    def outcome(a, powers):
        problem = js.Problem(
            lambda x, args: jnp.sum((x - args[0]) ** 2 + x ** args[1] * jnp.sqrt(times).mean()),
            [(-3, -0.1)],
            lambda x, args: x - np.inf,
            args=(a, powers),
        )
        return js.run(problem, js.DE(10), KEY, max_iters=200 if gradient == "implicit" else 5, gradient=gradient)

    both = jax.jit(lambda a, powers: jax.jvp(lambda a: outcome(a, powers), (a,), (1.0,)))
    result, slope = both(-1.0, np.full(1, 4.0))
    assert slope.fun == pytest.approx(-2 * (float(result.x[0]) + 1), rel=1e-6)  # x is stationary, or ignores a


def unrolled(problem, algorithm, key=KEY, **options):
    return js.run(problem, algorithm, key, max_iters=4, history=0, gradient="unroll", **options)


def test_an_infinite_slope_at_a_bound_hides_no_other_slope():
    def outcome(high):
        result = unrolled(js.Problem(lambda x: 9 * jnp.sqrt(x[0]) + (x[1] - 1) ** 2, [(0, 4), (-3, high)]), js.PSO(8))
        return result.fun, result.x

    both = jax.jit(jax.value_and_grad(outcome, has_aux=True))
    (_, x), slope = both(2.0)
    assert x[0] == 0
    assert slope == pytest.approx(float(both(2 + 1e-7)[0][0] - both(2 - 1e-7)[0][0]) / 2e-7, rel=1e-5)
    assert abs(slope) > 1e-3


def test_a_slope_of_nan_spoils_the_steps_derivative_only_if_the_result_depends_on_it():
    def outcome(a, outside):
        def objective(x):  # in reverse mode its slope is NaN where x < a
            return jnp.where(x[0] > a, jnp.sqrt(x[0] - a), outside) + (x[0] - 3 * a) ** 2 / 99

        result = unrolled(js.Problem(objective, [(-4, 4)]), js.DE(8))
        return result.fun, result.x[0]

    slope_at = jax.jit(jax.grad(outcome, has_aux=True))
    for outside in (99.0, np.nan):
        slope, x = slope_at(0.5, outside)
        assert slope == pytest.approx(float(-0.5 / np.sqrt(x - 0.5) - 6 * (x - 1.5) / 99), rel=1e-10)
    slope, x = slope_at(0.5, -1.0)
    assert x < 0.5
    assert np.isnan(slope)


@pytest.mark.parametrize("name", ["penalised", *slow(*js.algorithms.ALGORITHMS)])
def test_the_steps_derivatives_by_data_a_bound_and_settings_where_values_are_not_finite(name):
    """A penalty's square and Auto's weights both multiply by the violation, and SHADE steers by its gains."""
    algorithm, ranking = (js.SHADE(8), js.Penalty(3.0, 2)) if name == "penalised" else (js.algorithms.get(name), None)

    def outcome(theta):
        a, high, factor = theta
        problem = js.Problem(
            lambda x: jnp.sum((x - a) ** 2) + 9 * jnp.sqrt(x[0]) + jnp.log(x[1] + 1 + a) ** 2,
            [(0, 4), (-3, high), js.Integer(-2, 3), js.Log(0.1, 9)],
            lambda x: [jnp.sqrt(x[3] - a / 3) - 2, x[1] - a, jnp.where(x[1] < -2.5, np.inf, -1)],
        )
        result = unrolled(problem, jax.tree.map(lambda number: factor * number, algorithm), constraints=ranking)
        return result.fun + result.x.sum() + result.g.sum()

    both, theta = jax.jit(jax.value_and_grad(outcome)), np.array([0.9, 3.3, 0.97])
    expected = [(both(theta + step)[0] - both(theta - step)[0]) / 2e-7 for step in 1e-7 * np.eye(3)]
    np.testing.assert_allclose(both(theta)[1], expected, 1e-4, 1e-6)


def test_the_steps_derivative_copies_no_data_for_each_point():
    data = np.ones((1000, 100))

    def outcome(a, data):
        return unrolled(js.Problem(lambda x: jnp.sum(jnp.tanh(data @ (x - a))), [(0, 1)] * 100), js.PSO(20)).fun

    assert "20x1000x100x" not in jax.jit(jax.grad(outcome)).lower(1.0, data).as_text()


def test_the_steps_are_differentiated_through_a_function_that_has_only_a_reverse_rule():
    square = jax.custom_vjp(lambda d: d * d)
    square.defvjp(lambda d: (d * d, d), lambda d, cotangent: (2 * d * cotangent,))

    def outcome(a):
        problem = js.Problem(lambda x: square(x[0] - a) + jnp.sqrt(x[0] + a), [(-3, 3)])
        runs = jax.vmap(lambda key: unrolled(problem, js.DE(8), key))(jax.random.split(KEY, 2))
        return runs.fun.sum(), runs.x

    slope, x = jax.jit(jax.grad(outcome, has_aux=True))(1.0)
    assert slope == pytest.approx(float(np.sum(2 * (1 - x) + 0.5 / np.sqrt(x + 1))), rel=1e-12)


def test_implicit_memory_does_not_grow_with_steps():
    def scratch_bytes(steps):
        def optimum(a):
            return js.run(
                js.Problem(lambda x, a: jnp.sum((x - a) ** 2) + a, [(-5, 5)], args=a), "pso", KEY, max_iters=steps
            ).fun

        return jax.jit(jax.grad(optimum)).lower(1.0).compile().memory_analysis().temp_size_in_bytes

    assert scratch_bytes(10**6) <= 1.1 * scratch_bytes(100)
