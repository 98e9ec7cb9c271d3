"""The six design problems of the two papers.

The order and scaling of the constraints are the papers', since penalty weights and multipliers depend on
them. Each `solution` is strictly feasible and within 1e-10 of the `optimum`.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core import checks
from ..core.problem import Problem
from ..core.variables import Choice, Integer

ROOT2 = math.sqrt(2)


def three_bar_truss() -> Problem:
    """x: the cross-sections of the outer bars and of the middle one."""

    def stresses(x: Array) -> list[Array]:
        outer, middle = x
        u = ROOT2 * outer**2 + 2 * outer * middle
        return [2 * (ROOT2 * outer + middle) / u - 2, 2 * middle / u - 2, 2 / (outer + ROOT2 * middle) - 2]

    return Problem(
        lambda x: 100 * (2 * ROOT2 * x[0] + x[1]),
        [(0, 1), (0, 1)],
        stresses,
        optimum=100 * (ROOT2 + math.sqrt(6) / 2),
        solution=np.array([0.7886751346027, 0.40824829046795]),
    )


def reducer_weight(x: Array, cubic: float = 7.4777) -> Array:
    face, module, teeth, l1, l2, d1, d2 = x
    gears = 0.7854 * face * module**2 * (3.3333 * teeth**2 + 14.9334 * teeth - 43.0934)
    return gears - 1.508 * face * (d1**2 + d2**2) + cubic * (d1**3 + d2**3) + 0.7854 * (l1 * d1**2 + l2 * d2**2)


def speed_reducer(variant: str = "mcoa") -> Problem:
    """x: face width, module, pinion teeth, two shaft lengths, two shaft diameters.

    The second shaft is at least 7.3 long in the MCOA paper, and 7.8 in the variant "long_shaft".
    """

    def limits(x: Array) -> list[Array]:
        face, module, teeth, l1, l2, d1, d2 = x
        pitch = module * teeth
        return [
            27 / (face * module**2 * teeth) - 1,
            397.5 / (face * pitch**2) - 1,
            1.93 * l1**3 / (pitch * d1**4) - 1,
            1.93 * l2**3 / (pitch * d2**4) - 1,
            jnp.sqrt((745 * l1 / pitch) ** 2 + 16.9e6) / (110 * d1**3) - 1,
            jnp.sqrt((745 * l2 / pitch) ** 2 + 157.5e6) / (85 * d2**3) - 1,
            pitch / 40 - 1,
            5 * module / face - 1,
            face / (12 * module) - 1,
            (1.5 * d1 + 1.9) / l1 - 1,
            (1.1 * d2 + 1.9) / l2 - 1,
        ]

    variants = {
        "mcoa": (
            7.3,
            2994.47106614682,
            [3.5000000000762, 0.7, 17, 7.3, 7.7153199128792, 3.350214666214, 5.2866544650261],
        ),
        "long_shaft": (7.8, 2996.34816496853, [3.5000000000763, 0.7, 17, 7.3, 7.8, 3.350214666214, 5.286683229805]),
    }
    shortest, optimum, solution = variants[checks.lookup("variant", variant, variants)]
    bounds = [(2.6, 3.6), (0.7, 0.8), Integer(17, 28), (7.3, 8.3), (shortest, 8.3), (2.9, 3.9), (5, 5.5)]
    return Problem(reducer_weight, bounds, limits, optimum=optimum, solution=np.array(solution))


def pressure_vessel(variant: str = "continuous") -> Problem:
    """x: shell thickness, head thickness, radius, length. "discrete" plates come in sixteenths."""

    def cost(x: Array) -> Array:
        shell, head, r, length = x
        return 0.6224 * shell * r * length + 1.7781 * head * r**2 + 3.1661 * shell**2 * length + 19.84 * shell**2 * r

    def limits(x: Array) -> list[Array]:
        shell, head, r, length = x
        return [
            0.0193 * r - shell,
            0.00954 * r - head,
            1296000 - np.pi * r**2 * length - 4 / 3 * np.pi * r**3,
            length - 240,
        ]

    variants = {
        "continuous": ((0, 99), 5885.33277361646, [0.77816864138665, 0.38464916264996, 40.319618724276, 200]),
        "discrete": (
            Choice(np.arange(1, 100) / 16),
            6059.71433504844,
            [0.8125, 0.4375, 42.098445595357, 176.6365958512],
        ),
    }
    plate, optimum, solution = variants[checks.lookup("variant", variant, variants)]
    return Problem(cost, [plate, plate, (10, 200), (10, 200)], limits, optimum=optimum, solution=np.array(solution))


def spring() -> Problem:
    """x: wire diameter, coil diameter, active coils."""

    def limits(x: Array) -> list[Array]:
        wire, coil, turns = x
        return [
            1 - coil**3 * turns / (71785 * wire**4),
            (4 * coil**2 - wire * coil) / (12566 * wire**3 * (coil - wire)) + 1 / (5108 * wire**2) - 1,
            1 - 140.45 * wire / (coil**2 * turns),
            (wire + coil) / 1.5 - 1,
        ]

    return Problem(
        lambda x: (x[2] + 2) * x[1] * x[0] ** 2,
        [(0.05, 2), (0.25, 1.3), (2, 15)],
        limits,
        optimum=0.0126652327883194,
        solution=np.array([0.051689061082977, 0.35671773980228, 11.288965751663]),
    )


def weld_cost(x: Array) -> Array:
    weld, length, height, thickness = x
    return 1.10471 * weld**2 * length + 0.04811 * height * thickness * (14 + length)


def weld_shear(x: Array, divisor: int) -> Array:
    """The shear stress in the weld. Variants differ in the divisor of length^2 in the polar moment."""
    weld, length, height, _ = x
    r = jnp.sqrt(length**2 + (weld + height) ** 2) / 2
    polar = 2 * ROOT2 * weld * length * (length**2 / divisor + (weld + height) ** 2 / 4)
    direct, torsion = 6000 / (ROOT2 * weld * length), 6000 * (14 + length / 2) * r / polar
    return jnp.sqrt(direct**2 + direct * torsion * length / r + torsion**2)


def welded_beam() -> Problem:
    """x: weld thickness, weld length, bar height, bar thickness."""

    def limits(x: Array) -> list[Array]:
        weld, length, height, thickness = x
        load, span, young, shear = 6000, 14, 30e6, 12e6
        buckling = (
            4.013
            * young
            * height
            * thickness**3
            / 6
            / span**2
            * (1 - height / (2 * span) * math.sqrt(young / (4 * shear)))
        )
        return [
            weld_shear(x, 12) - 13600,
            6 * load * span / (thickness * height**2) - 30000,
            weld - thickness,
            0.10471 * weld**2 + 0.04811 * height * thickness * (span + length) - 5,
            0.125 - weld,
            4 * load * span**3 / (young * height**3 * thickness) - 0.25,
            load - buckling,
        ]

    solution = np.array([0.20572963977717, 3.4704886659126, 9.0366239104453, 0.20572963978991])
    return Problem(
        weld_cost, [(0.1, 2), (0.1, 10), (0.1, 10), (0.1, 2)], limits, optimum=1.72485230859736, solution=solution
    )


def cantilever_beam(variant: str = "printed") -> Problem:
    """x: five section widths. The CAED paper prints the coefficient 0.0624, and "as_run" used 0.6224."""
    coefficients = {"printed": 0.0624, "as_run": 0.6224}
    c, loads = coefficients[checks.lookup("variant", variant, coefficients)], np.array([61, 37, 19, 7, 1])
    total = float(np.sum(loads**0.25))
    return Problem(
        lambda x: c * jnp.sum(x),
        [(0.01, 100)] * 5,
        lambda x: jnp.sum(loads.astype(x.dtype) / x**3) - 1,
        optimum=c * total ** (4 / 3),
        solution=total ** (1 / 3) * loads**0.25 * (1 + 1e-11),
    )


DESIGNS: dict[str, Callable[..., Problem]] = {
    design.__name__: design  # type: ignore[misc]
    for design in (three_bar_truss, speed_reducer, pressure_vessel, spring, welded_beam, cantilever_beam)
}
