"""Code that JAX cannot trace, called from inside the compiled loop."""

import ctypes
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.experimental.buffer_callback import buffer_callback

from .arrays import largest_finite
from .python_function import Cancelled, PythonFunction
from .ranking import excess
from .variables import Names

# Programs name their black box by a number, so one program serves every function of its shape.
_OPEN: weakref.WeakValueDictionary[int, BlackBox] = weakref.WeakValueDictionary()
_TOKENS = itertools.count()
_THREAD = threading.local()


class Address(NamedTuple):
    """Whom a program calls, and for which run."""

    token: Any
    run: Any = np.int32(0)


class BlackBox:
    """One solve's link to a `PythonFunction`: it keeps the first exception and the best point's outputs."""

    def __init__(self, function: PythonFunction, names: Names, sign: int, tolerance: float) -> None:
        self.function, self.names, self.sign, self.tolerance = function, names, sign, tolerance
        self.deferred = True  # false under a user's own jit, where nobody would raise the error afterwards
        self.address = Address(np.int32(token := next(_TOKENS) % 2**24))  # exact in float32
        _OPEN[token] = self
        self.error: BaseException | None = None
        self.first_size: float | None = None  # the largest |f| in the first population of run 0
        self._lock = threading.Lock()  # runs that go side by side share a box
        self._processes: Any = None
        self._outputs: dict[str, Any] = {}
        self._best, self._point = (np.inf, np.inf, -1.0), np.full(names.size, np.nan)

    @functools.cached_property
    def _code(self) -> Callable[..., Any]:
        return self.function.user_code()

    def fresh(self) -> BlackBox:
        return BlackBox(self.function, self.names, self.sign, self.tolerance)

    def close(self) -> None:
        """End the workers. The next call would start new ones."""
        processes, self._processes = self._processes, None
        if processes is not None:
            processes.close()

    def _here(self, piece: np.ndarray) -> Any:
        if self.error is not None:
            raise Cancelled
        return self._code(*self.function.arguments(self.names, piece))

    def _in_workers(self, pieces: Any) -> Callable[[np.ndarray], Any]:
        """Set the workers going. What comes back takes the place of `_here`, for the same pieces in their order."""
        from .processes import Processes

        try:
            with self._lock:
                self._processes = self._processes or Processes(self._code, self.function.workers)
            calls = [self.function.arguments(self.names, piece) for piece in pieces]
            answers = self._processes.map(calls, lambda: self.error is None)
        except Exception as error:
            self.error = self.error or error
            return self._here
        return lambda _: next(answers)()

    def _keep_outputs(self, run: float, points: np.ndarray, rows: np.ndarray, outputs: Mapping[str, Any]) -> None:
        first_h, by_rows = 1 + self.function.sizes["g"], self.function.vectorized
        for i, row in enumerate(rows):
            if (0, cost := self.sign * row[0], run) >= self._best:  # not even if it is feasible
                continue
            score = excess(row[1:first_h], row[first_h:], self.tolerance).sum(), cost, run
            with self._lock:
                if score < self._best and not np.isnan(score).any():  # as in the result, the earliest run wins a tie
                    self._best, self._point = score, points[i].copy()
                    self._outputs = {
                        name: jax.tree.map(np.array, value[i] if by_rows and not np.isscalar(value) else value)
                        for name, value in outputs.items()
                    }

    def outputs_at(self, x: np.ndarray) -> dict[str, Any]:
        """Of the best point that gave any, if that is `x`. Rounding may pick another of two that nearly tie."""
        return self._outputs if np.allclose(self._point, x, 1e-6, 1e-6 * abs(x).max()) else {}

    def evaluate(self, points: np.ndarray, run: float) -> tuple[np.ndarray, list[int]]:
        """A row for each point, and the points that were left out because the function had failed."""
        function, end = self.function, 0
        left_out: list[int] = []
        table = np.empty((len(points), function.columns), points.dtype)
        if not len(points):
            return table, []
        pieces = np.array_split(points, min(function.workers, len(points))) if function.vectorized else points[:, None]
        answer = self._here if function.workers == 1 else self._in_workers(pieces)
        for piece in pieces:
            rows = table[(first := end) : (end := end + len(piece))]
            try:
                if outputs := function.read(rows, *answer(piece)):
                    self._keep_outputs(run, piece, rows, outputs)
            except BaseException as error:  # it cannot cross the compiled loop, so it is raised after it
                rows[:] = np.nan
                left_out += range(first, end) if isinstance(error, Cancelled) else ()
                self._fail(error, piece if function.vectorized else piece[0])
        if self.first_size is None and run == 0:
            self.first_size = largest_finite(table[:, 0])
        return table, left_out

    def _fail(self, error: BaseException, x: np.ndarray) -> None:
        with self._lock:
            if self.error is None:
                self.error = error
                point = vars(error)["swarm_point"] = self.names.unpack(np.array(x, float))
                error.add_note(f"Raised while evaluating x = {point}")


def _on_host(packed: Any, keep_alive: BlackBox | None = None) -> np.ndarray:
    """From rows of (x, wanted, token, run) to rows of (f, g, h, evaluated, failed)."""
    packed = np.asarray(packed)
    box, (wanted,) = _OPEN[int(packed[0, -2])], packed[:, -3].nonzero()
    rows, left_out = box.evaluate(packed[wanted, :-3], packed[0, -1])
    if box.error is not None and not box.deferred:
        raise box.error
    answer = np.empty((len(packed), rows.shape[1] + 2), packed.dtype)
    answer[:] = (np.nan,) * rows.shape[1] + (False, box.error is not None)
    answer[wanted, :-2], answer[:, -2] = rows, packed[:, -3]
    if left_out:
        answer[wanted[left_out], -2] = False
    return answer


def _on_buffers(_: Any, answer: Any, packed: Any) -> None:
    # Python frees the state of one of XLA's threads after each call, unless it counts another claim on it. Those
    # threads last as long as the process, and so does the claim.
    if not hasattr(_THREAD, "claim"):
        _THREAD.claim = ctypes.pythonapi.PyGILState_Ensure()
    np.asarray(answer)[:] = _on_host(packed)


def call(address: Address, points: jax.Array, wanted: jax.Array, columns: int, keep_alive: BlackBox | None) -> Any:
    """From traced code: the rows, which points were evaluated, and whether the function has failed."""
    # Each array that crosses costs time, so one goes each way.
    extras = (jnp.broadcast_to(extra, len(points)).astype(points.dtype) for extra in (wanted, *address))
    packed, shape = jnp.column_stack([points, *extras]), jax.ShapeDtypeStruct((len(points), columns + 2), points.dtype)
    if keep_alive is None:  # the engine's own program, on one CPU device. Its buffers cross ten times as fast.
        answer = buffer_callback(_on_buffers, shape, has_side_effect=True)(packed)
    else:  # `run`, which its caller may shard or put on any device
        answer = io_callback(functools.partial(_on_host, keep_alive=keep_alive), shape, packed)
    return answer[:, :-2], answer[:, -2] > 0, answer[0, -1] > 0
