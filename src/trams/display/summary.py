"""The summary of a fitted model: tables for programs, and text for a paper."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trams.core.bases import LinearBasis
from trams.display import wording
from trams.display.coefficients import coefficient_lines, ratios_of
from trams.display.sheet import Sheet, Shown
from trams.display.text import p_equals, p_value
from trams.inference.chi_squared import ChiSquaredTest
from trams.models import results, smooths
from trams.models.fitted import Fitted
from trams.models.hypotheses import wald_test


@dataclass(frozen=True, repr=False)
class Summary(Shown):
    """Tables have the columns estimate, se, lower, upper, z and p; `ratios` lacks se, z and p.

    `test` is of all shift and scale terms together. Sampling weights void the AIC and the
    likelihood-ratio test, so then `aic` is None and the test is Wald's.
    """

    title: str
    formula: str
    equation: str
    transformation: str
    row_counts: dict[str, int]
    weights: str | None
    level: float
    coefficients: pd.DataFrame
    meaning: str
    ratio_name: str | None
    ratios: pd.DataFrame | None
    scale_coefficients: pd.DataFrame
    classical_equation: str | None
    classical: pd.DataFrame | None
    loglik: float
    df: float
    aic: float | None
    test: ChiSquaredTest | None
    notes: tuple[str, ...]
    smooth_terms: pd.DataFrame
    variance_components: pd.DataFrame | None
    groups: str | None
    is_margin: bool

    def _sheet(self) -> Sheet:
        facts = {
            "Formula": self.formula,
            "Model": self.equation,
            "h(y)": self.transformation,
            "Rows": wording.row_counts(self.row_counts),
        }
        tables = []
        if len(self.coefficients):
            shift = coefficient_lines(
                "Coefficients b", self.coefficients, self.level, self.ratio_name, self.ratios
            )
            tables.append((shift, self.meaning))
        if len(self.scale_coefficients):
            scale = coefficient_lines("Scale coefficients g", self.scale_coefficients, self.level)
            tables.append((scale, ""))
        if len(self.smooth_terms):
            lines = [
                [str(name), f"{edf:.2f}", f"{statistic:.2f}", f"{df:.0f}", p_value(p)]
                for name, edf, statistic, df, p in self.smooth_terms.itertuples()
            ]
            heading = ["Smooth terms", "effective parameters", "chi-squared", "df", "p"]
            tables.append(([heading, *lines], "The tests are of no effect, and are approximate."))
        if self.variance_components is not None:
            components = self.variance_components.assign(z=np.nan)
            lines = coefficient_lines("Random effects", components, self.level, no_error="at edge")
            below = "An sd is in the units of b, and b compares rows with the same random effects."
            tables.append(([line[:4] for line in lines], below))
            facts["Groups"] = str(self.groups)
        if self.classical is not None:
            ratios = self.classical.filter(like="time ratio").dropna()
            ratios = (
                ratios.set_axis(["estimate", "lower", "upper"], axis=1) if ratios.size else None
            )
            classical = coefficient_lines(
                "Classical scale",
                self.classical,
                self.level,
                "time ratio",
                ratios,
                "fixed" if self.groups is None else "at edge",
            )
            tables.append((classical, str(self.classical_equation)))
        facts |= {"Weights": self.weights} if self.weights else {}
        return Sheet(self.title, facts, tables, self._fit(), self.notes)

    def _fit(self) -> list[str]:
        if self.is_margin:
            return []
        lines = [wording.fit(self.loglik, self.df, self.aic)]
        if self.test:
            lines.append(
                f"{self.test.name} test of all coefficients: chi-squared "
                f"{self.test.statistic:.4f} on {self.test.df} df, {p_equals(self.test.pvalue)}"
            )
        return lines


def summarise(fitted: Fitted, formula: str | None, level: float) -> Summary:
    evidence, encoder = results.evidence_of(fitted), fitted.encoder
    both, n_shift = results.coefficient_table(fitted, level), len(encoder.shift.names)
    shift, scale = both.iloc[:n_shift], both.iloc[n_shift:].set_axis(encoder.scale.names)
    curved = [
        fitted.coefficient_names[i] for _, own in smooths.smooth_terms(fitted).values() for i in own
    ]
    shift = shift.drop(curved, errors="ignore")
    scale = scale[~both.index[n_shift:].isin(curved)]
    named, random = wording.ratio(fitted), fitted.random
    sampling = evidence.information.meat is not None
    weights = None
    if evidence.total_weight is not None:
        weights = f"{fitted.spec.weight_type}, adding up to {evidence.total_weight:,.6g}"
    classical_equation, classical = _classical(fitted, level)
    return Summary(
        title=fitted.spec.title,
        formula=formula or f"{fitted.response_label} ~ every column of X",
        equation=wording.equation(fitted),
        transformation=wording.transformation(fitted),
        row_counts=dict(evidence.row_counts),
        weights=weights,
        level=level,
        coefficients=shift,
        meaning=wording.coefficient_meaning(fitted),
        ratio_name=named and named[0],  # type: ignore[arg-type]
        ratios=ratios_of(shift, named[1]) if named else None,
        scale_coefficients=scale,
        classical_equation=classical_equation,
        classical=None if classical is None else classical.drop(curved),
        smooth_terms=smooths.table(fitted),
        variance_components=results.component_table(fitted, random, level) if random else None,
        groups=wording.groups(random) if random else None,
        loglik=evidence.loglik,
        df=evidence.df,
        aic=None if sampling else 2 * (evidence.df - evidence.loglik),
        test=_joint_test(fitted),
        notes=_notes(fitted),
        is_margin=evidence.is_margin,
    )


def _joint_test(fitted: Fitted) -> ChiSquaredTest | None:
    ratio, n_theta = results.evidence_of(fitted).likelihood_ratio, fitted.predictor.n_theta
    if ratio:
        return ChiSquaredTest("Likelihood-ratio", ratio.statistic, ratio.df)
    return wald_test(fitted) if fitted.free[n_theta:].any() else None


def _classical(fitted: Fitted, level: float) -> tuple[str | None, pd.DataFrame | None]:
    """t(Y) = Intercept + x'c + sigma · error, with errors by the delta method."""
    predictor, basis = fitted.predictor, fitted.predictor.basis
    if (
        not isinstance(basis, LinearBasis)
        or predictor.n_theta > 2
        or len(predictor.scale)
        or fitted.domain.is_discrete
    ):
        return None, None
    intercept, slope, beta = fitted.values[0], fitted.values[1], -predictor.sign * fitted.values[2:]
    estimates = np.r_[-intercept, beta, 1.0] / slope
    jacobian = np.zeros((len(estimates), len(estimates)))
    jacobian[0, 0], jacobian[:, 1] = -1 / slope, -estimates / slope
    jacobian[1:-1, 2:] = np.eye(len(beta)) * -predictor.sign / slope
    names, n_effects = ["(Intercept)", *fitted.encoder.shift.names, "(sigma)"], len(beta)
    jacobian = jacobian @ fitted.coordinates.jacobian(fitted.params)
    if random := fitted.random:
        sds = np.flatnonzero([name.startswith("sd(") for name in random.names])
        by_slope = np.outer(random.values[sds], jacobian[-1])
        lines = (
            np.hstack([by_slope, random.jacobian()[sds] / slope]) * ~random.is_at_edge[sds, None]
        )
        jacobian = np.vstack([np.pad(jacobian, ((0, 0), (0, len(random.params)))), lines])
        estimates = np.r_[estimates, (random.values * ~random.is_at_edge)[sds] / slope]
        names += [random.names[index] for index in sds]
    errors = np.sqrt(results.information_of(fitted).covariance(jacobian).diagonal())
    values = results.wald_table(
        pd.Series(estimates, names), np.where(errors > 0, errors, np.nan), level
    )
    # A spread is positive, so its interval is made on the log scale, and 0 is nothing to test.
    for index in range(n_effects + 1, len(values)):
        sigma = estimates[index] or np.nan
        reach = values["upper"].iloc[index] / sigma - 1
        values.iloc[index, 2:] = sigma * np.exp(-reach), sigma * np.exp(reach), np.nan, np.nan
    if basis.axis.describe() == "log(y)":
        ratios = ratios_of(values.iloc[1 : n_effects + 1], 1.0)
        values[["time ratio", "time ratio lower", "time ratio upper"]] = ratios.reindex(
            values.index
        )
    return wording.classical_equation(fitted), values


def _notes(fitted: Fitted) -> tuple[str, ...]:
    axis, notes = fitted.predictor.basis.axis, []
    if fitted.spec.weight_type == "sampling":
        n_groups = results.evidence_of(fitted).n_groups
        clustered = f", clustered by {n_groups:,} groups" if n_groups else ""
        notes.append(f"Errors are from the sandwich{clustered}.")
    counts = results.evidence_of(fitted).row_counts
    if counts.get("left-truncated") == counts["used"]:
        notes.append(
            "Every row enters late, so the data say nothing of survival up to the first entry. "
            "Predict from then on, with given_survival."
        )
    for name in fitted.random.singular if fitted.random else ():
        notes.append(
            f"The effects of {name} lie at the edge of their range: an sd is 0, or they are "
            "perfectly correlated. Fewer random effects would fit as well."
        )
    for end in wording.flat_ends(fitted):
        edge = axis.upper if end == "upper" else axis.lower
        place = {np.inf: "infinity", -np.inf: "minus infinity"}.get(edge, f"{edge:g}")
        notes.append(
            f"The transformation is flat at its {end} end, which leaves probability at {place}; "
            "quantiles within that mass lie there too. The default basis avoids this."
        )
    if fitted.response_kind == "Surv" and axis.is_identity and fitted.domain.lowest > 0:
        notes.append(
            "The basis is in y, not log(y), so the model gives negative times some probability."
        )
    return tuple(notes)
