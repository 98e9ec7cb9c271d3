"""The JAX algorithms against `equations`, fed the same random numbers."""

import functools

import equations
import jax
import numpy as np
import pytest
from tiers import quick

import jaxopt_swarm as js
from jaxopt_swarm.algorithms import coa
from jaxopt_swarm.core.random import Draws

STEPS = 12
LOW, HIGH = np.array([-4.0, -1.0, -6.0]), np.array([5.0, 3.0, 2.0])
FLOCK = {"max_cuckoos": 6, "max_eggs": 6, "radius": 1.0}
CASES = {
    "pso": (js.PSO(8), equations.pso),
    "de": (js.DE(8), equations.de),
    "de best": (js.DE(8, strategy="best/1/bin"), functools.partial(equations.de, best=True)),
    "gwo": (js.GWO(8), equations.gwo),
    "gjo": (js.GJO(8), equations.gjo),
    "aoa": (js.AOA(8), equations.aoa),
    "dbo": (js.DBO(30), equations.dbo),
    "scso": (js.SCSO(8), equations.scso),
    "bka": (js.BKA(8), equations.bka),
    "sabo": (js.SABO(8), equations.sabo),
    "cs": (js.CS(8), equations.cs),
    "ed": (js.ED(8), equations.ed),
    "caed": (js.CAED(8, tent=False), functools.partial(equations.ed, weight=True, lens="inferred")),
    "caed literal": (
        js.CAED(22, reading="literal", tent=False, weight=False),
        functools.partial(equations.ed, lens="literal"),
    ),
    "coa": (js.COA(**FLOCK), equations.coa),
    "mcoa": (js.MCOA(**FLOCK), functools.partial(equations.coa, shrink=True)),
}
SPARED = dict.fromkeys([*CASES, "shade", "lshade", "deviating"]).keys()


def objective(x):
    return ((x - np.array([1.0, 0.3, -2.0])) ** 2).sum() + 0.3 * x[0] * x[1]


@pytest.fixture
def drawn(monkeypatch):
    """Every random array, in the order in which the compiled run draws it."""
    log = []

    def logged(method):
        def draw(*arguments):
            value = method(*arguments)
            jax.debug.callback(lambda value: log.append(np.array(value)), value, ordered=True)
            return value

        return draw

    for name in ("uniform", "signed", "integers", "distinct", "permutation", "normal", "cauchy", "levy"):
        monkeypatch.setattr(Draws, name, logged(getattr(Draws, name)))
    return log


@pytest.mark.parametrize("name", CASES)
def test_steps_follow_the_equations(name, drawn):
    algorithm, reference = CASES[name]
    problem = js.Problem(lambda x: objective(x), np.column_stack([LOW, HIGH]))
    result = js.run(problem, algorithm, jax.random.key(3), max_iters=STEPS, history=STEPS, populations=True)
    jax.effects_barrier()
    draws, seen = iter(drawn), equations.Seen(objective)
    expected = reference(LOW + next(draws) * (HIGH - LOW), seen, LOW, HIGH, STEPS, draws)
    for step, (ours, theirs) in enumerate(zip(np.asarray(result.history.population), expected, strict=True)):
        np.testing.assert_allclose(ours[~np.isnan(ours[:, 0])], theirs, rtol=1e-8, atol=1e-9, err_msg=f"step {step}")
    assert result.nfev == seen.calls
    assert result.fun == pytest.approx(seen.f, rel=1e-9)
    assert next(draws, None) is None


@pytest.mark.parametrize("name", quick(SPARED, but=SPARED - {"pso", "de", "shade"}))
def test_spare_coordinates_change_nothing(name):
    """`minimize` rounds five variables up to eight on a CPU, and `init` does not. Levy variates have 7 digits."""
    extra = {"shade": js.SHADE(8), "lshade": js.LSHADE(70), "deviating": js.COA(deviation="uniform", clusters=2)}
    algorithm = extra.get(name) or CASES[name][0]
    problem = js.Problem(lambda x: objective(x[:3]) + x[3] * x[4], [(-4, 5)] * 4 + [js.Integer(1, 9)])
    options = {"max_iters": 6, "history": 2, "populations": True, "x0": [1, 1, 1, 1, 1]}
    padded = js.minimize(problem, algorithm, **options)
    plain = js.advance(js.init(problem, algorithm, js.run_key(0), **options), 6).result()
    assert padded.nfev[0] == plain.nfev
    np.testing.assert_allclose(padded.history.population[0], plain.history.population, atol=1e-6)
    np.testing.assert_allclose(padded.x[0], plain.x, atol=1e-6)


def test_a_subclass_gets_no_spare_coordinates():
    class Mine(js.DE):
        def info(self, state):
            return {"columns": state.x.shape[1]}

    class Declared(Mine):
        coordinatewise = True

    problem, spare = js.problems.get("f1", dim=5), 3 * (jax.default_backend() == "cpu")
    assert [js.minimize(problem, kind(), max_evals=50).info["columns"][0] for kind in (Mine, Declared)] == [
        5,
        5 + spare,
    ]


def test_caed_starts_along_the_tent_map():
    x = np.asarray(js.init(js.Problem(lambda x: x.sum(), [(0, 1)] * 6), js.CAED(), jax.random.key(0)).state.x)
    np.testing.assert_allclose(x[:, 1:], np.where(x < 0.3, x / 0.3, (1 - x) / 0.7)[:, :-1], rtol=1e-12)
    assert len(np.unique(x[:, 0])) == len(x)


@pytest.mark.parametrize("dim", [2, 8, 11])
@pytest.mark.parametrize("varied", [np.s_[:], np.s_[-1:]], ids=["every coordinate", "the last one"])
def test_only_eggs_equal_to_an_earlier_sibling_are_dropped(dim, varied):
    rng, eggs = np.random.default_rng(dim), np.zeros((5, 30, dim))
    eggs[..., varied] = rng.integers(0, 3, eggs[..., varied].shape)
    laid = np.arange(5)[:, None] < rng.integers(0, 6, 30)
    repeated = [[(eggs[:k, mother] == eggs[k, mother]).all(1).any() for mother in range(30)] for k in range(5)]
    np.testing.assert_array_equal(coa._distinct(eggs, laid), laid & ~np.array(repeated))


def test_mcoa_radius_follows_the_published_ratios():
    ratios = np.cumprod(np.array(js.MCOA().shrink(np.arange(1.0, 501))))
    np.testing.assert_allclose(ratios[[1, 9, 49, 99, 499]], [0.9676, 0.5454, 6.296e-3, 8.685e-6, 1.389e-32], rtol=1e-3)
