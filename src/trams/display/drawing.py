"""What the plots share: axes, labels that stay text, and curves over any kind of response."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from trams.core.domain import Domain
from trams.core.errors import InputError
from trams.data import outcome
from trams.display.text import printable
from trams.models.base import Estimator
from trams.models.inference_methods import InferenceMethods

MOST_GROUPS = 8
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 0}
_LONGEST_LABEL = 60
_MOST_TICKS = 15


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt  # which chooses a backend

    return plt.subplots(figsize=size, layout="constrained")[1]


def label(text: Any) -> str:
    """Matplotlib reads dollar signs as mathematics, and hides labels that start with _."""
    shown = printable(str(text))
    shown = shown if len(shown) <= _LONGEST_LABEL else shown[: _LONGEST_LABEL - 1] + "…"
    return " " * shown.startswith("_") + shown.replace("$", r"\$")


def checked_model(model: Any) -> Estimator:
    if not isinstance(model, Estimator):
        raise InputError(f"This plot takes a fitted trams model, not a {type(model).__name__}.")
    return model


def having(model: Any, attribute: str, wanted: str) -> Any:
    if not hasattr(type(model), attribute):
        raise InputError(f"This plot takes {wanted}, not a {type(model).__name__}.")
    model._columns  # noqa: B018 - refuses a model that is not fitted
    return model


def with_limits(model: Any, what: str) -> InferenceMethods:
    if not isinstance(checked_model(model), InferenceMethods):
        raise InputError(f"{what} needs a maximum-likelihood model, not a {type(model).__name__}.")
    return model


def has_limits(model: Estimator) -> bool:
    if not isinstance(model, InferenceMethods) or not model._fitted.evidence:
        return False
    if model._fitted.random and model._fitted.random.effects != "zero":
        return False
    return model._fitted.evidence.total_weight is None or model._fitted.spec.weight_type is not None


def response_name(model: Estimator) -> str:
    return outcome.response_name(model._columns.response or "y")


def positions(ax: Axes, domain: Domain, y: Any, vertical: bool = False) -> Any:
    """Where values of the response lie along an axis, whose ticks this names after any levels."""
    axis = ax.yaxis if vertical else ax.xaxis
    if domain.kind == "count":
        axis.set_major_locator(MaxNLocator(integer=True))
    if domain.kind != "ordinal" or (
        domain.level_values is not None and len(domain.levels) > _MOST_TICKS
    ):
        return np.asarray(y, float)
    ticks = np.arange(0, len(domain.levels), -(-len(domain.levels) // _MOST_TICKS))
    axis.set_ticks(ticks, [label(domain.levels[tick]) for tick in ticks])
    return domain.encode(y)


def draw_curve(
    ax: Axes, x: Any, values: Any, limits: tuple[Any, Any] | None, style: str, **options: Any
) -> Any:
    """`style` is "line", "steps" or "points". Gives the curve's colour."""
    looks = {"steps": {"drawstyle": "steps-post"}, "points": {"marker": "o", "linewidth": 0.8}}
    (line,) = ax.plot(x, values, **(looks.get(style, {}) | options))  # type: ignore[operator]
    if limits is not None and style == "points":
        ax.vlines(x, *limits, color=line.get_color(), alpha=0.6)
    elif limits is not None:
        step: Any = "post" if style == "steps" else None
        ax.fill_between(x, *limits, step=step, color=line.get_color(), alpha=0.17, linewidth=0)
    return line.get_color()


def finish(ax: Axes, x_label: Any, y_label: Any, **legend: Any) -> Axes:
    ax.set(xlabel=label(x_label), ylabel=label(y_label))
    if ax.get_legend_handles_labels()[1]:
        ax.legend(frameon=False, **legend)
    return ax
