"""When two Python objects that a trace made anew are sure to do the same."""

import dataclasses
import functools
import types
from collections.abc import Hashable
from typing import Any

import jax


@dataclasses.dataclass(frozen=True, repr=False)
class Known:
    """A value that is compared by `key`, and prints as itself."""

    value: Any = dataclasses.field(compare=False)
    key: Hashable

    def __repr__(self) -> str:
        return repr(self.value)


def itself(thing: Any) -> Known:
    """Equal for this very object alone. It is kept alive, so that no other can take its id."""
    return Known(thing, id(thing))


def _in_jax(module: str | None) -> bool:
    return str(module).startswith("jax._src.")


def _held_by_jax(thing: Any) -> Hashable:
    """JAX's wrappers never change what they hold."""
    return tuple(map(behaviour, (*thing, *thing.values()))) if isinstance(thing, dict) else behaviour(thing)


def behaviour(thing: Any) -> Hashable:
    """Equal for callables with the same code and the very same variables. Equal values could part later."""
    if isinstance(thing, functools.partial):
        return tuple(thing.keywords), *map(behaviour, (thing.func, *thing.args, *thing.keywords.values()))
    if isinstance(thing, types.FunctionType):
        cells, defaults = thing.__closure__ or (), (*(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).values())
        fixed = _in_jax(thing.__globals__.get("__name__"))
        variables = [_held_by_jax(cell.cell_contents) if fixed else itself(cell) for cell in cells]
        return thing.__code__, itself(thing.__globals__), *variables, *map(behaviour, defaults)
    if _in_jax(type(thing).__module__) and dataclasses.is_dataclass(thing):
        fields = (getattr(thing, field.name) for field in dataclasses.fields(thing))
        return itself(type(thing)), *map(_held_by_jax, fields)
    if type(thing) in (bool, int, float, str):
        return repr(thing)
    by_value = isinstance(thing, Hashable) and (callable(thing) or isinstance(thing, jax.tree_util.PyTreeDef))
    return thing if by_value else itself(thing)
