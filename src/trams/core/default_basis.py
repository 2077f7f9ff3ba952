"""The default basis: which axis, and where the knots go."""

import numpy as np
import scipy.special

from trams.core.axes import Axis
from trams.core.bases import SplineBasis
from trams.core.marginal import Marginal

P = dict(mult=2.0, power=1 / 3, most=24, even=0.3, margin=0.05, widest=2.0, tilt=1.0)


def default_basis(marginal: Marginal, axis: Axis) -> SplineBasis:
    """`axis` holds the response's range. The marginal must span more than one value."""
    if axis.is_identity:
        axis = _straightening_axis(marginal)
    low, high = axis.forward(np.array([marginal.lowest, marginal.highest]))
    wanted = P["mult"] * marginal.n_events ** P["power"]
    # Knots between heaped values would turn each heap into a spike.
    n_pieces = max(1, int(min(wanted + 1e-6, P["most"], len(marginal.values) / 2)))
    # Quantiles alone would leave tails and gaps without knots, so mix in an even spread.
    p = np.linspace(0, 1, 8 * n_pieces + 1)
    t = axis.forward(marginal.quantile(p))
    t[0], t[-1] = low, high
    share = (1 - P["even"]) * p + P["even"] * (t - low) / (high - low)
    knots = [low]
    closest = (high - low) / (20 * n_pieces)
    for knot in np.interp(np.arange(1, n_pieces) / n_pieces, share, t):
        if min(knot - knots[-1], high - knot) > closest:
            knots.append(knot)
    return SplineBasis(axis, np.array([*knots, high]), P["margin"] * float(high - low))


def _straightening_axis(marginal: Marginal) -> Axis:
    """The asinh axis on which the events look most nearly normal."""
    y = marginal.quantile((np.arange(64) + 0.5) / 64)
    middle = float(np.median(y))
    size = float(np.mean(np.abs(y - middle))) or marginal.highest - marginal.lowest
    y = (y - middle) / size
    centres = np.r_[0.0, y[[0, 3, 15, 48, 60, 63]], y[0] - 0.5, y[-1] + 0.5][:, None, None]
    spreads = P["widest"] * 2.0 ** -np.arange(8)[:, None]
    t = np.arcsinh((y - centres) / spreads)
    fit = -np.log(np.hypot(y - centres, spreads)).mean(axis=2) - np.log(t.std(axis=2) + 1e-300)
    fit -= P["tilt"] * np.arange(8) / marginal.n_events + 1e-9 * np.arange(9)[:, None]
    centre, spread = np.unravel_index(fit.argmax(), fit.shape)
    return Axis(centre=middle + size * centres[centre].item(), spread=size * spreads[spread].item())
