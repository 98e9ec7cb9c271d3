"""The ten promises, over every algorithm and in both precisions."""

import jax
import jax.numpy as jnp
import pytest

import jaxopt_swarm as js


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


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_promises(name, dtype):
    js.check_algorithm(ALGORITHMS[name], dtype)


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


@pytest.mark.parametrize("name", js.algorithms.ALGORITHMS)
def test_lowers_for_cuda_without_leaving_the_device(name):
    problem = js.problems.get("speed_reducer")
    batch = jax.jit(jax.vmap(lambda key: js.run(problem, name, key, max_evals=5000).fun))
    text = jax.export.export(batch, platforms=["cuda"])(jax.random.split(jax.random.PRNGKey(0), 64)).mlir_module()
    assert "stablehlo.while" in text
    assert not [word for word in ("callback", "infeed", "outfeed", "stablehlo.send", "stablehlo.recv") if word in text]
