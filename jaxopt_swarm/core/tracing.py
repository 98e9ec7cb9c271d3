"""A user's function as a jaxpr that compares by content.

Programs are cached on this, never on the function. A rebuilt closure then finds its program, a
changed captured value cannot give a stale answer, and no cache keeps the function alive.
"""

import copy
import functools
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import jax

from . import jacobians, rewrites
from .constants import lift
from .content import WITH_RULES, content
from .footprint import MARK, Footprint, measure
from .hoisting import LEAST_WORK, split
from .indices import check_indices
from .jaxprs import calls_in, copied_constants, evaluate, nested, opened
from .likeness import Known
from .rewrites.products import is_of_matrices
from .rewrites.shared import computed_once
from .rolling import rolled

CACHED_PROGRAMS = 128
_COSTLY = 20_000  # entries of arrays at a point, which take a few microseconds
_CHEAP = 4_000  # under a microsecond
_SEARCH = 60  # the entries that a search handles for each coordinate of a point
_LONG = 1_000  # operations, which take longer to compile than a search
_RULES = {"custom_jvp_call", "custom_vjp_call", WITH_RULES}
_BY_POINT = {"debug_callback", "debug_print", "io_callback"}  # `vmap` may write these out for each point


def _in_full_precision(jaxpr: Any) -> Any:
    forms = rewrites.ON_A_CPU if jax.default_backend() == "cpu" else rewrites.ON_A_GPU
    return rewrites.rewrite(jaxpr, forms, Counter())


class _Versions:
    """What is compiled in a function's place. Each is made when first asked for, which a cached program never does."""

    def __init__(self, jaxpr: Any) -> None:
        self._written = jaxpr

    @functools.cached_property
    def rolled(self) -> Any:
        return rolled(self._written)

    @functools.cached_property
    def calls(self) -> Counter[str]:
        return calls_in(self.rolled)

    @functools.cached_property
    def entries(self) -> int:
        """Of the arrays that it handles at one point."""
        return measure(self.rolled).entries

    @functools.cached_property
    def plain(self) -> Any:
        return _in_full_precision(self.rolled)

    @functools.cached_property
    def for_cpu(self) -> Any:
        return _in_full_precision(rewrites.rewrite(computed_once(self.rolled), rewrites.AT_A_POINT, self.calls))


class Traced:
    """`function(x, *rest)`, to be called as `traced(captured, x, *rest)`; it returns a list of arrays."""

    def __init__(self, jaxpr: Any, captured: list[Any], example: tuple[Any, ...]) -> None:
        self._jaxpr, self.is_general = jaxpr, False
        self._versions = _Versions(jaxpr)  # twins share them, so that JAX batches their parts once for all algorithms
        self.on_cpu = self._values_only = False
        # Equations that were traced on one mesh of devices run on no other.
        self._meshes = jax.sharding.get_abstract_mesh(), *(var.aval.sharding.mesh for var in jaxpr.invars)
        self._example = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), (captured, *example))
        self.primitives: Counter[str] = Counter()
        self._values = content(jaxpr, self.primitives)
        self._hash = hash(self._values)
        self._rules = _RULES & self.primitives.keys()  # that tell it from another function with the same values

    @functools.cached_property
    def content(self) -> Hashable:
        """Its values, and the effect of its own derivative rules, which can take seconds to trace."""
        if not self._rules or not (found := next(jacobians.derivatives(self._jaxpr, self._example), None)):
            return self._values
        both = self._values, content(found[1], Counter())
        return Known(self._values, both) if self._rules == {WITH_RULES} else both  # as studies have stored it

    def __hash__(self) -> int:
        self.content  # noqa: B018  # taken before a cache keeps the function, as what a rule captures may change
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Traced) and self._identity() == other._identity()

    def _identity(self) -> tuple[Any, ...]:
        """The content does not say which input is x."""
        return self.on_cpu, self._values_only, self._meshes, len(self._example[0]), self.content

    def for_values(self) -> Traced:
        """For a search that takes no derivatives: equal to any function with its values, whatever their rules."""
        if not self._rules:
            return self
        twin = copy.copy(self)
        twin.content, twin._values_only = self._values, True
        return twin

    def _made_into(self, jaxpr: Any, captured: list[Any], example: tuple[Any, ...]) -> Traced:
        made = Traced(jaxpr, captured, example)
        return made.for_values() if self._values_only else made

    def __call__(self, captured: list[Any], *arguments: Any) -> list[jax.Array]:
        jaxpr = self._versions.for_cpu if self.on_cpu else self._versions.plain
        return evaluate(jaxpr, captured, *arguments)

    def as_written(self, captured: list[Any], *arguments: Any) -> list[jax.Array]:
        """For one call outside a program, which rolling its loops would only delay."""
        return evaluate(_in_full_precision(self._jaxpr), captured, *arguments)

    @functools.lru_cache(CACHED_PROGRAMS)  # noqa: B019  # by content, for all traces of one function
    def general(self, capture_args: bool) -> tuple[Traced, list[Any]]:
        """The function for any numbers in the place of its own, and those. It captures them first, and `args` last."""
        (captured, x, args, key), (jaxpr, numbers) = self._example, lift(self._versions.rolled)
        captured, moved = numbers + captured, jax.tree.leaves(args) if capture_args else []
        inputs = list(jaxpr.invars)
        inputs.insert(len(captured) + len(moved), inputs.pop(len(captured)))  # x goes behind them
        jaxpr = jaxpr.replace(invars=inputs)
        general = self._made_into(jaxpr, captured + moved, (x, None if capture_args else args, key))
        general._versions.rolled, general.is_general = jaxpr, capture_args  # it is rolled already
        return general, numbers

    @functools.lru_cache(CACHED_PROGRAMS)  # noqa: B019
    def parts(self) -> tuple[Callable[[list[Any]], list[Any]], Traced] | None:
        """What needs only the captured arrays, and the rest; unless the first is next to nothing."""
        captured, *example = self._example
        if self._versions.entries < LEAST_WORK or not (parts := split(self._versions.rolled, len(captured))):
            return None
        earlier, later = parts
        once = jax.jit(functools.partial(evaluate, _in_full_precision(earlier)))
        return once, self._made_into(later, earlier.out_avals, tuple(example))

    def for_cpu(self) -> Traced:
        """In the forms that a CPU computes fastest."""
        twin = copy.copy(self)
        twin.on_cpu = True
        return twin

    def over_rows[T](self, at: Callable[..., T], *rows: Any) -> T:
        """`vmap(at)(*rows)`, for an `at` that calls this function."""
        if not self.on_cpu:
            return jax.vmap(at)(*rows)
        return self._rewritten(jax.vmap(self._rewritten(at, rewrites.BEFORE_A_BATCH)), rewrites.IN_A_BATCH)(*rows)

    def batch(self, captured: list[Any], x: jax.Array, args: Any, keys: jax.Array | None) -> list[jax.Array]:
        """At each row of `x`, with its own key."""
        large = self.on_cpu and self._versions.entries >= _COSTLY and self._versions.calls.total() >= _LONG
        return (self._shared_batch if large else self._batch)(captured, x, args, keys)

    def _batch(self, captured: list[Any], x: jax.Array, args: Any, keys: jax.Array | None) -> list[jax.Array]:
        return self.over_rows(lambda x, key: self(captured, x, args, key), x, keys)

    @functools.cached_property
    def _shared_batch(self) -> Callable[..., list[jax.Array]]:
        """XLA compiles this call's kernels once for all places that make it, but a loop around it is not one kernel."""
        return jax.jit(self._batch, inline=jax.Inline.XLA_LATE)

    def _rewritten[T](self, function: Callable[..., T], forms: list[rewrites.Form]) -> Callable[..., T]:
        applies = any(form.primitive in self.primitives for form in forms)
        return rewrites.in_forms(function, forms, self._versions.calls) if applies else function

    @functools.cached_property
    def cheap(self) -> bool:
        """At a point, with the search's own arithmetic."""
        return self._versions.entries + _SEARCH * self._example[1].size < _CHEAP

    @property
    def gains_from_library(self) -> bool:
        """Only XLA's library takes a batch's stack of matrix products in one call. Its convolutions are slower."""
        plain = self.on_cpu and "conv_general_dilated" not in self.primitives
        return plain and any(map(is_of_matrices, nested(self._versions.for_cpu)))

    @functools.cached_property
    def footprint(self) -> Footprint:
        """All zeros if the function is cheap, or cannot be measured."""
        least = _COSTLY + _SEARCH * self._example[1].size  # of which the point's own copies are a small part
        alone = self._versions.entries  # an upper bound, which spares most functions the trace below
        if alone < least or _BY_POINT & self.primitives.keys():
            return Footprint()
        captured, x, args, key = self._example
        x, key = jax.tree.map(lambda a: jax.ShapeDtypeStruct((MARK, *a.shape), a.dtype), (x, key))
        batched = jax.vmap(functools.partial(evaluate, self._versions.rolled), (None, 0, None, 0))
        cost = measure(jax.make_jaxpr(batched)(captured, x, args, key))
        return cost if cost.work >= least else Footprint()

    @functools.cached_property
    def method(self) -> jacobians.Method | None:
        """Of taking its Jacobian, if JAX can."""
        return jacobians.method(self._versions.rolled, self._example)


def trace(function: Callable[..., Any], *example: Any) -> tuple[Traced, list[Any]]:
    """`function` as it is now, and the arrays that it captures."""
    closed = jax.make_jaxpr(lambda *arguments: function(*arguments))(*example)
    captured = copied_constants(closed)
    check_indices(closed)
    # JAX keeps the captured arrays in the jaxpr, where a cache of programs would hold on to them.
    return Traced(opened(closed), captured, example), captured
