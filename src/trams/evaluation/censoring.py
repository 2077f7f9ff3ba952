"""Right-censored times, as the scores that weight by censoring need them."""

from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.errors import InputError
from trams.core.response import Response
from trams.core.risk_table import RiskTable, StepCurve

_LEAST_CUTS = 33
_WEIGHT_STEP = 0.02  # in its log, within a panel


@dataclass(frozen=True)
class Times:
    time: Floats
    event: Bools

    @staticmethod
    def describe(response: Response) -> bool:
        lower, upper = response.observed.lower, response.observed.upper
        limits = response.truncation
        if limits and (np.isfinite(limits.lower).any() or np.isfinite(limits.upper).any()):
            return False
        return bool(((lower == upper) | np.isinf(upper)).all())

    @classmethod
    def of(cls, response: Response) -> "Times":
        if not cls.describe(response):
            raise InputError(
                "This score needs exact or right-censored values with no truncation, not "
                "intervals, levels or counts. log_score, concordance and d_calibration do not."
            )
        time = np.nan_to_num(response.observed.lower, neginf=0.0)  # a row censored at 0 is open
        return cls(time, np.isfinite(response.observed.upper))

    def quantile(self, p: float) -> float:
        return float(np.quantile(self.time, p))

    def usual_horizon(self) -> float:
        """Late, but where enough rows are still followed to give steady weights."""
        return min(self.quantile(0.9), float(np.nextafter(self.time.max(), -np.inf)))

    def uncensored_share(self) -> StepCurve:
        return RiskTable.of(self.time, self.event).uncensored_share()


class CensoringWeight:
    """One over the share of rows that are uncensored."""

    def __init__(self, curve: StepCurve) -> None:
        self.times, self._starts = curve.times, np.r_[0.0, curve.times]
        self._extra = 1 / np.where(curve.values > 0, curve.values, 1.0) - 1
        self._areas = np.r_[0.0, 0.0, np.cumsum(self._extra[1:-1] * np.diff(curve.times))]

    def cuts_before(self, horizon: float) -> Floats:
        """Times between which it grows by the same small factor."""
        logs = np.log1p(self._extra[1 : 1 + self.times.searchsorted(horizon)])
        if not len(logs):
            return logs
        levels = np.linspace(logs[0], logs[-1], max(_LEAST_CUTS, int(logs[-1] / _WEIGHT_STEP)))
        return self.times[np.unique(logs.searchsorted(levels))]

    def mean(self, edges: Floats) -> Floats:
        """Over each panel, exactly."""
        if not len(self.times):
            return np.ones_like(edges[:, 1:])
        step = np.searchsorted(self.times, edges, "right")
        area = self._areas[step] + self._extra[step] * (edges - self._starts[step])
        return 1 + np.nan_to_num(np.diff(area, axis=1) / np.diff(edges, axis=1))


def inverse(shares: Floats) -> Floats:
    if not shares.all():
        raise InputError("No row is followed that long. Choose times before the end of follow-up.")
    return 1 / shares
