"""Rows that are copies of one another, whether repeated or under a whole-number weight."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from trams.core.arrays import Ints
from trams.data.columns import Column, Labels
from trams.data.encoder import are_whole
from trams.data.rows import Rows

_LEAST_COPIES = 1.1  # of the average distinct row
_GLANCE = 5  # variables that mostly suffice to tell the rows apart
_LEAST_TOLD_APART = 0.9  # of the distinct rows, by their variables alone


def _numbered(columns: Iterable[Column]) -> Ints:
    """Equal rows get equal numbers, counted from 0 in the order of their first coming."""
    values = (own.codes if isinstance(own, Labels) else own.values for own in columns)
    frame = pd.DataFrame(dict(enumerate(values)), copy=False)
    return pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]  # type: ignore[no-any-return]


def merged_copies(rows: Rows) -> tuple[Rows, Ints] | None:
    """One row for each set of copies, with their summed weight, and where each row went.

    In a table of counts, equal rows are independent cases, and rows with the same variables also
    have other responses. Copies are different: a flexible model would learn them by heart, and
    then be tested on them. Gives None unless there are many.
    """
    variables = [rows.table[name] for name in rows.table.names]
    groups = [] if rows.groups is None else [Labels(rows.groups, ())]
    weights = rows.weights
    total = weights.sum() if weights is not None and are_whole(weights) else len(rows.table)
    for some in (variables[:_GLANCE], variables):
        places = _numbered([*some, *rows.outcome.columns.values(), *groups])
        n_distinct = places.max() + 1
        if total < _LEAST_COPIES * n_distinct:
            return None
    if _numbered(variables).max() + 1 < _LEAST_TOLD_APART * n_distinct:
        return None
    firsts = np.unique(places, return_index=True)[1]
    merged = replace(
        rows,
        table=rows.table.take(rows.table.names, firsts),
        outcome=rows.outcome[firsts],
        weights=np.bincount(places, weights).astype(float),
        groups=None if rows.groups is None else rows.groups[firsts],
        index=pd.RangeIndex(n_distinct + rows.n_missing),
        positions=np.arange(n_distinct),
    )
    return merged, places
