"""Under the caller's own `jit`, which takes no compiler options from us, a search keeps its speed and its answers."""

import dataclasses
import functools
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_swarm as js
from jaxopt_swarm.core import rewrites
from jaxopt_swarm.engine import xla

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="these are a CPU's forms")
POINTS = np.random.default_rng(0).normal(size=(900, 4))
KEYS = jax.vmap(lambda i: js.run_key(3, i))(np.arange(2))


def spread(x, xp=jnp):
    """Of the points around the nearest of three centres, without the farthest hundred."""
    return xp.sort(((POINTS[:, None] - x.reshape(3, 4)) ** 2).sum(-1).min(1))[:800].sum()


CLUSTERS = js.Problem(spread, [(-3, 3)] * 12)


def taken_from_loops(compiled):
    return {word for word in ("__ynn", "reduce-window(") if word in compiled.as_text()}


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "bool", "complex128"])
def test_reductions_equal_numpys(dtype):
    terms = np.random.default_rng(0).choice([-1, 1], (5, 40, 3)).astype(dtype)
    terms[1], terms[2], terms[3] = abs(terms[1]), -1, 0
    if terms.dtype.kind == "i":
        terms[4, :, 0], terms[4, :, 1] = np.iinfo(dtype).min, np.iinfo(dtype).max
    elif terms.dtype.kind == "f":
        terms[4, :, 0], terms[4, :, 1], terms[4, 7, 2] = -np.inf, np.inf, np.nan
    names = {"b": ["any", "all"], "c": ["sum", "prod"]}.get(terms.dtype.kind, ["sum", "prod", "max", "min"])

    def reductions(terms):
        with np.errstate(invalid="ignore"):
            return [getattr(terms, name)(axes) for name in names for axes in (1, (1, 2))]

    paired = jax.jit(rewrites.in_forms(reductions, rewrites.WITHOUT_OPTIONS, Counter())).lower(terms)
    assert "optimization_barrier" in paired.as_text() and not taken_from_loops(compiled := paired.compile())
    for found, true in zip(compiled(terms), reductions(terms), strict=True):
        np.testing.assert_array_equal(found, true)


def test_a_run_keeps_its_sums_in_loops_and_finds_what_minimize_does():
    assert taken_from_loops(jax.jit(jax.vmap(spread)).lower(np.ones((30, 12))).compile())  # or the form is needless
    solve = jax.jit(jax.vmap(lambda key: js.run(CLUSTERS, "pso", key, max_iters=10))).lower(KEYS).compile()
    assert not taken_from_loops(solve)
    found = solve(KEYS)
    np.testing.assert_allclose(found.x, js.minimize(CLUSTERS, "pso", runs=2, seed=3, max_iters=10).x, rtol=1e-10)
    np.testing.assert_allclose(found.fun, [spread(x, np) for x in np.asarray(found.x)], rtol=1e-13)


def test_steps_on_a_costly_function_do_so_too_however_they_are_split():
    runs = jax.vmap(lambda key: js.init(CLUSTERS, "pso", key, max_iters=10))(KEYS)
    advance = jax.jit(jax.vmap(js.advance, (0, None))).lower(runs, 1).compile()
    assert not taken_from_loops(advance)
    whole, split = (
        jax.vmap(lambda run: run.result().x)(end) for end in (advance(runs, 10), advance(advance(runs, 3), 7))
    )
    np.testing.assert_array_equal(split, whole)
    np.testing.assert_allclose(whole, js.minimize(CLUSTERS, "pso", runs=2, seed=3, max_iters=10).x, rtol=1e-10)


def test_those_steps_refuse_a_derivative_by_their_state():
    run = js.init(CLUSTERS, "pso", KEYS[0], max_iters=10)

    def after(scale):
        carry = jax.tree.map(lambda a: scale * a if a.dtype == scale.dtype else a, run.carry)
        return js.advance(dataclasses.replace(run, carry=carry)).result().fun

    with pytest.raises(ValueError, match="unroll"):
        jax.jacfwd(after)(1.0)


def test_a_program_for_another_device_has_its_runs_side_by_side(monkeypatch):
    def grid(problem):
        def solve(key, aim):
            return js.run(problem.replace(args=aim), js.PSO(7), key, max_iters=5).x

        return jax.jit(jax.vmap(jax.vmap(solve, (0, None)), (None, 0)))

    problem = js.Problem(lambda x, aim: jnp.sum((x - aim) ** 2), [(-5, 5)] * 4, args=0.0)
    keys, aims = jax.random.key_data(jax.random.split(jax.random.key(0), 2)), np.array([-1.0, 0.5, 2.0])
    for platform in ("cpu", "cuda"):
        text = jax.export.export(grid(problem), platforms=[platform])(keys, aims).mlir_module()
        assert ("tensor<3x2x7x4xf64>" in text) == (platform == "cuda")
    in_turn = grid(problem)(keys, aims)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *arguments, cpu, default: default(*arguments))
    monkeypatch.setattr(xla, "_jitted", functools.cache(xla._jitted.__wrapped__))
    assert "tensor<3x2x7x4xf64>" in grid(problem).lower(keys, aims).as_text()
    np.testing.assert_allclose(grid(problem)(keys, aims), in_turn, rtol=1e-10)
