"""How much of an algorithm's result is a pull to the centre or the origin."""

import dataclasses
from typing import Any

import numpy as np

from .. import problems
from ..core import checks
from ..engine.display import table
from ..engine.family import share
from ..engine.job import as_algorithm
from ..engine.meshes import own_layout
from ..engine.minimize import compile_runs

FUNCTIONS = tuple(f"f{i}" for i in range(1, 14))
THRESHOLD = 10


@dataclasses.dataclass(frozen=True)
class Audit:
    """Median errors on F1-F13 as published and with the optimum shifted, none below the floor."""

    algorithm: str
    unshifted: list[float]
    shifted: list[float]

    @property
    def ratios(self) -> np.ndarray:
        return np.divide(self.shifted, self.unshifted)

    @property
    def ratio(self) -> float:
        """The geometric mean of shifted over unshifted error. Near 1 for an algorithm without bias."""
        return float(np.exp(np.mean(np.log(self.ratios))))

    @property
    def biased(self) -> bool:
        return self.ratio > THRESHOLD

    @property
    def verdict(self) -> str:
        return "biased" if self.biased else "passes"

    def __str__(self) -> str:
        numbers = zip(self.unshifted, self.shifted, self.ratios, strict=True)
        rows = [
            [name.upper(), *(f"{value:.3g}" for value in row)] for name, row in zip(FUNCTIONS, numbers, strict=True)
        ]
        return (
            f"{table(['function', 'error', 'error when shifted', 'ratio'], rows)}\n\n"
            f"{self.algorithm}: geometric mean {self.ratio:.3g}, {self.verdict} (above {THRESHOLD} is biased)."
        )


@own_layout()
def audit(
    algorithm: Any,
    *,
    dim: int = 30,
    runs: int = 20,
    max_evals: int = 50_000,
    shift: float = 0.1,
    floor: float = 1e-8,
    seed: int = 0,
) -> Audit:
    """Kudela's test: move the optima of F1-F13 by `shift` of the range, and see how much worse it gets.

    Kudela, "A critical problem in benchmarking and analysis of evolutionary computation methods",
    Nature Machine Intelligence 4 (2022). Errors are medians here, so that one stray run cannot decide.
    """
    algorithm, floor = as_algorithm(algorithm), checks.real("floor", floor, 1e-300)
    errors: list[list[float]] = []
    for amount in (0.0, checks.real("shift", shift, 1e-9, 0.5)):
        suite = {name: problems.get(name, dim=dim, shift=amount, seed=seed + i) for i, name in enumerate(FUNCTIONS)}
        models = share({name: problem.model(checks.float_type(None))[0] for name, problem in suite.items()})
        errors.append([])
        for name, problem in suite.items():
            result = compile_runs(
                problem, algorithm, models[name], runs=runs, seed=seed, max_evals=max_evals, history=0
            )(progress=False)
            errors[-1].append(max(float(np.median(result.fun - problem.optimum)), floor))
    return Audit(type(algorithm).__name__, *errors)
