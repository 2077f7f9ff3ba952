"""Responses as users state them: a column, `Surv`, `Interval` or `Count`."""

import ast
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Bools
from trams.core.errors import FormulaError, InputError
from trams.data.columns import Column, is_missing, to_column
from trams.data.expressions import Expression, evaluate, parse
from trams.data.table import Table
from trams.data.transforms import Coded, Learned


@dataclass(frozen=True, repr=False)
class Outcome:
    """Columns by their role, with the names that messages call them. It slices like an array."""

    kind: str  # "column", "Surv", "Interval" or "Count"
    columns: dict[str, Column]
    names: dict[str, str]
    index: "pd.Index[Any] | None" = None  # of the Series that it was made from

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, rows: Any) -> "Outcome":
        rows = rows[0] if isinstance(rows, tuple) else rows  # scikit-learn asks for [rows, ...]
        rows = np.atleast_1d(np.arange(len(self))[rows])
        columns = {role: column[rows] for role, column in self.columns.items()}
        return Outcome(
            self.kind, columns, self.names, None if self.index is None else self.index[rows]
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        raise InputError(f"{self.label} is no plain array, which this tool of scikit-learn needs.")

    def __repr__(self) -> str:
        return f"<{self.label} of {len(self):,} rows>"

    @property
    def label(self) -> str:
        names = ", ".join(self.names.values())
        return names if self.kind == "column" else f"{self.kind}({names})"

    def missing(self) -> Bools:
        """An empty bound of an Interval is open; only a row with no bound at all is missing."""
        if self.kind == "Interval":
            return is_missing(self.columns["lower"]) & is_missing(self.columns["upper"])
        return np.logical_or.reduce([is_missing(column) for column in self.columns.values()])


def _surv_roles(
    *times: Any, entry: Any = None, time: Any = None, event: Any = None
) -> dict[str, Any]:
    named = {"entry": entry, "time": time, "event": event}
    count = len(times) + sum(value is not None for value in named.values())
    vacant = [
        role for role, value in named.items() if value is None and (count == 3 or role != "entry")
    ]
    if count not in (2, 3) or len(vacant) != len(times):
        raise TypeError("write Surv(time, event) or Surv(entry, time, event)")
    return named | dict(zip(vacant, times, strict=True))


def _interval_roles(
    lower: Any, upper: Any, truncated_below: Any = None, truncated_above: Any = None
) -> dict[str, Any]:
    return {
        "lower": lower,
        "upper": upper,
        "truncated_below": truncated_below,
        "truncated_above": truncated_above,
    }


def _count_roles(y: Any) -> dict[str, Any]:
    return {"y": y}


_ROLES: dict[str, Callable[..., dict[str, Any]]] = {
    "Surv": _surv_roles,
    "Interval": _interval_roles,
    "Count": _count_roles,
}


def _by_role(kind: str, arguments: Any, named: dict[str, Any]) -> dict[str, Any]:
    try:
        inspect.signature(_ROLES[kind]).bind(*arguments, **named)
        roles = _ROLES[kind](*arguments, **named)
    except TypeError as error:
        raise FormulaError(f"Wrong arguments to {kind}: {error}.") from None
    return {role: value for role, value in roles.items() if value is not None}


def _from_arrays(kind: str, roles: dict[str, Any]) -> Outcome:
    lengths = {len(values) for values in roles.values() if np.ndim(values)}
    if len(lengths) != 1:
        raise InputError(
            f"The response needs columns of one length, but got lengths {sorted(lengths)}."
        )
    indexes = [values.index for values in roles.values() if isinstance(values, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError(f"The Series given to {kind} have different indexes. Align them first.")
    names = {role: str(getattr(values, "name", None) or role) for role, values in roles.items()}
    columns = {
        role: to_column(values if np.ndim(values) else np.full(max(lengths), values), names[role])
        for role, values in roles.items()
    }
    return Outcome(kind, columns, names, indexes[0] if indexes else None)


def Surv(*columns: Any, **named: Any) -> Outcome:
    """`Surv(time, event)` or `Surv(entry, time, event)`: right-censored times.

    `event` is 1 or True where the event was seen. An entry of 0 is no truncation.
    """
    return _from_arrays("Surv", _by_role("Surv", columns, named))


def Interval(
    lower: Any, upper: Any, truncated_below: Any = None, truncated_above: Any = None
) -> Outcome:
    """The response lies in (lower, upper]. Equal bounds are exact; a missing bound is open."""
    bounds = lower, upper, truncated_below, truncated_above
    return _from_arrays("Interval", _by_role("Interval", bounds, {}))


def Count(y: Any) -> Outcome:
    """Whole numbers from 0."""
    return _from_arrays("Count", {"y": y})


def outcome_of_argument(y: Any) -> Outcome:
    """The `y` of `fit(X, y)`."""
    if isinstance(y, Outcome):
        return y
    fields = getattr(getattr(y, "dtype", None), "names", None)
    if fields:
        events = [name for name in fields if y.dtype[name].kind == "b"]
        if len(fields) != 2 or len(events) != 1:
            raise InputError(
                "A record array needs one boolean field for the event and one for the time."
            )
        (time,) = set(fields) - set(events)
        return Surv(y[time], y[events[0]])
    if np.ndim(y) == 2:
        if np.shape(y)[1] != 1:
            raise InputError(
                "y has several columns. Say what they are with trams.Surv or trams.Interval."
            )
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else np.asarray(y)[:, 0]
    return _from_arrays("column", {"y": y})


@lru_cache(maxsize=256)
def parts_of(source: str) -> tuple[str, Mapping[str, Expression]]:
    """A formula's kind of response, and its expressions by their role."""
    expression = parse(source)
    if expression.is_learned or expression.wrapper == "offset":
        raise FormulaError(f"{expression.text} cannot be a response. Compute the column first.")
    kind = expression.wrapper or "column"
    return kind, _by_role(kind, *expression.arguments()) if expression.wrapper else {
        "y": expression
    }


def response_name(source: str) -> str:
    """The column itself, without Surv or Count around it."""
    kind, parts = parts_of(source)
    if kind == "Interval":  # dfs_lower and dfs_upper bound dfs
        names = [parts[role].text.strip("`") for role in ("lower", "upper")]
        stems = {re.sub(r"[_. ][^_. ]*$", "", name) for name in names}
        return stems.pop() if len(stems) == 1 else " to ".join(names)
    own = parts["time" if kind == "Surv" else "y"]
    return own.variables[0] if own.text.startswith("C(") else own.text.strip("`")


def response_of_cause(source: str, cause: Any) -> str:
    """The `Surv` whose only event is this cause."""
    parts = {role: own.tree for role, own in parts_of(source)[1].items()}
    parts["event"] = ast.Compare(parts["event"], [ast.Eq()], [ast.Constant(cause)])
    return f"Surv({', '.join(map(ast.unparse, parts.values()))})"


def outcome_of_formula(source: str, table: Table, training: bool) -> Outcome:
    kind, roles = parts_of(source)
    columns = {}
    for role, part in roles.items():
        value = evaluate(part, table, Learned(learning=training))
        value = value.labels if isinstance(value, Coded) else value
        if not isinstance(value, Column):
            raise FormulaError(f"{part.text} in the response is not a column.")
        if part.variables and part.text not in part.variables:
            undefined = is_missing(value) & table.complete(part.variables)
            table.refuse(undefined, f"{part.text} is undefined", "Correct or drop these rows.")
        columns[role] = value
    return Outcome(kind, columns, {role: part.text for role, part in roles.items()})
