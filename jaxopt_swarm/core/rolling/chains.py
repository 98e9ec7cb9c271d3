"""Running totals, such as `total += term` in a loop."""

from collections import Counter
from typing import Any

from jax import lax
from jax.extend import core

from .addresses import SMALL

REDUCTIONS = {"add": lax.reduce_sum, "sub": lax.reduce_sum, "mul": lax.reduce_prod}

type Terms = list[tuple[str, Any]]  # each with the name of the primitive that takes it into the total


def long_chains(jaxpr: Any, least: int) -> dict[Any, Terms]:
    """The totals of `least` terms or more, and with no terms, their partial totals, which nothing else reads."""
    atoms = [*(atom for equation in jaxpr.eqns for atom in equation.invars), *jaxpr.outvars]
    uses = Counter(atom for atom in atoms if isinstance(atom, core.Var))
    chains: dict[Any, tuple[Terms, list[Any]]] = {}

    def length(atom: Any, first: str) -> int:
        terms = chains[atom][0] if isinstance(atom, core.Var) and uses[atom] == 1 and atom in chains else []
        return len(terms) if terms and terms[0][0] == first else 0

    for equation in jaxpr.eqns:
        if (name := equation.primitive.name) not in REDUCTIONS:
            continue
        (total,), (left, right), first = equation.outvars, equation.invars, "mul" if name == "mul" else "add"
        if not 0 < total.aval.size <= SMALL or any(atom.aval.dtype != total.aval.dtype for atom in equation.invars):
            continue
        if name != "sub" and isinstance(left, core.Var) and length(right, first) > length(left, first):
            left, right = right, left
        terms, partials = chains[total] = chains.pop(left) if length(left, first) else ([(first, left)], [])
        terms.append((name, right))
        partials.append(total)
    found: dict[Any, Terms] = {}
    for total, (terms, partials) in chains.items():
        if len(terms) >= least:
            found |= dict.fromkeys(partials, []) | {total: terms}
    return found
