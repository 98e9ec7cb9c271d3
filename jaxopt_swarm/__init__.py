"""Swarm and evolutionary optimisation in JAX: many runs, one compiled program."""

import os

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
from .engine.minimize import minimize
from .engine.result import History, Result, Status
from .engine.single import Run, advance, init, run
