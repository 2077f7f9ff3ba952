"""The report: one HTML page that needs no other file and runs no script."""

from functools import cached_property
from typing import Any

import numpy as np

import trams
from trams.core.errors import InputError, check_choice, listing
from trams.core.response import Response
from trams.data.expressions import parse
from trams.data.profiles import (
    setting,
    telling_values,
    typical_row,
    varied,
)
from trams.data.rows import Rows
from trams.display import check_plots, curve_plots, drawing, extension_plots, prose, report_tables
from trams.display.pictures import Omissions, Picture, panels, report_style
from trams.display.sheet import rendered
from trams.display.text import p_equals, p_value
from trams.evaluation.observed import Observed
from trams.models import hypotheses, refits

_NO_EVENT = "chance of no event so far"
_MOST_COEFFICIENTS = 40  # in a picture
_MOST_TESTED_COLUMNS = 300
_MOST_VARYING_EFFECTS = 3


def report_page(
    model: Any, rows: Rows, by: str | None, at: Any, times: Any, title: str | None, level: float
) -> str:
    summary, fitted = model.summary(level), model._fitted
    variables, response = fitted.encoder.variables, drawing.response_name(model)
    if by is not None:
        check_choice("variable", by, variables)
    ranked = [*fitted.encoder.shift.variables, *variables, None]
    page, sheet = _Page(model, rows, by or ranked[0], at, level), summary._sheet()
    with report_style():
        parts = page.effects() | page.curves(times) | page.checks()
    return rendered(
        "report.html",
        title=title or summary.title,
        sheet=sheet,
        facts={name: sheet.facts[name] for name in sheet.facts if name not in ("Formula", "Rows")},
        counts=report_tables.counts(summary.row_counts, rows),
        variables=report_tables.variables(fitted, rows, response),
        is_adjusted=len(variables) > 1,
        in_words=prose.model_in_words(fitted, response, page.is_time),
        sentences=prose.effect_sentences(fitted, summary, rows.table, page.is_time),
        left_out=page.omissions.reasons,
        version=trams.__version__,
        **parts,
    )


class _Page:
    def __init__(self, model: Any, rows: Rows, by: str | None, at: Any, level: float) -> None:
        self.model, self.rows, self.by, self.level = model, rows, by, level
        self.checked = model
        if model._fitted.random:
            self.model, self.checked = model.with_effects("zero"), model.with_effects("marginal")
        self.fitted, self.interval = model._fitted, f"{100 * level:g}%"
        on_log_scale = self.fitted.predictor.basis.axis.lower == 0
        followed = "right-censored" in model.row_counts_ and on_log_scale
        self.is_time = self.fitted.response_kind == "Surv" or followed
        self.row = typical_row(rows.table, self.fitted.encoder.variables, rows.weights, at)
        self.omissions = Omissions()

    def _others(self, variable: str | None) -> str:
        others = [setting({name: value}) for name, value in self.row.items() if name != variable]
        others += ["random effects of 0"] * bool(self.fitted.random)
        return f" Other variables are held at {listing(others, 12)}." if others else ""

    def effects(self) -> dict[str, Any]:
        pictures, names = [], []
        design = self.fitted.encoder.shift
        curved = {f.name for f in design.factors if f.levels is None and len(f.full) > 1}
        for name in design.names:  # a spline's coefficients mean nothing one by one
            if not any(f"{term}[" in name for term in curved):
                names.append(name)
        shown = names[:_MOST_COEFFICIENTS]
        if len(names) > 1:
            figure, (ax,) = panels(1, 0.9 + 0.3 * len(shown))
            curve_plots.coefficients(self.model, shown, level=self.level, ax=ax)
            caption = "An interval that crosses the grey line is compatible with no effect."
            some = "Effects" if shown == names else f"The first {len(shown)} effects"
            pictures.append(Picture.of(figure, some, caption))
        encoder = self.fitted.encoder
        varying = (
            []
            if encoder.interacting.is_strata and len(names)
            else encoder.interacting.design.variables
        )
        for name in list(dict.fromkeys([*varying, *encoder.scale.variables]))[
            :_MOST_VARYING_EFFECTS
        ]:
            figure, (ax,) = panels(1, 3.2)
            curve_plots.effects(
                self.model, name, at=self.row, data=self.rows.table, level=self.level, ax=ax
            )
            directions = ("later", "earlier") if self.is_time else ("larger", "smaller")
            direction = directions[self.fitted.predictor.sign > 0] + " values"
            caption = (
                f"Above 0 it means {direction}, and a flat curve is a constant effect. "
                f"Shading is the pointwise {self.interval} band.{self._others(name)}"
            )
            pictures.append(Picture.of(figure, f"The effect of {name} along the response", caption))
        return {"effect_figures": pictures + self._further_terms()}

    def _further_terms(self) -> list[Picture]:
        pictures, random = [], self.fitted.random
        for factor in self.fitted.encoder.shift.factors[:_MOST_COEFFICIENTS]:
            if parse(factor.source).is_smooth:
                with self.omissions.if_possible(f"The curve of {factor.name}"):
                    figure, (ax,) = panels(1, 3.2)
                    extension_plots.smooth(self.model, factor.name, level=self.level, ax=ax)
                    caption = f"It averages 0, and has a pointwise {self.interval} band."
                    pictures.append(Picture.of(figure, f"The effect of {factor.name}", caption))
        for design in random.designs if random else ():
            figure, (ax,) = panels(1, 1.2 + 0.18 * min(max(len(design.levels), 10), 25))
            extension_plots.random_effects(self.model, None, design.name, level=self.level, ax=ax)
            caption = f"Each has its {self.interval} interval, and is shrunk towards 0."
            pictures.append(Picture.of(figure, f"The effects of {design.name}", caption))
        return pictures

    def curves(self, times: Any) -> dict[str, Any]:
        by, domain, start = self.by, self.fitted.domain, self._start()
        values = [None] if by is None else telling_values(self.rows.table[by], drawing.MOST_GROUPS)
        new, names = (
            varied(self.row, by, values),
            [setting({by: v}) if by else "All rows" for v in values],
        )
        grid = None if start is None else np.linspace(start, domain.highest, 200)
        figure, axes = panels(2)
        for ax, quantity in zip(
            axes, ("sf", "hazard") if self.is_time else ("pdf", "cdf"), strict=True
        ):
            labels = names if ax is axes[0] and by else [""] * len(names)
            options = {"level": self.level, "labels": labels, "given_survival": start}
            curve_plots.curves(self.model, new, quantity, grid, ax=ax, **options)  # type: ignore[arg-type]
        title, given = "The fitted distribution", ""
        table = report_tables.PredictionTable(self.model, new, names, self.level)
        times = None if times is None else np.atleast_1d(times)
        if times is not None and (domain.encode(times) > domain.highest).any():
            raise InputError(f"times must lie within the data, which end at {domain.highest:g}.")
        if self.is_time:
            axes[0].set_ylabel(_NO_EVENT)
            title = "The chance of no event so far, and the rate of events"
            given = "" if start is None else f" Chances are for those with no event by {start:g}."
            lines = table.of_times(self._usual_times() if times is None else times, start)
        else:
            lines = table.of_values(times)
        caption = f"With pointwise {self.interval} confidence limits.{given}{self._others(by)}"
        return {
            "curves": Picture.of(figure, title + f", by {by}" * bool(by), caption),
            "predictions": lines,
            "below_predictions": f"In brackets are {self.interval} confidence intervals. A value "
            f"beyond the data is shown as greater or less than their end.{given}",
        }

    @cached_property
    def _response(self) -> Response:
        return self.fitted.sample(self.rows).response  # type: ignore[no-any-return]

    def _start(self) -> float | None:
        """If every row enters late, the data speak only from when the first twentieth have."""
        entries = self._response.seen_within.lower
        if not self.is_time or not np.isfinite(entries).all():
            return None
        return float(f"{np.quantile(entries, 0.05):.3g}")

    def _usual_times(self) -> list[float]:
        bounds = self._response.observed
        ends = np.where(np.isfinite(bounds.upper), bounds.upper, bounds.lower)
        times = np.quantile(ends[np.isfinite(ends)], [0.2, 0.5, 0.8])
        digits = 1 - int(np.floor(np.log10(np.ptp(times) or abs(times[0]) or 1)))
        return sorted({float(np.floor(time * 10.0**digits) / 10.0**digits) for time in times})

    def checks(self) -> dict[str, Any]:
        pictures, tests = [], {"proportionality": None, "verdict": ""}
        with self.omissions.if_possible("The comparison with the data"):
            figure, (ax,) = panels(1)
            column, quantity = (
                self.rows.table[self.by] if self.by else None,
                "sf" if self.is_time else "cdf",
            )
            check_plots.draw_against_data(
                self.checked, self.rows, str(self.by), column, quantity, ax
            )
            if self.is_time:
                ax.set_ylabel(_NO_EVENT)
            caption = (
                "Thick lines are what the model expects for the rows of a group. Thin ones come "
                "from the data alone. They should stay close."
            )
            pictures.append(Picture.of(figure, "The model beside the data", caption))
        figure, (ax,) = panels(1)
        check_plots.draw_qq(self.model, Observed.of(self.checked, self.rows), 0, ax)
        caption = (
            "If the model has the right shape, points follow the line, mostly in the grey region."
        )
        if self.model.row_counts_.get("exact") != self.model.row_counts_["used"]:
            caption += (
                " Censored and discrete values are drawn at random within their bounds, which "
                "pulls the points towards the line."
            )
        pictures.append(Picture.of(figure, "Quantile residuals", caption))
        if 0 < len(self.model.coef_) <= _MOST_TESTED_COLUMNS:
            with self.omissions.if_possible(f"The test of {prose.assumption(self.fitted)}"):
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
