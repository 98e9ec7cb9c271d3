"""The numbers in a function, made its inputs. Functions that differ only in those then share a program.

Every function is treated so, also the first, since a result must not depend on what was solved before.
"""

import functools
import os
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.extend import core

from .jaxprs import bind, copied_constants, interpret, nested, opened

_IN_JAX = os.path.dirname(jax.__file__) + os.sep


def _stays(equation: Any, number: Any) -> bool:
    """The compiler makes use of such a number: an exponent of 2 or 0.5, or a zero that fills or limits an array."""
    if not np.isfinite(number):
        return True
    if equation.primitive.name == "pow":
        return number.real % 0.5 == 0
    return number == 0 and equation.primitive.name in ("broadcast_in_dim", "pad", "max", "min", "jit")


def _numbers(equation: Any) -> Iterator[tuple[int, Any]]:
    """The operands to lift, with their positions. Elsewhere an integer is an index or a count."""
    kinds = "fci" if equation.params.get("name") in ("_where", "clip") else "fc"
    for i, atom in enumerate(equation.invars):
        number = np.asarray(atom.val) if isinstance(atom, core.Literal) else None
        if number is not None and not number.ndim and number.dtype.kind in kinds and not _stays(equation, number):
            yield i, atom


def _scan(equation: Any, body: Any, operands: list[Any]) -> list[Any]:
    """Its operands are constants, the carry and rows. Only rows, and stacked results, have an axis more than inside."""
    inner, how = equation.params["jaxpr"], equation.params
    carried = sum(a.aval.ndim == b.aval.ndim for a, b in zip(equation.outvars, inner.outvars, strict=True))
    whole = sum(a.aval.ndim == b.aval.ndim for a, b in zip(equation.invars, inner.invars, strict=True))

    def step(carry: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        results = body(inner, *operands[: whole - carried], *carry, *row)
        return results[:carried], results[carried:]

    start, rows = operands[whole - carried : whole], operands[whole:]
    last, stacked = lax.scan(step, start, rows, how["length"], how["reverse"], how["unroll"])
    return last + stacked


def _while(equation: Any, body: Any, operands: list[Any]) -> list[Any]:
    how = equation.params
    i, j = how["cond_nconsts"], how["cond_nconsts"] + how["body_nconsts"]
    return lax.while_loop(
        lambda carry: body(how["cond_jaxpr"], *operands[:i], *carry)[0],
        lambda carry: body(how["body_jaxpr"], *operands[i:j], *carry),
        operands[j:],
    )


class _Lifter:
    """Runs a jaxpr with its numbers read from `lists`, and notes in `values` what these must hold."""

    def __init__(self, values: dict[str, np.ndarray], lists: dict[str, Array]) -> None:
        self._values, self._lists = values, lists
        self._places: dict[str, dict[Hashable, int]] = {dtype: {} for dtype in values}
        self._marks: dict[Any, int] = {}  # equal for values that are computed alike

    def run(self, jaxpr: Any, *inputs: Any) -> list[Any]:
        return interpret(opened(jaxpr), self._apply, *lax.stop_gradient(jaxpr.consts), *inputs)

    def _read(self, atom: Any, use: Hashable) -> Array:
        """A number has one place for all like uses, so that the compiler still computes a repeated expression once."""
        value = np.asarray(atom.val, dtype := atom.aval.dtype.name)
        place = self._places[dtype].setdefault((use, value.tobytes()), len(self._places[dtype]))
        self._values[dtype][place] = value
        return lax.index_in_dim(self._lists[dtype], place, keepdims=False)

    def _apply(self, equation: Any, *given: Any) -> list[Any]:
        name, how, operands = equation.primitive.name, equation.params, list(given)
        variables = [atom for atom in equation.invars if not isinstance(atom, core.Literal)]
        mark = hash((name, how.get("start_indices"), *map(self._marks.get, variables)))
        self._marks |= {var: mark + i for i, var in enumerate(equation.outvars)}
        for i, atom in _numbers(equation):
            operands[i] = self._read(atom, (mark, i))
        match name:
            case "scan":
                return _scan(equation, self.run, operands)
            case "while" if not how["cond_jaxpr"].out_avals[0].shape:  # under `vmap`, it may have many conditions
                return _while(equation, self.run, operands)
            case "cond" if not how.get("branches_platforms"):
                branches = [functools.partial(self.run, branch) for branch in how["branches"]]
                return lax.switch(operands[0], branches, *operands[1:])
            case "remat2":
                function = functools.partial(self.run, how["jaxpr"])
                return jax.checkpoint(function, prevent_cse=how["prevent_cse"], policy=how["policy"])(*operands)
            case "jit" if not (how["jaxpr"].debug_info.func_filename or "").startswith(_IN_JAX):
                return self.run(how["jaxpr"], *operands)
        return bind(equation, *operands)


def lift(jaxpr: Any) -> tuple[Any, list[Any]]:
    """A jaxpr without constants, and the values of its new inputs, which come first."""
    counts = Counter(atom.aval.dtype.name for equation in nested(jaxpr) for _, atom in _numbers(equation))
    values = {dtype: np.zeros(count, dtype) for dtype, count in counts.items()}

    # Some of JAX's rules multiply out tangents of zero, and an exponent's slope is NaN for a negative base.
    def function(lists: dict[str, Array], *inputs: Any) -> list[Any]:
        return _Lifter(values, lax.stop_gradient(lists)).run(jaxpr, *inputs)

    closed = jax.make_jaxpr(function)(values, *jaxpr.in_avals)
    return opened(closed), [*copied_constants(closed), *jax.tree.leaves(values)]
