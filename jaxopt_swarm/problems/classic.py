"""The 23 classic test functions of Yao, Liu and Lin (1999), F1 to F23."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core import checks
from ..core.problem import Problem
from ..core.trigonometry import cos_turns, sin_turns
from ..core.variables import MAX_VARIABLES


def _index(x: Array) -> np.ndarray:
    return np.arange(1, len(x) + 1, dtype=x.dtype)


def _like(x: Array, values: Any) -> np.ndarray:
    return np.asarray(values, x.dtype)


def sphere(x: Array) -> Array:
    return jnp.sum(x**2)


def schwefel_2_22(x: Array) -> Array:
    return jnp.sum(abs(x)) + jnp.prod(abs(x))


def schwefel_1_2(x: Array) -> Array:
    return jnp.sum(jnp.cumsum(x) ** 2)


def schwefel_2_21(x: Array) -> Array:
    return jnp.max(abs(x))


def rosenbrock(x: Array) -> Array:
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2)


def step(x: Array) -> Array:
    return jnp.sum(jnp.floor(x + 0.5) ** 2)


def smooth_step(x: Array) -> Array:
    return jnp.sum((x + 0.5) ** 2)


def noisy_quartic(x: Array, key: Array) -> Array:
    return jnp.sum(_index(x) * x**4) + jax.random.uniform(key, dtype=x.dtype)


def schwefel_2_26(x: Array) -> Array:
    return -jnp.sum(x * sin_turns(jnp.sqrt(abs(x)) / (2 * np.pi)))


def rastrigin(x: Array) -> Array:
    return jnp.sum(x**2 - 10 * cos_turns(x) + 10)


def ackley(x: Array) -> Array:
    return (20 - 20 * jnp.exp(-0.2 * jnp.sqrt(jnp.mean(x**2)))) - np.e * jnp.expm1(jnp.mean(cos_turns(x) - 1))


def griewank(x: Array) -> Array:
    return jnp.sum(x**2) / 4000 - jnp.prod(cos_turns(x / (2 * np.pi * np.sqrt(_index(x))))) + 1


def _wall(x: Array, start: float) -> Array:
    return jnp.sum(100 * jnp.maximum(abs(x) - start, 0) ** 4)


def penalised_1(x: Array) -> Array:
    y = (x + 1) / 4  # the usual y, less 1
    ripple = 10 * sin_turns(y / 2) ** 2
    return np.pi / len(x) * (ripple[0] + jnp.sum(y[:-1] ** 2 * (1 + ripple[1:])) + y[-1] ** 2) + _wall(x, 10)


def penalised_2(x: Array) -> Array:
    y = x - 1
    ripple = sin_turns(1.5 * y) ** 2
    last = y[-1] ** 2 * (1 + sin_turns(y[-1]) ** 2)
    return 0.1 * (ripple[0] + jnp.sum(y[:-1] ** 2 * (1 + ripple[1:])) + last) + _wall(x, 5)


def foxholes(x: Array) -> Array:
    a, b = (_like(x, 16 * (part - 2)) for part in (np.arange(25) % 5, np.arange(25) // 5))
    return 1 / (1 / 500 + jnp.sum(1 / (_index(a) + (x[0] - a) ** 6 + (x[1] - b) ** 6)))  # type: ignore[arg-type]


def kowalik(x: Array) -> Array:
    a = _like(x, [0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246])
    b = 1 / _like(x, [0.25, 0.5, 1, 2, 4, 6, 8, 10, 12, 14, 16])
    return jnp.sum((a - x[0] * (b**2 + b * x[1]) / (b**2 + b * x[2] + x[3])) ** 2)


def six_hump_camel(x: Array) -> Array:
    a, b = x
    return 4 * a**2 - 2.1 * a**4 + a**6 / 3 + a * b - 4 * b**2 + 4 * b**4


def branin(x: Array) -> Array:
    a, b = x
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * jnp.cos(a) + 10


def goldstein_price(x: Array) -> Array:
    a, b = x
    first = 1 + (a + b + 1) ** 2 * (19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2)
    return first * (30 + (2 * a - 3 * b) ** 2 * (18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2))


def _hartmann(steepness: Any, centres: Any, x: Array) -> Array:
    distance = jnp.sum(_like(x, steepness) * (x - _like(x, centres)) ** 2, 1)
    return -jnp.sum(_like(x, [1, 1.2, 3, 3.2]) * jnp.exp(-distance))


hartmann_3 = functools.partial(
    _hartmann,
    [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
    [[0.3689, 0.117, 0.2673], [0.4699, 0.4387, 0.747], [0.1091, 0.8732, 0.5547], [0.03815, 0.5743, 0.8828]],
)


def _hartmann_6(disputed: float) -> Callable[[Array], Array]:
    steepness = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886],
        [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991],
        [0.2348, disputed, 0.3522, 0.2883, 0.3047, 0.665],
        [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381],
    ]
    return functools.partial(_hartmann, steepness, centres)


def shekel(wells: int, x: Array) -> Array:
    pairs = [(4, 4), (1, 1), (8, 8), (6, 6), (3, 7), (2, 9), None, (8, 1), (6, 2), (7, 3.6)]
    centres = _like(x, [pair * 2 if pair else (5, 5, 3, 3) for pair in pairs])[:wells]
    widths = _like(x, [0.1, 0.2, 0.2, 0.4, 0.4, 0.6, 0.3, 0.7, 0.5, 0.5])[:wells]
    return -jnp.sum(1 / (jnp.sum((x - centres) ** 2, 1) + widths))


def _scalable(objective: Any, reach: float, at: float = 0.0, each: float = 0.0) -> Callable[..., Problem]:
    def build(dim: int = 30) -> Problem:
        dim = checks.whole("dim", dim, 2 if objective is rosenbrock else 1, MAX_VARIABLES)
        return Problem(
            objective,
            np.tile([-reach, reach], (dim, 1)),
            noisy=objective is noisy_quartic,
            optimum=each * dim,
            solution=np.full(dim, at, float),
            unbounded=objective is not schwefel_2_26,
        )

    return build


def _fixed(objective: Any, box: Any, optimum: float, solution: list[float]) -> Callable[..., Problem]:
    def build(dim: int = len(solution)) -> Problem:
        if dim != len(solution):
            raise ValueError(f"This function is defined for dim={len(solution)} only, got dim={dim!r}.")
        bounds, unbounded = np.broadcast_to(box, (dim, 2)), objective is not kowalik
        return Problem(objective, bounds, optimum=optimum, solution=np.array(solution, float), unbounded=unbounded)

    return build


def _with_matlab_variant(standard: Callable[..., Problem], matlab: Callable[..., Problem]) -> Callable[..., Problem]:
    """The MATLAB file that most papers use differs from the definition in F6 and F20."""

    def build(dim: int | None = None, variant: str = "standard") -> Problem:
        chosen = matlab if checks.lookup("variant", variant, ["standard", "matlab"]) == "matlab" else standard
        return chosen() if dim is None else chosen(dim)

    return build


# fmt: off
FUNCTIONS: dict[str, Callable[..., Problem]] = {
    "f1": _scalable(sphere, 100),
    "f2": _scalable(schwefel_2_22, 10),
    "f3": _scalable(schwefel_1_2, 100),
    "f4": _scalable(schwefel_2_21, 100),
    "f5": _scalable(rosenbrock, 30, 1),
    "f6": _with_matlab_variant(_scalable(step, 100), _scalable(smooth_step, 100, -0.5)),
    "f7": _scalable(noisy_quartic, 1.28),
    "f8": _scalable(schwefel_2_26, 500, 420.968746359982, -418.982887272434),
    "f9": _scalable(rastrigin, 5.12),
    "f10": _scalable(ackley, 32),
    "f11": _scalable(griewank, 600),
    "f12": _scalable(penalised_1, 50, -1),
    "f13": _scalable(penalised_2, 50, 1),
    "f14": _fixed(foxholes, (-65.536, 65.536), 0.99800383779445, [-31.97833484, -31.97833484]),
    "f15": _fixed(kowalik, (-5, 5), 3.07485987805606e-4, [0.19283345, 0.19083624, 0.1231173, 0.13576599]),
    "f16": _fixed(six_hump_camel, (-5, 5), -1.03162845348988, [0.08984201, -0.7126564]),
    "f17": _fixed(branin, [(-5, 10), (0, 15)], 5 / (4 * np.pi), [np.pi, 2.275]),
    "f18": _fixed(goldstein_price, (-2, 2), 3.0, [0, -1]),
    "f19": _fixed(hartmann_3, (0, 1), -3.86278214782075, [0.11461434, 0.55564885, 0.85254695]),
    "f20": _with_matlab_variant(
        _fixed(_hartmann_6(0.1451), (0, 1), -3.32236801141552,
               [0.20168951, 0.15001069, 0.47687397, 0.27533243, 0.31165162, 0.65730053]),
        _fixed(_hartmann_6(0.1415), (0, 1), -3.32199517158424,
               [0.20170762, 0.14678095, 0.47674485, 0.27534239, 0.31165188, 0.65727516]),
    ),
    "f21": _fixed(functools.partial(shekel, 5), (0, 10), -10.1531996790582,
                  [4.00003715, 4.00013328, 4.00003715, 4.00013328]),
    "f22": _fixed(functools.partial(shekel, 7), (0, 10), -10.4029405668187,
                  [4.00057292, 4.00068937, 3.99948971, 3.99960616]),
    "f23": _fixed(functools.partial(shekel, 10), (0, 10), -10.536409816692,
                  [4.00074653, 4.00059293, 3.9996634, 3.9995098]),
}
# fmt: on
