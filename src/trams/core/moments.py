"""Means by quadrature, on panels cut at each row's own quantiles."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from trams.core.arrays import Floats
from trams.core.threads import for_slices

if TYPE_CHECKING:
    from trams.core.distribution import Distribution

_LOG_TAILS = -np.array([[1.5, 3, 6, 11, 18, 28, 45, 80, 160, 350, 700]])
_REACH = np.array([2.0, 5, 10, 20, 40])  # further cuts in t, since dy/dt can grow as exp(t)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_SUMMED_COUNTS = 256
_CHUNK_ROWS = 512

LogTail = Callable[[Floats], Floats]


def clipped_mean(distribution: "Distribution", low: float, high: Floats) -> Floats:
    """E[clip(Y, low, high)], of shape (n, k), for `high` of shape (1, k) or (n, k)."""
    method = {"continuous": _of_continuous, "count": _of_counts, "ordinal": _of_levels}
    means, pending = np.empty((len(distribution), high.shape[1])), np.ones(len(distribution), bool)
    for grid in distribution._shift_grids() if len(high) == 1 else ():
        table = clipped_mean(grid.points, low, high)
        if np.isfinite(table).all():
            pending[grid.rows] = False
            for column in range(high.shape[1]):
                means[grid.rows, column] = grid.interpolated(table, column)
    left, high = np.flatnonzero(pending), np.broadcast_to(high, means.shape)

    def fill(chunk: slice) -> None:
        rows = left[chunk]
        part = distribution._take(rows)
        for column in range(high.shape[1]):
            means[rows, column] = method[part.domain.kind](part, low, high[rows, column, None])

    for_slices(fill, len(left), _CHUNK_ROWS)
    return means


def _of_levels(distribution: "Distribution", low: float, high: Floats) -> Floats:
    positions = np.arange(float(len(distribution.domain.levels)))
    values = distribution.domain.level_values
    mass = np.exp(distribution._logpdf(positions[None]))
    return (mass * np.clip(positions if values is None else values, low, high)).sum(axis=1)


def _of_continuous(distribution: "Distribution", low: float, high: Floats) -> Floats:
    return _integrate(distribution, distribution._logcdf, distribution._logsf, low, high)


def _of_counts(distribution: "Distribution", _: float, high: Floats) -> Floats:
    """Σ sf(k): the first terms one by one, the rest as the integral of their interpolant."""

    def interpolated(log_tail: LogTail) -> LogTail:
        def between(y: Floats) -> Floats:
            k = np.floor(y)
            return np.logaddexp(log_tail(k) + np.log1p(k - y), log_tail(k + 1) + np.log(y - k))

        return between

    first = np.arange(float(_SUMMED_COUNTS))[None]
    mean = (np.exp(distribution._logsf(first)) * np.clip(high - first, 0, 1)).sum(axis=1)
    mean += np.minimum(high[:, 0], 0)
    begin, end = np.full_like(high, _SUMMED_COUNTS), np.maximum(np.floor(high), _SUMMED_COUNTS)
    at_begin, at_end = np.exp(distribution._logsf(np.hstack([begin, end]))).T
    if not ((high[:, 0] > _SUMMED_COUNTS) & (at_begin > 1e-18)).any():
        return mean
    tails = interpolated(distribution._logcdf), interpolated(distribution._logsf)
    rest = _integrate(distribution, *tails, _SUMMED_COUNTS, end) - _SUMMED_COUNTS
    fraction = np.nan_to_num(np.clip(high - end, 0, 1))[:, 0]
    return mean + rest + (at_begin - at_end) / 2 + fraction * at_end


def _integrate(
    distribution: "Distribution", logcdf: LogTail, logsf: LogTail, low: float, high: Floats
) -> Floats:
    """The median, plus the integral of sf above it, minus that of the cdf below it."""
    axis, farthest = distribution._axis, distribution._axis.farthest
    floor, ceiling = np.maximum(axis.forward(np.array([[low]])), -farthest), axis.forward(high)
    ceiling = np.clip(ceiling, floor, farthest)

    def cuts(log_p: Floats, upper: bool) -> Floats:
        return np.clip(axis.forward(distribution._invert(log_p, upper)), floor, ceiling)

    median = cuts(np.log([[0.5]]), True)
    centre = axis.inverse(median)
    mean = centre[:, 0].copy()
    for side, log_tail, limit, bound in (
        (-1, logcdf, low, axis.lower),
        (1, logsf, high, axis.upper),
    ):
        quantiles = cuts(_LOG_TAILS, side > 0)
        last = quantiles[:, -1:]
        extra = [np.broadcast_to(distribution._breaks, (len(median), len(distribution._breaks)))]
        if not axis.is_identity:
            extra += [median + side * _REACH, last - side * _REACH]
        edges = np.hstack([median, quantiles, *extra])
        edges = np.sort(np.clip(edges, np.minimum(median, last), np.maximum(median, last)), axis=1)
        used = (np.diff(edges, axis=1) > 0).any(axis=0)
        half = np.diff(edges, axis=1)[:, used, None] / 2
        y = axis.inverse(edges[:, :-1][:, used, None] + half * (1 + _NODES)).reshape(len(edges), -1)
        weights = (half * _WEIGHTS).reshape(len(edges), -1) / axis.slope(y)
        mean += side * (np.exp(log_tail(y)) * weights).sum(axis=1)
        if np.isinf(bound) and np.isinf(limit).any():
            beyond = _power_tail(log_tail, centre, axis.inverse(last))
            mean += side * np.where(np.isinf(limit), beyond, 0.0)[:, 0]
    return np.where(high[:, 0] <= axis.lower, high[:, 0] + 0 * mean, mean)


def _power_tail(log_tail: LogTail, centre: Floats, last: Floats) -> Floats:
    """The tail's integral past the last panel, if it goes on as the power of y that it is there."""
    # The centre is itself at the far end if half of the mass is at infinity.
    distance = np.where(np.abs(last) > 1e100, last, last - centre)
    at_last = log_tail(last)
    power = (log_tail(last - distance / 2) - at_last) / np.log(2)
    integral = np.exp(at_last + np.log(np.abs(distance))) / (power - 1)
    endless = (power <= 1 + 1e-6) & (np.abs(last) > 1e100)
    return np.where(endless, np.inf, np.where(power > 1, np.nan_to_num(integral), 0.0))
