"""Plots of what trees, forests and boosters learned."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from trams.core.errors import InputError, check_choice
from trams.data import limits
from trams.data.profiles import setting, telling_values, typical_row, varied
from trams.data.table import Table
from trams.display import drawing
from trams.display.drawing import GUIDE, draw_curve, finish, label, positions
from trams.display.text import p_equals

_PANEL_HEIGHT = 0.3
_MOST_BARS = 30


def tree(
    model: Any, new: Any = None, quantity: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The splits, with each leaf's distribution below it: "sf", "cdf", "pdf" or "hazard".

    `new` holds values of the model's own variables, with a curve for each row. Left out, they are
    typical, and the shift's first one varies.
    """
    nodes, learned = drawing.having(model, "nodes_", "a TransformationTree").nodes_, model._learned
    fitted, leaves = learned.fitted, nodes.index[nodes["is_leaf"]]
    limits.check_limit("leaves in one plot", len(leaves), limits.PLOTTED_LEAVES, "Set max_depth.")
    is_time = "right-censored" in fitted.evidence.row_counts
    quantity = quantity or ("sf" if is_time else "pdf")
    check_choice("quantity", quantity, ("sf", "cdf", "pdf", "hazard"))
    table, names = _own_rows(model, new)
    ax = drawing.axes(ax, (max(6.4, 1.8 * len(leaves)), 3.5 + 0.8 * nodes["depth"].max()))
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.set_axis_off()
    x = _draw_branches(ax, nodes, learned.trees.nodes[:, 2:])
    first, y, width = None, fitted.domain.grid(), 0.8 / len(leaves)
    for leaf in leaves:
        panel = ax.inset_axes((x[leaf] - width / 2, 0.0, width, _PANEL_HEIGHT), sharey=first)
        values = getattr(learned.model_at(leaf).distribution(table), quantity)(y)
        for index, own in enumerate(values):
            style = "steps" if fitted.domain.is_discrete else "line"
            draw_curve(
                panel, positions(panel, fitted.domain, y), own, None, style, color=f"C{index}"
            )
        panel.set_title(f"[{leaf}] {nodes['rows'][leaf]:,.0f} rows", fontsize="small")
        panel.tick_params(labelsize="x-small", labelleft=first is None)
        panel.set_xlabel(label(drawing.response_name(model)), fontsize="small")
        first = first or panel
    assert first is not None
    first.set_ylabel(quantity, fontsize="small")
    first.set_ylim(0, 1.02 if quantity in ("sf", "cdf") else None)
    if len(names) > 1:
        handles = [Line2D([], [], color=f"C{index}") for index in range(len(names))]
        ax.legend(handles, map(label, names), frameon=False, loc="upper right", fontsize="small")
    return ax


def _own_rows(model: Any, new: Any) -> tuple[Table, list[str]]:
    encoder = model._learned.fitted.encoder
    if new is not None:
        table = Table.of(new)
        return table, [f"row {index}" for index in table.index]
    if not encoder.variables:
        return Table.of_columns({}), [""]
    if model._training is None:
        raise InputError("A loaded tree holds no rows. Give the model's variables as new=.")
    rows, by = model._training, [*encoder.shift.variables, *encoder.variables][0]
    values = telling_values(rows.table[by], drawing.MOST_GROUPS)
    row = typical_row(rows.table, encoder.variables, rows.weights)
    return Table.of(varied(row, by, values)), [setting({by: value}) for value in values]


def _draw_branches(ax: Axes, nodes: pd.DataFrame, children: Any) -> Any:
    """Gives each node's place from left to right."""
    is_leaf, top = nodes["is_leaf"].to_numpy(), _PANEL_HEIGHT + 0.05
    x = (np.cumsum(is_leaf) - 0.5) / is_leaf.sum()
    y = 0.96 - (0.96 - top) * nodes["depth"].to_numpy() / max(nodes["depth"].max(), 1)
    text: dict[str, Any] = {"ha": "center", "va": "center"}
    for node in np.flatnonzero(~is_leaf)[::-1]:
        x[node], name = x[children[node]].mean(), nodes["feature"][node]
        for child in children[node]:
            ax.plot(
                x[[node, child, child]],
                [y[node], y[node], top if is_leaf[child] else y[child]],
                **GUIDE,
            )
            rule = nodes["rule"][child].removeprefix(name).strip().removeprefix("in ")
            lines = textwrap.wrap(rule, 22, max_lines=3, placeholder=" …")
            height = y[node] - 0.45 * (y[node] - y[child])
            blank = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            ax.text(
                x[child],
                height,
                "\n".join(map(label, lines)),
                bbox=blank,
                fontsize="x-small",
                **text,
            )
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": "0.3"}
        ax.text(
            x[node],
            y[node],
            f"{label(name)}\n{p_equals(nodes['p'][node])}",
            bbox=box,
            fontsize="small",
            **text,
        )
    return x


def risk_path(model: Any, *, ax: Axes | None = None) -> Axes:
    """A booster's loss after each step, dotted past the steps that each stage kept."""
    paths, ax, start = (
        drawing.having(model, "risk_path_", "a booster").risk_path_,
        drawing.axes(ax),
        0,
    )
    for name, stage in model._learned.stages.items():
        path = paths.loc[name].dropna(axis=1, how="all")
        for index, column in enumerate(path):
            kept, past = path[column].iloc[: stage.n_steps + 1], path[column].iloc[stage.n_steps :]
            ax.plot(start + kept.index, kept, color=f"C{index}", label=column * (name == "shift"))
            ax.plot(start + past.index, past, ":", color=f"C{index}", linewidth=1)
        start += stage.n_steps
        ax.axvline(start, **GUIDE)
    return finish(ax, "step", "minus the mean log-likelihood")


def importance(values: Any, *, ax: Axes | None = None) -> Axes:
    """Bars for a table from `permutation_importance`, with 95% limits, or for `selected_`."""
    if not isinstance(values, pd.Series) and "importance" not in getattr(values, "columns", ()):
        raise InputError("This plot takes model.permutation_importance() or model.selected_.")
    shown, ax = values.iloc[:_MOST_BARS], drawing.axes(ax)
    is_count = isinstance(values, pd.Series)
    sizes, reach = (shown, None) if is_count else (shown["importance"], 1.96 * shown["se"])
    ax.barh(np.arange(len(shown)), sizes, xerr=reach, ecolor="0.3")
    ax.set_yticks(np.arange(len(shown)), [label(name) for name in shown.index])
    ax.invert_yaxis()
    return finish(ax, values.name if is_count else "fall in log score when shuffled", "")


def partial_dependence(
    model: Any, feature: str, statistic: Any = "median", *, ax: Axes | None = None, **options: Any
) -> Axes:
    """The learner's `partial_dependence`, whose arguments these are."""
    found = drawing.having(model, "partial_dependence", "a learner").partial_dependence(
        feature, statistic, **options
    )
    ax, is_number = drawing.axes(ax), found.index.dtype.kind in "iuf"
    x = found.index if is_number else np.arange(len(found))
    if not is_number:
        ax.set_xticks(x, [label(level) for level in found.index])
    draw_curve(ax, x, found.to_numpy(), None, "line" if is_number else "points")
    return finish(ax, feature, f"average {found.name or 'prediction'}")


def training(model: Any, *, ax: Axes | None = None) -> Axes:
    """A network's loss after each epoch, on the training rows and on the held-out ones."""
    history, ax = drawing.having(model, "history_", "a network").history_, drawing.axes(ax)
    for name, losses in history.dropna(axis=1, how="all").items():
        ax.plot(history.index, losses, label=name.removesuffix("_loss"))
    return drawing.finish(ax, "epoch", "loss")
