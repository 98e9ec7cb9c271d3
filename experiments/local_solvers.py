"""Why the QP and SQP solvers are our own: qpax and slsqp-jax beside them, on the same inputs."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optimistix
import qpax
import slsqp_jax

import jaxopt_swarm as js
from jaxopt_swarm.core.qp import project

from .common import Page, parser

COUNT = 50


def measure(solve: Callable[..., Any], *inputs: Any) -> tuple[Any, list[str]]:
    """The answers, the seconds to compile, and the microseconds for each problem."""
    started = time.perf_counter()
    compiled = jax.jit(lambda *inputs: jax.lax.map(lambda row: solve(*row), inputs)).lower(*inputs).compile()
    compiled_at = time.perf_counter()
    answers = np.asarray(compiled(*inputs))
    return answers, [f"{compiled_at - started:.1f}", f"{1e6 * (time.perf_counter() - compiled_at) / COUNT:.0f}"]


def main() -> None:
    page, rng = Page(parser("local_solvers", __doc__).parse_args().out), np.random.default_rng(0)
    start, normals, limits = 10 * rng.normal(size=(COUNT, 8)), rng.normal(size=(COUNT, 25, 8)), rng.random((COUNT, 25))
    qps: dict[str, Any] = {
        "our QP": lambda *problem: project(*problem).point,
        "qpax": lambda y, a, b: qpax.solve_qp(jnp.eye(8), -y, jnp.zeros((0, 8)), jnp.zeros(0), a, b, solver_tol=1e-10)[
            0
        ],
    }
    rows = []
    for name, solve in qps.items():
        points, times = measure(solve, start, normals, limits)
        rows.append([name, *times, int((np.einsum("kij,kj->ki", normals, points) - limits <= 1e-9).all(1).sum())])

    beam = js.problems.get("welded_beam")
    low, high, key = beam.space.low, beam.space.high, js.run_key(0)
    theirs = slsqp_jax.SLSQP(
        ineq_constraint_fn=lambda x, _: -jnp.stack(beam.inequality(x)),
        n_ineq_constraints=7,
        bounds=jnp.array(beam.bounds),
    )
    sqps: dict[str, Any] = {
        "our SQP": lambda x: js.run(beam, js.Polish(js.PSO(1), share=1), key, x0=x, max_evals=1000, history=0).x,
        "slsqp-jax": lambda x: (
            optimistix.minimise(
                lambda x, _: (beam.objective(x), None), theirs, x, has_aux=True, max_steps=100, throw=False
            ).value
        ),
    }
    starts = rng.uniform(low, high, (COUNT, 4))
    for name, solve in sqps.items():
        points, times = measure(solve, starts)
        good = [np.max(beam.inequality(x)) <= 1e-6 and abs(beam.objective(x) / beam.optimum - 1) < 1e-6 for x in points]
        rows.append([name, *times, int(sum(good))])
    page.add("QPs of 8 x 25, and the welded beam", ["solver", "compile, s", "us each", f"solved, of {COUNT}"], rows)


if __name__ == "__main__":
    main()
