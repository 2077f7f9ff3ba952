"""Made-up rows that stand for a table: a typical one, and its variations along a variable."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Floats, Ints
from trams.core.errors import InputError, check_choice
from trams.data.columns import Column, Labels, as_labels, is_missing
from trams.data.table import Table

FEW_VALUES = 5  # a number with no more is shown at each of them


def quantiles_of(values: Floats, p: Any, weights: Floats | None = None) -> Floats:
    """Values that occur, so that they are valid also where the number codes a category."""
    return np.quantile(values, p, method="inverted_cdf", weights=weights)


def typical_value(column: Column, weights: Floats | None) -> Any:
    """The median, or the most frequent level."""
    known = np.flatnonzero(~is_missing(column))
    own = None if weights is None else weights[known]
    if isinstance(column, Labels):
        return column.levels[np.bincount(column.codes[known], own).argmax()]
    return _as_given(column.dtype, quantiles_of(column.values[known], [0.5], own))[0]


def telling_values(column: Column, most: int) -> list[Any]:
    """The most frequent levels; or of many numbers, the 10%, 50% and 90% quantiles."""
    labels = as_labels(column).without_unused()
    if not isinstance(column, Labels) and len(labels.levels) > FEW_VALUES:
        found = np.unique(quantiles_of(column.values[~is_missing(column)], [0.1, 0.5, 0.9]))
        ends = np.array([labels.levels[0], labels.levels[-1]])
        return _as_given(column.dtype, found if len(found) > 1 else ends)
    counts = np.bincount(labels.codes[labels.codes >= 0])
    return [labels.levels[code] for code in np.sort(np.argsort(-counts, kind="stable")[:most])]


def _as_given(dtype: str, values: Floats) -> list[Any]:
    if dtype == "M":
        return list(pd.to_datetime(values, unit="D"))
    return [{"b": bool, "i": int}.get(dtype, float)(value) for value in values]


def groups_of(column: Column, name: str, most: int) -> dict[str, Ints]:
    """The rows of the most frequent levels, or of the thirds of a number with many values."""
    labels = as_labels(column).without_unused()
    if isinstance(column, Labels) or len(labels.levels) <= FEW_VALUES:
        codes = {level: labels.levels.index(level) for level in telling_values(column, most)}
        return {setting({name: v}): np.flatnonzero(labels.codes == c) for v, c in codes.items()}
    values = column.values
    cuts = np.unique(quantiles_of(values[~np.isnan(values)], [1 / 3, 2 / 3]))
    names = [
        f"{name} ≤ {cuts[0]:g}",
        f"{cuts[0]:g} < {name} ≤ {cuts[-1]:g}",
        f"{name} > {cuts[-1]:g}",
    ]
    masks = values <= cuts[0], (values > cuts[0]) & (values <= cuts[-1]), values > cuts[-1]
    return {text: np.flatnonzero(own) for text, own in zip(names, masks, strict=True) if own.any()}


def setting(values: Mapping[str, Any]) -> str:
    """As in "arm = new, age = 60"."""
    shown = {name: f"{v:g}" if isinstance(v, float) else v for name, v in values.items()}
    return ", ".join(f"{name} = {value}" for name, value in shown.items())


def typical_row(
    table: Table, variables: Sequence[str], weights: Floats | None, given: Any = None
) -> dict[str, Any]:
    """`given` holds values for some of the variables, as a mapping or a table of one row."""
    if isinstance(given, pd.DataFrame):
        if len(given) != 1:
            raise InputError(f"at must be one row, not {len(given):,}.")
        given = {name: given[name].iloc[0] for name in variables if name in given}
    if given is not None and not hasattr(given, "items"):
        raise InputError("at must map variables to values, as in {'age': 60}.")
    chosen = {} if given is None else dict(given.items())
    if isinstance(given, Mapping):
        for name in chosen:
            check_choice("variable", name, variables)
    return {
        name: chosen[name] if name in chosen else typical_value(table[name], weights)
        for name in variables
    }


def varied(row: Mapping[str, Any], name: str | None, values: Sequence[Any]) -> pd.DataFrame:
    changed = {} if name is None else {name: list(values)}
    return pd.DataFrame(dict(row) | changed, pd.RangeIndex(len(values)))
