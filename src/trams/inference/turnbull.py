"""The nonparametric maximum-likelihood estimate under any censoring and truncation."""

from dataclasses import dataclass

import numpy as np
import scipy.optimize

from trams.core.arrays import Floats, Ints
from trams.core.errors import ConvergenceError
from trams.core.response import Intervals, Response

# The order of ends at one value: an exact value starts, an interval stops, an interval starts.
_AT, _UP_TO, _AFTER = range(3)
_MOST_ROUNDS = 20_000
_TOLERANCE = 1e-10


@dataclass(frozen=True)
class _Spans:
    """Rows as ranges [first, stop) of the intervals that can hold mass. Equal rows are merged."""

    first: Ints
    stop: Ints
    weights: Floats
    size: int

    @classmethod
    def of(cls, first: Ints, stop: Ints, weights: Floats, size: int) -> "_Spans":
        keys, which = np.unique(first * (size + 1) + stop, return_inverse=True)
        return cls(*np.divmod(keys, size + 1), np.bincount(which, weights).astype(float), size)

    def mass(self, cdf: Floats) -> Floats:
        return cdf[self.stop] - cdf[self.first]

    def at_ends(self, values: Floats, sign: float) -> Floats:
        """For each value of the CDF, the sum over rows that stop there and, signed, start there."""
        stops, firsts = (np.bincount(end, values, self.size + 1) for end in (self.stop, self.first))
        return stops + sign * firsts

    def pull(self, cdf: Floats) -> Floats:
        """The gradient of Σ weight · log(mass) by the CDF's values."""
        return self.at_ends(self.weights / self.mass(cdf), -1)


def turnbull(response: Response, weights: Floats) -> tuple[Intervals, Floats]:
    """The intervals that can hold mass, and the CDF before the first and after each.

    Rounds alternate a self-consistency step with one of the iterative convex minorant, as Wellner
    and Zhan (1997) propose: the first alone takes thousands of rounds to empty an interval.
    """
    support, seen, sampled = _innermost(response, weights)

    def loglik(cdf: Floats) -> float:
        gained, lost = (spans.weights @ np.log(spans.mass(cdf)) for spans in (seen, sampled))
        return float(gained - lost)

    cdf = np.linspace(0, 1, seen.size + 1)
    for _ in range(_MOST_ROUNDS if seen.size > 1 else 0):
        before = cdf
        ratios = np.cumsum(seen.pull(cdf))[:-1] / np.cumsum(sampled.pull(cdf))[:-1]
        cdf = np.r_[0.0, np.cumsum(np.diff(cdf) * ratios)]
        cdf /= cdf[-1]
        gradient = (seen.pull(cdf) - sampled.pull(cdf))[1:-1]
        curvature = (
            seen.at_ends(seen.weights / seen.mass(cdf) ** 2, 1)[1:-1] + 1e-12 * weights.sum()
        )
        aim = scipy.optimize.isotonic_regression(
            cdf[1:-1] + gradient / curvature, weights=curvature
        )
        step, current = np.r_[0.0, np.clip(aim.x, 0, 1), 1.0] - cdf, loglik(cdf)
        for length in (1, 1 / 2, 1 / 4, 1 / 16):
            trial = cdf + length * step
            if seen.mass(trial).min() > 1e-13 and loglik(trial) >= current:
                cdf = np.maximum.accumulate(trial)
                break
        if np.abs(cdf - before).max() < _TOLERANCE:
            break
    else:
        if seen.size > 1:
            raise ConvergenceError(
                "The Turnbull estimate does not settle. Under truncation there is none if few rows "
                "are under observation at some time; start from a later time."
            )
    return support, cdf


def _innermost(response: Response, weights: Floats) -> tuple[Intervals, _Spans, _Spans]:
    """Where a start is followed at once by a stop; and the rows' observed and truncation sets."""
    observed, limits = response.observed, response.seen_within
    ends = np.array([observed.lower, observed.upper, limits.lower, limits.upper])
    values, ranks = np.unique(ends, return_inverse=True)
    lower, upper, below, above = 3 * ranks.reshape(ends.shape)
    lower = lower + np.where(observed.lower == observed.upper, _AT, _AFTER)
    # Mass just outside a truncation set costs that row nothing, so its ends count in reverse.
    stops = np.r_[upper, below[np.isfinite(limits.lower)]] + _UP_TO
    keys = np.unique(np.r_[lower, above[np.isfinite(limits.upper)] + _AFTER, stops])
    is_stop = keys % 3 == _UP_TO
    found = np.flatnonzero(~is_stop[:-1] & is_stop[1:])

    def spans(start: Ints, stop: Ints) -> _Spans:
        first, last = (
            np.searchsorted(keys[found], start),
            np.searchsorted(keys[found + 1], stop, "right"),
        )
        return _Spans.of(first, last, weights, len(found))

    anywhere = spans(lower, upper + _UP_TO)
    found = found[np.cumsum(anywhere.at_ends(np.ones(len(anywhere.first)), -1))[:-1] < 0]
    support = Intervals(values[keys[found] // 3], values[keys[found + 1] // 3])
    return support, spans(lower, upper + _UP_TO), spans(below + _AFTER, above + _UP_TO)
