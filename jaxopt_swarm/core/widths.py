"""A function that mixes 32-bit and 64-bit types, which a loop's carry, a choice and many libraries refuse."""

import re
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

_ADVICE = (
    "This mixes 32-bit and 64-bit types. Importing jaxopt_swarm turned on JAX's x64 mode, in which NumPy's data and "
    'new arrays have 64 bits. Cast them, try dtype="float32", or set JAX_ENABLE_X64=0.'
)


def _is_clash(error: Exception) -> bool:
    return jax.enable_x64.value and len(set(re.findall(r"(?:float|int|\b[fi])(32|64)\b", str(error)))) == 2


def _widened(leaf: Any) -> Any:
    return leaf.astype(np.float64) if leaf.dtype == np.float32 else leaf


def jaxpr_of(function: Callable[..., Any], *example: Any) -> Any:
    """If float32 arguments clash with the function's own float64 arrays, it gets them in float64."""
    try:
        return jax.make_jaxpr(lambda *arguments: function(*arguments))(*example)  # JAX would cache a known function
    except (TypeError, ValueError) as error:
        if not _is_clash(error):
            raise
        try:
            return jax.make_jaxpr(lambda *arguments: function(*jax.tree.map(_widened, arguments)))(*example)
        except TypeError, ValueError:
            error.add_note(_ADVICE)
        raise
