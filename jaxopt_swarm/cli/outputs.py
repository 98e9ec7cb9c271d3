"""What a command writes besides its text. A destination is checked before the work, and no file is replaced."""

import contextlib
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..engine.result import Result
from ..study.sweep_result import SweepResult


def picture(path: Path | None) -> Path | None:
    """With the suffix that matplotlib would add."""
    if path is None:
        return None
    from matplotlib.backend_bases import FigureCanvasBase

    path = path if path.suffix.strip(".") else path.with_suffix(".png")
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"A picture cannot be written as {path.suffix}. Use .png or .pdf.")
    return path


def reserve(*paths: Path | None) -> list[Path | None]:
    """The paths made absolute, since a simulator may change the working folder."""
    wanted = [path for path in paths if path is not None]
    if len({path.resolve() for path in wanted}) < len(wanted):
        raise ValueError(f"{wanted[0]} is named twice. Give each file its own name.")
    for path in wanted:
        if path.exists():
            raise FileExistsError(f"{path} exists. Choose another name.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
        except OSError as error:
            raise OSError(f"{path.parent} is not a folder that can be written to ({error.strerror}).") from None
    return [path and path.absolute() for path in paths]


def _unused(path: Path) -> Path:
    """The name may have been taken while the search ran."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    free = next(name for name in itertools.chain([path], numbered) if not name.exists())
    if free != path:
        print(f"{path} exists, so {free} is used.", file=sys.stderr)
    return free


@contextlib.contextmanager
def solving(save: Path | None) -> Iterator[None]:
    """Keep what the user's code prints out of the output. After a failure, keep and show the results so far."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except BaseException as error:
        if partial := getattr(error, "swarm_result", None):
            print(f"Stopped early. The results so far:\n\n{partial}\n", file=sys.stderr)
            if save and len(partial.fun):  # under another name, so that nobody takes it for the whole
                partial.save(path := _unused(save.with_stem(f"{save.stem}.partial")))
                print(f"They are saved in {path}.", file=sys.stderr)
        raise


@contextlib.contextmanager
def saving(result: Result, save: Path | None, heatmap: Path | None = None) -> Iterator[None]:
    """Write the files afterwards, even if printing fails, as it does into a closed pipe."""
    try:
        yield
    finally:
        if save:
            result.save(_unused(save))
        if heatmap and isinstance(result, SweepResult):
            result.heatmap().figure.savefig(_unused(heatmap))
