"""Tables as CSV in which users' text stays text, also in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def to_csv(columns: Sequence[tuple[str, Any]]) -> bytes:
    """Numbers have every digit that is needed to read them back. A missing value is empty."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(_inert(name) for name, _ in columns)
    writer.writerows(zip(*(_cells(pd.Series(values)) for _, values in columns), strict=True))
    return buffer.getvalue().encode()


def _cells(column: "pd.Series[Any]") -> list[Any]:
    cells = column.astype(object).where(column.notna(), None).tolist()
    return cells if column.dtype.kind in "biuf" else [_inert(cell) for cell in cells]


def _inert(cell: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads it."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
