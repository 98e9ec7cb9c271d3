"""Study files: TOML in, the arguments of `Study` out, every mistake with its place."""

import contextlib
import functools
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..core import checks
from .files import read_text
from .loading import configured, load_algorithm, load_problem, load_ranking
from .runner import require_distinct, settings_for


def _entry(value: Any) -> tuple[str, dict[str, Any]]:
    """A name and its settings, from "name" or {name = "name", ...}."""
    if isinstance(value, str):
        return value.strip(), {}
    if not isinstance(value, dict):
        raise TypeError(f"Expected a name in quotes or a table with a name, got {value!r}.")
    names = [key for key in value if key.lower() == "name"]
    if len(names) != 1 or not isinstance(value[names[0]], str):
        raise ValueError(f'The table needs one name = "...", but has the keys {list(value)}.')
    return value[names[0]].strip(), {key: item for key, item in value.items() if key not in names}


def _table(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise TypeError(f"{name} must be a table, got {value!r}.")
    return value


_RUN_OPTIONS: dict[str, Callable[[str, Any], Any]] = {
    "runs": checks.whole,
    "seed": functools.partial(checks.whole, low=0, high=2**63 - 1),
    "max_evals": checks.whole,
    "max_iters": checks.whole,
    "target": checks.real,
    "history": functools.partial(checks.whole, low=0),
    "batch_size": checks.whole,
    "dtype": lambda _, value: checks.float_type(str(value)).name,
    "constraints": lambda _, value: load_ranking(*_entry(value)),
}
_TOP_LEVEL = _RUN_OPTIONS | {"audit": checks.flag, "unequal_budgets": checks.flag}
_PER_PROBLEM = {key: check for key, check in _RUN_OPTIONS.items() if key != "seed"} | {"settings": _table}
_LISTS = ("problems", "algorithms", "rivals")


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path, self.text = path, read_text(path)

    @contextlib.contextmanager
    def at(self, place: str, *words: str) -> Iterator[None]:
        """Put the file, the line and `place` before an error. The line is where `words` first follow in turn."""
        try:
            yield
        except (ValueError, TypeError) as error:
            code, position = (re.sub(r"(?m)^\s*#.*", lambda comment: re.sub(r".", " ", comment[0]), self.text), 0)
            for word in words:
                match = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)", re.IGNORECASE).search(code, position)
                position = match.end() if match else position
            raise ValueError(f"{self.path}, line {code.count(chr(10), 0, position) + 1}, {place}: {error}") from None

    def entries(self, kind: str, listed: list[Any], load: Callable[..., Any]) -> dict[str, Any]:
        made, trail = [], [kind]
        for number, value in enumerate(listed, 1):
            place = f"{kind} entry {number}"
            with self.at(place, *trail):
                name, settings = _entry(value)
            trail = [*trail, name]
            label = next((str(settings.pop(key)) for key in list(settings) if key.lower() == "label"), None)
            try:
                made.append(load(name, settings, label))
            except (ValueError, TypeError) as error:
                blamed = [
                    key for key in settings if re.search(rf"(?i)\b{re.escape(key)}\b", str(error).split("Did you")[0])
                ]
                with self.at(place, *trail, *blamed[:1]):
                    raise
        with self.at(kind, kind):
            require_distinct(kind[:-1], [label for label, _ in made])
            if not made:
                raise ValueError(f'List at least one, as in {kind} = ["..."].')
        return dict(made)


def read_study(path: Path, changes: dict[str, Any]) -> dict[str, Any]:
    reader = _Reader(path)
    try:
        document = tomllib.loads(reader.text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    study: dict[str, Any] = {}
    for written, value in document.items():
        with reader.at(written, written):
            key = checks.lookup("key", written, [*_LISTS, *_TOP_LEVEL])
            if key in study:
                raise ValueError(f"{key} is given twice.")
            study[key] = (
                _TOP_LEVEL[key](key, value) if key in _TOP_LEVEL else value if isinstance(value, list) else [value]
            )
    study |= changes
    overrides = {}

    def algorithm(name: str, settings: dict[str, Any], label: str | None) -> tuple[str, Any]:
        made = load_algorithm(name, settings, path.parent)
        return label or (name.rpartition(":")[2] if ":" in name else type(made).__name__), made

    def problem(name: str, options: dict[str, Any], label: str | None) -> tuple[str, Any]:
        own = {
            key.lower(): _PER_PROBLEM[key.lower()](key, value)
            for key, value in options.items()
            if key.lower() in _PER_PROBLEM
        }
        made = load_problem(name, {key: value for key, value in options.items() if key.lower() not in own}, path.parent)
        for called, each in study["algorithms"].items():
            configured(each, settings_for(called, list(study["algorithms"]), own.get("settings", {})))
        overrides[label or made.name] = own
        return label or made.name, made

    study["algorithms"] = reader.entries("algorithms", study.get("algorithms", []), algorithm)
    study["problems"] = reader.entries("problems", study.get("problems", []), problem)
    with reader.at("rivals", "rivals"):
        files = [path.parent / str(name).replace("\\", "/") for name in study.get("rivals", [])]
        if absent := [file for file in files if not file.is_file()]:
            raise ValueError(f"The file {absent[0]} does not exist.")
    return study | {"rivals": files, "overrides": overrides}
