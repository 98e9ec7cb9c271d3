"""Code that JAX cannot trace, called from inside the compiled loop."""

import ctypes
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback

from .ranking import excess
from .scipy_constraints import Range
from .variables import Names

# Programs name their black box by a number, so one program serves every function of its shape.
_OPEN: weakref.WeakValueDictionary[int, BlackBox] = weakref.WeakValueDictionary()
_TOKENS = itertools.count()
_THREAD = threading.local()


class Cancelled(Exception):
    """Raised by a function that declines its points. They are not counted."""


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
        self.sizes, self.ranges = dict(self.declared), list[Range]()
        self.columns = sum(self.sizes.values())

    def constrain(self, ranges: list[Range], point: np.ndarray) -> None:
        """Add SciPy constraints. They are called once at `point`, to learn their sizes."""
        self.ranges = ranges
        for letter, extra in zip("gh", self._limits(point), strict=True):
            self.sizes[letter] += len(extra)
            self.columns += len(extra)

    def _limits(self, point: np.ndarray) -> list[np.ndarray]:
        return [
            np.concatenate(side)
            for side in zip(*(r.split(np.array(point, float), np) for r in self.ranges), strict=True)
        ]

    def rows(self, names: Names, points: np.ndarray) -> tuple[Any, Mapping[str, Any]]:
        """One call: a row (f, g, h) for each point, and the extra outputs."""
        answer = self.fn(names.unpack(np.array(points if self.vectorized else points[0], np.float64)))
        if isinstance(answer, float) and len(points) == 1 == self.columns:
            return answer, {}
        parts = list(answer) if isinstance(answer, tuple) else [answer]
        outputs = parts.pop() if parts and isinstance(parts[-1], Mapping) else {}
        table = self.table(parts, len(points))
        if self.ranges:
            more_g, more_h = (np.stack(side) for side in zip(*map(self._limits, points), strict=True))
            f_and_g, h = np.split(table, [1 + self.declared["g"]], 1)
            table = np.concatenate([f_and_g, more_g, h, more_h], 1)
        return table, outputs

    def table(self, parts: list[Any], count: int) -> np.ndarray:
        if len(parts) > 3:
            raise ValueError(f"The function must return f, (f, g) or (f, g, h), got {len(parts)} values.")
        columns = []
        for (letter, size), part in itertools.zip_longest(self.declared.items(), parts):
            part = as_floats(part)
            by_rows = part.shape[:1] == (count,) or 1 in (count, size) or not size  # else the order is a guess
            if part.size != count * size or not by_rows:
                shape = (count, size) if self.vectorized else (size,)
                raise ValueError(
                    f"The function returned {letter} of shape {part.shape}, but {shape} was expected. It must "
                    "return f, (f, g) or (f, g, h), with sizes as declared by inequalities= and equalities=."
                )
            columns.append(part.reshape(count, size))
        return np.concatenate(columns, 1)


class BlackBox:
    """One solve's link to a `PythonFunction`: it keeps the first exception and the best point's outputs."""

    def __init__(self, function: PythonFunction, names: Names, sign: int, tolerance: float) -> None:
        self.function, self.names, self.sign, self.tolerance = function, names, sign, tolerance
        self.deferred = True  # false under a user's own jit, where nobody would raise the error afterwards
        self.token = next(_TOKENS) % 2**24  # exact in float32
        _OPEN[self.token] = self
        self.error: BaseException | None = None
        self._outputs: dict[str, Any] = {}
        self._best, self._point = (np.inf, np.inf), np.full(names.size, np.nan)

    def fresh(self) -> BlackBox:
        return BlackBox(self.function, self.names, self.sign, self.tolerance)

    def _calls(self, points: np.ndarray) -> Iterator[tuple[int, Callable[[], Any]]]:
        """For each call of the function, how many points it takes and how to get its answer."""
        function = self.function
        pieces = np.array_split(points, min(function.workers, len(points))) if function.vectorized else points[:, None]
        if function.workers == 1:
            return (
                (len(piece), functools.partial(function.rows, self.names, piece)) for piece in pieces if not self.error
            )
        import loky

        pool = loky.get_reusable_executor(function.workers)
        return iter([(len(piece), pool.submit(function.rows, self.names, piece).result) for piece in pieces])

    def _keep_outputs(self, points: np.ndarray, rows: np.ndarray, outputs: Mapping[str, Any]) -> None:
        (f, g, h), by_rows = np.split(rows, [1, 1 + self.function.sizes["g"]], 1), self.function.vectorized
        for i, score in enumerate(zip(excess(g, h, self.tolerance).sum(1), self.sign * f[:, 0], strict=True)):
            if score < self._best and not np.isnan(score).any():
                self._best, self._point = score, points[i].copy()
                self._outputs = {
                    name: jax.tree.map(np.array, value[i] if by_rows and not np.isscalar(value) else value)
                    for name, value in outputs.items()
                }

    def outputs_at(self, x: np.ndarray) -> dict[str, Any]:
        """Of the best point that gave any, if that is `x`. Rounding may pick another of two that nearly tie."""
        return self._outputs if np.allclose(self._point, x, 1e-6, 1e-6 * abs(x).max()) else {}

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        """A row for each point that was evaluated: for all of them, or after a failure for the first few."""
        rows, end = np.full((len(points), self.function.columns), np.nan, points.dtype), 0
        for count, call in self._calls(points) if len(points) and not self.error else ():
            here = slice(end, end := end + count)
            try:
                rows[here], outputs = call()
                if outputs:
                    self._keep_outputs(points[here], rows[here], outputs)
            except BaseException as error:  # it cannot cross the compiled loop, so it is raised after it
                end -= count * isinstance(error, Cancelled)
                self._fail(error, points[here] if self.function.vectorized else points[here][0])
        return rows[:end]

    def _fail(self, error: BaseException, x: np.ndarray) -> None:
        if self.error is None:
            self.error = error
            point = vars(error)["swarm_point"] = self.names.unpack(np.array(x, float))
            error.add_note(f"Raised while evaluating x = {point}")


def _on_host(packed: Any, keep_alive: BlackBox | None = None) -> np.ndarray:
    """From rows of (x, wanted, token) to rows of (f, g, h, evaluated, failed)."""
    packed = np.asarray(packed)
    box, (wanted,) = _OPEN[int(packed[0, -1])], packed[:, -2].nonzero()
    rows = box.evaluate(packed[wanted, :-2])
    if box.error is not None and not box.deferred:
        raise box.error
    answer, done = np.empty((len(packed), rows.shape[1] + 2), packed.dtype), wanted[: len(rows)]
    answer[:] = (np.nan,) * rows.shape[1] + (False, box.error is not None)
    answer[done, :-2], answer[done, -2] = rows, True
    return answer


def _on_buffers(_: Any, answer: Any, packed: Any) -> None:
    # Python frees the state of one of XLA's threads after each call, unless it counts another claim on it. Those
    # threads last as long as the process, and so does the claim.
    if not hasattr(_THREAD, "claim"):
        _THREAD.claim = ctypes.pythonapi.PyGILState_Ensure()
    np.asarray(answer)[:] = _on_host(packed)


def call(token: Any, points: jax.Array, wanted: jax.Array, columns: int, keep_alive: BlackBox | None) -> Any:
    """From traced code: the rows, which points were evaluated, and whether the function has failed."""
    # Each array that crosses costs time, so one goes each way.
    extras = (jnp.broadcast_to(extra, len(points)).astype(points.dtype) for extra in (wanted, token))
    packed, shape = jnp.column_stack([points, *extras]), jax.ShapeDtypeStruct((len(points), columns + 2), points.dtype)
    if keep_alive is None:  # the engine's own program, on one CPU device. Its buffers cross ten times as fast.
        answer = buffer_callback(_on_buffers, shape, has_side_effect=True)(packed)
    else:  # `run`, which its caller may shard or put on any device
        answer = io_callback(functools.partial(_on_host, keep_alive=keep_alive), shape, packed)
    return answer[:, :-2], answer[:, -2] > 0, answer[0, -1] > 0
