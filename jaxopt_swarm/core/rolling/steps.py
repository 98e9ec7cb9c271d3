"""A function as a list of steps, each of which does all operations of one kind.

Two operations are of one kind if they do the same, and their deepest operands are of the same kinds. They are then
equally deep, so neither depends on the other. One that must not be batched is of a kind by itself.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.extend import core

from .addresses import SMALL, SOURCE, Catalogue, is_whole, moved
from .equations import bind, may_batch, meaning
from .memory import Memory
from .sums import long_sums

LEAST_ROUNDS = 8  # fewer cost as much to gather as to compute one by one
LEAST_STEPS = 32  # in all rounds of a scan. Fewer run faster as they are, and compile soon enough.


class Step(NamedTuple):
    what: Hashable  # equal for equal functions of equal types
    function: Callable[..., Sequence[Any]]
    operands: list[np.ndarray]  # as addresses
    results: list[Sequence[int]]  # the sources that each one holds
    length: int = 1  # in steps to compile, of which a `Scan` has more

    def run(self, memory: Memory) -> Sequence[Any]:
        values = self.function(*map(memory.read, self.operands))
        for sources, value in zip(self.results, values, strict=True):
            memory.write(sources, value)
        return values


def _batched(alike: list[Step]) -> Step:
    columns = list(zip(*(step.operands for step in alike), strict=True))
    axes = tuple(None if all(np.array_equal(each, column[0]) for each in column) else 0 for column in columns)
    return Step(
        (alike[0].what, axes, len(alike)),
        jax.vmap(alike[0].function, axes, axis_size=len(alike)),
        [column[0] if axis is None else np.stack(column) for column, axis in zip(columns, axes, strict=True)],
        [[source for (source,) in column] for column in zip(*(step.results for step in alike), strict=True)],
    )


@dataclasses.dataclass(eq=False)
class _Kind:
    depth: int = 0  # the longest way to it from the inputs
    turn: int = 0  # where it comes among the steps
    members: list[Step] = dataclasses.field(default_factory=list)
    reads: set[_Kind] = dataclasses.field(default_factory=set)


class Steps:
    """`written` has a step for each operation, in the function's own order."""

    def __init__(self, jaxpr: Any) -> None:
        self.catalogue, self.operations = Catalogue(), 0
        self.inputs = [self.catalogue.add(var.aval) for var in jaxpr.invars]
        self.written: list[Step] = []
        self._kinds: dict[Hashable, _Kind] = {}
        by_shape = defaultdict[Any, _Kind](_Kind)  # a batch over different arrays would have to gather from them
        self._kind_of = {source: by_shape[self.catalogue.types[source].shape] for source in self.inputs}
        self._constant = _Kind()
        self._done: dict[Hashable, list[np.ndarray]] = {}
        self._meanings: dict[int, tuple[Hashable, bool]] = {}
        self._totals: dict[Hashable, np.ndarray] = {}
        self.outputs = self._walk(jaxpr, list(map(self.catalogue.addresses, self.inputs)))

    def by_kind(self) -> Iterator[Step]:
        """Each after all those that it reads, and otherwise in the order as written."""
        for kind in sorted(self._kinds.values(), key=lambda kind: -kind.depth):
            for earlier in kind.reads:
                earlier.turn = min(earlier.turn, kind.turn)
        for kind in sorted(self._kinds.values(), key=lambda kind: (kind.turn, kind.depth)):
            yield from [_batched(kind.members)] if len(kind.members) >= LEAST_ROUNDS else kind.members

    def _read(self, operands: list[np.ndarray]) -> tuple[set[_Kind], frozenset[_Kind]]:
        """The kinds that wrote these operands, and the deepest of them."""
        sources = {address // SOURCE for addresses in operands for address in addresses.ravel().tolist()}
        kinds = {self._kind_of.get(source, self._constant) for source in sources} or {self._constant}
        depth = max(kind.depth for kind in kinds)
        return kinds, frozenset(kind for kind in kinds if kind.depth == depth)

    def _record(
        self, what: Hashable, function: Any, operands: list[np.ndarray], types: list[Any], batchable: bool = True
    ) -> list[np.ndarray]:
        """The addresses of an operation's results. One that was done before is not done again."""
        what = what, *types, *((each.ndim, self.catalogue.type_of(each)) for each in operands)
        if (same := (what, *(each.tobytes() for each in operands))) not in self._done:
            reads, deepest = self._read(operands)
            shared = tuple(each.tobytes() for each in operands if each.size > SMALL or is_whole(each))
            fresh = _Kind(next(iter(deepest)).depth + 1, len(self._kinds))
            kind = self._kinds.setdefault((what, shared, deepest) if batchable else fresh, fresh)
            sources = list(map(self.catalogue.add, types))
            self.written.append(Step(what, function, operands, [[source] for source in sources]))
            kind.members.append(self.written[-1])
            kind.reads |= reads
            self._kind_of |= dict.fromkeys(sources, kind)
            self._done[same] = list(map(self.catalogue.addresses, sources))
        return self._done[same]

    def _walk(self, jaxpr: Any, arguments: list[np.ndarray]) -> list[np.ndarray]:
        known, sums = dict(zip(jaxpr.invars, arguments, strict=True)), long_sums(jaxpr, LEAST_ROUNDS)

        def addresses(atom: Any) -> np.ndarray:
            return self.catalogue.constant(atom) if isinstance(atom, core.Literal) else known[atom]

        for equation in jaxpr.eqns:
            if not equation.outvars or (total := equation.outvars[0]) not in sums:
                results = self._results(equation, list(map(addresses, equation.invars)))
                known.update(zip(equation.outvars, results, strict=True))
            elif sums[total]:
                known[total] = self._total([(sign, addresses(atom)) for sign, atom in sums[total]], total.aval)
        return list(map(addresses, jaxpr.outvars))

    def _results(self, equation: Any, operands: list[np.ndarray]) -> list[np.ndarray]:
        if equation.primitive.name == "jit" and not equation.params["jaxpr"].consts:
            return self._walk(equation.params["jaxpr"], operands)
        if (rearranged := moved(equation, operands, self.catalogue)) is not None:
            return rearranged
        self.operations += 1
        if id(equation) not in self._meanings:  # a jitted helper has the same equations at each call
            self._meanings[id(equation)] = meaning(equation), may_batch(equation)
        (what, batchable), types = self._meanings[id(equation)], [var.aval for var in equation.outvars]
        return self._record(what, functools.partial(bind, equation), operands, types, batchable)

    def _total(self, terms: list[tuple[str, np.ndarray]], aval: Any) -> np.ndarray:
        """Many terms of one kind are reduced at once. Each comes with its sign, "add" or "sub"."""

        def record(function: Callable[..., Any], *operands: np.ndarray, **options: Any) -> np.ndarray:
            return self._record(function, lambda *values: [function(*values, **options)], list(operands), [aval])[0]

        self.operations += len(terms) - 1
        same = aval, *((sign, term.shape, term.tobytes()) for sign, term in terms)
        if same[:-1] in self._totals:  # ever longer sums of the same terms take linear time
            terms = [("add", self._totals[same[:-1]]), terms[-1]]
        alike, kinds = defaultdict(list), [self._read([term])[1] for _, term in terms]
        recurrent = len(set(kinds)) >= LEAST_STEPS  # a scan will leave these terms in one array
        for (sign, term), kind in zip(terms, kinds, strict=True):
            alike[sign, recurrent or kind].append(np.broadcast_to(term, aval.shape))
        (_, total), *rest = (
            (sign, part)
            for (sign, _), group in alike.items()
            for part in ([record(lax.reduce_sum, np.stack(group), axes=[0])] if len(group) >= LEAST_ROUNDS else group)
        )
        for sign, part in rest:
            total = record(getattr(lax, sign), total, part)
        return self._totals.setdefault(same, total)
