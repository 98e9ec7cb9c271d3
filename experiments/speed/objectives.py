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
