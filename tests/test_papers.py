"""What the papers' numbers are, and are not. Each test backs a line of docs/errata.md."""

import numpy as np
import pytest

import jaxopt_swarm as js
from experiments import common, mcoa_paper


def test_mcoa_counts_mothers_only():
    study = js.Study.from_file(common.HERE / "mcoa.toml")
    mothers, everything = (
        mcoa_paper.solve(study, "three_bar_truss", "MCOA", 5235, mothers) for mothers in (True, False)
    )
    assert mothers.nfev.mean() == pytest.approx(50_000, rel=0.03)
    assert np.median(mothers.fun) < 263.8959424  # the published mean
    assert np.median(everything.fun) > 263.8961982  # the published worst


def test_the_vessels_published_worst_is_a_vessel_without_length():
    r = (1296000 * 3 / 4 / np.pi) ** (1 / 3)
    assert js.problems.get("pressure_vessel").evaluate([0.0193 * r, 0.00954 * r, r, 0]).f == pytest.approx(
        7534.5, abs=0.5
    )


def test_caeds_cantilever_needs_another_coefficient_and_a_penalty():
    beam = js.problems.get("cantilever_beam", variant="as_run")
    cost = js.minimize(beam, "de", runs=3, max_evals=30_000, constraints=js.Penalty(1000, 2)).info["penalized_cost"]
    np.testing.assert_allclose(cost, 13.3602585098, rtol=1e-9)
    assert cost.max() < common.published("caed_table3_cantilever")["min"].min() < beam.optimum


def test_caeds_best_and_worst_are_swapped():
    for name in ("caed_table3_cantilever", "caed_table4_three_bar_truss"):
        table = common.published(name)
        assert ((table.printed_worst <= table["median"]) & (table["median"] <= table.printed_best)).all()


@pytest.mark.slow
def test_caeds_table_2_is_for_30_variables_and_the_smooth_f6():
    def median(name, **options):
        return np.median(js.minimize(js.problems.get(name, **options), "gwo", runs=31, max_iters=500).fun)

    assert 5.7e-29 < median("f1") < 5.7e-27  # published: 5.66e-28
    assert median("f1", dim=50) > 1e-22
    assert median("f6") == 0
    assert median("f6", variant="matlab") == pytest.approx(0.758, abs=0.3)


@pytest.mark.slow
def test_caed_as_described_cannot_give_its_table():
    inferred, literal = (
        js.minimize(js.problems.get("f1"), js.CAED(reading=r), runs=11, max_iters=500).fun
        for r in ("inferred", "literal")
    )
    assert np.median(inferred) == 0  # as published
    assert literal.min() > 1e-30


def test_caeds_table_2_has_impossible_cells():
    table = common.published("caed_table2_classic23").set_index(["function", "statistic"]).sort_index()
    assert (table.loc[("F16", "best"), "value"] < 9 * js.problems.get("f16").optimum).all()
