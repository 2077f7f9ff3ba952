"""Quantiles of a distribution that has no formula for them, from brackets."""

import numpy as np

from trams.core.arrays import Floats
from trams.core.distribution import Distribution


def search_between(
    distribution: Distribution, log_p: Floats, upper: bool, low: Floats, high: Floats
) -> Floats:
    """As `Distribution._invert`. `high` is overwritten."""
    rows, columns = np.nonzero(low < high)
    part, target = distribution._take(rows), np.broadcast_to(log_p, low.shape)[rows, columns, None]
    search = _search_steps if distribution.domain.is_discrete else _search_line
    bracket = low[rows, columns, None], high[rows, columns, None]
    high[rows, columns] = search(part, target, upper, *bracket)[:, 0]
    return high


def _excess(distribution: Distribution, y: Floats, target: Floats, upper: bool) -> Floats:
    """It rises with y, and is zero at the quantile."""
    return target - distribution._logsf(y) if upper else distribution._logcdf(y) - target


def _search_steps(
    distribution: Distribution, target: Floats, upper: bool, low: Floats, high: Floats
) -> Floats:
    top = np.minimum(high, 2.0**52)
    endless = (top < high) & (_excess(distribution, top, target, upper) < 0)
    while (low < top).any():
        middle = np.floor((low + top) / 2)
        short = (_excess(distribution, middle, target, upper) < 0) & (low < top)
        low, top = np.where(short, middle + 1, low), np.where(short, top, middle)
    return np.where(endless, high, top)


def _search_line(
    distribution: Distribution, target: Floats, upper: bool, low: Floats, high: Floats
) -> Floats:
    """Newton's method on the axis, which bisects whenever it would leave its bracket."""
    axis, roots = distribution._axis, np.empty_like(low)
    farthest = 1e150 if axis.is_identity else 700.0
    ends = [axis.forward(end) for end in (low, high)]
    below, above = (np.clip(end, -farthest, farthest) for end in ends)
    t, pending = np.sinh((np.arcsinh(below) + np.arcsinh(above)) / 2), np.arange(len(low))
    for _ in range(200):
        y = axis.inverse(t)
        excess = _excess(distribution, y, target, upper)
        log_tail = target - excess if upper else target + excess
        step = excess * axis.slope(y) * np.exp(log_tail - distribution._logpdf(y))
        below, above = np.where(excess < 0, t, below), np.where(excess < 0, above, t)
        accepted = (t - step >= below) & (t - step <= above)
        t = np.where(accepted, t - step, np.sinh((np.arcsinh(below) + np.arcsinh(above)) / 2))
        roots[pending] = t
        done = accepted & (np.abs(excess) <= 1e-8 * np.minimum(-target, 1))
        going = np.flatnonzero(~done & (above - below > 1e-14 * np.abs(t)))
        if not going.size:
            break
        distribution, pending, target = distribution._take(going), pending[going], target[going]
        t, below, above = t[going], below[going], above[going]
    edge = 0.999 * farthest  # a search that ends here ran into mass at the end of the range
    return np.where(roots < -edge, low, np.where(roots > edge, high, axis.inverse(roots)))
