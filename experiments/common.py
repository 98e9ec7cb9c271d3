"""What the experiments share: their arguments, the published tables, and their output."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jaxopt_swarm.engine.display import table

HERE = Path(__file__).parent


def parser(name: str, description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(f"python -m experiments.{name}", description=description)
    arguments.add_argument("--out", type=Path, default=Path("results") / name, help="the folder for the output")
    return arguments


def published(name: str) -> pd.DataFrame:
    return pd.read_csv(HERE / "published" / f"{name}.csv")


class Page:
    """Markdown tables, printed as they come and kept in `tables.md`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.text = folder, ""

    def add(self, title: str, header: Sequence[str], rows: Iterable[Sequence[Any]], show: bool = True) -> None:
        section = f"## {title}\n\n{table(header, rows)}\n\n"
        self.text += section
        (self.folder / "tables.md").write_text(self.text, encoding="utf-8")
        print(section if show else "", end="", flush=True)
