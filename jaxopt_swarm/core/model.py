"""A problem as a pytree: its traced function is static, and every number in it is a leaf."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import blackbox
from .blocks import in_blocks
from .jacobians import Method
from .tangents import Leaves, moving, restricted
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

    def general(self) -> Model:
        """With the function's numbers among the captured arrays."""
        if self.function is None:
            return self
        function, numbers = self.function.general()
        return dataclasses.replace(self, function=function, captured=[*numbers, *self.captured])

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

    def unknown(self) -> Values:
        """Of a point that was not evaluated."""
        shapes = (), (self.signature.g.size,), (self.signature.h.size,)
        return Values(*(lax.full(shape, np.nan, self.dtype) for shape in shapes))

    def jacobian(self, x: Array, key: Array | None = None) -> Array:
        """Of the stacked values at one point."""
        assert self.method is not None
        return self.method.jacobian(lambda x: self.values(x, key).stacked(), x)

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
        at = functools.partial(_guarded, self) if guarded else self.values
        evaluate = functools.partial(self.function.over_rows, at)
        skip = self.unknown() if padded and not guarded else None  # a derivative would multiply its NaN
        values = in_blocks(evaluate, (x, keys), self.function.footprint, wanted, skip)
        return Values(*(lax.optimization_barrier(part) if part.size else part for part in values)), wanted, None


@jax.custom_jvp
def _guarded(model: Model, x: Array, key: Array | None) -> Values:
    """`values`, passing no derivative through a point where it or its derivative is not finite."""
    return model.values(x, key)


@functools.partial(_guarded.defjvp, symbolic_zeros=True)
def _guarded_jvp(primals: Any, tangents: Any) -> tuple[Values, Values]:
    """Masking the output is not enough: reverse mode multiplies the mask's zero by the NaN."""
    dots = moving(tangents)
    at, start = restricted(lambda inputs: Model.values(*inputs), primals, dots)
    probe = jax.value_and_grad(lambda inputs: at(inputs).stacked().sum())(lax.stop_gradient(start))
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(probe)]).all()

    def masked(inputs: Leaves) -> Values:
        return at(jax.tree.map(lambda leaf: jnp.where(finite, leaf, lax.stop_gradient(leaf)), inputs))

    return jax.jvp(masked, (start,), (dots,))
