"""The named models. Each only chooses a link, a basis and the sign of the shift."""

from dataclasses import dataclass
from typing import Any

from trams.core.errors import check_choice
from trams.models.estimator import LinearEstimator


@dataclass(eq=False, repr=False, kw_only=True)
class _Bounded(LinearEstimator):
    bounds: tuple[float, float] | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class SmoothEstimator(_Bounded):
    """Options of the models with a smooth transformation.

    Parameters
    ----------
    basis
        "default", "bernstein", "linear", "log" or "ordinal". Left out, it is "bernstein" if
        `order` or `support` is given.
    order, support
        The Bernstein polynomial's degree (6), and the range that it spans (that of the data).
    log_first
        Whether the basis is in log y rather than y.
    smoothing
        The strength of the default basis's penalty. Left out, the data choose it.
    bounds
        The response's range, if it is limited.
    """

    basis: str | None = None
    order: int | None = None
    support: tuple[float, float] | None = None
    log_first: bool = False
    smoothing: float | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class TransformationModel(SmoothEstimator):
    """P(Y <= y | x) = F(h(y) + x'b), or with `sign="-"`, F(h(y) - x'b), for any link and basis."""

    link: str = "probit"
    sign: str = "+"

    def _model(self) -> dict[str, Any]:
        check_choice("sign", self.sign, ("+", "-"))
        return {"title": "Transformation model", "sign": float(f"{self.sign}1")}


class Lm(_Bounded):
    """The normal linear model. A coefficient is a difference of means in standard deviations."""

    def _model(self) -> dict[str, Any]:
        return {"title": "Normal linear model", "link": "probit", "sign": -1.0, "basis": "linear"}


class BoxCox(SmoothEstimator):
    """The normal linear model after a smooth transformation that is estimated with it."""

    def _model(self) -> dict[str, Any]:
        return {"title": "Transformed normal linear model", "link": "probit", "sign": -1.0}


class Colr(SmoothEstimator):
    """Continuous outcome logistic regression. exp(coef) is the odds ratio of Y <= y."""

    def _model(self) -> dict[str, Any]:
        return {"title": "Continuous outcome logistic regression", "link": "logit", "sign": 1.0}


class Coxph(SmoothEstimator):
    """The Cox model with a smooth baseline. exp(coef) is the hazard ratio."""

    def _model(self) -> dict[str, Any]:
        return {"title": "Cox proportional hazards model", "link": "cloglog", "sign": 1.0}


class Lehmann(SmoothEstimator):
    """Lehmann alternatives: the CDF is the baseline's to the power exp(x'b)."""

    def _model(self) -> dict[str, Any]:
        return {"title": "Lehmann alternatives model", "link": "loglog", "sign": -1.0}


@dataclass(eq=False, repr=False, kw_only=True)
class Polr(LinearEstimator):
    """Ordinal and binary regression. With the logit link, exp(coef) is the odds ratio of Y > y."""

    link: str = "logit"

    def _model(self) -> dict[str, Any]:
        return {"title": "Ordinal regression", "sign": -1.0, "basis": "ordinal"}


_DISTRIBUTIONS = {  # link, basis, and the slope if the distribution sets it
    "weibull": ("cloglog", "log", None),
    "exponential": ("cloglog", "log", 1.0),
    "rayleigh": ("cloglog", "log", 2.0),
    "lognormal": ("probit", "log", None),
    "loglogistic": ("logit", "log", None),
    "gaussian": ("probit", "linear", None),
    "logistic": ("logit", "linear", None),
}


@dataclass(eq=False, repr=False, kw_only=True)
class Survreg(_Bounded):
    """Parametric survival regression. A positive coefficient means longer times.

    `dist` is "weibull", "exponential", "rayleigh", "lognormal", "loglogistic", "gaussian" or
    "logistic".
    """

    dist: str = "weibull"

    def _model(self) -> dict[str, Any]:
        dist = str(self.dist).lower()
        check_choice("dist", dist, _DISTRIBUTIONS)
        link, basis, slope = _DISTRIBUTIONS[dist]
        title = f"{dist.capitalize()} regression"
        return {"title": title, "link": link, "sign": -1.0, "basis": basis, "slope": slope}
