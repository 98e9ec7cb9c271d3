"""A study's folder: `manifest.json`, and a Parquet file for each cell, audit and set of rivals."""

import contextlib
import hashlib
import json
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import pyarrow as pa

from ..core.version import __version__
from ..engine.result import Result
from . import parquet
from .bias import Audit
from .files import atomic, slug

Cell = tuple[str, ...]  # (problem, algorithm), or (algorithm,) for its audit


def environment() -> dict[str, Any]:
    versions = {
        "jaxopt_swarm": __version__,
        "jax": jax.__version__,
        "numpy": np.__version__,
        "python": platform.python_version(),
    }
    return {"versions": versions, "device": f"{jax.devices()[0].device_kind} ({platform.machine()})"}


class Store:
    """Every file carries the identity of what made it, and counts only while that is the manifest's."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()  # a simulator may change the working folder
        self._manifest = self.folder / "manifest.json"

    def path(self, cell: Cell) -> Path:
        return self.folder / ("cells" if len(cell) == 2 else "audits") / f"{slug(*cell)}.parquet"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases the lock however the process ends."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.folder / ".lock", blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise BlockingIOError(
                f"Another study is running in {self.folder}. Wait for it, or use another folder."
            ) from None
        try:
            if self._manifest.exists():
                self.manifest()  # someone else's file of that name must not be replaced
            for folder in (self.folder, self.folder / "cells", self.folder / "audits"):
                for draft in folder.glob(f".{'?' * 32}.draft"):
                    draft.unlink()
            yield
        finally:
            lock.release()

    def manifest(self) -> dict[str, Any]:
        try:
            manifest = json.loads(self._manifest.read_bytes())
            parquet.check_version(manifest, self._manifest)
            return manifest | {"cells": manifest["cells"]}
        except FileNotFoundError:
            raise ValueError(f"{self.folder} holds no study: it has no manifest.json.") from None
        except json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError:
            raise ValueError(f"{self._manifest} is not a study's manifest. Use another folder.") from None

    def write_manifest(
        self, identities: dict[Cell, Any], failures: dict[Cell, str], rivals: Any, **settings: Any
    ) -> None:
        rivals_file = None
        if rivals is not None:  # named by content, so that an earlier set is never overwritten
            rivals_file = f"rivals-{hashlib.sha256(rivals.to_csv().encode()).hexdigest()[:8]}.parquet"
            parquet.write_table(pa.Table.from_pandas(rivals, preserve_index=False), self.folder / rivals_file, {})
        cells = [
            {
                "cell": cell,
                "file": self.path(cell).relative_to(self.folder).as_posix(),
                "identity": identity,
                "error": failures.get(cell),
            }
            for cell, identity in identities.items()
        ]
        manifest = {
            "format_version": parquet.FORMAT_VERSION,
            **environment(),
            **settings,
            "rivals": rivals_file,
            "cells": cells,
        }
        with atomic(self._manifest) as file:
            file.write(json.dumps(manifest, indent=1).encode())

    def write(self, cell: Cell, identity: Any, outcome: Result | Audit) -> None:
        path, notes = self.path(cell), {"cell": cell, "identity": identity} | environment()
        path.parent.mkdir(exist_ok=True)
        if isinstance(outcome, Audit):
            parquet.write_table(pa.table({"unshifted": outcome.unshifted, "shifted": outcome.shifted}), path, notes)
        else:
            parquet.write(outcome, path, notes)

    def load(self, cell: Cell) -> tuple[Any, Any]:
        """What is stored for a cell and the notes on it, or two Nones."""
        if not self.path(cell).exists():
            return None, None
        if len(cell) == 2:
            return parquet.read(self.path(cell))
        table, notes = parquet.read_table(self.path(cell))
        return Audit(cell[0], **table.to_pydict()), notes

    def read(self) -> dict[str, Any]:
        """The arguments of `Comparison`."""
        manifest, found, missing = self.manifest(), {}, {}
        for entry in manifest["cells"]:
            cell = tuple(entry["cell"])
            outcome, notes = self.load(cell)
            if outcome is not None and notes["identity"] == entry["identity"]:
                found[cell] = outcome
            else:
                missing[cell] = entry["error"] or "not run yet"
        rivals = (
            parquet.read_table(self.folder / Path(manifest["rivals"]).name)[0].to_pandas()
            if manifest["rivals"]
            else None
        )
        recorded = {"scales": manifest.get("scales"), "manifest": manifest}
        return arguments(found, missing, rivals, manifest["unequal_budgets"]) | recorded


def arguments(found: dict[Cell, Any], missing: dict[Cell, str], rivals: Any, unequal_budgets: bool) -> dict[str, Any]:
    return {
        "results": {cell: outcome for cell, outcome in found.items() if len(cell) == 2},
        "audits": {cell[0]: outcome for cell, outcome in found.items() if len(cell) == 1},
        "missing": missing,
        "rivals": rivals,
        "unequal_budgets": unequal_budgets,
    }
