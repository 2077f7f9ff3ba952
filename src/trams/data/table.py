"""Users' tables, read by position, one column at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from trams.core.arrays import Bools, Floats, Ints
from trams.core.errors import InputError, listing, quoted, suggestion

FILE_INDEX = "line"  # the name of the index of a table that was read from a file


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
    """A numeric column. NaN is missing. `dtype` is the kind that it came as: b, i or f."""

    values: Floats
    dtype: str = "f"

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Numbers":
        return Numbers(self.values[rows], self.dtype)

    def copy(self) -> "Numbers":
        return Numbers(self.values.copy(), self.dtype)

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
    if np.ndim(values) != 1:
        raise InputError(f"{name!r} must be one column, but has shape {np.shape(values)}.")
    series = values if isinstance(values, pd.Series) else _series(values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Labels.of(series, declared=True)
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
        elif inferred.startswith(("date", "time", "period")):
            kind = "M"
        else:
            return Labels.of(
                series if inferred == "string" else series.map(str, na_action="ignore")
            )
    if kind in "Mmc":
        raise InputError(
            f"Column {name!r} holds dates, durations or complex numbers. Turn it into plain "
            "numbers first, such as (end - start).dt.days."
        )
    if isinstance(series.dtype, np.dtype):
        return Numbers(np.asarray(series.values, dtype=float), kind.replace("u", "i"))
    return Numbers(series.to_numpy(float, na_value=np.nan), kind.replace("u", "i"))


def _series(values: Any) -> "pd.Series[Any]":
    if hasattr(values, "__arrow_c_stream__") and hasattr(values, "to_pandas"):
        values = values.to_pandas()
    return pd.Series(values, copy=False)


class Table:
    """Named columns. `index` holds the rows' labels, for messages and for aligned output."""

    def __init__(
        self, source: Mapping[str, Any], index: "pd.Index[Any]", has_own_index: bool = False
    ) -> None:
        self._source, self.index, self.has_own_index = source, index, has_own_index
        self._columns: dict[str, Column] = {}

    @classmethod
    def of(cls, data: Any) -> "Table":
        if isinstance(data, Table):
            return data
        frame = _as_frame(data)
        return cls(_FrameColumns(frame), frame.index, frame is data)

    @classmethod
    def of_columns(cls, columns: Mapping[str, Column]) -> "Table":
        return cls(columns, pd.RangeIndex(max(map(len, columns.values()), default=1)))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def names(self) -> list[str]:
        return list(self._source)

    @property
    def is_from_file(self) -> bool:
        return bool(self.index.name == FILE_INDEX)

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            try:
                values = self._source[name]
            except KeyError:
                raise InputError(
                    f"The data have no column {name!r}. {suggestion(name, self.names)}"
                ) from None
            self._columns[name] = values if isinstance(values, Column) else to_column(values, name)
        return self._columns[name]

    def take(self, names: Sequence[str], rows: Ints | None) -> "Table":
        """The given columns and rows; all rows, and no copy, if `rows` is None."""
        if rows is None:
            return Table({name: self[name] for name in names}, self.index)
        return Table({name: self[name][rows] for name in names}, self.index[rows])

    def complete(self, names: Sequence[str]) -> Bools:
        missing = np.zeros(len(self), bool)
        for name in names:
            missing |= is_missing(self[name])
        return ~missing

    def copy(self) -> "Table":
        return Table({name: self[name].copy() for name in self.names}, self.index)

    def with_columns(self, columns: Mapping[str, Column], names: Sequence[str]) -> "Table":
        return Table(
            {name: self[name] for name in names if name not in columns} | dict(columns), self.index
        )

    def rows(self, mask: Bools) -> str:
        """The first few rows under a mask, by their labels."""
        found = np.flatnonzero(mask)
        more = f" and {len(found) - 5:,} more" if len(found) > 5 else ""
        word = "line" if self.is_from_file else "row"
        return f"{word}{'s' * (len(found) > 1)} {listing(self.index[found[:5]])}{more}"

    def refuse(self, mask: Bools, problem: str, remedy: str) -> None:
        if mask.any():
            raise InputError(f"{problem} in {self.rows(mask)}. {remedy}")


class _FrameColumns(Mapping[str, Any]):
    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self._labels: dict[str, list[Any]] = {}
        for label in frame.columns:
            self._labels.setdefault(f"x{label}" if type(label) is int else str(label), []).append(
                label
            )

    def __getitem__(self, name: str) -> Any:
        label, *others = self._labels[name]
        if others:
            raise InputError(
                f"The data have {len(others) + 1} columns named {name!r}. Rename them."
            )
        return self._frame[label]

    def __iter__(self) -> Any:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
        return _from_arrow(data)
    if isinstance(data, Mapping):
        try:
            return pd.DataFrame(dict(data))
        except ValueError as error:
            raise InputError(f"The columns do not make a table: {error}.") from None
    if isinstance(data, np.ndarray | list) and (
        np.ndim(data) == 2 or getattr(data, "dtype", np.dtype(float)).names
    ):
        return pd.DataFrame(data, copy=False)
    raise InputError(
        f"The data must be a data frame or a two-dimensional array, not a {type(data).__name__} "
        f"of shape {getattr(data, 'shape', 'unknown')}."
    )


def _from_arrow(data: Any) -> pd.DataFrame:
    """Polars and Arrow tables. Narwhals reads either without needing the other installed."""
    import narwhals.stable.v2 as nw

    try:
        frame = nw.from_native(data, eager_only=True)
    except TypeError:
        raise InputError(
            f"The data must be a table in memory, not a {type(data).__name__}."
        ) from None
    columns: dict[str, Any] = {}
    for name, dtype in frame.schema.items():
        series, native = frame[name], getattr(frame[name].to_native(), "type", None)
        if dtype == nw.Enum or getattr(native, "ordered", False):
            levels = series.cat.get_categories().to_list()
            columns[name] = pd.Categorical(series.to_list(), levels, ordered=True)
        elif dtype == nw.Categorical:
            columns[name] = pd.Categorical(series.to_list(), _dictionary(series, native))
        else:
            columns[name] = series.to_numpy()
    return pd.DataFrame(columns, copy=False)


def _dictionary(series: Any, arrow_type: Any) -> list[Any] | None:
    # An Arrow dictionary keeps the order that pandas gave it; Polars' is an accident of reading.
    return None if arrow_type is None else list(series.cat.get_categories().to_list())
