"""Running totals, such as `total += term` in a loop. Products are left in their order, as another could overflow."""

from collections import Counter
from typing import Any

from jax.extend import core

from .addresses import SMALL

type Terms = list[tuple[str, Any]]  # each with "add" or "sub"; the first is added


def long_sums(jaxpr: Any, least: int) -> dict[Any, Terms]:
    """The totals of `least` terms or more, and with no terms, their partial totals, which nothing else reads."""
    atoms = [*(atom for equation in jaxpr.eqns for atom in equation.invars), *jaxpr.outvars]
    uses = Counter(atom for atom in atoms if isinstance(atom, core.Var))
    sums: dict[Any, tuple[Terms, list[Any]]] = {}

    def length(atom: Any) -> int:
        return len(sums[atom][0]) if isinstance(atom, core.Var) and uses[atom] == 1 and atom in sums else 0

    for equation in jaxpr.eqns:
        if (sign := equation.primitive.name) in ("add", "sub") and 0 < equation.outvars[0].aval.size <= SMALL:
            (total,), (left, right) = equation.outvars, equation.invars
            if sign == "add" and isinstance(left, core.Var) and length(right) > length(left):
                left, right = right, left
            terms, partials = sums[total] = sums.pop(left) if length(left) else ([("add", left)], [])
            terms.append((sign, right))
            partials.append(total)
    found: dict[Any, Terms] = {}
    for total, (terms, partials) in sums.items():
        if len(terms) >= least:
            found |= dict.fromkeys(partials, []) | {total: terms}
    return found
