"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trams.core.errors import InputError

Text = str | None
TableFile = Annotated[
    Path, Argument(metavar="FILE", help="A table: CSV, TSV, Parquet, Excel, Stata, SPSS, SAS or R.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file from `trams fit --save`.")]
Encoding = Annotated[
    Text, Option(metavar="NAME", help="The file's, if it is not UTF-8, UTF-16 or Windows-1252.")
]
Decimal = Annotated[
    Text, Option(metavar="MARK", help="'.' or ',', where a number such as 1,234 is ambiguous.")
]
TableName = Annotated[
    Text, Option("--table", "--sheet", metavar="NAME", help="The sheet, or R's data frame.")
]
Labels = Annotated[bool, Option(help="Whether Stata's and SPSS's value labels replace the codes.")]
Format = Annotated[
    Text,
    Option(
        "--format", metavar="NAME", help="text, csv or json. Left out, --output's ending decides."
    ),
]
Output = Annotated[
    Path | None, Option("--output", "-o", help="Write here, not to standard output.")
]
Keep = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Copy a column, such as an ID; repeatable.")
]
Groups = Annotated[Text, Option(metavar="COLUMN", help="Each row's subject or cluster.")]
Weights = Annotated[Text, Option(metavar="COLUMN", help="The rows' weights.")]
Scores = Annotated[
    Text,
    Option(
        metavar="A,B",
        help="log_score, crps, concordance, antolini_concordance, integrated_brier_score or "
        "survival_crps. Left out, those of the first three that apply.",
    ),
]
By = Annotated[Text, Option(metavar="COLUMN", help="The variable whose values a report compares.")]
Times = Annotated[Text, Option(metavar="T,T", help="Values of the response to tabulate.")]
Level = Annotated[float, Option(help="The confidence level.")]
Effects = Annotated[
    Text,
    Option(metavar="NAME", help="For a mixed model: predictive, conditional, marginal or zero."),
]
Scheduler = Annotated[Text, Option(metavar="ADDRESS", help="A Dask scheduler to work on.")]
Seed = Annotated[int | None, Option(help="Of all that is random; 0 if left out.")]
Jobs = Annotated[int | None, Option(help="Workers; -1 for all cores.")]


def listed(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def to_number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} takes numbers such as 0.5, not {text!r}.") from None


def to_numbers(text: str | None, option: str) -> list[float] | None:
    return [to_number(own, option) for own in listed(text)] or None


def assignment(text: str, option: str, from_right: bool = False) -> tuple[str, Any]:
    name, sign, value = text.rpartition("=") if from_right else text.partition("=")
    if not name or not sign:
        raise InputError(f"Write {option} as NAME=VALUE, not {text!r}.")
    return name.strip(), value
