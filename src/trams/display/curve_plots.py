"""Plots of what a model predicts, and of its effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import AutoLocator, FormatStrFormatter, LogLocator, NullLocator

from trams.core.domain import Domain
from trams.core.errors import InputError, check_choice
from trams.data import limits
from trams.data.columns import Column, Labels, as_labels
from trams.data.profiles import setting, telling_values, typical_row, varied
from trams.data.table import Table
from trams.display import drawing, wording
from trams.display.coefficients import ratios_of
from trams.display.drawing import GUIDE, draw_curve, finish, label, positions
from trams.inference.functionals import CURVES, DENSITIES

_NAMES = {
    "cdf": "P(Y ≤ y)",
    "sf": "P(Y > y)",
    "pdf": "density",
    "cumhazard": "cumulative hazard",
    "odds": "odds of Y ≤ y",
    "transformation": "transformation h(y | x)",
}
_FAR_LOG_ODDS = 7.0
_BANDS = ("auto", "pointwise", "simultaneous")


def quantity_name(quantity: str, domain: Domain) -> str:
    plain = quantity.removeprefix("log")
    name = "probability" if plain == "pdf" and domain.is_discrete else _NAMES.get(plain, plain)
    return name if plain == quantity else f"log {name}"


def _band(model: Any, band: Any) -> str | None:
    if band is None or band is False:
        return None
    band = "pointwise" if band is True else band
    check_choice("band", band, _BANDS)
    if band == "auto":
        return "pointwise" if drawing.has_limits(model) else None
    drawing.with_limits(model, "A band")
    return str(band)


def row_labels(model: Any, table: Table) -> list[str]:
    """By the variables in which the rows differ, or else by the rows' index."""
    names = [
        name for name in model._columns.variables if np.ndim(table.raw(name)[:1].tolist()[0]) == 0
    ]
    columns = {name: as_labels(table[name]) for name in names}
    differing = {name: own for name, own in columns.items() if np.ptp(own.codes)}
    if not 0 < len(differing) <= 3:
        return [f"row {index}" for index in table.index]
    return [
        setting({name: (*own.levels, "missing")[own.codes[i]] for name, own in differing.items()})
        for i in range(len(table))
    ]


def curves(
    model: Any,
    new: Any,
    quantity: str = "sf",
    y: Any = None,
    *,
    band: str | None = "auto",
    level: float = 0.95,
    versus: Any = None,
    given_survival: Any = None,
    labels: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A curve for each row: "sf", "cdf", "pdf", "hazard" or another method of the distribution.

    `band` is "pointwise", "simultaneous" or None; by default, pointwise where the model has one.
    With `versus`, the curves are differences from that row's. `given_survival` is a time.
    """
    check_choice("quantity", quantity, CURVES)
    table, band = drawing.checked_model(model)._table(new), _band(model, band)
    if not len(table):
        raise InputError("There are no rows to draw.")
    limits.check_limit("curves in one plot", len(table), limits.PLOTTED_CURVES, "Choose some rows.")
    if labels is not None and len(labels) != len(table):
        raise InputError(f"There are {len(table):,} rows, but {len(labels):,} labels.")
    distribution = model.predict_distribution(table)
    domain = distribution.domain
    y = domain.grid(200) if y is None else np.atleast_1d(y)
    if band or versus is not None:
        found = drawing.with_limits(model, "A difference").confband(
            table,
            y,
            quantity,
            level,
            simultaneous=band == "simultaneous",
            versus=versus,
            given_survival=given_survival,
        )
        values, *ends = (
            found[["estimate", "lower", "upper"]].to_numpy().T.reshape(3, len(table), -1)
        )
        if not domain.is_discrete:  # where nearly no rows lie, a band would only be a spike
            ends = np.where(np.abs(distribution.logodds(y)) < _FAR_LOG_ODDS, ends, np.nan)
    else:
        own = (
            distribution if given_survival is None else distribution.given_survival(given_survival)
        )
        values = getattr(own, quantity)(y)
    ax = drawing.axes(ax)
    x, style = positions(ax, domain, y), _style(domain, quantity)
    is_named = labels is not None or 1 < len(table) <= 12
    names = labels if labels is not None else row_labels(model, table) if is_named else None
    for i, own in enumerate(values):
        named = {} if names is None else {"label": label(names[i])}
        dodge = 0.3 * ((i + 0.5) / len(values) - 0.5) * (style == "points")
        draw_curve(ax, x + dodge, own, (ends[0][i], ends[1][i]) if band else None, style, **named)
    name = quantity_name(quantity, domain)
    if versus is not None:
        ax.axhline(0, **GUIDE)
    elif quantity in ("cdf", "sf"):
        ax.set_ylim(0, 1.02)
    elif quantity in ("pdf", "hazard", "cumhazard") and np.isfinite(values).any():
        # Where data are few, a band's top would dwarf the curves.
        ax.set_ylim(0, min(ax.get_ylim()[1], 2 * values[np.isfinite(values)].max() or np.inf))
    return finish(
        ax, drawing.response_name(model), f"difference in {name}" if versus is not None else name
    )


def _style(domain: Domain, quantity: str) -> str:
    if not domain.is_discrete:
        return "line"
    return "points" if quantity in DENSITIES or domain.level_values is None else "steps"


def transformation(model: Any, new: Any, y: Any = None, **options: Any) -> Axes:
    """Each row's h(y | x). The options are those of `curves`."""
    return curves(model, new, "transformation", y, **options)


def profile(model: Any, variable: str, data: Any, at: Any) -> tuple[dict[str, Any], Any]:
    """The row whose other variables stay put, and the variable's column."""
    variables = drawing.checked_model(model)._columns.variables
    check_choice("variable", variable, variables)
    rows = model._rows(None) if data is None else None
    table, weights = (rows.table, rows.weights) if rows else (model._table(data), None)
    return typical_row(table, variables, weights, at), table[variable]


def values_along(ax: Axes, column: Column) -> tuple[Any, Any, str]:
    """Values that span a variable, their places on the x axis, and how to draw over them."""
    values: Any = as_labels(column).without_unused().levels
    if isinstance(column, Labels):
        ax.set_xticks(range(len(values)), [label(value) for value in values])
        return values, np.arange(len(values)), "points"
    if len(values) > drawing.MOST_GROUPS:
        values = np.linspace(np.nanmin(column.values), np.nanmax(column.values), 60)
        values = np.unique(values.round().astype(int)) if column.dtype == "i" else values
    return values, np.array(values, float), "line"


def quantiles(
    model: Any,
    along: str,
    p: Any = (0.1, 0.25, 0.5, 0.75, 0.9),
    *,
    at: Any = None,
    data: Any = None,
    band: bool = False,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Quantiles of the response along a variable, dashed where they lie beyond the data.

    Other variables are as `at` gives them, or else at their median or most frequent level.
    """
    row, column = profile(model, along, data, at)
    ax = drawing.axes(ax)
    values, x, style = values_along(ax, column)
    new, p = varied(row, along, values), np.atleast_1d(p)
    distribution = model.predict_distribution(new)
    found = [distribution.quantile(p)]
    beyond = distribution.extrapolated(found[0], paired=True)
    if band:
        table = drawing.with_limits(model, "A band").quantile_interval(new, p, level)
        found += [table[end].to_numpy().reshape(len(new), -1) for end in ("lower", "upper")]
    heights, *ends = (positions(ax, distribution.domain, own, vertical=True) for own in found)
    for k in np.argsort(p):
        limits = (ends[0][:, k], ends[1][:, k]) if band else None
        inside = np.where(beyond[:, k], np.nan, heights[:, k])
        colour = draw_curve(ax, x, inside, limits, style, label=f"{100 * p[k]:g}%")
        if beyond[:, k].any():
            draw_curve(
                ax, x, heights[:, k], None, style, color=colour, linestyle="--", fillstyle="none"
            )
    ax.margins(y=0.14)
    legend = {
        "ncols": min(len(p), 5),
        "loc": "upper center",
        "columnspacing": 0.8,
        "handlelength": 1,
    }
    return finish(ax, along, drawing.response_name(model), **legend)


def effects(
    model: Any,
    variable: str,
    y: Any = None,
    *,
    at: Any = None,
    data: Any = None,
    band: str | None = "auto",
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A variable's effect at each value of the response, in the units and sign of `coef_`.

    It is that of each level against the first, or of one unit more around the variable's value
    in `at`. It is on h, or in a model of hazards on their log. Other variables are as in
    `quantiles`.
    """
    fitted = drawing.with_limits(model, "This plot")._fitted
    model = model.with_effects("zero") if fitted.random else model
    row, column = profile(model, variable, data, at)
    factors = (f for design in fitted.encoder.designs for f in design.factors if f.levels)
    if (
        isinstance(column, Labels)
        or column.dtype == "b"
        or any(f.variables == (variable,) for f in factors)
    ):
        first, *others = telling_values(as_labels(column), drawing.MOST_GROUPS + 1)
        names, unit = [f"{value} against {first}" for value in others], 1.0
    else:
        low, high = np.nanmin(column.values), np.nanmax(column.values)
        first = float(np.clip(row[variable] - (high - low) / 200, low, high - (high - low) / 100))
        others, names, unit = [first + (high - low) / 100], [""], (high - low) / 100
    domain, band, named = fitted.domain, _band(model, band), wording.ratio(fitted)
    is_hazard = fitted.predictor.link_name == "cloglog" and not domain.is_discrete
    quantity, scale = "loghazard" if is_hazard else "transformation", "shift"
    if named and (is_hazard or fitted.predictor.link_name == "logit"):
        scale = "minus " * (named[1] < 0) + "log " + named[0].split(" of ")[0]
    y = _central_values(model, varied(row, None, [0])) if y is None else np.atleast_1d(y)
    new, versus = varied(row, variable, others), varied(row, variable, [first])
    if band:
        table = model.confband(
            new, y, quantity, level, simultaneous=band == "simultaneous", versus=versus
        )
        found = table[["estimate", "lower", "upper"]].to_numpy().T.reshape(3, len(new), -1)
    else:
        own, other = (
            getattr(model.predict_distribution(rows), quantity)(y) for rows in (new, versus)
        )
        found = (own - other)[None]
    ax, found = drawing.axes(ax), found * fitted.predictor.sign / unit
    x = positions(ax, domain, y)
    for (values, *ends), name in zip(found.swapaxes(0, 1), names, strict=True):
        style = "points" if domain.is_discrete and len(y) < 30 else "line"
        draw_curve(ax, x, values, tuple(ends) or None, style, label=label(name))
    ax.axhline(0, **GUIDE)
    return finish(
        ax,
        drawing.response_name(model),
        f"{scale} {'per unit of' if names == [''] else 'for'} {variable}",
    )


def _central_values(model: Any, row: pd.DataFrame) -> Any:
    """In the tails of the response, an effect is too uncertain to draw."""
    distribution = model.predict_distribution(row)
    domain = distribution.domain
    if domain.kind == "ordinal":
        return domain.grid()[:-1]
    low, high = np.clip(distribution.quantile([0.02, 0.98])[0], domain.lowest, domain.highest)
    return Domain(domain.kind, (), low, high).grid() if low < high else domain.grid()


def coefficients(
    model: Any,
    terms: Any = None,
    *,
    ratios: bool = True,
    method: str = "wald",
    level: float = 0.95,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """The coefficients with their intervals, as hazard or odds ratios where the link gives those.

    `terms`, `method` and further options are those of `confint`.
    """
    fitted = drawing.with_limits(model, "This plot")._fitted
    table = model.confint(method, level, terms=terms, **options)
    if not len(table):
        raise InputError("The model has no coefficients to draw.")
    table["estimate"] = pd.Series(fitted.coefficients, fitted.coefficient_names)
    named = wording.ratio(fitted) if ratios and table.index.isin(model.coef_.index).all() else None
    table = ratios_of(table, named[1]) if named else table
    ax, y = drawing.axes(ax), np.arange(len(table))
    (points,) = ax.plot(table["estimate"], y, "s", markersize=5)
    ax.hlines(y, table["lower"], table["upper"], color=points.get_color())
    ax.axvline(1 if named else 0, **GUIDE)
    ax.set_yticks(y, [label(name) for name in table.index])
    ax.set_ylim(len(table) - 0.5, -0.5)
    if named:
        _log_scale(ax)
    name = named[0].replace("<=", "≤") if named else "coefficient"
    return finish(ax, f"{name}, with {100 * level:g}% interval", "")


def _log_scale(ax: Axes) -> None:
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1.0,) if decades > 3 else (1.0, 2.0, 5.0) if decades > 1 else (1, 1.5, 2, 3, 5, 7)
    ax.xaxis.set_major_locator(LogLocator(subs=steps) if decades > 0.5 else AutoLocator())
    ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.xaxis.set_minor_locator(NullLocator())
