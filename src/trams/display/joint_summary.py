"""The summary of a multivariate model's dependence."""

from dataclasses import dataclass

import pandas as pd

from trams.display import wording
from trams.display.coefficients import coefficient_lines
from trams.display.sheet import Sections, Sheet, Shown
from trams.display.summary import Summary
from trams.models.joint_fitting import Dependence


@dataclass(frozen=True, repr=False)
class DependenceSummary(Shown):
    """`coefficients` are those of the correlations' terms, on Fisher's z."""

    row_counts: dict[str, int]
    level: float
    correlations: pd.DataFrame
    coefficients: pd.DataFrame
    loglik: float
    independent_loglik: float
    df: float
    aic: float | None

    def _sheet(self) -> Sheet:
        has_terms = len(self.coefficients) > len(self.correlations)
        below = "They are those of the outcomes' normal scores, given the margins' covariates"
        below += ", at the means of the terms below." if has_terms else "."
        tables = [(coefficient_lines("Correlations", self.correlations, self.level), below)]
        if has_terms:
            meaning = "These act on Fisher's z of a correlation given the outcomes before both."
            tables.append((coefficient_lines("Terms", self.coefficients, self.level), meaning))
        fit = [
            wording.fit(self.loglik, self.df, self.aic),
            f"With independent outcomes it is {self.independent_loglik:.3f}",
        ]
        return Sheet("Gaussian copula", {"Rows": wording.row_counts(self.row_counts)}, tables, fit)


def joint_summary(
    dependence: Dependence,
    correlations: pd.DataFrame,
    coefficients: pd.DataFrame,
    margins: dict[str, Summary],
) -> Sections:
    first, loglik, df = next(iter(margins.values())), dependence.loglik, dependence.df
    counts = {k: n for k, n in first.row_counts.items() if k in ("used", "missing", "zero weight")}
    fit = loglik, dependence.independent_loglik, df, first.aic and 2 * (df - loglik)
    own = DependenceSummary(counts, first.level, correlations.rename_axis(None), coefficients, *fit)
    parts = {"Dependence": own} | {f"Margin {name}": own for name, own in margins.items()}
    return Sections("Multivariate transformation model", parts)
