"""Workbooks. People lay them out as they do CSV files, so a sheet is read by the same rules."""

import csv
import datetime
import io
import re
import zipfile
from typing import Any

import pandas as pd

from trams.core.errors import needs_extra
from trams.data import limits
from trams.data.reading.delimited import HEAD, table_in
from trams.data.reading.request import Request
from trams.data.reading.typed import readable
from trams.data.table import SHEET_INDEX


def read_spreadsheet(request: Request) -> pd.DataFrame:
    with needs_extra("io"):
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    path = request.path
    with readable(path, "a workbook"):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            limits.check_limit(f"unpacked bytes in {path}", size, limits.FILE_BYTES)
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                own.name: book.get_sheet_by_name(own.name, load_merged_cells=False)
                for own in book.sheets_metadata
                if own.typ == SheetTypeEnum.WorkSheet
                and (own.visible == SheetVisibleEnum.Visible or own.name == request.table)
            }
        heads = {name: sheet.to_python(nrows=HEAD) for name, sheet in sheets.items()}
        # A codebook lists the names too, but not in one row.
        names = {
            name: max(
                ([str(cell) for cell in row] for row in head), key=request.count_wanted, default=[]
            )
            for name, head in heads.items()
        }
        rows = sheets[request.choose("sheet", names)].to_python(False, preserve_errors=True)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_text, row) for row in rows)
    return table_in(text.getvalue(), request, ",").rename_axis(SHEET_INDEX)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" * (text[-4:-3] == ".")  # so that 1.234 cannot pass for 1,234
    if isinstance(cell, str):
        return re.sub(r"\s*[\r\n]\s*", " ", cell)
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a value
