"""Algorithms side by side: the tables and tests of a paper's comparison section."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core import checks
from ..engine.result import Result, Status, summarize
from . import statistics
from .bias import Audit
from .scales import scales_of
from .statistics import ERROR_FLOOR, Friedman
from .store import Store
from .sweep_result import Rate

_BUDGET_TOLERANCE = 0.01


def _rows(problem: str, algorithm: str, result: Result) -> pd.DataFrame:
    about, rows = result.about, result.rows()
    return pd.DataFrame(
        {
            "problem": problem,
            "algorithm": algorithm,
            "fun": rows.fun.astype(float),
            "violation": rows.violation.astype(float),
            "nfev": rows.nfev,
            # A run that its limit of steps ended had only the evaluations that it used.
            "budget": about.max_evals
            if about and about.max_evals and not (rows.status == Status.MAX_ITERS).any()
            else rows.nfev.max(),
        }
    )


class Comparison:
    """The runs of several algorithms on several problems.

    Rules, in every test and rate: infeasible runs rank last, by violation; errors within `floor` of the
    optimum (or, if it is unknown, of the best run) count as 0; all-tied samples give p = 1. Tests refuse
    budgets that differ by more than 1 % unless `unequal_budgets` is set, and use the problems that every
    algorithm has run.

    Args:
        results: By (problem, algorithm).
        rivals: Further runs, as `read_rivals` gives them.
        scales: By problem, the size of an objective that is tiny throughout. Floors and tolerances shrink with it.
            By default it is measured, unless the results come from files.
    """

    def __init__(
        self,
        results: Mapping[tuple[str, str], Result],
        rivals: pd.DataFrame | None = None,
        *,
        floor: float = ERROR_FLOOR,
        alpha: float = 0.05,
        unequal_budgets: bool = False,
        scales: Mapping[str, float] | None = None,
        audits: Mapping[str, Audit] | None = None,
        missing: Mapping[tuple[str, str], str] | None = None,
        manifest: Mapping[str, Any] | None = None,
    ) -> None:
        self.results, self.audits, self.missing = dict(results), dict(audits or {}), dict(missing or {})
        self.floor, self.alpha = checks.real("floor", floor, 0), checks.real("alpha", alpha, 1e-12, 0.5)
        self.unequal_budgets, self.manifest = unequal_budgets, dict(manifest or {})
        if not self.results:
            raise ValueError(
                "There are no finished cells to compare." + "".join(f"\n{c}: {why}" for c, why in self.missing.items())
            )
        frames = [_rows(*cell, result) for cell, result in self.results.items()]
        runs = pd.concat(frames + ([] if rivals is None else [rivals]), ignore_index=True)
        self.signs = {problem: result.signature.sign for (problem, _), result in self.results.items()}
        self.optima = {
            problem: result.about.optimum if result.about else None for (problem, _), result in self.results.items()
        }
        runs = runs[runs.problem.isin(list(self.signs))].reset_index(drop=True)
        runs["feasible"], runs["cost"] = (
            (runs.violation == 0) & runs.fun.notna(),
            runs.fun * runs.problem.map(self.signs),
        )
        self.problems, self.algorithms = list(runs.problem.unique()), list(runs.algorithm.unique())
        sizes = scales_of(self.results) if scales is None else scales
        self.scales = {p: checks.real("scales", sizes.get(p, 1), 1e-300) for p in self.problems}
        self.references: dict[str, float] = {}  # the optimum as a cost, or else the best feasible run
        for problem, group in runs.groupby("problem", sort=False):
            known, found = self.optima[problem], group.cost[group.feasible & np.isfinite(group.cost)]
            reference = self.references[problem] = (
                min(found, default=0.0) if known is None else self.signs[problem] * known
            )
            cost, violation = group.cost.to_numpy(), group.violation.to_numpy()
            runs.loc[group.index, "place"] = statistics.places(cost, violation, reference, floor, self.scales[problem])
            runs.loc[group.index, "error"] = np.where(group.feasible, self._errors(problem, cost), np.inf)
        self.runs = runs

    @classmethod
    def load(cls, folder: str | Path, **options: Any) -> Comparison:
        """The study in `folder`. No code is executed."""
        return cls(**Store(folder).read() | options)

    def __getitem__(self, cell: tuple[str, str]) -> Result:
        return self.results[cell]

    def unit(self, problem: str) -> float:
        """What the floor and tolerances on this problem are shares of."""
        return max(self.scales[problem], abs(self.references[problem]))

    def _errors(self, problem: str, cost: np.ndarray) -> np.ndarray:
        return statistics.errors(cost, self.references[problem], self.floor, self.scales[problem])

    @functools.cached_property
    def cells(self) -> dict[tuple[str, str], pd.DataFrame]:
        groups = dict(list(self.runs.groupby(["problem", "algorithm"], sort=False)))
        return {(p, a): groups[p, a] for p in self.problems for a in self.algorithms if (p, a) in groups}

    def uneven(self) -> list[str]:
        """The problems on which the budgets differ."""
        budgets = self.runs.groupby("problem", sort=False).budget
        return [str(p) for p, differ in (budgets.max() > budgets.min() * (1 + _BUDGET_TOLERANCE)).items() if differ]

    def _require_equal_budgets(self) -> None:
        if (uneven := self.uneven()) and not self.unequal_budgets:
            budgets = {a: int(cell.budget.max()) for (p, a), cell in self.cells.items() if p == uneven[0]}
            raise ValueError(
                f"The budgets on {uneven[0]} differ: {budgets}. Give all the same max_evals, or accept this with "
                "unequal_budgets=True (--unequal-budgets)."
            )

    def complete(self) -> list[str]:
        """The problems that every algorithm has run."""
        return [p for p in self.problems if all((p, a) in self.cells for a in self.algorithms)]

    def _by_cell(self, rows: list[dict[str, Any]]) -> pd.DataFrame:
        return pd.DataFrame(rows, pd.MultiIndex.from_tuples(list(self.cells), names=["problem", "algorithm"]))

    def summary(self) -> pd.DataFrame:
        """The papers' row for each cell, over its feasible runs, and the share of those."""
        return self._by_cell([
            summarize(cell.fun.to_numpy(), cell.feasible.to_numpy(), cell.nfev.to_numpy(), self.signs[problem])
            for (problem, _), cell in self.cells.items()
        ])  # fmt: skip

    def error_history(self, problem: str, algorithm: str) -> tuple[np.ndarray, np.ndarray]:
        """Evaluations and errors at each run's checkpoints; a rival has only its last."""
        result = self.results.get((problem, algorithm))
        if result is None or result.history is None:
            cell = self.cells[problem, algorithm]
            return cell.nfev.to_numpy()[:, None], cell.error.to_numpy()[:, None]
        history = result.history
        errors = self._errors(problem, self.signs[problem] * history.fun.astype(float))
        return history.nfev, np.where(history.feasible, errors, np.inf)

    def success(self, tolerance: float = 1e-6) -> pd.DataFrame:
        """How often a run gets within `tolerance` times the `unit`, and the expected evaluations to do so.

        That is all the evaluations spent before reaching it, over the number of runs that did. A run is
        charged up to its first checkpoint there, so the figure errs upwards by at most one interval.
        """
        rows = []
        for (problem, algorithm), cell in self.cells.items():
            nfev, errors = self.error_history(problem, algorithm)
            reached = errors <= tolerance * self.unit(problem)
            wins = np.asarray(reached.any(1))
            spent = np.where(reached, nfev, nfev[:, -1:]).min(1).sum(dtype=float)
            rate, expected = Rate.of(wins), spent / wins.sum() if wins.any() else np.inf
            rows.append(
                {
                    "feasible": cell.feasible.mean(),
                    "success": rate.rate,
                    "low": float(rate.low),
                    "high": float(rate.high),
                    "expected evaluations": expected,
                }
            )
        return self._by_cell(rows)

    def ranks(self) -> pd.DataFrame:
        """On each problem, the algorithms ranked by their median run."""
        self._require_equal_budgets()
        medians = [[self.cells[p, a].place.median() for a in self.algorithms] for p in self.complete()]
        return pd.DataFrame(medians, self.complete(), self.algorithms, float).rank(axis=1)

    def friedman(self) -> Friedman:
        """Friedman's test on `ranks`, with Holm's post-hoc against the best ranked algorithm."""
        ranks = self.ranks()
        if ranks.empty:
            raise ValueError("No problem has been run by every algorithm, so there is nothing to rank.")
        test = statistics.friedman(ranks.to_numpy(), self.alpha)
        return test._replace(
            mean_ranks=pd.Series(test.mean_ranks, self.algorithms), holm=pd.Series(test.holm, self.algorithms)
        )

    def control(self, name: str | None = None) -> str:
        return self.algorithms[0] if name is None else checks.lookup("algorithm", name, self.algorithms)

    def rank_sum(self, control: str | None = None) -> pd.DataFrame:
        """`control` (by default the first algorithm) against each other one on each problem.

        "+" means that the control is significantly better. A12 is the chance that its run wins.
        """
        self._require_equal_budgets()
        control, rows = self.control(control), []
        for (problem, algorithm), cell in self.cells.items():
            if algorithm != control and (problem, control) in self.cells:
                p, a12 = statistics.rank_sum(self.cells[problem, control].place, cell.place)
                rows.append((problem, algorithm, p, a12, "=" if p >= self.alpha else "+" if a12 > 0.5 else "-"))
        return pd.DataFrame(rows, columns=["problem", "algorithm", "p", "A12", "outcome"]).set_index(
            ["problem", "algorithm"]
        )

    def pairwise(self, control: str | None = None) -> pd.DataFrame:
        """The +/=/- counts of `rank_sum`, and the signed-rank test across problems with Holm's adjustment.

        The paired difference on a problem is A12 - 1/2, which does not depend on the objective's scale.
        """
        rows = {
            algorithm: {sign: int((tests.outcome == sign).sum()) for sign in "+=-"}
            | {"mean A12": tests.A12.mean(), "signed-rank p": statistics.signed_rank(tests.A12.to_numpy() - 0.5)}
            for algorithm, tests in self.rank_sum(control).groupby("algorithm", sort=False)
        }
        table = pd.DataFrame.from_dict(rows, "index", columns=["+", "=", "-", "mean A12", "signed-rank p"])
        return table.assign(**{"Holm p": statistics.holm(table["signed-rank p"])}).rename_axis("algorithm")
