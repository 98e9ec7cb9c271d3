"""A `Result` as a Parquet file: a row for each run, and everything else as JSON in its metadata."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..core.model import Signature
from ..core.variables import Names
from ..engine.result import About, History, Result
from .files import atomic
from .sweep_result import SweepResult

FORMAT_VERSION = 1
_KEY = b"jaxopt_swarm"
_FIELDS = ("fun", "feasible", "violation", "nfev", "nit", "status", "x", "g", "h")


def _encode(value: Any) -> Any:
    """An array as JSON data. NumPy reads complex numbers and dates back from text; other objects stay text."""
    array = np.asarray(value)
    if array.dtype.kind not in "biufcMU":
        array = array.astype(object)
    items = (array.astype(str) if array.dtype.kind in "cM" else array).ravel().tolist()
    if array.dtype.type in (np.object_, np.longdouble):  # `tolist` leaves these as they are
        items = [item if isinstance(item, int | float | str | None) else str(item) for item in items]
    return {"array": items, "dtype": array.dtype.str, "shape": array.shape}


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_with_text_keys, value))
    return {str(key): _with_text_keys(item) for key, item in value.items()} if isinstance(value, dict) else value


def _decode(entry: dict[str, Any]) -> Any:
    if set(entry) == {"array", "dtype", "shape"} and isinstance(entry["dtype"], str):
        return np.array(entry["array"], entry["dtype"]).reshape(entry["shape"])
    return entry


def write_table(table: pa.Table, path: Path, notes: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION} | notes, default=_encode)
    with atomic(path) as file:
        pq.write_table(table.replace_schema_metadata({_KEY: text}), file, write_page_checksum=True)


def check_version(notes: dict[str, Any], path: Path) -> None:
    if notes["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {notes['format_version']}. Upgrade jaxopt_swarm to read it.")


def read_table(path: Path) -> tuple[pa.Table, dict[str, Any]]:
    with path.open("rb") as file:
        try:
            table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
            notes = json.loads((table.schema.metadata or {})[_KEY], object_hook=_decode)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise ValueError(f"{path} is damaged, or was not written by jaxopt_swarm ({error}).") from None
    check_version(notes, path)
    return table, notes


def _column(array: np.ndarray) -> pa.Array:
    if array.ndim == 1:
        return pa.array(array)
    return pa.LargeListArray.from_arrays(np.arange(len(array) + 1) * math.prod(array.shape[1:]), array.ravel())


def write(result: Result, path: Path, notes: dict[str, Any]) -> None:
    rows, about = result.rows(), result.about
    arrays = {"run": np.arange(len(rows.fun))} | {name: getattr(rows, name) for name in _FIELDS}
    arrays |= {f"info.{name}": value for name, value in rows.info.items()}
    if rows.history is not None:
        arrays |= {f"history.{name}": value for name, value in rows.history._asdict().items() if value is not None}
    details = _with_text_keys(result.best.details()) if about and len(rows.fun) else {}
    notes = notes | {
        "signature": result.signature,
        "about": about and about.__getstate__() | {"details": details},
        "shapes": {name: array.shape[1:] for name, array in arrays.items()},
    }
    if about:  # beside the fields that every reader of this format version knows
        notes["first_size"] = notes["about"].pop("first_size", None)
    if isinstance(result, SweepResult):
        notes["sweep"] = {"shape": result.fun.shape[:-1], "axes": result.axes, "target": result.target}
        notes["scale"] = result.scale
    write_table(pa.table({name: _column(array) for name, array in arrays.items()}), path, notes)


def read(path: Path) -> tuple[Result, dict[str, Any]]:
    table, notes = read_table(path)
    if "shapes" not in notes:
        raise ValueError(f"{path} belongs to a study but holds no runs. Load a file from its cells folder.")
    arrays = {}
    for name, shape in notes["shapes"].items():
        column = table[name].combine_chunks()
        flat = (column.flatten() if shape else column).to_numpy(zero_copy_only=False, writable=True)
        arrays[name] = flat.reshape(len(table), *shape)

    def group(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    *names, maximize = notes["signature"]
    x, g, h = (Names.of(dict(shapes)) if shapes else Names(size) for size, shapes in names)
    rows = Result(
        **{name: arrays[name] for name in _FIELDS},
        history=History(**group("history.")) if group("history.") else None,
        info=group("info."),
        signature=Signature(x, g, h, maximize),
        about=notes["about"] and About(**notes["about"], first_size=notes.get("first_size")),
    )
    if rows.about and len(table):
        stored, rows.about.details = rows.about.details, {}
        rows.about.known(rows.x[rows.ranked()[0]]).update(stored)
    if "sweep" in notes:
        return SweepResult.of(rows, **notes["sweep"], scale=notes.get("scale", 1.0)), notes
    return rows.named(), notes


def save(result: Result, path: str | Path, overwrite: bool = False) -> None:
    path, inspector = Path(path), result.about.inspector if result.about else None
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or pass overwrite=True.")
    if inspector and not inspector.box and inspector.model.constraints and result.fun.size and not inspector.too_large:
        result.best.active  # noqa: B018  # found now and kept in `about`, since a loaded result has no problem
    path.parent.mkdir(parents=True, exist_ok=True)
    write(result, path, {})


def load(path: str | Path) -> Result:
    return read(Path(path))[0]
