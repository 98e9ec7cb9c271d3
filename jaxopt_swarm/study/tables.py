"""One table as text cells, as booktabs LaTeX and as CSV. Names stay text in each."""

import dataclasses
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from pylatexenc.latexencode import unicode_to_latex

_COUNTS = ("evaluations", "expected evaluations")
_OBJECTIVES = ("best", "mean", "median", "worst")


def _text(column: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return "n/a"
    if column in _COUNTS:
        return f"{value:,.0f}"
    return f"{value:.9g}" if column in _OBJECTIVES and 1e-3 <= abs(value) < 1e9 else f"{value:.3g}"


def latex(text: str) -> str:
    """Characters that LaTeX has no form for become their code points."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    # The braces keep a leading [ or * from being read as part of the line break before it.
    return (
        "{" + unicode_to_latex(text, unknown_char_policy=lambda c: f"U+{ord(c):04X}", unknown_char_warning=False) + "}"
    )


def _spreadsheet(value: Any) -> Any:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    caption: str
    data: pd.DataFrame

    @property
    def header(self) -> list[str]:
        return list(map(str, self.data.columns))

    @property
    def rows(self) -> list[list[str]]:
        return [list(map(_text, self.header, row, strict=True)) for row in self.data.astype(object).to_numpy()]

    def to_latex(self) -> str:
        """Needs the packages booktabs and longtable."""
        header, *rows = (" & ".join(map(latex, row)) + r" \\" for row in [self.header, *self.rows])
        start = (rf"\begin{{longtable}}{{l{'r' * (len(self.header) - 1)}}}", rf"\caption{latex(self.caption)} \\")
        return "\n".join(
            [*start, r"\toprule", header, r"\midrule\endhead", *rows, r"\bottomrule", r"\end{longtable}", ""]
        )

    def to_csv(self) -> bytes:
        return self.data.map(_spreadsheet).rename(columns=_spreadsheet).to_csv(index=False).encode("utf-8-sig")
