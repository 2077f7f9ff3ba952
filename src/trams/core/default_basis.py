"""The default basis: its axis, its knots and its tails."""

import math

import numpy as np

from trams.core.arrays import Floats
from trams.core.axes import Axis
from trams.core.bases import SplineBasis
from trams.core.links import Link
from trams.core.marginal import Marginal

_MOST_PIECES = 24
_EVEN_SHARE = 0.4  # of the knots' density; quantiles alone would leave tails and gaps bare
_MARGIN = 0.1  # of the data's range
_LIGHT_TAIL_SLOPE = 0.7
_LEAST_POWER = 2.0
_LEAST_RISE = 0.5  # of h over the data, where nearly all rows are censored at their ends
_OUTER = 0.25  # the share of events whose slope a light tail follows
_WILD = 100.0  # times the upper quartile of the distances from the median


def default_basis(marginal: Marginal, axis: Axis, link: Link) -> SplineBasis:
    """`axis` holds the response's range. The marginal must span more than one value."""
    if axis.is_identity and link.name != "cauchit":  # log-Cauchy quantiles would overflow
        axis = _straightening_axis(marginal)
    knots = _knots(marginal, axis)
    tails = _tail(link, marginal, axis, upper=False), _tail(link, marginal, axis, upper=True)
    return SplineBasis(axis, knots, _MARGIN * float(knots[-1] - knots[0]), tails)


def _tail(link: Link, marginal: Marginal, axis: Axis, upper: bool) -> float:
    """A tail's slope as a multiple of the mean slope, both judged from the marginal."""
    low, high = axis.forward(np.array([marginal.lowest, marginal.highest]))
    least_share = 1 / (2 * max(marginal.n_events, 3))
    below, above = np.log(np.maximum(marginal.shares_beyond, least_share))[:, None]
    rise = (link.inverse_log_sf(above) - link.inverse_log_cdf(below)).item()
    mean_slope = max(rise, _LEAST_RISE) / (high - low)
    side, bound, end = (link, axis.upper, high) if upper else (link.mirror, axis.lower, low)
    if not side.light_upper_tail:
        # The tail falls as y to the power of minus the slope, and a low power swamps the mean.
        return max(1.0, _LEAST_POWER / mean_slope) if math.isinf(bound) else 1.0
    # An outlier costs dearly here, so stay flatter than both the whole and its outer part.
    inner, edge = side.inverse_log_sf(np.log([_OUTER, least_share]))
    start = axis.forward(marginal.quantile(np.array([1 - _OUTER if upper else _OUTER]))).item()
    outer_slope = (edge - inner) / max(abs(end - start), (edge - inner) / mean_slope)
    least_slope = _LEAST_POWER / math.exp(side.log_hazard(np.array([edge])).item())
    return min(max(_LIGHT_TAIL_SLOPE * outer_slope, least_slope) / mean_slope, _LIGHT_TAIL_SLOPE)


def _knots(marginal: Marginal, axis: Axis) -> Floats:
    low, high = axis.forward(np.array([marginal.lowest, marginal.highest])).tolist()
    wanted = 3.5 * marginal.n_events ** (1 / 3) + 1e-6
    # Knots between heaped values would turn each heap into a spike.
    n_pieces = max(1, int(min(wanted, _MOST_PIECES, marginal.n_distinct / 2)))
    p = np.arange(8 * n_pieces + 1) / (8 * n_pieces)
    t = axis.forward(marginal.quantile(p))
    t[0], t[-1] = low, high
    share = (1 - _EVEN_SHARE) * p + _EVEN_SHARE * (t - low) / (high - low)
    knots, closest = [low], (high - low) / (20 * n_pieces)
    for knot in np.interp(np.arange(1, n_pieces) / n_pieces, share, t).tolist():
        if min(knot - knots[-1], high - knot) > closest:
            knots.append(knot)
    return np.array([*knots, high])


def _straightening_axis(marginal: Marginal) -> Axis:
    """The asinh axis, from a grid, on which the events look most nearly normal."""
    y = marginal.quantile((np.arange(64) + 0.5) / 64)
    middle = float(y[31] + y[32]) / 2
    usual = np.sort(np.abs(y - middle))[47]
    if usual > 0:  # a wild value must not bend the axis where the others lie
        y = y[np.abs(y - middle) <= _WILD * usual]
    size = float(np.abs(y - middle).sum()) / len(y) or marginal.highest - marginal.lowest
    y = (y - middle) / size
    centres = np.array([0.0, *y[[0, 3, 15, -16, -4, -1]], y[0] - 0.5, y[-1] + 0.5])[:, None, None]
    halvings = np.arange(8)
    spreads = 2.0 ** (1 - halvings[:, None])
    distances = y - centres
    t = np.arcsinh(distances / spreads)
    t -= t.sum(axis=2, keepdims=True) / len(y)
    log_slopes = -np.log(distances**2 + spreads**2).sum(axis=2) / (2 * len(y))
    fit = log_slopes - np.log(np.vecdot(t, t) + 1e-300) / 2
    # A sharper bend must earn its place, and rounding must not decide a tie.
    fit -= halvings / marginal.n_events + 1e-9 * np.arange(len(centres))[:, None]
    centre, spread = divmod(int(fit.argmax()), len(halvings))
    return Axis(centre=middle + size * centres[centre].item(), spread=size * spreads[spread].item())
