"""Per-run results of outside algorithms, from CSV."""

import csv
import io
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core import checks
from .files import read_text

_COLUMNS = {
    "problem": ("problem", "function"),
    "algorithm": ("algorithm", "method"),
    "fun": ("fun", "value", "objective", "fitness"),
    "nfev": ("nfev", "evaluations"),
    "budget": ("maxevals", "budget"),
    "violation": ("violation",),
    "feasible": ("feasible",),
}
_TRUTH = dict.fromkeys(["true", "yes", "y", "1", "1.0"], True) | dict.fromkeys(["false", "no", "n", "0", "0.0"], False)


def _header(lines: list[str], path: Path) -> tuple[int, str, dict[str, int]]:
    """The first line that names the columns, its separator, and where each column is."""
    for number, line in enumerate(lines[:100]):
        for separator in ",;\t|":
            cells = [re.sub(r"[\W_]", "", cell).lower() for cell in next(csv.reader([line], delimiter=separator), [])]
            found = {name: [i for i, cell in enumerate(cells) if cell in aliases] for name, aliases in _COLUMNS.items()}
            if found["problem"] and found["algorithm"] and found["fun"]:
                if twice := [name for name, places in found.items() if len(places) > 1]:
                    raise ValueError(
                        f"{path}, line {number + 1}: more than one column could be {twice[0]!r}. Rename one."
                    )
                return number, separator, {name: places[0] for name, places in found.items() if places}
    raise ValueError(f"{path} has no header row with the columns problem, algorithm and fun.")


def _count(text: str) -> float:
    grouped = re.fullmatch(r"[1-9]\d{0,2}([.,'\s]\d{3})+", text)
    value = float(re.sub(r"\D", "", text) if grouped else text.replace(",", "."))
    return checks.whole("a count of evaluations", value, 1, 2**53)


def _decimal(texts: list[str]) -> Callable[[str], float]:
    """The reader of a column. It has decimal commas if some entry can be read in no other way."""
    grouped = r"[-+]?[1-9]\d{0,2}(,\d{3})+"
    commas = any(re.fullmatch(r"[^.,]*,[^.,]*", text) and not re.fullmatch(grouped, text) for text in texts)

    def read(text: str) -> float:
        text = text.replace("\N{MINUS SIGN}", "-")
        if re.fullmatch(grouped + r"\.\d+", text) and not commas:
            return float(text.replace(",", ""))
        if ("." if commas else ",") in text:
            raise ValueError("it is not clear which mark is the decimal one; write numbers without grouping")
        return float(text.replace(",", "."))

    return read


def read_rivals(path: str | Path, problems: Mapping[str, bool], max_evals: int | None = None) -> pd.DataFrame:
    """A row for each run, with the columns problem, algorithm and fun, in the problem's own sign.

    The budget comes from a column max_evals, else from the argument, else from the largest of a column
    nfev. `problems` says for each name whether it has constraints; then a column feasible or violation
    is needed too.
    """
    path = Path(path)
    lines = read_text(path).split("\n")
    first, separator, where = _header(lines, path)
    reader = csv.reader(io.StringIO("\n".join(lines[first + 1 :])), delimiter=separator, skipinitialspace=True)
    numbered = ((first + 1 + reader.line_num, [cell.strip() for cell in row]) for row in reader)
    rows = {line: row for line, row in numbered if any(row)}
    width = len(next(csv.reader([lines[first]], delimiter=separator)))
    if not rows:
        raise ValueError(f"{path} has no runs below its header.")
    for line, row in rows.items():
        if len(row) <= max(where.values()) or any(row[width:]):
            raise ValueError(f"{path}, line {line}: {len(row)} cells, but the header has {width}.")

    def column(name: str, read: Callable[[str], Any] | None = None) -> list[Any]:
        texts, known = [row[where[name]] for row in rows.values()], dict[str, Any]()
        read = read or _decimal(texts)
        for line, text in zip(rows, texts, strict=True):
            try:
                if not text:
                    raise ValueError("the cell is empty")
                known[text] = known[text] if text in known else read(text)
            except (ValueError, TypeError) as error:
                raise ValueError(f"{path}, line {line}: cannot read {name} {text!r}: {error}") from None
        return [known[text] for text in texts]

    spellings: dict[str, str] = {}
    runs = pd.DataFrame({
        "problem": column("problem", lambda text: checks.lookup("problem", text, problems)),
        "algorithm": column("algorithm", lambda text: spellings.setdefault(text.lower(), text)),
        "fun": column("fun"),
    })  # fmt: skip
    runs["violation"] = np.maximum(column("violation"), 0) if "violation" in where else 0.0
    if "feasible" in where:
        feasible = column("feasible", lambda text: _TRUTH[checks.lookup("truth value", text.lower(), _TRUTH)])
        runs["violation"] = np.where(feasible, 0, runs.violation.where(runs.violation > 0, np.inf))
    elif "violation" not in where and (constrained := [name for name in runs.problem.unique() if problems[name]]):
        raise ValueError(f"{path} needs a column feasible or violation, since {constrained[0]} has constraints.")
    if not (max_evals or {"nfev", "budget"} & set(where)):
        raise ValueError(f"{path} does not say how many evaluations its runs had. Add a column nfev or max_evals.")
    budget = column("budget", _count) if "budget" in where else max_evals
    runs["nfev"] = column("nfev", _count) if "nfev" in where else budget
    used = runs.groupby(["problem", "algorithm"]).nfev.transform("max")
    return runs.assign(budget=used if budget is None else np.maximum(budget, used))
