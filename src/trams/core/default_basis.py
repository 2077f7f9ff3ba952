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
_OUTER = 0.25  # the share of events whose slope a light tail follows
_WILD = 100.0  # times the upper quartile of the distances from the median


def default_basis(marginal: Marginal, axis: Axis, link: Link) -> SplineBasis:
    """`axis` holds the response's range. The marginal must span more than one value."""
    if axis.is_identity and link.name != "cauchit":  # log-Cauchy quantiles would overflow
        axis = _straightening_axis(marginal)
    knots = _knots(marginal, axis)
    width = float(knots[-1] - knots[0])
    middle = axis.forward(marginal.quantile(np.array([_OUTER, 1 - _OUTER])))
    extreme = np.array([-math.log(2 * max(marginal.n_events, 3))])
    slope = (link.inverse_log_sf(extreme) - link.inverse_log_cdf(extreme)).item() / width
    tails = (
        _tail(link.mirror, axis.lower, slope, middle[0] - knots[0], extreme),
        _tail(link, axis.upper, slope, knots[-1] - middle[1], extreme),
    )
    return SplineBasis(axis, knots, _MARGIN * width, tails)


def _tail(
    link: Link, bound: float, mean_slope: float, outer_width: float, extreme: Floats
) -> float:
    """A tail's slope, as a multiple of the mean slope. Slopes are those of the marginal."""
    if not link.light_upper_tail:
        # The tail falls as y to the power of minus the slope, and a low power swamps the mean.
        return max(1.0, _LEAST_POWER / mean_slope) if math.isinf(bound) else 1.0
    # An outlier costs dearly here, so stay flatter than both the whole and its outer part.
    edge = link.inverse_log_sf(extreme)
    rise = (edge - link.inverse_log_sf(np.log([_OUTER]))).item()
    outer = rise / max(outer_width, rise / mean_slope)
    least = _LEAST_POWER / math.exp(link.log_hazard(edge).item())
    return min(max(_LIGHT_TAIL_SLOPE * outer, least) / mean_slope, _LIGHT_TAIL_SLOPE)


def _knots(marginal: Marginal, axis: Axis) -> Floats:
    low, high = axis.forward(np.array([marginal.lowest, marginal.highest]))
    wanted = 3.5 * marginal.n_events ** (1 / 3) + 1e-6
    # Knots between heaped values would turn each heap into a spike.
    n_pieces = max(1, int(min(wanted, _MOST_PIECES, marginal.n_distinct / 2)))
    p = np.linspace(0, 1, 8 * n_pieces + 1)
    t = axis.forward(marginal.quantile(p))
    t[0], t[-1] = low, high
    share = (1 - _EVEN_SHARE) * p + _EVEN_SHARE * (t - low) / (high - low)
    knots, closest = [low], (high - low) / (20 * n_pieces)
    for knot in np.interp(np.arange(1, n_pieces) / n_pieces, share, t):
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
    size = float(np.mean(np.abs(y - middle))) or marginal.highest - marginal.lowest
    y = (y - middle) / size
    centres = np.r_[0.0, y[[0, 3, 15, -16, -4, -1]], y[0] - 0.5, y[-1] + 0.5][:, None, None]
    halvings = np.arange(8)
    spreads = 2.0 ** (1 - halvings[:, None])
    t = np.arcsinh((y - centres) / spreads)
    fit = -np.log(np.hypot(y - centres, spreads)).mean(axis=2) - np.log(t.std(axis=2) + 1e-300)
    # A sharper bend must earn its place, and rounding must not decide a tie.
    fit -= halvings / marginal.n_events + 1e-9 * np.arange(len(centres))[:, None]
    centre, spread = np.unravel_index(fit.argmax(), fit.shape)
    return Axis(centre=middle + size * centres[centre].item(), spread=size * spreads[spread].item())
