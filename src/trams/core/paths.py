"""Survival along a path of covariates: in each episode, the hazard of that episode's row."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trams.core.arrays import Bools, Floats, Ints, log1mexp
from trams.core.axes import Axis
from trams.core.distribution import Distribution
from trams.core.domain import Domain
from trams.core.incidence import CompetingDistribution
from trams.core.mixture import Mixture

_MOST_BREAKS = 2_000


def along(episodes: Distribution, starts: Floats, sizes: Ints) -> Distribution:
    """`episodes` are in order of subject and time, and each subject has `sizes` of them."""
    if isinstance(episodes, CompetingDistribution):
        return replace(episodes, members=[along(own, starts, sizes) for own in episodes.members])
    if not isinstance(episodes, Mixture):
        return PathDistribution(episodes, starts, sizes, episodes.domain)
    # A subject stays with one member throughout, so the paths mix and not the episodes.
    firsts = np.cumsum(sizes) - sizes
    members = [along(own, starts, sizes) for own in episodes.members]
    return Mixture(members, episodes.domain, episodes._take(firsts).log_weights)


@dataclass(frozen=True, eq=False, repr=False)
class PathDistribution(Distribution):
    """Given survival to a subject's first start. The last episode goes on for ever."""

    episodes: Distribution
    starts: Floats
    sizes: Ints
    domain: Domain

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def _axis(self) -> Axis:
        return self.episodes._axis

    @property
    def _breaks(self) -> Floats:
        jumps = np.unique(self.starts[self.starts > self._axis.lower])
        jumps = jumps[:: 1 + len(jumps) // _MOST_BREAKS]
        return np.union1d(self.episodes._breaks, self._axis.forward(jumps))

    @cached_property
    def _firsts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def _extrapolated_rows(self) -> Bools:
        return self._sum_by_subject(self.episodes._extrapolated_rows) > 0

    def _sum_by_subject(self, values: Floats | Bools) -> Floats:
        return np.bincount(np.repeat(np.arange(len(self)), self.sizes), values, len(self)) * 1.0

    @cached_property
    def _log_survival(self) -> tuple[Floats, Floats]:
        """At each episode's start: along the path, and less that of the episode's own row."""
        own = self.episodes._logsf(self.starts[:, None])[:, 0]
        falls = self.episodes._logsf(np.roll(self.starts, -1)[:, None])[:, 0] - own
        path = np.repeat(self._sum_by_subject(np.where(np.isnan(own), own, 0.0)), self.sizes)
        for rank in range(1, self.sizes.max(initial=0)):
            later = self._firsts[self.sizes > rank] + rank
            path[later] = path[later - 1] + falls[later - 1]
        return path, path - own

    def _take(self, rows: Ints | slice) -> "PathDistribution":
        sizes = self.sizes[rows]
        kept = np.repeat(self._firsts[rows] - np.cumsum(sizes) + sizes, sizes) + np.arange(
            sizes.sum()
        )
        return PathDistribution(self.episodes._take(kept), self.starts[kept], sizes, self.domain)

    def _locate(self, values: Floats, at_starts: Floats) -> tuple[Ints, Distribution, Floats]:
        """The episode in which each value lies, with those episodes and values in one column."""
        values = np.broadcast_to(values, (len(self), values.shape[1]))
        which = np.repeat(self._firsts[:, None], values.shape[1], axis=1)
        for rank in range(1, self.sizes.max(initial=0)):
            rows = np.flatnonzero(self.sizes > rank)
            which[rows] += values[rows] > at_starts[self._firsts[rows] + rank, None]
        return which, self.episodes._take(which.ravel()), values.reshape(-1, 1)

    def _logsf(self, y: Floats) -> Floats:
        which, episodes, column = self._locate(y, self.starts)
        return np.minimum(
            self._log_survival[1][which] + episodes._logsf(column).reshape(which.shape), 0
        )

    def _loghazard(self, y: Floats) -> Floats:
        which, episodes, column = self._locate(y, self.starts)
        hazards = episodes._loghazard(column).reshape(which.shape)
        hazards = np.where(y < self.starts[self._firsts, None], -np.inf, hazards)
        return hazards + self._log_survival[0][self._firsts, None]  # 0, or NaN if incomplete

    def _logpdf(self, y: Floats) -> Floats:
        return self._logpdf_from_hazard(y)

    def _invert(self, log_p: Floats, upper: bool) -> Floats:
        path, carried = self._log_survival
        which, episodes, column = self._locate(-(log_p if upper else log1mexp(log_p)), -path)
        found = episodes._invert(np.minimum(-column - carried[which].reshape(-1, 1), 0), True)
        return np.maximum(found.reshape(which.shape), self.starts[which])

    def _clipped_mean(self, low: float, high: Floats) -> Floats:
        """By episode, since the curve has a corner at each start."""
        is_last = np.zeros(len(self.starts), bool)
        is_last[self._firsts + self.sizes - 1] = True
        ends = np.where(is_last, np.inf, np.roll(self.starts, -1))[:, None]
        tops = np.repeat(np.broadcast_to(high, (len(self), high.shape[1])), self.sizes, axis=0)
        given = self.episodes.given_survival(self.starts)
        means = given._clipped_mean(low, np.clip(ends, low, np.maximum(tops, low)))
        spent = means - np.clip(self.starts[:, None], low, np.maximum(tops, low))
        spent[self._firsts] = means[self._firsts]
        spent *= np.exp(self._log_survival[0])[:, None]
        return np.column_stack([self._sum_by_subject(own) for own in spent.T])
