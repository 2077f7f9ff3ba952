"""The response: per row an exact value or an interval, and a truncation interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from trams.core.arrays import Floats, Ints


class Kind(Enum):
    EXACT = "exact"
    RIGHT = "right-censored"
    LEFT = "left-censored"
    INTERVAL = "interval-censored"


@dataclass(frozen=True)
class Intervals:
    """Y lies in (lower, upper]. Equal bounds are an exact value; an infinite bound is open."""

    lower: Floats
    upper: Floats

    @classmethod
    def of_steps(cls, y: Floats, top: float) -> "Intervals":
        """Whole numbers as the intervals (y - 1, y], open at both ends of their range."""
        return cls(np.where(y > 0, y - 1, -np.inf), np.where(y < top, y, np.inf))

    def take(self, rows: Ints | slice) -> "Intervals":
        lower = self.lower[rows]
        return Intervals(lower, lower if self.upper is self.lower else self.upper[rows])

    @cached_property
    def by_kind(self) -> dict[Kind, Ints]:
        """The rows of each kind that occurs. A row with two open bounds says nothing."""
        exact = self.lower == self.upper
        masks = {Kind.EXACT: exact}
        if np.count_nonzero(exact) < len(exact):
            has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
            masks[Kind.RIGHT], masks[Kind.LEFT] = has_lower > has_upper, has_upper > has_lower
            masks[Kind.INTERVAL] = (has_lower & has_upper) > exact
        return {kind: mask.nonzero()[0] for kind, mask in masks.items() if np.count_nonzero(mask)}


@dataclass(frozen=True)
class Response:
    observed: Intervals
    truncation: Intervals | None = None  # a row was only seen because Y fell in here
    cause: Ints | None = None  # of competing events, from 1; 0 where censored

    def __len__(self) -> int:
        return len(self.observed.lower)

    @property
    def seen_within(self) -> Intervals:
        """The truncation intervals, open where there is no truncation."""
        return self.truncation or Intervals(np.full(len(self), -np.inf), np.full(len(self), np.inf))

    def take(self, rows: Ints | slice) -> "Response":
        truncation = self.truncation and self.truncation.take(rows)
        cause = None if self.cause is None else self.cause[rows]
        return Response(self.observed.take(rows), truncation, cause)

    def terms(self) -> Iterator[tuple[Kind, Ints, Intervals, float]]:
        """The log-likelihood's terms as (kind, rows, bounds of all rows, sign).

        Truncation divides by the probability of its interval: a censored term, subtracted.
        """
        for bounds, sign in ((self.observed, 1.0), (self.truncation, -1.0)):
            if bounds is not None:
                for kind, rows in bounds.by_kind.items():
                    yield kind, rows, bounds, sign
