"""Problems, algorithms and rankings from their names, built in or as `file.py:name`."""

import functools
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from .. import algorithms, problems
from ..core import checks
from ..core.algorithm import Algorithm
from ..core.problem import Problem
from ..core.ranking import Epsilon, FeasibleFirst, Penalty, Ranking
from .axes import replaced
from .fingerprint import is_library
from .sweeps import resolve

RANKINGS: dict[str, type[Ranking]] = {"feasible_first": FeasibleFirst, "epsilon": Epsilon, "penalty": Penalty}


@functools.cache
def _execute(path: Path, source: bytes) -> dict[str, Any]:
    # Its neighbours can be imported, as when it is run as a script. The source is compiled here, since
    # a cached .pyc can hide an edit made within the same second.
    sys.path.insert(0, str(path.parent))
    name = f"jaxopt_swarm_user_{path.stem}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise ValueError(f"Running {path} failed: {explain(error)}") from error
    finally:
        del sys.modules[name]  # worker processes could not import it, so its functions must travel by value
    return vars(module)


def explain(error: BaseException) -> str:
    """An exception on one line, with its notes and the last place in the user's own code."""
    text = " ".join([str(error), *getattr(error, "__notes__", [])]).strip()
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not is_library(f.filename)]
    if not frames and isinstance(error, ValueError | TypeError | OSError):
        return text
    return f"{type(error).__name__}: {text}" + (f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else "")


def _from_file(reference: str, base: Path) -> Any:
    file, _, name = reference.rpartition(":")
    if not file.lower().endswith(".py"):
        raise ValueError(f"{reference!r} does not say which object to use. Write file.py:name.")
    path = (base / file.replace("\\", "/")).resolve()
    if not path.is_file():
        raise ValueError(f"The file {path} does not exist.")
    contents = _execute(path, path.read_bytes())
    return contents[checks.lookup(f"name in {file}", name, [key for key in contents if not key.startswith("__")])]


def _is_file(name: str) -> bool:
    return ":" in name or name.lower().endswith(".py")


def load_problem(name: str, options: dict[str, Any], base: Path = Path()) -> Problem:
    """In a file, `name` is a `Problem`, or a function that makes one from the options."""
    if not _is_file(name):
        return problems.get(name, **options)
    found = _from_file(name, base)
    if isinstance(found, Problem) and options:
        raise ValueError(f"{name} is a finished Problem and takes no options, got {list(options)}.")
    problem = found(**options) if callable(found) else found
    if not isinstance(problem, Problem):
        raise TypeError(f"{name} must be a js.Problem or a function that returns one, got a {type(problem).__name__}.")
    return problem.replace(name=name.rpartition(":")[2]) if problem.name == "problem" else problem


def configured(settings: Any, changes: dict[str, Any]) -> Any:
    """An algorithm or a ranking with settings changed by name, in any letter case."""
    roots = {"algorithm": settings}
    return replaced(roots, {axis.path: changes[name] for name, axis in resolve(roots, changes).items()})["algorithm"]


def load_algorithm(name: str, settings: dict[str, Any], base: Path = Path()) -> Algorithm:
    """In a file, `name` is an `Algorithm` or its class."""
    found = _from_file(name, base) if _is_file(name) else algorithms.get(name)
    algorithm = found() if isinstance(found, type) and issubclass(found, Algorithm) else found
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"{name} must be a subclass of js.Algorithm or an instance of one, got {found!r}.")
    return configured(algorithm, settings)


def load_ranking(name: str, settings: dict[str, Any]) -> Ranking:
    return configured(RANKINGS[checks.lookup("constraint handling", name, RANKINGS)](), settings)
