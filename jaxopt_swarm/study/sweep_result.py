"""What a sweep gives back: its runs on a grid of settings, and how the settings compare."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from ..core import checks
from ..engine.result import Result
from .axes import columns, setting

if TYPE_CHECKING:
    import pandas as pd


class Rate(NamedTuple):
    """A share of runs, with its exact (Clopper-Pearson) confidence interval."""

    rate: Any
    low: Any
    high: Any

    @classmethod
    def of(cls, successes: np.ndarray, confidence: float = 0.95) -> Rate:
        from scipy.special import betaincinv

        k, n, tail = successes.sum(-1), successes.shape[-1], (1 - checks.real("confidence", confidence, 0, 1)) / 2
        low = np.where(k > 0, betaincinv(np.maximum(k, 1), n - k + 1, tail), 0.0)
        return cls(k / n, low, np.where(k < n, betaincinv(k + 1, np.maximum(n - k, 1), 1 - tail), 1.0))


@dataclasses.dataclass(frozen=True, eq=False)
class SweepResult(Result):
    """A `Result` whose fields have shape `(*grid, runs, ...)`. `axes` holds the values along the grid."""

    axes: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    target: float | None = None
    scale: float = 1.0  # below 1 for an objective that is tiny throughout

    @classmethod
    def of(cls, rows: Result, shape: tuple[int, ...], **fields: Any) -> SweepResult:
        shaped = jax.tree.map(lambda leaf: leaf.reshape(*shape, len(leaf) // math.prod(shape), *leaf.shape[1:]), rows)
        return cls(**vars(shaped), **fields).named()

    @property
    def settings(self) -> dict[str, np.ndarray]:
        """Each axis's value in every setting, in the order of the flattened grid."""
        return columns(self.axes, self.fun.shape[:-1])

    def _costs(self) -> np.ndarray:
        return np.where(self.feasible, self.signature.sign * self.fun, np.inf)

    @property
    def median(self) -> np.ndarray:
        """The median run of each setting, infeasible runs counted as the worst; NaN if it is one of them."""
        middle = np.median(self._costs(), axis=-1)
        return np.where(np.isinf(middle), np.nan, self.signature.sign * middle)

    def success_rate(self, target: float | None = None, confidence: float = 0.95) -> Rate:
        """For each setting, the share of runs that are feasible and reach `target`.

        By default that is the sweep's own target, or else within 1e-6 of the problem's optimum: relative to that,
        or to `scale` if it is 0.
        """
        target, sign = self.target if target is None else target, self.signature.sign
        if target is None and self.about and self.about.optimum is not None:
            target = self.about.optimum + sign * 1e-6 * (abs(self.about.optimum) or self.scale)
        if target is None:
            raise ValueError("Success needs a value to reach. Pass target=, or give the Problem an optimum.")
        return Rate.of(self._costs() <= sign * target, confidence)

    def _order(self) -> np.ndarray:
        """Settings from best to worst: by success and its cost under a target, then by the median run."""
        costs = self._costs().reshape(-1, self.fun.shape[-1])
        if self.target is not None:
            costs = np.maximum(costs, self.signature.sign * self.target)
        keys = [
            self.nfev.mean(-1),
            self.violation.mean(-1),
            costs.mean(1),
            -self.feasible.mean(-1),
            np.median(costs, 1),
        ]
        keys += [] if self.target is None else [-self.success_rate().rate]
        return np.lexsort([np.ravel(key) for key in keys])

    @property
    def best_setting(self) -> dict[str, Any]:
        return setting(self.settings, self._order()[0])

    def _table(self) -> dict[str, Any]:
        table: dict[str, Any] = {name: values.tolist() for name, values in self.settings.items()}
        table |= {
            "median": self.median.ravel(),
            "feasible": self.feasible.mean(-1).ravel(),
            "evaluations": self.nfev.mean(-1).ravel(),
        }
        if self.target is not None or (self.about and self.about.optimum is not None):
            table |= zip(("success", "success_low", "success_high"), map(np.ravel, self.success_rate()), strict=True)
        return table

    def by_setting(self) -> "pd.DataFrame":
        """A row for each setting, best first."""
        import pandas as pd

        return pd.DataFrame(self._table()).iloc[self._order()]

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each run of each setting."""
        frame, runs = super().to_dataframe(), self.fun.shape[-1]
        frame["run"] %= runs
        for place, (name, values) in enumerate(self.settings.items()):
            frame.insert(place, f"setting.{name}" if name in frame else name, np.repeat(values, runs, 0).tolist())
        return frame

    def heatmap(self, x: str | None = None, y: str | None = None, value: str = "median", ax: Any = None) -> Any:
        """Draw a column of `by_setting` over two axes, with the best over any others. Returns the axes."""
        from .curves import plot_sweep

        return plot_sweep(self, x, y, value, ax)

    def __str__(self) -> str:
        from ..engine.display import table

        data, order = self._table(), self._order()
        shown = " (10 shown)" if len(order) > 10 else ""
        heading = f"{len(order):,} settings x {self.fun.shape[-1]:,} runs, best first{shown}"
        rows = [[column[i] for column in data.values()] for i in order[:10]]
        return f"{heading}\n\n{table(list(data), rows)}\n\nBest setting: {self.best_setting}"
