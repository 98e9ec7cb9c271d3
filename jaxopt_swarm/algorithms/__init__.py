"""The built-in algorithms, each written for one run."""

from ..core import checks
from ..core.algorithm import Algorithm
from .aoa import AOA
from .auto import Auto
from .bka import BKA
from .cmaes import CMAES
from .coa import COA, MCOA
from .cs import CS
from .dbo import DBO
from .de import DE
from .ed import CAED, ED
from .gjo import GJO
from .gwo import GWO
from .hybrids import Polish, Repair
from .pso import PSO
from .sabo import SABO
from .scso import SCSO
from .shade import LSHADE, SHADE

ALGORITHMS: dict[str, type[Algorithm]] = {
    kind.__name__: kind
    for kind in (Auto, COA, MCOA, ED, CAED, PSO, GWO, AOA, DBO, GJO, SCSO, BKA, SABO, CS, DE, SHADE, LSHADE, CMAES)
}
__all__ = ["ALGORITHMS", "Polish", "Repair", "get"]


def get(name: str, **settings: object) -> Algorithm:
    """A built-in algorithm by its name, in any letter case."""
    return ALGORITHMS[checks.lookup("algorithm", name, ALGORITHMS)](**settings)


def may_differentiate(algorithm: Algorithm) -> bool:
    """`Auto` and the wrappers do, and a user's algorithm might."""
    return type(algorithm) is Auto or type(algorithm) not in ALGORITHMS.values()
