"""On a CPU some operations of an objective take faster forms, which must give the same values."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from jax import lax

import jaxopt_swarm as js
from jaxopt_swarm.core import rewrites
from jaxopt_swarm.core.tracing import trace


def rewritten(function, *arguments):
    """The value, and how many products are left."""
    traced, captured = trace(function, *arguments)
    summing = jax.jit(lambda *arguments: traced.for_cpu()(captured, *arguments)[0])
    return summing(*arguments), summing.lower(*arguments).as_text().count("dot_general")


@pytest.mark.parametrize(
    "formula", ["l,l->", "ij,j->i", "j,ji->i", "im,km->ki", "ibj,jkb->bik", "ijk,kjb->ib", "ie,ej->ij"]
)
def test_a_sum_equals_numpys_product(formula):
    sizes, generator = {"i": 2, "j": 3, "k": 4, "b": 5, "m": 25, "l": 1000, "e": 0}, np.random.default_rng(0)
    a, b = (generator.normal(size=[sizes[axis] for axis in axes]) for axes in formula.split("->")[0].split(","))
    value, left = rewritten(lambda a, b: jnp.einsum(formula, a, b), a, b)
    np.testing.assert_allclose(value, np.einsum(formula, a, b), atol=1e-12)
    assert left == 0


@pytest.mark.parametrize(("stack", "unit"), [(1, 1j), (200, 1), (200, 1j)])
def test_stacks_of_small_and_complex_matrices(stack, unit):
    a, b, c = np.random.default_rng(0).normal(size=(3, stack, 3, 3))
    value, left = rewritten(jnp.matmul, a + unit * c, b - unit * c)
    np.testing.assert_allclose(value, (a + unit * c) @ (b - unit * c), atol=1e-12)
    assert left == 0


def test_inside_loops_and_branches():
    @jax.jit
    def turn(matrix, y):
        return lax.cond(y[0] > 0, lambda: matrix @ y, lambda: y @ matrix)

    matrix, y = np.array([[0.5, -1], [2, 0.25]]), np.ones(2)
    value, left = rewritten(lambda matrix, y: lax.fori_loop(0, 2, lambda _, y: turn(matrix, y), y), matrix, y)
    assert (value.tolist(), left) == ((matrix @ y @ matrix).tolist(), 0)


def test_inside_checkpoints_and_own_derivatives():
    matrix, y = np.array([[0.5, -1], [2, 0.25]]), np.array([1.0, 3.0])
    turn = jax.custom_vjp(lambda y: matrix @ y)
    turn.defvjp(lambda y: (matrix @ y, None), lambda _, change: (7 * change,))  # wrong, to show that it is used
    function = jax.checkpoint(lambda y: y @ turn(y))
    value, left = rewritten(function, y)
    assert (value, left) == (y @ matrix @ y, 0)
    traced, captured = trace(function, y)
    assert jax.grad(lambda y: traced.for_cpu()(captured, y)[0])(y).tolist() == (matrix @ y + 7 * y).tolist()


@pytest.mark.parametrize("matrix", [np.ones((30, 30)), np.ones((3, 3), np.int8)], ids=["large", "integer"])
def test_other_products_stay(matrix):
    assert rewritten(jnp.matmul, matrix, matrix[0])[1] == 1


@pytest.mark.parametrize("size", [8, 9, 15, 17, 24, 30, 31, 33])
def test_a_short_sum_takes_each_term_once(size):
    def totals(x):
        return jnp.stack([x.sum(), x.prod(), jnp.cos(x).sum(), jnp.outer(x, x[:2]).sum(0)[0]])

    x = np.random.default_rng(size).uniform(0.5, 1.5, size)
    traced, captured = trace(totals, x)
    summing = jax.jit(jax.vmap(lambda x: traced.for_cpu()(captured, x)[0]))
    spoilt = np.where(np.eye(size), np.inf, x)  # also where the last two vectors overlap
    values = summing(np.vstack([x, spoilt]))
    np.testing.assert_allclose(values[0], [x.sum(), x.prod(), np.cos(x).sum(), x.sum() * x[0]], rtol=1e-14)
    assert (values[1:, :2] == np.inf).all() and np.isnan(values[1:, 2]).all()


def test_a_short_sum_is_folded_and_keeps_its_gradient():
    x = np.linspace(0.5, 1.5, 30)
    traced, captured = trace(lambda x: (x**2).sum() + x.prod(), x)
    folded = jax.jit(lambda x: traced.for_cpu()(captured, x)[0])
    reductions = [line for line in folded.lower(x).as_text().splitlines() if "hlo.reduce" in line]
    assert len(reductions) == 2 and all("(tensor<8xf64>" in line for line in reductions)
    np.testing.assert_allclose(jax.jit(jax.grad(folded))(x), 2 * x + x.prod() / x, rtol=1e-14)


def test_a_function_with_nothing_to_rewrite_stays_the_same_object():
    jaxpr = jax.make_jaxpr(lambda x: lax.cond(x[0] > 0, jnp.sum, lambda x: jnp.where(x > 1, x, 0).sum(), x))(np.ones(5))
    assert rewrites.rewrite(jaxpr, rewrites.AT_A_POINT + rewrites.IN_A_BATCH, Counter()) is jaxpr


def test_without_jit():
    traced, captured = trace(lambda x: x @ x, np.ones(2))
    with jax.disable_jit():
        assert traced.for_cpu()(captured, np.array([3.0, 4.0])) == [25]


def test_least_squares_with_a_gradient():
    matrix, aim = np.random.default_rng(0).normal(size=(6, 3)), np.arange(6.0) / 6
    problem = js.Problem(lambda x: (matrix @ x - aim) @ (matrix @ x - aim), [(-5, 5)] * 3)
    best = js.minimize(problem, js.Polish(js.DE()), max_evals=1000).best
    np.testing.assert_allclose(best.x, np.linalg.lstsq(matrix, aim)[0], atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "axes"), [((5000,), 0), ((4096, 2), (0, 1)), ((3, 9001, 2), 1), ((70, 2, 80), (0, 2)), ((0, 5000), 1)]
)
def test_a_sum_in_stages_has_every_term_once(shape, axes):
    terms = np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)
    np.testing.assert_array_equal(rewritten(lambda terms: terms.sum(axes), terms)[0], terms.sum(axes))


def test_a_million_terms_in_float32_keep_their_digits():
    data = np.full(1_000_003, 0.3, np.float32)
    problem = js.Problem(
        lambda x: jnp.mean((data - x[0]) ** 2), [(1.1, 1.1)], lambda x: (data * x[0]) @ data / len(data)
    )
    options = {"max_evals": 8, "dtype": "float32"}
    under_jit = jax.jit(lambda key: js.run(problem, js.DE(4), key, **options))(js.run_key(0))
    for found in (js.minimize(problem, js.DE(4), **options).best, under_jit):
        np.testing.assert_allclose([found.fun, found.g[0]], [0.64, 0.099], rtol=5e-6)


def in_a_batch(function, *rows):
    """The compiled function of all rows, and its text."""
    traced, captured = trace(function, *(row[0] for row in rows))
    fast = traced.for_cpu()
    batch = jax.jit(lambda *rows: fast.over_rows(lambda *row: fast(captured, *row), *rows))
    return batch, batch.lower(*rows).as_text()


def test_sines_are_within_two_units_in_the_last_place():
    generator = np.random.default_rng(0)
    wide = np.exp(generator.uniform(-60, np.log(2.0**40), 50_000))
    by_roots = np.round(np.exp(generator.uniform(0, 27, 50_000))) * (np.pi / 2)
    x = np.concatenate([generator.uniform(-100, 100, 50_000), wide, -wide, by_roots])
    ours = jax.jit(lambda x: (rewrites.sines.sin(x), rewrites.sines.cos(x)))(x)
    for found, true in zip(ours, (np.sin(x.astype(np.longdouble)), np.cos(x.astype(np.longdouble))), strict=True):
        assert (abs(np.asarray(found) - true) <= 2 * np.spacing(abs(true).astype(float)) + 1e-35 * abs(x)).all()


def test_sines_of_special_and_huge_angles():
    x = np.array([[0.0, -0.0, np.nan, 2 * np.pi, np.pi], [1e-9, -1e-300, 2.0**40, -7, 1]])
    batch, text = in_a_batch(lambda x: (jnp.sin(x), jnp.cos(x)), x)
    assert "round_nearest_even" in text
    sine, cosine = batch(x)
    assert np.signbit(sine[0, :2]).tolist() == [False, True] and cosine[0, [0, 1, 3, 4]].tolist() == [1, 1, 1, -1]
    for last in (1.0, 1e15, -1e300, np.inf):
        x[1, -1] = last
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(batch(x), [np.sin(x), np.cos(x)], rtol=5e-16)


ODD = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, -1, 1.5, -1.5, 2])


def assert_close(found, true, units):
    """Within so many units in the last place, with NaN, infinities and the signs of zeros exact."""
    found = np.asarray(found)
    true = true.astype(found.dtype)
    np.testing.assert_array_max_ulp(np.nan_to_num(found, nan=9), np.nan_to_num(true, nan=9), units)
    np.testing.assert_array_equal(np.isinf(found), np.isinf(true))
    assert (np.signbit(found) == np.signbit(true))[~np.isnan(true)].all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_inverse_sines_are_within_five_units_in_the_last_place(dtype):
    def angles(xp, y, x):
        return xp.arcsin(y), xp.arccos(y), xp.arctan2(y, x)

    generator = np.random.default_rng(0)
    small, (odd_y, odd_x) = np.exp(-generator.uniform(0, 40, 20_000)), np.meshgrid(ODD, ODD)
    y = np.concatenate([generator.uniform(-1, 1, 20_000), small, small - 1, odd_y.ravel()]).astype(dtype)[None]
    x = np.concatenate([generator.standard_cauchy(60_000), odd_x.ravel()]).astype(dtype)[None]
    batch, text = in_a_batch(lambda y, x: angles(jnp, y, x), y, x)
    assert not any(f"hlo.{name}" in text for name in ("asin", "acos"))
    with np.errstate(invalid="ignore"):
        for found, true in zip(batch(y, x), angles(np, y.astype(np.longdouble), x), strict=True):
            assert_close(found, true, 5)


def test_half_powers_are_exact_where_they_can_be():
    exponents, roots = (0.5, 1.5, 2.5, -0.5, -1.5, -2.5), np.arange(1.0, 1000)
    x = np.concatenate([roots**2, np.exp(np.random.default_rng(0).uniform(-200, 200, 5000)), ODD])[None]
    batch, text = in_a_batch(lambda x: [x**exponent for exponent in exponents], x)
    assert "hlo.power" not in text
    for exponent, found in zip(exponents, batch(x), strict=True):
        with np.errstate(all="ignore"):
            assert_close(found, np.power(x.astype(np.longdouble), np.full(x.shape, exponent)), 3)
        exact = [int(root) ** abs(int(2 * exponent)) for root in roots]
        assert found[0, : len(roots)].tolist() == [power if exponent > 0 else 1 / power for power in exact]
    assert "hlo.power" in in_a_batch(lambda x: x**0.6 + x ** x[0], x)[1]


@pytest.mark.parametrize(("dtype", "widest"), [(np.complex128, 1e3), (np.complex128, 1e15), (np.complex64, 1e3)])
def test_complex_exponentials(dtype, widest):
    real, imaginary = np.random.default_rng(0).uniform(-1, 1, (2, 3, 1000))
    z = (30 * real + 1j * widest * imaginary).astype(dtype)
    z[0, :4] = np.inf, -np.inf, 0, complex(1, np.nan)
    batch, text = in_a_batch(jnp.exp, z)
    assert "hlo.cosine" in text
    with np.errstate(invalid="ignore"):
        (found,), true = batch(z), np.exp(z.astype(np.clongdouble))
    assert_close(found.real, true.real, 5)
    assert_close(found.imag, true.imag, 5)


@pytest.mark.parametrize(("shape", "k"), [((11,), 11), ((3, 300), 7)])
def test_the_largest_few_are_those_of_xla(shape, k):
    x = np.random.default_rng(0).choice(np.append(ODD, np.arange(60)) if k < 11 else ODD, (5, *shape))
    batch, text = in_a_batch(lambda x: lax.top_k(x, k), x)
    assert "top_k" not in text.replace("@top_k", "")
    for found, expected in zip(batch(x), lax.top_k(x, k), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((1,), 0, float), ((30,), 0, float), ((9, 4), 0, float), ((300, 2), 0, float), ((400,), 0, np.float32)],
)
def test_a_sort_keeps_ties_in_order_and_nan_last(shape, axis, dtype):
    x = np.random.default_rng(0).choice(ODD, (7, *shape)).astype(dtype)
    batch, text = in_a_batch(
        lambda x: (jnp.sort(x, axis), jnp.argsort(x, axis), jnp.argsort(x, axis, descending=True)), x
    )
    values, rising, falling = batch(x)
    np.testing.assert_array_equal(values, np.sort(x, axis + 1))
    np.testing.assert_array_equal(rising, np.argsort(x, axis + 1, kind="stable"))
    np.testing.assert_array_equal(falling, jnp.argsort(x, axis + 1, descending=True))
    assert "TOTALORDER" not in text  # XLA's comparison of floats


@pytest.mark.parametrize(
    ("shape", "taps", "mode"), [((50,), (7,), "full"), ((90,), (70,), "same"), ((9, 12), (3, 4), "valid")]
)
def test_a_convolution_and_its_gradient(shape, taps, mode):
    (signal, change), kernel = map(np.random.default_rng(0).standard_normal, [(2, *shape), taps])
    traced, captured = trace(lambda a, b: jax.scipy.signal.convolve(a, b, mode), signal, kernel)
    fast = jax.jit(lambda a: traced.for_cpu()(captured, a, kernel)[0])
    value, pull_back = jax.vjp(fast, signal)
    np.testing.assert_allclose(value, scipy.signal.convolve(signal, kernel, mode), atol=1e-12)
    linear = (scipy.signal.convolve(change, kernel, mode) * value).sum()
    np.testing.assert_allclose((pull_back(value)[0] * change).sum(), linear, rtol=1e-10)
    assert "hlo.convolution" not in fast.lower(signal).as_text()


def test_a_convolutions_gradient_keeps_no_copy_for_each_tap():
    image, kernel = np.ones((300, 300)), np.ones((15, 15))
    traced, captured = trace(lambda kernel: (jax.scipy.signal.convolve(image, kernel) ** 2).sum(), kernel)
    slope = jax.jit(jax.grad(lambda kernel: traced.for_cpu()(captured, kernel)[0]))
    assert slope.lower(kernel).compile().memory_analysis().temp_size_in_bytes < 50 * image.nbytes


@pytest.mark.parametrize(("channels", "padding"), [(1, [(-1, 2), (0, 1)]), (3, "SAME")])
def test_images_and_kernels_that_both_vary(channels, padding):
    def layer(images, kernel):
        return lax.conv_general_dilated(images, kernel, (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NCWH"))

    rows = list(map(np.random.default_rng(0).standard_normal, [(5, 2, 6, 7, channels), (5, 3, 2, channels, channels)]))
    batch, text = in_a_batch(layer, *rows)
    np.testing.assert_allclose(batch(*rows)[0], list(map(layer, *rows, strict=True)), atol=1e-12)
    assert "feature_group_count = 5" not in text


@pytest.mark.parametrize("seed", range(12))
def test_many_channels_with_any_layout_stride_and_padding(seed, monkeypatch):
    monkeypatch.setattr(rewrites.convolutions, "_PATCH_ENTRIES", 100)  # so that there are several blocks
    generator, axes = np.random.default_rng(seed), "HWD"[: 1 + seed % 3]
    layouts = ["".join(generator.permutation(list(own + axes))) for own in ("NC", "OI", "NC")]
    strides, spread = generator.integers(1, 3, (2, len(axes))).tolist()
    padding = generator.integers(-1, 3, (len(axes), 2)).tolist()
    sizes = {"N": 3, "C": 2, "H": 23, "W": 7, "D": 5}, {"O": 3, "I": 2, "H": 3, "W": 1, "D": 2}
    signal, kernel = (generator.normal(size=(4, *map(s.get, at))) for s, at in zip(sizes, layouts, strict=False))

    def layer(a, b):
        a, b = [(a, b), (signal[0], b), (a, kernel[0])][seed // 4]
        return lax.conv_general_dilated(a, b, strides, padding, spread, dimension_numbers=layouts)

    batch, text = in_a_batch(layer, signal, kernel)
    np.testing.assert_allclose(batch(signal, kernel)[0], jax.vmap(layer)(signal, kernel), atol=1e-12)
    assert "hlo.convolution" not in text


def test_an_open_loop_that_fills_a_buffer_takes_points_in_turn():
    def halvings(x):
        def record(state):
            i, level, path = state
            return i + 1, level / 2, path.at[i].set(level)

        return lax.while_loop(lambda state: state[1] >= 1, record, (0, x, jnp.zeros(100)))[2]

    x = np.array([0.5, 3.0, 1e20])
    batch, text = in_a_batch(halvings, x)
    path = x[:, None] / 2.0 ** np.arange(100)
    np.testing.assert_array_equal(batch(x)[0], np.where(path >= 1, path, 0))
    assert "tensor<3x100xi1>" not in text and "tensor<3x100xi1>" in jax.jit(jax.vmap(halvings)).lower(x).as_text()


@pytest.mark.parametrize(("side", "dtype"), [(1, float), (5, float), (16, float), (4, np.float32), (6, complex)])
def test_small_systems_agree_with_lapack(side, dtype):
    def solved(a, b):
        by_transpose = jax.scipy.linalg.lu_solve(factors := jax.scipy.linalg.lu_factor(a), b, trans=1)
        return *factors, by_transpose, jnp.linalg.solve(a, b[:, 0])

    generator = np.random.default_rng(side)
    a, b = (generator.normal(size=(11, side, columns)).astype(dtype) for columns in (side, 2))
    a = a + 1j * generator.normal(size=a.shape) if dtype is complex else a
    a[0] = np.eye(side)[::-1]  # without pivoting this divides by zero
    batch, text = in_a_batch(solved, a, b)
    assert "lapack" not in text
    for one, sides, *found in zip(a, b, *batch(a, b), strict=True):
        true = *scipy.linalg.lu_factor(one), np.linalg.solve(one.T, sides), np.linalg.solve(one, sides[:, 0])
        for value, expected in zip(found, true, strict=True):
            np.testing.assert_allclose(value, expected, atol=1e3 * np.finfo(dtype).eps * abs(expected).max())


def test_a_singular_or_nan_system_spoils_only_its_own_point():
    a = np.random.default_rng(0).normal(size=(6, 4, 4))
    a[1, :, 1], a[3, 2, 2] = 0, np.nan
    batch, text = in_a_batch(lambda a: (jnp.linalg.inv(a), *jnp.linalg.slogdet(a)), a)
    inverse, sign, logarithm = batch(a)
    sound = np.array([0, 2, 4, 5])
    np.testing.assert_allclose(inverse[sound], np.linalg.inv(a[sound]), rtol=1e-10)
    np.testing.assert_allclose((sign * jnp.exp(logarithm))[sound], np.linalg.det(a[sound]), rtol=1e-12)
    assert "lapack" not in text and sign[1] == 0 and np.isnan(logarithm[3])
    assert not np.isfinite(inverse[1]).all() and np.isnan(inverse[3]).any()


@pytest.mark.parametrize("formula", ["ij,j->i", "j,ji->i", "bj,ijb->i", "bj,ij->ib"])
def test_a_product_with_one_matrix_for_all_points(formula):
    sizes, generator = {"i": 20, "j": 30, "b": 2}, np.random.default_rng(0)
    left, right = formula.split("->")[0].split(",")
    shapes = [[sizes[axis] for axis in axes] for axes in (left, right)]
    place = int("i" in left)  # of the point among the factors
    matrix, points = generator.normal(size=shapes[1 - place]), generator.normal(size=(6, *shapes[place]))

    def product(xp, x):
        return xp.einsum(formula, *((matrix, x) if place else (x, matrix)))

    batch, text = in_a_batch(lambda x: product(jnp, x), points)
    np.testing.assert_allclose(batch(points)[0], [product(np, x) for x in points], atol=1e-12)
    assert "dot_general" not in text or jax.default_backend() != "cpu"


@pytest.mark.parametrize(("axis", "reverse"), [(0, False), (1, True)])
def test_running_totals_are_numpys(axis, reverse):
    def totals(x, whole):
        floats = [running(x, axis, reverse) for running in (lax.cumsum, lax.cumprod, lax.cummax)]
        return *floats, lax.cummin(whole, axis, reverse)

    x, whole = np.random.default_rng(0).normal(size=(3, 17, 20)), np.random.default_rng(0).integers(-9, 99, (3, 17, 20))
    x[0, 5, 5], x[1, 9, 9] = np.nan, -np.inf
    batch, text = in_a_batch(totals, x, whole)
    assert "reduce_window" not in text
    backwards = (axis + 1,) * reverse
    for found, operation, a in zip(
        batch(x, whole), (np.add, np.multiply, np.maximum, np.minimum), (x, x, x, whole), strict=True
    ):
        np.testing.assert_array_equal(found, np.flip(operation.accumulate(np.flip(a, backwards), axis + 1), backwards))


def test_a_long_running_sum_in_float32_keeps_its_digits():
    x = np.full((1, 100_000), 0.3, np.float32)
    np.testing.assert_allclose(in_a_batch(jnp.cumsum, x)[0](x)[0][0], x.cumsum(dtype=float), rtol=2e-6)


def test_long_formulas_go_flat():
    x = np.random.default_rng(0).uniform(0.1, 0.9, (30, 700, 5))
    batch, text = in_a_batch(lambda x: (jnp.sinh(x), jnp.arctanh(x), jnp.log1p(jnp.exp(x))), x)
    np.testing.assert_allclose(batch(x), [np.sinh(x), np.arctanh(x), np.log1p(np.exp(x))], rtol=1e-14)
    assert all("tensor<105000xf64>" in line for line in text.splitlines() if "hlo.exp" in line) and "hlo.exp" in text


def test_short_rows_go_flat():
    def curves(xp, x):
        return xp.exp(x), xp.expm1(x), xp.log(x), xp.log1p(x), xp.tanh(x)

    x = np.random.default_rng(0).uniform(0.1, 3, (30, 7, 5))
    batch, text = in_a_batch(lambda x: (*curves(jnp, x), jax.nn.sigmoid(x)), x)
    np.testing.assert_allclose(batch(x), [*curves(np, x), 1 / (1 + np.exp(-x))], rtol=1e-14)
    assert all("tensor<1050xf64>" in line for line in text.splitlines() if "hlo.tanh" in line) and "hlo.tanh" in text


@pytest.mark.parametrize("batch_size", [1, 2])
def test_the_answer_is_the_plain_functions_value(batch_size):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(24, 24)))[0]

    def rugged(xp, x):
        z = xp.sort(turn @ x)
        return xp.cos(z).sum() + xp.linalg.solve(turn[:4, :4] + xp.diag(3 + xp.sin(x)[:4]), z[:4]).sum()

    problem = js.Problem(lambda x: rugged(jnp, x), [(-2, 2)] * 24)
    result = js.minimize(problem, js.DE(20), runs=2, max_evals=400, batch_size=batch_size)
    np.testing.assert_allclose(result.fun, [rugged(np, x) for x in result.x], rtol=1e-12)
