"""Code outside JAX: `from_python`, ask and tell, and SciPy's `method=`."""

import concurrent.futures
import os
import threading

import jax
import numpy as np
import pytest
from scipy import optimize
from tiers import slow

import jaxopt_swarm as js

BOX = [(-2, 2)] * 2


def disk(x):
    return x[..., 0] + x[..., 1], x[..., 0] ** 2 + x[..., 1] ** 2 - 1


@pytest.mark.parametrize("algorithm", ["auto", "ed", *slow("mcoa")])
def test_called_exactly_nfev_times_in_float64(algorithm):
    calls = []
    problem = js.Problem.from_python(lambda x: (calls.append(x), disk(x))[1], BOX, inequalities=1)
    result = js.minimize(problem, algorithm, runs=3, max_evals=401, batch_size=2, dtype="float32")
    assert len(calls) == result.nfev.sum() == 1203
    assert {(type(x), x.dtype.name) for x in calls} == {(np.ndarray, "float64")}
    assert result.best.fun == pytest.approx(-(2**0.5), abs=1e-4 if algorithm == "auto" else 0.1)


def test_every_way_of_calling_gives_the_same_run():
    def solve(**how):
        return js.minimize(js.Problem.from_python(lambda x: disk(x), BOX, 1, **how), "de", max_evals=333).x

    expected = solve()
    np.testing.assert_array_equal(solve(vectorized=True), expected)
    with js.AskTell(BOX, "de", inequalities=1, max_evals=333) as search:
        with pytest.raises(ValueError, match="shape"):
            search.tell([1.0])
        while not search.done:
            search.tell(*disk(search.ask()))
        np.testing.assert_array_equal(search.result().x, expected)
    key = js.run_key(0)
    np.testing.assert_allclose(js.run(js.Problem.from_python(disk, BOX, 1), "de", key, max_evals=333).x, expected[0])


def test_the_users_exception_comes_back_with_its_point_and_the_results():
    class Diverged(Exception):
        pass

    calls = []

    def fragile(x):
        calls.append(x)
        if len(calls) == 333:
            raise Diverged("mesh")
        return float(x @ x)

    with pytest.raises(Diverged, match="mesh") as caught:
        js.minimize(js.Problem.from_python(fragile, BOX), "de", runs=5, max_evals=200)
    partial = caught.value.swarm_result
    np.testing.assert_array_equal(caught.value.swarm_point, calls[-1])
    assert partial.nfev.tolist() == [200, 133]
    assert partial.status.tolist() == [js.Status.MAX_EVALS, js.Status.INTERRUPTED]
    assert partial.best.fun == min(x @ x for x in calls[:-1])
    with pytest.raises(ZeroDivisionError):
        js.run(js.Problem.from_python(lambda x: 1 / 0, BOX), js.Polish(js.DE()), jax.random.key(0), max_evals=200)


def test_a_masked_value_is_a_failure():
    problem = js.Problem.from_python(lambda x: 1 - np.ma.log(x[:, 0] / 2), BOX, vectorized=True)
    assert js.minimize(problem, "de", max_evals=1000).best.fun == 1
    with js.AskTell(BOX, "de", max_evals=50) as search:
        search.tell(np.ma.masked_less(np.arange(50), 7))
        assert search.result().best.fun == 7


@pytest.mark.parametrize("name", ["inequality", "equality", "constraints", "args", "outputs"])
def test_what_a_black_box_would_ignore_is_refused(name):
    with pytest.raises(ValueError, match=f"cannot be given {name}="):
        js.Problem.from_python(disk, BOX, 1).replace(**{name: {"type": "eq", "fun": sum}})


def test_solves_in_threads_keep_their_own_outputs_and_failures():
    def simulate(x):
        if len(both_begun) < 2:  # each solve's first point
            both_begun.append(x)
            meeting.wait(60)
        if np.array_equal(x, both_begun[0]):
            raise ZeroDivisionError
        return float(x @ x), {"x": x}

    both_begun, meeting = [], threading.Barrier(2)
    solve = js.compile_runs(js.Problem.from_python(simulate, BOX), "de", max_evals=200)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        tasks = [pool.submit(solve, seed=seed) for seed in range(2)]
    (best,) = [task.result().best for task in tasks if task.exception() is None]
    assert best.nfev == 200
    np.testing.assert_array_equal(best.outputs["x"], best.x)


def test_a_wrong_number_of_constraints_is_named():
    with pytest.raises(ValueError, match=r"g of shape.*inequalities="):
        js.minimize(js.Problem.from_python(disk, BOX), "de", max_evals=100)


def test_a_populations_constraints_must_come_in_rows():
    with js.AskTell(BOX, "de", inequalities=2, max_evals=50) as search:
        x = search.ask()
        for g in (x.T, x.T.ravel()):
            with pytest.raises(ValueError, match=r"\(50, 2\) was expected"):
                search.tell(x[:, 0], g)
        search.tell(x[:, 0], x)
        np.testing.assert_array_equal(search.result().g, search.result().x)


def test_ask_and_tell_can_end_early():
    search = js.AskTell({"a": (0, 1), "n": js.Integer(1, 3)}, "de", maximize=True)
    points = search.ask()
    search.tell(points["a"] * points["n"])
    best = search.result().best
    assert (best.nfev, best.fun, best.status) == (50, (points["a"] * points["n"]).max(), js.Status.INTERRUPTED)


def test_an_interrupted_tell_can_be_repeated(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    search = js.AskTell(BOX, "de", inequalities=1, max_evals=333)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(search._questions, "get", interrupt)
        search.tell(*disk(search.ask()))
    while not search.done:
        search.tell(*disk(search.ask()))
    expected = js.minimize(js.Problem.from_python(disk, BOX, 1), "de", max_evals=333)
    np.testing.assert_array_equal(search.result().x, expected.x)


def test_more_searches_than_cores_wait_side_by_side():
    searches = [js.AskTell(BOX, "de", inequalities=1, max_evals=333) for _ in range(os.cpu_count() + 16)]
    while not searches[0].done:
        for search in searches:
            search.tell(*disk(search.ask()))
    expected = js.minimize(js.Problem.from_python(disk, BOX, 1), "de", max_evals=333).x
    for search in searches:
        np.testing.assert_array_equal(search.result().x, expected)


def test_the_function_may_itself_use_jax_and_keep_its_points():
    matrix, seen = jax.numpy.ones((300, 300)), []

    def simulate(x):
        seen.append((x, x.copy()))
        return float((x[0] * matrix @ matrix).mean()) / 300 + x[1], -1.0

    best = js.minimize(js.Problem.from_python(simulate, BOX, 1), "de", max_evals=100).best
    np.testing.assert_array_equal(*zip(*seen, strict=True))
    assert best.fun == pytest.approx(min(x.sum() for x, _ in seen))


@pytest.mark.slow
def test_the_function_may_itself_search_in_more_threads_than_cores(python):
    code = """
import concurrent.futures, os, threading
import jaxopt_swarm as js
count = os.cpu_count() + 1
together = threading.Barrier(count, timeout=100)

def leader(x):
    together.wait()
    follower = js.Problem(lambda y, x: (y[0] - x[0]) ** 2 + x[0], [(0, 1)], args=x)
    return js.minimize(follower, "de", runs=3, max_evals=5000).best.fun

def solve(seed):
    best = js.minimize(js.Problem.from_python(leader, [(0, 1)]), js.DE(4), max_evals=8, seed=seed).best
    return abs(best.fun - best.x[0])

print(max(concurrent.futures.ThreadPoolExecutor(count).map(solve, range(count))))
"""
    assert float(python("-c", code).stdout) < 1e-12


@pytest.mark.slow
def test_as_a_scipy_method():
    limits = [{"type": "ineq", "fun": lambda x: 1 - np.hypot(*x)}, optimize.LinearConstraint([1, -1], 0.2, 0.2)]
    arguments = {"args": (2.0,), "bounds": optimize.Bounds(-2, 2), "constraints": limits}
    ours, theirs = (
        optimize.minimize(lambda x, c: -c * np.sum(x), [0, 0], method=method, options=options, **arguments)
        for method, options in ((js, {"maxfev": 500}), ("SLSQP", {"ftol": 1e-12}))
    )
    assert (ours.success, ours.nfev) == (True, 500)
    np.testing.assert_allclose(ours.x, theirs.x, atol=1e-5)
