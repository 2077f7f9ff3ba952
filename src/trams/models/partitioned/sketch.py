"""The first pass: a small table that stands for all partitions when terms and knots are learned.

It has a random sample of the rows with an event and of the others, a row of each with every level,
and the rows with every variable's extremes. Of a small frame, it is all rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Bools, Floats, Ints
from trams.core.errors import InputError
from trams.data.columns import Column, Labels, Numbers, as_labels
from trams.data.encoder import are_whole
from trams.data.expressions import evaluate, parse
from trams.data.formula import Formula
from trams.data.response import is_categorical
from trams.data.rows import Rows, select_rows
from trams.data.table import Table
from trams.data.transforms import Coded, Learned

_SAMPLED_ROWS = 100_000  # of each of the two kinds


@dataclass(frozen=True)
class Selection:
    """Which rows and columns of a partition the model uses."""

    formula: Formula
    weights: str | None
    groups: str | None
    is_ordinal: bool

    @property
    def columns(self) -> list[str]:
        names = [*parse(self.formula.response or "1").variables, *self.formula.covariates]
        return list(dict.fromkeys([*names, *filter(None, (self.weights, self.groups))]))

    def rows(self, frame: pd.DataFrame, training: bool = False) -> Rows:
        formula, beside = self.formula, {"weights": self.weights, "groups": self.groups}
        return select_rows(
            Table.of(frame),
            formula.covariates,
            formula.response,
            None,
            training=training,
            may_be_empty=not training,
            **beside,
        )


@dataclass(frozen=True)
class Part:
    frame: pd.DataFrame
    stands_for: Floats  # rows of the partition, for each of the frame's
    weight_sums: tuple[float, float]  # of the usable rows' weights and their squares
    are_whole: bool


def sketch_of(frame: pd.DataFrame, selection: Selection, number: int, n_parts: int) -> Part:
    rows, most = selection.rows(frame), 1 + _SAMPLED_ROWS // n_parts
    n, rng = len(rows.table), np.random.default_rng(number)
    stands_for, has_event = np.zeros(n), _has_event(rows)
    for own in (np.flatnonzero(has_event), np.flatnonzero(~has_event)) if n else ():
        stands_for[rng.choice(own, min(most, len(own)), replace=False)] = max(len(own) / most, 1)
        if len(own) > most:
            telling = own[_telling(rows, selection, own)]
            stands_for[telling] = np.maximum(stands_for[telling], 1)
    kept, weights = np.flatnonzero(stands_for), np.ones(n) if rows.weights is None else rows.weights
    taken = frame.iloc[kept if rows.positions is None else rows.positions[kept]]
    return Part(
        taken, stands_for[kept], (weights.sum(), float(weights @ weights)), are_whole(weights)
    )


def _has_event(rows: Rows) -> Bools:
    columns = rows.outcome.columns
    if "event" in columns:
        labels = as_labels(columns["event"])
        return np.array([level == 1 for level in labels.levels], bool)[labels.codes]
    if "upper" in columns and isinstance(columns["upper"], Numbers):
        return np.isfinite(columns["upper"].values)
    return np.ones(len(rows.table), bool)


def _telling(rows: Rows, selection: Selection, among: Ints) -> Ints:
    table, formula = rows.table, selection.formula
    plain = (parse(text) for text in formula.factors if not parse(text).is_learned)
    values = {term.text: evaluate(term, table, Learned()) for term in plain}
    values = {name: own.labels if isinstance(own, Coded) else own for name, own in values.items()}
    columns: list[Column] = [*map(table.__getitem__, table.names), *rows.outcome.columns.values()]
    columns += [own for name, own in values.items() if name not in table.names]
    if "y" in rows.outcome.columns and (selection.is_ordinal or is_categorical(rows.outcome)):
        columns.append(as_labels(rows.outcome.columns["y"]))
    interacting = (values.get(parse(text).text) for term in formula.interacting for text in term)
    strata = [own.codes for own in interacting if isinstance(own, Labels)]
    if len(strata) > 1:
        columns.append(Labels(np.unique(strata, axis=1, return_inverse=True)[1].ravel(), ()))
    return np.concatenate([_extremes(column[among]) for column in columns])


def _extremes(column: Column) -> Ints:
    """A row of each level; or those of the least, the least positive and the largest number."""
    if isinstance(column, Labels):
        return np.flatnonzero(~pd.Series(column.codes).duplicated().to_numpy())
    values, is_finite = column.values, np.isfinite(column.values)
    keys = (values, is_finite), (values, is_finite & (values > 0)), (-values, is_finite)
    return np.array([np.where(is_valid, own, np.inf).argmin() for own, is_valid in keys])


def joined(parts: Sequence[Part], selection: Selection) -> Rows:
    """With weights that add up to about those of all rows."""
    frames = [part.frame for part in parts if len(part.frame)]
    if not frames:
        raise InputError("No row is left to fit. Each has a missing value or no weight.")
    frame = pd.concat(frames)
    for name in frame.columns:  # partitions may each know other categories
        if all(isinstance(own[name].dtype, pd.CategoricalDtype) for own in frames):
            frame[name] = _categories([own[name] for own in frames])
    rows = selection.rows(frame, training=True)
    stands_for = np.concatenate([part.stands_for for part in parts])
    if (stands_for == 1).all():
        return rows
    return replace(rows, weights=stands_for * (1.0 if rows.weights is None else rows.weights))


def _categories(columns: Sequence["pd.Series[Any]"]) -> Any:
    is_shared = all(own.dtype == columns[0].dtype for own in columns)
    return pd.api.types.union_categoricals(columns, not is_shared, ignore_order=not is_shared)
