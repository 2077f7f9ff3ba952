"""Lining up a table with its response, weights and groups, under one mask of missing values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Floats, Ints
from trams.core.errors import InputError
from trams.data.columns import Column, Numbers, as_labels, is_missing, to_column
from trams.data.expressions import parse
from trams.data.outcome import Outcome, outcome_of_argument, outcome_of_formula
from trams.data.table import Table
from trams.data.text_columns import numbers_of


@dataclass(frozen=True)
class Rows:
    """The usable rows of the input. `positions` says where they were, unless that is everywhere."""

    table: Table
    outcome: Outcome
    weights: Floats | None
    groups: Ints | None
    index: "pd.Index[Any]"  # of the whole input
    positions: Ints | None
    n_missing: int

    @property
    def subjects(self) -> Ints | None:
        """What a split or a bootstrap keeps together: the groups, or else chains of episodes."""
        return chained_episodes(self.outcome) if self.groups is None else self.groups

    def spread(self, values: Floats) -> Floats:
        """Per-row values, aligned with the input; NaN where a row was left out."""
        if self.positions is None:
            return values
        aligned = np.full((len(self.index), *values.shape[1:]), np.nan)
        aligned[self.positions] = values
        return aligned

    def copy(self) -> "Rows":
        """Rows that later changes to the user's table cannot reach."""
        if self.positions is not None:
            return self
        columns = {role: column.copy() for role, column in self.outcome.columns.items()}
        outcome = Outcome(self.outcome.kind, columns, self.outcome.names)
        weights = None if self.weights is None else self.weights.copy()
        return Rows(self.table.copy(), outcome, weights, self.groups, self.index, None, 0)


def select_rows(
    table: Table,
    covariates: list[str],
    response: str | None,
    y: Any,
    *,
    weights: Any = None,
    groups: Any = None,
    training: bool = False,
    may_be_empty: bool = False,
) -> Rows:
    outcome = outcome_in(table, response, y, training)
    usable = table.complete(covariates) & ~outcome.missing()
    values = group_column = None
    if groups is not None:
        group_column = beside(table, groups, "groups")
        usable &= ~is_missing(group_column)
    if weights is not None:
        values = weights_of(table, weights)
        usable &= ~np.isnan(values)
    n_missing = len(table) - int(usable.sum())
    if training and not usable.any():
        empty = [name for name in covariates if is_missing(table[name]).all()]
        cause = f"Column {empty[0]!r} is empty." if empty else "Each has a missing value."
        raise InputError(
            f"No row is left to fit. {cause if len(table) else 'The data have no rows.'}"
        )
    if values is not None:
        usable &= values > 0
        if not usable.any() and not may_be_empty:
            raise InputError("sample_weight is zero for every usable row.")
    rows = None if usable.all() else np.flatnonzero(usable)
    if rows is not None:
        outcome, values = outcome[rows], None if values is None else values[rows]
        group_column = None if group_column is None else group_column[rows]
    codes = None if group_column is None else as_labels(group_column).codes
    return Rows(table.take(covariates, rows), outcome, values, codes, table.index, rows, n_missing)


def reweighted(rows: Rows, whole: Table, weights: Any) -> Rows:
    """The same rows under other weights, which line up with the table that they came from."""
    values = np.nan_to_num(weights_of(whole, weights))
    kept = np.arange(len(whole)) if rows.positions is None else rows.positions
    if len(kept) + rows.n_missing < len(whole):
        raise InputError("The fit left out rows of zero weight. For other weights, pass data= too.")
    used = np.flatnonzero(values[kept] > 0)
    table, groups = (
        rows.table.take(rows.table.names, used),
        None if rows.groups is None else rows.groups[used],
    )
    return Rows(
        table,
        rows.outcome[used],
        values[kept[used]],
        groups,
        rows.index,
        kept[used],
        rows.n_missing,
    )


def weights_of(table: Table, weights: Any) -> Floats:
    values = numbers_of(beside(table, weights, "sample_weight"), "sample_weight", table)
    table.refuse(
        (values < 0) | np.isinf(values),
        "sample_weight is negative or infinite",
        "Correct these weights.",
    )
    return values


def beside(table: Table, values: Any, name: str) -> Column:
    """A column that comes beside the table, or is named in it."""
    if isinstance(values, str):
        return table[values]
    column = to_column(values, name)
    _check_aligned(
        table, len(column), values.index if isinstance(values, pd.Series) else None, name
    )
    return column


def units_of(table: Table, groups: Any) -> Ints:
    """What is drawn or held out whole, numbered from 0: each group, or else each row."""
    if groups is None:
        return np.arange(len(table))
    return np.unique(as_labels(beside(table, groups, "groups")).codes, return_inverse=True)[1]


def chained_episodes(outcome: Outcome) -> Ints | None:
    """Subjects, if a third of the rows that enter late take up where the row above them ends."""
    entry, time = outcome.columns.get("entry"), outcome.columns.get("time")
    if not isinstance(entry, Numbers) or not isinstance(time, Numbers):
        return None
    goes_on = np.r_[False, entry.values[1:] == time.values[:-1]]
    late = np.count_nonzero(entry.values > np.nanmin(entry.values, initial=np.inf))
    return np.cumsum(~goes_on) - 1 if goes_on.any() and 3 * goes_on.sum() >= late else None


def _check_aligned(table: Table, length: int, index: "pd.Index[Any] | None", name: str) -> None:
    if length != len(table):
        raise InputError(f"{name} has {length:,} rows, but the data have {len(table):,}.")
    if index is not None and table.has_own_index and not index.equals(table.index):
        raise InputError(
            f"The index of {name} differs from the data's, so it is unclear which rows belong "
            "together. Align them, or pass plain arrays to pair them by position."
        )


def outcome_in(table: Table, response: str | None, y: Any, training: bool) -> Outcome:
    if y is None:
        if response is None:
            raise InputError(
                "There is no response. Pass y, or name it in a formula such as 'y ~ x'."
            )
        return outcome_of_formula(response, table, training)
    given = outcome_of_argument(y)
    _check_aligned(table, len(given), given.index, "y")
    if response is None or (
        not training and not set(parse(response).variables) <= set(table.names)
    ):
        return given
    named = outcome_of_formula(response, table, training)
    if not same_outcome(named, given):
        raise InputError(
            f"The formula's response is {response}, but y holds other values. Give only one."
        )
    return named


def same_outcome(one: Outcome, other: Outcome) -> bool:
    return one.columns.keys() == other.columns.keys() and all(
        _same(column, other.columns[role]) for role, column in one.columns.items()
    )


def _same(one: Column, other: Column) -> bool:
    first = as_labels(one)
    return np.array_equal(first.codes, as_labels(other).recoded(first.levels).codes)
