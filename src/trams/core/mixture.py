"""The weighted average of several distributions' CDFs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.special

from trams.core.arrays import Bools, Floats, Ints
from trams.core.axes import Axis
from trams.core.distribution import Distribution
from trams.core.domain import Domain
from trams.core.quantile_search import search_between
from trams.core.response import Response
from trams.core.transformed import TransformedDistribution

_REACH = 7.0  # standard deviations of a random shift
_MOST_MEMBERS = 401


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Distribution):
    """The members have the same rows and the same range."""

    members: Sequence[Distribution]
    domain: Domain
    log_weights: Floats | None = None  # (members, rows); left out, the members count alike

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
        log_weights = None if self.log_weights is None else self.log_weights[:, rows]
        return Mixture([member._take(rows) for member in self.members], self.domain, log_weights)

    def _log_mean(self, log_value: Callable[[Distribution], Floats]) -> Floats:
        values = np.stack([log_value(member) for member in self.members])
        if self.log_weights is not None:
            logs = self.log_weights if values.ndim == 2 else self.log_weights[:, :, None]
            plain = scipy.special.logsumexp(values + logs, axis=0)
            near_one = np.log1p((np.exp(logs) * np.expm1(values)).sum(axis=0))
            return np.where(np.abs(near_one) < 0.1, near_one, plain)
        top = np.nan_to_num(values.max(axis=0), neginf=0.0)
        values -= top
        # In this form a mean just below 1 keeps its distance from 1.
        return top + np.log1p(np.expm1(values).mean(axis=0))

    def _logcdf(self, y: Floats) -> Floats:
        return self._log_mean(lambda member: member._logcdf(y))

    def _logsf(self, y: Floats) -> Floats:
        return self._log_mean(lambda member: member._logsf(y))

    def _logpdf(self, y: Floats) -> Floats:
        return self._log_mean(lambda member: member._logpdf(y))

    def _clipped_mean(self, low: float, high: Floats) -> Floats:
        means = np.array([member._clipped_mean(low, high) for member in self.members])
        if self.log_weights is None:
            return means.mean(axis=0)
        return (np.exp(self.log_weights)[:, :, None] * means).sum(axis=0)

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
        return search_between(self, log_p, upper, quantiles.min(axis=0), quantiles.max(axis=0))


def over_shifts(distribution: TransformedDistribution, spread: Floats) -> Mixture:
    """The distribution when a normal amount with each row's spread is added to h.

    The trapezoid rule's error is below 1e-7 if it resolves both the normal curve and the link.
    """
    gap = 0.5 / max(float(np.nanmax(spread, initial=0.0)), 0.7)
    nodes = np.linspace(-_REACH, _REACH, min(2 * int(_REACH / gap) + 3, _MOST_MEMBERS))
    members = [replace(distribution, shift=distribution.shift + x * spread) for x in nodes]
    log_weights = scipy.special.log_softmax(-(nodes**2) / 2)[:, None]
    return Mixture(
        members, distribution.domain, np.broadcast_to(log_weights, (len(nodes), len(spread)))
    )
