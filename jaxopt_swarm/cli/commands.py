"""The commands. Each parses, calls the library and prints."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .. import algorithms, problems
from ..core.version import __version__
from ..engine.display import explain_design, table
from ..engine.minimize import minimize
from ..study import bias, sweeps
from ..study.loading import load_algorithm, load_problem, load_ranking
from . import outputs, values

app = typer.Typer(
    help="Swarm and evolutionary optimisation in JAX.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

ProblemName = Annotated[str, Argument(metavar="PROBLEM", help="A built-in name, or file.py:name.")]
AlgorithmName = Annotated[str, Option("--algorithm", "-a", help="A built-in name, or file.py:name.")]
Settings = Annotated[list[str] | None, Option("--set", help="NAME=VALUE for the algorithm, or constraints.NAME=VALUE.")]
ProblemOptions = Annotated[
    list[str] | None, Option("--option", help="NAME=VALUE for the problem, such as variant=discrete.")
]
Dim = Annotated[int | None, Option(help="The number of variables, where the problem scales.")]
Runs = Annotated[float, Option(metavar="N", help="Independent runs.")]  # a float, so that 1e6 is read
MaxEvals = Annotated[
    float | None, Option(metavar="N", help="Evaluations for each run. By default 10,000 for each variable.")
]
MaxIters = Annotated[float | None, Option(metavar="N", help="Steps for each run.")]
Target = Annotated[float | None, Option(help="Stop a run at a feasible point this good.")]
Constraints = Annotated[str, Option(help="feasible_first, epsilon or penalty.")]
Dtype = Annotated[str | None, Option(help="float64 or float32.")]
BatchSize = Annotated[int | None, Option(help="Runs that step together.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Save = Annotated[Path | None, Option(help="Write the runs to this new Parquet file.")]
Unequal = Annotated[bool, Option("--unequal-budgets", help="Compare algorithms that had different budgets.")]


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    pass


def _search(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that `run` and `sweep` share, as `minimize` takes them."""
    settings = values.values("--set", given["settings"])
    of_ranking = {
        name.partition(".")[2]: settings.pop(name) for name in list(settings) if name.lower().startswith("constraints.")
    }
    of_problem = values.values("--option", given["option"]) | ({} if given["dim"] is None else {"dim": given["dim"]})
    return {
        name: given[name] for name in ("runs", "seed", "max_evals", "max_iters", "target", "dtype", "batch_size")
    } | {
        "problem": load_problem(given["problem"], of_problem),
        "algorithm": load_algorithm(given["algorithm"], settings),
        "constraints": load_ranking(given["constraints"], of_ranking),
    }


@app.command()
def run(
    problem: ProblemName,
    algorithm: AlgorithmName = "auto",
    runs: Runs = 1,
    seed: int = 0,
    max_evals: MaxEvals = None,
    max_iters: MaxIters = None,
    target: Target = None,
    settings: Settings = None,
    option: ProblemOptions = None,
    dim: Dim = None,
    constraints: Constraints = "feasible_first",
    dtype: Dtype = None,
    batch_size: BatchSize = None,
    explain: Annotated[
        bool, Option("--explain", help="Also show active constraints, multipliers and distinct optima.")
    ] = False,
    json: Json = False,
    save: Save = None,
) -> None:
    """Solve a problem and print the papers' row and the best design."""
    given = dict(locals())
    (save,) = outputs.reserve(save)
    with outputs.solving(save):
        result = minimize(**_search(given))
    with outputs.saving(result, save):
        print(values.to_json(values.result_data(result)) if json else result)
        if explain and not json:
            print(f"\n{explain_design(result)}")


@app.command()
def sweep(
    problem: ProblemName,
    axis: Annotated[
        list[str],
        Option(help="NAME=A,B,C or NAME=LOW:HIGH:COUNT; with --samples, NAME=LOW:HIGH. Append :log for a log scale."),
    ],
    algorithm: AlgorithmName = "auto",
    sampling: Annotated[str | None, Option(help="grid, zip, random or sobol.")] = None,
    samples: Annotated[int | None, Option(help="Settings to draw.")] = None,
    runs: Runs = 10,
    seed: int = 0,
    max_evals: MaxEvals = None,
    max_iters: MaxIters = None,
    target: Target = None,
    settings: Settings = None,
    option: ProblemOptions = None,
    dim: Dim = None,
    constraints: Constraints = "feasible_first",
    dtype: Dtype = None,
    batch_size: BatchSize = None,
    heatmap: Annotated[Path | None, Option(help="Draw the first two axes to this new PNG or PDF file.")] = None,
    json: Json = False,
    save: Save = None,
) -> None:
    """Run every setting on the same seeds and print the best ones."""
    given = dict(locals())
    axes = {name: values.axis(name, text, samples is not None) for name, text in values.pairs("--axis", axis).items()}
    save, heatmap = outputs.reserve(save, outputs.picture(heatmap))
    with outputs.solving(save):
        result = sweeps.sweep(axes=axes, sampling=sampling, samples=samples, **_search(given))
    with outputs.saving(result, save, heatmap):
        grid = {"axes": result.axes, "best_setting": result.best_setting} if json else {}
        print(values.to_json(values.result_data(result) | grid) if json else result)


@app.command()
def audit(
    names: Annotated[
        list[str] | None, Argument(metavar="[ALGORITHM]...", help="Built-in names, or file.py:name.")
    ] = None,
    algorithm: Annotated[list[str] | None, Option("--algorithm", "-a", help="The same, as an option.")] = None,
    settings: Settings = None,
    dim: int = 30,
    runs: Runs = 20,
    max_evals: Annotated[float, Option(metavar="N")] = 50_000,
    seed: int = 0,
    json: Json = False,
) -> None:
    """Measure how much of an algorithm's result is a pull to the centre. Without a name, all built-in ones."""
    chosen = [*(names or []), *(algorithm or [])] or list(algorithms.ALGORITHMS)
    loaded = [load_algorithm(name, values.values("--set", settings)) for name in chosen]
    sizes: Any = {"dim": dim, "runs": runs, "max_evals": max_evals}
    audits = [bias.audit(each, seed=seed, **sizes) for each in loaded]
    if json:
        found = {name: vars(a) | {"ratio": a.ratio, "biased": a.biased} for name, a in zip(chosen, audits, strict=True)}
        print(values.to_json(found))
    elif len(audits) == 1:
        print(audits[0])
    else:
        print(table(["algorithm", "ratio", "verdict"], [[a.algorithm, f"{a.ratio:.3g}", a.verdict] for a in audits]))


@app.command()
def study(
    file: Annotated[Path, Argument(help="A TOML study file.")],
    out: Annotated[Path, Option(help="The folder for the results. The same command resumes there.")],
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace stored cells whose settings or code changed.")
    ] = False,
    same_code: Annotated[
        bool, Option("--same-code", help="Keep cells from another Python or JAX, whose code cannot be compared.")
    ] = False,
) -> None:
    """Run problems x algorithms x runs, storing each cell as it ends."""
    from ..study.runner import Study

    comparison = Study.from_file(file).run(out, overwrite=overwrite, same_code=same_code)
    summary = comparison.summary().reset_index()
    print(table(list(summary), summary.itertuples(index=False)))
    print(f"\n{len(comparison.results)} cells are in {out}. The report command turns them into tables and figures.")
    for cell, why in comparison.missing.items():
        print(f"Failed: {' x '.join(cell)}: {why}", file=sys.stderr)
    if comparison.missing:
        raise typer.Exit(1)


@app.command()
def report(
    folder: Annotated[Path, Argument(help="A study's folder.")],
    out: Annotated[Path | None, Option(help="Where to write. By default FOLDER/report.")] = None,
    control: Annotated[
        str | None, Option(help="The algorithm to test the others against. By default the first.")
    ] = None,
    floor: Annotated[float, Option(help="Errors below this count as 0.")] = 1e-8,
    alpha: Annotated[float, Option(help="The significance level.")] = 0.05,
    unequal_budgets: Unequal = False,
) -> None:
    """Write one HTML page, and the same as LaTeX, CSV, PDF and PNG."""
    from ..study.reports import report

    accepted = {"unequal_budgets": True} if unequal_budgets else {}  # without the flag, the study's own choice holds
    print(report(folder, out, control=control, floor=floor, alpha=alpha, **accepted))


@app.command("list")
def names() -> None:
    """Show the built-in algorithms and problems."""
    print(f"Algorithms: {', '.join(algorithms.ALGORITHMS)}\n\nProblems: {', '.join(problems.names())}")
