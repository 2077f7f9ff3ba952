"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from trams.core.errors import InputError

TableFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="A table with a header, as CSV or TSV.")
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The file's, if it is not UTF-8, UTF-16 or Windows-1252."),
]
Decimal = Annotated[
    str | None,
    typer.Option(metavar="MARK", help="'.' or ',', where a number such as 1,234 is ambiguous."),
]


def check_target(target: Path | None, *inputs: Path) -> None:
    """Refuse before the work starts, not after it."""
    if target is None:
        return
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"Cannot write {target}: it is a folder, or its folder does not exist.")
    if target.is_file() and any(target.samefile(source) for source in inputs):
        raise InputError(f"Writing {target} would overwrite the input. Choose another name.")


def to_number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} takes numbers such as 0.5, not {text!r}.") from None
