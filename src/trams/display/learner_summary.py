"""The summaries of trees, forests and boosters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trams.display import wording
from trams.display.sheet import Lines, Sheet, Shown
from trams.display.text import number, p_value
from trams.models.fitted import Fitted
from trams.models.results import evidence_of

_MOST_FEATURES = 20
_MOST_COEFFICIENTS = 40
_INDENT = "\u00a0" * 2


def _facts(model: Any, fitted: Fitted) -> dict[str, str]:
    return {
        "Model": fitted.spec.title,
        "Formula": model.formula or f"{fitted.response_label} ~ 1",
        "Rows": wording.row_counts(evidence_of(fitted).row_counts),
    }


def _estimates(values: "pd.Series[float]", ratio: tuple[str, float] | None) -> Lines:
    lines = [["Coefficients b", "estimate", *(ratio or ())[:1]]]
    for name, value in values.items():
        with np.errstate(over="ignore"):
            own = [number(np.exp(ratio[1] * value), 1)] if ratio else []
        lines.append([str(name), number(value), *own])
    return lines


@dataclass(frozen=True, repr=False)
class PathSummary(Shown):
    """`coefficients` holds the free terms, and the penalised ones that are not 0, largest first."""

    title: str
    facts: dict[str, str]
    coefficients: "pd.Series[float]"
    ratio: tuple[str, float] | None
    meaning: str

    @classmethod
    def of(cls, title: str, model: Any, path: Any, coef: "pd.Series[float]") -> "PathSummary":
        fitted, sizes = path.fitted, np.abs(path.coefficients[path.chosen])
        n_free, n_used = len(coef) - len(sizes), np.count_nonzero(sizes)
        score = path.scores[0, path.chosen]
        facts = _facts(model, fitted) | {
            "Penalty": f"alpha {number(path.alphas[path.chosen])}, {path.choice}",
            "Columns": f"{n_free} free; of {len(sizes):,} penalised, {n_used:,} are not 0",
        }
        if not np.isnan(score):
            facts["Log score"] = (
                f"{score:.4f} on held-out rows, against {path.scores[0, 0]:.4f} at the start"
            )
        shown = coef.iloc[np.r_[:n_free, n_free + np.argsort(-sizes, kind="stable")[:n_used]]]
        return cls(title, facts, shown, wording.ratio(fitted), wording.coefficient_meaning(fitted))

    def _sheet(self) -> Sheet:
        below = f"{self.meaning} Shrunk and selected estimates have no valid errors or tests."
        if len(self.coefficients) > _MOST_COEFFICIENTS:
            below = f"These are the first {_MOST_COEFFICIENTS}; coef_ has all. {below}"
        lines = _estimates(self.coefficients.iloc[:_MOST_COEFFICIENTS], self.ratio)
        return Sheet(self.title, self.facts, [(lines, below)] * (len(lines) > 1))


@dataclass(frozen=True, repr=False)
class LearnerSummary(Shown):
    """`usage` counts each feature's splits or steps. All rows share the `coefficients`."""

    title: str
    facts: dict[str, str]
    usage: "pd.Series[float]"
    coefficients: "pd.Series[float] | None"
    ratio: tuple[str, float] | None

    @classmethod
    def of(
        cls,
        title: str,
        model: Any,
        learned: Any,
        facts: dict[str, str],
        usage: tuple[str, Any],
        coefficients: Any = None,
    ) -> "LearnerSummary":
        counts = pd.Series(usage[1], learned.features.names, name=usage[0]).sort_values(
            ascending=False, kind="stable"
        )
        return cls(
            title,
            _facts(model, learned.fitted) | facts,
            counts,
            coefficients,
            wording.ratio(learned.fitted),
        )

    def _sheet(self) -> Sheet:
        tables: list[tuple[Lines, str]] = []
        if self.coefficients is not None and len(self.coefficients):
            tables.append((_estimates(self.coefficients, self.ratio), "Boosting gives no errors."))
        shown, total = self.usage[self.usage > 0].iloc[:_MOST_FEATURES], max(self.usage.sum(), 1)
        lines = [[str(name), f"{count / total:.1%}"] for name, count in shown.items()]
        unused = f"Features used: {(self.usage > 0).sum()} of {len(self.usage)}."
        if lines:
            tables.append(([["Feature", f"share of {self.usage.name}"], *lines], ""))
        return Sheet(self.title, self.facts, tables, [unused])


@dataclass(frozen=True, repr=False)
class TreeSummary(Shown):
    facts: dict[str, str]
    nodes: pd.DataFrame
    coefficients: pd.DataFrame
    meaning: str

    @classmethod
    def of(
        cls, model: Any, fitted: Fitted, nodes: pd.DataFrame, coefficients: pd.DataFrame
    ) -> "TreeSummary":
        return cls(_facts(model, fitted), nodes, coefficients, wording.coefficient_meaning(fitted))

    def _sheet(self) -> Sheet:
        lines = [["Node", "rows", "p of split", *self.coefficients.columns]]
        for node, own in self.nodes.iterrows():
            values = [""] * self.coefficients.shape[1]
            if own["is_leaf"]:
                values = [number(value) for value in self.coefficients.loc[node]]
            rule = f"{_INDENT * own['depth']}[{node}] {own['rule']}" + " *" * (
                own["is_leaf"] and own["is_shrunk"]
            )
            lines.append(
                [rule, f"{own['rows']:,.0f}", "" if own["is_leaf"] else p_value(own["p"]), *values]
            )
        notes = []
        if (self.nodes["is_leaf"] & self.nodes["is_shrunk"]).any():
            notes.append(
                "* This leaf's rows give no proper estimate, so it is shrunk towards its parent."
            )
        return Sheet(
            "Transformation tree",
            self.facts,
            [(lines, self.meaning * bool(self.coefficients.size))],
            notes,
        )


@dataclass(frozen=True, repr=False)
class EnsembleSummary(Shown):
    """`losses` are the members' on the rows outside their samples."""

    member: str
    row_counts: dict[str, int]
    losses: "pd.Series[float]"

    def _sheet(self) -> Sheet:
        facts, known = {"Members": f"{len(self.losses):,} of {self.member}"}, self.losses.dropna()
        facts["Rows"] = wording.row_counts(self.row_counts)
        if len(known):
            spread = f"from {known.min():.4f} to {known.max():.4f}"
            facts["Loss"] = f"{known.mean():.4f} on the rows outside a member's sample, {spread}"
        return Sheet("Bootstrap ensemble", facts, [])
