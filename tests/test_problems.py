"""The built-in problems at published points."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxopt_swarm as js

CEC = {
    k: v
    for k, v in json.loads((Path(__file__).parent / "cec2020_check_points.json").read_text()).items()
    if k != "source"
}
VARIANTS = [("speed_reducer", "long_shaft"), ("pressure_vessel", "discrete"), ("cantilever_beam", "as_run")]
# fmt: off
PRINTED = {  # the MCOA paper's Tables 2, 5, 8, 11 and 14
    "three_bar_truss": (
        [0.788675151948805, 0.408248241379362], 263.8958433764686, [0, -1.464101670937613, -0.535898329062387]),
    "speed_reducer": (
        [3.49999951, 0.7, 17, 7.3, 7.7153196413, 3.3502146714, 5.2866541522], 2994.470670417488,
        [-0.073915150745995, -0.197998414861727, -0.499172251273758, -0.904643892007089, -4.749145632310103e-9,
         1.774405637977594e-7, -0.7025, 1.400000195772577e-7, -0.583333391666667, -0.051325752452055, -9.5757536e-9]),
    "pressure_vessel": (
        [0.7781686026356, 0.3846491895836, 40.3196214648214, 199.9999630313444], 5885.332227459378,
        [9.163545311441368e-8, -8.092038150664394e-10, -0.006047934060916, -40.000036968655593]),
    "spring": (
        [0.051690248631955, 0.356746270413256, 11.28730163628882], 0.01266524157469,
        [-6.131154963728847e-7, -8.878430024505946e-8, -4.053838396206322, -0.727708987303193]),
    "welded_beam": (
        [0.20572963953, 3.47048867683, 9.03662392447, 0.20572963972], 1.724852311657462,
        [-3.47852965205675e-5, -8.406527558690868e-5, -1.900000157206705e-10, -3.432983782432989, -0.08072963953,
         -0.235540322647854, -3.789164111367427e-7]),
}
AWAY = [
    9183.673469388, 286.3170107693, 52857.14285714, 71.42857142857, 25181991.60516, 9131, 1.34050025716, 17.37447115131,
    75.05273771115, 20.70781374018, 83.67637679871, 47134023.18605, 103567777.7204, 10.95955987362, 6.196101560693,
    24.34895833333, 13.5056393664, 278, -1.002308873561, -0.4784007916743, -0.1898292345497,
    -0.2425980164759, -0.300431503611,
]
# fmt: on


@pytest.mark.parametrize("name", PRINTED)
def test_printed_designs(name):
    x, f, g = PRINTED[name]
    value = js.problems.get(name).evaluate(x)
    assert value.f == pytest.approx(f, abs=1e-11)
    np.testing.assert_allclose(value.g, g, atol=1e-9, rtol=0)
    if name in ("speed_reducer", "pressure_vessel"):  # the paper's two records
        assert not value.feasible
        assert value.f < js.problems.get(name).optimum


@pytest.mark.parametrize(("name", "variant"), [(name, None) for name in js.problems.engineering.DESIGNS] + VARIANTS)
def test_solutions_are_feasible_and_optimal(name, variant):
    problem = js.problems.get(name, **({"variant": variant} if variant else {}))
    value = problem.evaluate(problem.solution)
    assert value.feasible
    assert 0 <= value.f / problem.optimum - 1 < 1e-10


@pytest.mark.parametrize(
    ("number", "options", "expected"),
    [(i, {}, value) for i, value in enumerate(AWAY, 1)]
    + [(6, {"variant": "matlab"}, 9113.494897959), (20, {"variant": "matlab"}, -0.4776135517906)],
)
def test_classic_functions(number, options, expected):
    problem = js.problems.get(f"F{number}", **options, **({"dim": 5} if number < 14 else {}))
    noise = float(problem.evaluate(problem.solution).f) if number == 7 else 0
    low, high, n = problem.space.low, problem.space.high, problem.dim
    assert problem.evaluate(low + (high - low) * np.arange(1, n + 1) / (n + 2)).f - noise == pytest.approx(
        expected, rel=1e-11
    )
    assert problem.evaluate(problem.solution).f - noise == pytest.approx(problem.optimum, abs=1e-11)
    assert number != 7 or 0 < problem.evaluate(problem.solution, js.run_key(5)).f != noise


@pytest.mark.parametrize("name", ["f1", "f5", "f8", "f12", "f15", "f17", "f19"])
def test_moved_functions_keep_their_optimum(name):
    plain = js.problems.get(name, **({"dim": 3} if len(name) == 2 or name == "f12" else {}))
    moved = js.problems.transformed(plain, shift=0.1, rotate=True, seed=4)
    low, high = moved.space.low, moved.space.high
    np.testing.assert_allclose(abs(moved.solution - plain.solution), 0.1 * (high - low))
    assert ((low <= moved.solution) & (moved.solution <= high)).all()
    assert moved.evaluate(moved.solution).f == pytest.approx(plain.optimum, abs=1e-10)
    points = np.random.default_rng(0).uniform(low, high, (100_000, moved.dim))
    assert np.nanmin(jax.jit(jax.vmap(moved.objective))(points)) > plain.optimum


def test_outputs_move_with_the_objective():
    plain = js.problems.get("f1", dim=2).replace(outputs=lambda x: {"offset": x})
    moved = js.problems.transformed(plain, shift=0.1)
    np.testing.assert_allclose(moved.outputs(moved.solution + 1)["offset"], [1, 1])


@pytest.mark.parametrize("name", CEC)
def test_cec2020_check_points(name):
    problem = js.problems.get(name)
    for point in CEC[name]:
        value = problem.evaluate(point["x"])
        ours, theirs = (
            np.concatenate([[value.f], value.g, value.h]),
            np.concatenate([point.get(k, []) for k in "fgh"]),
        )
        assert (abs(ours - theirs) <= 1e-8 * np.maximum(1, abs(theirs))).all()
    best = problem.evaluate(CEC[name][0]["x"])
    assert best.violation < 1e-12
    assert best.f == pytest.approx(problem.optimum, rel=1e-6, abs=1e-11)
