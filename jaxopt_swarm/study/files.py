"""Reading people's text files, writing files that are whole or absent, and naming them."""

import contextlib
import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

MAX_TEXT_BYTES = 200_000_000


def read_text(path: Path) -> str:
    """In UTF-8, UTF-16 or Windows' western code page, with any line ends."""
    from charset_normalizer import from_bytes

    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is larger than {MAX_TEXT_BYTES // 10**6} MB, the limit for a text file.")
    encodings = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
    text = from_bytes(path.read_bytes(), cp_isolation=encodings, threshold=1.0).best()
    if text is None:
        raise ValueError(f"{path} is not a text file. Save it as UTF-8.")
    return re.sub(r"\r\n?", "\n", str(text))


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once all of it is on the disk."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def slug(*labels: str) -> str:
    """A file name that is safe on every system, and differs for different labels."""
    readable = "-".join(re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_")[:40] or "x" for label in labels)
    return f"{readable}-{hashlib.sha256(repr(labels).encode()).hexdigest()[:8]}"
