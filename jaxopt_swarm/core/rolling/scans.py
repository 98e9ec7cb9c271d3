"""Equal rounds of steps as one `scan`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .addresses import SOURCE, Catalogue, is_whole
from .memory import Memory
from .steps import Step


def tables(steps: list[Step], period: int) -> Iterator[tuple[int, np.ndarray]]:
    """For each operand of a round, its step's place in the round, and its addresses in all rounds."""
    for place in range(period):
        for column in zip(*(step.operands for step in steps[place::period]), strict=True):
            yield place, np.stack(column)


class _Feed(NamedTuple):
    """What a round reads from `lag` rounds before, or with a lag of 0, from outside the loop."""

    source: int  # that stands for it in the loop's body
    lag: int
    table: np.ndarray  # its addresses in all rounds


class Scan:
    """The first round is the body, with feeds in place of what differs between rounds.

    By source, `writers` has the number of the step here that writes it, and `wanted` whether a later step reads it.
    """

    def __init__(
        self, steps: list[Step], period: int, writers: np.ndarray, wanted: np.ndarray, catalogue: Catalogue
    ) -> None:
        self.length, self._rounds, self._catalogue = period + 1, len(steps) // period, catalogue
        self._feeds: dict[Any, _Feed] = {}
        self._body = [step._replace(operands=[]) for step in steps[:period]]
        for place, table in tables(steps, period):
            self._body[place].operands.append(self._fed(table, writers[table // SOURCE] >= 0))
        # Each result that is wanted, by its place in the body: its sources in all rounds, or in the last alone.
        self._stacked: dict[tuple[int, int], list[int]] = {}
        self._final: dict[tuple[int, int], list[int]] = {}
        for place in range(period):
            results = zip(*(step.results for step in steps[place::period]), strict=True)
            for which, sources in enumerate(map(np.array, results)):
                if wanted[sources[:-1]].any():
                    self._stacked[place, which] = sources.ravel().tolist()
                elif wanted[sources[-1]].any():
                    self._final[place, which] = sources[-1].tolist()

    def _fed(self, table: np.ndarray, inside: np.ndarray) -> np.ndarray:
        """An operand's addresses in the body."""
        operand, lags = np.array(table[0]), inside.argmax(0)
        fed = ~inside[0] & (table != table[0]).any(0)
        for lag in np.unique(lags[fed]).tolist():
            chosen = fed & (lags == lag)
            part = table if chosen.all() else table[:, chosen]
            if (key := (lag, part.shape, part.tobytes())) not in self._feeds:
                source = self._catalogue.add(jax.core.ShapedArray(*self._catalogue.type_of(np.asarray(part[0]))))
                self._feeds[key] = _Feed(source, lag, part)
            addresses = self._catalogue.addresses(self._feeds[key].source)
            operand[chosen] = (addresses if is_whole(table) else self._catalogue.listed(addresses)).ravel()
        return operand

    def _zeros(self, sources: list[int]) -> Any:
        aval = self._catalogue.types[sources[0]]
        return jnp.zeros(aval.shape if len(sources) == 1 else (len(sources), *aval.shape), aval.dtype)

    def run(self, memory: Memory) -> None:
        given = [feed for feed in self._feeds.values() if not feed.lag]
        lagged = [feed for feed in self._feeds.values() if feed.lag]

        def one_round(carry: Any, inputs: list[Any]) -> Any:
            queues, _ = carry
            for feed, value in zip(given + lagged, inputs + [queue[0] for queue in queues], strict=True):
                memory.write([feed.source], value)
            values = [step.run(memory) for step in self._body]
            newest = [memory.read(np.asarray(feed.table[feed.lag])) for feed in lagged]
            queues = [[*queue[1:], value] for queue, value in zip(queues, newest, strict=True)]
            final, stacked = ([values[place][which] for place, which in kept] for kept in (self._final, self._stacked))
            return (queues, final), stacked

        queues = [[memory.read(np.asarray(row)) for row in feed.table[: feed.lag]] for feed in lagged]
        start = queues, list(map(self._zeros, self._final.values()))
        (_, final), stacked = lax.scan(one_round, start, [memory.read(feed.table) for feed in given], self._rounds)
        for sources, value in zip([*self._final.values(), *self._stacked.values()], final + stacked, strict=True):
            memory.write(sources, value)
