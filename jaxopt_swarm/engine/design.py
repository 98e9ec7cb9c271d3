"""What an engineer asks of the best design: which constraints bind, at what price, and other outputs."""

import dataclasses
from typing import Any

import jax
import numpy as np

from ..core.blackbox import BlackBox
from ..core.model import Model
from ..core.problem import Problem
from ..core.random import run_key
from ..core.tracing import Traced, trace


@dataclasses.dataclass(frozen=True)
class Inspector:
    """Holds the traced problem, not the user's functions, so a kept result does not keep those alive."""

    model: Model
    box: BlackBox | None
    outputs: tuple[Traced, list[Any], Any] | None

    @classmethod
    def of(cls, problem: Problem, model: Model, box: BlackBox | None) -> Inspector:
        function, trees = problem.outputs, []
        if function is None:
            return cls(model, box, None)

        def outputs(x: jax.Array, args: Any) -> list[Any]:
            leaves, tree = jax.tree.flatten(function(model.signature.x.unpack(x), *([] if args is None else [args])))
            trees.append(tree)
            return leaves

        return cls(model, box, (*trace(outputs, model.space.low, model.args), trees[0]))

    def extra_outputs(self, x: np.ndarray) -> dict[str, Any]:
        if self.outputs is None:
            return {}
        function, captured, tree = self.outputs
        return tree.unflatten([np.asarray(leaf) for leaf in function(captured, x, self.model.args)])

    def _jacobian(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        model, key = self.model, run_key(0) if self.model.noisy else None
        if model.function is not None and model.function.jacobian is not None:
            return np.asarray(jax.jit(lambda x: model.jacobian(x, key))(x), float)
        low, high, slopes = model.space.low, model.space.high, np.zeros((len(values), len(x)))
        for i in np.flatnonzero(~model.space.discrete & (high > low)):
            moved = x.copy()
            moved[i] += (
                np.finfo(x.dtype).eps ** 0.5 * (high[i] - low[i]) * (1 if high[i] - x[i] > x[i] - low[i] else -1)
            )
            if self.box is None:
                row = np.asarray(model.values(moved, key).stacked())  # type: ignore[arg-type]
            else:
                row = np.ravel(self.box.function.rows(self.box.names, moved[None])[0])
                row[0] *= model.signature.sign
            slopes[:, i] = (row - values) / (moved[i] - x[i])
        return slopes

    def kkt(self, x: np.ndarray, fun: float, g: np.ndarray, h: np.ndarray) -> dict[str, Any]:
        """The active constraints, and the multipliers of g and h: NaN unless they make the point stationary."""
        from scipy.optimize import nnls

        space, reach = self.model.space, np.finfo(x.dtype).eps ** 0.35
        width = np.asarray(space.high - space.low, float)
        scale = np.where(space.discrete, 0, np.minimum(width, abs(x) + width / 100))
        slopes = self._jacobian(x, np.concatenate([[self.model.signature.sign * fun], g, h]))
        slopes = np.where(scale > 0, slopes, 0) * scale
        sizes = np.linalg.norm(slopes, axis=1)
        active = g >= -reach * np.nan_to_num(sizes[1 : 1 + len(g)])
        multipliers = np.full(len(g) + len(h), np.nan)
        if np.isfinite(slopes).all():
            sizes = np.where(sizes > 0, sizes, 1)
            unit, binding = slopes / sizes[:, None], np.concatenate([active, np.ones(len(h), bool)])
            at_bounds = (
                np.eye(len(x))[space.high - x <= reach * scale],
                -np.eye(len(x))[x - space.low <= reach * scale],
            )
            normals = np.concatenate(
                [unit[1:] * binding[:, None], -unit[1 + len(g) :], *at_bounds, np.zeros((1, len(x)))]
            )
            weights, residual = nnls(normals.T, -unit[0])
            weights[len(g) : len(binding)] -= weights[len(binding) : len(binding) + len(h)]
            if residual < 1e-3 or not binding.any() or residual * sizes[0] < reach * abs(fun):
                multipliers = weights[: len(binding)] * sizes[0] / sizes[1:]
        labels = np.array(self.model.signature.g.labels("g"), object)
        return {"active": list(labels[active]), "g": multipliers[: len(g)], "h": multipliers[len(g) :]}
