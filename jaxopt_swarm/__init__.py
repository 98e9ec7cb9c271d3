"""Swarm and evolutionary optimisation in JAX: many runs, one compiled program."""

import importlib
import os
import sys
import types
from typing import TYPE_CHECKING, Any

import jax

# Scoped x64 does not reach worker threads, callbacks or the user's own constants, so it is global.
if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)

from . import algorithms, problems
from .algorithms.aoa import AOA
from .algorithms.auto import Auto
from .algorithms.bka import BKA
from .algorithms.cmaes import CMAES
from .algorithms.coa import COA, MCOA
from .algorithms.cs import CS
from .algorithms.dbo import DBO
from .algorithms.de import DE
from .algorithms.ed import CAED, ED
from .algorithms.gjo import GJO
from .algorithms.gwo import GWO
from .algorithms.hybrids import Polish, Repair
from .algorithms.pso import PSO
from .algorithms.sabo import SABO
from .algorithms.scso import SCSO
from .algorithms.shade import LSHADE, SHADE
from .core.algorithm import Algorithm, Population
from .core.context import Context
from .core.problem import Problem
from .core.random import run_key
from .core.ranking import Epsilon, FeasibleFirst, Fit, Penalty
from .core.variables import Choice, Integer, Log
from .core.version import __version__
from .engine.asktell import AskTell
from .engine.contract import check_algorithm
from .engine.minimize import compile_runs, minimize
from .engine.result import History, Result, Status
from .engine.scipy_method import scipy_method
from .engine.single import Run, advance, init, run
from .study.bias import Audit, audit
from .study.sweep_result import SweepResult
from .study.sweeps import sweep
from .study.tuning import Tuning, tune

if TYPE_CHECKING:
    from .study.comparison import Comparison
    from .study.reports import report
    from .study.rivals import read_rivals
    from .study.runner import Study

# These need pandas, PyArrow or matplotlib, and load on first use.
_LAZY = {"Comparison": "comparison", "report": "reports", "read_rivals": "rivals", "Study": "runner"}

__all__ = [
    "AOA", "BKA", "CAED", "CMAES", "COA", "CS", "DBO", "DE", "ED", "GJO", "GWO", "LSHADE", "MCOA", "PSO", "SABO",
    "SCSO", "SHADE", "Algorithm", "AskTell", "Audit", "Auto", "Choice", "Comparison", "Context", "Epsilon",
    "FeasibleFirst", "Fit", "History", "Integer", "Log", "Penalty", "Polish", "Population", "Problem", "Repair",
    "Result", "Run", "Status", "Study", "SweepResult", "Tuning", "__version__", "advance", "algorithms", "audit",
    "check_algorithm", "compile_runs", "init", "minimize", "problems", "read_rivals", "report", "run", "run_key",
    "scipy_method", "sweep", "tune",
]  # fmt: skip


class _Package(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f".study.{_LAZY[name]}", __name__), name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """So that the package itself can be SciPy's `method=`."""
        return scipy_method(*arguments, **options)


sys.modules[__name__].__class__ = _Package
