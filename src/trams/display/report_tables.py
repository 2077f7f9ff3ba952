"""The report's tables: the data's counts, and predictions with their intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trams.core.errors import listing
from trams.data.columns import Labels, as_labels
from trams.data.dates import holds_dates
from trams.data.profiles import FEW_VALUES, quantiles_of
from trams.data.rows import Rows
from trams.display.sheet import Lines
from trams.display.text import number
from trams.models.fitted import Fitted

_NO_BREAK = "\u00a0"
_MOST_LEVELS = 7
_ROW_KINDS = {
    "used": "Used",
    "missing": "Left out for missing values",
    "zero weight": "Left out for zero weight",
}


def counts(by_kind: dict[str, int], rows: Rows) -> Lines:
    return [
        ["Rows", "Count"],
        *([_ROW_KINDS.get(kind, f"of these, {kind}"), f"{n:,}"] for kind, n in by_kind.items()),
        *([] if rows.weights is None else [["Total weight", f"{rows.weights.sum():,.6g}"]]),
    ]


def variables(fitted: Fitted, rows: Rows, response: str) -> Lines:
    """Counts of identical rows add up; other weights only move the quartiles."""
    repeats = rows.weights if fitted.spec.weight_type == "frequency" else None
    lines = [["Variable", "Rows at each level, or median and quartiles"]]
    columns = {response: rows.outcome.columns["y"]} if "y" in rows.outcome.columns else {}
    for name, column in (columns | {name: rows.table[name] for name in rows.table.names}).items():
        labels = as_labels(column).without_unused()
        if holds_dates(column):
            continue
        if isinstance(column, Labels) or len(labels.levels) <= FEW_VALUES:
            sizes = zip(labels.levels, np.bincount(labels.codes, repeats), strict=True)
            lines.append([name, listing((f"{level} ({size:,.0f})" for level, size in sizes), 12)])
        else:
            low, middle, high = quantiles_of(column.values, [0.25, 0.5, 0.75], rows.weights)
            lines.append([name, f"{middle:g} ({low:g} to {high:g})"])
    return lines


@dataclass(frozen=True)
class PredictionTable:
    """A line for each quantity, a column for each row of `new`, and one for a pair's difference."""

    model: Any
    new: pd.DataFrame
    names: list[str]
    level: float

    def of_times(self, times: Any, start: float | None) -> Lines:
        lines = [self._heading()]
        for time in times:
            lines.append(self._chance(f"No event by {time:g}", y=time, given_survival=start))
        if start is None:
            means = self._asked(self.model.restricted_mean_interval, horizon=max(times))
            lines.append(self._quantile("Median time", 0.5))
            lines.append([f"Mean time up to {max(times):g}", *_cells(pd.concat(means), number)])
        return lines

    def of_values(self, values: Any) -> Lines:
        levels, lines = self.model._fitted.domain.levels, [self._heading()]
        if values is not None:
            lines += [self._chance(f"Up to {y}", y=y, quantity="cdf") for y in values]
        if 0 < len(levels) <= _MOST_LEVELS:
            return lines + [self._chance(f"Chance of {y}", y=y, quantity="pdf") for y in levels]
        named = {"Lower quartile": 0.25, "Median": 0.5, "Upper quartile": 0.75}
        return lines + [self._quantile(name, p) for name, p in named.items()]

    def _heading(self) -> list[str]:
        return ["", *self.names, *["Second less first"] * (len(self.new) == 2)]

    def _asked(self, method: Any, **options: Any) -> list[pd.DataFrame]:
        tables = [method(self.new, level=self.level, **options)]
        if len(self.new) == 2:
            tables.append(method(self.new[1:], level=self.level, versus=self.new[:1], **options))
        return tables

    def _chance(self, name: str, **options: Any) -> list[str]:
        return [
            name,
            *_cells(pd.concat(self._asked(self.model.confband, **options)), "{:.1%}".format),
        ]

    def _quantile(self, name: str, p: float) -> list[str]:
        """A value past the data is not shown, since only the model's tail speaks for it."""
        domain = self.model._fitted.domain

        def shown(value: Any) -> str:
            if domain.kind == "ordinal":
                return f"{value:g}" if isinstance(value, float) else str(value)
            if value < domain.lowest:
                return f"< {number(domain.lowest)}"
            if value > domain.highest:
                return f"> {number(domain.highest)}"
            return f"{value:.0f}" if domain.is_discrete else number(value)

        cells = _cells(self.model.quantile_interval(self.new, p, self.level), shown)
        if len(self.new) == 2:
            is_seen = not domain.is_discrete and not any(cell[0] in "<>" for cell in cells)
            gap = self._asked(self.model.quantile_interval, p=p)[1] if is_seen else None
            cells += [""] if gap is None else _cells(gap, number)
        return [name, *cells]


def _cells(table: pd.DataFrame, shown: Callable[[Any], str]) -> list[str]:
    """A cell may break before its bracket, and nowhere else."""
    cells = []
    for line in table[["estimate", "lower", "upper"]].itertuples(index=False):
        estimate, lower, upper = (shown(value).replace(" ", _NO_BREAK) for value in line)
        interval = f" ({lower}{_NO_BREAK}to{_NO_BREAK}{upper})"
        cells.append(estimate + interval * (lower != upper or lower[0] not in "<>"))
    return cells
