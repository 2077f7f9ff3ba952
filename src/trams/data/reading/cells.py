"""What the cells of a text file mean: numbers in either notation, truth values or text."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

# Not "None", which is as often a treatment or a symptom grade.
MISSING = ("", ".", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
_TRUTH = {"true": True, "false": False}
_GROUPING = {".": ",' ", ",": ".' "}
_NOTATIONS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[-+]?\d+)?|[-+]?inf(?:inity)?",
        re.IGNORECASE,
    )
    for mark, group in _GROUPING.items()
}


def tidy(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).strip()


def _digits(cell: str) -> str:
    """With plain digits, spaces and signs in place of typographic ones."""
    if cell.isascii():
        return cell
    # Not NFKC on the whole cell, which would turn 10³ into 103.
    return re.sub(r"\s", " ", cell).translate({ord("−"): "-", ord("’"): "'"})


def possible_marks(cells: Sequence[str]) -> set[str]:
    """The decimal marks under which every cell is a number."""
    return {
        mark
        for mark, notation in _NOTATIONS.items()
        if all(notation.fullmatch(_digits(cell)) for cell in cells)
    }


def values_of(cells: Sequence[str], marks: set[str], preferred: str | None) -> Any:
    """Numbers or truth values if the cells are that, and else None.

    A cell such as 1,234 is a number under both marks. Without a `preferred` one it stays text,
    so that only a formula that uses it is refused.
    """
    if cells and all(cell.lower() in _TRUTH for cell in cells):
        return pd.array([_TRUTH[cell.lower()] for cell in cells], dtype="boolean")
    if len(marks) == 2 and any("." in cell or "," in cell for cell in cells):
        marks = {preferred} if preferred else set()
    if not marks:
        return None
    mark = min(marks)
    plain = str.maketrans(mark, ".", _GROUPING[mark])
    return np.array([float(_digits(cell).translate(plain)) for cell in cells])
