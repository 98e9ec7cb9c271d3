"""Which stored cells a study may keep."""

from collections.abc import Iterator
from typing import Any

from .fingerprint import matches
from .store import Cell, Store, environment

# The names of the digests of bytecode and of jaxprs, which other versions of Python and JAX write differently.
_DIGESTS = " code", "problem definition"


def _differences(old: Any, new: Any, name: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in dict.fromkeys([*old, *new]):
            yield from _differences(old.get(key), new.get(key), f"{name} {key}".strip())
    elif not matches(old, new):
        yield name, old, new


def _changes(notes: dict[str, Any], identity: Any, same_code: bool) -> Iterator[str]:
    then, now = (f"Python {v['python']} and JAX {v['jax']}" for v in (notes["versions"], environment()["versions"]))
    for name, old, new in _differences(notes["identity"], identity):
        if not name.endswith(_DIGESTS):
            yield f"{name} was {old!r} and is now {new!r}"
        elif then == now:
            yield f"the {name} changed"
        elif not same_code:
            yield f"the {name} cannot be compared with that under {then}"


def still_valid(
    store: Store, identities: dict[Cell, Any], failures: dict[Cell, str], overwrite: bool, same_code: bool
) -> tuple[dict[Cell, Any], dict[Cell, Any]]:
    """The outcomes that are on disk and up to date, and the identities that their files carry."""
    found, stamps, conflicts = {}, {}, []
    for cell, identity in identities.items():
        try:
            outcome, notes = store.load(cell)
            if outcome is None or cell in failures:
                continue
            changes = list(_changes(notes, identity, same_code))
        except ValueError as damage:
            changes = [str(damage)]
        if changes:
            conflicts.append(f"  {' x '.join(cell)}: {'; '.join(changes)}")
        else:
            found[cell], stamps[cell] = outcome, notes["identity"]
    if conflicts and not overwrite:
        shown = "\n".join(conflicts[:10]) + f"\n  and {len(conflicts) - 10} more" * (len(conflicts) > 10)
        advice = "Use another folder or label, or run these cells again with --overwrite (overwrite=True)."
        if any("cannot be compared" in conflict for conflict in conflicts):
            advice += " If only Python or JAX has changed, keep them with --same-code (same_code=True)."
        raise ValueError(f"{store.folder} holds results that this study would replace:\n{shown}\n{advice}")
    return found, stamps
