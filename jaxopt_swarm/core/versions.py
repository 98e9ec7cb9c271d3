"""What is compiled in the place of a user's function, and what it costs."""

import functools
from collections import Counter
from typing import Any

import jax

from . import jacobians, rewrites
from .footprint import MARK, Footprint, measure
from .jaxprs import calls_in, evaluate, nested
from .rewrites.products import is_of_matrices
from .rewrites.shared import computed_once
from .rolling import rolled

_COSTLY = 20_000  # entries of arrays at a point, which take a few microseconds
_CHEAP = 4_000  # under a microsecond
_SEARCH = 60  # the entries that a search handles for each coordinate of a point
_LONG = 1_000  # operations, which take longer to compile than a search
_BY_POINT = {"debug_callback", "debug_print", "io_callback"}  # `vmap` may write these out for each point


def in_full_precision(jaxpr: Any) -> Any:
    forms = rewrites.ON_A_CPU if jax.default_backend() == "cpu" else rewrites.ON_A_GPU
    return rewrites.rewrite(jaxpr, forms, Counter())


class Versions:
    """Each is made when first asked for, which a cached program never does."""

    def __init__(self, jaxpr: Any, example: tuple[Any, ...], primitives: Counter[str]) -> None:
        self._written, self._example, self._primitives = jaxpr, example, primitives

    @functools.cached_property
    def rolled(self) -> Any:
        return rolled(self._written)

    @functools.cached_property
    def calls(self) -> Counter[str]:
        return calls_in(self.rolled)

    @functools.cached_property
    def plain(self) -> Any:
        return in_full_precision(self.rolled)

    @functools.cached_property
    def for_cpu(self) -> Any:
        return in_full_precision(rewrites.rewrite(computed_once(self.rolled), rewrites.AT_A_POINT, self.calls))

    @functools.cached_property
    def method(self) -> jacobians.Method | None:
        """Of taking its Jacobian, if JAX can."""
        return jacobians.method(self.rolled, self._example)

    @functools.cached_property
    def entries(self) -> int:
        """Of the arrays that it handles at one point."""
        return measure(self.rolled).entries

    @property
    def cheap(self) -> bool:
        """At a point, with the search's own arithmetic."""
        return self.entries + _SEARCH * self._example[1].size < _CHEAP

    @property
    def large(self) -> bool:
        """Both to run and to compile."""
        return self.entries >= _COSTLY and self.calls.total() >= _LONG

    @property
    def gains_from_library(self) -> bool:
        """Only XLA's library takes a batch's stack of matrix products in one call. Its convolutions are slower."""
        return "conv_general_dilated" not in self._primitives and any(map(is_of_matrices, nested(self.for_cpu)))

    @functools.cached_property
    def footprint(self) -> Footprint:
        """All zeros if the function is cheap, or cannot be measured."""
        captured, x, args, key = self._example
        least = _COSTLY + _SEARCH * x.size  # of which the point's own copies are a small part
        # `entries` is an upper bound, which spares most functions the trace below.
        if self.entries < least or _BY_POINT & self._primitives.keys():
            return Footprint()
        x, key = jax.tree.map(lambda a: jax.ShapeDtypeStruct((MARK, *a.shape), a.dtype), (x, key))
        batched = jax.vmap(functools.partial(evaluate, self.rolled), (None, 0, None, 0))
        cost = measure(jax.make_jaxpr(batched)(captured, x, args, key))
        return cost if cost.work >= least else Footprint()
