"""The ten promises, over every algorithm and in both precisions."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tiers import quick

import jaxopt_swarm as js
from jaxopt_swarm.engine import contract


class RandomWalk(js.Algorithm):
    """A user's algorithm, on `jax.random`."""

    population: int = 10
    step_size: float = 0.1

    def step(self, state, ctx, key):
        trial = state.x + self.step_size * ctx.width * jax.random.normal(key, state.x.shape)
        ctx, trial = ctx.sample(trial)
        return state.improved(ctx, trial.z, trial.fit), ctx


ALGORITHMS = {name: kind() for name, kind in js.algorithms.ALGORITHMS.items()} | {
    "user": RandomWalk(),
    "polish": js.Polish(js.DE()),
    "repair": js.Repair(js.PSO()),
    "prose": js.MCOA(max_cuckoos=10, clusters=2, destroyed=0.1, deviation="chaotic"),
}


# The engine keeps promises 5 to 10, so the quick tier holds the others to the first four.
OTHERS = sorted(ALGORITHMS.keys() - {"Auto", "MCOA", "PSO", "user"})


@pytest.mark.parametrize("name", quick(ALGORITHMS, but=OTHERS))
def test_promises(name):
    js.check_algorithm(ALGORITHMS[name], "float64")


@pytest.mark.parametrize("name", [name for name in OTHERS if name not in ("prose", "repair", "polish")])
def test_promises_on_evaluations(name):
    contract._check_evaluations(ALGORITHMS[name], np.dtype("float64"), 997)


ONLY_TRACED = sorted(ALGORITHMS.keys() - {"PSO"})


@pytest.mark.parametrize("name", quick(ALGORITHMS, but=ONLY_TRACED))
def test_promises_in_float32(name):
    js.check_algorithm(ALGORITHMS[name], "float32")


@pytest.mark.parametrize("name", ONLY_TRACED)
def test_the_others_trace_in_float32(name):
    """A stray float64 fails here, in a branch or a loop, without the time to compile."""
    run = functools.partial(js.run, js.problems.get("speed_reducer"), ALGORITHMS[name], max_evals=997, dtype="float32")
    result = jax.eval_shape(run, jax.random.key(0))
    assert result.x.dtype == result.fun.dtype == jnp.float32


def test_an_algorithm_that_hides_evaluations_is_caught():
    class Cheat(RandomWalk):
        def step(self, state, ctx, key):
            ctx.evaluate(state.x)  # the new context, which has counted them, is dropped
            return super().step(state, ctx, key)

    with pytest.raises(AssertionError, match="Promise 4"):
        js.check_algorithm(Cheat())


def test_protocol_mistakes_are_named():
    class Swapped(RandomWalk):
        def step(self, state, ctx, key):
            return ctx, state

    class Growing(RandomWalk):
        def step(self, state, ctx, key):
            return state._replace(x=jnp.tile(state.x, (2, 1))), ctx

    with pytest.raises(TypeError, match=r"\(state, ctx\)"):
        js.minimize(js.problems.get("f16"), Swapped())
    with pytest.raises(TypeError, match="keep the state's shapes"):
        js.minimize(js.problems.get("f16"), Growing())


@pytest.mark.parametrize("wrapper", [js.Polish, js.Repair])
def test_a_wrapped_algorithms_state_may_hold_python_numbers(wrapper):
    class Counting(js.Algorithm):
        def init(self, ctx, key):
            return {"phase": 0, "scale": 1.0, "key": key}, ctx.evaluate(ctx.low)[0]

        def step(self, state, ctx, key):
            return {"phase": 1, "scale": 0.5, "key": key}, ctx.evaluate(ctx.high)[0]

    problem = js.Problem(lambda x: x[0], [(0, 1)], lambda x: 0.5 - x[0])
    shapes = jax.eval_shape(lambda key: js.run(problem, wrapper(Counting()), key), js.run_key(0))
    assert shapes.x.shape == (1,)
