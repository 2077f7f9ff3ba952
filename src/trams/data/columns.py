"""One column of a user's table, as numbers or as labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from trams.core.arrays import Bools, Floats, Ints
from trams.core.errors import InputError, quoted


@dataclass(frozen=True)
class Labels:
    """A categorical column. A code of -1 is missing."""

    codes: Ints
    levels: tuple[Any, ...]
    ordered: bool = False
    declared: bool = False  # the user said that it is categorical, so digits in it are no slip

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.levels, self.ordered, self.declared)

    def copy(self) -> "Labels":
        return self  # the codes are never the user's own array

    @classmethod
    def of(cls, values: Any, declared: bool = False) -> "Labels":
        categorical = pd.Categorical(values)
        levels = tuple(_plain(level) for level in categorical.categories)
        return cls(np.array(categorical.codes), levels, bool(categorical.ordered), declared)

    @classmethod
    def in_order(cls, levels: Sequence[Any]) -> "Labels":
        """One row for each level."""
        plain = tuple(_plain(level) for level in levels)
        if len(set(plain)) < len(plain):
            raise InputError(f"The levels {quoted(plain, 12)} repeat.")
        return cls(np.arange(len(plain)), plain, ordered=True, declared=True)

    def without_unused(self) -> "Labels":
        used = np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels)) > 0
        return self if used.all() else self.recoded([self.levels[i] for i in np.flatnonzero(used)])

    def recoded(self, levels: Sequence[Any]) -> "Labels":
        """With other levels. A value that they lack becomes missing."""
        position = {level: index for index, level in enumerate(levels)}
        lookup = np.array([*(position.get(level, -1) for level in self.levels), -1], np.int32)
        return Labels(lookup[self.codes], tuple(levels), self.ordered, self.declared)


@dataclass(frozen=True)
class Numbers:
    """A numeric column. NaN is missing. `dtype` is the kind that it came as: b, i or f.

    Dates have the kind M, and are days since 1970.
    """

    values: Floats
    dtype: str = "f"

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Numbers":
        return Numbers(self.values[rows], self.dtype)

    def copy(self) -> "Numbers":
        return Numbers(self.values.copy(), self.dtype)

    @cached_property
    def is_finite(self) -> bool:
        """One reading of a long column then serves the checks for both gaps and infinities."""
        return bool(np.isfinite(self.values).all())

    def as_labels(self) -> Labels:
        values, codes = np.unique(self.values, return_inverse=True)
        known = values[~np.isnan(values)]
        kind = {"b": bool, "i": int}.get(self.dtype, float)
        levels = tuple(kind(value) for value in known)
        return Labels(np.where(codes < len(known), codes, -1), levels, declared=True)


Column: TypeAlias = Labels | Numbers


def _plain(level: Any) -> Any:
    """A level as text, a number or a boolean, which a model file can hold."""
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, str | int | float) else str(level)


def as_labels(column: Column) -> Labels:
    return column if isinstance(column, Labels) else column.as_labels()


def holds_text(column: Column) -> bool:
    return isinstance(column, Labels) and any(isinstance(level, str) for level in column.levels)


def is_missing(column: Column) -> Bools:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column.values)


def to_column(values: Any, name: str) -> Column:
    if not isinstance(values, pd.Series) and np.ndim(values) != 1:
        raise InputError(f"{name!r} must be one column, but has shape {np.shape(values)}.")
    series = values if isinstance(values, pd.Series) else _series(values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _without_blanks(Labels.of(series, declared=True))
    kind = series.dtype.kind
    if kind not in "biufMmc":
        inferred = pd.api.types.infer_dtype(series, skipna=True)
        if inferred in (
            "boolean",
            "integer",
            "floating",
            "mixed-integer-float",
            "decimal",
            "empty",
        ):
            kind = {"boolean": "b", "integer": "i"}.get(inferred, "f")
            series = series.astype(object).where(series.notna(), np.nan)
        elif inferred.startswith("date"):
            kind = "M"
        elif inferred.startswith(("time", "period")):
            kind = "m"
        elif holds_arrays(series):
            raise InputError(f"Column {name!r} holds arrays, which only trams.deep can model.")
        else:
            text = series if inferred == "string" else series.map(str, na_action="ignore")
            return _without_blanks(Labels.of(text))
    if kind == "M":
        return Numbers(days_of(series), "M")
    if kind in "mc":
        raise InputError(
            f"Column {name!r} holds durations or complex numbers. Turn it into plain numbers "
            "first, as with .dt.days."
        )
    if isinstance(series.dtype, np.dtype):
        return Numbers(np.asarray(series.values, dtype=float), kind.replace("u", "i"))
    return Numbers(series.to_numpy(float, na_value=np.nan), kind.replace("u", "i"))


def _without_blanks(column: Labels) -> Labels:
    """Empty text is missing: an unknown status is not a censored one."""
    kept = [level for level in column.levels if not isinstance(level, str) or level.strip()]
    return column if len(kept) == len(column.levels) else column.recoded(kept)


def days_of(dates: "pd.Series[Any]") -> Floats:
    moments = pd.to_datetime(dates, utc=True, errors="coerce").dt.tz_localize(None)
    return (moments.to_numpy("datetime64[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def holds_arrays(values: Any) -> bool:
    if getattr(values, "dtype", None) != np.dtype(object):
        return False
    return next(
        (
            hasattr(value, "__len__") and not isinstance(value, str)
            for value in values
            if not is_blank(value)
        ),
        False,
    )


def is_blank(cell: Any) -> bool:
    return cell is None or cell is pd.NA or (isinstance(cell, float) and np.isnan(cell))


def _series(values: Any) -> "pd.Series[Any]":
    if hasattr(values, "__arrow_c_stream__") and hasattr(values, "to_pandas"):
        values = values.to_pandas()
    return pd.Series(values, copy=False)
