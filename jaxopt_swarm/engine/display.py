"""Results as plain text."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .result import Result, Status

_MOST_SHOWN = 50


def cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "-" if np.isnan(value) else f"{value:.10g}"
    return f"{value:,}" if isinstance(value, int | np.integer) and not isinstance(value, bool) else str(value)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A Markdown table. Cells are text, never markup, and are never cut."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.MARKDOWN)
    for name in header:
        grid.add_column(Text(str(name)))
    for row in rows:
        grid.add_row(*(Text(cell(value)) for value in row))
    text = io.StringIO()
    Console(file=text, width=100_000, color_system=None, force_jupyter=False).print(grid)
    return text.getvalue().strip()


def _listing(labels: list[str], values: np.ndarray) -> list[str]:
    width = max(map(len, labels[:_MOST_SHOWN]), default=0)
    # Every digit is shown: a design on a constraint can turn infeasible when it is rounded.
    lines = [f"  {label:<{width}} = {value!s}" for label, value in zip(labels[:_MOST_SHOWN], values, strict=False)]
    return lines + [f"  ... and {len(labels) - _MOST_SHOWN:,} more"] * (len(labels) > _MOST_SHOWN)


def describe(result: Result) -> str:
    rows, about = result.rows(), result.about
    runs, row = len(rows.fun), result.summary()
    if runs == 0:
        return "No run evaluated a point."
    best, feasible = result.best, int(rows.feasible.sum())
    figures = [row[name] for name in ("best", "mean", "median", "worst")]
    figures += [float(f"{row['sd']:.3g}"), round(row["evaluations"])]
    ends = [f"{status.name.lower()} {count:,}" for status in Status if (count := int((rows.status == status).sum()))]
    lines = (
        [f"{about.algorithm} on {about.problem}, {runs:,} run{'s' * (runs > 1)}, seed {about.seed}", ""]
        if about
        else []
    )
    lines += [table(["best", "mean", "median", "worst", "SD", "evaluations"], [figures]), ""]
    lines += [f"Feasible: {feasible:,} of {runs:,} runs ({feasible / runs:.0%}). Ended by: {', '.join(ends)}."]
    if "mothers" in rows.info:
        lines += [f"Mothers, the MCOA paper's count of evaluations: {rows.info['mothers'].mean():,.0f}."]
    if best.status == Status.ONLY_NAN:
        lines += ["Every point gave NaN. Check the functions and the bounds with problem.evaluate(x)."]
    title = "Best design" if best.feasible else f"No feasible design. Least violating (by {best.violation:.3g})"
    lines += ["", f"{title}, run {best.run}: f = {best.fun!r}"]
    for letter, heading in (("x", []), ("g", ["Inequalities, g <= 0:"]), ("h", ["Equalities, h = 0:"])):
        if labels := getattr(result.signature, letter).labels(letter):
            lines += heading + _listing(labels, getattr(rows, letter)[best.run])
    if about:
        if outputs := best.details().get("extra_outputs"):
            lines += ["Outputs:", *_listing(list(map(str, outputs)), list(outputs.values()))]  # type: ignore[arg-type]
        lines += ["", f"Time: {about.compile_time:.2f} s compiling, {about.run_time:.2f} s running."]
    return "\n".join(lines)


def explain_design(result: Result) -> str:
    """The constraints that bind at the best design, their multipliers, and the optima that the runs found."""
    best, signature = result.best, result.signature
    prices = dict(zip(signature.g.labels("g"), signature.g.pack(best.multipliers), strict=True))
    rows = [[name, prices[name]] for name in best.active]
    rows += map(list, zip(signature.h.labels("h"), signature.h.pack(best.equality_multipliers), strict=True))
    optima = [
        [found.fun, found.runs, np.array2string(signature.x.pack(found.x), 200, 6, threshold=12)]
        for found in result.optima(most=10)
    ]
    active = table(["active constraint", "multiplier"], rows) if rows else "No constraint is active."
    return f"{active}\n\n{table(['distinct optimum', 'runs', 'x'], optima)}"
