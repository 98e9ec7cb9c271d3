"""A function that holds Python objects is known again at its next trace, and told from all that differ."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxopt_swarm as js
from jaxopt_swarm.core import jacobians
from jaxopt_swarm.engine import single
from jaxopt_swarm.engine.contract import compilations
from jaxopt_swarm.engine.job import prepare
from jaxopt_swarm.study.fingerprint import of_problem

BOX, FLOAT = [(-2, 2)] * 2, np.dtype("float64")


def traced(objective):
    return js.Problem(objective, BOX).model(FLOAT)[0].function


def scaled(x, factor=1):
    return factor * np.sum(np.square(x), -1)


def called_back(function, x):
    return jax.pure_callback(function, x[0], x, vmap_method="expand_dims")


def root(x, a):
    return lax.custom_root(lambda y: a * y - x.sum(), 0.0, lambda f, y: y - f(y) / a, lambda g, y: y / g(1.0))


def cubic_root(x, a):
    optimistix = pytest.importorskip("optimistix")
    newton = optimistix.Newton(1e-12, 1e-12)
    return optimistix.root_find(lambda y, b: y**3 + a * y - b, newton, jnp.zeros(()), x.sum()).value


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a: called_back(functools.partial(scaled, factor=a), x),
        lambda x, a: called_back(lambda x, factor=a: scaled(x, factor), x),
        lambda x, a: (jax.debug.callback(print, x, str(a)), x.sum())[1],
        lambda x, a: lax.reduce(x, 0.0, lambda p, q, a=a: p + q + a * p * q, [0]),
        root,
        cubic_root,
    ],
)
def test_a_new_trace_equals_the_last_unless_something_changed(function):
    problems = [js.Problem(functools.partial(function, a=a), BOX) for a in (2.0, 2.0, 3.0)]
    first, again, other = models = [problem.model(FLOAT)[0] for problem in problems]
    assert first.function == again.function != other.function
    first, again, other = map(of_problem, problems, models, strict=True)  # what a study resumes by
    assert first == again != other


def test_a_callback_reads_its_own_variables():
    def make():
        factor = 1

        def change(new):
            nonlocal factor
            factor = new

        return js.Problem(lambda x: called_back(lambda x: factor + scaled(x), x), BOX), change

    (first, change), (second, _) = make(), make()
    solve = functools.partial(js.minimize, algorithm=js.DE(4), max_evals=4, x0=[0, 0])
    assert solve(first).best.fun == 1
    change(5)
    with compilations() as events:
        assert solve(first).best.fun == 5
    assert not events
    assert solve(second).best.fun == 1


def test_two_empty_logs_are_two_functions():
    def logging_to(log):
        return traced(lambda x: (jax.debug.callback(functools.partial(list.append, log), x), x.sum())[1])

    assert logging_to([]) != logging_to([])


def test_only_a_search_that_takes_derivatives_traces_their_rules(monkeypatch):
    def with_slope(slope):
        @jax.custom_jvp
        def total(x):
            return x.sum()

        total.defjvp(lambda x, change: (x[0].sum(), slope * change[0].sum()))
        return js.Problem(total, BOX)

    class Mine(js.DE):
        pass

    with monkeypatch.context() as patch:
        patch.delattr(jacobians, "derivatives")
        assert prepare(with_slope(1.0), "de")[0].model.function == prepare(with_slope(2.0), "de")[0].model.function
    for slope in (1.0, 2.0):
        problem = with_slope(slope)
        jobs = [prepare(problem, algorithm)[0] for algorithm in ("auto", js.Polish(js.DE()), Mine())]
        jobs.append(prepare(problem.replace(inequality=lambda x: x[0]), "de")[0])
        jobs.append(single._job(problem, "de", {}))
        for job in jobs:
            assert job.model.jacobian(jnp.ones(2))[0].tolist() == [slope, slope]


def test_a_rule_that_refuses_leaves_differences():
    @jax.custom_jvp
    def stubborn(x):
        return x.sum()

    @stubborn.defjvp
    def _(x, change):
        raise RuntimeError("not differentiable")

    assert traced(stubborn).versions.method is None
