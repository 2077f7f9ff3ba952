"""A rough picture of the response without covariates, to place knots by.

It is the same for whole-number weights as for repeated rows, and the same for a subject in one
row as in several episodes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trams.core.arrays import Floats
from trams.core.response import Intervals, Kind


@dataclass(frozen=True)
class Marginal:
    """An event is a row with an upper bound; there must be one."""

    observed: Intervals
    weights: Floats | None

    @cached_property
    def _events(self) -> tuple[Floats, Floats, Floats | None]:
        """Their bounds, with the upper one in place of an open lower one, and their weights."""
        lower, upper = self.observed.lower, self.observed.upper
        if upper is lower:
            return lower, upper, self.weights
        kinds = self.observed.by_kind
        are_exact = kinds.keys() - {Kind.RIGHT} == {Kind.EXACT}
        event = kinds[Kind.EXACT] if are_exact else np.flatnonzero(np.isfinite(upper))
        upper, weights = upper[event], None if self.weights is None else self.weights[event]
        if are_exact:
            return upper, upper, weights
        return np.where(np.isfinite(lower[event]), lower[event], upper), upper, weights

    def thinned(self, size: int) -> "Marginal":
        """Of about so many events."""
        lower, upper, weights = self._events
        rows = slice(None, None, max(1, len(lower) // size))
        return Marginal(
            Intervals(lower, upper).take(rows), None if weights is None else weights[rows]
        )

    @cached_property
    def lowest(self) -> float:
        return float(self._events[0].min())

    @cached_property
    def highest(self) -> float:
        """Of all finite bounds, which for times is the end of follow-up."""
        return float(max(self.observed.lower.max(), self._events[1].max()))

    @cached_property
    def n_events(self) -> float:
        lower, _, weights = self._events
        return float(len(lower) if weights is None else weights.sum())

    @cached_property
    def shares_beyond(self) -> tuple[float, float]:
        """The shares of rows censored at `lowest` and at `highest`, as by a detection limit."""
        lower, upper = self.observed.lower, self.observed.upper
        if upper is lower:
            return 0.0, 0.0
        below, above = (
            float(mask.sum() if self.weights is None else self.weights[mask].sum())
            for mask in (
                np.isinf(lower) & (upper == self.lowest),
                np.isinf(upper) & (lower == self.highest),
            )
        )
        return below / (self.n_events + above), above / (self.n_events + above)

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        """The distinct events, an interval counting at its middle, and their mid-distribution."""
        lower, upper, weights = self._events
        middle = lower if upper is lower else lower + (upper - lower) / 2
        if weights is None:
            values, counts = np.unique(middle, return_counts=True)
        else:
            values, which = np.unique(middle, return_inverse=True)
            counts = np.bincount(which, weights)
        return values, (counts.cumsum() - counts / 2) / self.n_events

    @property
    def n_distinct(self) -> int:
        return len(self._steps[0])

    def quantile(self, p: Floats) -> Floats:
        values, cdf = self._steps
        return np.interp(p, cdf, values)
