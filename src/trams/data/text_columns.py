"""Telling a column of categories from one that is text only because of how it was typed."""

import re
import unicodedata
from collections import Counter

import numpy as np

from trams.core.arrays import Floats
from trams.core.errors import InputError, quoted, suggestion
from trams.data.columns import Column, Labels, Numbers, holds_text
from trams.data.dates import holds_dates, looks_like_date
from trams.data.table import Table

_NUMBER = re.compile(r"\s*[-+−]?(\d[\d,.' \u00a0\u202f]*|[.,]\d+)([eE][-+]?\d+)?\s*")
_WITH_UNIT = re.compile(r"[$€£]\s*\d[\d,.]*|-?\d[\d,.]*\s*([^\d\s,.]\S*)")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")
_FEW_CODES = 20
_FEW_DOSES = 10


def numbers_of(column: Column, name: str, table: Table) -> Floats:
    """The values of a column that must be numeric."""
    if holds_dates(column):
        raise _dates_error(name)
    if isinstance(column, Numbers):
        return column.values
    used = column.without_unused()
    if not holds_text(used):
        return np.array([*used.levels, np.nan], dtype=float)[used.codes]
    _refuse_numbers_as_text(column, name, table)
    labelled = " For a file's codes in place of their labels, use --no-labels."
    raise InputError(
        f"{name!r} must hold numbers, but holds text such as {quoted(used.levels[:3])}."
        + labelled * (column.declared and table.is_from_file)
    )


def _dates_error(name: str) -> InputError:
    return InputError(
        f"Column {name!r} holds dates. Use the time between two of them, as in "
        f"Surv(days(start, end), event) or years('2020-01-01', {name})."
    )


def check_categories(column: Labels, name: str, table: Table) -> None:
    if column.declared:
        return
    _refuse_numbers_as_text(column, name, table)
    used = column.without_unused()
    broken = [level for level in used.levels if _SPREADSHEET_ERROR.fullmatch(str(level))]
    table.refuse(
        used.recoded(broken).codes >= 0,
        f"Column {name!r} holds the spreadsheet error {quoted(broken)}",
        "Correct these cells or make them missing.",
    )
    if len(used.levels) > _FEW_DOSES and holds_dates(used):
        raise _dates_error(name)
    matches = (_WITH_UNIT.fullmatch(str(level)) for level in used.levels)
    if max(Counter(match[1] for match in matches if match).values(), default=0) > _FEW_DOSES:
        raise InputError(
            f"Column {name!r} holds numbers with a unit, such as {quoted(used.levels[:3])}. "
            f"Remove the unit. {_remedy(name)}"
        )
    check_spellings(used, name, table)


def check_compared(
    column: Labels, wanted: list[str], name: str, table: Table, training: bool
) -> None:
    """A comparison must not miss rows that are only spelt differently."""
    if training and not set(wanted) & set(column.levels):
        raise InputError(
            f"{name!r} is never {quoted(wanted)}. {suggestion(wanted[0], column.levels)}"
        )
    # Short codes, such as the genotypes Aa and AA, may well differ in case alone.
    plain = {_plain(value) for value in wanted if table.is_from_file or len(value) > 2}
    missed = [level for level in column.levels if level not in wanted and _plain(level) in plain]
    if missed and not column.declared:
        table.refuse(
            column.recoded(missed).codes >= 0,
            f"{name!r} is compared with {quoted(wanted)}, but also holds {quoted(missed)}",
            f"Spell them alike, or list every spelling, as in {name} in {[*wanted, *missed]}.",
        )


def _plain(level: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(level)).casefold().split()).rstrip(".")


def _remedy(name: str) -> str:
    return f"If they are categories, write C({name}) in the formula."


def _is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and not looks_like_date(text)


def _refuse_numbers_as_text(column: Labels, name: str, table: Table) -> None:
    """The levels are those of the whole column, so a stray one may be in a row that is left out."""
    numeric = np.array([_is_number(str(level)) for level in column.levels], bool)
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(numeric))
    if 2 * counts[numeric].sum() <= counts.sum() and 2 * numeric.sum() <= len(numeric):
        return
    if not numeric.all():
        stray = quoted(column.levels[index] for index in np.flatnonzero(~numeric))
        rows = np.append(~numeric, False)[column.codes]
        raise InputError(
            f"Column {name!r} is mostly numbers, but holds {stray} in "
            f"{table.rows(rows) if rows.any() else 'an incomplete row'}. "
            f"Correct these cells or make them missing. {_remedy(name)}"
        )
    marked = [level for level in column.levels if not str(level).isdigit()]
    if marked or len(numeric) > _FEW_CODES:
        advice = "Convert them, as with pandas.to_numeric."
        if table.is_from_file:
            advice = "Give their decimal mark with --decimal, and write them all in one notation."
        raise InputError(
            f"Column {name!r} holds numbers as text, such as "
            f"{quoted((marked or column.levels)[:3])}. {advice} {_remedy(name)}"
        )


def check_spellings(column: Labels, name: str, table: Table) -> None:
    if column.declared or not table.is_from_file:
        return
    spellings: dict[str, list[int]] = {}
    for code, level in enumerate(column.levels):
        spellings.setdefault(_plain(level), []).append(code)
    for codes in (codes for codes in spellings.values() if len(codes) > 1):
        table.refuse(
            min((column.codes == code for code in codes), key=np.sum),
            f"Column {name!r} has {quoted(column.levels[code] for code in codes)}, which look "
            "like one level; the rarest is",
            f"Spell them alike or, if they do differ, write C({name}) in the formula.",
        )
