"""Most of the suite's time is compiling, so cases that compile much the same code as another wait for `-m slow`."""

import pytest


def slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def quick(cases, *, but):
    """`cases` for `parametrize`, of which those in `but` are slow."""
    return [case for case in cases if case not in but] + slow(*sorted(but))
