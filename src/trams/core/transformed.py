"""The distribution F(scale · a(y)ᵀθ + shift), with parameters for each row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.axes import Axis
from trams.core.bases import Basis, PiecewiseBasis
from trams.core.distribution import Distribution
from trams.core.domain import Domain
from trams.core.links import Link
from trams.core.response import Kind, Response
from trams.core.row_likelihood import row_terms
from trams.core.shift_grid import ShiftGrid, shift_grids

_MANY_VALUES = 100_000
_SAFE_EXPONENT = 700


@dataclass(frozen=True, eq=False, repr=False)
class TransformedDistribution(Distribution):
    """Row i has the coefficients `theta[curve[i]]`. A NaN shift marks an incomplete row."""

    link: Link
    basis: Basis
    domain: Domain
    theta: Floats
    curve: Ints
    shift: Floats
    scale: Floats
    held_at_edge: Bools  # an interacting variable lay outside its observed range

    def __len__(self) -> int:
        return len(self.curve)

    @property
    def _axis(self) -> Axis:
        return self.basis.axis

    @property
    def _breaks(self) -> Floats:
        basis = self.basis
        return (
            basis.breaks
            if isinstance(basis, PiecewiseBasis) and not basis.is_dense
            else basis.anchors
        )

    @property
    def _extrapolated_rows(self) -> Bools:
        return self.held_at_edge

    @property
    def _shift_alone(self) -> Floats | None:
        is_shared = (self.curve == self.curve[:1]).all() and (self.scale == self.scale[:1]).all()
        return self.shift.round(12) if is_shared else None  # equal rows may round differently

    def _shift_grids(self) -> Iterator[ShiftGrid]:
        return shift_grids(self)

    def _take(self, rows: Ints | slice) -> "TransformedDistribution":
        theta, curve = self.theta, self.curve[rows]
        if len(theta) > len(curve):
            theta, curve = theta[curve], np.arange(len(curve))
        shift, scale, held = self.shift[rows], self.scale[rows], self.held_at_edge[rows]
        return replace(self, theta=theta, curve=curve, shift=shift, scale=scale, held_at_edge=held)

    def _evaluate(self, y: Floats) -> tuple[Floats, Floats]:
        """h at y, and the slope by t of a(y)ᵀθ, which may be one line for all rows."""
        axis, count = self._axis, self.domain.kind == "count"
        t = axis.forward(np.floor(y) if count else y)
        if len(y) == 1:
            value, slope = self._each_curve(t)
            if len(self.theta) > 1:
                value, slope = value[self.curve], slope[self.curve]
        else:
            value, slope = self.basis.evaluate(t, self.theta, self.curve[:, None])
        below, above = y < (0 if count else axis.lower), y > axis.upper
        if below.any() or above.any():
            value = np.where(below, -np.inf, np.where(above, np.inf, value))
        if len(value) == 1 < value.size < len(self):  # a product beats two short inner loops
            lines = np.concatenate([value, np.ones_like(value)])
            return np.dot(np.stack([self.scale, self.shift]).T, lines), slope
        h = self.scale[:, None] * value
        h += self.shift[:, None]
        return h, slope

    def _each_curve(self, t: Floats) -> tuple[Floats, Floats]:
        basis, theta = self.basis, self.theta
        if (
            len(theta) < 50
            or not isinstance(basis, PiecewiseBasis)
            or not t.size
            or not np.isfinite(t).all()
        ):
            return basis.evaluate(t, theta, np.arange(len(theta))[:, None])
        value, slope = basis.design(t[0], 0, basis.size)  # for many curves, one product is faster
        return theta @ value, np.maximum(theta @ slope, 0)

    def _transformation(self, y: Floats) -> Floats:
        return self._evaluate(y)[0]

    def _logcdf(self, y: Floats) -> Floats:
        return self.link.log_cdf(self._transformation(y))

    def _logsf(self, y: Floats) -> Floats:
        is_many = len(y) == len(self.theta) == 1 and y.size * len(self) > _MANY_VALUES
        if is_many and self.link.name == "cloglog" and (self.scale == 1).all():
            # Under proportional hazards a value needs no exponential of its own.
            first = self._take(slice(1))
            h, gaps = first._transformation(y), self.shift[:, None] - first.shift
            if np.abs(gaps).max() + np.abs(h[np.isfinite(h)]).max(initial=0) < _SAFE_EXPONENT:
                return np.dot(np.exp(gaps), -np.exp(h))
        return self.link.log_sf(self._transformation(y))

    def _logpdf(self, y: Floats) -> Floats:
        if self.domain.is_discrete:
            return self._log_mass(y)
        return self._times_slope(y, hazard=False)

    def _loghazard(self, y: Floats) -> Floats:
        if self.domain.is_discrete:
            log_mass = self._log_mass(y)
            return np.where(np.isneginf(log_mass), log_mass, log_mass - self._logsf(y - 1))
        return self._times_slope(y, hazard=True)

    def _times_slope(self, y: Floats, hazard: bool) -> Floats:
        h, slope = self._evaluate(y)
        log_value = self.link.log_hazard(h) if hazard else self.link.log_pdf(h)
        log_value = log_value + np.log(slope * self._axis.slope(y)) + np.log(self.scale)[:, None]
        outside = (y <= self._axis.lower) | (y >= self._axis.upper)
        return np.where(outside & ~np.isnan(h), -np.inf, log_value) if outside.any() else log_value

    def _log_mass(self, y: Floats) -> Floats:
        bottom, top = self._transformation(y - 1), self._transformation(y)
        log_mass = self.link.log_sf(bottom)
        log_mass[np.isinf(bottom)] = self.link.log_cdf(top[np.isinf(bottom)])
        between = np.isfinite(bottom) & np.isfinite(top)
        rise = top[between] - bottom[between]
        log_mass[between] = row_terms(self.link, Kind.INTERVAL, bottom[between], rise).value
        return np.where((bottom == top) | ((y != np.floor(y)) & ~np.isnan(top)), -np.inf, log_mass)

    def _invert(self, log_p: Floats, upper: bool) -> Floats:
        h = self.link.inverse_log_sf(log_p) if upper else self.link.inverse_log_cdf(log_p)
        return self._response_at(h)

    def _response_at(self, h: Floats) -> Floats:
        """The least y whose transformation reaches h."""
        baseline = (h - self.shift[:, None]) / self.scale[:, None]
        y = self._axis.inverse(self.basis.invert(baseline, self.theta, self.curve[:, None]))
        return np.maximum(np.ceil(y * (1 - 1e-13)), 0.0) if self.domain.kind == "count" else y

    def _row_arguments(
        self, response: Response
    ) -> Iterator[tuple[Kind, float, Ints, Floats, Floats | None]]:
        """For each of the response's terms: its kind, sign and rows, and their h and rise."""
        for kind, rows, bounds, sign in response.terms():
            own, scale = bounds.take(rows), self.scale[rows]
            at = partial(self.basis.evaluate, theta=self.theta, curve=self.curve[rows])
            value, rise = self.basis.bound_terms(kind, own, at)
            if rise is not None:
                rise = scale * rise * (self._axis.slope(own.lower) if kind is Kind.EXACT else 1.0)
            yield kind, sign, rows, scale * value + self.shift[rows], rise

    @np.errstate(all="ignore")
    def log_likelihood(self, response: Response) -> Floats:
        total = 0 * self.shift
        for kind, sign, rows, h, rise in self._row_arguments(response):
            total[rows] += sign * row_terms(self.link, kind, h, rise).value
        return total
