"""The summary of a trained network."""

from dataclasses import dataclass

import pandas as pd

from trams.display import wording
from trams.display.coefficients import coefficient_lines, ratios_of
from trams.display.sheet import Sheet, Shown
from trams.models.fitted import Fitted
from trams.models.results import evidence_of, wald_table


@dataclass(frozen=True, repr=False)
class NetworkSummary(Shown):
    """`coefficients` and `ratios` are those of the linear terms, as in `Summary`."""

    title: str
    facts: dict[str, str]
    level: float
    coefficients: pd.DataFrame
    ratio_name: str | None
    ratios: pd.DataFrame | None

    @classmethod
    def of(
        cls,
        baseline: Fitted,
        coef: "pd.Series[float]",
        se: "pd.Series[float]",
        history: pd.DataFrame,
        epoch: int,
        level: float,
    ) -> "NetworkSummary":
        losses = history["validation_loss"]
        training = f"{len(history) - 1} epochs"
        if losses.notna().any():
            training += (
                f"; held-out loss {losses.iloc[0]:.4f} at the start, and {losses[epoch]:.4f} at "
                f"epoch {epoch}, which was kept"
            )
        facts = {
            "Response": baseline.response_label,
            "Link": baseline.predictor.link_name,
            "Baseline": wording.transformation(baseline),
            "Rows": wording.row_counts(evidence_of(baseline).row_counts),
            "Training": training,
        }
        table, named = wald_table(coef, se.to_numpy(), level), wording.ratio(baseline)
        ratios = ratios_of(table, named[1]) if named else None
        return cls(baseline.spec.title, facts, level, table, named[0] if named else None, ratios)

    def _sheet(self) -> Sheet:
        arguments = self.coefficients, self.level, self.ratio_name, self.ratios
        lines = coefficient_lines("Linear terms b", *arguments, no_error="")
        meaning = "A positive b means smaller values of Y. The errors are approximate."
        return Sheet(self.title, self.facts, [(lines, meaning)] if len(self.coefficients) else [])
