"""Functions with Python loops, rolled up, against the same Python code on NumPy."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.ode import odeint

import jaxopt_swarm as js
from jaxopt_swarm.core.rolling import rolled

N = 24
ROWS, DATA, (X, DIRECTION) = map(np.random.default_rng(0).standard_normal, [(N, N), 20_000, (2, N)])


def rosenbrock(x, xp):
    return sum(100 * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2 for i in range(len(x) - 1))


def running_totals(x, xp):
    plus, times, behind = 3.0, 1.0, 0.0
    for i, v in enumerate(x):
        plus -= xp.cos(v) / (i + 1)
        plus += i * v
        times *= 1 + v / 3
        behind = xp.exp(v) + behind
    return plus, times, behind


def balanced_product(x, xp):
    product = 1.0
    for v in x:
        product = product * xp.exp(40 + v) * (1e-17 / (1 + v**2))  # either kind of factor alone leaves the floats
    return product


def distances(x, xp):
    points = x.reshape(-1, 2)
    return xp.array([xp.linalg.norm(a - b) - 0.1 for a, b in itertools.combinations(points, 2)])


def interleaved(x, xp):
    return xp.hstack([g for i in reversed(range(N)) for g in (x[i] * x[i - 1] - i, 2.0, xp.where(x[i] > 0, x[i], 0.5))])


def nested_sums(x, xp):
    return xp.stack([sum(ROWS[i, j] * x[j] for j in range(N)) ** 2 - x[i] for i in range(N)])


def growing_sums(x, xp):
    return sum(sum(v - 0.1 for v in x[: i + 1]) ** 2 for i in range(N))


def partial_totals(x, xp):
    totals = list(itertools.accumulate(xp.sin(xp.exp(v) * 3 - v) ** 3 * 2 + 1 for v in xp.tile(x, 2)))
    return sum(total**2 for total in totals), totals[N // 2]


def captured_rows(x, xp):
    return sum((row @ x - 1) ** 2 + abs(x[i]) for i, row in enumerate(ROWS)) + (x[0] * DATA).mean(), x[:0]


def entry_by_entry(x, xp):
    table = xp.zeros((N, 4))
    for i, j in itertools.product(range(N), range(3)):
        if xp is np:
            table[i, j - 1] = x[i] * x[j] + j
        else:
            table = table.at[i, j - 1].set(x[i] * x[j] + j).at[N + i, j].set(9.0)  # the second is dropped
    return table @ xp.arange(4.0)


def own_derivatives(x, xp):
    return sum(xp.logaddexp(v, 0.3) * v + v**3 - 2 * v for v in x)


def integers(x, xp):
    counts = [xp.floor(5 * v).astype(np.int32) for v in x]
    return sum(count % 3 for count in counts), xp.stack([count > 0 for count in counts])


def controller(x, xp):
    angle, speed, integral, cost, path = 0.0, 0.0, 0.0, 0.0, []
    for step in range(70):
        integral += 0.05 * (1 - angle)
        speed += 0.05 * (xp.clip(x[0] * (1 - angle) + x[1] * integral, -1, 1) - xp.sin(angle))
        angle += 0.05 * speed
        cost += step * abs(1 - angle)
        path.append(angle)
    return cost, xp.stack([angle - 1.2 for angle in path]), path[30], speed


def delayed(x, xp):
    levels = list(x[:3])
    for step in range(N):
        levels.append(0.5 * levels[-1] - xp.tanh(levels[-3]) * levels[min(step, 3)] + x[step])
    return xp.stack(levels)


def vector_state(x, xp):
    state = xp.array([1.0, 0.0, x[2]])
    for _ in range(40):
        state = state + 0.1 * xp.array([state[1], -x[0] * xp.sin(state[0]), 0.5]) * state[::-1]
    return state


def heat(x, xp):
    """A state too large to batch, read whole and by the entry, with a large array of data for each round."""
    u, hottest, kept = xp.tile(x, 4), 0.0, []
    for source in DATA[: 4 * N * 20].reshape(20, -1):
        u = u + 0.2 * (xp.roll(u, 1) - 2 * u + xp.roll(u, -1)) + source * u[7]
        hottest = xp.maximum(hottest, u[50])
        kept.append(u)
    return u, hottest, kept[9]


def scenarios(x, xp):
    """Independent rounds that are too large to batch."""
    return sum(xp.sum(xp.exp(shift * xp.tile(x, 3)) - shift) ** 2 for shift in np.linspace(0, 1, 40))


def loop_in_a_loop(x, xp):
    u = list(x[:12])
    for _ in range(20):
        u = [u[0], *(b + 0.2 * xp.tanh(a - 2 * b + c) for a, b, c in zip(u, u[1:], u[2:], strict=False)), x[12]]
    return xp.stack(u)


def two_phases(x, xp):
    a, b = x[0], x[1]
    for step in range(60):
        a, b = (xp.cos(a) + b * 0.3, xp.cos(b) + a * 0.3) if step < 35 else (xp.cos(b) + b * 0.3, xp.cos(a) + a * 0.3)
    return a, b


LOOPS = [
    rosenbrock, running_totals, balanced_product, distances, interleaved, nested_sums, growing_sums, partial_totals,
    captured_rows, entry_by_entry, own_derivatives, integers, controller, delayed, vector_state, heat, loop_in_a_loop,
    two_phases, scenarios,
]  # fmt: skip


def both(function, x):
    """The function's jaxpr with what it captures as inputs, that jaxpr rolled, and the inputs."""
    closed = jax.make_jaxpr(function)(x)
    written = closed.replace(constvars=[], invars=[*closed.constvars, *closed.invars])
    return written, rolled(written), closed.consts


def evaluated(jaxpr, *inputs):
    return jax.jit(lambda *inputs: jax.core.eval_jaxpr(jaxpr, jaxpr.consts, *inputs))(*inputs)


@pytest.mark.parametrize("loop", LOOPS)
def test_values_are_those_of_the_loop(loop):
    x = X
    written, short, captured = both(lambda x: loop(x, jnp), x)
    assert len(short.eqns) < len(written.eqns) * 0.8
    for found, expected in zip(evaluated(short, *captured, x), jax.tree.leaves(loop(x, np)), strict=True):
        assert (found.shape, found.dtype.kind) == (np.shape(expected), expected.dtype.kind)
        np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-14)


def random_loop(seed):
    """Loops of random bodies. Each reads x and the results of earlier loops at strided, repeated or random places."""

    def function(x, xp):
        rng, lists = np.random.default_rng(seed), [list(x)]
        operations = np.add, np.subtract, np.multiply, np.maximum, np.hypot
        for _ in range(5):
            rounds = rng.choice([3, 9, 40])
            column = [xp.asarray(c) for c in rng.normal(size=rounds).round(1)]
            for operation in rng.choice(operations, 3):
                pool = lists[rng.integers(len(lists))] + lists[rng.integers(len(lists))] * rng.integers(2)
                places = [np.arange(rounds) * rng.integers(-1, 3), rng.integers(99, size=rounds)][rng.integers(2)]
                apply = getattr(xp, operation.__name__)
                column = [xp.tanh(apply(c, pool[i % len(pool)])) for c, i in zip(column, places, strict=True)]
            lists.append(column + [sum(column), math.prod(column[:12])])
        return xp.stack([entry for column in lists for entry in column])

    return function


def random_recurrence(seed):
    """A state with random wiring, lags and inputs, which changes now and then. Random parts of its path are wanted."""

    def function(x, xp):
        rng = np.random.default_rng(seed)
        width, rounds = rng.choice([1, 2, 3]), rng.integers(60, 90)
        path = [[x[i] * (k + 1) for i in range(width)] for k in range(4)]
        for step in range(rounds):
            if step == 0 or rng.random() < 0.02:
                lags, members = rng.integers(1, 5, (2, width)), rng.integers(width, size=(2, width))
                inputs = [x, rng.normal(size=N), [x[5]] * N, [path[-1][0]] * N][rng.integers(4)]
            a, b = ([path[-lag][i] for lag, i in zip(*wires, strict=True)] for wires in zip(lags, members, strict=True))
            path.append([xp.sin(p * 0.7 + inputs[step % N]) - 0.3 * q for p, q in zip(a, b, strict=True)])
        some = [path[k][rng.integers(width)] for k in rng.integers(rounds, size=rng.choice([0, 1, 30]))]
        return xp.stack([*path[-1], *some])

    return function


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", [random_loop, random_recurrence])
def test_random_loops(make, seed):
    x, function = X, make(seed)
    written, short, captured = both(lambda x: function(x, jnp), x)
    assert short is not written
    np.testing.assert_allclose(evaluated(short, *captured, x)[0], function(x, np), rtol=1e-11, atol=1e-13)


def logistic_map(x, xp):
    level, total = 0.3, 0.0
    for rate in x:
        level = rate * level * (1 - level)
        total += level**2
    return total


@pytest.mark.parametrize("loop", [rosenbrock, logistic_map])
def test_the_program_does_not_grow_with_the_rounds(loop):
    def length(n, wrap):
        return len(both(wrap(lambda x: loop(x, jnp)), np.zeros(n))[1].eqns)

    assert length(80, jax.jit) == length(200, jax.jit) == length(200, lambda same: same) < 30


@pytest.mark.parametrize("loop", [distances, own_derivatives, controller])
def test_derivatives_are_those_of_the_loop(loop):
    def total(values):
        return sum(part.sum() for part in jax.tree.leaves(values))

    x, direction = X, DIRECTION
    short = both(lambda x: loop(x, jnp), x)[1]
    slope = jax.jit(jax.grad(lambda x: total(evaluated(short, x))))(x) @ direction
    above, below = (total(loop(x + step * direction, np)) for step in (1e-6, -1e-6))
    assert slope == pytest.approx((above - below) / 2e-6, rel=1e-6)


def test_rules_and_branches_are_compared_by_what_they_do():
    def steeper(factor):
        same = jax.custom_jvp(lambda v: v)
        same.defjvp(lambda v, change: (v[0], factor * change[0]))
        return same

    def function(x):
        return sum(
            jax.lax.cond(v > 0, lambda v, i=i: v * (i % 2), jnp.negative, steeper(i % 3)(v)) for i, v in enumerate(x)
        )

    x, i = np.tile(X, 3), np.arange(3 * N)
    written, short, _ = both(function, x)
    assert len(short.eqns) < len(written.eqns) / 2
    np.testing.assert_allclose(jax.grad(lambda x: evaluated(short, x)[0])(x), i % 3 * np.where(x > 0, i % 2, -1))


def rod(u, rates, xp=jnp):
    inner = (b + 0.1 * rates[i % 5] * (a - 2 * b + c) for i, (a, b, c) in enumerate(zip(u, u[1:], u[2:], strict=False)))
    return xp.stack([u[0], *inner, u[-1]])


def thrice(step, x):
    return step(step(step(x, x[:5]), x[:5]), x[:5])


BODIES = {
    "scan": lambda x: lax.scan(lambda u, _: (rod(u, x[:5]), None), x, length=3)[0],
    "while": lambda x: lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, rod(c[1], x[:5])), (0, x))[1],
    "cond": lambda x: lax.cond(x[0] < 9, lambda: thrice(rod, x), lambda: -x),
    "checkpoint": lambda x: thrice(jax.checkpoint(rod), x),
    "jit with its own data": lambda x: thrice(jax.jit(lambda u, rates: rod(u, rates) * np.ones(N)), x),
}


@pytest.mark.parametrize("body", BODIES)
def test_a_loop_inside_the_users_own_control_flow(body):
    def on_numpy(x):
        return thrice(lambda u, rates: rod(u, rates, np), x)

    written, short, captured = both(BODIES[body], X)
    assert 2 * str(short).count(" = ") < str(written).count(" = ")
    value, slope = jax.jvp(lambda x: evaluated(short, *captured, x)[0], (X,), (DIRECTION,))
    np.testing.assert_allclose(value, on_numpy(X), rtol=1e-12)
    np.testing.assert_allclose(slope, on_numpy(X + 1e-20j * DIRECTION).imag * 1e20, rtol=1e-10)


def test_a_long_function_with_a_rule_that_takes_a_function():
    def decay(x):
        return odeint(lambda y, _: -x[0] * y, x[1], jnp.arange(2.0))[1] + rosenbrock(x, jnp)

    _, short, captured = both(decay, X)
    assert evaluated(short, *captured, X)[0] - rosenbrock(X, np) == pytest.approx(X[1] * np.exp(-X[0]), rel=1e-6)


def test_short_loops_effects_and_large_data_stay_as_written():
    def layers(x):
        for weights in np.ones((40, 70, 70)):
            x = jnp.tanh(weights @ x) + 0.1 * x
        return x

    def printing(x):
        jax.debug.print("{}", x[0])
        return rosenbrock(x, jnp)

    for function, n in ((lambda x: rosenbrock(x, jnp), 6), (printing, 50), (layers, 70)):
        written, short, _ = both(function, np.zeros(n))
        assert short is written


@pytest.mark.slow
def test_a_design_written_in_loops_reaches_its_closed_form():
    """The lightest stepped beam under one limit of deflection: x is in proportion to the fourth root of the loads."""
    loads = np.arange(1.0, 31)
    problem = js.Problem(
        lambda x: sum(x),
        [(0.1, 20)] * 30,
        lambda x: [sum(load / v**3 for load, v in zip(loads, x, strict=True)) - 1] + [v - 15 for v in x],
    )
    best, total = js.minimize(problem, js.Polish(js.DE(10), share=0.9), max_evals=5000).best, (loads**0.25).sum()
    np.testing.assert_allclose(best.x, loads**0.25 * total ** (1 / 3), rtol=1e-5)
    assert (best.active, best.multipliers[0]) == (["g[0]"], pytest.approx(total ** (4 / 3) / 3, rel=1e-5))


def test_a_long_function_with_a_token_stays_as_it_is():
    def chained(x):
        _, y = lax.optimization_barrier((lax.create_token(), x))
        return sum(jnp.sin(y[i % 3] * i) for i in range(50))

    best = js.minimize(js.Problem(chained, [(-1, 1)] * 3), js.DE(4), max_evals=4).best
    assert best.fun == pytest.approx(sum(np.sin(best.x[i % 3] * i) for i in range(50)))
