"""The functions that a formula may call."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS, ContrastsRegistry
from formulaic.transforms.contrasts import Contrasts, TreatmentContrasts

from trams.core.arrays import Floats, Ints
from trams.core.errors import InputError, quoted
from trams.data import limits
from trams.data.columns import Column, Labels, Numbers, as_labels
from trams.data.smooth import smooth_columns
from trams.data.table import Table

_CATEGORIES = 100  # more levels are rather names, which a model should not keep

ELEMENTWISE: dict[str, np.ufunc] = {
    name: getattr(np, name)
    for name in (
        *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square"),
        *("abs", "sign", "floor", "ceil", "minimum", "maximum", "power"),
        *("sin", "cos", "tan", "tanh", "arcsin", "arctan", "arcsinh", "arctanh"),
    )
} | {"round": np.rint}

# These learn constants, such as knots, from the training rows.
LEARNED: dict[str, Callable[..., Any]] = {
    name: TRANSFORMS[name]  # type: ignore[misc]
    for name in ("center", "scale", "poly", "bs", "cr", "cc")
} | {"s": smooth_columns}

CONTRASTS: dict[str, Callable[..., Contrasts]] = {
    f"contr.{name}": getattr(ContrastsRegistry, name)
    for name in ("treatment", "sum", "helmert", "diff", "poly", "SAS")
} | {"Treatment": TRANSFORMS["Treatment"]}  # type: ignore[dict-item]


@dataclass(frozen=True)
class Coded:
    """What C(...) returns."""

    labels: Labels
    contrasts: Contrasts


@dataclass(frozen=True)
class Columns:
    """What a spline or a polynomial returns."""

    by_name: dict[str, Floats]
    spans_intercept: bool


def categorical(column: Any, contrasts: Any = None, *, levels: Any = None) -> Coded:
    if not isinstance(column, Column):
        raise TypeError("C takes a column")
    if contrasts is not None and not isinstance(contrasts, Contrasts):
        raise TypeError("choose the reference level as in C(arm, contr.treatment('placebo'))")
    labels = as_labels(column)
    if levels is not None:
        unlisted = [level for level in labels.without_unused().levels if level not in levels]
        if unlisted:
            raise InputError(f"The levels given to C, {quoted(levels)}, lack {quoted(unlisted)}.")
        labels = labels.recoded(list(dict.fromkeys(levels)))
    ordered = labels.ordered or levels is not None or isinstance(column, Numbers)
    return Coded(
        Labels(labels.codes, labels.levels, ordered, True), contrasts or TreatmentContrasts()
    )


@dataclass
class Learned:
    """The constants of each call, by its text. They are only written while `learning`."""

    states: dict[str, dict[Any, Any]] = field(default_factory=dict)
    learning: bool = False
    repeats: Ints | None = None  # whole-number weights, so that they act as repeated rows

    def check_levels(self, column: Labels, name: str, table: Table) -> None:
        """Compared with text, a column that is coded anew would silently never be equal."""
        key, used = f"levels of {name}", column.without_unused()
        if self.learning and len(column.levels) <= _CATEGORIES:
            self.states[key] = {"levels": list(column.levels)}
        elif key in self.states:
            known = self.states[key]["levels"]
            new = [level for level in used.levels if level not in known]
            table.refuse_unseen(
                used.recoded(new).codes >= 0,
                f"Column {name!r} holds {quoted(new)}",
                f"The model knows {quoted(known)}.",
            )

    def apply(
        self, key: str, name: str, x: Floats, arguments: list[Any], options: dict[str, Any]
    ) -> Numbers | Columns:
        if name not in ("center", "scale"):
            sizes = [*arguments, *(options.get(word) for word in ("df", "degree", "knots", "k"))]
            for size in (len(size) if isinstance(size, list) else size for size in sizes):
                if isinstance(size, int | float):
                    limits.check_limit(f"columns in {key}", size, limits.SMOOTH_COLUMNS)
        if name == "bs":  # the default would refuse a new row just outside the training range
            options = {"extrapolation": "clip"} | options
        if not np.isfinite(x).all():
            return Numbers(x)  # the caller names the rows
        function = LEARNED[name]
        if self.learning and key not in self.states:
            self.states[key] = {}
            rows = x if self.repeats is None else np.repeat(x, self.repeats)
            function(rows, *arguments, _state=self.states[key], **options)
        result = function(x, *arguments, _state=copy.deepcopy(self.states[key]), **options)
        metadata = getattr(result, "__formulaic_metadata__", None)
        values = getattr(result, "__wrapped__", result)
        if isinstance(values, dict):
            columns = {
                str(label): np.asarray(column, dtype=float) for label, column in values.items()
            }
        elif values.ndim == 1:
            return Numbers(values)
        else:
            labels = getattr(metadata, "column_names", None) or range(values.shape[1])
            columns = {
                str(label): column.copy() for label, column in zip(labels, values.T, strict=True)
            }
        # Cubic regression splines sum to one unless centred, which formulaic does not record.
        sums_to_one = name in ("cr", "cc") and self.states[key].get("constraints") is None
        return Columns(columns, sums_to_one or bool(getattr(metadata, "spans_intercept", False)))
