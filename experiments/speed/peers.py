"""Other libraries at their best: compiled where they can be, and on every core."""

import concurrent.futures
import functools
import logging
import multiprocessing
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxopt_swarm.engine.program import cores

from .cases import POPULATION, Case, timed

MEALPY = {
    "PSO": "PSO.OriginalPSO", "GWO": "GWO.OriginalGWO", "AOA": "AOA.OriginalAOA", "GJO": "GJO.OriginalGJO",
    "SCSO": "SCSO.OriginalSCSO", "DE": "DE.OriginalDE", "CS": "CSA.OriginalCSA", "SHADE": "SHADE.OriginalSHADE",
}  # fmt: skip


def evosax(name: str, case: Case) -> dict[str, float]:
    """One jitted scan, vmapped over runs. On a CPU, the faster of that and the runs split over a thread a core."""
    from evosax import algorithms

    name = name.split()[0]
    problem, dtype = case.problem(), np.dtype(case.dtype)
    low, high = problem.space.low.astype(dtype), problem.space.high.astype(dtype)
    kind = {"PSO": algorithms.PSO, "DE": algorithms.DifferentialEvolution, "CMAES": algorithms.CMA_ES}[name]
    solver = kind(population_size=POPULATION, solution=jnp.zeros(problem.dim, dtype))
    params = solver.default_params
    if name == "DE":  # rand/1/bin with our numbers
        params = params.replace(
            elitism=False, differential_weight=0.6, differential_weight_min=0.6, differential_weight_max=0.6
        )
    if name == "CMAES":
        params = params.replace(std_init=0.3)

    @jax.vmap
    def cost(unit: jax.Array) -> jax.Array:  # evosax has neither bounds nor constraints
        x = low + (abs(unit - 2 * jnp.round(unit / 2)) if name == "CMAES" else unit) * (high - low)
        missed = jnp.maximum(jnp.stack(problem.inequality(x)), 0).sum() if problem.inequality else 0
        return problem.objective(x) + 18_000 * missed

    def run(key: jax.Array) -> jax.Array:
        def step(state: Any, key: jax.Array) -> tuple[Any, None]:
            points, state = solver.ask(key, state, params)
            points = points if name == "CMAES" else jnp.clip(points, 0, 1)
            return solver.tell(key, points, cost(points), state, params)[0], None

        keys = jax.random.split(key, case.steps + 1)
        first = jax.random.uniform(keys[0], (POPULATION, problem.dim), dtype)
        state = (
            solver.init(keys[0], first[0], params)
            if name == "CMAES"
            else solver.init(keys[0], first, cost(first), params)
        )
        return jax.lax.scan(step, state, keys if name == "CMAES" else keys[1:])[0].best_fitness

    batch, keys = jax.jit(jax.vmap(run)), jax.random.split(jax.random.key(0), case.runs)
    parts = cores() if jax.default_backend() == "cpu" and case.runs % cores() == 0 else 1

    def in_threads(threads: int) -> dict[str, float]:
        pieces = list(keys.reshape(threads, -1))
        started = time.perf_counter()
        compiled = batch.lower(pieces[0]).compile()
        compiling = time.perf_counter() - started
        with concurrent.futures.ThreadPoolExecutor(threads) as pool:
            each: Any = pool.map if threads > 1 else map
            times = timed(
                lambda: np.concatenate(list(each(lambda piece: np.asarray(compiled(piece)), pieces))),
                case.runs * case.evaluations,
            )
        return times | {"cold": times["cold"] + compiling, "compile": compiling}

    first, *others = [in_threads(threads) for threads in dict.fromkeys([parts, 1])]
    # Only the first way starts cold: the second finds much of the tracing done.
    return min([first, *others], key=lambda times: times["warm"]) | {key: first[key] for key in ("cold", "compile")}


def rosenbrock(x: np.ndarray) -> Any:
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2).sum(0)


def _pygmo(name: str, steps: int, seed: int) -> tuple[float, int]:
    import pygmo

    solvers = {"PSO": pygmo.pso, "GWO": pygmo.gwo, "DE": functools.partial(pygmo.de, F=0.6, variant=7, ftol=0, xtol=0)}
    end = pygmo.algorithm(solvers[name](steps, seed=seed)).evolve(
        pygmo.population(pygmo.rosenbrock(30), POPULATION, seed=seed)
    )
    return end.champion_f[0], end.problem.get_fevals()


def _scipy(name: str, steps: int, seed: int) -> tuple[float, int]:
    from scipy.optimize import differential_evolution

    found = differential_evolution(
        rosenbrock,
        [(-5, 10)] * 30,
        strategy="rand1bin",
        maxiter=steps,
        popsize=1,
        tol=0,
        mutation=0.6,
        recombination=0.9,
        seed=seed,
        polish=False,
        init="random",
        updating="deferred",
        vectorized=name == "DE",
    )
    return found.fun, POPULATION * (found.nit + 1)


def _mealpy(name: str, steps: int, seed: int) -> tuple[float, int]:
    import mealpy

    calls = [0]

    def counted(x: np.ndarray) -> float:
        calls[0] += 1
        return rosenbrock(x)

    module, kind = MEALPY[name].split(".")
    # It either logs to the console or draws a progress bar, and both would count against it.
    logging.disable(logging.INFO)
    problem = {"obj_func": counted, "bounds": mealpy.FloatVar([-5] * 30, [10] * 30), "log_to": "console"}
    best = getattr(getattr(mealpy, module), kind)(epoch=steps, pop_size=POPULATION).solve(problem, seed=seed)
    return best.target.fitness, calls[0]


def _in_processes(one_run: Callable[..., tuple[float, int]], name: str, case: Case) -> dict[str, float]:
    """A process a core, started and warmed before the clock."""
    with multiprocessing.get_context("spawn").Pool(min(cores(), case.runs)) as pool:
        task = functools.partial(one_run, name, case.steps)
        evaluations = np.mean([calls for _, calls in pool.map(task, range(min(cores(), case.runs)))]) * case.runs
        return timed(lambda: [value for value, _ in pool.map(task, range(case.runs))], evaluations)


pygmo, scipy, mealpy = (functools.partial(_in_processes, one_run) for one_run in (_pygmo, _scipy, _mealpy))


def c(name: str, case: Case) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        program = str(Path(folder) / "pso")
        subprocess.run(
            ["cc", "-O3", "-march=native", "-fopenmp", Path(__file__).with_name("pso.c"), "-o", program], check=True
        )
        outputs = [subprocess.check_output([program, str(case.runs), str(case.steps)]).split() for _ in range(15)]
    warm, median = min((float(seconds), float(value)) for seconds, value in outputs)
    return {"warm": warm, "ns": 1e9 * warm / (case.runs * case.evaluations), "median": median}
