"""The `jaxopt-swarm` command."""

import gc
import os
import sys

import jax
import platformdirs

from ..study.loading import explain
from .commands import app

_CACHE_BYTES = 2**30


def _use_compilation_cache() -> None:
    """Keep compiled programs in the user's own cache folder, unless JAX has been told of another."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("jaxopt-swarm")
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError:
            return  # a read-only home only costs the time to compile
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def set_up_process() -> None:
    """Settings that are global, and so are for a program's entry point and not for a library."""
    gc.freeze()  # tracing allocates a lot, and each collection would walk all of JAX again
    sys.setswitchinterval(5e-4)  # between its slices, a running cell waits for the threads that trace the next ones
    _use_compilation_cache()


def main() -> None:
    set_up_process()
    try:
        app(prog_name="jaxopt-swarm")
    except Exception as error:
        if os.environ.get("JAXOPT_SWARM_TRACEBACK"):
            raise
        print(f"Error: {explain(error)}", file=sys.stderr)
        sys.exit(1)
