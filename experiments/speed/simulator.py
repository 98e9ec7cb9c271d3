"""A simulator in plain Python, of a few milliseconds a call. Worker processes import it, so it loads no JAX."""

import math
from collections.abc import Sequence

BOUNDS = [(-2, 2)] * 10


def pendulum(torques: Sequence[float]) -> float:
    """How far from upright and still a pendulum ends, after each torque has acted for a second."""
    angle = speed = 0.0
    for torque in map(float, torques):
        for _ in range(4000):
            speed += (torque - math.sin(angle) - 0.1 * speed) / 4000
            angle += speed / 4000
    return (angle - math.pi) ** 2 + speed**2
