"""What is reported of the best design: its outputs and multipliers, fresh and stored."""

import pathlib
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import jaxopt_swarm as js
from jaxopt_swarm.engine import design

BOX = [(-2, 2)] * 2


def stored(result, folder):
    result.save(folder / "result.parquet", overwrite=True)
    return js.Result.load(folder / "result.parquet")


def reporting(outputs, **how):
    return js.minimize(js.Problem.from_python(lambda x: ((x**2).sum(-1), outputs(x)), BOX, **how), "de", max_evals=100)


def test_outputs_of_every_kind_are_shown_and_stored(tmp_path):
    exact = {
        "spectrum": np.exp(1j * np.arange(2000)),
        "day": np.datetime64("2020-02-29"),
        "solver": "direct",
        "mesh": {"array": 1, "dtype": 2, "shape": 3},  # the keys of a stored array
    }
    result = reporting(lambda x: exact | {7: 0.5, (1, 2): None, "log": pathlib.PurePath("run.log")})
    assert "(1, 2)   = None" in str(result)
    np.testing.assert_equal(stored(result, tmp_path).best.outputs, exact | {"7": 0.5, "(1, 2)": None, "log": "run.log"})


def test_a_populations_scalar_outputs_hold_for_each_point():
    best = reporting(lambda x: {"solver": "direct", "rounds": 3, "first": x[:, 0]}, vectorized=True).best
    assert best.outputs == {"solver": "direct", "rounds": 3, "first": best.x[0]}


def test_outputs_of_another_point_are_not_reported():
    assert reporting(lambda x: {"warning": "far out"} if x[0] > 1.5 else {}).best.outputs == {}


def test_outputs_must_be_named():
    with pytest.raises(TypeError, match="outputs must return a dict"):
        js.minimize(js.Problem(lambda x: x[0], BOX, outputs=lambda x: x[0]))


def test_later_edits_of_the_users_arrays_change_nothing():
    centre, count = np.array([1.0, 0.5]), np.array([1])
    problem = js.Problem(
        lambda x, count: count[0] * ((x - centre) ** 2).sum(),
        pd.DataFrame(BOX),
        lambda x, _: x[0],
        args=count,
        outputs=lambda x, count: {"offset": count * (x - centre)},
    )
    solve = js.compile_runs(problem, "de", max_evals=5000)
    first = solve().best
    centre[:], count[:] = -1, 7
    np.testing.assert_array_equal(solve().best.x, first.x)
    np.testing.assert_allclose(first.outputs["offset"], [-1, 0], atol=1e-4)
    np.testing.assert_allclose(first.multipliers, [2], rtol=1e-4)


def test_a_selection_of_runs_has_its_own_best_design(tmp_path):
    def worst_two(result):
        return jax.tree.map(lambda leaf: leaf[result.ranked()[-2:]], result)

    problem = js.Problem(lambda x: (x**2).sum(), BOX, outputs=lambda x: {"first": x[0]})
    result = js.minimize(problem, "de", runs=5, max_evals=100)
    for each in (result, worst_two(result), stored(worst_two(result), tmp_path), stored(result, tmp_path)):
        assert each.best.outputs == {"first": each.best.x[0]}
    with pytest.raises(ValueError, match="needs the problem"):
        worst_two(stored(result, tmp_path)).best.outputs  # noqa: B018


def test_a_pickle_keeps_its_details_also_from_version_0_3_0():
    result = reporting(lambda x: {"first": x[0]})
    assert pickle.loads(pickle.dumps(result)).best.outputs == {"first": result.best.x[0]}
    result.about.details = {"extra_outputs": {"first": 4}}
    assert pickle.loads(pickle.dumps(result)).best.outputs == {"first": 4}


@pytest.mark.parametrize("seed", range(3))
def test_bounds_need_no_weights_of_their_own(seed):
    """Against least squares with a normal for each bound, also at vertices and away from any KKT point."""
    rng = np.random.default_rng(seed)
    for _ in range(50):
        size, count = rng.integers(1, 9), rng.integers(0, 6)
        normals, side = rng.normal(size=(count, size)), rng.integers(-1, 2, size)
        every = np.concatenate([normals, np.diag(side)])
        slope = -rng.exponential(size=len(every)) @ every + rng.integers(2) * rng.normal(size=size)
        weights, residual = design._balance(slope, normals, side < 0, side > 0)
        assert (weights >= 0).all()
        assert residual == pytest.approx(optimize.nnls(every.T, -slope)[1], abs=1e-6)


def test_many_variables_have_multipliers_and_can_be_saved(tmp_path, monkeypatch):
    """min |x - c|^2 with sum x <= b has its optimum at clip(c - multiplier / 2)."""
    centre = np.linspace(-2, 2, 200_000)
    answer = np.clip(centre - 0.25, -1, 1)
    box = np.tile([-1, 1], (len(centre), 1))
    problem = js.Problem(lambda x: ((x - centre) ** 2).sum(), box, lambda x: x.sum() - answer.sum() - 1e-6)
    solve = js.compile_runs(problem, js.DE(4), x0=answer, max_evals=4)
    assert stored(solve(), tmp_path).best.multipliers == pytest.approx([0.5], rel=1e-4)
    monkeypatch.setattr(design, "MAX_SLOPES", len(centre))
    np.testing.assert_array_equal(stored(result := solve(), tmp_path).best.x, answer)
    with pytest.raises(ValueError, match="dense Jacobian"):
        result.best.active  # noqa: B018


@pytest.mark.parametrize("black_box", [False, True])
def test_multipliers_of_a_logarithmic_variable_far_below_its_upper_bound(black_box):
    def values(x):  # x >= 1e-6 / (1 + slack), so the optimum improves by 1e-6 for each unit of slack
        return x[0], [1e-6 / x[0] - 1, 1e-7 / x[0] - 1]

    bounds = [js.Log(1e-9, 1e3)]
    traced = js.Problem(lambda x: values(x)[0], bounds, lambda x: values(x)[1])
    best = js.minimize(js.Problem.from_python(values, bounds, 2) if black_box else traced, "de", max_evals=5000).best
    assert best.active == ["g[0]"]
    np.testing.assert_allclose(best.multipliers, [1e-6, 0], rtol=1e-6)
