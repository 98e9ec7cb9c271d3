"""What a function computes from its data alone, such as a table or a factorisation, taken out of it.

XLA moves such work out of a plain loop, but repeats it in nested loops and choices, and compiles it at each use.
"""

import functools
import itertools
from typing import Any

import jax
from jax import Array, lax
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

from .footprint import measure_one
from .jaxprs import evaluate, inlined, opened

LEAST_WORK = 2_000  # entries of arrays
_LEAST_GAIN = 3  # work for each entry that is kept. With less, reading the entry is no faster.
_MOST_KEPT = 2**22  # entries of one result
_MOST_STACKED = 2**25  # entries of the results for all settings of a sweep


def split(jaxpr: Any, data: int) -> tuple[Any, Any] | None:
    """A function of the first `data` inputs, and one with its results in their place. None if little is saved."""
    if jaxpr.effects:
        return None
    closed = inlined(jaxpr)  # a call such as `solve` has a part that needs only the data
    flat, given = opened(closed), closed.constvars + closed.invars[:data]
    work = dict.fromkeys(given, 0.0)  # that went into each value which needs only the data
    fixed, rest, kept, varying = [], [], list(given), closed.invars[data:]
    for equation in flat.eqns:
        operands, total = [atom for atom in equation.invars if not isinstance(atom, core.Literal)], 0.0
        if all(var in work for var in operands):
            total = measure_one(equation).entries + sum(work[var] for var in operands)
            work |= dict.fromkeys(equation.outvars, total)
            fixed.append(equation)
        results = [var for var in equation.outvars if not isinstance(var, core.DropVar)]
        if total >= LEAST_WORK and sum(var.aval.size for var in results) <= min(total / _LEAST_GAIN, _MOST_KEPT):
            kept += results
        else:
            rest.append(equation)
    if len(kept) == len(given):
        return None
    later, used = dce_jaxpr(
        flat.replace(invars=kept + varying, eqns=rest), True, [False] * len(kept) + [True] * len(varying)
    )
    return closed.replace(invars=closed.invars[:data], eqns=fixed, outvars=list(itertools.compress(kept, used))), later


def _in_turn(jaxpr: Any, rows: dict[int, Array], data: dict[int, Array], wanted: tuple[int, ...]) -> dict[int, Array]:
    def at(row: dict[int, Array]) -> dict[int, Array]:
        results = evaluate(jaxpr, data | row)
        return {place: results[place] for place in wanted}

    return lax.map(at, rows)


class Earlier:
    """The first of `split`'s functions."""

    def __init__(self, jaxpr: Any) -> None:
        self._jaxpr = jaxpr
        self.once = jax.jit(functools.partial(evaluate, jaxpr))
        self._in_turn = jax.jit(functools.partial(_in_turn, jaxpr), static_argnums=2)

    def for_each(self, data: list[Array], rows: dict[int, Array]) -> dict[int, Array] | None:
        """By their places, the results that vary if some data are taken from `rows`. None if they are too large."""
        varying = {self._jaxpr.invars[place] for place in rows}
        for equation in self._jaxpr.eqns:
            if any(atom in varying for atom in equation.invars if not isinstance(atom, core.Literal)):
                varying.update(equation.outvars)
        sizes = {place: var.aval.size for place, var in enumerate(self._jaxpr.outvars) if var in varying}
        if len(next(iter(rows.values()))) * sum(sizes.values()) > _MOST_STACKED:
            return None
        return self._in_turn(rows, dict(enumerate(data)), tuple(sizes))
