"""A table from a file of any format, which the name's ending gives."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from trams.core.errors import InputError, check_choice
from trams.data import limits
from trams.data.reading import typed
from trams.data.reading.delimited import read_delimited
from trams.data.reading.request import Request
from trams.data.reading.spreadsheets import read_spreadsheet

_READERS: dict[str, Callable[[Request], pd.DataFrame]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_spreadsheet),
    **dict.fromkeys((".parquet", ".pq"), typed.read_parquet),
    **dict.fromkeys(typed.STATISTICAL, typed.read_statistical),
    **dict.fromkeys((".rds", ".rda", ".rdata"), typed.read_r),
}
_UNREAD = (".arff", ".json", ".xml")  # which could pass for text with a header


def read_table(
    path: str | os.PathLike[str],
    *,
    table: str | None = None,
    needs: Collection[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    labels: bool = True,
) -> pd.DataFrame:
    """Read CSV or TSV, Parquet, Excel, Stata, SPSS, SAS or R data into a data frame.

    The index holds each row's line or record in the file, so that later messages can name it.

    Parameters
    ----------
    table
        The sheet of a workbook, or the data frame of an R workspace, if there are several.
    needs
        Names of columns that the table has. They find the header below a title, and the sheet.
    encoding
        That of a text file that is not UTF-8, UTF-16 or Windows-1252.
    decimal
        "." or ",", where a number such as 1,234 is ambiguous.
    labels
        Whether the value labels of Stata, SPSS and R's haven replace their codes.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"read_table takes a file's path, not a {type(path).__name__}.")
    wanted = [needs] if isinstance(needs, str) else needs
    return read(Request(Path(path), wanted, table, encoding, decimal, labels))


def read(request: Request) -> pd.DataFrame:
    path = request.path
    if request.decimal is not None:
        check_choice("decimal mark", request.decimal, (".", ","))
    limits.check_limit(f"bytes in {path}", path.stat().st_size, limits.FILE_BYTES)
    if path.suffix.lower() in _UNREAD:
        raise InputError(f"Cannot read {path.suffix} files. Save the table as CSV or Parquet.")
    reader = typed.read_parquet if path.is_dir() else _READERS.get(path.suffix.lower())
    if request.table is not None and reader not in (read_spreadsheet, typed.read_r):
        raise InputError(f"{path} holds one table, so there is no {request.table!r} to choose.")
    return (reader or read_delimited)(request)
