"""The summary of a multivariate model."""

from dataclasses import dataclass, replace

import pandas as pd

from trams.display import wording
from trams.display.coefficients import coefficient_lines
from trams.display.sheet import Sections, Sheet, Shown
from trams.display.summary import Summary
from trams.models.joint_fitting import Dependence


@dataclass(frozen=True, repr=False)
class _Plain(Shown):
    sheet: Sheet

    def _sheet(self) -> Sheet:
        return self.sheet


def joint_summary(
    dependence: Dependence,
    correlations: pd.DataFrame,
    coefficients: pd.DataFrame,
    margins: dict[str, Summary],
    level: float,
) -> Sections:
    has_terms = bool(dependence.design.names)
    below = "They are those of the outcomes' normal scores, given the margins' covariates"
    below += ", at the means of the terms below." if has_terms else "."
    tables = [(coefficient_lines("Correlations", correlations, level), below)]
    if has_terms:
        meaning = "These act on Fisher's z of a pair's correlation given the outcomes before both."
        tables.append((coefficient_lines("Terms", coefficients, level), meaning))
    first = next(iter(margins.values()))
    facts = {"Outcomes": ", ".join(margins), "Rows": wording.row_counts(_shared(first.row_counts))}
    aic = "" if first.aic is None else f"; AIC {2 * (dependence.df - dependence.loglik):.2f}"
    fit = [
        f"Log-likelihood {dependence.loglik:.3f} with {dependence.df:.3g} parameters{aic}",
        f"With independent outcomes it is {dependence.independent_loglik:.3f}",
    ]
    parts = {"Dependence": _Plain(Sheet("Gaussian copula", facts, tables, fit))}
    parts |= {
        f"Margin {name}": _Plain(replace(own._sheet(), fit=())) for name, own in margins.items()
    }
    return Sections("Multivariate transformation model", parts)


def _shared(counts: dict[str, int]) -> dict[str, int]:
    return {kind: n for kind, n in counts.items() if kind in ("used", "missing", "zero weight")}
