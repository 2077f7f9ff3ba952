"""Piecewise polynomials in Bernstein form, continued as straight lines outside their breaks.

That form only ever adds positive multiples, so it stays accurate at degrees where powers of t
would not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Floats, Ints

_CHUNK = 16_384  # values whose temporaries stay in the cache
_FEW_VALUES = 2_500


def piece_of(breaks: Floats, t: Floats) -> Ints:
    inner = breaks[1:-1].copy()
    inner[-1:] = np.nextafter(inner[-1:], np.inf)  # a spline's largest value is not in its tail
    if t.size < _FEW_VALUES:
        return inner.searchsorted(t, "right")
    piece = np.zeros(t.shape, dtype=np.uint8)
    for own in inner:  # for a few dozen breaks, comparing beats a binary search
        piece += t >= own
    return piece.astype(np.intp)


def _locate(breaks: Floats, t: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """Each value's piece, its place in [0, 1] there, the piece's width, and t's overshoot.

    A piece that all values share comes once.
    """
    inside = np.minimum(np.maximum(t, breaks[0]), breaks[-1])
    piece: Ints = np.zeros(1, np.intp)
    if len(breaks) > 2 and t.size:
        piece = piece_of(breaks, t)
        piece = piece if np.count_nonzero(piece != piece[0]) else piece[:1]
    width = (breaks[1:] - breaks[:-1])[piece]
    return piece, (inside - breaks[piece]) / width, width, t - inside


@dataclass(frozen=True)
class Functions:
    """A basis, of which each piece has degree + 1 functions at most.

    If there are more, piece p has those from p - 1 on, counted round: a tail leans on both ends.
    """

    breaks: Floats
    used: Ints  # (functions, pieces): which those are
    local: Floats  # (degree + 1, functions, pieces): their controls
    pieces: Floats  # (pieces, degree + 1, all functions)

    @classmethod
    def of(cls, breaks: Floats, pieces: Floats) -> "Functions":
        n_pieces, n_used, size = pieces.shape
        piece = np.arange(n_pieces)
        used = (np.arange(n_used)[:, None] + (piece - 1) * (size > n_used)) % size
        return cls(breaks, used, pieces.transpose(1, 2, 0)[:, used, piece], pieces)

    def design(self, t: Floats, first: Ints | int, size: int) -> tuple[Floats, Floats]:
        """Values and slopes, (size, len(t)), in windows that hold each value's functions."""
        piece, u, width, overshoot = _locate(self.breaks, t)
        degree = len(self.local) - 1
        # The value is that of the lower degree plus a correction, so one set of polynomials serves.
        lower = _bernstein(u, degree - 1)
        value, slope = (
            np.dot(own[:, :, piece[0]].T, lower)
            if len(piece) == 1
            else np.einsum("jn,jkn->kn", lower, own.take(piece, axis=2))
            for own in (self.local[:-1], self.local[1:] - self.local[:-1])
        )
        per_width = degree / width
        value += slope * (u + overshoot * per_width)
        slope *= per_width
        if size == len(value):
            return value, slope
        lines = self.used.take(piece, axis=1) - first
        lines[lines < 0] += self.pieces.shape[2]
        places = lines * len(t) + np.arange(len(t))
        values, slopes = np.zeros((2, size * len(t)))
        values[places], slopes[places] = value, slope
        return values.reshape(size, -1), slopes.reshape(size, -1)


def _bernstein(u: Floats, degree: int) -> Floats:
    polynomials = np.empty((degree + 1, len(u)))
    polynomials[0] = 1
    for j in range(degree):
        np.multiply(polynomials[j], u, out=polynomials[j + 1])
    rest = power = 1 - u
    for j in range(degree - 1, -1, -1):
        polynomials[j] *= power * math.comb(degree, j)
        power = power * rest
    return polynomials


def _within_piece(controls: Floats, u: Floats) -> tuple[Floats, Floats]:
    """Value and slope by u, for controls of shape (degree + 1, values or 1)."""
    degree = len(controls) - 1
    lower = _bernstein(u, degree - 1)
    step = np.einsum("jn,jn->n", lower, controls[1:] - controls[:-1])
    return np.einsum("jn,jn->n", lower, controls[:-1]) + u * step, degree * step


def _controls(functions: Functions, theta: Floats, n_values: int) -> Callable[[Ints, Ints], Floats]:
    """What gives the (degree + 1, values or 1) controls of some curves' pieces."""
    n_pieces, flat = len(functions.pieces), theta.ravel()

    def one_by_one(curve: Ints, piece: Ints) -> Floats:
        own = flat.take(functions.used.take(piece, axis=1) + curve * theta.shape[1])
        return np.einsum("jkn,kn->jn", functions.local.take(piece, axis=2), own)

    if n_pieces > 1 and len(theta) > 10 and len(theta) * n_pieces > 4 * n_values:
        return one_by_one
    table = (theta @ functions.pieces.transpose(1, 2, 0)).reshape(len(functions.local), -1)
    return lambda curve, piece: (
        table if table.shape[1] == 1 else table.take(curve * n_pieces + piece, axis=1)
    )


def evaluate(functions: Functions, theta: Floats, t: Floats, curve: Ints) -> tuple[Floats, Floats]:
    shape = np.broadcast_shapes(t.shape, curve.shape)
    t, curve = np.broadcast_to(t, shape).ravel(), np.broadcast_to(curve, shape).ravel()
    (value, slope), controls = np.empty((2, len(t))), _controls(functions, theta, len(t))
    for start in range(0, len(t), _CHUNK):
        part = slice(start, start + _CHUNK)
        piece, u, width, overshoot = _locate(functions.breaks, t[part])
        inside, by_u = _within_piece(controls(curve[part], piece), u)
        slope[part] = by_u / width
        # A flat end stays flat out to infinity.
        value[part] = inside + np.where(by_u == 0, 0.0, slope[part] * overshoot)
    return value.reshape(shape), slope.reshape(shape)


def count_below(table: Floats, target: Floats, curve: Ints) -> Ints:
    """How many entries of the sorted row `curve` of `table` lie below each target."""
    if len(table) == 1:
        return np.searchsorted(table[0], target)
    size = table.shape[1]
    count = np.zeros(np.broadcast_shapes(target.shape, curve.shape), dtype=np.intp)
    for bit in reversed(range(size.bit_length())):
        probe = np.minimum(count + (1 << bit), size)
        count = np.where(table[curve, probe - 1] < target, probe, count)
    return count


def invert(functions: Functions, theta: Floats, target: Floats, curve: Ints) -> Floats:
    """Where non-decreasing curves reach the target; infinite beyond a flat end."""
    shape = np.broadcast_shapes(target.shape, curve.shape)
    target, curve = np.broadcast_to(target, shape).ravel(), np.broadcast_to(curve, shape).ravel()
    breaks, controls = functions.breaks, _controls(functions, theta, len(target))
    degree, widths = len(functions.local) - 1, breaks[1:] - breaks[:-1]
    at_breaks = theta @ functions.pieces[1:, 0].T
    t = np.empty(len(target))
    for start in range(0, len(t), _CHUNK):
        part = slice(start, start + _CHUNK)
        h = target[part]
        piece = count_below(at_breaks, h, curve[part])
        own = controls(curve[part], piece)
        below = (h - own[0]) / (degree * (own[1] - own[0]))
        above = 1 + (h - own[-1]) / (degree * (own[-1] - own[-2]))
        u = np.where(h > own[-1], above, np.where(h == own[0], 0.0, below))
        inside = np.flatnonzero((h > own[0]) & (h <= own[-1]))
        if degree > 1 and inside.size:
            u[inside] = _root(own if own.shape[1] == 1 else own[:, inside], h[inside])
        t[part] = breaks[piece] + u * widths[piece]
    return t.reshape(shape)


def _root(controls: Floats, target: Floats) -> Floats:
    """Newton's method on [0, 1], which bisects whenever it would leave its bracket."""
    u = (target - controls[0]) / (controls[-1] - controls[0])
    low, high = np.zeros_like(u), np.ones_like(u)
    roots, pending = np.empty_like(u), np.arange(len(u))
    rounding = 4e-16 * (1 + np.abs(target))
    for _ in range(100):
        value, slope = _within_piece(controls, u)
        error = value - target
        low, high = np.where(error < 0, u, low), np.where(error < 0, high, u)
        step = np.where(np.abs(error) <= rounding, 0.0, error / slope)
        u = u - step
        accepted = (u >= low) & (u <= high)
        u = np.where(accepted, u, (low + high) / 2)
        roots[pending] = u
        # Convergence is quadratic, so after a step this small the error is below rounding.
        going = np.flatnonzero(~(accepted & (np.abs(step) < 1e-9)) & (high - low > 1e-15))
        if not going.size:
            break
        if going.size < len(u):
            u, low, high, target = u[going], low[going], high[going], target[going]
            rounding, pending = rounding[going], pending[going]
            controls = controls if controls.shape[1] == 1 else controls[:, going]
    return roots


def of_cubic_splines(knots: Floats) -> Floats:
    """(pieces, 4, splines): the controls of the cubic B-splines on knots with repeated ends.

    A piece's inner controls lie between two neighbouring coefficients, and the control that two
    pieces share lies between their inner ones.
    """
    unit, knots = np.eye(len(knots) - 4), knots[:, None]
    controls = np.empty((4, len(knots) - 7, len(unit)))
    low, ends = knots[2:-5], np.array([knots[3:-4], knots[4:-3]])
    controls[1:3] = unit[1:-2] + (ends - low) / (knots[5:-2] - low) * (unit[2:-1] - unit[1:-2])
    before, after, low = controls[2, :-1], controls[1, 1:], knots[3:-5]
    shared = before + (knots[4:-4] - low) / (knots[5:-3] - low) * (after - before)
    controls[0, 0], controls[0, 1:] = unit[0], shared
    controls[3, :-1], controls[3, -1] = shared, unit[-1]
    return controls.swapaxes(0, 1)
