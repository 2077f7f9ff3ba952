"""Estimates of a response's distribution that assume no model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
from numpy.typing import ArrayLike

from trams.core.arrays import Floats
from trams.core.domain import Domain, as_floats
from trams.core.errors import InputError, check_choice, check_level
from trams.core.response import Intervals, Response
from trams.core.risk_table import RiskTable
from trams.data.outcome import outcome_of_argument
from trams.data.response import response_alone
from trams.data.rows import Rows, select_rows
from trams.data.table import Table
from trams.inference import turnbull as _turnbull


@dataclass(frozen=True, eq=False, repr=False)
class Nonparametric:
    """Mass at points and on intervals, with `survival` before the first and after each.

    Within an interval the data do not say where the mass lies: curves cross a finite one in a
    straight line, and are NaN in an open one, such as that past the last censored row.
    """

    method: str
    domain: Domain
    support: Intervals
    survival: Floats
    log_errors: Floats | None = None

    @classmethod
    def of(cls, response: Response, domain: Domain, weights: Floats | None) -> "Nonparametric":
        """By the simplest method that fits the response."""
        lower, upper, limits = response.observed.lower, response.observed.upper, response.truncation
        if domain.is_discrete:
            lower = upper = np.where(np.isfinite(upper), upper, lower + 1)
        event = lower == upper
        if not (event | np.isinf(upper)).all() or (limits and np.isfinite(limits.upper).any()):
            own = np.ones(len(response)) if weights is None else weights
            support, cdf = _turnbull.turnbull(response, own)
            held = np.diff(cdf) > 1e-12
            return cls(
                "Turnbull", domain, support.take(np.flatnonzero(held)), 1 - cdf[np.r_[True, held]]
            )
        table = RiskTable.of(lower, event, weights, limits and limits.lower)  # type: ignore[arg-type]
        curve, errors = table.survival(), table.greenwood_errors()
        support, survival = Intervals(curve.times, curve.times), curve.values
        if survival[-1] > 1e-12:
            support = Intervals(np.r_[curve.times, lower.max()], np.r_[curve.times, np.inf])
            survival, errors = np.r_[survival, 0.0], np.r_[errors, np.nan]
        is_plain = event.all() and not (limits and np.isfinite(limits.lower).any())
        return cls("ECDF" if is_plain else "Kaplan-Meier", domain, support, survival, errors)

    def __repr__(self) -> str:
        return f"<{self.method} estimate with {len(self.support.lower):,} steps>"

    def _passed(self, y: Floats) -> Any:
        return np.searchsorted(self.support.upper, y, "right")

    @np.errstate(all="ignore")
    def _sf(self, y: Floats) -> Floats:
        passed = self._passed(y)
        ahead = np.minimum(passed, len(self.support.lower) - 1)
        lower, upper = self.support.lower[ahead], self.support.upper[ahead]
        share = np.where(np.isfinite(upper - lower), (y - lower) / (upper - lower), np.nan)
        share = np.where((lower < y) & (y < upper), share, np.where(np.isnan(y), np.nan, 0.0))
        return self.survival[passed] + share * np.diff(self.survival)[ahead]

    def sf(self, y: ArrayLike) -> Any:
        """P(Y > y)."""
        return self._sf(self.domain.encode(y))[()]

    def cdf(self, y: ArrayLike) -> Any:
        return 1 - self.sf(y)

    @np.errstate(all="ignore")
    def quantile(self, p: ArrayLike) -> Any:
        """The least y with cdf(y) >= p; NaN if the curve does not get that far."""
        p = as_floats(p, "Probabilities")
        if not ((p >= 0) & (p <= 1)).all():
            raise InputError("Probabilities must lie between 0 and 1.")
        cdf = 1 - self.survival
        step = np.minimum(np.searchsorted(cdf[1:], p - 1e-12), len(cdf) - 2)
        lower, upper = self.support.lower[step], self.support.upper[step]
        y = lower + (upper - lower) * np.clip((p - cdf[step]) / np.diff(cdf)[step], 0, 1)
        return np.asarray(self.domain.decode(np.where(np.isfinite(y), y, np.nan)))[()]

    def median(self) -> Any:
        return self.quantile(0.5)

    @np.errstate(all="ignore")
    def confband(self, y: ArrayLike, level: float = 0.95) -> pd.DataFrame:
        """`sf` with Greenwood's pointwise limits, made on the log(-log) scale."""
        check_level(level)
        if self.log_errors is None:
            raise InputError(
                "Greenwood's limits do not hold for a Turnbull estimate, and weights need "
                "weight_type='frequency'. Otherwise fit a model and use its confband."
            )
        y = np.atleast_1d(y)
        encoded = self.domain.encode(y)
        survival, errors = self._sf(encoded), self.log_errors[self._passed(encoded)]
        power = np.exp(scipy.special.ndtri((1 + level) / 2) * errors / -np.log(survival))
        limits = {"lower": survival**power, "upper": survival ** (1 / power)}
        return pd.DataFrame({"y": y, "estimate": survival} | limits)

    @property
    def steps(self) -> pd.DataFrame:
        """Each point or interval (lower, upper] that holds mass, and the survival after it."""
        ends = {
            name: self.domain.decode(getattr(self.support, name)) for name in ("lower", "upper")
        }
        return pd.DataFrame(ends | {"mass": -np.diff(self.survival), "sf": self.survival[1:]})


def rows_of(y: Any, weights: Any) -> Rows:
    outcome = outcome_of_argument(y)
    index = pd.RangeIndex(len(outcome)) if outcome.index is None else outcome.index
    table = Table({}, index, outcome.index is not None)
    return select_rows(table, [], None, outcome, weights=weights, training=True)


def has_limits(weights: Any, weight_type: str | None) -> bool:
    if weight_type is not None:
        check_choice("weight_type", weight_type, ("frequency", "sampling"))
    return weights is None or weight_type == "frequency"


def _estimate(
    y: Any, weights: Any, weight_type: str | None, allowed: tuple[str, ...]
) -> Nonparametric:
    rows = rows_of(y, weights)
    found = Nonparametric.of(*response_alone(rows.outcome, rows.table), rows.weights)
    if found.method not in allowed:
        function, label = found.method.lower().replace("-", "_"), rows.outcome.label
        raise InputError(f"The censoring or truncation of {label} needs trams.{function}.")
    return found if has_limits(weights, weight_type) else replace(found, log_errors=None)


def ecdf(y: Any, sample_weight: Any = None, weight_type: str | None = None) -> Nonparametric:
    """The empirical distribution of exact values, counts or levels."""
    return _estimate(y, sample_weight, weight_type, ("ECDF",))


def kaplan_meier(
    y: Any, sample_weight: Any = None, weight_type: str | None = None
) -> Nonparametric:
    """The product-limit estimate from `trams.Surv`, with or without delayed entry."""
    return _estimate(y, sample_weight, weight_type, ("ECDF", "Kaplan-Meier"))


def turnbull(y: Any, sample_weight: Any = None, weight_type: str | None = None) -> Nonparametric:
    """The estimate from any response, such as `trams.Interval`. The other two are special cases."""
    return _estimate(y, sample_weight, weight_type, ("ECDF", "Kaplan-Meier", "Turnbull"))
