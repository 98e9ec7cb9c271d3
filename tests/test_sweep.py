"""Sweeps, tuning and the bias audit."""

import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxopt_swarm as js
from jaxopt_swarm.engine.contract import compilations

PROBLEM = js.Problem(
    lambda x, a: jnp.sum((x - 1) ** 2), [(-5, 5)] * 3, lambda x, a: x[0] - a["limit"], args={"limit": 0}, optimum=1
)


def test_each_setting_is_the_plain_run_with_the_same_seeds():
    axes = {"Inertia": [0.3, 0.8], "population": [12, 8], "args.limit": [0.0, 0.5, 2.0], "constraints.q": [0.1, 100]}
    with compilations() as compiled:
        result = js.sweep(PROBLEM, js.PSO(), axes, runs=3, seed=5, max_evals=200, constraints=js.Penalty())
    assert len(compiled) == 2
    assert result.x.shape == (2, 2, 3, 2, 3, 3)
    for index in [(0, 1, 2, 0), (1, 0, 1, 1), (1, 1, 0, 0)]:
        inertia, size, limit, q = (values[i] for values, i in zip(axes.values(), index, strict=True))
        plain = js.minimize(
            PROBLEM.replace(args={"limit": limit}),
            js.PSO(size, inertia),
            runs=3,
            seed=5,
            max_evals=200,
            constraints=js.Penalty(q),
        )
        np.testing.assert_allclose(result.x[index], plain.x, rtol=1e-9)
    frame = result.to_dataframe()
    row = frame[
        (frame.Inertia == 0.8) & (frame.population == 8) & (frame["args.limit"] == 0) & (frame["constraints.q"] == 0.1)
    ]
    np.testing.assert_array_equal(row.fun, result.fun[1, 1, 0, 0])
    assert result.best_setting["args.limit"] == 2


def test_samples_rates_plots_and_storage(tmp_path):
    ranges = {"mutation": js.Log(0.01, 1), "crossover": (0, 1)}
    result = js.sweep(PROBLEM, "de", ranges, samples=16, runs=10, max_evals=4000)
    assert np.histogram(np.log10(result.axes["mutation"]), 4, (-2, 0))[0].tolist() == [4] * 4
    rate = result.success_rate()
    assert rate.rate.min() < rate.rate.max()
    for i in range(16):
        interval = stats.binomtest(int((result.fun[i] <= 1 + 1e-6).sum()), 10).proportion_ci()
        assert (rate.low[i], rate.high[i]) == pytest.approx(interval)
    assert result.by_setting()["median"].iloc[0] == np.median(result.fun, 1).min()
    assert result.heatmap(ax=Figure().subplots()).get_xscale() == "log"
    result.save(tmp_path / "sweep.parquet")
    assert js.Result.load(tmp_path / "sweep.parquet").to_dataframe().equals(result.to_dataframe())
    zipped = js.sweep(
        PROBLEM, "de", {name: v.tolist() for name, v in result.axes.items()}, sampling="zip", runs=10, max_evals=4000
    )
    np.testing.assert_array_equal(zipped.fun, result.fun)


@pytest.mark.parametrize(
    ("axes", "options", "message"),
    [
        ({"mutaton": [1]}, {}, "Did you mean 'mutation'"),
        ({"args.limt": [1]}, {}, "Did you mean 'args.limit'"),
        ({"crossover": [0.5, 7]}, {}, "crossover"),
        ({"crossover": [0.5, np.nan]}, {}, "crossover"),
        ({"crossover": []}, {}, "at least one"),
        ({"population": [11, 300]}, {"max_evals": 200}, "below the first population"),
        ({"crossover": [0.5], "mutation": [1, 2]}, {"sampling": "zip"}, "equally long"),
        ({"crossover": np.zeros(10**5), "mutation": np.zeros(10**5)}, {}, "number of settings"),
    ],
)
def test_bad_sweeps_are_refused_before_compiling(axes, options, message):
    with compilations() as compiled, pytest.raises((ValueError, TypeError), match=message):
        js.sweep(PROBLEM, "de", axes, **options)
    assert not compiled


@pytest.mark.slow
def test_tuning_beats_a_bad_setting_on_fresh_seeds():
    problems = [js.problems.get(name, dim=5, shift=0.1) for name in ("f1", "f3")]
    tuned = js.tune(
        problems, js.DE(mutation=1.9), {"mutation": (0.1, 2)}, samples=16, runs=5, fresh_runs=9, max_evals=4000
    )
    assert tuned.algorithm.mutation == tuned.setting["mutation"] < 1
    assert all(
        score < plain.summary()["median"] / 100 for score, plain in zip(tuned.score, tuned.baselines, strict=True)
    )
    assert not np.isin(tuned.results[0].fun, tuned.sweeps[0].fun).any()


def test_tuning_does_not_depend_on_the_objectives_units():
    def tuned(unit):
        problem = js.Problem(lambda x, unit: unit * (1 + jnp.sum((x - 1) ** 2)), [(-5, 5)] * 8, args=unit)
        return js.tune(problem, "de", {"mutation": [1.9, 0.5, 1.2]}, sampling="grid", runs=5, max_evals=2000).setting

    assert tuned(1e-15) == tuned(1.0) == {"mutation": 0.5}


@pytest.mark.parametrize(("name", "biased"), [("gwo", True), ("de", False)])
def test_audit(name, biased):
    audit = js.audit(name, dim=10, runs=5, max_evals=6000)
    assert audit.biased == biased
    assert audit.ratio == pytest.approx(stats.gmean(np.divide(audit.shifted, audit.unshifted)))
    assert min(audit.unshifted) >= 1e-8


def test_an_axis_may_list_none(tmp_path):
    problem, finals = js.problems.get("f16"), [0.2, None]
    result = js.sweep(problem, "pso", {"final_inertia": finals}, runs=2, max_evals=600)
    np.testing.assert_array_equal(
        result.x[1], js.minimize(problem, js.PSO(final_inertia=None), runs=2, max_evals=600).x
    )
    result.save(tmp_path / "sweep.parquet")
    loaded = js.Result.load(tmp_path / "sweep.parquet")
    assert loaded.axes["final_inertia"].tolist() == finals
    assert loaded.best_setting == {"final_inertia": finals[np.argmin(result.median)]}


def test_two_axes_for_one_setting_are_refused():
    with pytest.raises(ValueError, match="'mutation' and 'Mutation' are the same setting"):
        js.sweep(js.problems.get("f16"), "de", {"mutation": [0.1, 0.9], "Mutation": [0.5, 0.6]})


def test_populations_of_different_sizes_are_filled_with_nan():
    problem, options = js.problems.get("f16"), {"max_evals": 60, "populations": True, "history": 2}
    populations = js.sweep(problem, "de", {"population": [4, 6]}, **options).history.population
    np.testing.assert_array_equal(
        populations[0, ..., :4, :], js.minimize(problem, js.DE(4), **options).history.population
    )
    assert np.isnan(populations).sum(axis=(1, 2, 3, 4)).tolist() == [2 * 2 * 2, 0]


def test_a_heat_map_labels_an_axis_of_arrays():
    problem = js.Problem(lambda x, a: ((x - a) ** 2).sum(), [(-1, 1)] * 2, args=np.zeros(2))
    ax = js.sweep(problem, "de", {"args": np.eye(2)}, max_evals=50).heatmap(ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["[0.0, 1.0]", "[1.0, 0.0]"]


def test_success_does_not_depend_on_the_objectives_unit(tmp_path):
    def swept(unit):
        bowl = js.Problem(lambda x, unit: unit * ((x - 0.3) ** 2).sum(), [(-1, 1)] * 2, args=unit, optimum=0)
        return js.sweep(bowl, js.DE(10), {"crossover": [0.9], "mutation": [0, 0.7]}, runs=5, max_evals=900)

    tiny = swept(2.0**-50)
    tiny.save(tmp_path / "tiny.parquet")
    for result in (swept(1.0), tiny, js.Result.load(tmp_path / "tiny.parquet")):
        assert result.success_rate().rate.tolist() == [[0, 1]]


def test_the_best_run_has_its_outputs_and_multipliers():
    axes, options = {"mutation": [0.1, 0.6]}, {"runs": 2, "max_evals": 3000}
    traced = js.Problem(lambda x: x @ x, [(-2, 2)] * 2, lambda x: 1 - x[0], outputs=lambda x: {"twice": 2 * x[0]})
    black_box = js.Problem.from_python(lambda x: (x @ x, [1 - x[0]], {"twice": 2 * x[0]}), traced.bounds, 1)
    for problem in (traced, black_box):
        best = js.sweep(problem, "de", axes, **options).best
        assert best.outputs == {"twice": 2 * best.x[0]}
        assert best.multipliers == pytest.approx([2], rel=1e-4)
    with pytest.raises(ValueError, match="sweep of args"):
        _ = js.sweep(js.Problem(lambda x, a: a * x[0], [(0, 1)], args=1.0), "de", {"args": [1, 2]}).best.outputs
