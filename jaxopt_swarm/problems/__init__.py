"""Built-in problems: the engineering designs, the 23 classic functions and the CEC2020 mechanical set."""

import inspect
from collections.abc import Callable
from typing import Any

from ..core import checks
from ..core.problem import Problem
from . import cec2020, classic, engineering
from .transforms import transformed

_FACTORIES: dict[str, Callable[..., Problem]] = {**engineering.DESIGNS, **classic.FUNCTIONS, **cec2020.PROBLEMS}
_TRANSFORM_OPTIONS = ("shift", "rotate", "seed")
__all__ = ["get", "names", "transformed"]


def names() -> list[str]:
    return list(_FACTORIES)


def get(name: str, **options: Any) -> Problem:
    """A built-in problem, with its `optimum` and `solution`.

    F1-F13 take `dim`; some problems take `variant`; `shift`, `rotate` and `seed` go to `transformed`.

    >>> get("f8", dim=10, shift=0.1, rotate=True).optimum
    -4189.82887272434
    """
    name = checks.lookup("problem", name, _FACTORIES)
    valid = [*inspect.signature(_FACTORIES[name]).parameters, *_TRANSFORM_OPTIONS]
    options = {checks.lookup(f"{name} option", option, valid): value for option, value in options.items()}
    moves = {option: options.pop(option) for option in _TRANSFORM_OPTIONS if option in options}
    problem = _FACTORIES[name](**options).replace(name=name)
    return transformed(problem, **moves) if moves else problem
