"""The report: one HTML page that needs no other file and runs no script."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

import trams
from trams.core.errors import InputError, check_choice, listing
from trams.data.columns import Labels, as_labels
from trams.data.profiles import (
    FEW_VALUES,
    quantiles_of,
    setting,
    telling_values,
    typical_row,
    varied,
)
from trams.data.rows import Rows
from trams.display import check_plots, curve_plots, drawing, prose
from trams.display.sheet import Lines, rendered
from trams.display.text import number, p_equals, p_value
from trams.evaluation.observed import Observed
from trams.models import hypotheses, refits
from trams.models.fitted import Fitted

_COLOURS = "#0072b2 #d55e00 #009e73 #cc79a7 #e69f00 #56b4e9 #000000 #7f7f7f"  # for the colour-blind
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=_COLOURS.split()),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.family": "sans-serif",
    "legend.fontsize": "small",
    "svg.fonttype": "none",
    "svg.hashsalt": "trams",
}
_NO_BREAK = "\u00a0"
_NO_EVENT = "chance of no event so far"
_MOST_COEFFICIENTS = 40  # in a picture
_MOST_LEVELS = 7  # of the response, in a table
_MOST_TESTED_COLUMNS = 300
_MOST_VARYING_EFFECTS = 3


@dataclass(frozen=True)
class _Picture:
    title: str
    caption: str
    image: str

    @classmethod
    def of(cls, figure: Figure, title: str, caption: str) -> "_Picture":
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return cls(title, caption, base64.b64encode(buffer.getvalue()).decode())


def _panels(n_panels: int, height: float = 3.6) -> tuple[Figure, Any]:
    figure = Figure((9 if n_panels > 1 else 6.5, height), layout="constrained")
    return figure, figure.subplots(1, n_panels, squeeze=False)[0]


def report_page(model: Any, rows: Rows, by: str | None, title: str | None, level: float) -> str:
    summary, fitted = model.summary(level), model._fitted
    variables, response = fitted.encoder.variables, drawing.response_name(model)
    if by is not None:
        check_choice("variable", by, variables)
    ranked = [*fitted.encoder.shift.variables, *variables, None]
    page, sheet = _Page(model, rows, by or ranked[0], level), summary._sheet()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        parts = page.effects() | page.curves() | page.checks()
    return rendered(
        "report.html",
        title=title or summary.title,
        sheet=sheet,
        facts={name: sheet.facts[name] for name in sheet.facts if name not in ("Formula", "Rows")},
        counts=_counts(summary.row_counts, rows),
        variables=_variables(fitted, rows, response),
        is_adjusted=len(variables) > 1,
        in_words=prose.model_in_words(fitted, response),
        sentences=prose.effect_sentences(fitted, summary, rows.table, page.is_time),
        left_out=page.left_out,
        version=trams.__version__,
        **parts,
    )


def _counts(counts: dict[str, int], rows: Rows) -> Lines:
    names = {
        "used": "Used",
        "missing": "Left out for missing values",
        "zero weight": "Left out for zero weight",
    }
    return [
        ["Rows", "Count"],
        *([names.get(k, f"of these, {k}"), f"{n:,}"] for k, n in counts.items()),
        *([] if rows.weights is None else [["Total weight", f"{rows.weights.sum():,.6g}"]]),
    ]


def _variables(fitted: Fitted, rows: Rows, response: str) -> Lines:
    """Counts of identical rows add up; other weights only move the quartiles."""
    repeats = rows.weights if fitted.spec.weight_type == "frequency" else None
    lines = [["Variable", "Rows at each level, or median and quartiles"]]
    columns = {response: rows.outcome.columns["y"]} if "y" in rows.outcome.columns else {}
    for name, column in (columns | {name: rows.table[name] for name in rows.table.names}).items():
        labels = as_labels(column).without_unused()
        if isinstance(column, Labels) or len(labels.levels) <= FEW_VALUES:
            counts = zip(labels.levels, np.bincount(labels.codes, repeats), strict=True)
            lines.append(
                [name, listing((f"{level} ({count:,.0f})" for level, count in counts), 12)]
            )
        else:
            low, middle, high = quantiles_of(column.values, [0.25, 0.5, 0.75], rows.weights)
            lines.append([name, f"{middle:g} ({low:g} to {high:g})"])
    return lines


class _Page:
    def __init__(self, model: Any, rows: Rows, by: str | None, level: float) -> None:
        self.model, self.rows, self.by, self.level = model, rows, by, level
        self.fitted, self.interval = model._fitted, f"{100 * level:g}%"
        on_log_scale = self.fitted.predictor.basis.axis.lower == 0
        followed = "right-censored" in model.row_counts_ and on_log_scale
        self.is_time = self.fitted.response_kind == "Surv" or followed
        self.row = typical_row(rows.table, self.fitted.encoder.variables, rows.weights)
        self.left_out: list[str] = []

    @contextmanager
    def _if_possible(self, what: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.left_out.append(f"{what} is left out. {error}")

    def _others(self, variable: str | None) -> str:
        others = [setting({name: value}) for name, value in self.row.items() if name != variable]
        return f" Other variables are at typical values: {listing(others, 12)}." if others else ""

    def effects(self) -> dict[str, Any]:
        pictures, names = [], list(self.model.coef_.index[:_MOST_COEFFICIENTS])
        if len(names) > 1:
            figure, (ax,) = _panels(1, 0.9 + 0.3 * len(names))
            curve_plots.coefficients(self.model, names, level=self.level, ax=ax)
            caption = "An interval that crosses the grey line is compatible with no effect."
            some = (
                f"The first {len(names)} effects"
                if len(names) < len(self.model.coef_)
                else "Effects"
            )
            pictures.append(_Picture.of(figure, some, caption))
        encoder = self.fitted.encoder
        varying = (
            []
            if encoder.interacting.is_strata and len(names)
            else encoder.interacting.design.variables
        )
        for name in list(dict.fromkeys([*varying, *encoder.scale.variables]))[
            :_MOST_VARYING_EFFECTS
        ]:
            figure, (ax,) = _panels(1, 3.2)
            curve_plots.effects(
                self.model, name, at=self.row, data=self.rows.table, level=self.level, ax=ax
            )
            direction = "smaller" if self.fitted.predictor.sign > 0 else "larger"
            caption = (
                f"Above 0 it means {direction} values, and a flat curve is a constant effect. "
                f"Shading is the pointwise {self.interval} band.{self._others(name)}"
            )
            pictures.append(
                _Picture.of(figure, f"The effect of {name} along the response", caption)
            )
        return {"effect_figures": pictures}

    def curves(self) -> dict[str, Any]:
        values = (
            [None]
            if self.by is None
            else telling_values(self.rows.table[self.by], drawing.MOST_GROUPS)
        )
        new = varied(self.row, self.by, values)
        names = ["All rows"] if self.by is None else [setting({self.by: value}) for value in values]
        quantities = ("sf", "hazard") if self.is_time else ("pdf", "cdf")
        figure, axes = _panels(2)
        for ax, quantity in zip(axes, quantities, strict=True):
            labels = names if ax is axes[0] and self.by else [""] * len(names)
            curve_plots.curves(self.model, new, quantity, level=self.level, labels=labels, ax=ax)
        if self.is_time:
            axes[0].set_ylabel(_NO_EVENT)
        title = (
            "The chance of no event so far, and the rate of events"
            if self.is_time
            else "The fitted distribution"
        )
        caption = f"With pointwise {self.interval} confidence limits.{self._others(self.by)}"
        picture = _Picture.of(figure, title + f", by {self.by}" * bool(self.by), caption)
        columns, below = self._times(new) if self.is_time else self._values(new)
        lines = [
            ["", *columns],
            *zip(
                [name.replace(" = ", f"{_NO_BREAK}={_NO_BREAK}") for name in names],
                *columns.values(),
                strict=True,
            ),
        ]
        return {
            "curves": picture,
            "predictions": lines,
            "below_predictions": f"In brackets are {self.interval} confidence intervals. {below}",
        }

    def _values(self, new: pd.DataFrame) -> tuple[dict[str, list[str]], str]:
        levels = self.fitted.domain.levels
        if 0 < len(levels) <= _MOST_LEVELS:
            bands = {str(own): self.model.confband(new, own, "pdf", self.level) for own in levels}
            columns = {name: _cells(band, "{:.1%}".format) for name, band in bands.items()}
            return columns, "Each column is the chance of that level."
        named = {"Lower quartile": 0.25, "Median": 0.5, "Upper quartile": 0.75}
        return {name: self._quantile(new, p) for name, p in named.items()}, ""

    def _quantile(self, new: pd.DataFrame, p: float) -> list[str]:
        """A value past the data is not shown, since only the model's tail speaks for it."""
        domain = self.fitted.domain

        def shown(value: Any) -> str:
            if domain.kind == "ordinal":
                return f"{value:g}" if isinstance(value, float) else str(value)
            if not domain.lowest <= value <= domain.highest:
                return (
                    f"< {domain.lowest:.4g}" if value < domain.lowest else f"> {domain.highest:.4g}"
                )
            return f"{value:.0f}" if domain.is_discrete else number(value)

        return _cells(self.model.quantile_interval(new, p, self.level), shown)

    def _times(self, new: pd.DataFrame) -> tuple[dict[str, list[str]], str]:
        bounds = self.fitted.sample(self.rows).response.observed
        ends = np.where(np.isfinite(bounds.upper), bounds.upper, bounds.lower)
        early, late = (float(f"{t:.2g}") for t in np.quantile(ends[np.isfinite(ends)], [0.3, 0.8]))
        columns = {
            f"No event by {t:g}": _cells(
                self.model.confband(new, t, level=self.level), "{:.1%}".format
            )
            for t in (early, late)
        }
        columns["Median time"] = self._quantile(new, 0.5)
        means = self.model.restricted_mean_interval(new, late, self.level)
        columns[f"Mean time up to {late:g}"] = _cells(means, number)
        return columns, "A time past the end of follow-up is shown as greater than that end."

    def checks(self) -> dict[str, Any]:
        pictures, tests = [], {"proportionality": None, "verdict": ""}
        with self._if_possible("The comparison with the data"):
            figure, (ax,) = _panels(1)
            column, quantity = (
                self.rows.table[self.by] if self.by else None,
                "sf" if self.is_time else "cdf",
            )
            check_plots.draw_against_data(self.model, self.rows, str(self.by), column, quantity, ax)
            if self.is_time:
                ax.set_ylabel(_NO_EVENT)
            caption = (
                "Thick lines are the model's curves, averaged over the rows of a group. Thin ones "
                "come from the data alone. They should stay close."
            )
            pictures.append(_Picture.of(figure, "The model beside the data", caption))
        figure, (ax,) = _panels(1)
        check_plots.draw_qq(self.model, Observed.of(self.model, self.rows), 0, ax)
        caption = (
            "If the model has the right shape, points follow the line, mostly in the grey region."
        )
        if self.model.row_counts_.get("exact") != self.model.row_counts_["used"]:
            caption += (
                " Censored and discrete values are drawn at random within their bounds, which "
                "pulls the points towards the line."
            )
        pictures.append(_Picture.of(figure, "Quantile residuals", caption))
        if 0 < len(self.model.coef_) <= _MOST_TESTED_COLUMNS:
            with self._if_possible(f"The test of {prose.assumption(self.fitted)}"):
                tests = self._proportionality()
        return {"check_figures": pictures} | tests

    def _proportionality(self) -> dict[str, Any]:
        optimum = refits.optimum_of(self.fitted, self.rows)
        table = hypotheses.proportionality_table(self.fitted, optimum, None)
        p, assumption = table["p"].iloc[-1], prose.assumption(self.fitted)
        verdict = f"The data show no clear departure from {assumption} ({p_equals(p)})."
        if p < 0.05:
            verdict = (
                f"The data speak against {assumption} ({p_equals(p)}), most clearly for "
                f"{table['p'].iloc[:-1].idxmin()}. Read such an effect as an average, or let it "
                "vary by moving the term to the interacting part of the formula."
            )
        lines = [
            [str(name), f"{row['statistic']:.2f}", f"{row['df']:.0f}", p_value(row["p"])]
            for name, row in table.iloc[: 1 if len(table) == 2 else None].iterrows()
        ]
        heading = [f"Score test of {assumption}", "chi-squared", "df", "p"]
        return {"proportionality": [heading, *lines], "verdict": verdict}


def _cells(table: pd.DataFrame, shown: Any) -> list[str]:
    """A cell may break before its bracket, and nowhere else."""
    cells = []
    for line in table[["estimate", "lower", "upper"]].itertuples(index=False):
        estimate, lower, upper = (shown(value).replace(" ", _NO_BREAK) for value in line)
        interval = f" ({lower}{_NO_BREAK}to{_NO_BREAK}{upper})"
        cells.append(estimate + interval * (lower != upper or lower[0] not in "<>"))
    return cells
