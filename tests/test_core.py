"""Random numbers, selection, the QP solver and the variables, each against NumPy or SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import cluster, optimize, stats

import jaxopt_swarm as js
from jaxopt_swarm.core import arrays, backend, box_qp, groups, linalg, low_rank_qp, qp, splitmix, trigonometry
from jaxopt_swarm.core.random import Draws

SIZE = 50_000


def test_splitmix_gives_the_published_sequence():
    key = splitmix.from_words(np.array([0, 1234567], np.uint32))
    expected = [
        6457827717110365317,
        3203168211198807973,
        9817491932198370423,
        4593380528125082431,
        16408922859458223821,
    ]
    assert jax.random.bits(key, (5,), "uint64").tolist() == expected
    for dtype, bits in ((np.float64, 32), (np.float32, 23)):
        high, low = ((splitmix.unit(key, stream, (5,), dtype) * 2.0**bits).tolist() for stream in (0, 1))
        assert high == [(word >> 64 - bits) + 0.5 for word in expected]
        assert low == [(word % 2**32 >> 32 - bits) + 0.5 for word in expected]
    with jax.enable_x64(False):
        assert jax.random.bits(key, (5,), "uint32").tolist() == [word >> 32 for word in expected]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("name", "law"),
    [("uniform", stats.uniform), ("signed", stats.uniform(-1, 2)), ("normal", stats.norm), ("cauchy", stats.cauchy)],
)
def test_draws_follow_their_laws(name, law, dtype):
    sample = np.asarray(getattr(Draws(js.run_key(1), dtype), name)(SIZE))
    assert sample.dtype == dtype
    assert np.isfinite(sample).all()
    assert stats.kstest(sample, law.cdf).pvalue > 1e-3


def test_levy_is_mantegnas():
    top, bottom = np.random.default_rng(0).normal(size=(2, SIZE))
    assert stats.ks_2samp(Draws(js.run_key(1), float).levy(SIZE), 0.69657 * top / abs(bottom) ** (2 / 3)).pvalue > 1e-3


def test_runs_seeds_and_calls_are_independent():
    def first_draws(seed, run):
        draw = Draws(js.run_key(seed, run), float)
        return jnp.concatenate([draw.uniform(2, 2).ravel() for _ in range(3)])

    runs = np.arange(SIZE)
    u, other_seed = (np.asarray(jax.vmap(lambda run, seed=seed: first_draws(seed, run))(runs)) for seed in (0, 1))
    others = [other_seed[:, 0], *u.T[[1, 2, 4, 8]]]  # the next column, row, half of an output, and output
    for a, b in [(u[:-1, 0], u[1:, 0]), *((u[:, 0], other) for other in others)]:
        assert stats.chisquare(np.histogram2d(a, b, 10, [(0, 1)] * 2)[0].ravel()).pvalue > 1e-3
    pairs = np.concatenate([u, other_seed]).reshape(-1, 2)  # 32 bits alone would repeat by chance
    assert len(np.unique(pairs, axis=0)) == len(pairs)


def test_distinct_indices_are_uniform_over_the_others():
    picks = np.asarray(
        jax.vmap(lambda run: jnp.stack(Draws(js.run_key(0, run), float).others(5, 5, 3)))(np.arange(6000))
    )
    for member in range(5):
        triples, counts = np.unique(picks[:, :, member], axis=0, return_counts=True)
        assert len(triples) == 24
        assert all(len({member, *triple}) == 4 for triple in triples)
        assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("size", [1, 30, 700])
def test_selection_agrees_with_lexsort(size):
    keys = tuple(np.random.default_rng(size).choice([0.0, 1.0, 2.0, 3.5, np.inf], (2, size)))
    expected, keys = np.lexsort(keys[::-1]), jax.device_put(keys)
    assert arrays.argbest(keys) == expected[0]
    np.testing.assert_array_equal(arrays.order(keys), expected)
    np.testing.assert_array_equal(arrays.rank(keys), np.argsort(expected))
    few = np.asarray(groups.best_few(keys, -(-size // 2)))
    assert sorted(few) == sorted(expected[: -(-size // 2)])


@pytest.mark.parametrize("count", [1, 7, 40])
def test_best_few_of_any_arrangement(count):
    rng, rising = np.random.default_rng(count), np.arange(40.0)
    lists = [rising, -rising, 0 * rising, *rng.choice([-np.inf, -1, -0.0, 0, 2, np.inf], (50, 40))]
    few = jax.jit(lambda key, wanted: groups.best_few((key,), count, wanted))
    for key in [*lists, *rng.normal(size=(50, 40))]:
        assert sorted(few(key, True).tolist()) == sorted(np.argsort(key, kind="stable")[:count])
        assert set(few(key, False).tolist()) <= set(range(40))


def test_kmeans_agrees_with_scipy():
    x = np.random.default_rng(0).normal(size=(60, 3))
    group = groups.kmeans(x, np.arange(60) < 50, x[:3])
    np.testing.assert_array_equal(group, [*cluster.vq.kmeans2(x[:50], x[:3], 100, minit="matrix")[1], *[-1] * 10])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_selection_orders_every_kind_of_float(dtype):
    large, small = np.finfo(dtype).max, np.finfo(dtype).tiny
    values = np.array([np.inf, large, small, 0.0, -0.0, -small, -large, -np.inf], dtype)
    for end in range(1, len(values) + 1):
        assert arrays.argbest((values[:end],)) == values[:end].argmin()
    neighbours = np.concatenate([values, np.nextafter(values[[1, 2, 6]], dtype(1)), values[:2]])
    np.testing.assert_array_equal(arrays.order((neighbours,)), np.argsort(neighbours, kind="stable"))


@pytest.mark.parametrize("size", [1, 37, 90])
def test_counting_and_compacting(size):
    mask = np.random.default_rng(size).random(size) < 0.6
    np.testing.assert_array_equal(arrays.running_count(jnp.asarray(mask)), mask.cumsum())
    np.testing.assert_array_equal(groups.compact(jnp.asarray(mask), 40), [*np.flatnonzero(mask), *[size] * 40][:40])


@pytest.mark.parametrize("shape", [(5, 8), (5, 16), (1, 16), (5, 3)])
def test_choosing_rows(shape):
    mask, new = np.array([True, False, False, True, True]), np.random.default_rng(0).normal(size=shape)
    old = np.arange(5.0 * shape[1]).reshape(5, -1)
    assert (jax.jit(arrays.choose_rows)(mask, new, old) == np.where(mask[:, None], new, old)).all()


def test_only_one_run_on_a_cpu_skips_an_update():
    def doubled(x):  # against the rule, it also changes what needs no change, and so shows what ran
        return backend.only_if(x > 0, lambda x: 2 * x, x)

    x, skipping = jnp.array([-1.0, 3.0]), jax.default_backend() == "cpu"
    assert [jax.jit(doubled)(one) for one in x] == [-1 if skipping else -2, 6]
    assert jax.jit(jax.vmap(doubled))(x).tolist() == [-2, 6]
    assert jax.grad(doubled)(3.0) == 2


@pytest.mark.parametrize("inner", [1, 8, 9, 16, 30, 70])
def test_dot_agrees_with_numpy(inner):
    rng = np.random.default_rng(inner)
    for rows, columns in [((), ()), ((5,), ()), ((), (13,)), ((0,), (13,)), ((7,), (3,)), ((70,), (61,))]:
        a, b = rng.normal(size=(*rows, inner)), rng.normal(size=(inner, *columns))
        np.testing.assert_allclose(jax.jit(linalg.dot)(a, b), a @ b, atol=1e-12)


def test_dot_has_a_gradient_and_takes_whole_numbers():
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 19, 19))
    np.testing.assert_array_equal(jax.jit(linalg.dot)(a, b), a @ b)
    gradient = jax.jit(jax.grad(lambda a: (linalg.dot(a, 1.0 * b) ** 2).sum() / 2))(1.0 * a)
    np.testing.assert_array_equal(gradient, a @ b @ b.T)


@pytest.mark.parametrize("size", [3, 13, 25, 70])
def test_cholesky(size):
    root = np.random.default_rng(0).normal(size=(size, 2 * size))
    np.testing.assert_allclose(
        linalg.cholesky(jnp.asarray(root @ root.T)), np.linalg.cholesky(root @ root.T).T, atol=1e-12
    )


def test_turns():
    turns = np.random.default_rng(0).uniform(-3, 3, 5000)
    np.testing.assert_allclose(trigonometry.sin_turns(turns), np.sin(2 * np.pi * turns), atol=4e-15)
    np.testing.assert_allclose(trigonometry.cos_turns(turns), np.cos(2 * np.pi * turns), atol=4e-15)


def test_projection_agrees_with_nnls_on_random_polyhedra():
    project = jax.jit(qp.project)
    for seed in range(50):
        rng = np.random.default_rng(seed)
        rows, start = rng.normal(size=(20, 6)) * 10 ** rng.uniform(-3, 3, (20, 1)), 10 * rng.normal(size=6)
        rows[1] = 2 * rows[0]  # dependent rows
        limits = rows @ rng.normal(size=6) + abs(rows).max(1) * rng.uniform(0, 1, 20)
        found, unit = project(start, rows, limits), np.linalg.norm(rows, axis=1)
        # Lawson and Hanson's reduction of the least-distance problem to non-negative least squares.
        matrix, last = -np.vstack([rows.T, limits - rows @ start]) / unit, np.eye(7)[-1]
        residual = matrix @ optimize.nnls(matrix, last)[0] - last
        np.testing.assert_allclose(found.point, start - residual[:-1] / residual[-1], atol=1e-8)
        np.testing.assert_allclose(found.point - start + found.multipliers @ rows, 0, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_projection_in_a_box_agrees_with_the_pivoting_one(dtype):
    pivoting, in_box, unit = jax.jit(qp.project), jax.jit(box_qp.project_in_box), np.eye(20)
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows, start = rng.normal(size=(6, 20)) * 10 ** rng.uniform(-3, 3, (6, 1)), rng.normal(size=20) * 2 ** (seed % 6)
        rows[1], rows[2] = -rows[0], 0  # an equality, and a row without a slope
        low, high = rng.random((2, 20)) * (rng.random((2, 20)) < 0.7) * [[-1], [1]]
        limits = rows @ rng.uniform(low, high) + abs(rows).max(1) * rng.random(6) * (np.arange(6) > 2)
        exact = pivoting(start, np.vstack([rows, unit, -unit]), np.concatenate([limits + 1e-12, high, -low])).point
        guess = seed % 2 * rng.random(6) / (1 + abs(rows).max(1))
        point, multipliers = in_box(*(a.astype(dtype) for a in (start, rows, limits, low, high, guess)))
        np.testing.assert_allclose(point, exact, atol=0.02)
        np.testing.assert_allclose(np.clip(start - multipliers @ rows, low, high), point, atol=1e-3)
    # y >= 3 and y <= 1 cannot both hold.
    torn, _ = box_qp.project_in_box(*(jnp.array(a, dtype) for a in ([0], [[-1], [1]], [-3, 1], [-9], [9], [0, 0])))
    assert torn[0] == pytest.approx(2, abs=0.02)


def test_a_low_rank_program_meets_its_kkt_conditions():
    @jax.jit
    def solve(*arguments):
        return low_rank_qp.minimize(*arguments)[:3]

    n, count = 40, 36
    for seed in range(40):
        rng, matrix, plus, minus = np.random.default_rng(seed), np.eye(n), [], []
        for step in rng.normal(size=(3, n)):  # BFGS
            change = step * 10 ** rng.uniform(-1, 1, n)
            plus.append(change / np.sqrt(change @ step))
            minus.append(matrix @ step / np.sqrt(step @ matrix @ step))
            matrix = matrix + np.outer(plus[-1], plus[-1]) - np.outer(minus[-1], minus[-1])
        gradient, rows = rng.normal(size=n) * 4 ** (seed % 4), rng.normal(size=(count, n))
        rows[1], rows[2] = 2 * rows[0], 0
        box, guess = (-rng.random(n), rng.random(n)), np.zeros(count)
        upper = rows @ rng.uniform(*box) + rng.random(count) * (np.arange(count) > 4)
        lower = np.where(np.arange(count) < 5, upper, np.where(np.arange(count) < 9, upper - 1, -np.inf))
        hessian = low_rank_qp.Hessian(np.array(plus), np.array(minus))
        y, multipliers, missed = solve(gradient, hessian, rows, (lower, upper), box, guess)
        values, slope = rows @ y, gradient + matrix @ y + multipliers @ rows
        assert not missed.any()
        np.testing.assert_allclose(values, values.clip(lower, upper), atol=1e-7)
        np.testing.assert_allclose(
            values, np.select([multipliers > 0, multipliers < 0], [upper, lower], values), atol=1e-7
        )
        assert abs(np.clip(y - slope, *box) - y).max() < 0.02
    lower[5], upper[5] = 1e3, np.inf  # out of the box's reach
    assert solve(gradient, hessian, rows, (lower, upper), box, guess)[2][5] > 900


def test_a_long_catalogue_gives_the_nearest_entry():
    rng = np.random.default_rng(0)
    sizes, x = np.sort(rng.lognormal(size=1000)), rng.lognormal(0, 2, (500, 2))
    space = js.Problem(sum, [js.Choice(sizes), js.Choice(sizes[::10])]).space
    nearest = [abs(x[:, i, None] - values).argmin(1) for i, values in enumerate((sizes, sizes[::10]))]
    np.testing.assert_array_equal(space.encode(x).T, nearest)
    np.testing.assert_array_equal(space.box(), [[-0.5, -0.5], [999.5, 99.5]])


def test_every_valid_value_is_equally_likely():
    space = js.Problem(sum, [js.Integer(-1, 2), js.Choice([5, 0.1, 70]), js.Log(1e-6, 1e2)]).space
    low, high = space.box()
    x = np.asarray(space.decode(low + np.random.default_rng(0).random((20_000, 3)) * (high - low)))
    for column, valid in ((0, [-1, 0, 1, 2]), (1, [0.1, 5, 70])):
        values, counts = np.unique(x[:, column], return_counts=True)
        assert values.tolist() == valid
        assert stats.chisquare(counts).pvalue > 1e-3
    assert stats.kstest(np.log10(x[:, 2]), stats.uniform(-6, 8).cdf).pvalue > 1e-3
    np.testing.assert_allclose(space.decode(space.encode(x)), x, rtol=1e-14)


def test_rankings_compute_the_papers_penalties():
    g, h = jnp.array([0.5, -1.0, 2.0]), jnp.array([-0.25])
    for ranking, cost in ((js.Penalty(10), 1 + 10 * 2.75), (js.Penalty(10, 2), 1 + 10 * 4.3125)):
        assert ranking.keys(js.Fit(1.0, ranking.violation(g, h, 1e-6)), None, 0)[0] == cost
    fit = js.Fit(jnp.zeros(3), jnp.array([0.1, 0.3, 2.0]))
    early, later, last = (js.Epsilon(power=2).keys(fit, 1.0, t)[0].tolist() for t in (0.0, 0.25, 0.5))
    assert (early, later, last) == ([0, 0, 2], [0, 0.3, 2], [0.1, 0.3, 2])


@pytest.mark.parametrize("run", [-1, 1.5, 2**32])
def test_a_runs_number_is_checked(run):
    with pytest.raises((ValueError, TypeError), match="run"):
        js.run_key(0, run)
