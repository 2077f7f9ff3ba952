"""A model in words: its equation, its basis and what its coefficients mean."""

import numpy as np

from trams.core.bases import BernsteinBasis, LinearBasis, SplineBasis
from trams.models.fitted import Fitted
from trams.models.random_effects import RandomEffects

_LINKS = {
    "probit": "Phi({})",
    "logit": "expit({})",
    "cloglog": "1 - exp(-exp({}))",
    "loglog": "exp(-exp(-({})))",
    "cauchit": "1/2 + atan({})/pi",
}
_LEFT_OUT = {"missing": "left out for missing values", "zero weight": "left out for zero weight"}
_ERRORS = {
    "probit": "normal",
    "logit": "logistic",
    "cloglog": "minimum extreme value",
    "loglog": "Gumbel",
    "cauchit": "Cauchy",
}


def equation(fitted: Fitted) -> str:
    predictor, interacting = fitted.predictor, fitted.encoder.interacting.design.variables
    h = f"h(y | {', '.join(interacting)})" if interacting else "h(y)"
    sign = " + " if predictor.sign > 0 else " - "
    if len(predictor.scale):
        h = f"exp(z'g / 2) {h}"
    if len(predictor.shift):
        h += sign + (
            "(x - mean)'b" if len(predictor.scale) and predictor.shift.centre.any() else "x'b"
        )
    if fitted.random:
        h += sign + "random effects"
    if fitted.encoder.offsets:
        h += sign + "offset"
    return "P(Y <= y | x) = " + _LINKS[predictor.link_name].format(h)


def classical_equation(fitted: Fitted) -> str:
    predictor = fitted.predictor
    offset = f" {'-' if predictor.sign > 0 else '+'} sigma * offset" * bool(fitted.encoder.offsets)
    offset += " + random effects" * bool(fitted.random)
    return (
        f"{predictor.basis.axis.describe('Y')} = Intercept + x'c{offset} + sigma * e, "
        f"with e standard {_ERRORS[predictor.link_name]}."
    )


def transformation(fitted: Fitted) -> str:
    basis = fitted.predictor.basis
    scale = basis.axis.describe()
    if isinstance(basis, SplineBasis):
        return f"penalised monotone spline in {scale}, {basis.size} coefficients"
    if isinstance(basis, BernsteinBasis):
        low, high = basis.axis.inverse(basis.knots)
        return f"Bernstein polynomial of order {basis.order} in {scale} on [{low:.6g}, {high:.6g}]"
    if isinstance(basis, LinearBasis):
        slope = fitted.spec.slope
        return f"linear in {scale}" + ("" if slope is None else f", with slope {slope:g}")
    levels = [str(level) for level in fitted.domain.levels]
    shown = levels if len(levels) <= 8 else [*levels[:3], "...", *levels[-2:]]
    return f"one cut-point between each two of {len(levels)} levels, {' < '.join(shown)}"


def fit(loglik: float, df: float, aic: float | None) -> str:
    size = f"{df:.0f} parameters" if df % 1 == 0 else f"{df:.1f} effective parameters"
    return f"Log-likelihood {loglik:.3f} with {size}" + ("" if aic is None else f"; AIC {aic:.2f}")


def groups(random: RandomEffects) -> str:
    counts = ", ".join(f"{len(own.levels):,} of {own.name}" for own in random.designs)
    if random.n_nodes == 1:
        return f"{counts}; by Laplace's approximation"
    return f"{counts}; by adaptive quadrature with {random.n_nodes} nodes for each effect"


def row_counts(by_kind: dict[str, int]) -> str:
    counts = dict(by_kind)
    used = f"{counts.pop('used'):,} used"
    left_out = [
        f"{counts.pop(kind):,} {text}" for kind, text in _LEFT_OUT.items() if kind in counts
    ]
    truncated = [
        f"{counts.pop(kind):,} {kind}" for kind in list(counts) if kind.endswith("truncated")
    ]
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    return "; ".join([f"{used}: {kinds}" if kinds else used, *truncated, *left_out])


def ratio(fitted: Fitted) -> tuple[str, float] | None:
    """The name of exp(sign · coef) and that sign, if the link gives it a meaning."""
    link, sign = fitted.predictor.link_name, fitted.predictor.sign
    if link == "logit":
        return f"odds ratio of Y {'<=' if sign > 0 else '>'} y", 1.0
    if link == "cloglog":
        return "hazard ratio", sign
    if link == "loglog":
        return "Lehmann exponent", -sign
    return None


def coefficient_meaning(fitted: Fitted) -> str:
    named, sign = ratio(fitted), fitted.predictor.sign
    direction = f"A positive b means {'smaller' if sign > 0 else 'larger'} values of Y"
    if named:
        meaning = f"{direction}; exp({'-' * (named[1] < 0)}b) is the {named[0]}."
    else:
        unit = (
            "standard deviations of h(Y)"
            if fitted.predictor.link_name == "probit"
            else "units of h(Y)"
        )
        meaning = f"{direction}; b is the shift in {unit}."
    shared = set(fitted.encoder.shift.variables) & set(fitted.encoder.scale.variables)
    if shared:
        names = ", ".join(sorted(shared))
        meaning += f" For {names}, also in the scale part, that holds only where h(y) = 0."
    return meaning


def flat_ends(fitted: Fitted) -> list[str]:
    """The ends of the range at which some curve of a Bernstein fit leaves mass."""
    predictor = fitted.predictor
    if not isinstance(predictor.basis, BernsteinBasis):
        return []
    steps = predictor.steps.of(fitted.params)
    return [
        end
        for end, step in (("lower", steps[:, 0]), ("upper", steps[:, -1]))
        if np.min(step) < 1e-9
    ]
