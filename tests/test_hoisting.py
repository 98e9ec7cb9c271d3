"""Work on a function's data alone is done once, before the search."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_swarm as js
from jaxopt_swarm.core import hoisting
from jaxopt_swarm.engine.batch import Batch
from jaxopt_swarm.engine.job import prepare
from jaxopt_swarm.study import sweeps

SAMPLES, BOX = np.random.default_rng(0).normal(size=(300, 20)), [(-9, 9)] * 20


def distance(x, samples, xp=jnp):
    """Mahalanobis's, from the samples' mean."""
    offset = x - xp.mean(samples, 0)
    return offset @ xp.linalg.solve(xp.cov(samples.T), offset)


def test_only_the_work_for_each_point_is_left():
    samples, x = SAMPLES.copy(), np.linspace(-1, 1, 20)
    problem = js.Problem(lambda x: distance(x, samples), BOX)
    for _ in range(2):
        model = prepare(problem)[0].model
        assert "lu" in problem.model(x.dtype)[0].function.primitives and "lu" not in model.function.primitives
        assert max(table.size for table in model.captured) == 20 * 20
        assert model.values(x).f == pytest.approx(distance(x, samples, np), rel=1e-12)
        samples[:100] += 1  # the second round must notice


def test_work_on_args_is_done_once_too_but_that_on_a_noisy_key_stays():
    def objective(x, samples, key):
        return distance(x, samples) + jax.random.normal(key, (5000,)).mean() + jnp.arange(3000.0).sum()

    model = prepare(js.Problem(objective, BOX, args=SAMPLES, noisy=True))[0].model
    assert {"lu", "random_bits"} & model.function.primitives.keys() == {"random_bits"}
    assert [table.item() for table in model.captured if table.size == 1] == [3000 * 2999 / 2]
    x, key = np.ones(20), js.run_key(1)
    assert model.values(x, key).f == pytest.approx(float(objective(x, SAMPLES, key)), rel=1e-14)


def test_work_on_swept_args_follows_each_setting():
    problem = js.Problem(lambda x, shift: x[0] + jnp.tanh(SAMPLES + shift).sum(), [(0, 0)], args=0.0)
    result = js.sweep(problem, js.DE(4), {"args": [0.5, 2.0]}, max_evals=4, history=0)
    np.testing.assert_allclose(result.fun[:, 0], [np.tanh(SAMPLES + shift).sum() for shift in (0.5, 2.0)])


@pytest.mark.parametrize("fits", [True, False])
def test_a_sweep_factorises_once_for_each_setting_if_the_results_fit(fits, monkeypatch):
    def objective(x, args, xp=jnp):
        return distance(x, args["samples"] * args["scale"], xp) + xp.tanh(args["samples"] @ x).sum() * args["count"]

    models = []
    monkeypatch.setattr(hoisting, "_MOST_STACKED", 20_000 if fits else 1000)
    monkeypatch.setattr(sweeps, "Batch", lambda job, *a, **k: models.append(job.model) or Batch(job, *a, **k))
    args, scales, counts = {"samples": SAMPLES, "scale": 1.0, "count": 1}, [0.5, 2.0, 3.0], [1, 4]
    axes = {"args.scale": scales, "mutation": [0.4, 0.8], "args.count": counts}
    result = js.sweep(js.Problem(objective, BOX, args=args), js.DE(4), axes, max_evals=8, history=0)
    assert ("lu" in models[0].function.primitives) != fits
    assert max(leaf.size for leaf in jax.tree.leaves(models[0])) == SAMPLES.size  # which no setting copies
    for place in np.ndindex(3, 2, 2):
        setting = args | {"scale": scales[place[0]], "count": counts[place[2]]}
        assert result.fun[place][0] == pytest.approx(objective(result.x[place][0], setting, np), rel=1e-10)


def test_one_formula_with_x_and_the_data_exchanged_is_another_function():
    def formula(a, b):
        return jnp.tanh(a).sum() * b.sum()

    data, x, box = SAMPLES.ravel(), np.ones(SAMPLES.size), [(0, 2)] * SAMPLES.size
    first = prepare(js.Problem(lambda x: formula(data, x), box))[0].model
    second = prepare(js.Problem(formula, box, args=data))[0].model
    assert first.values(x).f == pytest.approx(np.tanh(data).sum() * x.sum())
    assert second.values(x).f == pytest.approx(np.tanh(x).sum() * data.sum())


def test_a_large_cheap_array_is_not_stored():
    grid = np.linspace(0, 1, 200)
    model = prepare(js.Problem(lambda x: jnp.sum((jnp.add(grid[:, None], grid) - x[0]) ** 2), [(0, 2)]))[0].model
    assert max(table.size for table in model.captured) == 200


def test_a_gradient_passes_through_it():
    def optimum(shift):
        samples = SAMPLES[:, :1] * np.ones(10) + shift
        problem = js.Problem(lambda x: (x[0] - jnp.mean(samples) ** 2) ** 2, [(0, 20)])
        assert prepare(problem)[0].model.captured[0].size == 1
        return js.run(problem, js.DE(10), js.run_key(0), max_evals=1000).x[0]

    assert jax.grad(optimum)(3.0) == pytest.approx(2 * (3 + SAMPLES[:, 0].mean()), rel=1e-9)
