"""Finding the rounds of a loop whose rounds depend on each other, such as the time steps of a simulation."""

import bisect
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from .addresses import SOURCE, Catalogue, is_whole
from .scans import Scan, tables
from .steps import LEAST_ROUNDS, LEAST_STEPS, Step

_MOST_STACKED = 2**12  # entries of a round's own array of data. A scan copies these into one at each evaluation.
_TRIED_PERIODS = 4  # steps can look alike more often than they are wired alike


class _Wiring:
    """Which step writes each source and where among its results, and which reads it last."""

    def __init__(self, steps: list[Step], outputs: list[np.ndarray], catalogue: Catalogue) -> None:
        self.steps, self._sizes = steps, np.array([aval.size for aval in catalogue.types])
        self.writer, self.slot, self.reader = np.full((3, len(self._sizes)), -1)
        for number, step in enumerate(steps):
            written = [source for sources in step.results for source in sources]
            self.writer[written], self.slot[written] = number, range(len(written))
        for number, operands in enumerate([*(step.operands for step in steps), outputs]):
            for addresses in operands:
                self.reader[addresses // SOURCE] = number

    def steady(self, start: int, period: int, rounds: int) -> tuple[int, int]:
        """The start and number of the rounds that are wired as the middle one is.

        Each entry that they read is either at a fixed distance back, or written before the first of them.
        """
        middle, alike, latest = rounds // 2, np.ones(rounds, bool), np.full(rounds, -1)
        for _, table in tables(self.steps[start : start + period * rounds], period):
            source, place = np.divmod(table.reshape(rounds, table[0].size), SOURCE)
            writer = self.writer[source]
            wire = np.stack([writer - period * np.arange(rounds)[:, None], self.slot[source], place], -1)
            same = (wire == wire[middle]).all(-1)
            moving = same[middle + 1] & (writer[middle] >= start)
            if is_whole(table) and not moving and np.ptp(source) and self._sizes[source[0]] > _MOST_STACKED:
                return start, 0
            alike &= same[:, moving].all(1)
            latest = np.maximum(latest, writer[:, ~moving].max(1, initial=-1))
        gaps = np.flatnonzero(~alike)
        end = gaps[gaps > middle].min(initial=rounds)
        first = max(gaps[gaps < middle].max(initial=-1), (latest[:end].max() - start) // period) + 1
        return start + period * int(first), int(end - first)


def _periods(looks: np.ndarray, start: int, next_alike: list[int]) -> list[tuple[int, int]]:
    """The periods with which `looks` repeats from `start`, each with its rounds. The longest stretch is first."""
    found, left = list[tuple[int, int]](), len(looks) - start
    for later in next_alike:
        period, unbeatable = later - start, sum(2 * length > left for length, _ in found)
        if period * LEAST_ROUNDS > left or unbeatable >= _TRIED_PERIODS:
            break
        if np.array_equal(looks[start:later], looks[later : later + period]):
            length = period + int(np.append(looks[later:] != looks[start:-period], True).argmax())
            if length >= max(period * LEAST_ROUNDS, LEAST_STEPS):
                found.append((length, period))
    found.sort(key=lambda pair: -pair[0])
    return [(period, length // period) for length, period in found[:_TRIED_PERIODS]]


def with_scans(steps: list[Step], outputs: list[np.ndarray], catalogue: Catalogue) -> list[Step | Scan]:
    """`steps`, with each long stretch of equal rounds as one."""
    numbers: dict[Hashable, int] = {}
    looks = [numbers.setdefault(step.what, len(numbers)) for step in steps]
    beginnings, sequence = defaultdict(list), np.array(looks)
    for number in range(len(steps)):
        beginnings[*looks[number : number + 4]].append(number)
    wiring, shorter, start = _Wiring(steps, outputs, catalogue), list[Step | Scan](), 0
    while start < len(steps):
        alike = beginnings[*looks[start : start + 4]]
        periods = _periods(sequence, start, alike[bisect.bisect(alike, start) :])
        stretches = [(*wiring.steady(start, period, rounds), period) for period, rounds in periods]
        usable = [(first, rounds, period) for first, rounds, period in stretches if rounds >= LEAST_ROUNDS]
        if usable:  # the longest, with a charge for the size of its body
            first, rounds, period = max(usable, key=lambda each: (each[1] - LEAST_ROUNDS / 2) * each[2])
            end = first + rounds * period
            shorter += steps[start:first]
            shorter += [Scan(steps[first:end], period, wiring.writer - first, wiring.reader >= end, catalogue)]
        else:  # a later start would find the same stretch
            end = start + max([period * rounds for period, rounds in periods], default=1)
            shorter += steps[start:end]
        start = end
    return shorter
