"""A rough measure of what a function costs at a point, read from its jaxpr."""

import math
from typing import Any, NamedTuple

from jax.extend import core

from .backend import LANES

FACTORIZATIONS = {"cholesky", "eig", "eigh", "geqrf", "lu", "qr", "svd", "triangular_solve"}
MARK = 10_007  # a prime number of points, by which their arrays are told from the data's
_OPEN_ROUNDS = 32  # a guess at the length of a `while_loop`
_PARTIAL_READS = {"slice", "dynamic_slice", "gather"}
_STORED = {"dot_general", "conv_general_dilated", "fft", "sort", "scan", *FACTORIZATIONS}  # never fused with a reader


class Footprint(NamedTuple):
    """In entries of arrays. A product's terms count an eighth each."""

    work: int = 0  # for each point
    shared: int = 0  # for each batch, whatever its size
    largest: int = 0  # of the arrays that each point has. One that may never be stored counts an eighth.

    @property
    def entries(self) -> int:
        return self.shared + MARK * self.work


def _own(equation: Any, times: int) -> Footprint:
    name = equation.primitive.name
    read, written = ([getattr(atom.aval, "size", 0) for atom in atoms] for atoms in (equation.invars, equation.outvars))
    touched = written + ([] if name in _PARTIAL_READS else read)
    of_points = [size for size in touched if size * times % MARK == 0]
    work, data = max(of_points or touched, default=0), 0
    if name == "dot_general":
        summed = equation.params["dimension_numbers"][0][0]
        work += written[0] * math.prod(equation.invars[0].aval.shape[axis] for axis in summed) // LANES
        data = sum(size for size in read if size % MARK)
    elif name in FACTORIZATIONS:
        work *= 1 + equation.invars[0].aval.shape[-1] // LANES
    if not any(of_points):
        return Footprint(shared=times * (work + data))
    largest = max((size // MARK for size in written if size % MARK == 0), default=0) // (1 if name in _STORED else 8)
    return Footprint(times * work // MARK, times * data * (times % MARK > 0), largest)


def _total(parts: list[Footprint]) -> Footprint:
    work, shared, largest = zip(Footprint(), *parts, strict=True)
    return Footprint(sum(work), sum(shared), max(largest))


def rounds(equation: Any) -> int:
    name = equation.primitive.name
    return equation.params["length"] if name == "scan" else _OPEN_ROUNDS if name == "while" else 1


def measure_one(equation: Any, times: int = 1) -> Footprint:
    """A choice counts as its dearest branch."""
    inner, name = list(core.jaxprs_in_params(equation.params)), equation.primitive.name
    nested = [measure(part, times * rounds(equation)) for part in inner]
    if not inner or name == "scan":  # which stacks its results
        nested.append(_own(equation, times))
    return max(nested) if name == "cond" else _total(nested)


def measure(jaxpr: Any, times: int = 1) -> Footprint:
    """Of a function that was batched over `MARK` points, or for its `entries`, of any."""
    return _total([measure_one(equation, times) for equation in jaxpr.eqns])
