"""The report of any model on any rows: its summary, what it learned, and how well it predicts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import trams
from trams.core.errors import check_choice
from trams.data.table import Table
from trams.display import check_plots, curve_plots, extension_plots, learner_plots
from trams.display.pictures import Omissions, Picture, panels, report_style
from trams.display.sheet import rendered
from trams.display.text import number
from trams.evaluation.scoring import evaluate

_CLOSE = "Thick lines are what the model expects, and thin ones come from the data alone."
_RISKS = [0.05, 0.5, 0.95]
_RANKED_ROWS = 1000


def validation_page(model: Any, table: Table, y: Any, by: Any, times: Any, title: Any) -> str:
    sheets, page = model.summary()._sheets(), _Page(table, by)
    if by is not None:
        check_choice("column", by, table.names)
    scores = evaluate(model, table, y, times=times)
    with report_style():
        page.learned(getattr(model, "estimator_", model))
        if hasattr(model, "margins_"):
            for (name, margin), own in zip(model.margins_.items(), model._given(y), strict=True):
                page.checks(margin, own, f"{name}: ")
        else:
            page.checks(model, y, "")
    lines = [[str(name), number(value), number(se)] for name, value, se, _ in scores.itertuples()]
    return rendered(
        "validation.html",
        title=title or sheets[0].title,
        sheets=sheets,
        n_rows=f"{scores['rows'].iloc[0]:,} of the {len(table):,}",
        scores=[["Score", "value", "SE"], *lines],
        model_figures=page.of_model,
        check_figures=page.of_checks,
        left_out=page.omissions.reasons,
        version=trams.__version__,
    )


class _Page:
    def __init__(self, table: Table, by: Any) -> None:
        self.table, self.by, self.omissions = table, by, Omissions()
        self.of_model: list[Picture] = []
        self.of_checks: list[Picture] = []

    def _add(self, to: list[Picture], title: str, caption: str, *plots: Callable[..., Any]) -> None:
        with self.omissions.if_possible(f"The figure {title!r}"):
            figure, axes = panels(len(plots))
            for plot, ax in zip(plots, axes, strict=True):
                plot(ax=ax)
            to.append(Picture.of(figure, title, caption))

    def learned(self, model: Any) -> None:
        add, kind = partial(self._add, self.of_model), type(model)
        if hasattr(kind, "path_"):
            plots = [extension_plots.penalty_path]
            plots += [extension_plots.penalty_scores] * (model.alpha is None)
            add(
                "The penalty's path",
                "The grey line is the chosen strength.",
                *(partial(p, model) for p in plots),
            )
        if hasattr(kind, "selected_"):
            add("Boosting", "The loss after each step.", partial(learner_plots.risk_path, model))
        if hasattr(kind, "history_"):
            add("Training", "The loss after each epoch.", partial(learner_plots.training, model))
        if hasattr(kind, "correlation_"):
            row = np.flatnonzero(model.predict_distribution(self.table)._is_complete)[:1]
            plot = partial(extension_plots.joint, model, self.table.only(row))
            add("The joint density", "It is of the first two outcomes, in the first row.", plot)

    def checks(self, model: Any, y: Any, prefix: str) -> None:
        add, data = partial(self._add, self.of_checks), self.table
        is_time = model._outcome(data, y).kind == "Surv"
        quantity = "sf" if is_time else "cdf"
        caption = "They are of the rows at the 5%, 50% and 95% quantiles of the predicted risk."
        add(f"{prefix}Predicted distributions", caption, partial(self._range, model, quantity))
        if hasattr(model, "causes_"):
            plot = partial(extension_plots.incidence_against_data, model, data, self.by, y=y)
            add("Cumulative incidences", _CLOSE, plot)
        plot = partial(check_plots.against_data, model, data, self.by, quantity, y=y)
        add(f"{prefix}The model beside the data", _CLOSE, plot)
        plots = (
            partial(own, model, data, y=y) for own in (check_plots.calibration, check_plots.qq)
        )
        add(
            f"{prefix}Calibration and quantile residuals", "Points should follow the lines.", *plots
        )

    def _range(self, model: Any, quantity: str, ax: Any) -> None:
        some = self.table.only(np.arange(0, len(self.table), 1 + len(self.table) // _RANKED_ROWS))
        risks = model.predict_distribution(some).risk()
        order = np.argsort(risks)[: np.count_nonzero(~np.isnan(risks))]
        rows = some.only(order[(np.array(_RISKS) * len(order)).astype(int)[: len(order)]])
        labels = [f"{p:.0%}" for p in _RISKS][: len(rows)]
        curve_plots.curves(model, rows, quantity, band=None, labels=labels, ax=ax)
