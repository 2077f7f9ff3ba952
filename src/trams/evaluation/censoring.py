"""Right-censored times, as the scores that weight by censoring need them."""

from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.errors import InputError
from trams.core.response import Response
from trams.core.risk_table import RiskTable, StepCurve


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


def inverse(shares: Floats) -> Floats:
    if not shares.all():
        raise InputError("No row is followed that long. Choose times before the end of follow-up.")
    return 1 / shares
