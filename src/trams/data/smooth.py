"""The columns of `s(x)`: a natural cubic spline, split into a line and ever rougher curves."""

from numbers import Integral
from typing import Any

import numpy as np

from trams.core.arrays import Floats


def smooth_columns(x: Floats, k: Any = 10, *, _state: dict[str, Any]) -> dict[str, Floats]:
    """`k` is the number of knots.

    Over the training rows the columns are centred and uncorrelated. The integral of a curve's
    squared second derivative is the sum of the squares of all coefficients but the first.
    """
    if not _state:
        _state |= _learned(x, k)
    values = _spline(_state["knots"], _state["values"], (x - _state["centre"]) / _state["spread"])
    return {str(j): np.ascontiguousarray(column) for j, column in enumerate(values.T, 1)}


def _spline(knots: Floats, values: Floats, x: Floats) -> Floats:
    from scipy.interpolate import CubicSpline

    spline, inside = CubicSpline(knots, values, bc_type="natural"), np.clip(x, knots[0], knots[-1])
    curves, beyond = spline(inside), np.flatnonzero(x != inside)
    curves[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
    return curves


def _learned(x: Floats, k: Any) -> dict[str, Any]:
    if not isinstance(k, Integral) or int(k) < 3:
        raise TypeError(f"k is the number of knots, from 3, not {k!r}")
    distinct = np.unique(x)
    if len(distinct) < 3:
        raise ValueError("a smooth term needs at least three different values")
    centre, spread = float(x.mean()), float(x.std())
    x, p = (x - centre) / spread, np.linspace(0, 1, min(int(k), len(distinct)))
    knots = np.quantile((distinct - centre) / spread, p)
    # The second derivative is linear between the knots, and 0 at the outer ones.
    widths = np.diff(knots)
    beside = np.diag(widths[1:-1] / 6, 1)
    roughness = np.diag((widths[:-1] + widths[1:]) / 3) + beside + beside.T
    slopes = np.cumsum(np.linalg.cholesky(roughness), axis=0)
    values = np.pad(np.cumsum(slopes * widths[1:, None], axis=0), ((2, 0), (0, 0)))
    curves = _spline(knots, values, x)
    level, tilt = curves.mean(axis=0), x @ curves / len(x)
    curves -= level + np.outer(x, tilt)
    axes = np.linalg.svd(np.linalg.qr(curves, mode="r"))[2].T
    values = (values - level - np.outer(knots, tilt)) @ axes
    values *= np.where(values[-1] < 0, -1, 1)
    line_first = np.column_stack([knots, values])
    return {"centre": centre, "spread": spread, "knots": knots, "values": line_first}
