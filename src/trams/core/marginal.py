"""A rough picture of the response without covariates, to place knots and start the solver.

It is the same for whole-number weights as for repeated rows, and the same for a subject in one
row as in several episodes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trams.core.arrays import Floats
from trams.core.response import Intervals


@dataclass(frozen=True)
class Marginal:
    values: Floats  # the distinct events; an interval counts at its middle
    weights: Floats
    lowest: float  # of the events' finite bounds
    highest: float  # of all finite bounds, which for times is the end of follow-up

    @classmethod
    def of(cls, observed: Intervals, weights: Floats | None, most: int | None = None) -> "Marginal":
        """At least one row must have an upper bound. About `most` events, if given, are used."""
        lower, upper = observed.lower, observed.upper
        highest = np.max(lower, initial=-np.inf)
        if upper is not lower:
            event = np.flatnonzero(np.isfinite(upper))
            lower, upper = lower[event], upper[event]
            weights = None if weights is None else weights[event]
            lower = np.where(np.isfinite(lower), lower, upper)
        some = slice(None, None, max(1, len(lower) // most) if most else 1)
        middle = lower[some] if upper is lower else lower[some] + (upper[some] - lower[some]) / 2
        if weights is None:
            values, counts = np.unique(middle, return_counts=True)
        else:
            values, which = np.unique(middle, return_inverse=True)
            counts = np.bincount(which, weights[some])
        return cls(
            values, counts.astype(float), float(lower.min()), float(max(highest, upper.max()))
        )

    @cached_property
    def n_events(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def _mid_cdf(self) -> Floats:
        return (np.cumsum(self.weights) - self.weights / 2) / self.n_events

    def quantile(self, p: Floats) -> Floats:
        return np.interp(p, self._mid_cdf, self.values)

    def cdf(self, y: Floats) -> Floats:
        return np.interp(y, self.values, self._mid_cdf)
