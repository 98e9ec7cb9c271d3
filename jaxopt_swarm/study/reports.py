"""A comparison as one HTML page, and the same as LaTeX, CSV and figure files."""

import base64
import dataclasses
import functools
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd

from . import figures
from .bias import THRESHOLD
from .comparison import Comparison
from .curves import STYLE
from .files import atomic, slug
from .tables import Table, latex

_MARK = ".jaxopt-swarm-report"
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[landscape,margin=15mm]{geometry}
\usepackage{amsmath,amssymb,booktabs,graphicx,longtable,textcomp}
\setlength{\LTcapwidth}{\textwidth}
\begin{document}
\footnotesize
\setlength{\tabcolsep}{4pt}
"""


@dataclasses.dataclass
class Section:
    title: str
    tables: list[Table]
    figures: Mapping[str, Callable[[], Any]]
    images: dict[str, str] = dataclasses.field(default_factory=dict)


def _ranking(comparison: Comparison, control: str) -> list[Section]:
    test, count = comparison.friedman(), len(comparison.complete())
    friedman = pd.DataFrame({"mean rank": test.mean_ranks, "Holm p against the best": test.holm}).sort_values(
        "mean rank"
    )
    caption = (
        f"Friedman's test on the medians of {count} problems: chi-square {test.statistic:.4g}, p = {test.p_value:.3g}."
    )
    versus = (
        f"{control} against each other algorithm: the problems on which it is significantly better (+) or worse (-) "
        f"by the rank-sum test at {comparison.alpha:g}. A12 is the chance that its run wins."
    )
    draw = {
        name: functools.partial(getattr(figures, name), comparison)
        for name in ("critical_difference", "mean_ranks", "ecdf", "radar")
    }
    return [
        Section(
            "Ranking",
            [
                Table("friedman", caption, friedman.rename_axis("algorithm").reset_index()),
                Table("pairwise", versus, comparison.pairwise(control).reset_index()),
            ],
            draw,
        )
    ]


def _sections(comparison: Comparison, control: str) -> list[Section]:
    sections = _ranking(comparison, control) if comparison.complete() and len(comparison.algorithms) > 1 else []
    if comparison.audits:
        rows = [(name, audit.ratio, audit.verdict) for name, audit in comparison.audits.items()]
        caption = (
            f"Error on F1-F13 when shifted by 10% of the range, over the usual error. Above {THRESHOLD} is biased."
        )
        table = Table("audit", caption, pd.DataFrame(rows, columns=["algorithm", "ratio", "verdict"]))
        sections.append(Section("Bias audit", [table], {"audit": functools.partial(figures.bias, comparison)}))
    cells = _cells(comparison, control)
    for problem in comparison.problems:
        caption = f"{problem}: f over feasible runs, success within 1e-6, and {control} tested against each."
        draw = {
            f"{kind}-{slug(problem)}": functools.partial(getattr(figures, kind), comparison, problem)
            for kind in ("convergence", "boxes")
        }
        sections.append(
            Section(problem, [Table(f"summary-{slug(problem)}", caption, cells.loc[problem].reset_index())], draw)
        )
    return sections


def _cells(comparison: Comparison, control: str) -> pd.DataFrame:
    success, tests = comparison.success()[["success", "expected evaluations"]], comparison.rank_sum(control)
    return pd.concat([comparison.summary(), success, tests], axis=1).fillna({"outcome": ""})


def _notes(comparison: Comparison) -> tuple[list[str], list[str]]:
    manifest, uneven = comparison.manifest, comparison.uneven()
    notes = [
        f"{len(comparison.algorithms)} algorithms on {len(comparison.problems)} problems, "
        f"{len(comparison.runs):,} runs in all. "
        f"Infeasible runs rank last and are left out of the objective's figures. Errors within {comparison.floor:g} "
        "(relative, for optima above 1) count as 0. Curves show the median and the quartiles."
    ]
    if tiny := [f"{problem} ({size:.1e})" for problem, size in comparison.scales.items() if size != 1]:
        notes.append(
            f"The floor and the tolerance of success are relative to the objective's size on {', '.join(tiny)}."
        )
    if manifest:
        notes.append(
            f"Run on {manifest['device']} with " + ", ".join(f"{k} {v}" for k, v in manifest["versions"].items()) + "."
        )
    warnings = []
    if uneven:
        warnings.append(f"Unequal budgets: the algorithms had different numbers of evaluations on {', '.join(uneven)}.")
    if left_out := [problem for problem in comparison.problems if problem not in comparison.complete()]:
        warnings.append(f"Left out of the ranking, since not every algorithm has run them: {', '.join(left_out)}.")
    return notes, warnings + [f"Missing: {' x '.join(cell)}: {why}" for cell, why in comparison.missing.items()]


@matplotlib.rc_context(STYLE)
def report(
    study: str | Path | Comparison, out: str | Path | None = None, *, control: str | None = None, **options: Any
) -> Path:
    """Write `report.html`, `report.tex`, `tables/` and `figures/`, and return the page's path.

    Args:
        study: A study's folder, or a `Comparison`.
        out: By default the folder `report` in the study's. An earlier report there is replaced.
        control: The algorithm that the others are tested against; by default the first.
        options: `floor`, `alpha` and `unequal_budgets`, as for `Comparison`.
    """
    if isinstance(study, Comparison) and (out is None or options):
        raise ValueError("With a Comparison, pass out= and no other options; those belong to the Comparison.")
    comparison = study if isinstance(study, Comparison) else Comparison.load(study, **options)
    folder, control = Path(out) if out else Path(str(study)) / "report", comparison.control(control)
    sections, (notes, warnings) = _sections(comparison, control), _notes(comparison)
    taken = [name for name in ("report.html", "report.tex", "tables", "figures") if (folder / name).exists()]
    if taken and not (folder / _MARK).exists():
        raise FileExistsError(f"{folder / taken[0]} exists and is not from an earlier report. Choose another folder.")

    def write(name: str, content: bytes) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic(folder / name) as file:
            file.write(content)

    write(_MARK, b"")
    write("tables/summary.csv", Table("summary", "", _cells(comparison, control).reset_index()).to_csv())
    document = [_PREAMBLE, *(latex(text) + "\n" for text in warnings + notes)]
    for section in sections:
        document.append(rf"\section*{latex(section.title)}")
        for table in section.tables:
            write(f"tables/{table.name}.tex", table.to_latex().encode())
            write(f"tables/{table.name}.csv", table.to_csv())
            document.append(rf"\input{{tables/{table.name}.tex}}")
        for name, draw in section.figures.items():
            figure = draw()
            for kind in ("png", "pdf"):
                figure.savefig(image := io.BytesIO(), format=kind, dpi=130)
                figure.set_layout_engine(None)  # the layout is found once. With "none", the figure is drawn twice.
                write(f"figures/{name}.{kind}", image.getvalue())
                section.images.setdefault(name, base64.b64encode(image.getvalue()).decode())
            document.append(
                rf"\includegraphics[width=0.48\textwidth,height=0.8\textheight,keepaspectratio]{{figures/{name}.pdf}}"
            )
    write("report.tex", "\n".join([*document, r"\end{document}", ""]).encode())
    page = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True).get_template("report.html")
    write(
        "report.html",
        page.render(title="Comparison of algorithms", sections=sections, notes=notes, warnings=warnings).encode(),
    )
    return folder / "report.html"
