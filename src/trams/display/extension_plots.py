"""Plots of random effects, smooth terms, penalties, competing risks, paths and joint models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from trams.core.errors import InputError, check_choice
from trams.data import limits
from trams.data.columns import as_labels
from trams.data.profiles import groups_of, setting, varied
from trams.data.rows import beside
from trams.display import drawing, wording
from trams.display.curve_plots import profile, quantity_name, row_labels, values_along
from trams.display.drawing import GUIDE, draw_curve, finish, label, positions
from trams.evaluation.observed import Observed
from trams.inference.aalen_johansen import AalenJohansen
from trams.inference.functionals import CURVES
from trams.models import smooths

_MOST_NAMED = 40  # groups
_MOST_LABELLED = 8  # coefficients
_DASHES = ("-", "--", ":", "-.")


def smooth(
    model: Any,
    term: str,
    *,
    by: str | None = None,
    at: Any = None,
    band: str | None = "pointwise",
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A smooth term's curve with its band, for each level of a factor `by` that multiplies it."""
    fitted = drawing.with_limits(model, "This plot")._fitted
    check_choice("band", band or "pointwise", ("pointwise", "simultaneous"))
    design, name, variable, _ = smooths.one_term(fitted, term)
    factors = {
        f.variables[0]: f.levels for f in design.factors if f.levels and f.name in f.variables
    }
    by = by or next((own for own in factors if own not in (at or {})), None)
    if by is not None:
        check_choice("factor", by, factors)
    ax = drawing.axes(ax)
    for values in [{by: value} for value in factors[by]] if by else [{}]:
        options = {"at": dict(at or {}) | values, "simultaneous": band == "simultaneous"}
        table = model.smooth_effect(term, level=level, **options)
        ends = (table["lower"], table["upper"]) if band else None
        draw_curve(ax, table.index, table["estimate"], ends, "line", label=label(setting(values)))
    ax.axhline(0, **GUIDE)
    named = wording.ratio(fitted) if design.factors[0] in fitted.encoder.shift.factors else None
    scale = f": {'minus ' * (named[1] < 0)}log {named[0].split(' of ')[0]}" if named else ""
    return finish(ax, variable, name + scale)


def random_effects(
    model: Any,
    term: str | None = None,
    grouping: str | None = None,
    *,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The groups' effects in rising order, with their intervals. By default, the first term's."""
    table = drawing.having(model, "random_effects", "a mixed model").random_effects(level)
    for column, value in (("grouping", grouping), ("term", term)):
        check_choice(column, value or table[column].iloc[0], table[column].unique().tolist())
        table = table[table[column] == (value or table[column].iloc[0])]
    table, ax = table.sort_values("estimate"), drawing.axes(ax)
    y, is_named = np.arange(len(table)), len(table) <= _MOST_NAMED
    (points,) = ax.plot(table["estimate"], y, "o", markersize=4 if is_named else 1.5)
    ax.hlines(y, table["lower"], table["upper"], color=points.get_color(), alpha=0.5, linewidth=1)
    ax.axvline(0, **GUIDE)
    if is_named:
        ax.set_yticks(y, [label(name) for name in table["group"]])
    first = table.iloc[0]
    return finish(
        ax, f"effect on {first['term']}", first["grouping"] + ", by rank" * (not is_named)
    )


def penalty_path(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each penalised coefficient, per standard deviation of its column, as the penalty falls."""
    path = drawing.having(model, "path_", "a Lasso, Ridge or ElasticNet")._path
    values, ax = path.fitted.predictor.sign * path.coefficients, drawing.axes(ax)
    order = np.lexsort((-np.abs(values[-1]), -np.abs(values[path.chosen])))[: limits.PLOTTED_CURVES]
    names = path.standardised.names
    for index in order[:_MOST_LABELLED]:
        ax.plot(path.alphas, values[:, index], label=label(names[index]))
    if len(order) > _MOST_LABELLED:
        ax.plot(path.alphas, values[:, order[_MOST_LABELLED:]], color="0.75", lw=0.6, zorder=1)
    return _along_penalty(ax, model, "standardised coefficient")


def penalty_scores(model: Any, *, ax: Axes | None = None) -> Axes:
    """The cross-validated log score as the penalty falls, with the error of its gap to the best."""
    table = drawing.having(model, "path_", "a Lasso, Ridge or ElasticNet").scores_.dropna()
    if not len(table):
        raise InputError("The model was given its alpha, so it has no cross-validated scores.")
    ax, score = drawing.axes(ax), table["log_score"]
    draw_curve(ax, table.index, score, (score - table["se"], score + table["se"]), "line")
    return _along_penalty(ax, model, "cross-validated log score")


def _along_penalty(ax: Axes, model: Any, name: str) -> Axes:
    ax.axvline(model.alpha_, **GUIDE)
    ax.set_xscale("log")
    ax.xaxis.set_inverted(True)
    return finish(ax, "alpha", name, fontsize="small")


def incidence(
    model: Any,
    new: Any,
    cause: Any = None,
    y: Any = None,
    *,
    labels: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each row's cumulative incidence of one cause, or of each."""
    table = drawing.having(model, "causes_", "a CompetingRisks model")._table(new)
    limits.check_limit("curves in one plot", len(table), limits.PLOTTED_CURVES, "Choose some rows.")
    distribution, ax = model.predict_distribution(table), drawing.axes(ax)
    y = np.linspace(0, distribution.domain.highest, 200) if y is None else np.atleast_1d(y)
    names = labels if labels is not None else row_labels(model, table) if len(table) > 1 else [""]
    for k, own in enumerate(model.causes_ if cause is None else [cause]):
        for i, (values, name) in enumerate(zip(distribution.incidence(y, own), names, strict=True)):
            text = label(", ".join(filter(None, [str(own), str(name)]))) * (len(table) <= 6)
            look = (f"C{i}", _DASHES[k % 4]) if len(table) > 1 else (f"C{k}", "-")
            ax.plot(y, values, color=look[0], linestyle=look[1], label=text)
    ax.set_ylim(bottom=0)
    return finish(ax, drawing.response_name(model), "cumulative incidence")


def incidence_against_data(
    model: Any,
    data: Any,
    by: Any = None,
    cause: Any = None,
    *,
    y: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The model's incidences, averaged over the rows, beside their Aalen-Johansen estimate."""
    rows = drawing.having(model, "causes_", "a CompetingRisks model")._rows(data, y, sample_weight)
    observed, ax = Observed.of(model, rows), drawing.axes(ax)
    if np.isfinite(observed.response.seen_within.lower).any():
        raise InputError("Rows that enter late have no incidence from 0 to average.")
    groups: dict[str, Any] = {"": np.arange(len(observed.kept))}
    if by is not None:
        column = beside(model._whole(data), by, "by")
        column = column if rows.positions is None else column[rows.positions]
        groups = groups_of(column[observed.kept], by if isinstance(by, str) else "group", 4)
    for text, members in groups.items():
        group = observed.take(members)
        estimate = AalenJohansen.of(group.response, group.distribution.domain, group.weights)
        grid, some = np.linspace(0, estimate.times[-1], 300), group.averaged()
        for own in model.causes_ if cause is None else [cause]:
            curves = some.distribution.incidence(grid, own)  # type: ignore[attr-defined]
            name = label(", ".join(filter(None, [str(own), text])))
            expected = np.average(curves, axis=0, weights=some.weights)
            colour = draw_curve(ax, grid, expected, None, "line", lw=3, alpha=0.45, label=name)
            draw_curve(ax, grid, estimate.incidence(grid, own), None, "steps", color=colour, lw=1)
    ax.plot([], [], color="0.3", linewidth=3, alpha=0.45, label="model")
    ax.plot([], [], color="0.3", linewidth=1, label="Aalen-Johansen")
    ax.set_ylim(bottom=0)
    return finish(ax, drawing.response_name(model), "cumulative incidence")


def paths(
    model: Any,
    episodes: Any,
    groups: Any = None,
    quantity: str = "sf",
    y: Any = None,
    *,
    start: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each subject's curve along its episodes, as `predict_path` gives it."""
    check_choice("quantity", quantity, CURVES)
    table = drawing.checked_model(model)._table(episodes)
    distribution, names = model.predict_path(table, groups, start=start), [""]
    limits.check_limit("curves in one plot", len(distribution), limits.PLOTTED_CURVES)
    if groups is not None:
        subjects = as_labels(beside(table, groups, "groups"))
        names = [str(subjects.levels[code]) for code in dict.fromkeys(subjects.codes.tolist())]
    y, ax = distribution.domain.grid(400) if y is None else np.atleast_1d(y), drawing.axes(ax)
    for values, name in zip(getattr(distribution, quantity)(y), names, strict=True):
        ax.plot(y, values, label=label(name) * (len(names) <= 12))
    ax.set_ylim(*(0, 1.02) if quantity in ("sf", "cdf") else ())
    return finish(ax, drawing.response_name(model), quantity_name(quantity, distribution.domain))


def joint(model: Any, new: Any, outcomes: Any = (0, 1), *, ax: Axes | None = None) -> Axes:
    """Two outcomes' joint density for one row: contours, or shades where one has levels."""
    whole = drawing.having(model, "correlation_", "a Multivariate model").predict_distribution(new)
    if len(whole) != 1 or len(outcomes) != 2:
        raise InputError("This plot is of two outcomes in one row. Choose those.")
    names = [whole.names[whole._position(name)] for name in outcomes]
    domains = [whole.marginal(name).domain for name in names]
    grids = [_grid(whole.marginal(name)) for name in names]
    cells = {name: own.ravel() for name, own in zip(names, np.meshgrid(*grids), strict=True)}
    density = whole[np.zeros(len(cells[names[0]]), int)].pdf(cells).reshape(len(grids[1]), -1)
    ax = drawing.axes(ax)
    x, y = positions(ax, domains[0], grids[0]), positions(ax, domains[1], grids[1], vertical=True)
    if any(own.is_discrete for own in domains):
        ax.pcolormesh(x, y, density, cmap="Blues", shading="nearest")
    else:
        ax.contour(x, y, density, density.max() * 0.5 ** np.arange(6, 0.4, -1), cmap="viridis_r")
    return finish(ax, *names)


def _grid(margin: Any) -> Any:
    if margin.domain.kind == "ordinal":
        return margin.domain.grid()
    room = 0.05 * (margin.domain.highest - margin.domain.lowest)
    reach = margin.domain.lowest - room, margin.domain.highest + room
    low, high = np.clip(margin.quantile([0.001, 0.999])[0], *reach)
    y = np.linspace(low, high, 100)
    return np.unique(y.round()) if margin.domain.is_discrete else y


def intervals(
    model: Any, along: str, data: Any, level: float = 0.9, *, at: Any = None, ax: Axes | None = None
) -> Axes:
    """The median and the conformal interval along a variable, with the others as in `quantiles`."""
    row, column = profile(
        drawing.having(model, "predict_interval", "a Conformal model"), along, data, at
    )
    ax = drawing.axes(ax)
    values, x, style = values_along(ax, column)
    new = varied(row, along, values)
    distribution, ends = model.predict_distribution(new), model.predict_interval(new, level)
    median, lower, upper = (
        positions(ax, distribution.domain, own, vertical=True)
        for own in (distribution.median(), ends["lower"], ends["upper"])
    )
    text = f"median, with {100 * level:g}% prediction interval"
    draw_curve(ax, x, median, (lower, upper), style, label=text)
    return finish(ax, along, drawing.response_name(model))
