"""The figures of a comparison. Each function returns a matplotlib `Figure`."""

import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .bias import THRESHOLD
from .comparison import Comparison
from .curves import STYLE, draw_curve, line_style, log_axis


def _figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def _short(label: str) -> str:
    return label if len(label) <= 32 else f"{label[:20]}\N{HORIZONTAL ELLIPSIS}{label[-11:]}"


def _legend(figure: Figure, comparison: Comparison, shown: list[str]) -> None:
    handles = [Line2D([], [], markersize=4, **line_style(comparison.algorithms.index(name))) for name in shown]
    figure.legend(
        handles,
        map(_short, shown),
        loc="outside right upper",
        frameon=False,
        ncols=1 + len(shown) // 21,
        handlelength=3,
    )


def _bottom(comparison: Comparison, problem: str) -> float:
    """Where errors of 0 are drawn on a log axis."""
    return max(comparison.floor * comparison.unit(problem), 1e-300)


def _error_label(comparison: Comparison, problem: str) -> str:
    return "error" if comparison.optima[problem] is not None else "gap to the best run"


@matplotlib.rc_context(STYLE)
def convergence(comparison: Comparison, problem: str) -> Figure:
    """The median error and its quartiles against evaluations. Errors of 0 lie on the floor."""
    figure, shown = _figure(7, 4), [a for a in comparison.algorithms if (problem, a) in comparison.cells]
    ax = figure.subplots()
    for algorithm in shown:
        nfev, errors = comparison.error_history(problem, algorithm)
        draw_curve(ax, nfev, np.maximum(errors, _bottom(comparison, problem)), comparison.algorithms.index(algorithm))
    _finish_error_axis(ax, ax.yaxis, comparison, problem)
    ax.set(xlabel="evaluations", title=textwrap.fill(problem, 60))
    _legend(figure, comparison, shown)
    return figure


def _finish_error_axis(ax: Any, axis: Any, comparison: Comparison, problem: str) -> None:
    if (
        not comparison.runs.feasible[comparison.runs.problem == problem].any()
        or not np.isfinite(axis.get_data_interval()).all()
    ):
        ax.text(0.5, 0.5, "too few feasible runs", transform=ax.transAxes, ha="center")
        return
    (least, most), bottom = axis.get_data_interval(), _bottom(comparison, problem)
    if most > 30 * least or least <= bottom:  # a narrower range would have no labelled decade
        ax.set(**{f"{axis.axis_name}scale": "log"})
        log_axis(axis)
    axis.set_label_text(_error_label(comparison, problem) + f" (0 is drawn at {bottom:.0e})" * bool(least <= bottom))


@matplotlib.rc_context(STYLE)
def boxes(comparison: Comparison, problem: str) -> Figure:
    """The final errors of the feasible runs."""
    cells = {a: cell for (p, a), cell in comparison.cells.items() if p == problem}
    figure = _figure(7, max(4, 0.2 * len(cells) + 0.8))
    ax, labels = figure.subplots(), []
    for place, (algorithm, cell) in enumerate(cells.items()):
        errors = np.maximum(cell.error[np.isfinite(cell.error)], _bottom(comparison, problem))
        colour = line_style(comparison.algorithms.index(algorithm))["color"]
        if len(errors):
            ax.boxplot(
                errors, positions=[place], widths=0.6, whis=(0, 100), orientation="horizontal", patch_artist=True,
                boxprops={"facecolor": colour, "alpha": 0.6}, medianprops={"color": "black"},
            )  # fmt: skip
        labels.append(_short(algorithm) + f" ({len(errors)}/{len(cell)} feasible)" * (len(errors) < len(cell)))
    ax.set_yticks(range(len(cells)), labels)
    ax.set(ylim=(len(cells) - 0.4, -0.6), title=textwrap.fill(problem, 60))
    _finish_error_axis(ax, ax.xaxis, comparison, problem)
    return figure


@matplotlib.rc_context(STYLE)
def ecdf(comparison: Comparison) -> Figure:
    """The share of (run, target) pairs reached, with 51 error targets from 1e2 to 1e-8 on each problem."""
    figure, grid = _figure(7, 4), np.linspace(0, 1, 51)[1:]
    ax, targets = figure.subplots(), np.logspace(2, -8, 51)
    for index, algorithm in enumerate(comparison.algorithms):
        shares = []
        for problem in comparison.complete():
            nfev, errors = comparison.error_history(problem, algorithm)
            reached = (errors[..., None] <= targets * comparison.unit(problem)).mean(-1)
            budget = comparison.runs.budget[comparison.runs.problem == problem].max()
            runs = zip(nfev, reached, strict=True)
            shares.append(np.mean([np.append(0, r)[np.searchsorted(n, grid * budget, "right")] for n, r in runs], 0))
        ends_only = all((problem, algorithm) not in comparison.results for problem in comparison.problems)
        part = slice(-1, None) if ends_only else slice(None)
        ax.plot(
            grid[part],
            np.mean(shares, 0)[part],
            markersize=4,
            markevery=1 if ends_only else (index % 10, 10),
            **line_style(index),
        )
    ax.set(xlabel="share of the budget", ylabel="share of targets reached", ylim=(-0.02, 1.02))
    _legend(figure, comparison, comparison.algorithms)
    return figure


@matplotlib.rc_context(STYLE)
def critical_difference(comparison: Comparison) -> Figure:
    """Demsar's diagram: algorithms joined by a bar do not differ significantly by Nemenyi's test."""
    test = comparison.friedman()
    ranks, count = test.mean_ranks.sort_values(), len(test.mean_ranks)
    ends = np.searchsorted(ranks, ranks + test.critical_difference, "right") - 1
    bars = [(i, end) for i, end in enumerate(ends) if end > i and (i == 0 or end > ends[i - 1])]
    half, top = (count + 1) // 2, 1 + 0.5 * len(bars)
    figure = _figure(8, 1 + 0.22 * (top + half))
    ax = figure.subplots()
    for row, (first, last) in enumerate(bars):
        ax.plot(ranks.iloc[[first, last]], [0.6 + 0.5 * row] * 2, color="black", linewidth=3, zorder=3)
    for i, (name, rank) in enumerate(ranks.items()):
        left = i < half
        depth, edge = top + (i if left else count - 1 - i), 0.8 if left else count + 0.2
        ax.plot(
            [rank, rank, edge],
            [0, depth, depth],
            color=line_style(comparison.algorithms.index(name))["color"],
            linewidth=1,
        )
        ax.text(edge, depth, f" {_short(name)} ({rank:.2f}) ", ha="right" if left else "left", va="center")
    ax.set(xlim=(0.8, count + 0.2), ylim=(top + half, 0), yticks=[], xticks=range(1, count + 1))
    ax.xaxis.set(
        ticks_position="top",
        label_position="top",
        label_text=f"mean rank (critical difference {test.critical_difference:.2f})",
    )
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.spines["top"].set_visible(True)
    return figure


def _bars(values: Any, comparison: Comparison, label: str) -> tuple[Figure, Any]:
    figure = _figure(7, 1 + 0.22 * len(values))
    ax, ordered = figure.subplots(), dict(sorted(dict(values).items(), key=lambda item: item[1]))
    colours = [
        line_style(comparison.algorithms.index(name) if name in comparison.algorithms else 7)["color"]
        for name in ordered
    ]
    ax.bar_label(ax.barh(range(len(ordered)), list(ordered.values()), color=colours), fmt="%.3g", padding=3)
    ax.set_yticks(range(len(ordered)), map(_short, ordered))
    ax.set(xlabel=label, ylim=(len(ordered) - 0.4, -0.6))
    return figure, ax


@matplotlib.rc_context(STYLE)
def mean_ranks(comparison: Comparison) -> Figure:
    return _bars(comparison.friedman().mean_ranks, comparison, "mean rank (lower is better)")[0]


@matplotlib.rc_context(STYLE)
def bias(comparison: Comparison) -> Figure:
    ratios = {name: audit.ratio for name, audit in comparison.audits.items()}
    figure, ax = _bars(ratios, comparison, f"shifted over unshifted error (above {THRESHOLD} is biased)")
    ax.set(xscale="log", xlim=(min(0.1, *ratios.values()) / 2, max(THRESHOLD, *ratios.values()) * 10))
    ax.axvline(THRESHOLD, color="black", linestyle="--", linewidth=1, zorder=0)
    log_axis(ax.xaxis)
    return figure


@matplotlib.rc_context(STYLE)
def radar(comparison: Comparison) -> Figure:
    """The rank on each problem, best at the rim. Each algorithm has a panel, since overlaid they are a tangle."""
    ranks = comparison.ranks()
    count, columns = len(ranks.columns), min(len(ranks.columns), 4)
    figure, angles = (_figure(2.8 * columns, 2.8 * -(-count // columns)), np.linspace(0, 2 * np.pi, len(ranks) + 1))
    for index, algorithm in enumerate(ranks):
        ax: Any = figure.add_subplot(-(-count // columns), columns, index + 1, polar=True)
        reach, colour = (count + 1 - np.resize(ranks[algorithm].to_numpy(), len(angles)), line_style(index)["color"])
        ax.plot(angles, reach, color=colour, marker=".", linewidth=1.2)
        ax.fill(angles, reach, color=colour, alpha=0.2)
        ax.set_xticks(angles[:-1], [textwrap.fill(_short(name), 12) for name in ranks.index], fontsize=6)
        ax.set_yticks([1, count], [str(count), "1"], fontsize=6)
        ax.set(ylim=(0, count + 0.3), title=_short(algorithm), theta_offset=np.pi / 2, theta_direction=-1)
        ax.tick_params(pad=0)
        ax.grid(alpha=0.4)
    return figure
