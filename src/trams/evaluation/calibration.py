"""Whether predicted probabilities come true, under censoring."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.special

from trams.core.arrays import Floats
from trams.core.distribution import Distribution
from trams.core.response import Response
from trams.evaluation.censoring import Times


@dataclass(frozen=True)
class DCalibration:
    """`shares` are those of the rows in each equal bin of predicted probability."""

    shares: Floats
    statistic: float
    pvalue: float


def by_risk_group(risk: Floats, seen: Times, at: float, bins: int) -> pd.DataFrame:
    group = np.searchsorted(np.quantile(risk, np.arange(1, bins) / bins), risk)
    lines = [
        (rows.sum(), risk[rows].mean(), *_observed(Times(seen.time[rows], seen.event[rows]), at))
        for rows in (group == number for number in np.unique(group))
    ]
    return pd.DataFrame(lines, columns=["rows", "predicted", "observed", "lower", "upper"])


@np.errstate(all="ignore")
def _observed(seen: Times, at: float) -> Floats:
    """One minus Kaplan-Meier, with Greenwood's 95% interval on the log(-log) scale."""
    times, at_risk, events, _ = seen.risk_table()
    at_risk, events = at_risk[times <= at], events[times <= at]
    log_survival = np.log1p(-events / at_risk).sum()
    if seen.time.max() < at and np.isfinite(log_survival):
        return np.full(3, np.nan)
    reach = 1.959964 * np.sqrt((events / (at_risk * (at_risk - events))).sum()) / -log_survival
    return -np.expm1(log_survival * np.exp([0.0, -reach, reach]))


@np.errstate(all="ignore")
def d_calibration(distribution: Distribution, response: Response, bins: int) -> DCalibration:
    """Each row's F(Y) is uniform between its values at the row's bounds."""

    def log_survival(bound: Floats, if_open: float) -> Floats:
        return np.where(np.isinf(bound), if_open, distribution._logsf(bound[:, None])[:, 0])

    low = log_survival(response.observed.lower, 0.0)
    high = log_survival(response.observed.upper, -np.inf)
    start, stop = 0 * low, np.full(len(low), -np.inf)
    if response.truncation is not None:
        start = log_survival(response.truncation.lower, 0.0)
        stop = log_survival(response.truncation.upper, -np.inf)
    low, high = (
        np.expm1(end - start)[:, None] / np.expm1(stop - start)[:, None] for end in (low, high)
    )
    inner = np.arange(1, bins) / bins
    below = np.where(high > low, np.clip((inner - low) / (high - low), 0, 1), inner >= high)
    shares = np.diff(np.r_[0.0, below.mean(axis=0), 1.0])
    statistic = float(len(low) * bins * ((shares - 1 / bins) ** 2).sum())
    return DCalibration(shares, statistic, float(scipy.special.chdtrc(bins - 1, statistic)))
