"""The benchmark's part for what is done to an objective's operations. Its objectives are for measuring only."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.stats import gmean

import jaxopt_swarm as js
from jaxopt_swarm.core import rewrites, tracing, versions

from ..common import Page
from . import ours
from .cases import COSTLY, Case, fresh, swap

_DATA = np.random.default_rng(1)
_INPUTS, _BEACONS = _DATA.normal(size=(800, 4)), _DATA.normal(size=(200, 2))
_TIMES, _FREQUENCIES = np.linspace(0, 10, 400), np.linspace(0.5, 2, 80)


def trimmed_squares(x: Array) -> Array:
    return jnp.sort((_INPUTS @ x - _INPUTS[:, 0] ** 3) ** 2)[:600].sum()


def worst_errors(x: Array) -> Array:
    return lax.top_k(abs(_INPUTS @ x - _INPUTS[:, 0] ** 3), 10)[0].mean()


def ringing(x: Array) -> Array:
    return jnp.sum(abs(x[0] * jnp.exp((1j * x[1] - x[2]) * _TIMES + 1j * x[3]) - np.cos(_TIMES)) ** 2)


def ladder(x: Array) -> Array:
    """The gain of a filter of four stages, as a product of transfer matrices."""
    chain, one = jnp.eye(2, dtype=complex), np.ones(80)
    for part in x:
        s = 1j * part * _FREQUENCIES
        chain = chain @ jnp.stack([1 + s * s, s, s, one], -1).reshape(-1, 2, 2)
    return jnp.sum((1 / abs(chain.sum((1, 2))) - 0.5 * (_FREQUENCIES < 1)) ** 2)


def bearings(x: Array) -> Array:
    return jnp.sum((jnp.arctan2(_BEACONS[:, 1] - x[1], _BEACONS[:, 0] - x[0]) - x[2] - x[3] * _BEACONS[:, 1]) ** 2)


def blurred_peak(x: Array) -> Array:
    peak, blur = x[0] * jnp.exp(-((_TIMES - 4 * x[1]) ** 2) / x[2]), jnp.exp(-_TIMES[:25] / x[3])
    return jnp.sum((jnp.convolve(peak, blur, "same") - np.sin(_TIMES / 3)) ** 2)


def surrogate(x: Array) -> Array:
    """A kernel model, fitted inside the objective."""

    def kernel(points: Array) -> Array:
        return 1 / (1 + jnp.sum((points[:, None] - _INPUTS[:100]) ** 2, -1))

    return kernel(x[None])[0] @ jnp.linalg.solve(kernel(jnp.asarray(_INPUTS[:100])), _BEACONS[:100, 0])


def spectrum(x: Array) -> Array:
    """Counts in bins, from the differences of a distribution function."""
    below = jax.scipy.special.ndtr(jnp.log((_TIMES + 0.1) / x[0]) / x[1]) * x[2] + jnp.tanh(_TIMES / x[3])
    return jnp.sum((jnp.diff(below) - np.exp(-_TIMES[1:]) / 20) ** 2)


def tank(x: Array) -> Array:
    """The volume that evens out 800 hours of supply and demand."""
    level = jnp.cumsum(_INPUTS @ x)
    return level.max() - level.min()


def tolerances(x: Array, key: Array) -> Array:
    """The scrap among 300 assemblies of four parts, and the price of precision."""
    parts = 10 + x * jax.random.normal(key, (300, 4)) / 10
    return jnp.mean(abs(parts[:, :3].sum(1) - 3 * parts[:, 3]) > 0.5) + jnp.sum(0.01 / x)


def classifier(x: Array) -> Array:
    """Three convolutions, of which the second has a stride, on ten images."""
    layer = jnp.asarray(_INPUTS.ravel()[:2880].reshape(10, 2, 12, 12))
    for weights, stride in zip(jnp.split(x - 1, [108, 648]), (1, 2, 1), strict=True):
        kernel = weights.reshape(-1, layer.shape[1], 3, 3)
        layer = jax.nn.relu(lax.conv(layer, kernel, (stride, stride), "SAME"))
    return -jnp.trace(jax.nn.log_softmax(layer.mean((2, 3))))


def controller(x: Array) -> Array:
    """A network with two hidden layers steers twelve damped systems for 50 steps."""
    first, second, last = (weights.reshape(24, -1) for weights in jnp.split(x - 1, [96, 672]))

    def step(state: Array, _: None) -> tuple[Array, Array]:
        force = jax.nn.relu(jax.nn.relu(state @ first.T) @ second) @ last
        return 0.9 * state + 0.1 * jnp.clip(force, -1, 1), jnp.sum(state**2)

    return lax.scan(step, jnp.asarray(_INPUTS[:12]), length=50)[1].sum()


OTHERS: dict[str, tuple[str, Callable[..., Array]]] = {
    "a sort of 800 errors": ("PSO", trimmed_squares),
    "the worst 10 of 800": ("PSO", worst_errors),
    "400 complex exp": ("PSO", ringing),
    "80 chains of complex matrices": ("PSO", ladder),
    "200 bearings": ("PSO", bearings),
    "a blurred peak": ("PSO", blurred_peak),
    "counts in 400 bins": ("PSO", spectrum),
    "a running sum of 800": ("PSO", tank),
    "1,200 normal variates": ("PSO", tolerances),
    "a convolutional network": ("PSO", classifier),
    "a network in 12 episodes": ("PSO", controller),
    "a surrogate fitted inside": ("Auto", surrogate),
}


TRIALS = [("PSO", case) for case in COSTLY] + [(name, Case(key, 2, 100)) for key, (name, _) in OTHERS.items()]


def _problem(case: Case) -> js.Problem:
    if case.name not in OTHERS:
        return case.problem()
    objective = OTHERS[case.name][1]
    variables = {classifier: 1548, controller: 768}.get(objective, 4)
    return js.Problem(objective, [(0.1, 2)] * variables, noisy=objective is tolerances)


def _with_forms(name: str, case: Case) -> dict[str, float]:
    return ours.compiled(name, case, _problem(case))


def _as_written(name: str, case: Case) -> dict[str, float]:
    for table in (rewrites.AT_A_POINT, rewrites.BEFORE_A_BATCH, rewrites.IN_A_BATCH):
        table.clear()
    swap(versions, "computed_once", lambda jaxpr: jaxpr)
    swap(versions, "is_of_matrices", lambda _: False)
    swap(tracing, "split", lambda *_: None)
    return _with_forms(name, case)


def forms(page: Page, quick: bool) -> None:
    """Each figure is the best of three processes."""
    if quick or jax.default_backend() != "cpu":
        return
    rows = []
    for name, case in TRIALS:
        pairs = [fresh(_with_forms, name, case) + fresh(_as_written, name, case) for _ in range(3)]
        warm = np.min([[t["warm"] for t in pair] for pair in pairs], 0)
        compiling = np.min([[t["cold"] - t["warm"] for t in pair] for pair in pairs], 0)
        rows.append([case.name, name, f"{warm[1] / warm[0]:.1f}x", f"{compiling[0] - compiling[1]:+.2f}"])
    page.add("The faster forms against none", ["problem", "algorithm", "warm speed-up", "compiling, s"], rows)


def _under_jit(name: str, case: Case) -> dict[str, float]:
    return ours.run_under_vmap(name, case, _problem(case))


def _left_to_xla(name: str, case: Case) -> dict[str, float]:
    for table in (rewrites.BEFORE_A_BATCH, rewrites.IN_A_BATCH, rewrites.WITHOUT_OPTIONS):
        table.clear()
    return _under_jit(name, case)


def under_jit(page: Page, quick: bool) -> None:
    """Single runs, each the best of two processes."""
    if quick or jax.default_backend() != "cpu":
        return
    ways, ratios = (_with_forms, _under_jit, _left_to_xla), {}
    for name, case in TRIALS:
        rounds = [[fresh(way, name, case._replace(runs=1))[0]["warm"] for way in ways] for _ in range(2)]
        own, *others = np.min(rounds, 0)
        ratios[case.name] = np.divide(others, own)
    ratios["geometric mean"] = gmean(list(ratios.values()))
    rows = [[label, *(f"{ratio:.1f}x" for ratio in pair)] for label, pair in ratios.items()]
    page.add("The time of `run` under jit, over that of `compile_runs`", ["problem", "warm", "with sums alone"], rows)
