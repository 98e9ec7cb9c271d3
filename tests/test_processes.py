"""What takes a process of its own: the command line, signals, import, devices and `jax.distributed`."""

import json
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import jaxopt_swarm as js

CLI = ("-m", "jaxopt_swarm")
USER_CODE = """
import os, pathlib, time
import jax.numpy as jnp
import jaxopt_swarm as js

def slow(x):
    print("solver log")
    pathlib.Path("started").touch()
    time.sleep(float(os.environ.get("PAUSE", 0)))
    return float(x @ x)

simulator = js.Problem.from_python(slow, [(-1, 1)] * 2)
bowl = js.Problem(lambda x: jnp.sum((x - 0.5) ** 2), [(-1, 1)] * 2)

class Mine(js.DE):
    mutation: float = 0.4
"""
SPREAD = """
import sys, jax, numpy as np
if len(sys.argv) > 2:
    jax.distributed.initialize(sys.argv[2], 2, int(sys.argv[3]), coordinator_bind_address=sys.argv[2])
import jaxopt_swarm as js
spring = js.problems.get("spring")
result = js.minimize(spring, "de", runs=13, max_evals=2000, target=0.0135, batch_size=2)
np.savez(sys.argv[1], x=result.x, nfev=result.nfev, history=result.history.fun, devices=jax.device_count())
if jax.local_device_count() == 3:
    each = jax.vmap(lambda i: js.run(spring, "de", js.run_key(0, i), max_evals=2000, target=0.0135).x)
    mesh, split = jax.sharding.Mesh(jax.devices(), "runs"), jax.P("runs")
    spread = jax.jit(jax.shard_map(each, mesh=mesh, in_specs=split, out_specs=split, check_vma=False))
    np.testing.assert_allclose(spread(np.arange(12)), result.x[:12], rtol=1e-6)
if jax.process_count() > 1:  # a failure in one process reaches the other, which would otherwise wait for ever
    try:
        js.minimize(js.Problem.from_python(lambda x: 1 / jax.process_index(), [(0, 1)]), "de", runs=2, max_evals=50)
        sys.exit("nothing was raised")
    except (ZeroDivisionError, RuntimeError) as error:
        assert ("Another process" in str(error)) == (jax.process_index() == 1)
        assert error.swarm_result.info["run"].tolist() == [jax.process_index()]
"""
MESHES = """
import jax, jax.numpy as jnp, numpy as np, pytest, jaxopt_swarm as js
bowl = lambda x, a: jnp.sum(jnp.where(x > a, x - a, a - x) ** 2) + a
problem = js.Problem(bowl, [(-5, 5)] * 5, args=0.5)
each = jax.vmap(lambda a: js.run(problem.replace(args=a), "de", js.run_key(0), max_evals=6000).fun)
fixed = js.Problem(lambda x: bowl(x, 0.5), problem.bounds)
seeds = jax.vmap(lambda i: js.run(fixed, "de", js.run_key(0, i.astype(int)), max_evals=6000).fun)
lowest, automatic = np.arange(4.0), (jax.sharding.AxisType.Auto,)
for axis in "xy":  # the program for one mesh must not serve the next
    mesh, split = jax.make_mesh((2,), (axis,)), jax.P(axis)
    loads = jax.device_put(lowest, jax.NamedSharding(mesh, split))
    spread = jax.jit(jax.shard_map(seeds, mesh=mesh, in_specs=split, out_specs=split, check_vma=False))
    np.testing.assert_allclose(spread(loads), 0.5, atol=1e-3)
with pytest.raises(ValueError, match="Put jax.shard_map"):
    each(loads)
with pytest.raises(ValueError, match="NumPy copies"):
    js.minimize(problem.replace(args=loads.sum()), "de")
with jax.set_mesh(mesh):
    np.testing.assert_allclose(js.minimize(problem, "de", runs=3, max_evals=6000).fun, 0.5, atol=1e-3)
by_xla = jax.NamedSharding(jax.make_mesh((2,), ("x",), automatic), jax.P("x"))
np.testing.assert_allclose(jax.jit(each, out_shardings=by_xla)(jax.device_put(lowest, by_xla)), lowest, atol=1e-3)
"""


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


def test_import_turns_on_x64_and_loads_no_heavy_library(python):
    code = "import sys, jax, jaxopt_swarm as js\n"
    code += "print(jax.config.jax_enable_x64, {'pandas', 'matplotlib', 'pyarrow', 'rich'} & set(sys.modules))"
    assert python("-c", code).stdout == "True set()\n"


@pytest.mark.parametrize(("algorithm", "budget"), [("de", 30_000), pytest.param("auto", 1000, marks=pytest.mark.slow)])
def test_a_search_without_x64(python, algorithm, budget):
    without = "import jaxopt_swarm as js\n"
    without += f"r = js.minimize(js.problems.get('spring'), '{algorithm}', runs=4, max_evals={budget})\n"
    without += "print(r.fun.dtype, r.fun.max())"
    dtype, worst = python("-W", "error", "-c", without, JAX_ENABLE_X64="0").stdout.split()
    assert (dtype, float(worst)) == ("float32", pytest.approx(0.012665233, rel=1e-3))


def test_run_prints_the_papers_row_and_json_gives_the_librarys_numbers(python):
    arguments = (*CLI, "run", "welded_beam", "--algorithm", "mcoa", "--runs", 50)
    text, data = python(*arguments), json.loads(python(*arguments, "--json").stdout)
    assert text.stderr == ""
    assert all(word in text.stdout for word in ("median", "SD", "50 of 50", "g[6]", "compiling", "running"))
    assert data["x"] == js.minimize(js.problems.get("welded_beam"), "mcoa", runs=50).x.tolist()
    assert data["summary"]["median"] == pytest.approx(1.724852309, rel=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run welded_bean", "Did you mean 'welded_beam'"),
        ("run mine.py:bowll", "Did you mean 'bowl'"),
        ("sweep f1 -a de --axis mutation=1:2", "LOW:HIGH:COUNT"),
        ("report nowhere", "holds no study"),
    ],
)
def test_errors_are_one_line(python, tmp_path, arguments, message):
    (tmp_path / "mine.py").write_text(USER_CODE)
    done = python(*CLI, *arguments.split())
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr


@pytest.mark.slow
def test_sweep_of_a_users_own_code(python, tmp_path):
    (tmp_path / "mine.py").write_text(USER_CODE)
    arguments = (
        "sweep mine.py:simulator -a mine.py:Mine --set population=8 --axis mutation=0.5,2 --axis crossover=0.1:0.9:3"
    )
    data = json.loads(
        python(*CLI, *arguments.split(), "--runs", 2, "--max-evals", 200, "--json", "--heatmap", "map.png").stdout
    )
    assert (np.shape(data["fun"]), data["best_setting"]["mutation"]) == ((2, 3, 2), 0.5)
    assert (tmp_path / "map.png").stat().st_size > 1000


@pytest.mark.parametrize("problem", ["simulator", "bowl"])
def test_ctrl_c_ends_soon_with_the_results_so_far(environment, tmp_path, problem):
    announce = "\nfrom jaxopt_swarm.engine.workers import Work\nstore = Work._store\n"
    announce += "Work._store = lambda *a: (store(*a), pathlib.Path('sliced').touch())[0]\n"
    announce += "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # CI may ignore it
    (tmp_path / "mine.py").write_text(USER_CODE + announce)
    command = [sys.executable, *CLI, "run", f"mine.py:{problem}", "-a", "de", "--max-evals", "2e9"]
    with subprocess.Popen(
        command,
        env=environment,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            wait_for((tmp_path / "sliced").exists, process)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert "interrupted 1" in errors
    assert "Traceback" not in errors


@pytest.mark.slow
def test_a_killed_study_resumes_to_the_same_bits(python, environment, tmp_path):
    (tmp_path / "mine.py").write_text(USER_CODE)
    text = "runs = 2\nmax_evals = 100\naudit = false\n"
    text += 'problems = ["mine.py:bowl", "f16", "mine.py:simulator"]\nalgorithms = ["mine.py:Mine"]'
    (tmp_path / "s.toml").write_text(text)
    arguments = (*CLI, "study", "s.toml", "--out", "out")
    with subprocess.Popen(
        [sys.executable, *arguments], env=environment | {"PAUSE": "60"}, cwd=tmp_path, stdout=subprocess.DEVNULL
    ) as process:
        try:
            wait_for((tmp_path / "started").exists, process)
        finally:
            process.kill()
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/cells/*.parquet")}
    assert len(kept) == 2
    assert python(*arguments).returncode == 0
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in kept.items())
    assert python(*arguments[:-1], "whole").returncode == 0
    assert js.Comparison.load(tmp_path / "out").runs.equals(js.Comparison.load(tmp_path / "whole").runs)
    (tmp_path / "mine.py").write_text(USER_CODE.replace("x @ x", "x @ x + 1"))
    assert "simulator x Mine: the problem definition changed" in python(*arguments).stderr


def test_an_open_ask_and_tell_does_not_block_exit(python):
    done = python("-c", "import jaxopt_swarm as js; s = js.AskTell([(0, 1)], 'de'); print(s.ask().shape)")
    assert (done.returncode, done.stdout, done.stderr) == (0, "(50, 1)\n", "")


def test_devices_and_processes_give_the_same_bits(python, environment, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cpu = {"JAX_PLATFORMS": "cpu"}
    direct = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
    pair = [
        subprocess.Popen(
            [sys.executable, "-c", SPREAD, f"process{i}", address, str(i)],
            env=direct | cpu | {"JAX_NUM_CPU_DEVICES": "2"},
            cwd=tmp_path,
        )
        for i in range(2)
    ]
    try:
        assert [process.wait(200) for process in pair] == [0, 0]
    finally:
        for process in pair:
            process.kill()
    for name, count in (("one", "1"), ("three", "3")):
        assert python("-c", SPREAD, name, JAX_NUM_CPU_DEVICES=count, **cpu).returncode == 0
    with np.load(tmp_path / "one.npz") as expected:
        assert len(set(expected["nfev"])) > 1
        for name, devices in (("three", 3), ("process0", 4), ("process1", 4)):
            with np.load(tmp_path / f"{name}.npz") as found:
                assert found["devices"] == devices
                assert all(np.array_equal(found[field], expected[field]) for field in ("x", "nfev", "history"))


@pytest.mark.slow
def test_the_callers_own_meshes_work_or_name_the_cure(python):
    outcome = python("-c", MESHES, JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu")
    assert outcome.returncode == 0, outcome.stderr


def test_large_linear_algebra_in_the_objective_does_not_deadlock(python):
    code = """
import jaxopt_swarm as js, jax.numpy as jnp, numpy as np
root = np.random.default_rng(0).normal(size=(60, 60))
def objective(x):
    return jnp.linalg.eigvalsh(root @ root.T + jnp.diag(x))[0] + jnp.linalg.solve(root + jnp.diag(x), root[0])[0]
problem = js.Problem(objective, [(0, 1)] * 60)
print(js.minimize(problem, "de", runs=4, max_evals=500).nfev.sum())
"""
    assert python("-c", code).stdout == "2000\n"
