"""The cumulative incidence of competing events, with no model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
from numpy.typing import ArrayLike

from trams.core.arrays import Floats
from trams.core.axes import Axis
from trams.core.domain import Domain
from trams.core.errors import InputError, check_level
from trams.core.response import Response
from trams.core.risk_table import RiskTable
from trams.data.response import causes_in, to_response
from trams.inference.nonparametric import has_limits, rows_of


@dataclass(frozen=True, eq=False, repr=False)
class AalenJohansen:
    """Arrays are (causes, times + 1), from before the first time. Past the last they are NaN."""

    domain: Domain
    times: Floats
    incidences: Floats
    variances: Floats | None

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, response: Response, domain: Domain, weights: Floats | None) -> "AalenJohansen":
        time, entry = response.observed.lower, response.truncation and response.truncation.lower
        tables = [
            RiskTable.of(time, np.asarray(response.cause == code), weights, entry)  # type: ignore[arg-type]
            for code in range(1, len(domain.causes) + 1)
        ]
        at_risk, rates = tables[0].at_risk, np.array([own.events / own.at_risk for own in tables])
        total = rates.sum(axis=0)
        before = np.cumprod(np.r_[1.0, 1 - total[:-1]])
        incidences = np.cumsum(before * rates, axis=1)

        def running(values: Floats) -> Floats:
            return np.cumsum(values / at_risk, axis=-1)

        # The delta method, with the squares of F(t) - F(s) multiplied out.
        odds, jumps = np.where(total < 1 - 1e-12, total / (1 - total), 0.0), before * rates
        variances = (
            incidences**2 * running(odds)
            - 2 * incidences * running(odds * incidences + jumps)
            + running(odds * incidences**2 + 2 * jumps * incidences + before * jumps * (1 - rates))
        )
        padded = np.pad([incidences, np.maximum(variances, 0)], ((0, 0), (0, 0), (1, 0)))
        return cls(domain, tables[0].times, *padded)

    def __repr__(self) -> str:
        return f"<Aalen-Johansen estimate for the causes {list(self.domain.causes)}>"

    def _at(self, values: Floats, y: ArrayLike) -> Any:
        t = self.domain.encode(y)
        is_known = (t <= self.times[-1]) | (self.incidences[:, -1].sum() > 1 - 1e-12) & (t == t)
        return np.where(is_known, values[np.searchsorted(self.times, t, "right")], np.nan)[()]

    def incidence(self, y: ArrayLike, cause: Any) -> Any:
        """The chance of a first event by y that is of this cause."""
        return self._at(self.incidences[self.domain.cause_code(cause) - 1], y)

    def sf(self, y: ArrayLike) -> Any:
        """The chance of no event by y."""
        return self._at(1 - self.incidences.sum(axis=0), y)

    @np.errstate(all="ignore")
    def confband(self, y: ArrayLike, cause: Any, level: float = 0.95) -> pd.DataFrame:
        """`incidence` with its error and pointwise limits, made on the log(-log) scale."""
        check_level(level)
        if self.variances is None:
            raise InputError("The limits of a weighted estimate need weight_type='frequency'.")
        y = np.atleast_1d(y)
        estimate = self.incidence(y, cause)
        errors = np.sqrt(self._at(self.variances[self.domain.cause_code(cause) - 1], y))
        power = np.exp(
            scipy.special.ndtri((1 + level) / 2) * errors / -(estimate * np.log(estimate))
        )
        limits = {"lower": estimate**power, "upper": estimate ** (1 / power)}
        return pd.DataFrame({"y": y, "estimate": estimate, "se": errors} | limits)


def aalen_johansen(
    y: Any, sample_weight: Any = None, weight_type: str | None = None, *, censored: Any = 0
) -> AalenJohansen:
    """From a `trams.Surv(time, status)` whose status names each event's cause."""
    rows = rows_of(y, sample_weight)
    domain = Domain("continuous", causes=causes_in(rows.outcome, censored), censored=censored)
    response = to_response(rows.outcome, domain, Axis(), rows.table)
    found = AalenJohansen.of(response, domain, rows.weights)
    return found if has_limits(sample_weight, weight_type) else replace(found, variances=None)
