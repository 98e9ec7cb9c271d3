"""Rank statistics on plain arrays. Lower is better throughout."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

ERROR_FLOOR = 1e-8


def errors(cost: np.ndarray, optimum: float, floor: float = ERROR_FLOOR, scale: float = 1) -> np.ndarray:
    """cost - optimum, and 0 where that is within `floor` times `scale`, or times the optimum if that is larger."""
    error = cost - optimum
    return np.where(abs(error) <= floor * max(scale, abs(optimum)), 0, error)


def places(
    cost: np.ndarray, violation: np.ndarray, optimum: float | None = None, floor: float = ERROR_FLOOR, scale: float = 1
) -> np.ndarray:
    """Whole numbers that order the runs of one problem.

    Feasible runs come first, by their error; without a known optimum it is measured from the best run.
    Infeasible runs follow by their violation, and runs without a value are last.
    """
    feasible = (violation == 0) & ~np.isnan(cost)
    if optimum is None or np.isnan(optimum):
        optimum = min(cost[feasible & np.isfinite(cost)], default=0.0)
    missed = np.where(np.isnan(cost) | np.isnan(violation), np.inf, violation)
    keys = np.column_stack([missed, np.where(feasible, errors(cost, optimum, floor, scale), 0)])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel()


def holm(p_values: Any) -> np.ndarray:
    """p-values adjusted for being tested together."""
    p_values = np.asarray(p_values, float)
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


class Friedman(NamedTuple):
    mean_ranks: Any
    statistic: float
    p_value: float
    holm: Any  # adjusted p-values of each algorithm against the best ranked
    critical_difference: float  # Nemenyi's, between mean ranks


def friedman(scores: Any, alpha: float = 0.05) -> Friedman:
    """The test over a table with a row for each problem and a column for each algorithm.

    If every row is a tie, the statistic is 0 and p is 1.
    """
    ranks = stats.rankdata(scores, axis=1)
    (blocks, k), mean = ranks.shape, ranks.mean(0)
    if k < 2:
        return Friedman(mean, 0.0, 1.0, np.ones(k), 0.0)
    # SciPy's function refuses two algorithms. This form of the statistic includes the correction for ties.
    scatter = ((ranks - (k + 1) / 2) ** 2).sum()
    statistic = (k - 1) * blocks**2 * ((mean - (k + 1) / 2) ** 2).sum() / scatter if scatter else 0.0
    error, others, adjusted = np.sqrt(k * (k + 1) / (6 * blocks)), np.arange(k) != mean.argmin(), np.ones(k)
    adjusted[others] = holm(2 * stats.norm.sf((mean[others] - mean.min()) / error))
    difference = stats.studentized_range.ppf(1 - alpha, k, np.inf) / np.sqrt(2) * error
    return Friedman(mean, float(statistic), float(stats.chi2.sf(statistic, k - 1)), adjusted, float(difference))


def rank_sum(a: Any, b: Any) -> tuple[float, float]:
    """Wilcoxon's two-sided p, and Vargha and Delaney's A12: the chance that a run of `a` beats one of `b`."""
    if len(np.unique(np.concatenate([a, b]))) == 1:
        return 1.0, 0.5
    test = stats.mannwhitneyu(b, a)
    return float(test.pvalue), float(test.statistic / (len(a) * len(b)))


def signed_rank(differences: Any) -> float:
    """Wilcoxon's two-sided p for paired differences. Zeros are dropped; with nothing left, p is 1."""
    differences = np.round(differences, 12)
    return float(stats.wilcoxon(differences[differences != 0]).pvalue) if differences.any() else 1.0
