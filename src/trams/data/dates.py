"""The time between two columns of dates, which may be text."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Floats
from trams.core.errors import check_choice, quoted
from trams.data.columns import Column, Labels, Numbers, as_labels, days_of
from trams.data.table import Table

SPANS = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
_FORMATS = {"dmy": "%d %m %Y", "mdy": "%m %d %Y"}
_PLAIN_FORMATS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_CLOCK = re.compile(r"(.+?)(?:[T\s:]\s*(\d\d?:\d\d.*))?")
_DATE = re.compile(
    r"\d{1,4}([-./])\d\d?\1\d{1,4}(?![\d.])"
    r"|\d\d?[-. ]*[a-z]{3,9}[-. ]*\d{4}|[a-z]{3,9}\.? \d\d?,? \d{4}",
    re.IGNORECASE,
)


def looks_like_date(text: Any) -> bool:
    return bool(_DATE.match(str(text)))


def holds_dates(column: Any) -> bool:
    if isinstance(column, Labels):
        return 2 * sum(map(looks_like_date, column.levels[:100])) > len(column.levels[:100])
    return isinstance(column, Numbers) and column.dtype == "M"


def days_between(columns: Mapping[str, Column], table: Table, order: Any = None) -> Floats:
    """From the first of two named columns to the second.

    Day and month may come in either order, if that is the same throughout and only one order fits.
    """
    if order is not None:
        check_choice("order of day and month", order, _FORMATS)
    readings = {
        own: [_days(column, _FORMATS[own]) for column in columns.values()]
        for own in ([order] if order else _FORMATS)
    }
    failures = {own: sum(int(bad.sum()) for _, bad in found) for own, found in readings.items()}
    best, *others = sorted(readings, key=failures.__getitem__)
    for (name, column), (_, bad) in zip(columns.items(), readings[best], strict=True):
        table.refuse(
            bad,
            f"{name!r} holds {quoted(as_labels(column[bad]).without_unused().levels, 3)}, which is "
            "not a date like the others,",
            "Write dates as 2024-03-31, with four digits in the year, or leave the cell empty.",
        )
    for other in (own for own in others if not failures[own]):
        for name, (one, _), (two, _) in zip(columns, readings[best], readings[other], strict=True):
            differs = np.abs(one - two) > 0
            table.refuse(
                differs,
                f"The dates in {name!r} are ambiguous: {_first(columns[name], differs)!r} could "
                "have the day or the month first,",
                f"Say which, as in days({', '.join(columns)}, order='dmy') or order='mdy'.",
            )
    (start, _), (end, _) = readings[best][0], readings[best][-1]
    return end - start


def _first(column: Column, mask: Any) -> Any:
    labels = as_labels(column)
    return labels.levels[labels.codes[mask.argmax()]] if mask.any() else None


def _days(column: Column, numeric_format: str) -> tuple[Floats, Any]:
    """Since 1970, and which rows hold something else."""
    if isinstance(column, Numbers) and column.dtype == "M":
        return column.values, np.zeros(len(column), bool)
    labels = as_labels(column)
    texts = (str(level).strip().removesuffix(".0") for level in labels.levels)
    parts = [
        match.groups("0:00") if (match := _CLOCK.fullmatch(own)) else ("", "") for own in texts
    ]
    words = pd.Series([" ".join(re.findall(r"\d+|[^\W\d]+", date)) for date, _ in parts], dtype=str)
    days = np.full(len(words), np.nan)
    for pattern in (numeric_format, *_PLAIN_FORMATS):
        left = np.isnan(days) & (words.str.len() >= 8).to_numpy()
        days[left] = days_of(pd.to_datetime(words[left], format=pattern, errors="coerce"))
    codes, clocks = pd.factorize(
        pd.Series([f"1970-01-01 {clock}" for _, clock in parts], dtype=str)
    )
    days += days_of(pd.Series(pd.to_datetime(clocks, format="mixed", errors="coerce", utc=True)))[
        codes
    ]
    days = np.append(days, np.nan)[labels.codes]
    return days, np.isnan(days) & (labels.codes >= 0)
