"""A problem as a pytree: its traced function is static, and every number in it is a leaf."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import zero_from_primal

from . import blackbox
from .blocks import in_blocks
from .jacobians import Method
from .tangents import moving, restricted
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
        return self.function is None or self.function.cheap

    @property
    def method(self) -> Method | None:
        """Of taking Jacobians, or None where JAX cannot."""
        return None if self.function is None else self.function.method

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
        return dataclasses.replace(self, function=later, captured=earlier(self.captured))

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

    def guarded_values(self, x: Array, key: Array | None) -> Values:
        """`values`, passing no derivative through a point where it or its derivative is not finite.

        Masking the output is not enough: reverse mode multiplies the mask's zero by the NaN.
        """
        finite = _is_finite(self, x, key)

        def masked(leaf: Array) -> Array:
            differentiable = jnp.issubdtype(leaf.dtype, jnp.inexact)
            return jnp.where(finite, leaf, lax.stop_gradient(leaf)) if differentiable else leaf

        return jax.tree.map(masked, self).values(masked(x), key)

    def batch(
        self, x: Array, wanted: Array, key: Array | None, guarded: bool, padded: bool
    ) -> tuple[Values, Array, Array | None]:
        """The values at many points, which of them count, and whether a black box has failed.

        `padded` says that many points may be unwanted.
        """
        if self.function is None:
            rows, done, failed = blackbox.call(self.captured, x, wanted, 1 + self.constraints, self.keep_alive)
            f, g, h = jnp.split(rows, [1, 1 + self.signature.g.size], 1)
            return Values(self.signature.sign * f[:, 0], g, h), done, failed
        keys = None if key is None else jax.random.split(key, len(x))
        evaluate = functools.partial(self.function.over_rows, self.guarded_values) if guarded else self._at_rows
        skip = self.unknown() if padded and not guarded else None  # a derivative would multiply its NaN
        values = in_blocks(evaluate, (x, keys), self.function.footprint, wanted, skip)
        return Values(*(lax.optimization_barrier(part) if part.size else part for part in values)), wanted, None


@jax.custom_jvp
def _is_finite(model: Model, x: Array, key: Array | None) -> Array:
    """It matters only to a derivative, whose rule knows which inputs to ask about."""
    return jnp.isfinite(x).all()


@functools.partial(_is_finite.defjvp, symbolic_zeros=True)
def _is_finite_jvp(primals: Any, tangents: Any) -> tuple[Array, Any]:
    def total(inputs: Any) -> Array:
        f, g, h = Model.values(*inputs)
        return f + jnp.where(g == -np.inf, 0, g).sum() + h.sum()  # a limit at infinity does no harm

    at, start = restricted(total, lax.stop_gradient(primals), moving(tangents))
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.value_and_grad(at)(start))]).all()
    return finite, zero_from_primal(finite, symbolic_zeros=True)
