"""`minimize`, `run`, `init` and `advance`: budgets, stops, caches, results and bad input."""

import gc
import inspect
import pickle
import threading
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize
from tiers import slow

import jaxopt_swarm as js
from jaxopt_swarm.engine import batch, workers
from jaxopt_swarm.engine.contract import compilations
from jaxopt_swarm.engine.family import share
from jaxopt_swarm.engine.job import prepare

BOX = [(-5, 5)] * 3
SPHERE = js.Problem(lambda x: jnp.sum((x - 1) ** 2), BOX)
TRUSS = js.problems.get("three_bar_truss")


def test_budgets_and_statuses():
    by_evals, by_steps = (
        js.minimize(SPHERE, "de", runs=3, max_evals=777),
        js.minimize(SPHERE, "de", runs=3, max_iters=4),
    )
    assert (by_evals.nfev.tolist(), by_evals.status.tolist()) == ([777] * 3, [js.Status.MAX_EVALS] * 3)
    assert (by_steps.nfev.tolist(), by_steps.best.nit, by_steps.best.status) == ([250] * 3, 4, js.Status.MAX_ITERS)
    assert js.minimize(SPHERE, "de", max_evals=50).best.nit == 0


def test_target_ends_each_run_by_itself():
    peak = js.Problem(lambda x: 3 - jnp.sum((x - 1) ** 2), BOX, maximize=True)
    for width in (1, 4):
        result = js.minimize(peak, "de", runs=6, max_evals=10**9, target=3 - 1e-6, batch_size=width)
        assert (result.status == js.Status.TARGET).all()
        assert ((result.fun >= 3 - 1e-6) & (result.fun <= 3)).all()
        assert len(set(result.nfev)) > 1
        assert result.summary()["best"] == result.fun.max() == result.best.fun


@pytest.mark.parametrize("steps", [7, 1000])
def test_a_long_history_holds_the_last_step_before_each_checkpoint(steps):
    result = js.minimize(SPHERE, js.PSO(10), max_iters=steps, history=300)
    taken = np.arange(1, 301) * steps // 300
    np.testing.assert_array_equal(result.history.nfev[0], 10 + 10 * taken)
    assert (np.diff(result.history.fun) <= 0).all()
    assert result.history.fun[0, -1] == result.fun[0] < result.history.fun[0, 0]


def test_traced_bounds_give_a_valid_point_or_none():
    @jax.jit
    def solve(low, high):
        problem = js.Problem(lambda x: jnp.sum((x - 9) ** 2), [js.Integer(0, high), js.Log(low, 5)])
        return js.run(problem, "de", jax.random.key(0), max_evals=1000)

    np.testing.assert_allclose(solve(1.0, 4.5).x, [4, 5])
    for wrong in ((6.0, 4.0), (0.0, 4.0), (1.0, np.inf), (1.0, -0.5)):
        assert (solve(*wrong).feasible, solve(*wrong).status) == (False, js.Status.ONLY_NAN)


def test_history_is_the_best_so_far():
    result = js.minimize(SPHERE, js.PSO(10), runs=2, max_iters=20, history=10, populations=True)
    assert result.history.nfev[0].tolist() == list(range(30, 211, 20))
    assert (np.diff(result.history.fun) <= 0).all()
    np.testing.assert_array_equal(result.history.fun[:, -1], result.fun)
    assert (((result.history.population - 1) ** 2).sum(-1).min(-1) >= result.history.fun - 1e-12).all()


@pytest.mark.parametrize("name", ["de", "cmaes", *slow("mcoa", "caed")])
def test_x0_is_evaluated(name):
    assert js.minimize(SPHERE, name, x0=[1, 1, 1], max_evals=60).best.fun == 0


def test_names_args_and_both_kinds_of_constraint():
    problem = js.Problem(
        lambda x, a: (x["w"] - a["aim"]) ** 2 + jnp.sum(x["t"] ** 2) + x["n"],
        {"w": (0, 10), "t": (np.zeros(2), 3), "n": js.Integer(2, 5)},
        inequality=lambda x, a: {"wide": x["w"] - 4, "thick": x["t"] - 2},
        equality={"sum": lambda x, a: x["t"].sum() - 2},
        args={"aim": 6.0},
        outputs=lambda x, a: {"area": x["w"] * x["t"][0]},
    )
    result = js.minimize(problem, runs=2, max_evals=1000)
    best = result.best
    assert result.x["t"].shape == result.g["thick"].shape == (2, 2)
    assert (best.fun, best.x["w"], best.x["n"], best.outputs["area"]) == pytest.approx((8, 4, 2, 4), abs=1e-5)
    assert best.active == ["wide"]
    assert (best.multipliers["wide"], best.equality_multipliers["sum"]) == pytest.approx((4, -2), abs=1e-4)
    assert {"w", "t[1]", "thick[0]", "sum", "status"} <= set(result.to_dataframe())
    assert "area" in str(result)
    assert pickle.loads(pickle.dumps(result)).best.fun == best.fun


def test_scipy_bounds_and_constraints():
    limits = [
        optimize.LinearConstraint([[1, 1]], 1, 1),
        optimize.NonlinearConstraint(lambda x: x[0] ** 2, 0.64, np.inf),
    ]
    problem = js.Problem(lambda x: x @ x, optimize.Bounds([0, 0], [2, 2]), constraints=limits)
    np.testing.assert_allclose(js.minimize(problem, "de", constraints=js.Epsilon()).best.x, [0.8, 0.2], atol=1e-5)


def test_noise_is_new_for_each_evaluation():
    result = js.minimize(
        js.Problem(lambda x, key: jax.random.uniform(key), BOX, noisy=True), "de", runs=200, max_evals=199
    )
    assert result.fun.mean() == pytest.approx(1 / 200, rel=0.25)  # the least of 199 uniforms


@pytest.mark.parametrize("ranking", [js.Epsilon(), js.Penalty(1800), js.Penalty(1000, 2)])
def test_the_answer_is_feasible_whatever_the_search_ranks_by(ranking):
    result = js.minimize(TRUSS, "de", runs=4, max_evals=10_000, constraints=ranking)
    assert result.feasible.all()
    assert (result.fun >= TRUSS.optimum - 1e-12).all()
    if ranking == js.Penalty(1000, 2):  # the CAED paper's record is this cost, of an infeasible design
        np.testing.assert_allclose(result.info["penalized_cost"], 259.805046666742, rtol=1e-12)
    else:
        np.testing.assert_allclose(result.fun, TRUSS.optimum, rtol=1e-8)


def test_statistics_leave_out_infeasible_runs():
    needle = js.Problem(lambda x: x[0], [(0, 1)], lambda x: 0.9 - x[0])
    result = js.minimize(needle, js.DE(5), runs=40, max_evals=5)
    assert 0 < result.summary()["feasible"] == result.feasible.mean() < 1
    assert result.summary()["best"] == result.best.fun >= 0.9


def test_only_nan():
    result = js.minimize(js.Problem(lambda x: jnp.sqrt(-1 - x[0] ** 2), BOX), "pso", max_evals=100)
    assert (result.best.status, result.best.feasible) == (js.Status.ONLY_NAN, False)
    assert "Every point gave NaN" in str(result)


def test_bits_do_not_depend_on_runs_cores_or_slices(monkeypatch):
    whole = js.minimize(TRUSS, "mcoa", runs=11, max_evals=3000, batch_size=4)
    monkeypatch.setattr(batch, "cores", lambda: 3)
    monkeypatch.setattr(workers, "_SLICE_SECONDS", 1e-9)
    sliced = js.minimize(TRUSS, "mcoa", runs=6, max_evals=3000, batch_size=4)
    np.testing.assert_array_equal(sliced.x, whole.x[:6])
    np.testing.assert_array_equal(sliced.history.fun, whole.history.fun[:6])
    assert whole.batch_size == 4


def test_run_init_and_advance_agree_with_minimize():
    expected, key = js.minimize(SPHERE, "de", runs=3, seed=7, max_iters=20), js.run_key(7, 2)
    np.testing.assert_allclose(js.run(SPHERE, js.DE(), key, max_iters=20).x, expected.x[2], rtol=1e-10)
    keys = jax.vmap(lambda i: js.run_key(7, i))(jnp.arange(3))
    batched = jax.jit(jax.vmap(lambda key: js.run(SPHERE, js.DE(), key, max_iters=20)))(keys)
    np.testing.assert_allclose(batched.x, expected.x, rtol=1e-10)
    assert batched.best.run == expected.best.run
    half = js.advance(js.init(SPHERE, js.DE(), key, max_iters=20), 8)
    assert (half.done, half.result().status) == (False, js.Status.RUNNING)
    end = jax.jit(lambda run: js.advance(run, 100))(half)
    assert end.done
    np.testing.assert_allclose(end.result().x, expected.x[2], rtol=1e-10)


def test_run_under_nested_vmaps_of_keys_and_args():
    def solve(key, aim):
        problem = js.Problem(lambda x, aim: jnp.sum((x - aim) ** 2), [(-5, 5)] * 6, args=aim)
        return js.run(problem, js.PSO(), key, max_iters=10).x

    keys, aims = jax.random.split(jax.random.key(0), 2), np.array([-1.0, 0.5, 2.0])
    grid = jax.vmap(jax.vmap(solve, (0, None)), (None, 0))(keys, aims)
    np.testing.assert_allclose(grid, [[solve(key, aim) for key in keys] for aim in aims], rtol=1e-9)


def test_a_traced_result_can_be_flattened():
    problem = js.Problem(lambda x: x["a"] + x["b"], {"a": (1, 1), "b": (2, 2)})
    flat = jax.jit(lambda key: js.run(problem, js.PSO(), key, max_evals=30).flat().x)
    assert flat(jax.random.key(0)).tolist() == [1, 2]


def test_an_interrupt_of_brief_work_leaves_whole_rows(monkeypatch):
    solve, store = js.compile_runs(SPHERE, "de", max_evals=60), workers.Work._store
    expected = solve()

    def interrupted(work, *_):
        monkeypatch.setattr(workers.Work, "_store", store)
        work.rows().nfev[:] = 60  # one column of many
        raise KeyboardInterrupt

    monkeypatch.setattr(workers.Work, "_store", interrupted)
    with pytest.raises(KeyboardInterrupt) as caught:
        solve()
    np.testing.assert_array_equal(caught.value.swarm_result.x, expected.x)


def test_an_interrupt_while_a_thread_starts_ends_it_and_keeps_its_rows(monkeypatch):
    start, store, stored, started = workers.in_background, workers.Work._store, threading.Event(), []

    def interrupted(*arguments, **options):
        started.append(start(*arguments, **options))
        stored.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(workers, "in_background", interrupted)
    monkeypatch.setattr(workers.Work, "_store", lambda *arguments: (store(*arguments), stored.set())[0])
    with pytest.raises(KeyboardInterrupt) as caught:
        js.minimize(SPHERE, "de", max_evals=2e9)
    assert caught.value.swarm_result.status.tolist() == [js.Status.INTERRUPTED]
    assert started[0].exception(10) is None


def test_captured_values_are_never_stale():
    centre, table = 1.0, np.zeros(3)

    def solve():
        inner = jax.jit(lambda x: jnp.sum(jax.nn.softplus(x - table) + jax.nn.softplus(table - x)))
        return js.minimize(js.Problem(lambda x: inner(x - centre), BOX), "de", max_evals=5000).best.x

    np.testing.assert_allclose(solve(), 1, atol=1e-3)
    with compilations() as compiled:
        solve()
    assert not compiled
    centre = 2.0
    np.testing.assert_allclose(solve(), 2, atol=1e-3)
    table = table + 1
    np.testing.assert_allclose(solve(), 3, atol=1e-3)


@pytest.mark.parametrize("make", [js.Problem, js.Problem.from_python])
def test_discarded_problems_are_freed(make):
    def solve():
        data = np.ones(3)

        def objective(x):
            return ((x - data) ** 2).sum()

        js.minimize(make(objective, BOX), "de", max_evals=100)
        return weakref.ref(objective), weakref.ref(data)

    references = solve()
    gc.collect()
    assert all(reference() is None for reference in references)


def test_a_family_shares_one_program_and_changes_no_result():
    suite = {name: js.problems.get(name, dim=4) for name in ("f1", "f5", "f9")}
    suite |= {a: js.Problem(lambda x, a=a: ((x - a) ** 2).sum(), [(-5, 5)] * 4) for a in range(20)}  # one branch
    models = share({name: problem.model(np.dtype(float))[0] for name, problem in suite.items()})
    with compilations() as compiled:
        shared = {name: js.compile_runs(suite[name], "de", models[name], max_iters=20)() for name in suite}
    assert len(compiled) == 1
    for name, problem in suite.items():
        np.testing.assert_allclose(shared[name].x, js.minimize(problem, "de", max_iters=20).x, rtol=1e-10)


@pytest.mark.parametrize(
    "algorithm",
    [js.ED(1), js.CAED(2), js.DBO(2), js.SABO(1), js.GWO(2), js.CS(1), js.COA(30, max_cuckoos=2, clusters=3)],
)
def test_tiny_populations_in_one_variable(algorithm):
    result = js.minimize(js.Problem(lambda x: (x[0] - 1) ** 2, [(-5, 5)]), algorithm, max_evals=300)
    assert result.best.nfev == 300
    assert result.best.fun <= result.history.fun[0, 0] < 36


def test_cuckoo_stops():
    def solve(**settings):
        return js.minimize(
            TRUSS, js.MCOA(max_cuckoos=10, max_mothers=settings.pop("mothers", 1e9), **settings), max_evals=10**7
        ).best

    counted, collapsed, shrunk = solve(mothers=500), solve(min_variance=1e-6), solve(radius=1e-300)
    assert {counted.status, collapsed.status, shrunk.status} == {js.Status.CONVERGED}
    assert 500 <= counted.info["mothers"] < 540 < counted.nfev / 3
    assert max(collapsed.nit, shrunk.nit) < 400


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: js.Problem(sum, [(0, 1), (3, 2)]), r"x\[1\].*reversed"),
        (lambda: js.Problem(sum, {"a": (0, np.nan)}), "of a.*finite"),
        (lambda: js.Problem(sum, [(0, np.inf)]), "finite"),
        (lambda: js.Problem(sum, [(0, None)]), "finite"),
        (lambda: js.Problem(sum, []), "1 to"),
        (lambda: js.Problem(sum, (0, 1)), "one entry for each variable"),
        (lambda: js.Problem(sum, [js.Integer(0.5, 3)]), "whole"),
        (lambda: js.Problem(sum, [js.Log(0, 3)]), "positive"),
        (lambda: js.Choice([]), "empty catalogue"),
        (lambda: js.minimize(js.Problem(lambda x: x, BOX)), r"one number.*\(3,\)"),
        (lambda: js.minimize(js.Problem(lambda x: None, BOX)), "one number"),
        (lambda: js.minimize(js.Problem(lambda x: np.sin(x[0]), BOX)), "from_python"),
        (lambda: js.minimize(js.Problem(lambda x: 1 if x[0] > 0 else 0, BOX)), "from_python"),
        (lambda: js.minimize(js.Problem(lambda x, a: a, BOX)), r"called as f\(x\)"),
        (lambda: js.minimize(js.Problem(jnp.sum, BOX, lambda x: x[0] < 1)), "a - b"),
        (lambda: js.minimize(js.Problem(lambda x: x[3], BOX)), "index"),
        (lambda: js.minimize(js.Problem(jnp.sum, BOX, jax.checkpoint(jax.jit(lambda x: x[3])))), "index 3"),
        (
            lambda: js.minimize(js.Problem(sum, BOX, {"constraints": sum}, constraints={"type": "ineq", "fun": sum})),
            'Rename the inequality "constraints"',
        ),
        (lambda: js.minimize(SPHERE, "de", max_evals=49), "below the first population"),
        (lambda: js.minimize(SPHERE, "mcao"), "Did you mean 'MCOA'"),
        (lambda: js.minimize(SPHERE, max_eval=5), "Did you mean 'max_evals'"),
        (lambda: js.minimize(SPHERE, runs=10**9, history=10**4), "memory"),
        (lambda: js.minimize(js.problems.get("f1", dim=10**5), js.PSO(10**5)), "memory"),
        (lambda: js.minimize(js.problems.get("f1", dim=10**6), "cmaes"), "memory"),
        (lambda: js.minimize(SPHERE, dtype="float16"), "dtype"),
        (lambda: js.PSO(inertai=1), "Did you mean 'inertia'"),
        (lambda: js.DE(crossover=2), r"DE.crossover.*\[0, 1\]"),
        (lambda: js.problems.get("welded_bean"), "Did you mean 'welded_beam'"),
        (lambda: js.run(SPHERE, "de", 0), "key must be"),
    ],
)
def test_bad_input_is_refused_before_compiling(call, message):
    with compilations() as compiled, pytest.raises((ValueError, TypeError), match=message):
        call()
    assert not compiled


def test_annotations_may_name_what_only_a_type_checker_imports():
    def objective(x: Array) -> Array:  # noqa: F821
        return (x**2).sum()

    class MyAlgorithm(js.DE):
        mode: Mode = "plain"  # noqa: F821
        weights: Array | None = None  # noqa: F821

    assert MyAlgorithm.traced_fields == ("mutation", "crossover", "weights")
    assert js.Problem(objective, [(-1, 1)] * 2).evaluate([0.5, 1]).f == 1.25


def test_every_public_signature_can_be_inspected():
    """As notebooks and `mock.autospec` do."""
    public = [getattr(js, name) for name in js.__all__]
    methods = [member for kind in public if isinstance(kind, type) for member in vars(kind).values()]
    assert len([inspect.signature(thing) for thing in public + methods if inspect.isfunction(thing)]) > 100


def test_a_budget_in_steps_is_sliced_like_one_in_evaluations():
    shares = []
    for budget in ({"max_iters": 99}, {"max_evals": 3000}):
        runs = batch.Batch(prepare(js.problems.get("f16"), "pso", **budget)[0], None, 1, None)
        runs.solve(0, False)
        shares.append(runs.program.runs_in_a_slice(runs.limits) / runs.program.quota)
    assert shares == pytest.approx([1 / 3099] * 2)
