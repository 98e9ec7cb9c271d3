"""Objectives that cost more than the search, one of each common kind. For measuring only: profile on others."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_DATA = np.random.default_rng(0)
_TURN = np.linalg.qr(_DATA.normal(size=(25, 25)))[0]
_DURATIONS, _DUE = _DATA.uniform(1, 9, 24), _DATA.uniform(10, 100, 24)
_LINKS = np.eye(10) - np.eye(10, k=-1)
_INPUTS, _TIMES = _DATA.uniform(-1, 1, (40, 2)), np.linspace(0, 6, 60)
_FEATURES = _DATA.normal(size=(10_000, 5))


def schwefel(x: Array) -> Array:
    return -jnp.sum(x * jnp.sin(jnp.sqrt(abs(x))))


def rotated_cigar(x: Array) -> Array:
    z = _TURN @ (x - 1)
    return z[0] ** 2 + 1e6 * jnp.sum(z[1:] ** 2)


def tardiness(keys: Array) -> Array:
    order = jnp.argsort(keys)
    return jnp.maximum(jnp.cumsum(jnp.asarray(_DURATIONS)[order]) - jnp.asarray(_DUE)[order], 0).sum()


def spring_chain(stiffness: Array) -> Array:
    return jnp.linalg.solve(_LINKS.T * stiffness @ _LINKS, np.ones(10)).sum() + stiffness.sum()


def network(weights: Array) -> Array:
    hidden = jnp.tanh(_INPUTS @ weights[:12].reshape(2, 6) + weights[12:18])
    return jnp.mean((hidden @ weights[18:] - _INPUTS.prod(1)) ** 2)


def growth_curve(x: Array) -> Array:
    return jnp.sum((x[0] * jnp.exp(-x[1] * jnp.exp(-x[2] * _TIMES)) - np.tanh(_TIMES / 3)) ** 2)


def predators(x: Array) -> Array:
    def step(herds: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        prey, hunters = herds
        return (prey + 0.02 * prey * (x[0] - x[1] * hunters), hunters + 0.02 * hunters * (x[2] * prey - x[3])), prey

    return jnp.sum((lax.scan(step, (jnp.ones(()), jnp.ones(())), length=100)[1] - 1.5) ** 2)


def powers(x: Array) -> Array:
    return jnp.sum(abs(x - 1) ** 0.7)


def classifier(weights: Array) -> Array:
    scores = jnp.maximum(_FEATURES @ weights[:50].reshape(5, 10), 0) @ weights[50:]
    return jnp.mean(jnp.maximum(1 - np.sign(_FEATURES[:, 0] * _FEATURES[:, 1]) * scores, 0))


def long_chain(stiffness: Array) -> Array:
    links = np.eye(80) - np.eye(80, k=-1)
    return jnp.linalg.solve(links.T * jnp.repeat(stiffness, 4) @ links, np.ones(80)).mean() + stiffness.sum()


def drum(damping: Array) -> Array:
    def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        height, speed = state
        pull = sum(jnp.roll(height, side, axis) for side in (1, -1) for axis in (0, 1)) - 4 * height
        speed = (speed + 0.2 * pull) * (1 - damping)
        return height + speed, speed

    return jnp.sum(lax.fori_loop(0, 60, step, (jnp.eye(16), jnp.zeros((16, 16))))[0] ** 2) + 100 * damping.sum()


# With the number of variables and their bounds
OBJECTIVES: dict[str, tuple[Callable[[Array], Array], int, tuple[float, float]]] = {
    "40 sines": (schwefel, 40, (-500, 500)),
    "a 25 x 25 rotation": (rotated_cigar, 25, (-5, 5)),
    "a sort of 24 jobs": (tardiness, 24, (0, 1)),
    "a 10 x 10 system": (spring_chain, 10, (0.1, 20)),
    "a network, 240 tanh": (network, 24, (-3, 3)),
    "a fit, 120 exp": (growth_curve, 3, (0.1, 5)),
    "an ODE, 100 steps": (predators, 4, (0.1, 2)),
    "25 fractional powers": (powers, 25, (-5, 5)),
}
HEAVY: dict[str, tuple[Callable[[Array], Array], int, tuple[float, float]]] = {
    "a network on 10,000 rows": (classifier, 60, (-2, 2)),
    "an 80 x 80 system": (long_chain, 20, (0.1, 20)),
    "a 16 x 16 grid, 60 steps": (drum, 16, (0, 0.1)),
}
