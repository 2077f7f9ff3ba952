"""Whether predicted probabilities come true, under censoring."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from trams.core.arrays import Floats, log1mexp
from trams.core.distribution import Distribution
from trams.core.response import Response
from trams.inference.nonparametric import Nonparametric


@dataclass(frozen=True)
class DCalibration:
    """`shares` are those of the rows in each equal bin of predicted probability."""

    shares: Floats
    statistic: float
    pvalue: float


def by_risk_group(
    distribution: Distribution,
    response: Response,
    at: Any,
    bins: int,
    weights: Floats | None = None,
) -> pd.DataFrame:
    """Observed risks have Greenwood's limits where those hold."""
    risk = distribution.cdf(at)
    edges = np.quantile(risk, np.arange(1, bins) / bins)
    group, lines = np.searchsorted(edges, risk), []
    for rows in (np.flatnonzero(group == number) for number in np.unique(group)):
        own = None if weights is None else weights[rows]
        estimate = Nonparametric.of(response.take(rows), distribution.domain, own)
        survival = [estimate.sf(at), np.nan, np.nan]
        if estimate.log_errors is not None and weights is None:
            survival = estimate.confband(at)[["estimate", "upper", "lower"]].iloc[0]
        lines.append((len(rows), np.average(risk[rows], weights=own), *(1 - np.array(survival))))
    return pd.DataFrame(lines, columns=["rows", "predicted", "observed", "lower", "upper"])


@np.errstate(all="ignore")
def _log_survival_bounds(distribution: Distribution, response: Response) -> tuple[Floats, Floats]:
    """At each row's bounds, given its truncation."""
    start, stop = distribution._log_survival_at(response.seen_within)

    def within(end: Floats) -> Floats:
        left = np.where(end > stop, end + log1mexp(stop - end), -np.inf)
        return np.minimum(left - start - log1mexp(stop - start), 0.0)

    lower, upper = distribution._log_survival_at(response.observed)
    return within(lower), within(upper)


@np.errstate(all="ignore")
def drawn_log_survival(distribution: Distribution, response: Response, seed: int) -> Floats:
    """log(1 - U), where U is F(Y) or, if Y is an interval, is uniform between F's values there."""
    lower, upper = _log_survival_bounds(distribution, response)
    share = np.random.default_rng(seed).random(len(lower))
    return np.where(lower > upper, lower + np.log1p(share * np.expm1(upper - lower)), lower)


@np.errstate(all="ignore")
def d_calibration(distribution: Distribution, response: Response, bins: int) -> DCalibration:
    """Each row's F(Y) is uniform between its values at the row's bounds."""
    low, high = (-np.expm1(end)[:, None] for end in _log_survival_bounds(distribution, response))
    inner = np.arange(1, bins) / bins
    below = np.where(high > low, np.clip((inner - low) / (high - low), 0, 1), inner >= high)
    shares = np.diff(np.r_[0.0, below.mean(axis=0), 1.0])
    statistic = float(len(low) * bins * ((shares - 1 / bins) ** 2).sum())
    return DCalibration(shares, statistic, float(scipy.special.chdtrc(bins - 1, statistic)))
