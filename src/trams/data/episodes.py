"""A table of episodes, each a stretch of time over which a subject's covariates stay the same."""

from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Floats, Ints
from trams.core.errors import InputError
from trams.data.columns import as_labels, is_missing
from trams.data.expressions import evaluate
from trams.data.outcome import parts_of
from trams.data.rows import beside
from trams.data.table import Table
from trams.data.text_columns import numbers_of


def ordered_episodes(
    table: Table, response: str | None, groups: Any, start: Any
) -> tuple[Ints, Floats, Ints]:
    """The rows by subject and time, their starts, and each subject's number of them."""
    parts = parts_of(response)[1] if response else {}
    if start is None and "entry" not in parts:
        raise InputError("The model's response has no entry time. Name the episodes' start=.")
    column = evaluate(parts["entry"], table) if start is None else beside(table, start, "start")
    starts = numbers_of(column, "start", table)
    table.refuse(~np.isfinite(starts), "The episode has no start", "Fill it in.")
    subjects = np.zeros(len(table), np.intp)
    if groups is not None:
        column = beside(table, groups, "groups")
        table.refuse(is_missing(column), "The episode has no subject", "Fill it in.")
        subjects = pd.factorize(as_labels(column).codes)[0]
    order = np.lexsort((starts, subjects))
    earlier = order[:-1][np.diff(subjects[order]) == 0]
    following = np.full(len(table), np.nan)
    following[earlier] = starts[order[1:][np.diff(subjects[order]) == 0]]
    remedy = "Name each row's subject with groups=." if groups is None else "Correct these rows."
    table.refuse(following == starts, "Another episode starts at the same time as that", remedy)
    if start is None and set(parts["time"].variables) <= set(table.names):
        stops = numbers_of(evaluate(parts["time"], table), parts["time"].text, table)
        table.refuse(
            np.abs(stops - following) > 1e-9 * np.abs(following),
            "The next episode does not start at the end of that",
            f"A path needs covariates at every time, and only one set. {remedy}",
        )
    return order, starts[order], np.bincount(subjects)
