"""Ask and tell, for evaluations that happen elsewhere."""

import concurrent.futures
import functools
import queue
import weakref
from typing import Any, Self

import numpy as np

from ..core.problem import Problem
from ..core.python_function import Cancelled, as_floats
from .minimize import compile_runs
from .result import Result
from .threads import in_background


def _cancel(answers: queue.Queue, search: concurrent.futures.Future) -> None:
    answers.put(None)
    concurrent.futures.wait([search])


class AskTell:
    """`minimize` turned inside out: the same search and the same bits, with the caller evaluating.

    `options` are those of `minimize`. The search waits on a thread of its own between `tell` and `ask`.

    >>> search = AskTell([(-5, 5)] * 2, "de", max_evals=2000)
    >>> while not search.done:
    ...     x = search.ask()
    ...     search.tell(((x - 1) ** 2).sum(axis=1))
    >>> search.result().best.x.round(3)
    array([1., 1.])
    """

    def __init__(
        self,
        bounds: Any,
        algorithm: Any = None,
        *,
        inequalities: int = 0,
        equalities: int = 0,
        equality_tol: float = 1e-6,
        maximize: bool = False,
        **options: Any,
    ) -> None:
        questions, answers = queue.Queue[Any](), queue.Queue[Any]()

        def relay(x: Any) -> Any:
            questions.put(x)
            for points, answer in iter(answers.get, None):
                if points is x:  # after an interrupted `tell`, the last points are answered again
                    return answer
            raise Cancelled

        self._problem = Problem.from_python(
            relay, bounds, inequalities, equalities, vectorized=True, equality_tol=equality_tol, maximize=maximize
        )
        self._questions, self._answers = questions, answers
        solve = compile_runs(self._problem, algorithm, **options)
        self._search = in_background(functools.partial(solve, progress=False))
        self._search.add_done_callback(lambda _: questions.put(None))
        self._close = weakref.finalize(self, _cancel, answers, self._search)
        self._points = questions.get()

    @property
    def done(self) -> bool:
        return self._points is None

    def ask(self) -> Any:
        """The points to evaluate next, a row each. Until `tell`, asking again gives the same points."""
        if self.done:
            raise RuntimeError("The search has ended. Loop while not search.done, then call result().")
        return self._points

    def tell(self, f: Any, g: Any = None, h: Any = None) -> None:
        """The results of the points from `ask`, in their order. Use NaN for a failed evaluation."""
        function, answer = self._problem.objective, tuple(map(as_floats, (f, g, h)))
        count = len(self._problem.space.names.pack(self.ask()))
        function.read(np.empty((count, function.columns)), answer)  # a wrong shape must not end the search
        self._answers.put((self._points, answer))
        self._points = self._questions.get()

    def result(self) -> Result:
        """End the search if it is still going, and return what it found."""
        self._points = None
        self._close()
        error = self._search.exception()
        return vars(error)["swarm_result"] if isinstance(error, Cancelled) else self._search.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._close()
