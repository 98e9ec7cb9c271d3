import gc
import os
import subprocess
import sys

import matplotlib
import pytest

matplotlib.use("agg")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers and their children share a GPU
gc.set_threshold(100_000)  # tracing makes millions of objects that live on


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """For child processes, with a compilation cache that is not the user's."""
    charts = {"MPLBACKEND": "agg", "MPLCONFIGDIR": matplotlib.get_cachedir()}  # or each would list the fonts again
    return os.environ | charts | {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}


@pytest.fixture
def python(environment, tmp_path):
    def call(*arguments, **variables):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, env=environment | variables, cwd=tmp_path, capture_output=True, text=True, timeout=300
        )

    return call
