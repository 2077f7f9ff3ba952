"""Delimited text files, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from trams.core.errors import InputError
from trams.data.reading.cells import MISSING, possible_marks, tidy, values_of
from trams.data.reading.request import Request
from trams.data.table import LINE_INDEX

_ENCODINGS = ["utf-8", "cp1252", "latin-1"]  # without a byte-order mark, the first that fits
_SEPARATORS = "\t;,|"
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)
HEAD = 200  # records that are searched for the header


@dataclass(frozen=True)
class _Layout:
    separator: str
    header: list[str]
    header_line: int
    head: list[list[str]]  # the first records below the header


def read_delimited(request: Request) -> pd.DataFrame:
    return table_in(_text_of(request.path, request.encoding), request, _SEPARATORS)


def table_in(text: str, request: Request, separators: str) -> pd.DataFrame:
    """Indexed by line number."""
    try:
        layout = _find_layout(text, request, separators)
        cells = _read_cells(text, layout, request)
    except (csv.Error, pd.errors.ParserError) as error:
        raise InputError(
            f"Cannot read {request.path} as a table: {error}. Is a quote unclosed?"
        ) from None
    _refuse_totals(cells, request.path)
    return _interpreted(cells, layout, request)


def _text_of(path: Path, encoding: str | None) -> str:
    content = path.read_bytes()
    if len(content) < 4:  # no more than a byte-order mark
        return ""
    try:
        text = (
            content.decode(encoding).removeprefix("\ufeff")
            if encoding
            else UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup or ""
        )
    except (UnicodeError, LookupError) as error:
        raise InputError(f"Cannot read {path} with the encoding {encoding!r}: {error}.") from None
    if len(re.findall(r"[\x01-\x08]", text[:4096])) > 3:
        raise InputError(
            f"{path} is not text. If it is a spreadsheet or the like, give it its usual ending."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it ends."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for record in reader:
        yield reader.line_num, record


def _find_layout(text: str, request: Request, separators: str) -> _Layout:
    """The header is the record with the most wanted names; failing that, the first full one."""
    path = request.path
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    lines = text[: 2**22].split("\n", 2 * HEAD)
    start = "\n".join(lines[:-1] if len(lines) > 2 * HEAD else lines)
    candidates = []
    for separator in separators:
        head = [
            (line, [tidy(cell) for cell in record])
            for line, record in islice(_records(start, separator), HEAD)
        ]
        head = [(line, record) for line, record in head if any(record)]
        usual = Counter(len(record) for _, record in head).most_common(1)
        for position, (_, record) in enumerate(head):
            found = request.count_wanted(record)
            is_full = 1 < usual[0][0] < 2 * sum(map(bool, record))
            candidates.append(((found, is_full, len(record) > 1), separator, head, position))
    if not candidates:
        raise InputError(f"{path} is empty.")
    _, separator, head, position = max(candidates, key=lambda candidate: candidate[0])
    line, header = head[position]
    above = [record for _, record in head[:position] if len(record) == len(header) > 2]
    if sum(_count_numbers(record) > 1 for record in above) > 2:
        raise InputError(
            f"The wanted columns are named on line {line} of {path}, below other rows of data. "
            "Give the file one table with one header."
        )
    if len(header) == 1 and len(header[0].split()) > 1 and not request.count_wanted(header):
        raise InputError(
            f"{path} has one column. Separate its cells by commas, semicolons or tabs."
        )
    header = request.as_wanted(header)
    return _Layout(separator, header, line, [record for _, record in head[position + 1 :]])


def _read_cells(text: str, layout: _Layout, request: Request) -> pd.DataFrame:
    """Columns by position: floats where pandas may be trusted with them, and else text."""
    *_, body = (text + "\n").split("\n", layout.header_line)
    body, width = body.rstrip("\n "), len(layout.header)
    path, as_text = request.path, {*request.as_text, *request.as_codes}
    kinds = {
        position: object
        for position, name in enumerate(layout.header)
        if name in as_text or not _has_decimal_points(layout.head, position)
    }

    def parsed(width: int) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(body.encode()),
            sep=layout.separator,
            names=range(width),
            dtype=kinds,
            keep_default_na=False,
            na_values={position: MISSING for position in range(width) if position not in kinds},
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )

    first = layout.header_line + 1
    if '"' not in body and _all_lines_are_full(body, layout.separator, width):
        cells = parsed(width)
        return cells.set_axis(pd.RangeIndex(first, first + len(cells), name=LINE_INDEX))
    lines, kept, widest, last = [], [], width, 0
    for line, record in _records(body, layout.separator):
        is_empty = not any(map(str.strip, record))
        if not is_empty and (len(record) < width or any(map(str.strip, record[width:]))):
            raise InputError(
                f"Line {first + line - 1} of {path} has {len(record)} cell"
                f"{'s' * (len(record) > 1)}, but the header on line {first - 1} has {width}: "
                f"{layout.separator.join(record)[:60]!r}. Correct or remove that line; a cell "
                f"that holds {layout.separator!r} needs quotes."
                + " From R's write.table, use row.names=FALSE."
                * (line == 1 and len(record) == width + 1)
            )
        if line > last + 1 and _swallows_rows(record, layout.separator):
            raise InputError(
                f"A quote on line {first + last} of {path} runs on to line {first + line - 1}, "
                "over what look like rows of data. Remove it, or double it inside quotes."
            )
        last = line
        lines.append(first + line - 1)
        kept.append(not is_empty or (request.keep_empty_rows and max(len(record), 1) >= width))
        widest = max(widest, len(record))
    if not any(kept):
        raise InputError(f"{path} has no rows below its header on line {first - 1}.")
    return parsed(widest).set_axis(pd.Index(lines, name=LINE_INDEX)).loc[kept]


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(possible_marks([cell.strip()])) for cell in cells)


def _swallows_rows(record: list[str], separator: str) -> bool:
    """Whether the lines of one record would each make a row, had a stray quote not joined them."""
    rows = [line.split(separator) for line in separator.join(record).split("\n") if line]
    return len(rows) > 1 and all(len(row) == len(record) and _count_numbers(row) for row in rows)


def _refuse_totals(cells: pd.DataFrame, path: Any) -> None:
    for _, column in cells.items():
        last = str(column.iloc[-1]).strip()
        if _TOTAL.fullmatch(last) and len(column) > 5 and (column == column.iloc[-1]).sum() == 1:
            raise InputError(
                f"Line {cells.index[-1]} of {path} looks like a {last!r} row. Remove it."
            )


def _has_decimal_points(head: list[list[str]], position: int) -> bool:
    cells = [record[position] for record in head if position < len(record)]
    return possible_marks([cell for cell in cells if cell not in MISSING]) == {"."}


def _all_lines_are_full(body: str, separator: str, width: int) -> bool:
    """So that a regular file is spared the slow pass, record by record."""
    blank = separator + " "
    return all(
        line.count(separator) == width - 1 and line.strip(blank) for line in body.split("\n")
    )


def _interpreted(cells: pd.DataFrame, layout: _Layout, request: Request) -> pd.DataFrame:
    named = {position: name for position, name in enumerate(layout.header) if name}
    columns: dict[int, Any] = {position: cells[position] for position in named}
    texts = {
        position: _distinct(column)
        for position, column in columns.items()
        if column.dtype.kind not in "iuf"
    }
    marks = {position: possible_marks(distinct) for position, (_, distinct) in texts.items()}
    shown = {min(found) for found in marks.values() if len(found) == 1}
    shown |= {"."} if len(texts) < len(columns) else set()
    file_mark = request.decimal or (shown.pop() if len(shown) == 1 else None)
    for position, (codes, distinct) in texts.items():
        # Between commas a point is a decimal point, unless the file shows otherwise.
        plain = layout.separator == "," and not any("," in cell for cell in distinct)
        values = values_of(distinct, marks[position], file_mark or ("." if plain else None))
        name = named[position]
        would_merge = name in request.as_codes and len(pd.Series(values).unique()) < len(distinct)
        if values is None or name in request.as_text or would_merge:
            values = np.array(distinct, dtype=object)
        elif (
            values.dtype.kind == "f" and ((values == np.rint(values)) & (abs(values) < 2**53)).all()
        ):
            values = pd.array(values.astype(np.int64), dtype="Int64")
        columns[position] = pd.api.extensions.take(values, codes, allow_fill=True)
    return pd.DataFrame(columns, cells.index).set_axis(list(named.values()), axis=1)


def _distinct(column: "pd.Series[Any]") -> tuple[Any, list[str]]:
    """Each row's code, -1 if it is missing, and the tidied cells that the codes stand for."""
    codes, raw = pd.factorize(column)
    tidied = pd.Series([tidy(str(cell)) for cell in raw.tolist()], dtype=object)
    merged, distinct = pd.factorize(tidied.mask(tidied.isin(MISSING)))
    return np.append(merged, -1)[codes], distinct.tolist()
