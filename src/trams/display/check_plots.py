"""Plots that set a model beside the data."""

from typing import Any

import numpy as np
import scipy.special
from matplotlib.axes import Axes

from trams.core.arrays import Floats
from trams.core.errors import InputError, check_choice, check_count
from trams.core.seeds import seed_of
from trams.data.columns import Column
from trams.data.profiles import groups_of
from trams.data.rows import Rows, beside
from trams.display import drawing
from trams.display.drawing import GUIDE, draw_curve, finish, label, positions
from trams.evaluation.calibration import by_risk_group, drawn_log_survival
from trams.evaluation.observed import Observed
from trams.inference.nonparametric import Nonparametric

_QQ_POINTS = 600
_MOST_STEPS = 1000
_NAMES = {"sf": "P(Y > y)", "cdf": "P(Y ≤ y)"}


def _observed(model: Any, data: Any, y: Any, sample_weight: Any) -> Observed:
    return Observed.of(model, drawing.checked_model(model)._rows(data, y, sample_weight))


def nonparametric(
    estimate: Nonparametric,
    quantity: str = "sf",
    *,
    band: bool = False,
    level: float = 0.95,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """An ECDF, Kaplan-Meier or Turnbull estimate, as "sf" or "cdf". `style` is Matplotlib's."""
    if not isinstance(estimate, Nonparametric):
        raise InputError("This plot takes the result of trams.ecdf, kaplan_meier or turnbull.")
    check_choice("quantity", quantity, _NAMES)
    support, domain, ax = estimate.support, estimate.domain, drawing.axes(ax)
    steps = np.unique(np.linspace(0, len(support.lower) - 1, _MOST_STEPS).round().astype(np.intp))
    ends = np.column_stack([support.lower[steps], support.upper[steps]]).ravel()
    survival = np.column_stack([estimate.survival[steps], estimate.survival[steps + 1]]).ravel()
    ends, survival = ends[np.isfinite(ends)], survival[np.isfinite(ends)]
    heights = [survival]
    if band:
        # Each step's limits are those just before it and at it.
        at = np.where(
            np.arange(len(ends)) % 2 | domain.is_discrete, ends, np.nextafter(ends, -np.inf)
        )
        limits = estimate.confband(domain.decode(at), level)
        heights += [limits["lower"].to_numpy(), limits["upper"].to_numpy()]
    values, *bounds = heights if quantity == "sf" else [1 - own for own in heights]
    if "label" in style:
        style["label"] = label(style["label"])
    x = positions(ax, domain, domain.decode(ends))
    draw_curve(ax, x, values, tuple(bounds) or None, "line", **({"linewidth": 1} | style))
    return finish(ax, ax.get_xlabel(), ax.get_ylabel() or _NAMES[quantity])


def against_data(
    model: Any,
    data: Any = None,
    by: Any = None,
    quantity: str = "sf",
    *,
    y: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The model's curve, averaged over the rows, beside their nonparametric estimate.

    `by`, a column or its name, gives a pair of curves for each level, or each third of a number.
    """
    rows, column = drawing.checked_model(model)._rows(data, y, sample_weight), None
    if isinstance(by, str) and by in rows.table.names:
        column = rows.table[by]
    elif by is not None:
        column = beside(model._whole(data), by, "by")
        column = column if rows.positions is None else column[rows.positions]
    name = by if isinstance(by, str) else str(getattr(by, "name", None) or "group")
    return draw_against_data(model, rows, name, column, quantity, drawing.axes(ax))


def draw_against_data(
    model: Any, rows: Rows, name: str, column: Column | None, quantity: str, ax: Axes
) -> Axes:
    check_choice("quantity", quantity, _NAMES)
    observed, methods = Observed.of(model, rows), set()
    domain = observed.distribution.domain
    groups = {"": np.arange(len(observed.kept))}
    if column is not None:
        groups = groups_of(column[observed.kept], name, drawing.MOST_GROUPS)  # type: ignore[assignment]
    grid, style = domain.grid(200), "steps" if domain.is_discrete else "line"
    for text, own in groups.items():
        group = observed.take(own)
        expected, estimate = group.expected_survival(grid), group.nonparametric()
        values = expected if quantity == "sf" else 1 - expected
        x = positions(ax, domain, grid)
        colour = draw_curve(ax, x, values, None, style, linewidth=3, alpha=0.45, label=label(text))
        nonparametric(estimate, quantity, ax=ax, color=colour)
        methods.add(estimate.method)
    ax.plot([], [], color="0.3", linewidth=3, alpha=0.45, label="model")
    ax.plot([], [], color="0.3", linewidth=1, label=max(methods))
    ax.set_ylim(0, 1.02)
    return finish(ax, drawing.response_name(model), _NAMES[quantity])


def _drawn(model: Any, observed: Observed, random_state: Any) -> Floats:
    rows = observed.unweighted(getattr(model, "weight_type", None) != "sampling")
    return drawn_log_survival(rows.distribution, rows.response, seed_of(random_state))


def qq(
    model: Any,
    data: Any = None,
    *,
    y: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Each row's F(Y) on the normal scale, against what a right model would give.

    Censored and discrete values are drawn within their bounds, as in `trams.metrics.pit`. The grey
    region holds each point with a chance of 95%.
    """
    return draw_qq(model, _observed(model, data, y, sample_weight), random_state, drawing.axes(ax))


def draw_qq(model: Any, observed: Observed, random_state: Any, ax: Axes) -> Axes:
    residuals = np.sort(-scipy.special.ndtri_exp(_drawn(model, observed, random_state)))
    n = len(residuals)
    ranks = np.arange(1, n + 1)
    if n > _QQ_POINTS:  # evenly along the normal scale, which keeps every point in the tails
        reach = scipy.special.ndtri(0.5 / n)
        ranks = np.unique(
            np.ceil(n * scipy.special.ndtr(np.linspace(reach, -reach, _QQ_POINTS)))
        ).astype(int)
    lower, expected, upper = (
        scipy.special.ndtri(scipy.special.betaincinv(ranks, n + 1 - ranks, p))
        for p in (0.025, 0.5, 0.975)
    )
    ax.fill_between(expected, lower, upper, color="0.88", linewidth=0, zorder=0)
    ax.axline((0, 0), slope=1, **GUIDE)
    ax.plot(expected, residuals[ranks - 1], ".", markersize=4)
    return finish(ax, "normal quantile", "quantile residual")


def pit(
    model: Any,
    data: Any = None,
    *,
    bins: int = 10,
    y: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """The histogram of F(Y), which is flat for a right model, with each bar's 95% range in grey."""
    check_count("bins", bins, 2, 1000)
    values = -np.expm1(_drawn(model, _observed(model, data, y, sample_weight), random_state))
    ax, reach = drawing.axes(ax), 1.96 * np.sqrt((bins - 1) / len(values))
    ax.axhspan(max(1 - reach, 0), 1 + reach, color="0.88", linewidth=0, zorder=0)
    ax.axhline(1, **GUIDE)
    ax.hist(values, bins, range=(0, 1), density=True, histtype="step", linewidth=1.5)
    ax.set_xlim(0, 1)
    return finish(ax, "probability integral transform", "density")


def calibration(
    model: Any,
    data: Any = None,
    time: Any = None,
    *,
    bins: int = 5,
    y: Any = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Observed against predicted P(Y <= time), in groups of rising predicted risk.

    `time` defaults to the middle of the values at which rows end or are censored.
    """
    check_count("bins", bins, most=1000)
    observed = _observed(model, data, y, sample_weight)
    bounds, domain = observed.response.observed, observed.distribution.domain
    if time is None:
        ends = np.where(np.isfinite(bounds.upper), bounds.upper, bounds.lower)
        time = domain.decode(np.quantile(ends[np.isfinite(ends)], [0.5], method="lower"))[0]
    if domain.encode(time) > domain.highest:
        raise InputError(f"time must lie within the data, which end at {domain.highest:g}.")
    table = by_risk_group(observed.distribution, observed.response, time, bins, observed.weights)
    ax = drawing.axes(ax)
    draw_curve(
        ax, table["predicted"], table["observed"], (table["lower"], table["upper"]), "points"
    )
    span = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.axline((0, 0), slope=1, **GUIDE)
    ax.set(xlim=span, ylim=span)
    event = f"P(Y ≤ {time:.4g})" if isinstance(time, float) else f"P(Y ≤ {time})"
    return finish(ax, f"predicted {event}", f"observed {event}")
