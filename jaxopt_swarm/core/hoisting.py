"""What a function computes from its data alone, such as a table or a factorisation, taken out of it.

XLA moves such work out of a plain loop, but repeats it in nested loops and choices, and compiles it at each use.
"""

import itertools
from typing import Any

from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

from .footprint import measure_one
from .jaxprs import inlined, opened

LEAST_WORK = 2_000  # entries of arrays
_LEAST_GAIN = 3  # work for each entry that is kept. With less, reading the entry is no faster.
_MOST_KEPT = 2**22  # entries of one result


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
