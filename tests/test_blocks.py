"""A costly function takes a population in blocks, which must change no value."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_swarm as js
from jaxopt_swarm.core.random import seed_words
from jaxopt_swarm.engine import program, slices
from jaxopt_swarm.engine.job import prepare

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="a GPU takes these batches at once")
FLOAT = np.dtype("float64")


def misfit(x, data, xp=jnp):
    return xp.mean(xp.tanh(data @ x.reshape(2, 3)) ** 2)


def fit(rows, **options):
    data = np.random.default_rng(0).normal(size=(rows, 2))
    return js.Problem(misfit, [(-1, 1)] * 6, args=data, **options)


@pytest.mark.parametrize(("rows", "padded"), [(3000, True), (30_000, True), (30_000, False)])
def test_the_wanted_points_get_their_own_values(rows, padded):
    problem, generator = fit(rows, inequality=lambda x, _: x[:2]), np.random.default_rng(1)
    model, x = problem.model(FLOAT)[0], generator.uniform(-1, 1, (53, 6))
    batch = jax.jit(lambda wanted: model.batch(x, wanted, None, False, padded)[0])
    expected = np.array([misfit(point, problem.args, np) for point in x])
    for share in (0, 0.1, 0.6, 1) if padded else (1,):
        f, g, _ = batch(wanted := generator.random(53) < share)
        np.testing.assert_allclose(f, np.where(wanted, expected, np.nan), rtol=1e-12)
        np.testing.assert_array_equal(g, np.where(wanted[:, None], x[:, :2], np.nan))


def test_each_point_keeps_its_own_noise():
    problem = js.Problem(lambda x, key: jax.random.normal(key, (30_000,)).mean(), [(0, 1)], noisy=True)
    model, key = problem.model(FLOAT)[0], js.run_key(0)
    values = jax.jit(lambda: model.batch(jnp.zeros((40, 1)), jnp.arange(40) > 2, key, False, True)[0].f)()
    expected = jax.vmap(lambda key: problem.objective(0, key))(jax.random.split(key, 40))
    np.testing.assert_allclose(values, expected.at[:3].set(np.nan), atol=1e-15)


def plan(problem, population):
    job = prepare(problem, js.DE(population))[0].for_device()
    return program.plan(slices.Inputs(job, *np.int32([1, 1]), seed_words(0)))


def test_memory_does_not_grow_with_the_population():
    compiled = plan(fit(100_000), 1000).program(1, jax.devices()[:1]).call
    assert compiled.memory_analysis().temp_size_in_bytes < 100 * (100_000 * 3 * 8)


def test_a_networks_products_go_to_the_library_and_its_sums_do_not():
    inputs = np.random.default_rng(0).normal(size=(200, 12))

    def network(x, xp=jnp):
        return xp.sum(xp.tanh(xp.tanh(inputs @ x.reshape(2, 12, 12)[0]) @ x.reshape(2, 12, 12)[1]) ** 2)

    problem = js.Problem(network, [(-1, 1)] * 288)
    best = js.minimize(problem, js.DE(30), max_evals=90).best
    assert best.fun == pytest.approx(network(best.x, np), rel=1e-12)
    text = plan(problem, 30).program(1, jax.devices()[:1]).call.as_text()
    calls = [line for line in text.splitlines() if "__ynn" in line]
    assert calls and all("dot_general" in line for line in calls)


def test_a_long_function_is_lowered_once_for_all_its_calls():
    def layers(x, xp=jnp):
        u = x[0] * np.linspace(0, 1, 100)
        for kind in np.random.default_rng(0).integers(4, size=460):  # in no order that could be rolled up
            u = [xp.tanh, xp.negative, xp.square, xp.flip][kind](u) + x[1]
            u = u / (1 + abs(u)) if kind == 2 else u
        return u.sum()

    problem = js.Problem(layers, [(-1, 1)] * 2)
    text, job = plan(problem, 4).lower(1, jax.devices()[:1]).as_text(), prepare(problem, "de")[0].for_device()
    assert (text.count("func.func private @_batch"), text.count('inlineable = "xla_late"')) == (1, 2)
    x = np.random.default_rng(1).uniform(-1, 1, (4, 2))
    values = jax.jit(lambda: job.model.batch(x, np.ones(4, bool), None, False, False)[0].f)()
    np.testing.assert_allclose(values, [layers(point, np) for point in x], rtol=1e-9)


def test_a_callback_does_not_keep_a_costly_function_from_blocks():
    def checked(x, data):
        return misfit(x, data) + jax.pure_callback(np.zeros_like, x[0], x[0], vmap_method="expand_dims")

    def printing(x, data):
        jax.debug.print("{}", x)  # `vmap` writes it out for each point, and measuring takes 10,007
        return misfit(x, data)

    costs = [
        fit(30_000).replace(objective=f).model(FLOAT)[0].function.versions.footprint
        for f in (misfit, checked, printing)
    ]
    assert costs[1].largest == costs[0].largest > costs[2].largest


def test_a_gpus_chunks_leave_room_for_the_functions_arrays(monkeypatch):
    monkeypatch.setattr(program, "_memory", lambda device=None: 60 * 10**9)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    width = plan(fit(100_000), 30).default_width(10_000, [types.SimpleNamespace(platform="gpu")])
    assert 10**9 < width * 30 * (100_000 * 3 * 8) < 15 * 10**9
