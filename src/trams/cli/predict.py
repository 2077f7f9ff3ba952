"""`trams predict`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import trams
from trams.cli.options import Decimal, Encoding, TableFile, check_target, to_number
from trams.core.errors import InputError, suggestion

if TYPE_CHECKING:
    from trams.core.distribution import Distribution


def _at(what: str, metavar: str = "Y,...") -> Any:
    return Option(metavar=metavar, help=what)


_Values = list[str] | None


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `trams fit --save`.")],
    file: TableFile,
    quantile: Annotated[_Values, _at("Quantiles.", metavar="P,...")] = None,
    cdf: Annotated[_Values, _at("P(Y <= y) at these values.")] = None,
    sf: Annotated[_Values, _at("P(Y > y), the survival probability.")] = None,
    pdf: Annotated[_Values, _at("The density; for levels and counts, P(Y = y).")] = None,
    hazard: Annotated[_Values, _at("The hazard.")] = None,
    cumhazard: Annotated[_Values, _at("The cumulative hazard.")] = None,
    restricted_mean: Annotated[_Values, _at("The mean of min(Y, y).")] = None,
    mean: Annotated[bool, Option("--mean", help="The mean.")] = False,
    keep: Annotated[
        _Values, Option(metavar="COLUMN", help="Copy a column, such as an ID; repeatable.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write here, not to standard output.")
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
) -> None:
    """Write a CSV line for each row of a table: its median, and whatever else is asked.

    The last column names the values that lie beyond the training data.

    \b
    Examples:
      trams predict cox.trams patients.csv --sf 365,1095 --keep id -o survival.csv
      trams predict bmi.trams pupils.csv --quantile 0.05,0.95 --mean
    """
    from trams.data.files import read_text_table
    from trams.display.csv_output import to_csv
    from trams.storage.atomic import write_atomically

    check_target(output, file, model)
    estimator, keep = trams.load(model), list(dict.fromkeys(keep or ()))
    needed = estimator._columns
    # Levels such as 1, 2 and 4S are text even in a file without a 4S, and an ID keeps its zeros.
    as_text = [*needed.text, *(name for name in keep if name not in needed.variables)]
    table = read_text_table(
        file,
        wanted=[*needed.variables, *keep],
        as_text=as_text,
        encoding=encoding,
        decimal=decimal,
        keep_empty_rows=True,
    )
    columns: list[tuple[str, Any]] = [("row", range(1, len(table) + 1))]
    for name in keep:
        if list(table.columns).count(name) != 1:
            raise InputError(f"Found no single column {name!r}. {suggestion(name, table.columns)}")
        columns.append((name, table[name].array))
    asked = {
        "quantile": quantile,
        "cdf": cdf,
        "sf": sf,
        "pdf": pdf,
        "hazard": hazard,
        "cumhazard": cumhazard,
        "restricted_mean": restricted_mean,
    }
    content = to_csv([*columns, *_predictions(estimator.predict_distribution(table), asked, mean)])
    if output:
        write_atomically(output, content)
    else:
        sys.stdout.buffer.write(content)


def _predictions(
    distribution: "Distribution", asked: dict[str, _Values], mean: bool
) -> Iterator[tuple[str, Any]]:
    import numpy as np

    beyond = np.full(len(distribution), "", dtype=object)
    requests = [("median", "quantile", 0.5)] + [
        (f"{method}({text})", method, _value(text, method, distribution))
        for method, lists in asked.items()
        for text in _items(lists or [], distribution)
    ]
    for name, method, at in requests:
        values = getattr(distribution, method)(at)
        flags = distribution.extrapolated(values if method == "quantile" else at, paired=True)
        beyond[flags] += f"{name} "
        yield name, values
    if mean:
        values = distribution.mean()
        beyond[distribution.extrapolated(values, paired=True)] += "mean "
        yield "mean", values
    yield "extrapolated", [names.strip() for names in beyond]


def _items(lists: list[str], distribution: "Distribution") -> list[str]:
    """Split at commas, unless the whole is a level that has one."""
    levels = distribution.domain.levels
    items = (item for text in lists for item in ([text] if text in levels else text.split(",")))
    return list(dict.fromkeys(item.strip() for item in items))


def _value(text: str, method: str, distribution: "Distribution") -> Any:
    domain = distribution.domain
    if method in ("quantile", "restricted_mean"):
        return to_number(text, f"--{method.replace('_', '-')}")
    levels = {str(level): level for level in domain.levels}
    if text in levels or domain.level_values is None:
        return levels.get(text, text)
    return to_number(text, f"--{method}")
