"""Concordance: of the pairs whose order is known, the share that the model orders rightly."""

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError
from trams.core.response import Response
from trams.core.risk_table import StepCurve
from trams.evaluation.censoring import inverse
from trams.evaluation.held_out import Tally

_CELLS = 2_000_000  # of the matrix of rows by event times that is held at once


def _count_lower(ranks: Ints, start: Ints, stop: Ints, limit: Ints) -> Floats:
    """For each query, how many of ranks[start:stop] lie below its limit, a tie counting half.

    This is a wavelet matrix: each pass partitions the ranks by one bit, and each query follows
    its limit's bit. So all queries take O(n log n) together, with no loop over rows.
    """
    count, zeros = np.zeros(len(limit), np.intp), np.zeros(len(ranks) + 1, np.intp)
    for bit in reversed(range(int(max(ranks.max(initial=0), limit.max(initial=0))).bit_length())):
        clear = (ranks & (1 << bit)) == 0
        np.cumsum(clear, out=zeros[1:])
        first, last, is_set = zeros.take(start), zeros.take(stop), (limit >> bit) & 1
        count += (last - first) * is_set
        start = first + is_set * (zeros[-1] + start - 2 * first)
        stop = last + is_set * (zeros[-1] + stop - 2 * last)
        ranks = np.concatenate([ranks.compress(clear), ranks.compress(~clear)])
    return count + np.divide(stop - start, 2)


class Pairs:
    """Row j outlasts row i if it is known to be at risk at i's upper bound and to go on past it."""

    def __init__(self, response: Response) -> None:
        lower, upper = response.observed.lower, response.observed.upper
        self.last_seen = np.where(lower == upper, lower, np.nextafter(lower, np.inf))
        self.entry = None
        if response.truncation is not None:
            if np.isfinite(response.truncation.upper).any():
                raise InputError("Concordance is not defined under right truncation.")
            self.entry = np.nextafter(response.truncation.lower, np.inf)
        ended = np.flatnonzero(np.isfinite(upper))
        self.ended = ended[np.argsort(upper[ended])]
        self.end = upper[self.ended]

    def as_earlier(self, ranks: Ints) -> tuple[Floats, Floats]:
        """For each of the `ended` rows, its concordant and its comparable pairs."""
        gains, counts = np.zeros((2, len(self.end)))
        # Those that are seen after its end, less those that only enter after it.
        for times, sign in ((self.last_seen, 1), (self.entry, -1)):
            if times is not None:
                order = np.argsort(times)
                start = np.searchsorted(times[order], self.end, "right")
                stop = np.full_like(start, len(order))
                gains += sign * _count_lower(ranks[order], start, stop, ranks[self.ended])
                counts += sign * (stop - start)
        return gains, counts

    def as_later(self, ranks: Ints) -> tuple[Floats, Floats]:
        stop = np.searchsorted(self.end, self.last_seen)
        start = 0 * stop if self.entry is None else np.searchsorted(self.end, self.entry)
        counts = (stop - start).astype(float)
        return counts - _count_lower(ranks[self.ended], start, stop, ranks), counts


def ranks_of(risk: Floats) -> Ints:
    return np.unique(risk, return_inverse=True)[1].astype(np.int32)


def harrell(risk: Floats, response: Response) -> Tally:
    pairs, ranks = Pairs(response), ranks_of(risk)
    both = np.array(pairs.as_later(ranks))
    both[:, pairs.ended] += pairs.as_earlier(ranks)
    return Tally(both[0], both[1], order=2)


@np.errstate(all="ignore")
def antolini(distribution: Distribution, response: Response) -> Tally:
    """A pair is concordant if the earlier row has the lower survival at its own end."""
    if (shift := distribution._shift_alone) is not None:
        return harrell(shift, response)
    pairs, n = Pairs(response), len(distribution)
    gains, counts = np.zeros((2, n))
    size = max(1, _CELLS // (8 * n))
    for start in range(0, len(pairs.end), size):
        rows, end = pairs.ended[start : start + size], pairs.end[start : start + size]
        times, column = np.unique(end, return_inverse=True)
        others = np.flatnonzero(pairs.last_seen > end[0])
        survival = distribution._take(others)._logsf(times[None])[:, column]
        own = distribution._take(rows)._logsf(end[:, None])[:, 0]
        comparable = pairs.last_seen[others, None] > end
        if pairs.entry is not None:
            comparable &= pairs.entry[others, None] <= end
        slack = 1e-11 * np.abs(own)  # equal curves may round differently
        agreement = comparable * ((survival > own + slack) * 0.5 + (survival >= own - slack) * 0.5)
        for total, matrix in ((gains, agreement), (counts, comparable)):
            total[others] += matrix.sum(axis=1)
            total[rows] += matrix.sum(axis=0)
    return Tally(gains, counts, order=2)


def wolbers(risk: Floats, response: Response, code: int, horizon: float, curve: StepCurve) -> Tally:
    """An event of the cause outranks the rows that outlast it, and those with another cause before.

    Each pair is weighted by the inverse of its chance to be uncensored, which `curve` gives.
    """
    pairs, time, cause = Pairs(response), response.observed.lower, np.asarray(response.cause)
    gains, counts = pairs.as_earlier(ranks_of(risk))
    used = (cause[pairs.ended] == code) & (pairs.end <= horizon)
    rows, end = pairs.ended[used], pairs.end[used]
    weights = inverse(curve.before(end))
    found = np.array([gains[used], counts[used]]) * weights
    others = np.flatnonzero((cause > 0) & (cause != code) & (time <= horizon))
    by_other, size = inverse(curve.before(time[others])), max(1, _CELLS // max(len(others), 1))
    for start in range(0, len(rows), size):
        own = slice(start, start + size)
        earlier = (time[others] <= end[own, None]) * by_other
        agreement = (1 + np.sign(risk[rows[own], None] - risk[others])) / 2
        found[:, own] += (earlier * agreement).sum(axis=1), earlier.sum(axis=1)
    return Tally(*(found * weights))
