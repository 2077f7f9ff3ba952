"""Competing risks: the time to the first of several events, and each one's cumulative incidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from trams.core.arrays import Bools, Floats, Ints, log1mexp
from trams.core.axes import Axis
from trams.core.distribution import Distribution
from trams.core.domain import Domain
from trams.core.errors import InputError
from trams.core.quantile_search import search_between
from trams.core.response import Intervals, Response
from trams.core.threads import for_slices

if TYPE_CHECKING:
    import pandas as pd

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
_TAIL = np.geomspace(0.02, 200, 48)  # cuts beyond the data, in multiples of their range
_CHUNK_VALUES = 200_000


@dataclass(frozen=True, eq=False, repr=False)
class CompetingDistribution(Distribution):
    """Its hazard is the sum of the members', one for each of `domain.causes`."""

    members: Sequence[Distribution]
    domain: Domain

    def __len__(self) -> int:
        return len(self.members[0])

    @property
    def _axis(self) -> Axis:
        return self.members[0]._axis

    @cached_property
    def _breaks(self) -> Floats:  # type: ignore[override]
        with np.errstate(all="ignore"):
            breaks = [self._axis.forward(own._axis.inverse(own._breaks)) for own in self.members]
        return np.unique(np.concatenate([own[np.isfinite(own)] for own in breaks]))

    @property
    def _extrapolated_rows(self) -> Bools:
        return np.logical_or.reduce([member._extrapolated_rows for member in self.members])

    def _take(self, rows: Ints | slice) -> "CompetingDistribution":
        return CompetingDistribution([member._take(rows) for member in self.members], self.domain)

    def _logsf(self, y: Floats) -> Floats:
        return np.sum([member._logsf(y) for member in self.members], axis=0)

    def _loghazard(self, y: Floats) -> Floats:
        return np.logaddexp.reduce([member._loghazard(y) for member in self.members])

    def _logpdf(self, y: Floats) -> Floats:
        return self._logpdf_from_hazard(y)

    def _invert(self, log_p: Floats, upper: bool) -> Floats:
        log_sf = log_p if upper else log1mexp(log_p)
        low, high = (
            np.min([member._invert(log_sf / share, True) for member in self.members], axis=0)
            for share in (len(self.members), 1)
        )
        return search_between(self, log_p, upper, low, high)

    def log_likelihood(self, response: Response) -> Floats:
        """With the causes known, an event is one for its own cause and censors the others."""
        if response.cause is None:
            return super().log_likelihood(response)
        time, total = response.observed.lower, np.zeros(len(self))
        for code, member in enumerate(self.members, 1):
            observed = Intervals(time, np.where(response.cause == code, time, np.inf))
            total += member.log_likelihood(Response(observed, response.truncation))
        return total

    @np.errstate(all="ignore")
    def _statuses(self, times: Floats, is_event: Bools, rng: np.random.Generator) -> Any:
        hazards = np.array([member._loghazard(times[:, None])[:, 0] for member in self.members])
        cause = 1 + np.argmax(hazards + rng.gumbel(size=hazards.shape), axis=0)
        return np.array([self.domain.censored, *self.domain.causes], object)[cause * is_event]

    def given_survival(self, time: ArrayLike) -> "CompetingDistribution":
        members = [member.given_survival(time) for member in self.members]
        return CompetingDistribution(members, self.domain)

    def incidence(self, y: ArrayLike, cause: Any, *, paired: bool = False) -> Floats:
        """The chance of a first event by y that is of this cause. Over causes it sums to `cdf`."""
        index = self.domain.cause_code(cause) - 1
        return self._at(lambda y: self._incidences(y)[index], y, paired)

    def cause_hazard(self, y: ArrayLike, cause: Any, *, paired: bool = False) -> Floats:
        """The rate of this cause among those with no event so far."""
        return self.members[self.domain.cause_code(cause) - 1].hazard(y, paired=paired)

    def incidences(self, y: ArrayLike) -> "pd.DataFrame":
        """A tidy table: a line for each cause, row and time."""
        import pandas as pd

        times = np.atleast_1d(self.domain.encode(y))
        if times.ndim > 1:
            raise InputError("Give a time or a list of times.")
        with np.errstate(all="ignore"):
            values = self._incidences(times[None])
        labels = [self.domain.causes, range(len(self)), times]
        index = pd.MultiIndex.from_product(labels, names=["cause", "row", "y"])
        return pd.DataFrame({"incidence": values.ravel()}, index).reset_index()

    def _incidences(self, y: Floats) -> Floats:
        """(causes, n, k). Each panel's exact fall in survival is shared out among the causes."""
        axis, domain = self._axis, self.domain
        low, high = axis.forward(np.array([domain.lowest, domain.highest]))
        cuts = np.r_[np.linspace(low, high, 65), low - (high - low) * _TAIL, self._breaks]
        cuts = np.r_[cuts, high + (high - low) * _TAIL]
        cuts = np.unique(np.clip(cuts, -axis.farthest, axis.farthest))
        t = axis.forward(y)
        panel = np.maximum(np.searchsorted(cuts, np.nan_to_num(t), "right") - 1, 0)
        cuts = cuts[None, : panel.max(initial=0) + 1]
        found = np.empty((len(self.members), len(self), y.shape[1]))
        size = max(1, _CHUNK_VALUES // (len(_NODES) * (cuts.size + y.shape[1])))

        def fill(rows: slice) -> None:
            part, own = self._take(rows), rows if len(y) > 1 else slice(None)
            edges = np.broadcast_to(panel[own], (len(part), y.shape[1]))
            cdf = -np.expm1(part._logsf(axis.inverse(cuts)))
            shares = part._shares(np.c_[cuts[:, :1], cuts[:, :-1]], cuts)
            at_cuts = np.cumsum(shares * np.diff(cdf, prepend=0), axis=2)
            rest = -np.expm1(part._logsf(y[own])) - np.take_along_axis(cdf, edges, 1)
            begin = cuts[0, panel[own]]
            shares = part._shares(begin, np.clip(t[own], begin, axis.farthest))
            found[:, rows] = np.take_along_axis(at_cuts, edges[None], 2) + shares * rest

        for_slices(fill, len(self), size)
        return np.maximum(found, 0)

    def _shares(self, begin: Floats, end: Floats) -> Floats:
        """(causes, n, panels): each one's share of the events between these points of the axis."""
        t = begin[..., None] + (end - begin)[..., None] * (1 + _NODES) / 2
        y = self._axis.inverse(t.reshape(len(t), -1))
        hazards = np.array([member._loghazard(y) for member in self.members])
        logs = hazards + self._logsf(y) - np.log(self._axis.slope(y))
        logs = np.nan_to_num(logs, nan=-1e300, neginf=-1e300, posinf=-1e300)
        logs = logs.reshape(*logs.shape[:2], -1, len(_NODES))
        return scipy.special.softmax(logs + np.log(_WEIGHTS), axis=(0, 3)).sum(axis=3)
