"""Right-censored times, and the Kaplan-Meier curves of their events and their censoring."""

from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.errors import InputError
from trams.core.response import Response


@dataclass(frozen=True)
class StepCurve:
    """1 before the first time, and values[k + 1] from times[k] on."""

    times: Floats
    values: Floats

    def at(self, t: Floats) -> Floats:
        return self.values[np.searchsorted(self.times, t, "right")]

    def before(self, t: Floats) -> Floats:
        return self.values[np.searchsorted(self.times, t, "left")]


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

    def risk_table(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The distinct times, and at each the rows at risk, the events and the censored."""
        times, which = np.unique(self.time, return_inverse=True)
        leaving = np.bincount(which).astype(float)
        events = np.bincount(which, self.event).astype(float)
        return times, np.cumsum(leaving[::-1])[::-1], events, leaving - events

    def uncensored_share(self) -> StepCurve:
        """P(C > t). At a tie the events come first, so they are not at risk of censoring."""
        times, at_risk, events, censored = self.risk_table()
        jumps = censored > 0
        kept = np.cumprod(1 - censored[jumps] / (at_risk - events)[jumps])
        return StepCurve(times[jumps], np.r_[1.0, kept])


def inverse(shares: Floats) -> Floats:
    if not shares.all():
        raise InputError("No row is followed that long. Choose times before the end of follow-up.")
    return 1 / shares
