"""Each algorithm in plain NumPy, member by member, straight from its equations.

A function takes the first population, the objective, the box, the number of steps and an iterator over the
random arrays that the JAX version drew. It yields the positions after each step.
"""

import numpy as np


class Seen:
    """The objective, remembering the best point."""

    def __init__(self, objective):
        self.objective, self.x, self.f, self.calls = objective, None, np.inf, 0

    def __call__(self, x):
        if x.ndim == 2:
            return np.array([self(row) for row in x])
        value, self.calls = self.objective(x), self.calls + 1
        if value < self.f:
            self.x, self.f = x.copy(), value
        return value


def pso(x, f, low, high, steps, r):
    p, fp, v = x.copy(), f(x), 0 * x
    for t in range(1, steps + 1):
        v = (0.9 - 0.7 * t / steps) * v + 2 * next(r) * (p - x) + 2 * next(r) * (f.x - x)
        v = np.clip(v, -0.2 * (high - low), 0.2 * (high - low))
        x = np.clip(x + v, low, high)
        fx = f(x)
        p[fx < fp], fp = x[fx < fp], np.minimum(fx, fp)
        yield x


def de(x, f, low, high, steps, r, best=False):
    fx = f(x)
    for _ in range(steps):
        (a, b, c), forced, u, old = next(r), next(r), next(r), x.copy()
        leader = old[fx.argmin()]
        for i in range(len(x)):
            assert len({i, a[i], b[i], c[i]}) == 4
            mutant = (leader if best else old[c[i]]) + 0.6 * (old[a[i]] - old[b[i]])
            y = np.where(u[i] < 0.9, mutant, old[i])
            y[forced[i]] = mutant[forced[i]]
            y = np.clip(y, low, high)
            if (fy := f(y)) <= fx[i]:
                x[i], fx[i] = y, fy
        yield x


def _records(values, x, leaders, scores):
    for value, point in zip(values, x, strict=True):
        for k in range(len(scores)):
            if value < scores[k] and all(value > better for better in scores[:k]):
                scores[k], leaders[k] = value, point


def gwo(x, f, low, high, steps, r):
    leaders, scores, fx = np.zeros((3, x.shape[1])), [np.inf] * 3, f(x)
    for t in range(steps):
        _records(fx, x, leaders, scores)
        a = 2 * (1 - t / steps)
        x = np.clip(np.mean([w - a * next(r) * abs(2 * next(r) * w - x) for w in leaders], 0), low, high)
        fx = f(x)
        yield x


def gjo(x, f, low, high, steps, r):
    leaders, scores, fx = np.zeros((2, x.shape[1])), [np.inf] * 2, f(x)
    for t in range(steps):
        _records(fx, x, leaders, scores)
        e, levy = 1.5 * (1 - t / steps) * next(r), 0.05 * next(r)
        moves = [w - e * np.where(abs(e) < 1, abs(levy * w - x), abs(w - levy * x)) for w in leaders]
        x = np.clip(np.mean(moves, 0), low, high)
        fx = f(x)
        yield x


def _greedy(x, fx, i, y, f):
    if (fy := f(y)) < fx[i]:
        x[i], fx[i] = y, fy


def aoa(x, f, low, high, steps, r):
    fx, s = f(x), low + 0.499 * (high - low)
    for t in range(1, steps + 1):
        a, p, u = 0.2 + 0.8 * t / steps, 1 - (t / steps) ** 0.2, next(r)
        for i in range(len(x)):
            options = [f.x * s / (p + 2.2e-16), f.x * s * p, f.x - s * p, f.x + s * p]
            y = np.choose(np.searchsorted([a / 2, a, a + (1 - a) / 2], u[i]), options)
            _greedy(x, fx, i, np.clip(y, low, high), f)
        yield x


def dbo(x, f, low, high, steps, r):
    fx = f(x)
    p, fp, before = x.copy(), fx.copy(), x.copy()
    for t in range(1, steps + 1):
        g, rate, worst = f.x, 1 - t / steps, x[fx.argmax()].copy()
        sign, degrees, coin = np.where(next(r) < 0.9, 1, -1), next(r) + 1, next(r)
        x[:6] = p[:6] + 0.3 * abs(p[:6] - worst) + 0.1 * sign * before[:6]
        if coin >= 0.9:
            x[:6] = p[:6] + np.tan(degrees * np.pi / 180) * abs(p[:6] - before[:6])
        x = np.clip(x, low, high)
        fx[:6] = f(x[:6])
        c = x[fx.argmin()].copy()
        c1, c2, g1, g2 = (
            np.clip(v, low, high) for v in (c * (1 - rate), c * (1 + rate), g * (1 - rate), g * (1 + rate))
        )
        x[6:12] = np.minimum(c2, np.maximum(c1, c + next(r) * (p[6:12] - c1) + next(r) * (p[6:12] - c2)))
        x[12:19] = p[12:19] + next(r) * (p[12:19] - g1) + next(r) * (p[12:19] - g2)
        x[19:] = g + next(r) * (abs(p[19:] - c) + abs(p[19:] - g)) / 2
        x = np.clip(x, low, high)
        fx[6:], before = f(x[6:]), p.copy()
        p[fx < fp], fp = x[fx < fp], np.minimum(fx, fp)
        yield p


def scso(x, f, low, high, steps, r):
    f(x)
    wheel = np.cumsum(np.arange(1, 361)) / 64980
    for t in range(steps):
        s = 2 * (1 - t / steps)
        gain, switch, u, pick = s * next(r)[:, 0], s * next(r), next(r), next(r)
        for i, j in np.ndindex(x.shape):
            if abs(switch[i]) <= 1:
                angle = 1 + np.searchsorted(wheel, pick[i, j])
                x[i, j] = f.x[j] - gain[i] * abs(u[i, j] * f.x[j] - x[i, j]) * np.cos(angle)
            else:
                x[i, j] = gain[i] * (x[int(pick[i, j] * len(x)), j] - u[i, j] * x[i, j])
        x = np.clip(x, low, high)
        f(x)
        yield x


def bka(x, f, low, high, steps, r):
    fx, luck = f(x), next(r)
    for t in range(1, steps + 1):
        b, n = x[fx.argmin()].copy(), 0.05 * np.exp(-2 * (t / steps) ** 2)
        v, peers, cauchy = next(r), next(r), next(r)
        for i in range(len(x)):
            _greedy(x, fx, i, np.clip(x[i] * (1 + n * (1 + np.sin(luck) if luck > 0.9 else v[i])), low, high), f)
            pull = x[i] - b if fx[i] < fx[peers[i]] else b - 2 * np.cos(luck) * x[i]
            _greedy(x, fx, i, np.clip(x[i] + cauchy[i] * pull, low, high), f)
        yield x


def sabo(x, f, low, high, steps, r):
    fx = f(x)
    for _ in range(steps):
        for i in range(len(x)):
            factors = 1 + np.searchsorted([1 / 8, 7 / 8], next(r))
            total = sum(np.sign(fx[i] - fx[k]) * (x[k] - factors[k] * x[i]) for k in range(len(x)))
            _greedy(x, fx, i, np.clip(x[i] + next(r) * total / len(x), low, high), f)
        yield x


def cs(x, f, low, high, steps, r):
    def accept(y):
        y = np.clip(y, low, high)
        fy = f(y)
        x[fy <= fx], fx[:] = y[fy <= fx], np.minimum(fx, fy)

    fx = f(x)
    for _ in range(steps):
        accept(x + 0.01 * next(r) * next(r) * (x - f.x))
        accept(x + next(r) * (x[next(r)] - x[next(r)]) * (next(r) > 0.25))
        yield x


def ed(x, f, low, high, steps, r, weight=False, lens=None):
    fx = f(x)
    b, fb = f.x, f.f
    for t in range(1, steps + 1):
        (coin, pace), teams, axes, u, other_u, fresh = (next(r) for _ in range(6))
        phase, fresh = int(np.ceil(3 * (1 - pace * t / steps))), low + fresh * (high - low)
        if coin < 0.1:
            b, fb, worst = fresh[0], f(fresh[0]), fx.argmax()
            x[worst], fx[worst] = b, fb
        for i in range(len(x) * (coin >= 0.1)):
            y, pull = x[i].copy(), (2 * u[i] - 1) * (b - x[teams[:, i]].mean(0))
            if phase == 1:
                y += pull
            elif phase == 2:
                y += u[i] * (b - x[i]) + (1 - 0.6 * t / steps * weight) * other_u[i] * (b - x[teams[0, i]])
            else:
                y[axes[i]] += pull[axes[i]]
            y = np.where((y < low) | (y > high), fresh[i], y)
            fy = f(y)
            if phase > 1 and fy <= fx[i]:
                x[i], fx[i] = y, fy
            elif phase > 1:
                continue
            if fy <= fb:
                b, fb = y, fy
        eta = (1 + np.sqrt(t / steps)) ** 10 if lens == "inferred" else 1
        elite = np.argsort(fx)[: 3 * (lens == "literal" and t >= 0.7 * steps)]
        for i in range(len(x)) if lens == "inferred" else elite:
            y = (low + high) / 2 + ((low + high) / 2 - x[i]) / eta
            if (fy := f(y)) <= fx[i]:
                x[i], fx[i] = y, fy
            if fy < fb:
                b, fb = y, fy
        yield x


def coa(x, f, low, high, steps, r, shrink=False, cap=6, most_eggs=6, motion=3.5, alpha=1.0):
    next(r)  # the seed of the chaotic angle
    x = x[:5]
    for t in range(1, steps + 1):
        alpha *= (1 / (1 + np.log10(t))) ** (1 / 8) if shrink else 1
        clutch, eggs = 2 + next(r)[: len(x)], []
        assert clutch.max() < most_eggs
        for i, mother in enumerate(x):
            if i % cap == 0:
                lengths, signs = next(r), np.where(next(r) < 0.5, -1, 1)
            own, radius = [], alpha * (high - low) * clutch[i] / clutch.sum()
            for k in range(clutch[i]):
                angle = 2 * np.pi * k / (clutch[i] - 1)
                egg = mother + radius * lengths[i % cap, k] * (signs[i % cap, k] * np.cos(angle) + np.sin(angle))
                egg = np.clip(egg, low, high)
                own += [] if any((egg == other).all() for other in own) else [egg]
            eggs += own
        pool = np.concatenate([x, eggs])
        values = f(pool)
        kept = np.argsort(values)[:cap] if len(x) > cap else np.arange(len(x), len(pool))
        x, goal = pool[kept], pool[kept[values[kept].argmin()]]
        x = x + motion * next(r)[: len(x)] * (goal - x)
        x[-1], x[-2] = f.x, next(r) * f.x
        x = np.clip(x, low, high)
        yield x
