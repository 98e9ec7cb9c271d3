"""The CAED paper: Tables 2-4 beside ours, the convergence curves, the radar and the mean ranks."""

import time
from typing import Any

import numpy as np
import pandas as pd

import jaxopt_swarm as js
from jaxopt_swarm.cli import set_up_process

from .common import HERE, Page, parser, published

STATISTICS = {"best": "best", "mean": "mean", "median": "median", "worst": "worst", "std": "sd"}


def agree(ours: float, printed: float, optimum: float) -> bool:
    """Equal to the three printed digits, errors within a factor of 3, or both below 1e-8 with exponents
    within a quarter of each other. Rounding noise, below 1e-12 of a non-zero optimum, counts as 0."""
    if abs(ours - printed) <= 0.005 * abs(printed):
        return True
    small, large = sorted(max(abs(value - optimum), 1e-300) for value in (ours, printed))
    return bool(large <= 3 * small or (large < 1e-8 and np.log(large) <= 0.75 * np.log(small)))


def compared(study: js.Study, comparison: js.Comparison) -> pd.DataFrame:
    table, summary = published("caed_table2_classic23"), comparison.summary()
    table = table[table.statistic.isin(list(STATISTICS))].copy()
    table["trusted"] = (table.scale_uncertain == 0) & table.suspect.isna()
    ours, agreed = [], []
    for row in table.itertuples():
        name = row.function.lower()
        value, optimum = (
            summary.loc[(name, row.method), STATISTICS[row.statistic]],
            study.problems[name].optimum or 0.0,
        )
        noise = 1e-12 * abs(optimum) if name != "f10" else 1e-14
        at_zero = row.statistic == "std" or name == "f10"
        ours.append(value)
        agreed.append(agree(value, row.value, 0 if at_zero else optimum) or (at_zero and max(value, row.value) < noise))
    return table.assign(ours=ours, agrees=agreed)


def table_2(study: js.Study, comparison: js.Comparison, page: Page) -> None:
    table = compared(study, comparison)
    table.to_csv(page.folder / "table2.csv", index=False)
    table["both"] = [f"{row.ours:.3g} / {row.value:.3g}{'' if row.trusted else '?'}" for row in table.itertuples()]
    methods, wide = (
        list(study.algorithms),
        table.pivot(index=["function", "statistic"], columns="method", values="both"),
    )
    rows = [[f, s, *wide.loc[(f, s), methods]] for f in table.function.unique() for s in STATISTICS]
    page.add(
        "Table 2, ours / published (? marks a misprinted cell)", ["function", "statistic", *methods], rows, show=False
    )
    medians = [[m, *(wide.loc[(f, "median"), m] for f in ("F1", "F5", "F6"))] for m in methods]
    page.add("Medians, ours / published", ["method", "F1", "F5", "F6"], medians)
    trusted = table[table.trusted]
    counts = [
        [name, int(group.agrees.sum()), len(group)]
        for by in ("statistic", "method")
        for name, group in trusted.groupby(by, sort=False)
    ]
    page.add(
        "Trustworthy cells that agree",
        ["cells", "agree", "of"],
        [["all", int(trusted.agrees.sum()), len(trusted)], *counts],
    )
    misses = trusted[~trusted.agrees & (trusted.statistic == "median")]
    page.add(
        "Medians that do not agree",
        ["function", "method", "ours / published"],
        misses[["function", "method", "both"]].to_numpy(),
    )


def design_tables(study: js.Study, page: Page) -> None:
    """Under the quadratic penalty and the coefficient that produce the paper's numbers, and feasibly."""
    for number, file, problem in (
        (3, "cantilever", js.problems.get("cantilever_beam", variant="as_run")),
        (4, "three_bar_truss", js.problems.get("three_bar_truss")),
    ):
        printed, rows = published(f"caed_table{number}_{file}").set_index("method"), []
        for name, algorithm in study.algorithms.items():
            penalised, feasible = (
                js.minimize(problem, algorithm, runs=50, max_iters=500, constraints=ranking)
                for ranking in (js.Penalty(1000, 2), js.FeasibleFirst())
            )
            cost, row = penalised.info["penalized_cost"], feasible.summary()
            rows.append(
                [
                    name,
                    printed["min"][name],
                    cost.min(),
                    printed["median"][name],
                    np.median(cost),
                    row["best"],
                    row["median"],
                ]
            )
        header = [
            "method",
            "published min",
            "our penalised min",
            "published median",
            "our penalised median",
            "feasible best",
            "feasible median",
        ]
        page.add(f"Table {number}, {problem.name} (feasible optimum {problem.optimum:.10g})", header, rows)


def ablation(study: js.Study, page: Page) -> None:
    variants: dict[str, Any] = {"inferred": js.CAED(), "literal": js.CAED(reading="literal")}
    variants |= {f"without {part}": js.CAED().replace(**{part: False}) for part in ("tent", "weight", "lens")}
    problems = {name: study.problems[name] for name in ("f1", "f5", "f6")}
    medians = js.Study(problems, variants, runs=50, max_iters=500, audit=False).run().summary()["median"]
    page.add(
        "CAED's readings and parts: medians",
        ["variant", *problems],
        [[v, *(f"{medians[p, v]:.3g}" for p in problems)] for v in variants],
    )


def main() -> None:
    arguments = parser("caed_paper", __doc__)
    arguments.add_argument(
        "--stated", action="store_true", help="50 variables, as the paper states; its numbers are for 30"
    )
    arguments.add_argument("--table2", action="store_true", help="stop after Table 2")
    options, started = arguments.parse_args(), time.perf_counter()
    set_up_process()
    study, page = (
        js.Study.from_file(HERE / "caed.toml"),
        Page(options.out / ("stated" if options.stated else "as_run")),
    )
    if options.stated:  # with the printed F6 too, which has the floor
        study.problems.update({f"f{i}": js.problems.get(f"f{i}", dim=50) for i in range(1, 14)})
    comparison = study.run(page.folder / "study")
    table_2(study, comparison, page)
    print(f"Table 2 took {time.perf_counter() - started:.0f} s and is in {page.folder / 'tables.md'}.\n")
    if not options.table2:
        design_tables(study, page)
        ablation(study, page)
        print("Convergence curves, radar and mean ranks:", js.report(page.folder / "study"))


if __name__ == "__main__":
    main()
