"""The files that a command writes: none is replaced, and no finished run is lost."""

import errno
import os

import numpy as np
import pytest
from typer.testing import CliRunner

import jaxopt_swarm as js
from jaxopt_swarm.cli import commands

SIMULATOR = """
import os, pathlib
import jaxopt_swarm as js

def problem(calls=0, takes=None, enters=None):
    count = iter(range(calls))

    def simulate(x):
        if next(count, None) is None:
            raise ConnectionError("no licence")
        if enters:
            os.chdir(enters)
        if takes:
            pathlib.Path(takes).write_text("another command's")
        return float(x @ x)

    return js.Problem.from_python(simulate, [(-2, 2)] * 2)
"""
SWEEP = "sweep mine.py:problem -a de --max-evals 100 --runs 2 --axis mutation=0.3,0.6"
RUN = "run mine.py:problem -a de --max-evals 100 --runs 3e0"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that the folder, which loading adds, is taken off again
    (tmp_path / "mine.py").write_text(SIMULATOR)
    return lambda line: CliRunner().invoke(commands.app, line.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--heatmap kept", "kept.png exists"),
        ("--save kept.png", "kept.png exists"),
        ("--heatmap map.png --save ./map.png", "named twice"),
        ("--heatmap map.docx", "cannot be written as .docx"),
        ("--save kept.png/runs.parquet", "not a folder that can be written to"),
    ],
)
def test_a_bad_destination_is_refused_before_the_work(command, tmp_path, options, message):
    (tmp_path / "kept.png").write_text("mine")
    assert message in str(command(f"{SWEEP} {options}").exception)  # the first evaluation would raise another error
    assert (tmp_path / "kept.png").read_text() == "mine"


def test_missing_folders_are_made(command, tmp_path):
    assert command(f"{SWEEP} --option calls=400 --heatmap a/map --save b/runs.parquet").exit_code == 0
    assert (tmp_path / "a/map.png").read_bytes().startswith(b"\x89PNG")
    assert js.Result.load("b/runs.parquet").fun.shape == (2, 2)


def test_the_runs_before_a_failure_are_saved_under_another_name(command, tmp_path):
    for calls, name, nfev in [(149, "runs.partial", [100, 50]), (209, "runs.partial-2", [100, 100, 10])]:
        outcome = command(f"{RUN} --option calls={calls} --save runs.parquet")
        assert isinstance(outcome.exception, ConnectionError)
        assert f"saved in {tmp_path / name}.parquet" in outcome.stderr
        assert js.Result.load(f"{name}.parquet").nfev.tolist() == nfev
    assert not (tmp_path / "runs.parquet").exists()


def test_an_interrupted_sweep_says_which_setting_each_run_had(command):
    command(f"{SWEEP} --axis population=50,10 --option calls=449 --save runs.parquet")
    runs = js.Result.load("runs.partial.parquet").to_dataframe()
    expected = [[0.3, 50, 0, 100], [0.3, 50, 1, 100], [0.6, 50, 0, 100], [0.6, 50, 1, 100], [0.3, 10, 0, 50]]
    np.testing.assert_array_equal(runs[["setting.mutation", "setting.population", "run", "nfev"]], expected)


def test_a_name_taken_during_the_search_loses_neither_file(command, tmp_path):
    assert command(f"{RUN} --option calls=300 --option takes=runs.parquet --save runs.parquet").exit_code == 0
    assert (tmp_path / "runs.parquet").read_text() == "another command's"
    assert js.Result.load("runs-2.parquet").nfev.sum() == 300


def test_a_simulator_may_change_the_working_folder(command, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    problem = f"{{ name = 'mine.py:problem', calls = 100, enters = '{scratch}' }}"
    (tmp_path / "s.toml").write_text(
        f"runs = 1\nmax_evals = 100\naudit = false\nalgorithms = 'de'\nproblems = {problem}"
    )
    for line in ("study s.toml --out study", f"{RUN} --option calls=300 --option enters={scratch} --save runs.parquet"):
        os.chdir(tmp_path)
        assert command(line).exit_code == 0
    assert js.Result.load(tmp_path / "runs.parquet").nfev.sum() == 300
    assert js.Comparison.load(tmp_path / "study").runs.nfev.sum() == 100


def test_a_closed_pipe_does_not_lose_the_file(command, monkeypatch):
    def closed(*_):
        raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))

    monkeypatch.setattr(commands, "print", closed, raising=False)
    assert command(f"{RUN} --option calls=300 --save runs.parquet").exit_code == 1
    assert js.Result.load("runs.parquet").nfev.sum() == 300
