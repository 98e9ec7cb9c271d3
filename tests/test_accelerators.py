"""The GPU's path, in checks that also run without one."""

import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tiers import slow

import jaxopt_swarm as js
from experiments.speed import cases, cuda
from jaxopt_swarm.core import branches
from jaxopt_swarm.core.random import seed_words
from jaxopt_swarm.engine import program, slices, xla
from jaxopt_swarm.engine.job import prepare

REDUCER = js.problems.get("speed_reducer")
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 64)))[0].astype(np.float32)
# The others take members in turn, loop over data, or have a `cumsum`, which `export` writes as a loop.
WITHOUT_INNER_LOOPS = {"PSO", "DE", "GWO", "GJO", "DBO", "CS", "SHADE"}


@pytest.mark.parametrize("name", js.algorithms.ALGORITHMS)
def test_lowers_for_cuda_without_leaving_the_device(name, as_on_a_gpu):
    as_on_a_gpu(choices=False)
    runs = jax.jit(jax.vmap(lambda key: js.run(REDUCER, name, key, max_evals=5000).fun))
    text = jax.export.export(runs, platforms=["cuda"])(jax.random.split(jax.random.PRNGKey(0), 64)).mlir_module()
    assert "tensor<64x" in text
    assert not [word for word in ("callback", "infeed", "outfeed", "stablehlo.send", "stablehlo.recv") if word in text]
    if name in WITHOUT_INNER_LOOPS:
        assert text.count("stablehlo.while") == 2  # over bursts, and within one
        # Four for each of up to three evaluations, and before the loop, one for the problem's numbers
        assert text.count("stablehlo.optimization_barrier") <= 3 * 4 + 1


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Returns a switch after which a CPU runs the code that is meant for other devices."""

    def switch(choices=True):
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
        monkeypatch.setattr(xla, "_jitted", functools.cache(xla._jitted.__wrapped__))
        monkeypatch.setattr(xla, "compiler_options", lambda *_: {})
        if not choices:  # those that are made while lowering
            return
        whole_slice, zeros = slices.Runs.slice, program._zeros_maker
        monkeypatch.setattr(program, "_zeros_maker", lambda *arguments, on_host: zeros(*arguments, on_host=False))
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda *arguments, cpu, default: default(*arguments))
        monkeypatch.setattr(slices.Runs, "slice", lambda self, width, _, *rest: whole_slice(self, width, 8, *rest))
        monkeypatch.setattr(program, "_plan", functools.cache(program._plan.__wrapped__))

    return switch


@pytest.mark.parametrize(
    "algorithm", [js.PSO(), *slow(js.MCOA(), js.GWO(40), js.CMAES(20, doublings=1))], ids=lambda a: type(a).__name__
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


@pytest.mark.slow
def test_runs_under_the_callers_vmaps_end_as_they_would_alone(as_on_a_gpu):
    def run(i):
        return js.run(js.problems.get("spring"), "de", js.run_key(0, i), max_evals=2000, target=0.0135)

    expected = js.minimize(js.problems.get("spring"), "de", runs=6, max_evals=2000, target=0.0135)
    as_on_a_gpu()
    found = jax.jit(jax.vmap(jax.vmap(run)))(np.arange(6).reshape(2, 3))
    assert len(set(expected.nit % 8)) > 2
    for mine, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(mine.reshape(theirs.shape), theirs, rtol=1e-6, atol=1e-9)


def test_a_branch_that_no_run_takes_is_skipped(as_on_a_gpu):
    def computed(i, value):
        jax.debug.callback(lambda: seen.add(i))
        return (value,)

    def chosen(index, x):
        ways = lambda x: computed(0, jnp.sqrt(x)), lambda x: computed(1, 3 * x), lambda x: computed(2, x**2)
        return branches.switch(index, ways, x)[0]

    as_on_a_gpu()
    seen, index, x = set(), np.array([0, 2, 2]), np.array([4.0, -1.0, 3.0])
    assert jax.jit(jax.vmap(chosen))(index, x).tolist() == [2, 1, 9]
    jax.effects_barrier()
    assert seen == {0, 2}
    assert jax.vmap(jax.grad(chosen, 1))(index, x).tolist() == [0.25, -2, 6]  # no NaN from the root of -1
    assert jax.grad(lambda x: jax.vmap(chosen)(index, x).sum())(x).tolist() == [0.25, -2, 6]


@pytest.mark.parametrize(("dim", "count", "processes"), [(4, 1, 1), (30, 1, 1), (30, 3, 2), (100_000, 1, 1)])
def test_a_gpus_chunks_fit_and_are_hardly_padded(dim, count, processes, monkeypatch):
    monkeypatch.setattr(program, "_memory", lambda device=None: 60 * 10**9)
    plan = program.plan(
        slices.Inputs(prepare(js.problems.get("f1", dim=dim), "pso")[0], *np.int32([1, 1]), seed_words(0))
    )
    monkeypatch.setattr(jax, "process_count", lambda: processes)
    devices, state = [types.SimpleNamespace(platform="gpu")] * count, program.nbytes(plan.runs.carry)
    for runs in np.geomspace(1, 10**7, 200).astype(int).tolist():
        width = plan.default_width(runs, devices)
        padding = -runs % (width * count * processes)
        assert width * state < 2**30
        chunks = (runs + padding) // width  # of equal width, so each may lack a run
        assert padding <= runs / 16 + chunks or padding * state < count * processes * 2**22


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
