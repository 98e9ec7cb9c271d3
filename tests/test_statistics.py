"""The statistics, against SciPy and by hand."""

import numpy as np
import pytest
from scipy import stats

from experiments import mcoa_paper
from jaxopt_swarm.study import statistics


def test_friedman_agrees_with_scipy_under_ties():
    scores = np.random.default_rng(0).integers(0, 4, (12, 5)) + np.arange(5) // 2
    ours, theirs = statistics.friedman(scores), stats.friedmanchisquare(*scores.T)
    assert (ours.statistic, ours.p_value) == pytest.approx((theirs.statistic, theirs.pvalue))
    assert ours.critical_difference == pytest.approx(2.728 * np.sqrt(5 * 6 / (6 * 12)), rel=1e-3)  # Demsar's table


def test_all_ties_give_no_nan():
    assert statistics.friedman(np.ones((4, 3)))[1:3] == (0, 1)
    assert statistics.rank_sum([1, 1], [1, 1]) == (1, 0.5)
    assert statistics.signed_rank(np.zeros(5)) == 1


def test_holm_and_effect_size():
    np.testing.assert_allclose(statistics.holm([0.04, 0.01, 0.03, 0.5]), [0.09, 0.04, 0.09, 0.5])
    assert statistics.rank_sum([1, 2], [2, 3])[1] == 3.5 / 4


def test_places_floor_errors_and_put_infeasible_runs_last():
    cost, violation = np.array([1e-200, 1e-30, 5, -9, -9, np.nan]), np.array([0, 0, 0, 2, 1, 0.0])
    for optimum in (0, None):
        assert statistics.places(cost, violation, optimum).tolist() == [0, 0, 1, 3, 2, 4]


def test_table_18_does_not_follow_from_the_papers_tables():
    rows = {(problem, method): (printed, redone) for problem, method, printed, redone in mcoa_paper.friedman_table()}
    assert rows["three_bar_truss", "sum of ranks"][0] == 99.49  # thirteen ranks must sum to 91
    assert rows["speed_reducer", "MCOA"] == (1.33, 4.33)
    assert rows["speed_reducer", "DELC"][1] < rows["speed_reducer", "MCOA"][1]
