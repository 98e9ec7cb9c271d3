"""Convergence curves, the plot of one result, the heat map of a sweep, and the style they share."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib import colors, ticker

from ..core import checks
from ..engine.result import Result

# Names are drawn as they are: a dollar sign starts no formula. TrueType fonts suit publishers.
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def line_style(index: int) -> dict[str, Any]:
    """Colour, dashes and marker differ together, so that twenty lines can be told apart."""
    return {
        "color": f"C{index % 10}",
        "linestyle": ["-", "--", ":"][index // 10 % 3],
        "marker": "osD^v<>PX*hpd"[index % 13],
    }


def log_axis(axis: Any) -> None:
    axis.set_major_formatter(
        ticker.FuncFormatter(
            lambda value, _: f"{value:.0e}".replace("e+0", "e").replace("e-0", "e-").replace("e+", "e")
        )
    )
    axis.set_minor_formatter(ticker.NullFormatter())


def draw_curve(ax: Any, nfev: np.ndarray, values: np.ndarray, index: int, worst: float = np.inf) -> Any:
    """The median and quartiles of runs against evaluations. Infinite values, of infeasible runs, leave gaps."""
    grid = np.unique(np.concatenate([np.median(nfev, 0), [nfev.max()]]))
    reached = np.stack([np.searchsorted(row, grid, "right") for row in nfev]) - 1
    at_grid = np.where(reached >= 0, np.take_along_axis(values, np.maximum(reached, 0), 1), worst)
    quantiles = np.quantile(at_grid, [0.25, 0.5, 0.75], axis=0, method="nearest")
    low, middle, high = np.where(np.isfinite(quantiles), quantiles, np.nan)
    style, step = line_style(index), max(1, len(grid) // 5)
    ax.fill_between(grid, low, high, color=style["color"], alpha=0.13, linewidth=0)
    return ax.plot(grid, middle, **style, linewidth=1.3, markersize=4, markevery=(index % step, step))[0]


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(6, 4), layout="constrained")[1]


@matplotlib.rc_context(STYLE)
def plot_result(result: Result, ax: Any) -> Any:
    history, about, sign = result.rows().history, result.about, result.signature.sign
    if history is None:
        raise ValueError("This result has no history to plot. Run it with history above 0.")
    ax, values = _axes(ax), np.where(history.feasible, history.fun, sign * np.inf).astype(float)
    if about and about.optimum is not None:
        floor = 1e-16 * (abs(about.optimum) or 1)
        draw_curve(ax, history.nfev, np.maximum(sign * (values - about.optimum), floor), len(ax.lines))
        ax.set(yscale="log", ylabel=f"error (drawn no lower than {floor:.0e})")
        log_axis(ax.yaxis)
    else:
        draw_curve(ax, history.nfev, values, len(ax.lines), sign * np.inf)
        finite = values[np.isfinite(values)]
        if finite.size and 0 < 1000 * finite.min() < finite.max():
            ax.set_yscale("log")
            log_axis(ax.yaxis)
        ax.set_ylabel("best feasible objective")
    ax.set(xlabel="evaluations", title=f"{about.algorithm} on {about.problem}" if about else "")
    return ax


@matplotlib.rc_context(STYLE)
def plot_sweep(result: Any, x: str | None, y: str | None, value: str, ax: Any) -> Any:
    table, names = result.by_setting(), list(result.axes)
    table = table.assign(**{name: table[name].map(str) for name in names if result.axes[name].ndim > 1})
    x = checks.lookup("axis", x, names) if x else next((name for name in names if name != y), names[0])
    y = checks.lookup("axis", y, names) if y else next((name for name in names if name != x), None)
    value = checks.lookup("value", value, table.columns.difference(names))
    if value == "median" and result.about.optimum is not None:
        value, table["median error"] = ("median error", np.maximum(abs(table["median"] - result.about.optimum), 1e-16))
    ax, shown = _axes(ax), table[value].dropna()
    wide = len(shown) and 0 < 100 * shown.min() < shown.max()
    paint = {"norm": colors.LogNorm() if wide else None, "cmap": "viridis"}
    if y is not None and result.fun.ndim == 2:  # samples lie on no grid
        image = ax.scatter(table[x], table[y], c=table[value], **paint)
        for name, axis, scale in ((x, ax.xaxis, ax.set_xscale), (y, ax.yaxis, ax.set_yscale)):
            if table[name].dtype.kind == "f" and 0 < 30 * table[name].min() < table[name].max():
                scale("log")
                log_axis(axis)
    else:
        table = table.assign(**{" ": ""}).drop_duplicates([x, y or " "])
        grid = table.pivot(index=y or " ", columns=x, values=value)
        image = ax.imshow(grid.to_numpy(float), origin="lower", aspect="auto", **paint)
        for axis, labels in ((ax.xaxis, grid.columns), (ax.yaxis, grid.index)):
            ticks = range(0, len(labels), -(-len(labels) // 10))
            axis.set_ticks(
                ticks, [f"{labels[i]:.3g}" if isinstance(labels[i], float) else str(labels[i]) for i in ticks]
            )
    bar = ax.figure.colorbar(image, ax=ax, label=value)
    if wide:
        log_axis(bar.ax.yaxis)
    ax.set(xlabel=x, ylabel=y or "")
    return ax
