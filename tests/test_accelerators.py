"""What can be checked of the GPU's path without one."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_swarm as js
from experiments.speed import cases, cuda
from jaxopt_swarm.engine import program, slices

REDUCER = js.problems.get("speed_reducer")
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 64)))[0].astype(np.float32)
# The others take members in turn, loop over data, or have a `cumsum`, which `export` writes as a loop.
WITHOUT_INNER_LOOPS = {"PSO", "DE", "GWO", "GJO", "DBO", "CS", "SHADE"}


@pytest.mark.parametrize("name", js.algorithms.ALGORITHMS)
def test_lowers_for_cuda_without_leaving_the_device(name):
    batch = jax.jit(jax.vmap(lambda key: js.run(REDUCER, name, key, max_evals=5000).fun))
    text = jax.export.export(batch, platforms=["cuda"])(jax.random.split(jax.random.PRNGKey(0), 64)).mlir_module()
    assert "tensor<64x" in text
    assert not [word for word in ("callback", "infeed", "outfeed", "stablehlo.send", "stablehlo.recv") if word in text]
    if name in WITHOUT_INNER_LOOPS:
        assert text.count("stablehlo.while") == 1
        assert text.count("stablehlo.optimization_barrier") <= 12  # four for each of up to three evaluations


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Returns a switch after which a CPU runs the code that is meant for other devices."""

    def switch():
        whole_slice, zeros = slices.Runs.slice, program._zeros_maker
        monkeypatch.setattr(program, "_zeros_maker", lambda *arguments, on_host: zeros(*arguments, on_host=False))
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda *arguments, cpu, default: default(*arguments))
        monkeypatch.setattr(slices.Runs, "slice", lambda self, width, _, *rest: whole_slice(self, width, 8, *rest))
        monkeypatch.setattr(program, "_plan", functools.cache(program._plan.__wrapped__))

    return switch


@pytest.mark.parametrize(
    "algorithm", [js.PSO(), js.GWO(40), js.MCOA(), js.CMAES(20, doublings=0)], ids=lambda a: type(a).__name__
)
def test_the_gpus_way_gives_the_cpus_answers(algorithm, as_on_a_gpu):
    """Runs reach the target at different steps, inside a burst."""
    problem = js.Problem(lambda x: ((x - 1) ** 2).sum(), [(-5, 5)] * 10)
    solve = functools.partial(js.minimize, problem, algorithm, runs=5, max_iters=30, target=3.0)
    expected = solve(batch_size=1)
    as_on_a_gpu()
    found = solve(batch_size=4)
    assert len(set(expected.nit)) > 1
    for mine, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "most"), [("PSO", 20), ("DE", 20), ("GWO", 25), ("LSHADE", 40), ("CMAES", 40)])
def test_few_kernels_a_step_on_an_h100(name, most):
    if not cuda.h100():
        pytest.skip("needs JAX's CUDA plugin")
    kernels, waits = cuda.step_cost(name, cases.Case("n=30", 2**14, 500))
    assert 3 < kernels <= most
    assert waits == 1


def rotated(x):
    return ((ROTATION @ x) ** 2).sum()


with_own_rule = jax.custom_vjp(rotated)
with_own_rule.defvjp(lambda x: (rotated(x), x), lambda x, change: (2 * change * x,))
PRODUCTS = {
    "plain": rotated,
    "nested": jax.checkpoint(lambda x: jax.lax.map(jax.jit(with_own_rule), x[None])[0]),
    "convolution": lambda x: (jnp.convolve(x, ROTATION[0]) ** 2).sum(),
}


@pytest.mark.parametrize("objective", PRODUCTS.values(), ids=PRODUCTS)
def test_float32_products_keep_their_digits(objective, monkeypatch):
    """Only a GPU can get the values wrong, so the request to its compiler is checked too."""
    problem = js.Problem(objective, [(-1, 1)] * 64)
    result = js.minimize(problem, js.DE(64), runs=16, max_iters=1, dtype="float32")
    np.testing.assert_allclose(result.fun, jax.vmap(objective)(result.x.astype(float)), rtol=2e-6)
    content = problem.model(np.dtype("float32"))[0].function.content
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    model = problem.model(np.dtype("float32"))[0]
    text = jax.jit(jax.vmap(model.values)).lower(result.x).as_text()
    assert ("HIGHEST" in text, "DEFAULT" in text) == (True, False)
    assert model.function.content == content  # a study may move between devices
