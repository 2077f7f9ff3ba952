"""Tables and summaries as text for people, and as CSV or JSON for programs."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from trams.display import text
from trams.display.csv_output import to_csv


def table_as(form: str, table: pd.DataFrame) -> bytes:
    """The index is left out."""
    if form == "csv":
        return to_csv(list(table.items()))  # type: ignore[arg-type]
    if form == "json":
        return _json(table.to_dict("records"))
    cells = [[_shown(value) for value in row] for row in table.itertuples(index=False)]
    return (text.table([list(map(str, table)), *cells]) + "\n").encode()


def summary_as(form: str, summary: Any) -> bytes:
    if form == "text":
        return f"{summary}\n".encode()
    return _json(summary) if form == "json" else table_as("csv", _main_table(summary))


def _shown(value: Any) -> str:
    if isinstance(value, float) and not math.isnan(value):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else text.number(value)
    return "" if pd.isna(value) else str(value)


def _main_table(summary: Any) -> pd.DataFrame:
    """The coefficients, or of a model without any, what it has most like them."""
    if hasattr(summary, "parts"):
        tables = {name: _main_table(own) for name, own in summary.parts.items()}
        return pd.concat(tables, names=["part"]).reset_index(0)
    names = "nodes", "correlations", "coefficients", "smooth_terms", "usage", "losses"
    found = [own for name in names if (own := getattr(summary, name, None)) is not None]
    return _flat(next((own for own in found if len(own)), found[0]))


def _flat(table: "pd.DataFrame | pd.Series[Any]") -> pd.DataFrame:
    frame = table.to_frame(table.name or "estimate") if isinstance(table, pd.Series) else table
    return frame.rename_axis(frame.index.name or "term").reset_index()


def _json(value: Any) -> bytes:
    return (
        json.dumps(_plain(value), ensure_ascii=False, indent=1, allow_nan=False) + "\n"
    ).encode()


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null and text."""
    if isinstance(value, pd.DataFrame | pd.Series):
        value = _flat(value).to_dict("records")
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(name): _plain(own) for name, own in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(own) for own in value]
    value = value.item() if isinstance(value, np.generic) else value
    if pd.isna(value):
        return None
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value if isinstance(value, str | int | float) else str(value)
