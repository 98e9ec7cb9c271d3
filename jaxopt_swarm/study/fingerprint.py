"""Digests of users' problems and code that stay the same from one process to the next."""

import argparse
import functools
import hashlib
import numbers
import os
import re
import sys
import sysconfig
import types
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..core.model import Model
from ..core.problem import Problem

_LIBRARIES = (*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), os.path.join(Path(__file__).parents[1], ""))


def is_library(filename: str) -> bool:
    return filename.startswith((*_LIBRARIES, "<frozen", "<string>"))


def _users_own(thing: Any) -> bool:
    """Whether a function, class or module comes from neither the standard library nor an installed package."""
    if isinstance(thing, types.FunctionType):
        return not is_library(thing.__code__.co_filename) or thing.__module__ == "__main__"
    module = thing if isinstance(thing, types.ModuleType) else sys.modules.get(thing.__module__)
    if module is None or module.__name__ == "__main__":
        return True
    return not is_library(getattr(module, "__file__", None) or "<frozen")


def _names(code: types.CodeType) -> list[str]:
    return [
        *code.co_names,
        *(name for const in code.co_consts if isinstance(const, types.CodeType) for name in _names(const)),
    ]


def _describe(thing: Any, seen: dict[int, Any], names: list[str]) -> Any:
    """What `thing` does, as plain data: its bytecode, and all that it refers to, as far as libraries."""

    def inner(*things: Any, names: list[str] = names) -> list[Any]:
        return [_describe(item, seen, names) for item in things]

    if thing is None or isinstance(thing, bool | int | float | complex | str | bytes | Path):
        return repr(thing)
    if isinstance(thing, np.ndarray | np.generic | jax.Array):
        array = np.asarray(
            jax.random.key_data(jnp.asarray(thing))
            if jax.dtypes.issubdtype(thing.dtype, jax.dtypes.prng_key)
            else thing
        )
        return (
            inner(array.tolist())
            if array.dtype == object
            else (array.shape, hashlib.sha256(array.tobytes()).hexdigest())
        )
    if isinstance(thing, types.ModuleType):
        key = hash((id(thing), *names))
        if not _users_own(thing) or key in seen:
            return "module"
        seen[key] = thing
        return inner(*(vars(thing)[name] for name in names if name in vars(thing)))
    if id(thing) in seen and not isinstance(thing, tuple):
        return "again"
    seen[id(thing)] = thing
    if isinstance(thing, set | frozenset):
        return sorted(map(repr, inner(*thing)))
    if isinstance(thing, list | tuple | dict):
        return inner(*(thing.items() if isinstance(thing, dict) else thing))
    if isinstance(thing, types.CodeType):
        return thing.co_code.hex(), thing.co_names, inner(thing.co_consts)
    if isinstance(thing, types.FunctionType | type) and not _users_own(thing):
        cells = getattr(thing, "__closure__", None) if isinstance(thing, types.FunctionType) else None
        return thing.__qualname__, inner(*(cell.cell_contents for cell in cells or ()))
    if isinstance(thing, types.FunctionType):
        used = _names(thing.__code__)
        referred = [thing.__globals__[name] for name in used if name in thing.__globals__]
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return inner(thing.__code__, thing.__defaults__, thing.__kwdefaults__, *cells, *referred, names=used)
    if isinstance(thing, type):
        members = [
            (name, value)
            for name, value in vars(thing).items()
            if not name.startswith("__") or name in ("__call__", "__init__")
        ]
        return inner(thing.__bases__, members)
    if isinstance(thing, functools.partial):
        return inner(thing.func, thing.args, thing.keywords)
    parts = [getattr(thing, name, None) for name in ("__wrapped__", "__func__", "__self__", "fget")]
    if hasattr(thing, "to_numpy"):
        return inner(type(thing), *parts, thing.to_numpy())
    return inner(type(thing), *parts, getattr(thing, "__dict__", None) if _users_own(type(thing)) else None)


def _contents(thing: Any) -> Any:
    """The data in an object that `_describe` knows by its type alone. Caches and generators' states stay out."""
    if isinstance(thing, numbers.Number | range | slice | np.ufunc | types.BuiltinFunctionType):
        return getattr(thing, "__name__", None) or repr(thing)
    if isinstance(thing, types.SimpleNamespace | argparse.Namespace):
        return vars(thing)
    if _holds_data(thing):
        kinds = np.ndarray, tuple, float, str, types.FunctionType
        held = getattr(thing, "__dict__", {}) | _slots(thing)
        return [item for item in held.values() if isinstance(item, kinds) or _holds_data(item)]
    if _users_own(type(thing)):
        return _slots(thing)
    return list(thing.columns) if type(thing).__name__ == "DataFrame" else None


def _slots(thing: Any) -> dict[str, Any]:
    state = object.__getstate__(thing)
    return state[1] if isinstance(state, tuple) else {}


def _holds_data(thing: Any) -> bool:
    packages = "numpy.polynomial", "scipy.interpolate", "scipy.sparse"
    return isinstance(thing, np.poly1d | np.vectorize) or str(type(thing).__module__).startswith(packages)


def _digest(data: Any) -> str:
    return hashlib.sha256(re.sub(r"0x[0-9a-f]+", "", repr(data)).encode()).hexdigest()[:16]


def of_code(thing: Any) -> str:
    """Changes with the code, its constants and the user's own helpers; not with comments or line numbers."""
    seen: dict[int, Any] = {}
    outline, contents, done = _describe(thing, seen, []), [], 0
    while met := list(seen.values())[done:]:
        done += len(met)
        contents += [_describe(data, seen, []) for data in map(_contents, met) if data]
    return _digest(outline) + f"+{_digest(contents)}" * bool(contents)


def matches(stored: Any, now: Any) -> bool:
    """Up to version 0.3.0, a digest was stored without its second half."""
    return stored == now or (bool(re.fullmatch(r"[0-9a-f]{16}\+[0-9a-f]{16}", str(now))) and stored == now[:16])


def of_problem(problem: Problem, model: Model) -> str:
    """A traced problem is known by what it computes, whatever files that came from."""
    box = of_code([model.space.low, model.space.high, model.space.kinds, model.space.catalogues, model.tolerance])
    plus = contents = ""
    if model.function is None:
        code, plus, contents = of_code([problem.objective.fn, problem.objective.ranges]).partition("+")
        content: Any = code
    else:
        content = model.function.content, of_code(jax.tree.leaves((model.captured, model.args)))
        if any("callback" in name for name in model.function.primitives):
            code, plus, contents = of_code([problem.objective, problem.inequality, problem.equality]).partition("+")
            content += (code,)
    return _digest((box, model.signature, model.noisy, problem.optimum, content)) + plus + contents
