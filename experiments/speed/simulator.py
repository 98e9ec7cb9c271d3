"""A stand-in for a simulator. Worker processes import it, so it loads no JAX."""

import time

import numpy as np

BOUNDS = [(-2, 2)] * 10


def simulate(x: np.ndarray) -> float:
    """It is busy for 5 ms by the clock, so a shared machine does not blur the overhead of a library."""
    end = time.perf_counter() + 0.005
    while time.perf_counter() < end:
        pass
    return float(np.sum(x**2 - np.cos(5 * x)))
