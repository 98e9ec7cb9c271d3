"""What one step compiles to for an H100. This needs JAX's CUDA plugin but no GPU, and it times nothing."""

import re
from typing import Any
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

from jaxopt_swarm.core.random import seed_words
from jaxopt_swarm.engine.job import prepare
from jaxopt_swarm.engine.program import plan
from jaxopt_swarm.engine.slices import Inputs

from .cases import Case, algorithm

# The H100 SXM's data sheet, in XLA's format. The compiler decides by it what to fuse.
_H100 = """platform_name: "CUDA" device_description_str: "NVIDIA H100" dnn_version_info { major: 9 }
runtime_version { major: 13 } gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 85000000000 memory_bandwidth: 3350000000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}"""


def h100() -> list[Any]:
    """The device to compile for, or none without the plugin. Without a GPU, that loads under JAX_PLATFORMS=cpu."""
    try:
        return topologies.get_topology_desc("h100", "cuda", target_config=_H100, topology="1x1x1").devices
    except NotImplementedError:
        return []


def _loops(code: str) -> list[tuple[str, str, str]]:
    """The condition, body and known number of rounds (or "") of each loop."""
    return re.findall(r' while\(.*condition=(\S+), body=([^\s,]+)(?:.*"known_trip_count":\{"n":"(\d+))?', code)


def _cost(computations: dict[str, str], name: str) -> np.ndarray:
    """Launches and waits for the host: of each choice the dearest branch, of an open-ended loop one round."""
    code = computations[name]
    cost = np.array([len(re.findall(r" (?:fusion|copy|custom-call|sort)\(", code)), 0])
    for condition, body, rounds in _loops(code):
        inner = _cost(computations, body)
        cost += int(rounds) * inner if rounds else inner + _cost(computations, condition) + (0, 1)
    for branches in re.findall(r"branch_computations=\{.*?\}|true_computation=\S+ false_computation=\S+", code):
        cost += np.max([_cost(computations, name) for name in re.findall(r"%[^\s,}]+", branches)], 0) + (0, 1)
    return cost


@mock.patch.object(jax, "default_backend", lambda: "gpu")  # some choices are made while tracing
def step_cost(name: str, case: Case) -> tuple[int, int]:
    """Kernels and waits, for so many runs that steps do not go in bursts."""
    job, _ = prepare(case.problem(), algorithm(name), max_evals=case.evaluations, dtype=case.dtype)
    programs = plan(Inputs(job, np.int32(case.runs), np.int32(case.runs), seed_words(0)))
    text = programs.lower(case.runs, h100()).compile({"xla_gpu_autotune_level": 0}).as_text()
    computations = dict(re.findall(r"^(?:ENTRY )?(%\S+) \([^\n]*\{\n(.*?)^\}", text, re.DOTALL | re.MULTILINE))
    ((_, chunk, _),) = _loops(text[text.index("\nENTRY") :])
    ((condition, step, _),) = _loops(computations[chunk])
    kernels, waits = _cost(computations, step) + _cost(computations, condition) + (0, 1)
    return int(kernels), int(waits)
