"""Users' tables, read by position, one column at a time."""

import unicodedata
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Bools, Ints
from trams.core.errors import InputError, UnseenLevelError, listing, suggestion
from trams.core.threads import for_columns
from trams.data import limits
from trams.data.columns import Column, Numbers, is_missing, to_column

# The names of the index of a table that was read from a file.
LINE_INDEX, SHEET_INDEX, RECORD_INDEX = "line", "sheet row", "record"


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
        frame = as_frame(data)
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
        return self.index.name in (LINE_INDEX, SHEET_INDEX, RECORD_INDEX)

    def raw(self, name: str) -> Any:
        """A column as the user gave it."""
        try:
            return self._source[name]
        except KeyError:
            raise InputError(
                f"The data have no column {name!r}. {suggestion(name, self.names)}"
            ) from None

    def only(self, rows: Ints) -> "Table":
        """Some of the rows. Unlike `take`, this reads no column until it is asked for."""
        return Table(_SomeRows(self._source, rows), self.index[rows])

    def detached(self) -> "Table":
        """With no copy of the values, but safe from a later sort or drop in the user's frame."""
        if not isinstance(self._source, _FrameColumns):
            return self
        return Table(
            _FrameColumns(self._source.frame.copy(deep=False)), self.index, self.has_own_index
        )

    def numbered(self) -> "Table":
        return Table(self._source, pd.RangeIndex(len(self)))

    def replacing(self, name: str, column: Column) -> "Table":
        source = ChainMap({name: column}, self._source)  # type: ignore[arg-type]
        return Table(source, self.index, self.has_own_index)

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            values = self.raw(name)
            self._columns[name] = values if isinstance(values, Column) else to_column(values, name)
        return self._columns[name]

    def take(self, names: Sequence[str], rows: Ints | None) -> "Table":
        """The given columns and rows; all rows, and no copy, if `rows` is None."""
        if rows is None:
            return Table({name: self[name] for name in names}, self.index)
        return Table({name: self[name][rows] for name in names}, self.index[rows])

    def complete(self, names: Sequence[str]) -> Bools:
        missing = np.zeros(len(self), bool)
        for column in map(self.__getitem__, names):
            if not (isinstance(column, Numbers) and column.is_finite):
                missing |= is_missing(column)
        return ~missing

    def copy(self) -> "Table":
        copies = for_columns(lambda own: own.copy(), [self[name] for name in self.names], len(self))
        return Table(dict(zip(self.names, copies, strict=True)), self.index)

    def with_columns(self, columns: Mapping[str, Column], names: Sequence[str]) -> "Table":
        return Table(
            {name: self[name] for name in names if name not in columns} | dict(columns), self.index
        )

    def rows(self, mask: Bools) -> str:
        """The first few rows under a mask, by their labels."""
        found = np.flatnonzero(mask)
        more = f" and {len(found) - 5:,} more" if len(found) > 5 else ""
        word = self.index.name if self.is_from_file else "row"
        return f"{word}{'s' * (len(found) > 1)} {listing(self.index[found[:5]])}{more}"

    def refuse(self, mask: Bools, problem: str, remedy: str) -> None:
        if mask.any():
            raise InputError(f"{problem} in {self.rows(mask)}. {remedy}")

    def refuse_unseen(self, mask: Bools, problem: str, remedy: str) -> None:
        if mask.any():
            error = UnseenLevelError(
                f"{problem}, not seen in training, in {self.rows(mask)}. {remedy}"
            )
            error.rows = self.index[mask]
            raise error


@dataclass(frozen=True, eq=False)
class _SomeRows(Mapping[str, Any]):
    source: Mapping[str, Any]
    rows: Ints

    def __getitem__(self, name: str) -> Any:
        values = self.source[name]
        return values.iloc[self.rows] if isinstance(values, pd.Series) else values[self.rows]

    def __iter__(self) -> Any:
        return iter(self.source)

    def __len__(self) -> int:
        return len(self.source)


class _FrameColumns(Mapping[str, Any]):
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self._labels: dict[str, list[Any]] = {}
        for label in frame.columns:
            # An accent can be written in two ways, and formulas are brought to the same one.
            name = f"x{label}" if type(label) is int else unicodedata.normalize("NFC", str(label))
            self._labels.setdefault(name, []).append(label)

    def __getitem__(self, name: str) -> Any:
        label, *others = self._labels[unicodedata.normalize("NFC", name)]
        if others:
            raise InputError(
                f"The data have {len(others) + 1} columns named {name!r}. Rename them."
            )
        return self.frame[label]

    def __iter__(self) -> Any:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)


def is_stack(data: Any) -> bool:
    """Whether it holds one image, or its path, for each row."""
    if isinstance(data, list):
        return bool(data) and (
            getattr(data[0], "ndim", 0) > 1 or isinstance(data[0], str | PathLike)
        )
    return getattr(data, "ndim", 0) > 2


def is_partitioned(data: Any) -> bool:
    return hasattr(type(data), "map_partitions") and hasattr(type(data), "columns")


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if is_partitioned(data):
        raise InputError(
            "This needs the rows in memory. A Dask data frame serves to fit a named model, and to "
            "predict and score with any. Pass data.compute(), or a sample."
        )
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.Series):
        return _from_arrow(data)
    if isinstance(data, Mapping):
        try:
            stacks = {name: list(a) for name, a in data.items() if getattr(a, "ndim", 0) > 2}
            return pd.DataFrame(dict(data) | stacks)
        except ValueError as error:
            raise InputError(f"The columns do not make a table: {error}.") from None
    if hasattr(data, "toarray"):  # a sparse matrix, as from scikit-learn's encoders
        limits.check_limit("columns", data.shape[1], limits.DESIGN_COLUMNS)
        data = data.toarray()
    if hasattr(data, "detach"):  # a tensor
        data = data.detach().cpu().numpy()
    if is_stack(data):
        return pd.DataFrame({0: list(data)})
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
            values = series.to_list() if dtype == nw.List else series.to_numpy()
            columns[name] = list(values) if getattr(values, "ndim", 1) > 1 else values
    return pd.DataFrame(columns, copy=False)


def _dictionary(series: Any, arrow_type: Any) -> list[Any] | None:
    # An Arrow dictionary keeps the order that pandas gave it; Polars' is an accident of reading.
    return None if arrow_type is None else list(series.cat.get_categories().to_list())
