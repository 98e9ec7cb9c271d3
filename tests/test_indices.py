"""A constant index is refused exactly where NumPy refuses it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxopt_swarm as js

BOX, POINT = [(0, 9)] * 4, np.array([1.0, 2, 4, 8])
READS = {
    "a number": lambda x, i, xp: x[i],
    "an array": lambda x, i, xp: x[np.array([0, i])],
    "a list": lambda x, i, xp: x[xp.array([i, 1])],
    "a column of a table": lambda x, i, xp: x[xp.array([[0, 1], [2, i]])[:, 1]],
    "an entry of a table": lambda x, i, xp: x[xp.array([[0, 1], [2, i]])[1, 1]],
    "the second axis": lambda x, i, xp: xp.stack([x] * 9)[np.array([8, 0]), np.array([1, i])],
    "a block": lambda x, i, xp: xp.outer(x, x)[np.ix_([0, i], [1, 2])],
}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("wrap", [lambda same: same, jax.jit], ids=["plain", "jitted"])
def test_an_index_past_either_end_is_refused(read, wrap):
    def problem(i):
        return js.Problem(wrap(lambda x: READS[read](x, i, jnp).sum()), BOX)

    for i in (3, -4):
        assert problem(i).evaluate(POINT).f == READS[read](POINT, i, np).sum()
    for i in (4, -5):
        with pytest.raises(ValueError, match=f"index {i} of an array of 4"):
            js.minimize(problem(i))


def test_a_stated_mode_or_a_computed_index_may_pass_the_end():
    def neighbours(x):
        i = jnp.arange(4)
        return jnp.where(i < 3, x[i + 1], 0).sum() + x.at[np.array([4])].get(mode="fill", fill_value=100).sum()

    assert js.Problem(neighbours, BOX).evaluate(POINT).f == 114
