"""Checks of users' arguments. Each message names the argument, the value and the fix."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

MAX_COUNT = 2**31 - 1  # counters are int32, which every device and precision mode has


def is_traced(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def unknown(kind: str, name: Any, valid: Iterable[str]) -> str:
    """The message for a name that is not one of `valid`."""
    names = {option.lower(): option for option in valid}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    return f"Unknown {kind} {name!r}.{hint} Valid: {', '.join(names.values()) or 'none'}."


def lookup(kind: str, name: Any, valid: Iterable[str]) -> str:
    """The valid name that `name` spells, whatever its letter case, hyphens and spaces."""

    def plain(text: Any) -> str:
        return "".join(c for c in str(text).lower() if c not in "-_ ")

    valid = list(valid)
    if name in valid:
        return name
    for option in valid:
        if plain(option) == plain(name):
            return option
    raise ValueError(unknown(kind, name, valid))


def whole(name: str, value: Any, low: int = 1, high: int = MAX_COUNT) -> int:
    """`value` as an int. Floats such as 1e4 pass."""
    if type(value) is not int:
        if isinstance(value, np.ndarray | jax.Array) and value.ndim == 0 and not is_traced(value):
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
            raise TypeError(f"{name} must be a whole number, got {value!r}.")
    number = int(value)  # type: ignore[call-overload]
    if not low <= number <= high:
        raise ValueError(f"{name} must be between {low:,} and {high:,}, got {number:,}.")
    return number


def seed(value: Any) -> int:
    return whole("seed", value, 0, 2**64 - 1)


def real(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """`value` as a finite float. A traced value cannot be checked and passes as it is."""
    if is_traced(value):
        return value
    if np.ndim(value) != 0 or np.asarray(value).dtype.kind not in "fiu":
        raise TypeError(f"{name} must be one number, got {value!r}.")
    if not (math.isfinite(value) and low <= value <= high):
        raise ValueError(f"{name} must be a finite number in [{low:g}, {high:g}], got {value!r}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def float_type(dtype: Any) -> np.dtype:
    """The working precision: float64 unless it is switched off or float32 is asked for."""
    widest = np.dtype(jax.dtypes.canonicalize_dtype(float))
    if dtype is None:
        return widest
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    chosen = np.dtype(lookup("dtype", name, ["float32", "float64"]))
    if chosen.itemsize > widest.itemsize:
        raise ValueError("dtype=float64 needs JAX's x64 mode, which is off. Unset JAX_ENABLE_X64.")
    return chosen
