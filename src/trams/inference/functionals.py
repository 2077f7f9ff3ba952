"""Intervals for what a distribution predicts: curves, quantiles, means and the probabilistic index.

Each function takes the gradients of n complete rows and, for a difference, those of n more. It
gives the estimates, the lower and the upper limits, each of shape (n, k).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import scipy.special
from scipy.sparse import csr_array

from trams.core.arrays import Floats, log1mexp
from trams.core.axes import Axis
from trams.core.links import Link
from trams.inference.covariance import Information
from trams.inference.gradients import Gradients, quantile_cuts, scaled
from trams.inference.max_normal import MaxNormal

Limits: TypeAlias = tuple[Floats, Floats, Floats]

DENSITIES = ("pdf", "hazard", "logpdf", "loghazard")
CURVES = (
    *("cdf", "sf", "cumhazard", "odds", "logcdf", "logsf", "logcumhazard", "logodds"),
    *("transformation", *DENSITIES),
)
_GIVEN_SURVIVAL: dict[str, Callable[[Floats], Floats]] = {  # from the cumulative hazard
    "cdf": lambda hazard: -np.expm1(-hazard),
    "sf": lambda hazard: np.exp(-hazard),
    "cumhazard": np.asarray,
}
CURVES_GIVEN_SURVIVAL = (*_GIVEN_SURVIVAL, "hazard", "loghazard")
_NUDGE = 1e-5
_FARTHEST = 64.0  # errors of h, past which a quantile's limit is the end of the range


@dataclass(frozen=True, eq=False)
class Confidence:
    information: Information
    level: float
    simultaneous: bool = False
    step: Floats | None = None  # from the estimate to the parameters at a band's centre

    @property
    def z(self) -> float:
        return float(scipy.special.ndtri((1 + self.level) / 2))

    def reach(self, lines: csr_array, n_rows: int) -> Floats:
        """(n, k): how far the limits lie from estimates that have these gradients."""
        used = np.unique(lines.indices)
        dense = lines[:, used].toarray()
        known = np.isfinite(dense).all(axis=1)
        dense[~known] = 0
        carried = dense @ self.information.covariance_of(used)
        variances = np.maximum(np.einsum("ij,ij->i", carried, dense), 0)
        errors = np.where(known, np.sqrt(variances), np.inf).reshape(n_rows, -1)
        if not self.simultaneous:
            return self.z * errors
        rows = zip(np.split(carried, n_rows), np.split(dense, n_rows), strict=True)
        critical = [MaxNormal(a @ b.T, 13).critical_value(self.level) for a, b in rows]
        return np.array(critical)[:, None] * errors

    def slope(self, lines: csr_array, on: csr_array) -> Floats:
        """For each pair of lines, the regression of the first one's estimate on the second's."""
        used = np.union1d(lines.indices, on.indices)
        first, second = (np.nan_to_num(own[:, used].toarray()) for own in (lines, on))
        carried = second @ self.information.covariance_of(used)
        return np.nan_to_num(
            np.einsum("ij,ij->i", carried, first) / np.einsum("ij,ij->i", carried, second)
        )


def _difference(
    parts: Callable[[Gradients], tuple[Floats, csr_array]],
    rows: Gradients,
    versus: Gradients,
    confidence: Confidence,
) -> Limits:
    (own, own_lines), (other, other_lines) = parts(rows), parts(versus)
    reach = confidence.reach(own_lines - other_lines, len(own))
    return own - other, own - other - reach, own - other + reach


def _add_to_log_probability(logs: Floats, move: Floats) -> Floats:
    """To first order; the move is made in log odds, so that it stays below 1."""
    moved = scipy.special.log_expit(logs - log1mexp(logs) - move / np.expm1(logs))
    return np.where(logs < 0, moved, np.minimum(logs, 0))


def _curve(
    rows: Gradients, y: Any, quantity: str, start: float | None
) -> tuple[Callable[[Floats], Floats], csr_array]:
    """The curve as a function of a move in h, or in a log of it; and that move's gradient."""
    distribution, n = rows.distribution, len(rows.distribution)
    encoded = np.tile(distribution.domain.encode(y), (n, 1))
    if start is not None and quantity in _GIVEN_SURVIVAL:
        hazards = distribution.given_survival(start).cumhazard(y)
        lines = rows.of_log_survival(encoded, distribution.domain.encode(start))
        return (
            lambda move: _GIVEN_SURVIVAL[quantity](hazards * np.exp(move)),
            scaled(lines, np.where(hazards > 0, -1 / hazards, 0.0)),
        )
    if quantity in DENSITIES:
        plain = quantity.removeprefix("log")
        logs = getattr(distribution, f"log{plain}")(y)
        back = np.exp if quantity == plain else np.asarray
        add = _add_to_log_probability if distribution.domain.is_discrete else np.add
        return (lambda move: back(add(logs, move))), rows.of_log_density(encoded, plain == "hazard")
    points = distribution._take(np.repeat(np.arange(n), len(y)))

    def moved(move: Floats) -> Floats:
        shifted = replace(points, shift=points.shift + move.ravel())
        return getattr(shifted, quantity)(np.tile(y, n), paired=True).reshape(n, -1)

    return moved, rows.of_transformation(encoded)


def curve_band(
    rows: Gradients,
    versus: Gradients | None,
    confidence: Confidence,
    y: Any,
    quantity: str,
    start: float | None,
) -> Limits:
    still, (moved, lines) = (
        np.zeros((len(rows.distribution), len(y))),
        _curve(rows, y, quantity, start),
    )
    if versus is not None:
        return _between_curves(
            [(moved, lines), _curve(versus, y, quantity, start)], confidence, still
        )
    reach = confidence.reach(lines, len(still))
    moves = -reach, reach
    if confidence.step is not None:  # the band is widened, if need be, to hold the estimate
        centre = np.nan_to_num(lines @ confidence.step[: lines.shape[1]]).reshape(reach.shape)
        moves = np.minimum(centre - reach, 0), np.maximum(centre + reach, 0)
    if confidence.simultaneous and quantity not in DENSITIES and start is None:
        moves = _rising(rows.distribution.transformation(y), reach)
    ends = moved(moves[0]), moved(moves[1])
    return moved(still), np.minimum(*ends), np.maximum(*ends)


def _between_curves(curves: list[Any], confidence: Confidence, still: Floats) -> Limits:
    """The difference where the parameters move it most, so that its limits follow its bend."""
    first, second = (
        scaled(lines, np.nan_to_num((moved(still + _NUDGE) - moved(still - _NUDGE)) / (2 * _NUDGE)))
        for moved, lines in curves
    )
    reach = confidence.reach(first - second, len(still))
    moves = [
        reach * confidence.slope(lines, first - second).reshape(still.shape) for _, lines in curves
    ]
    estimate, lower, upper = (
        curves[0][0](side * np.nan_to_num(moves[0])) - curves[1][0](side * np.nan_to_num(moves[1]))
        for side in (0, -1, 1)
    )
    # Far from linear, that path can turn back.
    is_sound = (
        (lower < estimate - reach / 4)
        & (upper > estimate + reach / 4)
        & (upper - lower < 8 * reach)
    )
    return (
        estimate,
        np.where(is_sound, lower, estimate - reach),
        np.where(is_sound, upper, estimate + reach),
    )


def _rising(h: Floats, reach: Floats) -> tuple[Floats, Floats]:
    """h rises, so a band that holds everywhere need never fall. Gives the limits less h."""
    order = np.argsort(h, axis=1, kind="stable")
    lower, upper = (np.take_along_axis(end, order, 1) for end in (h - reach, h + reach))
    ends = np.maximum.accumulate(lower, 1), np.minimum.accumulate(upper[:, ::-1], 1)[:, ::-1]
    below, above = (np.take_along_axis(end, order.argsort(axis=1), 1) - h for end in ends)
    return np.nan_to_num(below), np.nan_to_num(above)


def quantile_interval(
    rows: Gradients, versus: Gradients | None, confidence: Confidence, p: Floats
) -> Limits:
    def parts(own: Gradients) -> tuple[Floats, csr_array]:
        quantiles = own.distribution._invert(np.log(p)[None], False)
        return quantiles, own.of_quantile(quantiles)

    if versus is not None:
        return _difference(parts, rows, versus, confidence)
    distribution = rows.distribution
    lower, upper = np.split(_crossings(rows, confidence, p), 2, axis=1)
    return distribution.quantile(p), *map(distribution.domain.decode, (lower, upper))  # type: ignore[return-value]


def _crossings(rows: Gradients, confidence: Confidence, p: Floats) -> Floats:
    """(n, 2k): where the CDF's pointwise band first leaves p, going down and then going up."""
    distribution, n = rows.distribution, len(rows.distribution)
    target = np.tile(distribution.link.inverse_log_cdf(np.log(p)), 2)[:, None]
    side = np.repeat([-1.0, 1.0], len(p))[:, None]

    def at(distance: Floats) -> Floats:
        return distribution._response_at((target + side * distance).reshape(n, -1))

    def gap_and_reach(distance: Floats) -> tuple[Floats, Floats]:
        y = at(distance)
        h, inside = distribution._transformation(y).reshape(distance.shape), np.isfinite(y)
        reach = confidence.reach(rows.of_transformation(np.where(inside, y, -np.inf)), n)
        gap = np.where(inside.reshape(h.shape), side * (h - target), -np.inf)
        return gap, reach.reshape(h.shape)

    near = np.zeros((n, len(target), 1))
    unit = gap_and_reach(near)[1]
    unit = np.where((unit > 0) & np.isfinite(unit), unit, 1.0)
    # Each call has a fixed cost, so few rows try many points at once.
    n_points = int(np.clip(2000 // near.size, 1, 63))
    grid = np.concatenate([near, unit * np.geomspace(1e-3, _FARTHEST, max(n_points, 12))], axis=-1)
    endless: Any = None
    for _ in range(1 + int(np.ceil(17 / np.log2(n_points + 1)))):
        crossed = np.greater_equal(*gap_and_reach(grid[..., 1:]))
        endless = ~crossed.any(axis=-1, keepdims=True) if endless is None else endless
        crossed[..., -1] = True
        first = crossed.argmax(axis=-1, keepdims=True)
        near, far = (np.take_along_axis(grid, first + step, -1) for step in (0, 1))
        grid = near + (far - near) * np.linspace(0, 1, n_points + 2)
    # A discrete lower limit is the last value before the band leaves p.
    ends = np.where((side < 0) & distribution.domain.is_discrete, near, far)
    return at(np.where(endless, np.inf, ends))


def restricted_mean_interval(
    rows: Gradients, versus: Gradients | None, confidence: Confidence, horizons: Floats
) -> Limits:
    def parts(own: Gradients) -> tuple[Floats, csr_array]:
        means = own.distribution.restricted_mean(horizons)
        return means, own.of_restricted_mean(np.tile(horizons, (len(means), 1)))

    if versus is not None:
        return _difference(parts, rows, versus, confidence)
    means, lines = parts(rows)
    reach, domain = confidence.reach(lines, len(means)), rows.distribution.domain
    low, high = rows.distribution._axis.lower, rows.distribution._axis.upper
    if domain.is_discrete:
        low, high = domain.decode(np.array([0.0, domain.highest if domain.levels else np.inf]))
    limits = [
        _within(Axis(low, min(high, horizon)), *own)
        for horizon, *own in zip(horizons, means.T, reach.T, strict=True)
    ]
    return means, *np.stack(limits, axis=-1)  # type: ignore[return-value]


def _within(axis: Axis, estimates: Floats, reach: Floats) -> Floats:
    """The two limits, made on a scale that keeps them inside the axis's range."""
    t, stretched = axis.forward(estimates), reach * axis.slope(estimates)
    limits = axis.inverse(np.array([t - stretched, t + stretched]))
    return np.where(np.isfinite(t), limits, np.where(np.isfinite(estimates), estimates, np.nan))


def _trapezoid(cdf: Floats, other_cdf: Floats) -> tuple[Floats, Floats, Floats]:
    """∫ other dF, with ties counting half; and its derivatives by the two CDFs' values."""
    own, other = (np.pad(f, ((0, 0), (1, 1)), constant_values=(0, 1)) for f in (cdf, other_cdf))
    value = (np.diff(own) * (other[:, 1:] + other[:, :-1])).sum(axis=1, keepdims=True) / 2
    return value, (other[:, :-2] - other[:, 2:]) / 2, (own[:, 2:] - own[:, :-2]) / 2


def probabilistic_index(rows: Gradients, versus: Gradients, confidence: Confidence) -> Limits:
    """P(Y > Y') + P(Y = Y') / 2, for Y from a row and Y' from the row that it is set against."""
    cuts = np.sort(np.hstack([quantile_cuts(own.distribution) for own in (rows, versus)]), axis=1)
    cdfs = (np.exp(own.distribution._logcdf(cuts)) for own in (rows, versus))
    index, by_own, by_other = _trapezoid(*cdfs)
    lines = rows.of_summed_cdf(cuts, by_own) + versus.of_summed_cdf(cuts, by_other)
    return index, *_within(Axis(0.0, 1.0), index, confidence.reach(lines, len(index)))  # type: ignore[return-value]


@np.errstate(all="ignore")
def index_of_shift(link: Link, shifts: Floats) -> Floats:
    """P(Z + shift > Z'), for independent Z and Z' with the link's distribution."""
    grid = np.linspace(-36, 36, 577)
    log_p, log_q = scipy.special.log_expit(grid), scipy.special.log_expit(-grid)
    z = np.where(grid < 0, link.inverse_log_cdf(log_p), link.inverse_log_sf(log_q))
    weights = np.exp(log_p + log_q)
    return np.exp(link.log_cdf(z + shifts[..., None])) @ weights / weights.sum()
