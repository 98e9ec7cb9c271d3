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
from .hoisting import LEAST_WORK, Earlier, split
from .indices import check_indices
from .jaxprs import copied_constants, evaluate, opened
from .likeness import Known
from .versions import Versions, in_full_precision
from .widths import jaxpr_of

CACHED_PROGRAMS = 128
_RULES = {"custom_jvp_call", "custom_vjp_call", WITH_RULES}


class Traced:
    """`function(x, *rest)`, to be called as `traced(captured, x, *rest)`; it returns a list of arrays."""

    def __init__(self, jaxpr: Any, captured: list[Any], example: tuple[Any, ...]) -> None:
        self._jaxpr, self.is_general = jaxpr, False
        self.on_cpu = self._values_only = False
        # Equations that were traced on one mesh of devices run on no other.
        self._meshes = jax.sharding.get_abstract_mesh(), *(var.aval.sharding.mesh for var in jaxpr.invars)
        self._example = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), (captured, *example))
        self.primitives: Counter[str] = Counter()
        self._values = content(jaxpr, self.primitives)
        self._hash = hash(self._values)
        # Twins share them, so that JAX batches their parts once for all algorithms.
        self.versions = Versions(jaxpr, self._example, self.primitives)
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
        jaxpr = self.versions.for_cpu if self.on_cpu else self.versions.plain
        return evaluate(jaxpr, captured, *arguments)

    def as_written(self, captured: list[Any], *arguments: Any) -> list[jax.Array]:
        """For one call outside a program, which rolling its loops would only delay."""
        return evaluate(in_full_precision(self._jaxpr), captured, *arguments)

    @functools.lru_cache(CACHED_PROGRAMS)  # noqa: B019  # by content, for all traces of one function
    def general(self, capture_args: bool) -> tuple[Traced, list[Any]]:
        """The function for any numbers in the place of its own, and those. It captures them first, and `args` last."""
        (captured, x, args, key), (jaxpr, numbers) = self._example, lift(self.versions.rolled)
        captured, moved = numbers + captured, jax.tree.leaves(args) if capture_args else []
        inputs = list(jaxpr.invars)
        inputs.insert(len(captured) + len(moved), inputs.pop(len(captured)))  # x goes behind them
        jaxpr = jaxpr.replace(invars=inputs)
        general = self._made_into(jaxpr, captured + moved, (x, None if capture_args else args, key))
        general.versions.rolled, general.is_general = jaxpr, capture_args  # it is rolled already
        return general, numbers

    @functools.lru_cache(CACHED_PROGRAMS)  # noqa: B019
    def parts(self) -> tuple[Earlier, Traced] | None:
        """What needs only the captured arrays, and the rest; unless the first is next to nothing."""
        captured, *example = self._example
        if self.versions.entries < LEAST_WORK or not (parts := split(self.versions.rolled, len(captured))):
            return None
        earlier, later = parts
        return Earlier(in_full_precision(earlier)), self._made_into(later, earlier.out_avals, tuple(example))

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
        return (self._shared_batch if self.on_cpu and self.versions.large else self._batch)(captured, x, args, keys)

    def _batch(self, captured: list[Any], x: jax.Array, args: Any, keys: jax.Array | None) -> list[jax.Array]:
        return self.over_rows(lambda x, key: self(captured, x, args, key), x, keys)

    @functools.cached_property
    def _shared_batch(self) -> Callable[..., list[jax.Array]]:
        """XLA compiles this call's kernels once for all places that make it, but a loop around it is not one kernel."""
        return jax.jit(self._batch, inline=jax.Inline.XLA_LATE)

    def _rewritten[T](self, function: Callable[..., T], forms: list[rewrites.Form]) -> Callable[..., T]:
        applies = any(form.primitive in self.primitives for form in forms)
        return rewrites.in_forms(function, forms, self.versions.calls) if applies else function


def trace(function: Callable[..., Any], *example: Any) -> tuple[Traced, list[Any]]:
    """`function` as it is now, and the arrays that it captures."""
    closed = jaxpr_of(function, *example)
    captured = copied_constants(closed)
    check_indices(closed)
    # JAX keeps the captured arrays in the jaxpr, where a cache of programs would hold on to them.
    return Traced(opened(closed), captured, example), captured
