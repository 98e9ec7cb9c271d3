"""The mechanical problems RC15-RC32 of the CEC2020 real-world suite, as its organisers' program computes them.

Kumar, Wu, Ali, Mallipeddi, Suganthan and Das, "A Test-suite of Non-Convex Constrained Optimization Problems
from the Real-World and Some Baseline Results". Variables that the program rounds are `Integer`s here. RC24
is left out: its objective depends on an inner local search. `optimum` is the best value known for these
definitions, which for RC18, RC22, RC26, RC28 and RC30 is not the one in the competition's list.
"""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core.problem import Problem
from ..core.variables import Integer
from . import engineering

PI = math.pi


def official_budget(problem: Problem) -> int:
    return 100_000 if problem.dim <= 10 else 200_000


def _problem(model: Callable[..., Any], bounds: list[Any], optimum: float, equalities: bool = False) -> Problem:
    """From one function of the variables that returns (f, g) or (f, g, h)."""
    equality = (lambda x: model(*x)[2]) if equalities else None
    return Problem(lambda x: model(*x)[0], bounds, lambda x: model(*x)[1], equality, 1e-4, optimum=optimum)


def _entry(table: Any, number: Array) -> Array:
    return jnp.asarray(table, number.dtype)[jnp.round(number).astype(np.int32) - 1]


def rc15() -> Problem:
    """Speed reducer."""

    def model(*x: Any) -> Any:
        face, module, teeth, l1, l2, d1, d2 = x
        u = module * teeth
        return engineering.reducer_weight(x, 7.477), [  # type: ignore[arg-type]
            27 - face * module * u,
            397.5 - face * u**2,
            1.93 - u * d1**4 / l1**3,
            1.93 - u * d2**4 / l2**3,
            10 * jnp.sqrt((745 * l1 / u) ** 2 + 16.91e6) / d1**3 - 1100,
            10 * jnp.sqrt((745 * l2 / u) ** 2 + 157.5e6) / d2**3 - 850,
            u - 40,
            5 - face / module,
            face / module - 12,
            1.5 * d1 + 1.9 - l1,
            1.1 * d2 + 1.9 - l2,
        ]

    return _problem(
        model, [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)], 2994.4244658
    )


def rc16() -> Problem:
    """Industrial refrigeration system."""

    def model(*x: Any) -> Any:
        x1, x2, x3, x4, x5, x6, x7, x8, x9, x10, x11, x12, x13, x14 = x
        condenser, evaporator = x8**1.8812 * x10 * x12**0.3424, x7**1.893 * x11**0.316
        f = (
            63098.88 * (x1 * x3 * x11 + x2 * x4 * x12)
            + 5441.5 * (x1**2 * x11 + x2**2 * x12)
            + 115055.5 * (x1**1.664 * x5 + x2**1.664 * x6)
            + 6172.27 * (x1**2 * x5 + x2**2 * x6)
            + 140.53 * x1 * x11
            + 281.29 * x3 * (x1 + x3 + x11)
            + x1**2 * (70.26 + 14437 * x7 * condenser / (x9 * x14) + 20470.2 * x7 * evaporator)
        )
        ratios = [
            1.524 / x7,
            1.524 / x8,
            0.07789 * x1 - 2 * x9 / x7,
            7.05305 * x1**2 * x10 / (x2 * x8 * x9 * x14),
            0.0833 * x14 / x13,
            0.04771 * condenser,
            0.0488 * x9 * evaporator,
            0.0099 * x1 / x3,
            0.0193 * x2 / x4,
            0.0298 * x1 / x5,
            47.136 * x2**0.333 * x12 / x10 + x13**2.1195 * (62.08 * x8**0.2 / (x10 * x12) - 1.333 * x8),
            0.056 * x2 / x6,
            2 / x9,
            2 / x10,
            x12 / x11,
        ]
        return f, [ratio - 1 for ratio in ratios]

    return _problem(model, [(0.001, 5)] * 14, 0.032213000814)


def rc18() -> Problem:
    """Pressure vessel. The thicknesses count sixteenths."""
    vessel = engineering.pressure_vessel()

    def model(shell: Array, head: Array, *rest: Array) -> Any:
        x = (shell / 16, head / 16, *rest)
        return vessel.objective(x), vessel.inequality(x)

    return _problem(model, [Integer(1, 99), Integer(1, 99), (10, 200), (10, 200)], 6059.714335048436)


def rc19() -> Problem:
    """Welded beam, with another polar moment, deflection and buckling load than `welded_beam`."""

    def model(*x: Any) -> Any:
        weld, _, height, thickness = x
        buckling = 4.013 * 30e6 * height * thickness**3 / (math.sqrt(30) * 14**2) * (1 - height * math.sqrt(0.625) / 28)
        return engineering.weld_cost(x), [  # type: ignore[arg-type]
            engineering.weld_shear(x, 4) - 13600,  # type: ignore[arg-type]
            504000 / (height**2 * thickness) - 30000,
            weld - thickness,
            6 * 6000 * 14**3 / (30e6 * height**2 * thickness) - 0.25,
            6000 - buckling,
        ]

    return _problem(model, [(0.125, 2), (0.1, 10), (0.1, 10), (0.1, 2)], 1.6702177263)


def rc21() -> Problem:
    """Multiple-disk clutch brake."""

    def model(inner: Array, outer: Array, thickness: Array, force: Array, disks: Array) -> Any:
        area, cubes, speed = outer**2 - inner**2, outer**3 - inner**3, 250 * PI / 30
        pressure, sliding = force / (PI * area), speed * 2 / 3 * cubes / (inner**2 * outer**2)
        torque = 0.4 * force * disks * cubes / area
        stopping = 55 * speed / (torque + 3)
        g = [20 + inner - outer, (disks + 1) * (thickness + 0.5) - 30, pressure - 1, pressure * sliding - 10]
        return 7.8e-6 * PI * area * thickness * (disks + 1), [*g, sliding - 10, stopping - 15, 60 - torque, -stopping]

    return _problem(model, [(60, 80), (90, 110), (1, 3), (0, 1000), (2, 9)], 0.2352424579)


def rc22() -> Problem:
    """Planetary gear train."""

    def model(*x: Any) -> Any:
        x1, x2, x3, x4, x5, x6, x7, x8, x9 = x
        planets, m, n, u, v = x7 + 2, 1.5 + x8 / 4, 1.5 + x9 / 4, x6 - x3, x4 + x5
        c, sine = (u**2 + v**2 - (x3 + x5) ** 2) / (2 * u * v), jnp.sin(PI / planets)
        errors = [x6 / x4 - 3.11, x6 * (x1 * x3 + x2 * x4) / (x1 * x3 * (x6 - x4)) - 1.84, 3.11 - x2 * x6 / (x1 * x3)]
        clearance = (x3 + x5 + 2.5) ** 2 - u**2 - v**2 + 2 * u * v * jnp.cos(2 * PI / planets - jnp.arccos(c))
        g = [
            n * (x6 + 2.5) - 220,
            m * (x1 + 2 * x2 + 2) - 220,
            n * (x4 + 2 * x5 + 2) - 220,
            abs(m * (x1 + x2) - n * u) - m - n,
            x2 + 2.5 - (x1 + x2) * sine,
            x3 + 2.5 - u * sine,
            x5 + 2.5 - v * sine,
            jnp.where(abs(c) <= 1, clearance, 1e6),
            2 * x3 + x4 + 5 - x6,
            2 * x5 + x4 + 5 - x6,
        ]
        return jnp.max(jnp.stack(errors)), g, (x6 - x4) % planets

    ranges = [(17, 96), (14, 54), (14, 51), (17, 46), (14, 51), (48, 124), (1, 3), (1, 6), (1, 6)]
    return _problem(model, [Integer(*ends) for ends in ranges], 0.52325, equalities=True)


def rc23() -> Problem:
    """Step-cone pulley, in millimetres."""

    def model(*x: Any) -> Any:
        d, width = jnp.stack(x[:4]) / 1000, x[4] / 1000
        speed = np.array([750, 450, 250, 150], d.dtype)
        r = speed / 350
        belt = PI * d * (1 + r) / 2 + (r - 1) ** 2 * d**2 / 12 + 6
        tension = jnp.exp(0.35 * (PI - 2 * jnp.arcsin((r - 1) * d / 6)))
        power = 14000 * width * (1 - 1 / tension) * PI * d * speed / 60
        return (
            1800 * PI * width * jnp.sum(d**2 * (1 + r**2)),
            [2 - tension, 0.75 * 745.6998 - power],
            belt[0] - belt[1:],
        )

    return _problem(model, [(0, 60), (0, 60), (0, 90), (0, 90), (0, 90)], 16.069868725, equalities=True)


def rc25() -> Problem:
    """Hydrostatic thrust bearing."""

    def model(outer: Array, recess: Array, viscosity: Array, flow: Array) -> Any:
        rise = 2 * (10 ** ((10.04 - jnp.log10(jnp.log10(8.122e6 * viscosity + 0.8))) / 3.55) - 560)
        loss, log, area = (9336 * 0.0307 * 0.5 * flow * rise, jnp.log(outer / recess), PI * (outer**2 - recess**2))
        film = (25 * PI) ** 2 * 2 * PI * viscosity * (outer**4 - recess**4) / (4 * loss) - 1e-5
        pressure = 6 * viscosity * flow * log / (PI * film**3)
        load = pressure * area / (2 * (log - 1e-5))
        exit_loss = 0.0307 * flow / (386.4 * pressure * 2 * PI * outer * film)
        g = [101000 - load, pressure - 1000, rise - 50, 0.001 - film, recess - outer]
        return (flow * pressure / 0.7 + loss) / 12, [*g, exit_loss - 0.001, load / (area + 1e-5) - 5000]

    return _problem(model, [(1, 16), (1, 16), (1e-6, 1.6e-5), (1, 16)], 1616.1197651)


def rc26() -> Problem:
    """Four-stage gearbox."""

    def model(*variables: Any) -> Any:
        x, faces = jnp.stack(variables), (3.175, 5.715, 8.255, 12.7)
        pinion, gear, b = x[0:8:2], x[1:8:2], _entry(faces, x[8:12])
        across, up = 12.7 * x[12:17], 12.7 * x[17:22]  # the first pinion, then the four gears
        teeth, c = pinion + gear, jnp.sqrt((across[1:] - across[0]) ** 2 + (up[1:] - up[0]) ** 2)
        speeds = [5000 * jnp.ones_like(x[0])]
        for stage in range(4):
            speeds.append(speeds[-1] * pinion[stage] / gear[stage])
        sin, cos, k = math.sin(PI / 9), math.cos(PI / 9), 55.9 * 1.5 * 1.6
        stress = (366000 / (PI * jnp.stack(speeds[:4])) + 2 * c * pinion / teeth) * teeth**2 / (4 * b * c**2 * pinion)
        contact = sum(jnp.sqrt((n * sin / 2) ** 2 + n + 1) for n in (pinion, gear))
        g = [
            jnp.where(c > 0, stress - 2090 * 0.2 / (0.0167 * k), 1e6),
            jnp.where(c > 0, stress * teeth / (pinion * gear) - (3290 / 464) ** 2 * sin * cos / (0.0334 * k), 1e6),
            1.4 * PI * cos + teeth * sin / 2 - contact,
            25.4 - 2 * c * pinion / teeth,
            25.4 - 2 * c * gear / teeth,
        ]
        for n, shafts in ((pinion, np.array([0, 2, 3, 4])), (gear, np.arange(1, 5))):
            radius = (n + 2) * c / teeth
            g += [side for centre in (across[shafts], up[shafts]) for side in (centre + radius - 127, radius - centre)]
        # Each factor is 0 unless the face has that width, which switches on its pair of limits.
        ka, kb, kc, kd = (
            (-1) ** (i + 1) * math.prod(b - other for other in faces if other != face) for i, face in enumerate(faces)
        )
        slipped = jnp.concatenate([teeth[:2], pinion[1:3] + gear[2:]])  # the program takes the previous pinion here
        g += [ka * (0.945 * c - teeth), kb * (0.646 * c - teeth), kc * (0.504 * c - teeth), -kd * teeth]
        g += [ka * (teeth - 1.812 * c), kb * (teeth - 0.945 * c), kc * (slipped - 0.646 * c), kd * (teeth - 0.504 * c)]
        volume = PI * jnp.sum(b * c**2 * (pinion**2 + gear**2) / teeth**2) / 1000
        return volume, [*g, 245 - speeds[4], speeds[4] - 255]

    return _problem(model, [Integer(7, 76)] * 8 + [Integer(1, 4)] * 4 + [Integer(1, 9)] * 10, 35.3585046048)


def rc27() -> Problem:
    """Ten-bar truss with limits on its three lowest natural frequencies."""
    nodes = 9.144 * np.array([(2, 1), (2, 0), (1, 1), (1, 0), (0, 1), (0, 0)])
    bars = [(2, 4), (0, 2), (3, 5), (1, 3), (2, 3), (0, 1), (3, 4), (2, 5), (1, 2), (0, 3)]
    lengths, stiffness, mass = np.zeros(10), np.zeros((10, 12, 12)), np.zeros((10, 12, 12))
    for bar, (a, b) in enumerate(bars):
        lengths[bar] = length = np.linalg.norm(nodes[b] - nodes[a])
        unit, places = (nodes[b] - nodes[a]) / length, np.ix_(*[[2 * a, 2 * a + 1, 2 * b, 2 * b + 1]] * 2)
        stiffness[bar][places] = 6.98e10 / length * np.kron([[1, -1], [-1, 1]], np.outer(unit, unit))
        mass[bar][places] = 2770 * length / 6 * np.kron([[2, 1], [1, 2]], np.eye(2))

    def frequencies(x: Array) -> Array:
        k, m = (jnp.tensordot(x, matrices[:, :8, :8].astype(x.dtype), 1) for matrices in (stiffness, mass))
        whiten = jnp.linalg.inv(jnp.linalg.cholesky(m + 454 * np.eye(8, dtype=x.dtype)))
        hertz = jnp.sqrt(jnp.linalg.eigvalsh(whiten @ k @ whiten.T)[:3]) / (2 * PI)
        return np.array([7, 15, 20], x.dtype) / hertz - 1

    return Problem(
        lambda x: 2770 * jnp.sum(lengths.astype(x.dtype) * x),
        [(6.45e-5, 0.005)] * 10,
        frequencies,
        optimum=524.45076066,
    )


def rc28() -> Problem:
    """Rolling-element bearing. The program minimises the load rating."""

    def model(*x: Any) -> Any:
        pitch, ball, balls, inner, outer, x6, x7, x8, x9, x10 = x
        t, y = 70 - 2 * ball, ball / pitch
        a, b, c = 35 - 0.75 * t, 80 - 0.25 * t - ball, 45 + 0.25 * t
        angle = 2 * PI - 2 * jnp.arccos((a**2 + b**2 - c**2) / (2 * a * b))
        u = 1.04 * ((1 - y) / (1 + y)) ** 1.72 * (inner * (2 * outer - 1) / (outer * (2 * inner - 1))) ** 0.41
        k = 37.91 * (1 + u ** (10 / 3)) ** -0.3 * y**0.3 * (1 - y) ** 1.39 * (1 + y) ** (-1 / 3)
        rating = k * (2 * inner / (2 * inner - 1)) ** 0.41 * balls ** (2 / 3)
        return rating * jnp.where(ball <= 25.4, ball**1.8, 3.647 * ball**1.4), [
            balls - 1 - angle / (2 * jnp.arcsin(y)),
            70 * x6 - 2 * ball,
            2 * ball - 70 * x7,
            30 * x10 - ball,
            125 - pitch,
            pitch - 250 * (0.5 + x9),
            x8 * ball - (160 - pitch - ball) / 2,
            0.515 - inner,
            0.515 - outer,
        ]

    factors = [(0.515, 0.6), (0.515, 0.6), (0.4, 0.5), (0.6, 0.7), (0.3, 0.4), (0.02, 0.1), (0.6, 0.85)]
    return _problem(model, [(125, 150), (10.5, 31.5), Integer(5, 50), *factors], 16958.202)


def rc29() -> Problem:
    """Gas transmission compressor."""

    def model(x1: Array, x2: Array, x3: Array, x4: Array) -> Any:
        f = 8.61e5 * x2 * jnp.sqrt(x1 / x4) / x3 ** (2 / 3) + 3.69e4 * x3 + (7.72e8 * x2**0.219 - 765.43e6) / x1
        return f, (x4 + 1) / x2**2 - 1

    return _problem(model, [(20, 50), (1, 10), (20, 50), (0.1, 60)], 2964895.4173)


def rc30() -> Problem:
    """Spring with whole coils. The third variable numbers the wire sizes; the 25th is the program's slip."""
    wires = [
        0.009, 0.0095, 0.0104, 0.0118, 0.0128, 0.0132, 0.014, 0.015, 0.0162, 0.0173, 0.018, 0.02, 0.023, 0.025,
        0.028, 0.032, 0.035, 0.041, 0.047, 0.054, 0.063, 0.072, 0.08, 0.092, 0.0105, 0.12, 0.135, 0.148,
        0.162, 0.177, 0.192, 0.207, 0.225, 0.244, 0.263, 0.283, 0.307, 0.331, 0.362, 0.394, 0.4375, 0.5,
    ]  # fmt: skip

    def model(turns: Array, coil: Array, size: Array) -> Any:
        d = _entry(wires, size)
        c, rate = coil / d, 11.5e6 * d**4 / (8 * turns * coil**3)
        shear = 8000 * coil * ((4 * c - 1) / (4 * c - 4) + 0.615 / c) / (PI * d**3)
        g = [shear - 189000, 1000 / rate + 1.05 * (turns + 2) * d - 14, 0.2 - d, coil - 3, 3 - c]
        return PI**2 * coil * d**2 * (turns + 2) / 4, [*g, 300 / rate - 6, 0.0, 1.25 - 700 / rate]

    return _problem(model, [Integer(1, 70), (0.6, 3), Integer(1, 42)], 2.6585592)


def rc31() -> Problem:
    """Gear train. The program does not round the teeth, so 0 is attainable."""
    return Problem(lambda x: (1 / 6.931 - x[0] * x[1] / (x[2] * x[3])) ** 2, [(12, 60)] * 4, optimum=0.0)


def rc32() -> Problem:
    """Himmelblau's problem."""

    def model(x1: Array, x2: Array, x3: Array, x4: Array, x5: Array) -> Any:
        u = 85.334407 + 0.0056858 * x2 * x5 + 0.0006262 * x1 * x4 - 0.0022053 * x3 * x5
        v = 80.51249 + 0.0071317 * x2 * x5 + 0.0029955 * x1 * x2 + 0.0021813 * x3**2
        w = 9.300961 + 0.0047026 * x3 * x5 + 0.0012547 * x1 * x3 + 0.0019085 * x3 * x4
        f = 5.3578547 * x3**2 + 0.8356891 * x1 * x5 + 37.293239 * x1 - 40792.141
        return f, [u - 92, -u, v - 110, 90 - v, w - 25, 20 - w]

    return _problem(model, [(78, 102), (33, 45), (27, 45), (27, 45), (27, 45)], -30665.538672)


PROBLEMS: dict[str, Callable[..., Problem]] = {
    "rc15": rc15, "rc16": rc16, "rc17": engineering.spring, "rc18": rc18, "rc19": rc19,
    "rc20": engineering.three_bar_truss, "rc21": rc21, "rc22": rc22, "rc23": rc23, "rc25": rc25, "rc26": rc26,
    "rc27": rc27, "rc28": rc28, "rc29": rc29, "rc30": rc30, "rc31": rc31, "rc32": rc32,
}  # fmt: skip
