"""The base of algorithms and rankings: a frozen, validated dataclass that is also a pytree."""

import dataclasses
import functools
import math
from annotationlib import ForwardRef
from collections.abc import Callable
from typing import Any, ClassVar, Self, dataclass_transform

import jax

from . import checks


def _checked(default: Any, check: Callable[[str, Any], Any]) -> Any:
    return dataclasses.field(default=default, metadata={"check": check})


def number(default: float | None, low: float = -math.inf, high: float = math.inf) -> Any:
    """A float setting with its range."""
    return _checked(default, functools.partial(checks.real, low=low, high=high))


def count(default: int | None, low: int = 1, high: int = 10_000_000) -> Any:
    """A whole-number setting with its range."""
    return _checked(default, functools.partial(checks.whole, low=low, high=high))


def one_of(*options: str) -> Any:
    """A named mode. The first option is the default."""
    return _checked(options[0], functools.partial(checks.lookup, valid=options))


def _annotation(field: dataclasses.Field) -> str:
    if isinstance(field.type, ForwardRef):  # of a name that only a type checker imports
        return field.type.__forward_arg__
    return field.type.__name__ if isinstance(field.type, type) else str(field.type)


_PLAIN_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "float": checks.real,
    "int": functools.partial(checks.whole, low=-checks.MAX_COUNT),
    "bool": checks.flag,
}


@dataclass_transform(frozen_default=True)
class Settings:
    """Fields annotated `float`, `Array` or `Algorithm` are traced; all others are static.

    A new value of a traced field reuses the compiled program, and can be swept or differentiated.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field]]
    traced_fields: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)
        fields = dataclasses.fields(cls)
        kinds = ("float", "Array", "Algorithm")
        traced = tuple(f.name for f in fields if any(kind in _annotation(f) for kind in kinds))
        static = tuple(f.name for f in fields if f.name not in traced)
        cls.traced_fields = traced

        def flatten(self: Settings) -> tuple[list[Any], tuple[Any, ...]]:
            return [getattr(self, name) for name in traced], tuple(getattr(self, name) for name in static)

        def unflatten(fixed: tuple[Any, ...], leaves: Any) -> Settings:
            self = object.__new__(cls)  # JAX puts placeholders in leaves, so nothing is validated
            self.__dict__.update(zip(static + traced, (*fixed, *leaves), strict=True))
            return self

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def __new__(cls, *_: Any, **settings: Any) -> Self:
        names = [field.name for field in dataclasses.fields(cls)]
        for name in settings:
            if name not in names:
                raise TypeError(checks.unknown(f"{cls.__name__} setting", name, names))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            check = field.metadata.get("check") or _PLAIN_CHECKS.get(_annotation(field))
            if check and not (value is None and "None" in _annotation(field)):
                object.__setattr__(self, field.name, check(f"{type(self).__name__}.{field.name}", value))

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed."""
        return dataclasses.replace(self, **changes)
