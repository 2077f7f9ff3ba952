"""The average of several distributions' CDFs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.axes import Axis
from trams.core.distribution import Distribution
from trams.core.domain import Domain
from trams.core.errors import InputError
from trams.core.response import Response


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Distribution):
    """The members have the same rows and the same range."""

    members: Sequence[Distribution]
    domain: Domain

    def __len__(self) -> int:
        return len(self.members[0])

    @property
    def _axis(self) -> Axis:
        return self.members[0]._axis

    @property
    def _breaks(self) -> Floats:
        return self.members[0]._breaks

    @property
    def _extrapolated_rows(self) -> Bools:
        return np.logical_or.reduce([member._extrapolated_rows for member in self.members])

    def _take(self, rows: Ints | slice) -> "Mixture":
        return Mixture([member._take(rows) for member in self.members], self.domain)

    def _log_mean(self, log_value: Callable[[Distribution], Floats]) -> Floats:
        values = np.stack([log_value(member) for member in self.members])
        top = np.nan_to_num(values.max(axis=0), neginf=0.0)
        values -= top
        # In this form a mean just below 1 keeps its distance from 1.
        return top + np.log1p(np.expm1(values).mean(axis=0))

    def _transformation(self, y: Floats) -> Floats:
        raise InputError("An average of CDFs has no one transformation. Ask its members.")

    def _logcdf(self, y: Floats) -> Floats:
        return self._log_mean(lambda member: member._logcdf(y))

    def _logsf(self, y: Floats) -> Floats:
        return self._log_mean(lambda member: member._logsf(y))

    def _logpdf(self, y: Floats) -> Floats:
        return self._log_mean(lambda member: member._logpdf(y))

    def _loghazard(self, y: Floats) -> Floats:
        logpdf = self._logpdf(y)
        at_risk = self._logsf(y - 1 if self.domain.is_discrete else y)
        return np.where(np.isneginf(logpdf), logpdf, logpdf - at_risk)

    def _clipped_mean(self, low: float, high: Floats) -> Floats:
        return np.mean([member._clipped_mean(low, high) for member in self.members], axis=0)

    @np.errstate(all="ignore")
    def log_likelihood(self, response: Response) -> Floats:
        observed, truncation = response.observed, response.truncation
        value = self._log_mean(lambda member: member.log_likelihood(Response(observed)))
        if truncation is None:
            return value
        return value - self._log_mean(lambda member: member.log_likelihood(Response(truncation)))

    def _invert(self, log_p: Floats, upper: bool) -> Floats:
        """The members' quantiles bracket the mixture's."""
        quantiles = np.stack([member._invert(log_p, upper) for member in self.members])
        low, high = quantiles.min(axis=0), quantiles.max(axis=0)
        rows, columns = np.nonzero(low < high)
        part, target = self._take(rows), np.broadcast_to(log_p, low.shape)[rows, columns, None]
        search = _search_steps if self.domain.is_discrete else _search_line
        bracket = low[rows, columns, None], high[rows, columns, None]
        high[rows, columns] = search(part, target, upper, *bracket)[:, 0]
        return high


def _excess(mixture: Mixture, y: Floats, target: Floats, upper: bool) -> Floats:
    """It rises with y, and is zero at the quantile."""
    return target - mixture._logsf(y) if upper else mixture._logcdf(y) - target


def _search_steps(
    mixture: Mixture, target: Floats, upper: bool, low: Floats, high: Floats
) -> Floats:
    top = np.minimum(high, 2.0**52)
    endless = (top < high) & (_excess(mixture, top, target, upper) < 0)
    while (low < top).any():
        middle = np.floor((low + top) / 2)
        short = (_excess(mixture, middle, target, upper) < 0) & (low < top)
        low, top = np.where(short, middle + 1, low), np.where(short, top, middle)
    return np.where(endless, high, top)


def _search_line(
    mixture: Mixture, target: Floats, upper: bool, low: Floats, high: Floats
) -> Floats:
    """Newton's method on the axis, which bisects whenever it would leave its bracket."""
    axis, roots = mixture._axis, np.empty_like(low)
    farthest = 1e150 if axis.is_identity else 700.0
    ends = [axis.forward(end) for end in (low, high)]
    below, above = (np.clip(end, -farthest, farthest) for end in ends)
    t, pending = np.sinh((np.arcsinh(below) + np.arcsinh(above)) / 2), np.arange(len(low))
    for _ in range(200):
        y = axis.inverse(t)
        excess = _excess(mixture, y, target, upper)
        log_tail = target - excess if upper else target + excess
        step = excess * axis.slope(y) * np.exp(log_tail - mixture._logpdf(y))
        below, above = np.where(excess < 0, t, below), np.where(excess < 0, above, t)
        accepted = (t - step >= below) & (t - step <= above)
        t = np.where(accepted, t - step, np.sinh((np.arcsinh(below) + np.arcsinh(above)) / 2))
        roots[pending] = t
        done = accepted & (np.abs(excess) <= 1e-8 * np.minimum(-target, 1))
        going = np.flatnonzero(~done & (above - below > 1e-14 * np.abs(t)))
        if not going.size:
            break
        mixture, pending, target = mixture._take(going), pending[going], target[going]
        t, below, above = t[going], below[going], above[going]
    edge = 0.999 * farthest  # a search that ends here ran into mass at the end of the range
    return np.where(roots < -edge, low, np.where(roots > edge, high, axis.inverse(roots)))
