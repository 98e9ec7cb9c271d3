"""Functions that mix 32-bit and 64-bit types."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxopt_swarm as js

TURN = np.array([[0.0, 1.0], [-1.0, 0.0]])


def turned(x):
    """By half a circle. With float32 x, the carry changes its type."""
    return lax.scan(lambda y, _: (TURN @ y, None), x, length=2)[0]


def test_float32_takes_a_function_whose_loop_has_float64_data():
    problem = js.Problem(
        lambda x, aim: jnp.sum((turned(x) - aim) ** 2),
        [(-3, 3)] * 2,
        args=np.array([1.0, 2.0]),
        outputs=lambda x, aim: {"turned": turned(x)},
    )
    result = js.minimize(problem, "de", max_evals=3000, dtype="float32")
    assert result.x.dtype == result.fun.dtype == np.float32
    np.testing.assert_allclose(result.best.x, [-1, -2], atol=1e-5)
    np.testing.assert_array_equal(result.best.outputs["turned"], -result.best.x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_clash_that_remains_names_its_cures(dtype):
    problem = js.Problem(lambda x: turned(x.astype(np.float32)).sum(), [(-3, 3)] * 2)
    with pytest.raises(TypeError, match=r"(?s)carry.*JAX_ENABLE_X64=0"):
        js.minimize(problem, dtype=dtype)
    with jax.enable_x64(False):
        assert problem.evaluate([1, 2]).f == -3


def test_another_error_gets_no_advice_on_types():
    with pytest.raises(TypeError) as caught:
        js.minimize(js.Problem(lambda x: x @ np.ones(3), [(0, 1)] * 2), dtype="float32")
    assert not hasattr(caught.value, "__notes__") or "X64" not in "".join(caught.value.__notes__)
