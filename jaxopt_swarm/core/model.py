"""A problem as a pytree: its traced function is static, and every number in it is a leaf."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import blackbox, guard
from .blocks import in_blocks
from .jacobians import Method
from .tracing import Traced
from .variables import Names, Space


class Values(NamedTuple):
    """The objective, with the sign that makes lower better, the inequalities and the equalities."""

    f: Array
    g: Array
    h: Array

    def stacked(self) -> Array:
        return jnp.concatenate([self.f[..., None], self.g, self.h], -1)


class Signature(NamedTuple):
    """What a result needs to know of its problem."""

    x: Names
    g: Names
    h: Names
    maximize: bool

    @property
    def sign(self) -> int:
        return -1 if self.maximize else 1


def _static(**options: Any) -> Any:
    return dataclasses.field(metadata={"static": True}, **options)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Model:
    space: Space
    tolerance: Any
    args: Any
    captured: Any  # the arrays that the function closes over, or a black box's `Address`
    function: Traced | None = _static()  # None for a black box
    signature: Signature = _static()
    noisy: bool = _static(default=False)
    keep_alive: blackbox.BlackBox | None = _static(default=None)

    @property
    def dim(self) -> int:
        return self.signature.x.size

    @property
    def dtype(self) -> np.dtype:
        return self.space.low.dtype

    @property
    def constraints(self) -> int:
        return self.signature.g.size + self.signature.h.size

    @property
    def cheap_padding(self) -> bool:
        """Whether a point that does not count takes next to no time. A black box never gets one."""
        return self.function is None or self.function.versions.cheap

    @property
    def method(self) -> Method | None:
        """Of taking Jacobians, or None where JAX cannot."""
        return None if self.function is None else self.function.versions.method

    def general(self, capture_args: bool = True) -> Model:
        """With the function's numbers, and if so asked its `args`, among the captured arrays."""
        if self.function is None or self.function.is_general:
            return self
        function, numbers = self.function.general(capture_args)
        moved, args = (jax.tree.leaves(self.args), None) if capture_args else ([], self.args)
        return dataclasses.replace(self, function=function, captured=[*numbers, *self.captured, *moved], args=args)

    def for_values(self) -> Model:
        """For a search that takes no derivatives. The multipliers of constraints would still need them."""
        if self.function is None or self.constraints:
            return self
        return dataclasses.replace(self, function=self.function.for_values())

    def hoisted(self) -> Model:
        """With the work that needs only the captured arrays done now."""
        if self.function is None or not (parts := self.function.parts()):
            return self
        earlier, later = parts
        return dataclasses.replace(self, function=later, captured=earlier.once(self.captured))

    def hoisted_for_each(self, stacks: list[Array]) -> tuple[Model, list[Array]]:
        """The same where some leaves of `args` are these stacks of settings. Also returns the stacks that it made."""
        whole = self.general()
        rows = {place: leaf for place, leaf in enumerate(whole.captured) if any(leaf is stack for stack in stacks)}
        if whole.function is None or not (parts := whole.function.parts()):
            return self, []
        earlier, later = parts
        first = [leaf[0] if place in rows else leaf for place, leaf in enumerate(whole.captured)]
        if (stacked := earlier.for_each(first, rows)) is None:
            return self, []
        captured = [stacked.get(place, leaf) for place, leaf in enumerate(earlier.once(first))]
        return dataclasses.replace(whole, function=later, captured=captured), list(stacked.values())

    def values(self, x: Array, key: Array | None = None) -> Values:
        """At one point."""
        assert self.function is not None
        return Values(*self.function(self.captured, x, self.args, key))

    def _at_rows(self, x: Array, keys: Array | None) -> Values:
        assert self.function is not None
        return Values(*self.function.batch(self.captured, x, self.args, keys))

    def unknown(self) -> Values:
        """Of a point that was not evaluated."""
        shapes = (), (self.signature.g.size,), (self.signature.h.size,)
        return Values(*(lax.full(shape, np.nan, self.dtype) for shape in shapes))

    def jacobian(self, x: Array, key: Array | None = None) -> Array:
        """Of the stacked values at one point."""
        assert self.method is not None
        return self.method.jacobian(lambda x: self.values(x, key).stacked(), x)

    def _guarded_at_rows(self, x: Array, keys: Array | None) -> Values:
        def values(inputs: tuple[Array, Array | None, Model]) -> Values:
            x, key, model = inputs
            return model.values(x, key)

        assert self.function is not None
        own_reverse_rule = "custom_vjp_call" in self.function.primitives
        return jax.vmap(lambda x, key: guard.guarded(values, (x, key, self), own_reverse_rule))(x, keys)

    def batch(
        self, x: Array, wanted: Array, key: Array | None, guarded: bool, padded: bool
    ) -> tuple[Values, Array, Array | None]:
        """The values at many points, which of them count, and whether a black box has failed.

        `guarded` says that reverse mode will pass through, and `padded` that many points may be unwanted.
        """
        if self.function is None:
            rows, done, failed = blackbox.call(self.captured, x, wanted, 1 + self.constraints, self.keep_alive)
            f, g, h = jnp.split(rows, [1, 1 + self.signature.g.size], 1)
            return Values(self.signature.sign * f[:, 0], g, h), done, failed
        keys = None if key is None else jax.random.split(key, len(x))
        evaluate = self._guarded_at_rows if guarded else self._at_rows
        skip = self.unknown() if padded and not guarded else None  # a derivative would multiply its NaN
        values = in_blocks(evaluate, (x, keys), self.function.versions.footprint, wanted, skip)
        return Values(*(lax.optimization_barrier(part) if part.size else part for part in values)), wanted, None
