"""What the commands read and write."""

import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trams
from trams.core.errors import InputError, check_choice, suggestion

if TYPE_CHECKING:
    import pandas as pd

_FORMATS = ("text", "csv", "json")
_UNWRITTEN = (".xlsx", ".xls", ".parquet", ".dta", ".sav", ".rds", ".tsv")


def check_target(target: Path | None, *inputs: Path) -> None:
    """Refuse before the work starts, not after it."""
    if target is None:
        return
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"Cannot write {target}: it is a folder, or its folder does not exist.")
    if target.is_file() and any(own.exists() and target.samefile(own) for own in inputs):
        raise InputError(f"Writing {target} would overwrite the input. Choose another name.")


def format_of(asked: str | None, output: Path | None, usual: str, *inputs: Path) -> str:
    check_target(output, *inputs)
    ending = output.suffix.lower() if output else ""
    if ending in _UNWRITTEN:
        raise InputError(f"Output is text, CSV or JSON, so it cannot be {output}. Use .csv.")
    form = asked or (ending[1:] if ending[1:] in _FORMATS else usual)
    check_choice("format", form, _FORMATS)
    return form


def write(content: bytes, output: Path | None) -> None:
    from trams.data.atomic import write_atomically

    if output:
        write_atomically(output, content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()


def write_table(table: "pd.DataFrame", form: str, output: Path | None) -> None:
    from trams.display.exports import table_as

    write(table_as(form, table), output)


def read_rows(
    given: Mapping[str, Any], wanted: Collection[str | None], **how: Any
) -> "pd.DataFrame":
    """`given` holds the command's arguments."""
    from trams.data.reading.files import read
    from trams.data.reading.request import Request

    own = (given[name] for name in ("table", "encoding", "decimal", "labels"))
    return read(Request(Path(given["file"]), list(filter(None, wanted)), *own, **how))  # type: ignore[arg-type]


def load_model(path: Path, effects: str | None = None) -> Any:
    model = trams.load(path)
    if effects and not hasattr(model, "with_effects"):
        raise InputError("--effects is for a mixed model.")
    return model.with_effects(effects) if effects else model


def read_for(
    model: Any, given: Mapping[str, Any], *further: str | None, keep: Sequence[str] | None = None
) -> "pd.DataFrame":
    """With the columns typed as in training. With `keep` it is to predict, with no response."""
    needed = model._columns
    # Levels such as 1, 2 and 4S are text even in a file without a 4S, and an ID keeps its zeros.
    as_text = [*needed.text, *(name for name in keep or () if name not in needed.variables)]
    wanted = [*needed.variables, *further, *(model._response_variables if keep is None else keep)]
    return read_rows(given, wanted, as_text=as_text, keep_empty_rows=keep is not None)


def with_kept(
    results: "pd.DataFrame", rows: Any, table: "pd.DataFrame", keep: Sequence[str]
) -> "pd.DataFrame":
    """The results, after the number and the kept columns of each one's row."""
    import pandas as pd

    columns = {"row": rows + 1}
    for name in keep:
        if list(table.columns).count(name) != 1:
            raise InputError(f"Found no single column {name!r}. {suggestion(name, table.columns)}")
        columns[name + " (kept)" * (name in results or name == "row")] = table[name].array[rows]
    return pd.concat([pd.DataFrame(columns), results.reset_index(drop=True)], axis=1)
