"""The MCOA paper: Tables 2-18 beside ours, under both ways of counting, and Figures 2-7."""

from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

import jaxopt_swarm as js
from jaxopt_swarm.study import figures, statistics

from .common import HERE, Page, parser, published

NO_LIMIT = 10**8


def figures_of(costs: Any) -> list[Any]:
    return [costs.min(), costs.mean(), np.median(costs), costs.max(), f"{costs.std(ddof=1):.2e}"]


def solve(study: js.Study, problem: str, method: str, count: int, mothers: bool) -> js.Result:
    algorithm, options = study.cells[problem, method]
    algorithm = algorithm.replace(max_mothers=count if mothers else NO_LIMIT)
    options = options | {"max_evals": NO_LIMIT if mothers else count, "history": 0}
    return js.minimize(study.problems[problem], algorithm, **options)


def statistics_tables(study: js.Study, page: Page) -> None:
    table = published("mcoa_statistics")
    for (number, problem), group in table[table.method.isin(["COA", "MCOA"])].groupby(["table", "problem"]):
        rows = []
        for row in group.itertuples():
            rows.append([row.method, "published", row.best, row.mean, "", row.worst, f"{row.sd:.2e}", row.nfe, "", ""])
            for label, mothers in (("ours, counting mothers", True), ("ours, counting all", False)):
                result = solve(study, problem, row.method, row.nfe, mothers)
                counts = round(result.info["mothers"].mean()), round(result.nfev.mean())
                rows.append(
                    [row.method, label, *figures_of(result.info["penalized_cost"]), *counts, result.summary()["best"]]
                )
        header = [
            "method",
            "source",
            "best",
            "mean",
            "median",
            "worst",
            "SD",
            "mothers",
            "evaluations",
            "best feasible",
        ]
        page.add(
            f"Table {number}, {problem}: penalised cost (optimum {study.problems[problem].optimum:.10g})", header, rows
        )


def design_tables(study: js.Study, comparison: js.Comparison, page: Page) -> None:
    rows = []
    for row in published("mcoa_designs").itertuples():
        problem, printed = study.problems[row.problem], np.array(row.x.split(), float)
        for source, x in (("published", printed), ("ours", comparison[row.problem, row.method].best.x)):
            value = problem.evaluate(x)
            numbers = [" ".join(f"{v:.{digits}g}" for v in part) for part, digits in ((x, 10), (value.g, 3))]
            rows.append([row.problem, row.method, source, value.f, value.feasible, *numbers])
    page.add(
        "Tables 2-3, 5-6, 8-9, 11-12 and 14-15: best designs",
        ["problem", "method", "source", "f", "feasible", "x", "g"],
        rows,
    )


def counts_table(comparison: js.Comparison, page: Page) -> None:
    rows = []
    for row in published("mcoa_table17_nfe").itertuples():
        result = comparison[row.problem, row.method]
        ours = [f"{v.mean():,.0f} ({v.min():,} to {v.max():,})" for v in (result.info["mothers"], result.nfev)]
        rows.append([row.problem, row.method, f"{row.nfe_mean:,} ({row.nfe_min:,} to {row.nfe_max:,})", *ours])
    page.add(
        "Table 17: counts, mean and range", ["problem", "method", "published", "our mothers", "our evaluations"], rows
    )


def friedman_table() -> list[list[Any]]:
    """Table 18 from the paper's own tables. Its ranks come in sixths, so the blocks are best, mean and worst."""
    table, rows = published("mcoa_statistics"), []
    for problem, printed in published("mcoa_table18_friedman").groupby("problem", sort=False):
        own = table[table.problem == problem].drop_duplicates("method").set_index("method")
        own = own.reindex(printed.method)[["best", "mean", "worst"]].dropna()
        test = statistics.friedman(own.to_numpy().T)
        ranks = dict(zip(own.index, test.mean_ranks.round(2), strict=True))
        rows += [
            [problem, row.method, row.mean_rank, ranks.get(row.method, "no figures")] for row in printed.itertuples()
        ]
        rows.append([problem, "sum of ranks", round(printed.mean_rank.sum(), 2), round(test.mean_ranks.sum(), 2)])
        rows.append([problem, "p", printed.p_value.iloc[0], round(test.p_value, 6)])
    return rows


def radius_figure(study: js.Study) -> Figure:
    figure = Figure((8, 3), layout="constrained")
    for ax, method in zip(figure.subplots(1, 2, sharey=True), ("COA", "MCOA"), strict=True):
        algorithm, options = study.cells["three_bar_truss", method]
        start = js.init(
            study.problems["three_bar_truss"],
            algorithm,
            js.run_key(0),
            max_iters=100,
            constraints=options["constraints"],
        )
        ax.plot(jax.lax.scan(lambda run, _: (run := js.advance(run), run.state.mean_radius), start, length=100)[1])
        ax.set(title=method, xlabel="iteration", ylabel="mean egg-laying radius")
    return figure


def spread_table(study: js.Study, page: Page) -> None:
    """A mean of 50 runs is decided by whether one of them strays. Show how it varies from sample to sample."""
    table, rows = published("mcoa_statistics"), []
    for row in table[table.method == "MCOA"].drop_duplicates("problem").itertuples():
        algorithm, options = study.cells[row.problem, "MCOA"]
        problem = study.problems[row.problem]
        costs = js.minimize(problem, algorithm, **dict[str, Any](options, runs=1000, history=0)).info["penalized_cost"]
        means, strays = costs.reshape(20, 50).mean(1), np.mean(costs > np.multiply(problem.optimum, 1.0001))  # type: ignore[arg-type]
        rows.append([row.problem, row.mean, *np.quantile(means, [0, 0.5, 1]), f"{strays:.1%}"])
    header = ["problem", "published mean", "lowest mean", "median mean", "highest mean", "runs off by 0.01 %"]
    page.add("MCOA's mean over 20 samples of 50 runs", header, rows)


def gap_table(study: js.Study, page: Page) -> None:
    """The paper omits its bounds, and the program it builds on has one range for all variables. Try both."""

    class WidestRange(js.MCOA):
        def reach(self, ctx: js.Context) -> Any:
            return ctx.width.max()

    rows = []
    for name, count, mean, one_range in (
        ("pressure_vessel", 8000, 5954.76, (0, 200)),
        ("spring", 3500, 0.012755, (0.05, 15)),
    ):
        (algorithm, options), problem = study.cells[name, "MCOA"], study.problems[name]
        algorithm, options = algorithm.replace(max_mothers=count), dict[str, Any](options, runs=500, history=0)
        trials = {
            "none": (problem, algorithm),
            "radius from the widest range": (problem, WidestRange(**vars(algorithm))),
            f"every variable in {one_range}": (problem.replace(bounds=[one_range] * problem.dim), algorithm),
            "radius x 100": (problem, algorithm.replace(radius=100 * vars(algorithm)["radius"])),
            "motion 3": (problem, algorithm.replace(motion=3)),
            "turning flights": (problem, algorithm.replace(deviation="uniform")),
        }
        for label, pair in trials.items():
            rows.append([name, label, mean, *figures_of(js.minimize(*pair, **options).info["penalized_cost"])])
    header = ["problem", "change", "published mean", "best", "mean", "median", "worst", "SD"]
    page.add("What moves the two means that do not reproduce (500 runs)", header, rows)


def tuning_table(study: js.Study, page: Page) -> None:
    space = {"motion": (1, 12), "radius": js.Log(0.02, 20), "constraints.q": js.Log(1e3, 1e6)}
    rows = []
    for name, problem in study.problems.items():
        algorithm, options = study.cells[name, "MCOA"]
        budget = int(js.minimize(problem, algorithm, **options).nfev.mean())
        tuned = js.tune(
            problem, algorithm.replace(max_mothers=None), space, max_evals=budget, constraints=options["constraints"]
        )
        table_1 = [vars(algorithm)["motion"], vars(algorithm)["radius"], options["constraints"].q]
        for label, setting, result in (
            ("Table 1", table_1, tuned.baselines[0]),
            ("tuned", tuned.setting.values(), tuned.results[0]),
        ):
            errors = [f"{result.summary()[key] / problem.optimum - 1:.1e}" for key in ("median", "mean")]  # type: ignore[operator]
            rows.append([name, budget, label, *(f"{value:.3g}" for value in setting), *errors])
    header = ["problem", "evaluations", "setting", "motion", "radius", "q", "median error", "mean error"]
    page.add("Table 1 beside what tuning finds, on 50 fresh seeds at equal true evaluations", header, rows)


def main() -> None:
    arguments = parser("mcoa_paper", __doc__)
    arguments.add_argument("--tune", action="store_true", help="also tune MCOA, and compare with Table 1")
    options = arguments.parse_args()
    study, page = js.Study.from_file(HERE / "mcoa.toml"), Page(options.out)
    comparison = study.run(options.out / "study")
    statistics_tables(study, page)
    design_tables(study, comparison, page)
    counts_table(comparison, page)
    page.add("Table 18, redone from the paper's tables", ["problem", "method", "published", "redone"], friedman_table())
    spread_table(study, page)
    gap_table(study, page)
    radius_figure(study).savefig(options.out / "figure2.png", dpi=130)
    for number, problem in enumerate(study.problems, 3):
        figures.convergence(comparison, problem).savefig(options.out / f"figure{number}.png", dpi=130)
    if options.tune:
        tuning_table(study, page)


if __name__ == "__main__":
    main()
