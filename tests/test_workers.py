"""`from_python` with worker processes."""

import os
import sys
import threading
import time

import numpy as np
import psutil
import pytest

import jaxopt_swarm as js

BOX = [(-2, 2)] * 2


def logged(function, folder):
    """`function`, leaving a byte for each call in a file for each process."""

    def call(x):
        with open(folder / str(os.getpid()), "ab") as log:
            log.write(b".")
        return function(x)

    return call


def calls_by_process(folder):
    return {int(path.name): path.stat().st_size for path in folder.iterdir()}


@pytest.mark.parametrize("vectorized", [False, True])
def test_the_same_runs_and_outputs_as_in_one_process(vectorized):
    reused = np.empty(50)

    def simulate(x):  # a plateau, on which all runs tie at different points
        f = np.maximum((x**2).sum(-1), 1)
        reused[: f.size] = f
        return reused[: f.size], {"first": x[..., 0], "process": os.getpid()}

    def solve(workers):
        limit = {"type": "ineq", "fun": lambda x: x[0]}
        problem = js.Problem.from_python(simulate, BOX, vectorized=vectorized, workers=workers, constraints=limit)
        return js.minimize(problem, "de", runs=4, max_evals=200)

    alone, shared = solve(1), solve(3)
    assert shared.to_dataframe().equals(alone.to_dataframe())
    assert shared.best.outputs["first"] == shared.best.x[0] == alone.x[0, 0]
    assert shared.best.outputs["process"] != os.getpid()


def test_one_set_of_workers_gets_the_data_once_and_ends_with_the_search(tmp_path):
    class Data:
        def __reduce__(self):
            sent.append(self)
            return float, (offset,)

    def simulate(x):
        return float(x @ x) * 0 + data, {"jax": "jax" in sys.modules}

    sent, data, offset = [], Data(), 3
    solve = js.compile_runs(js.Problem.from_python(logged(simulate, tmp_path), BOX, workers=2), "de", max_evals=2000)
    best, calls = solve().best, calls_by_process(tmp_path)
    assert (best.fun, best.outputs["jax"], len(sent), sum(calls.values())) == (3, False, 1, 2000)
    assert len(calls) <= 2
    assert not any(map(psutil.pid_exists, calls))
    offset = 4
    assert solve().best.fun == 4


def test_runs_that_evaluate_one_point_at_a_time_go_side_by_side(tmp_path):
    class Lone(js.Algorithm):
        population: int = 1

        def step(self, state, ctx, key):
            return state, ctx.evaluate(ctx.best_x)[0]

    def meet(x):
        deadline = time.monotonic() + 60
        while len(list(tmp_path.iterdir())) < 2:
            assert time.monotonic() < deadline, "no second call began"
            time.sleep(0.01)
        return float(x @ x)

    problem = js.Problem.from_python(logged(meet, tmp_path), BOX, workers=2)
    assert js.minimize(problem, Lone(), runs=2, max_evals=3).nfev.tolist() == [3, 3]


def test_a_failure_ends_all_runs_and_every_call_is_counted(tmp_path):
    def fragile(x):
        if x @ x < 1e-4:
            raise ZeroDivisionError("mesh")
        return float(x @ x)

    with pytest.raises(ZeroDivisionError, match="mesh") as caught:
        js.minimize(js.Problem.from_python(logged(fragile, tmp_path), BOX, workers=2), "de", runs=9, max_evals=10**5)
    partial, point = caught.value.swarm_result, caught.value.swarm_point
    assert point @ point < 1e-4
    assert "in fragile" in str(caught.value.__cause__)
    assert partial.nfev.sum() == sum(calls_by_process(tmp_path).values())
    assert set(partial.status) == {js.Status.INTERRUPTED}


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x, lock=threading.Lock(): 0.0, "must be picklable"), (lambda x: os._exit(3), "terminated")],  # noqa: B008
)
def test_a_function_that_cannot_work_is_named(function, message):
    with pytest.raises((TypeError, RuntimeError), match=message):
        js.minimize(js.Problem.from_python(function, BOX, workers=2), "de", max_evals=200)
