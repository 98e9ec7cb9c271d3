"""Studies on disk, their files, rivals and reports."""

import dataclasses
import errno
import fractions
import json
import os
import shutil
import subprocess
import types

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, sparse

import jaxopt_swarm as js
from jaxopt_swarm.study import fingerprint
from jaxopt_swarm.study.store import Store

OPTIONS = {"runs": 6, "max_evals": 400, "audit": False}
RIVALS = "problem,algorithm,fun,nfev\nf16,Ant,-1.5e-1,1400\nf16,Ant,0.25,1400\nf18,Ant,3.5,1400\n"


def small(algorithms=("de", "pso"), problems=("f16", "f18"), **options):
    return js.Study(list(problems), list(algorithms), **OPTIONS | options)


def stamps(folder):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in (folder / "cells").iterdir()}


def test_cells_that_compile_on_other_threads_keep_a_scoped_precision():
    with jax.enable_x64(False):
        study = small(problems=["f16"]).run()
        swept = js.sweep(js.problems.get("f16"), "de", {"population": [30, 9]}, runs=6, max_evals=400)
        plain = js.minimize(js.problems.get("f16"), js.DE(30), runs=6, max_evals=400)
    assert not study.missing
    assert {result.fun.dtype for result in (*study.results.values(), swept)} == {np.dtype("float32")}
    np.testing.assert_array_equal(swept.fun[0], plain.fun)


def test_a_result_saves_and_loads(tmp_path):
    problem = js.Problem(
        lambda x: -x["a"].sum(),
        {"a": (np.zeros(2), 1)},
        lambda x: {"cap": x["a"].sum() - 1},
        outputs=lambda x: {"twice": 2 * x["a"]},
    )
    result, path = (
        js.minimize(problem, "mcoa", runs=3, max_evals=3000, populations=True, history=2, dtype="float32"),
        tmp_path / "r.parquet",
    )
    result.save(path)
    loaded = js.Result.load(path)
    assert loaded.to_dataframe().equals(result.to_dataframe())
    assert (str(loaded), loaded.best.active) == (str(result), result.best.active)
    np.testing.assert_array_equal(loaded.history.population, result.history.population)
    assert len(pd.read_parquet(path)) == 3
    assert len(loaded.plot().lines) == 1
    with pytest.raises(FileExistsError):
        result.save(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="damaged"):
        js.Result.load(path)


def test_only_new_cells_run_and_changes_are_noticed(tmp_path):
    first = small(["de"]).run(tmp_path)
    before = stamps(tmp_path)
    both = small().run(tmp_path)
    assert before.items() < stamps(tmp_path).items()
    np.testing.assert_array_equal(both["f16", "DE"].x, first["f16", "DE"].x)
    assert js.Comparison.load(tmp_path).summary().equals(both.summary())
    before, changed = stamps(tmp_path), small([js.DE(mutation=0.7), "pso"])
    with pytest.raises(ValueError, match="f16 x DE: algorithm mutation was 0.6 and is now 0.7"):
        changed.run(tmp_path)
    with pytest.raises(ValueError, match="seed was 0"):
        small(seed=1).run(tmp_path)
    assert stamps(tmp_path) == before
    changed.run(tmp_path, overwrite=True)
    assert len(before.items() & stamps(tmp_path).items()) == 2


def test_cells_from_another_python_are_kept_only_if_the_user_vouches(tmp_path, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("platform.python_version", lambda: "3.11.7")
        elsewhere.setattr("jaxopt_swarm.study.fingerprint._digest", lambda data: "of other bytecode")
        first = small(["de"]).run(tmp_path)
    before = stamps(tmp_path)
    with pytest.raises(ValueError, match="(?s)cannot be compared with that under Python 3.11.7.*--same-code"):
        small().run(tmp_path)
    with pytest.raises(ValueError, match="seed was 0"):
        small(seed=1).run(tmp_path, same_code=True)
    both = small().run(tmp_path, same_code=True)
    assert before.items() < stamps(tmp_path).items()
    np.testing.assert_array_equal(both["f16", "DE"].x, first["f16", "DE"].x)
    assert js.Comparison.load(tmp_path).runs.equals(both.runs)
    monkeypatch.setattr("jaxopt_swarm.study.fingerprint._digest", lambda data: "of edited code")
    with pytest.raises(ValueError, match="f16 x PSO: the .* changed"):  # under one Python, no word is taken
        small().run(tmp_path, same_code=True)


def test_a_setting_is_compared_whatever_its_name_ends_in(tmp_path, monkeypatch):
    class Mine(js.DE):
        decode: bool = False

    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("platform.python_version", lambda: "3.11.7")
        small([Mine()], ["f16"]).run(tmp_path)
    with pytest.raises(ValueError, match="decode was False and is now True"):
        small([Mine(decode=True)], ["f16"]).run(tmp_path, same_code=True)


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    sync, calls = os.fsync, []

    def failing(descriptor):
        calls.append(descriptor)
        if len(calls) == 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)
    with pytest.raises(OSError, match="No space"):
        small().run(tmp_path)
    assert len(stamps(tmp_path)) == len(js.Comparison.load(tmp_path).missing) == 2
    assert small().run(tmp_path).runs.equals(small().run().runs)


def test_one_failing_cell_keeps_the_others(tmp_path):
    broken = js.Problem.from_python(lambda x: 1 / 0, [(0, 1)], name="broken")
    comparison = small(["de", js.PSO(1000)], ["f16", broken]).run(tmp_path)
    assert list(comparison.results) == [("f16", "DE")]
    assert "ZeroDivisionError" in comparison.missing["broken", "DE"]
    assert js.Comparison.load(tmp_path).missing == comparison.missing


def test_a_folder_in_use_or_foreign_is_left_alone(tmp_path):
    with Store(tmp_path).locked(), pytest.raises(BlockingIOError, match="Another study"):
        small().run(tmp_path)
    (tmp_path / "manifest.json").write_text('{"mine": 1}')
    with pytest.raises(ValueError, match="not a study's manifest"):
        small().run(tmp_path)
    assert json.loads((tmp_path / "manifest.json").read_text()) == {"mine": 1}


def test_edited_code_is_noticed_and_comments_are_not():
    def digest(source):
        names = {"np": np, "__name__": "user"}
        exec(compile(source, "user.py", "exec"), names)
        return fingerprint.of_code(names["f"])

    source = "LOAD = {'p': 5}\ndef helper(x):\n    return np.sin(x) * LOAD['p']\ndef f(x):\n    return helper(x) + 1\n"
    assert digest("# a note\n" + source + "def unused(): pass") == digest(source)
    assert len({digest(source.replace(*edit)) for edit in [("", ""), ("5", "6"), ("sin", "cos"), ("+ 1", "- 1")]}) == 4


@dataclasses.dataclass(slots=True)
class Slotted:
    load: float


HOLDERS = {
    "namespace": lambda k: types.SimpleNamespace(inner=types.SimpleNamespace(load=k)),
    "slots": Slotted,
    "range": range,
    "fraction": fractions.Fraction,
    "ufunc": {1: np.sin, 2: np.cos}.get,
    "built-in": {1: min, 2: max}.get,
    "vectorize": lambda k: np.vectorize(lambda x: k * x),
    "polynomial": lambda k: np.polynomial.Polynomial([k, 1]),
    "spline": lambda k: interpolate.CubicSpline([0, 1, 2], [k, 0, 1]),
    "table": lambda k: interpolate.RegularGridInterpolator([[0, k]], [3.0, 4.0]),
    "sparse": lambda k: sparse.csr_array(k * np.eye(2)),
    "columns": lambda k: pd.DataFrame({f"case {k}": [1.0]}),
}


@pytest.mark.parametrize("make", HOLDERS.values(), ids=HOLDERS)
def test_data_inside_an_object_is_noticed(make):
    def digest(held):
        return fingerprint.of_code(lambda x: (x, held))

    assert digest(make(1)) == digest(make(1)) != digest(make(2))


def test_using_an_object_is_no_edit():
    table, noise = interpolate.LinearNDInterpolator([[0, 0], [0, 1], [1, 0]], [1, 2, 3]), np.random.default_rng()
    matrix, each, curve = HOLDERS["sparse"](1), HOLDERS["vectorize"](1), HOLDERS["spline"](1)

    def simulate(x):
        return table(x) + noise.normal() + sparse.linalg.spsolve(matrix, x) + each(x) + curve(x)

    before = fingerprint.of_code(simulate)
    simulate(np.array([0.1, 0.2]))
    assert fingerprint.of_code(simulate) == before


def test_cells_from_before_such_data_was_watched_still_resume(tmp_path, monkeypatch):
    def study(load):
        case = types.SimpleNamespace(load=load)
        return small(["de"], [js.Problem.from_python(lambda x: case.load * x[0], [(0, 1)])], runs=1)

    with monkeypatch.context() as earlier:
        earlier.setattr(fingerprint, "_contents", lambda thing: None)
        study(1).run(tmp_path / "old")
    before = stamps(tmp_path / "old")
    assert not study(1).run(tmp_path / "old").missing
    assert stamps(tmp_path / "old") == before
    study(1).run(tmp_path / "new")
    with pytest.raises(ValueError, match="problem definition changed"):
        study(2).run(tmp_path / "new")


def test_problems_that_share_a_program_keep_their_own_outputs(tmp_path):
    box, centre = [(-1, 1)] * 2, np.array([0.5, 0.25])
    plain = js.Problem(lambda x: (x**2).sum(), box, outputs=lambda x: {"first": x[0]})
    moved = js.Problem(lambda x, c: abs(x - c).sum(), box, args=centre, outputs=lambda x, c: {"first": c[0]})
    js.Study({"plain": plain, "moved": moved}, ["de"], **OPTIONS).run(tmp_path)
    stored = js.Comparison.load(tmp_path)
    assert stored["plain", "DE"].best.outputs == {"first": stored["plain", "DE"].best.x[0]}
    assert stored["moved", "DE"].best.outputs == {"first": 0.5}


def test_problems_of_one_shape_may_differ_in_precision():
    study = small(["de"], overrides={"f18": {"dtype": "float32"}}).run()
    assert [result.fun.dtype for result in study.results.values()] == [np.float64, np.float32]


def test_an_edited_problem_is_noticed(tmp_path):
    def study(centre):
        return small(["de"], [js.Problem(lambda x: jnp.sum((x - centre) ** 2), [(-5, 5)] * 2)])

    study(np.ones(2)).run(tmp_path)
    assert not study(np.ones(2)).run(tmp_path).missing
    with pytest.raises(ValueError, match="problem definition changed"):
        study(np.zeros(2)).run(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_study_files_as_windows_saves_them(tmp_path, encoding):
    text = 'Runs = 4\nMAX_EVALS = 1e3\nproblems = ["F16", {Name = "f1", Dim = 2, max_evals = 500}]\n'
    text += '[[Algorithms]]\nname = "De"\nMutation = 1\nlabel = "D\xe9"\n'
    (tmp_path / "s.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    study = js.Study.from_file(tmp_path / "s.toml")
    assert study.algorithms == {"D\xe9": js.DE(mutation=1)}
    assert [options["max_evals"] for _, options in study.cells.values()] == [1000, 500]
    assert study.problems["f1"].dim == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('problems = ["f1"]\nalgorithms = ["de"]\nrusn = 3', "line 3, rusn.*Did you mean 'runs'"),
        ('problems = ["f1"]\nalgorithms = ["de"]\nruns = "many"', "line 3.*whole number"),
        ('problems = ["f1",\n"sprng"]\nalgorithms = ["de"]', "line 2, problems entry 2.*Did you mean 'spring'"),
        ('problems = ["f1"]\n[[algorithms]]\nname = "pso"\ninertai = 1', "line 4.*Did you mean 'inertia'"),
        ('problems = ["f1"]\nalgorithms = ["de", "DE"]', "both called"),
        ('problems = ["f1"]', "at least one"),
        ('problems = ["no.py:p"]\nalgorithms = ["de"]', "does not exist"),
        ("problems = [f1]", "not valid TOML.*line 1"),
    ],
)
def test_mistakes_in_a_study_file(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        js.Study.from_file(tmp_path / "s.toml")


def rivals(tmp_path, text, encoding="utf-8", constrained=False):
    (tmp_path / "r.csv").write_bytes(text.encode(encoding))
    return js.read_rivals(tmp_path / "r.csv", {"f16": constrained, "f18": False})


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (RIVALS.replace(",", ";").replace(".", ",").replace("1400", "1.400").replace("\n", "\r\n"), "utf-8-sig"),
        (RIVALS.replace(",", ";").replace(".", ",").replace("1400", "1,40E+03"), "utf-8"),
        (RIVALS.replace(",", "\t").replace("f16", "F16"), "utf-16"),
        (
            "R\xe9sultats, 2027\n\n" + RIVALS.replace("problem,", " Problem ,").replace("\nf18,Ant", "\n,,,\nf18, ANT"),
            "cp1252",
        ),
    ],
)
def test_rivals_as_spreadsheets_save_them(tmp_path, text, encoding):
    clean = rivals(tmp_path, RIVALS)
    assert clean.fun.tolist() == [-0.15, 0.25, 3.5]
    assert rivals(tmp_path, text, encoding).equals(clean)


@pytest.mark.parametrize(
    ("text", "constrained", "message"),
    [
        (RIVALS.replace("3.5", '"3,500"'), False, "line 4.*decimal"),
        (RIVALS.replace("3.5", "3,5"), False, "line 4: 5 cells"),
        (RIVALS.replace("3.5", ""), False, "line 4.*empty"),
        (RIVALS.replace("f18", "f118"), False, "Did you mean 'f18'"),
        (RIVALS.replace("nfev", "note"), False, "how many evaluations"),
        (RIVALS, True, "feasible or violation"),
    ],
)
def test_unclear_rivals_are_refused(tmp_path, text, constrained, message):
    with pytest.raises(ValueError, match=message):
        rivals(tmp_path, text, constrained=constrained)


def test_unequal_budgets_are_never_compared_silently(tmp_path):
    rivals(tmp_path, RIVALS)
    small(rivals=[tmp_path / "r.csv"]).run(tmp_path)
    with pytest.raises(ValueError, match="budgets on f16 differ"):
        js.Comparison.load(tmp_path).friedman()
    assert js.Comparison.load(tmp_path, unequal_budgets=True).ranks().loc["f16", "Ant"] == 3


@pytest.mark.parametrize("make", [js.Problem, js.Problem.from_python])
def test_the_ranking_does_not_depend_on_the_objectives_unit(tmp_path, make):
    def bowl(unit):
        return make(lambda x: unit * ((x - 0.3) ** 2).sum(), [(-5, 5)] * 2, optimum=0)

    settings = {"good": js.DE(10), "poor": js.DE(10, mutation=2.0)}
    plan = js.Study({"plain": bowl(1.0), "tiny": bowl(2.0**-50)}, settings, **OPTIONS | {"max_evals": 900})
    ran = plan.run(tmp_path)
    for comparison in (ran, js.Comparison.load(tmp_path), js.Comparison(ran.results)):
        assert comparison.ranks().to_numpy().tolist() == [[1, 2], [1, 2]]
        assert comparison.success().success["tiny", "poor"] < 1
        assert comparison.scales["plain"] == 1


def test_an_interrupted_study_has_recorded_its_scales(tmp_path):
    def interrupt(x):
        raise KeyboardInterrupt

    tiny = js.Problem(lambda x: 2.0**-50 * (x @ x), [(-1, 1)] * 2, name="tiny")
    with pytest.raises(KeyboardInterrupt):
        small(["de"], [tiny, js.Problem.from_python(interrupt, [(0, 1)])]).run(tmp_path)
    assert 1 < js.Comparison.load(tmp_path).scales["tiny"] * 2**50 <= 2


def test_an_objective_that_is_small_only_at_its_optimum_keeps_the_floor():
    comparison = small(["gwo", "scso"], [js.problems.get("f1", dim=2)], max_evals=3000, history=0).run()
    assert 0 < comparison.runs.fun.max() < 1e-20
    assert comparison.runs.place.tolist() == [0] * 12


def test_a_black_box_that_converges_before_its_first_checkpoint_is_not_tiny(tmp_path):
    bowl = js.Problem.from_python(lambda x: ((x - 0.3) ** 2).sum(1), [(-5, 5)] * 2, vectorized=True, optimum=0)
    plan = small([js.DE(10)], [bowl], max_evals=1000, history=1)
    assert 0 < plan.run(tmp_path).runs.fun.max() < 1e-8
    resumed = plan.run(tmp_path)
    assert (list(resumed.scales.values()), resumed.success().success.tolist()) == ([1], [1])


def test_comparison_when_maximising():
    peak = js.Problem(lambda x: 2 - jnp.sum(x**2), [(-5, 5)] * 2, maximize=True, optimum=2, name="peak")
    comparison = js.Study(
        peak, {"good": js.DE(), "stuck": js.DE(mutation=0, crossover=0)}, runs=8, max_evals=3200, audit=False
    ).run()
    assert comparison.rank_sum().loc["peak", "stuck"].to_dict() == {
        "p": pytest.approx(0, abs=1e-3),
        "A12": 1,
        "outcome": "+",
    }
    assert comparison.pairwise("stuck").loc["good", "-"] == 1
    success, history = comparison.success(), comparison["peak", "good"].history
    first = history.nfev[0][(history.fun >= 2 - 2e-6).argmax(1)]
    assert success["expected evaluations"].tolist() == [first.mean(), np.inf]


@pytest.mark.filterwarnings("ignore:Glyph")  # the default font has no Chinese
def test_names_stay_text_in_the_report(tmp_path):
    names = ["a_b & <c>", "=1+1", r"[$\frac$] 50% #1 ~^ " + "\N{GREEK SMALL LETTER ALPHA}\u4e2d"]
    algorithms = dict(zip(names, [js.DE(), js.PSO(), js.DE(mutation=0.9)], strict=True))
    js.Study({"<script>x</script>": "f16", "../f_18": "f18"}, algorithms, **OPTIONS).run(tmp_path)
    page = js.report(tmp_path)
    html, tables = page.read_text(encoding="utf-8"), page.parent / "tables"
    assert "a_b &amp; &lt;c&gt;" in html
    assert not [word for word in ("<script", "<c>", 'src="http') if word in html]
    assert html.count("data:image/png") == len(list(page.parent.glob("figures/*.pdf"))) == 8
    assert "'=1+1" in pd.read_csv(tables / "summary.csv").algorithm.tolist()
    assert r"{a\_b \& " in (tables / "friedman.tex").read_text()
    if shutil.which("pdflatex"):
        subprocess.run(
            ["pdflatex", "-halt-on-error", "-interaction=batchmode", "report.tex"], cwd=page.parent, check=True
        )


def test_a_report_of_one_algorithm_without_history_or_a_feasible_run(tmp_path):
    hopeless = js.Problem(lambda x: x[0], [(0, 1)], lambda x: 2 - x[0], name="hopeless")
    small(["de"], [hopeless], history=0).run(tmp_path)
    summary = pd.read_csv(js.report(tmp_path).parent / "tables" / "summary.csv")
    assert summary.feasible.tolist() == [0]
    assert summary.best.isna().all()
