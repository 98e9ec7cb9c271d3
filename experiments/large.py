"""Convex problems with many variables and few constraints, each built around a chosen KKT point."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxopt_swarm as js


def _planted(cost: Callable[[Array], Array], uses: Callable[[Array], Array], best: np.ndarray) -> js.Problem:
    """In the unit box, with the linear term and the limits that make `best` the optimum, of value 1."""
    rng, limits = np.random.default_rng(len(best)), uses(jnp.asarray(best))
    slope, normals = jax.grad(cost)(best), jax.jacrev(uses)(best)
    multipliers = rng.uniform(0.2, 1, len(limits)) * abs(slope).mean() / abs(normals).mean(1)
    bounds = ((best == 0) * 1.0 - (best == 1)) * rng.uniform(0.01, 1, len(best)) * abs(slope).mean()
    tilt, level = np.asarray(bounds - slope - multipliers @ normals), float(cost(jnp.asarray(best)))
    return js.Problem(
        lambda x: (cost(x) + tilt @ (x - best)) / level,
        np.tile([0, 1], (len(best), 1)),
        lambda x: uses(x) - limits,
        optimum=1.0,
    )


def portfolio(n: int) -> js.Problem:
    """The risk of a factor model, with a floor on the capital invested. Nine assets in ten are left out."""
    rng = np.random.default_rng(0)
    factors, own = rng.normal(0, 0.1, (n, 8)), rng.uniform(0.01, 0.1, n)
    best = rng.random(n) * (rng.random(n) < 0.1)
    return _planted(lambda x: jnp.sum((x @ factors) ** 2) + own @ x**2, lambda x: -x.sum()[None], best / best.sum())


def dispatch(n: int) -> js.Problem:
    """Generators with cubic costs meet a demand after losses, under five regional caps on emissions."""
    rng = np.random.default_rng(1)
    costs, losses, emissions = 10 ** rng.uniform(-1, 1, (2, n)), rng.uniform(0, 0.1, n), rng.random((5, n)) ** 4

    def uses(x: Array) -> Array:
        return jnp.append(emissions @ jnp.exp(x), losses @ x**2 - x.sum())

    return _planted(lambda x: costs[0] @ x**2 + costs[1] @ x**3, uses, rng.uniform(-0.3, 1.3, n).clip(0, 1))


def kernel_machine(n: int) -> js.Problem:
    """The dual of a support vector machine with a Gaussian kernel. Its Hessian is dense and ill-conditioned."""
    rng = np.random.default_rng(2)
    points, labels = rng.normal(size=(n, 5)), rng.choice([-1.0, 1.0], n)
    kernel = np.exp(-((points[:, None] - points) ** 2).sum(-1) / 4)
    best = rng.uniform(-1.5, 1.5, n).clip(0, 1)
    return _planted(lambda x: (x * labels) @ kernel @ (x * labels), lambda x: (x @ labels)[None], best)


FAMILIES = portfolio, dispatch, kernel_machine
