"""A user's Python function: what it is given, and how its answers are read."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .scipy_constraints import Range, Sides
from .variables import Names


class Cancelled(Exception):
    """A call that was not made, or that the function declined. Its points are not counted."""


def as_floats(part: Any) -> np.ndarray:
    """A copy in float64. A masked entry is a failure, and not the number that lies under the mask."""
    if isinstance(part, np.ma.MaskedArray):
        part = part.astype(np.float64).filled(np.nan)
    return np.array([] if part is None else part, np.float64)


class PythonFunction:
    """The user's function, with the sizes it was declared to return."""

    def __init__(
        self, fn: Callable[..., Any], inequalities: int, equalities: int, vectorized: bool, workers: int
    ) -> None:
        self.fn, self.vectorized, self.workers = fn, vectorized, workers
        self.declared = {"f": 1, "g": inequalities, "h": equalities}
        self.sizes, self.ranges, self._sides = dict(self.declared), list[Range](), list[Sides]()
        self.columns = sum(self.sizes.values())

    def constrain(self, ranges: list[Range], point: np.ndarray) -> None:
        """Add SciPy constraints. They are called once at `point`, to learn their sizes."""
        values = [np.ravel(r.fun(np.array(point, float))) for r in ranges]
        self.ranges, self._sides = ranges, [r.sides(len(value)) for r, value in zip(ranges, values, strict=True)]
        for letter, extra in zip("gh", self._limits(values), strict=True):
            self.sizes[letter] += len(extra)
            self.columns += len(extra)

    def _limits(self, values: list[np.ndarray]) -> list[np.ndarray]:
        parts = zip(*(sides.split(value, np) for sides, value in zip(self._sides, values, strict=True)), strict=True)
        return [np.concatenate(part) for part in parts]

    def arguments(self, names: Names, points: np.ndarray) -> tuple[Any, Any]:
        """Of one call of `user_code`."""
        x = names.unpack(np.array(points if self.vectorized else points[0], np.float64))
        return x, points if self.ranges else ()

    def user_code(self) -> Callable[[Any, Any], Any]:
        """The function and SciPy's constraints, and nothing that a worker would import this package for."""
        fn, funs = self.fn, [r.fun for r in self.ranges]
        return lambda x, points: (fn(x), [[np.array(f(np.array(p, float))).ravel() for f in funs] for p in points])

    def read(self, rows: np.ndarray, answer: Any, limits: Sequence[Any] = ()) -> Mapping[str, Any]:
        """Write what `user_code` returned into `rows`, as (f, g, h) for each point, and return the extra outputs."""
        if isinstance(answer, float) and rows.size == 1:
            rows[0, 0] = answer
            return {}
        parts = list(answer) if isinstance(answer, tuple) else [answer]
        outputs = parts.pop() if parts and isinstance(parts[-1], Mapping) else {}
        if len(parts) > 3:
            raise ValueError(f"The function must return f, (f, g) or (f, g, h), got {len(parts)} values.")
        first_h = 1 + self.sizes["g"]
        for (letter, size), first, part in itertools.zip_longest(self.declared.items(), (0, 1, first_h), parts):
            if size or part is not None:
                rows[:, first : first + size] = self._table(letter, as_floats(part), len(rows), size)
        for i, values in enumerate(limits):
            rows[i, 1 + self.declared["g"] : first_h], rows[i, first_h + self.declared["h"] :] = self._limits(values)
        return outputs

    def _table(self, letter: str, part: np.ndarray, count: int, size: int) -> np.ndarray:
        by_rows = part.shape[:1] == (count,) or 1 in (count, size) or not size  # else the order is a guess
        if part.size != count * size or not by_rows:
            shape = (count, size) if self.vectorized else (size,)
            raise ValueError(
                f"The function returned {letter} of shape {part.shape}, but {shape} was expected. It must "
                "return f, (f, g) or (f, g, h), with sizes as declared by inequalities= and equalities=."
            )
        return part.reshape(count, size)

    def row(self, names: Names, point: np.ndarray) -> np.ndarray:
        """(f, g, h) at one point, in this process."""
        self.read(rows := np.empty((1, self.columns)), *self.user_code()(*self.arguments(names, point[None])))
        return rows[0]
