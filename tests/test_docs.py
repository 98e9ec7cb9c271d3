"""The manual's examples run, and it names everything that is public."""

import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot
from typer.testing import CliRunner

import jaxopt_swarm as js
from jaxopt_swarm.cli.commands import app

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r'^```(python|console|\w+ title="([^"]+)")\n(.*?)^```', re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if BLOCK.search(text)])
def test_examples(page, tmp_path, monkeypatch):
    """Blocks with a title are files, `python` blocks run in turn, and `console` blocks are commands."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {"__name__": "example"}
    for kind, title, code in BLOCK.findall(PAGES[page]):
        if title:
            Path(title).write_text(code, encoding="utf-8")
        elif kind == "python":
            exec(compile(code, page, "exec"), names)
        else:
            for line in code.splitlines():
                assert CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).exit_code == 0, line
    pyplot.close("all")


def test_the_reference_is_complete_and_links_resolve():
    assert [name for name in js.__all__ if not re.search(rf"`{name}\b", PAGES["api.md"])] == []
    for page, text in PAGES.items():
        for link in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (ROOT / ("" if page == "README.md" else "docs") / link).exists(), (page, link)
