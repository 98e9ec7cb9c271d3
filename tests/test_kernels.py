"""Before JAX 0.12 the engine makes kernels of loops itself. An exported program has none, and is the reference."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxopt_swarm as js
from jaxopt_swarm.core.backend import FUSES_LOOPS
from jaxopt_swarm.engine.batch import Batch
from jaxopt_swarm.engine.job import prepare

pytestmark = pytest.mark.skipif(FUSES_LOOPS or jax.default_backend() != "cpu", reason="XLA does it, or no CPU")
BOX = [(-2, 2)] * 3


def pendulum(x):
    return lax.scan(lambda y, _: (y + 0.01 * jnp.sin(y * x), None), x, length=50)[0].sum()


@jax.jit
def coût(x):
    return abs(jnp.exp(1j * x).sum()) + jnp.cumsum(x)[1]


def sorted_with_idle_loop(x):
    """Its loop carries a constant, an empty array and a value that is never read."""
    start = x, 3.0, jnp.zeros(0), 3 * x
    return lax.fori_loop(0, 4, lambda _, c: (c[0] * c[0] / c[1], c[1], c[2], c[0]), start)[0].sum() + jnp.sort(x)[0]


def program(objective, algorithm="pso", runs=1, bounds=BOX):
    return Batch(prepare(js.Problem(objective, bounds), algorithm)[0], None, runs, None).program


def kernels(compiled):
    lines = compiled.as_text().splitlines()
    return sum(" call(" in line and "fused.loop" in line and "xla_cpu_small_call" in line for line in lines)


@pytest.mark.parametrize("objective", [pendulum, coût, sorted_with_idle_loop], ids=["scan", "named", "idle"])
def test_a_fused_loop_gives_the_same_run(objective):
    problem = js.Problem(objective, BOX)
    fused = js.minimize(problem, "pso", max_iters=4)
    history, key = jax.jit(lambda key: js.run(problem, "pso", key, max_iters=4).history.fun), js.run_key(0)
    plain, callers = jax.export.export(history)(key).call(key), history.lower(key).compile()
    np.testing.assert_allclose([fused.history.fun[0], callers(key)], [plain, plain], rtol=1e-10)
    assert min(kernels(program(objective).call), kernels(callers)) >= 1


def test_library_calls_and_large_arrays_stay_outside_kernels():
    assert kernels(program(lambda x: abs(jnp.fft.fft(x)).sum()).call) == 0
    assert kernels(program(jnp.sum, bounds=[(0, 1)] * 1000).call) == 0


def whole_window(x):
    return lax.reduce_window(x, 0.0, lax.add, x.shape, (1,), "VALID")[0]


@pytest.mark.parametrize(("total", "dim", "count"), [(jnp.sum, 127, 1), (jnp.sum, 128, 0), (whole_window, 128, 0)])
def test_so_do_the_sums_that_a_callers_jit_hands_to_a_library(total, dim, count):
    """XLA refuses a kernel that holds one."""
    problem = js.Problem(total, [(0, 1)] * dim)
    solve = jax.jit(lambda key: js.run(problem, js.PSO(32), key, max_iters=2).fun)
    assert kernels(solve.lower(js.run_key(0)).compile()) == count


def test_members_in_turn_share_launches_only_where_they_cannot_be_fused():
    assert program(jnp.sum, "sabo", 13).width == 1
    assert program(jnp.median, "sabo", 13).width == 13
    for objective, together in ((jnp.sum, False), (jnp.median, True)):
        runs = jax.vmap(lambda i, f=objective: js.run(js.Problem(f, BOX), "sabo", js.run_key(0, i)).fun)
        kept = jax.jit(runs).lower(np.arange(13)).as_text()
        assert ("tensor<13x30x3xf64>" in kept) == together
