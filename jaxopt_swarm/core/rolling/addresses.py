"""Values as NumPy arrays of addresses, so that indexing, reshaping and joining them leaves no operation behind.

An address names a source, which is an input or the result of an operation, and a place in it. A large source has one
address that stands for all of it.
"""

import math
from typing import Any

import numpy as np

from ..jaxprs import broadcast

SMALL = 64  # entries. Only values of up to this size are batched, or rearranged by a table of addresses.
SOURCE = 2**32  # an address is its source times this, plus its place
_WHOLE = SOURCE - 1
_MOST_LISTED = SMALL**2  # entries of a large source that gets an address for each


def is_whole(addresses: np.ndarray) -> bool:
    return addresses.size > 0 and addresses.flat[0] % SOURCE == _WHOLE


class Catalogue:
    """The sources, with their types. The constants of a dtype are one source."""

    def __init__(self) -> None:
        self.types: list[Any] = []
        self.constants: dict[int, list[Any]] = {}
        self._pools: dict[np.dtype, int] = {}
        self._places: dict[tuple[int, bytes], int] = {}

    def add(self, aval: Any) -> int:
        self.types.append(aval)
        return len(self.types) - 1

    def _entries(self, source: int) -> np.ndarray:
        aval = self.types[source]
        return np.arange(source * SOURCE, source * SOURCE + aval.size).reshape(aval.shape)

    def addresses(self, source: int) -> np.ndarray:
        return self._entries(source) if self.types[source].size <= SMALL else np.array(source * SOURCE + _WHOLE)

    def listed(self, addresses: np.ndarray) -> np.ndarray:
        """With an address for each entry, also of a large source."""
        return self._entries(int(addresses) // SOURCE) if is_whole(addresses) else addresses

    def constant(self, literal: Any) -> np.ndarray:
        """Equal constants have one address, so a batch that shares one gets a scalar."""
        value = np.asarray(literal.val, literal.aval.dtype)
        if value.dtype not in self._pools:
            self._pools[value.dtype] = self.add(literal.aval)
        pool = self.constants.setdefault(source := self._pools[value.dtype], [])
        place = self._places.setdefault((source, value.tobytes()), len(pool))
        if place == len(pool):
            pool.extend(value.flat)
        return np.arange(source * SOURCE + place, source * SOURCE + place + value.size).reshape(value.shape)

    def known(self, addresses: np.ndarray) -> tuple[Any, ...] | None:
        """The values, if they are all constants."""
        places = [divmod(address, SOURCE) for address in addresses.ravel().tolist()]
        if all(source in self.constants for source, _ in places):
            return tuple(self.constants[source][place] for source, place in places)
        return None

    def type_of(self, addresses: np.ndarray) -> Any:
        """The shape and dtype. An empty value has no address to tell the second."""
        if not addresses.size:
            return addresses.shape, None
        aval = self.types[addresses.flat[0] // SOURCE]
        return aval.shape if is_whole(addresses) else addresses.shape, aval.dtype


def _with_one_entry_set(equation: Any, operands: list[np.ndarray], catalogue: Catalogue) -> list[np.ndarray] | None:
    """`array.at[i, j].set(entry)`, for constants i and j."""
    shape, index, entry = (atom.aval.shape for atom in equation.invars)
    axes = equation.params["dimension_numbers"].scatter_dims_to_operand_dims
    if entry or len(index) != 1 or axes != tuple(range(len(shape))) or not (place := catalogue.known(operands[1])):
        return None
    if math.prod(shape) > _MOST_LISTED or not all(0 <= i < length for i, length in zip(place, shape, strict=True)):
        return None
    changed = catalogue.listed(operands[0]).copy()
    changed[place] = operands[2]
    return [changed]


def _sliced(equation: Any, addresses: np.ndarray) -> np.ndarray:
    shape, how = equation.invars[0].aval.shape, equation.params
    ends = zip(how["start_indices"], how["limit_indices"], how["strides"] or [1] * len(shape), strict=True)
    index = np.ix_(*(range(*along) for along in ends))
    if is_whole(addresses):
        return addresses - _WHOLE + np.ravel_multi_index(index, shape)
    return np.asarray(addresses[index])


def moved(equation: Any, operands: list[np.ndarray], catalogue: Catalogue) -> list[np.ndarray] | None:
    """The addresses of an equation's results, if it only rearranges entries in a way that is cheap to read."""
    if not operands or not equation.outvars or any(atom.aval.size >= SOURCE // 2 for atom in equation.invars):
        return None
    shape, how = equation.outvars[0].aval.shape, equation.params
    small, listed = math.prod(shape) <= SMALL, map(catalogue.listed, operands)
    scattered = not any(map(is_whole, operands))  # a large value that was put together from small ones
    many = len(operands) > 8 and all(atom.aval.size <= _MOST_LISTED for atom in equation.invars)
    match equation.primitive.name:
        case "squeeze" if scattered:
            return [operands[0].reshape(shape)]
        case "reshape" if scattered and how["dimensions"] is None:
            return [operands[0].reshape(shape)]
        case "concatenate" if small or (how["dimension"] == 0 and (scattered or many)):
            return [np.concatenate(list(listed), how["dimension"])]
        case "stack" if small or (how["axis"] == 0 and scattered):
            return [np.stack(operands, how["axis"])]
        case "unstack" if small:
            return list(map(np.asarray, np.unstack(next(listed), axis=how["axis"])))
        case "slice" if small:
            return [_sliced(equation, operands[0])]
        case "broadcast_in_dim" if small and scattered:
            return [broadcast(operands[0], **how)]
        case "scatter":
            return _with_one_entry_set(equation, operands, catalogue)
    return None
