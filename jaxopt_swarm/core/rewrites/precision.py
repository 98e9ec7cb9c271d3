"""float32 products in float32. A GPU rounds the factors of a batch's product to 11 bits, and not those at one point."""

from collections import Counter
from typing import Any

from jax import Array, lax

PRIMITIVES = lax.dot_general_p, lax.conv_general_dilated_p


def highest(primitive: Any, *factors: Array, **params: Any) -> Array:
    return primitive.bind(*factors, **params | {"precision": (lax.Precision.HIGHEST,) * 2})


def is_unstated(equation: Any, _: Counter[str]) -> bool:
    return equation.params["precision"] is None
