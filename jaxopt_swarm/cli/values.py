"""From the command line's text to values, and from results to JSON."""

import json
import tomllib
from typing import Any

import jax
import numpy as np

from ..core import checks
from ..core.variables import Integer, Log
from ..engine.result import Result, Status
from ..study.axes import MAX_SETTINGS


def value(text: str) -> Any:
    """A number, truth value or list as TOML reads it; anything else is a word."""
    word = text.strip().lower()
    if word == "none":
        return None
    for read in (int, float, lambda word: tomllib.loads(f"value = {word}")["value"]):
        try:
            return read(word)
        except ValueError:
            continue
    return text.strip()


def pairs(option: str, entries: list[str] | None) -> dict[str, str]:
    found = {}
    for entry in entries or []:
        name, equals, text = entry.partition("=")
        if not (equals and name.strip() and text.strip()):
            raise ValueError(f"{option} takes NAME=VALUE, got {entry!r}.")
        found[name.strip()] = text
    return found


def values(option: str, entries: list[str] | None) -> dict[str, Any]:
    return {name: value(text) for name, text in pairs(option, entries).items()}


def axis(name: str, text: str, sampled: bool) -> Any:
    """`a,b,c` or `low:high:count[:log]` for a grid; `low:high[:log|:int]` for samples."""
    if ":" not in text and not sampled:
        return [value(part) for part in text.split(",")]
    parts = [value(part) for part in text.split(":")]
    kind = parts.pop().lower() if isinstance(parts[-1], str) else "linear"
    kinds: dict[str, Any] = {"linear": np.linspace, "log": np.geomspace}
    if sampled:
        kinds = {"linear": lambda *ends: ends, "log": Log, "int": Integer}
    if kind not in kinds or len(parts) != 3 - sampled or not all(isinstance(part, int | float) for part in parts):
        form = "LOW:HIGH, LOW:HIGH:log or LOW:HIGH:int" if sampled else "A,B,C or LOW:HIGH:COUNT or LOW:HIGH:COUNT:log"
        raise ValueError(f"--axis {name} takes {form}, got {text!r}.")
    if not sampled:
        parts[2] = checks.whole(f"The count of --axis {name}", parts[2], 1, MAX_SETTINGS)
    return kinds[kind](*parts)


def to_json(data: Any) -> str:
    """Strict JSON: NaN and infinities become null."""

    def plain(leaf: Any) -> Any:
        array = np.asarray(leaf)
        return (np.ma.masked_invalid(array) if array.dtype.kind == "f" else array).tolist()

    return json.dumps(jax.tree.map(plain, data), allow_nan=False)


def result_data(result: Result) -> dict[str, Any]:
    assert result.about is not None
    per_run = ("x", "fun", "g", "h", "violation", "feasible", "nfev", "nit", "info")
    about = ("problem", "algorithm", "seed", "batch_size", "compile_time", "run_time")
    return (
        {name: getattr(result, name) for name in per_run}
        | {name: getattr(result.about, name) for name in about}
        | {
            "status": np.array([status.name.lower() for status in Status])[result.status],
            "history": result.history and result.history._asdict(),
            "best": {name: getattr(result.best, name) for name in ("run", *per_run)},
            "summary": result.summary(),
        }
    )
