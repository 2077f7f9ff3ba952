"""The continuous ranked probability score, row by row."""

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.distribution import Distribution
from trams.core.errors import InputError
from trams.core.response import Response
from trams.core.risk_table import StepCurve
from trams.core.shift_grid import ShiftGrid
from trams.core.threads import for_slices
from trams.evaluation.censoring import CensoringWeight, Times, inverse

_LOG_TAILS = np.log([[1e-12, 1e-7, 1e-4, 3e-3, 0.03, 0.12, 0.3]])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_CHUNK_ROWS = 512
_POINTS_BETWEEN_CUTS = 50
_MOST_COUNTS = 1_000_000


def proper_crps(
    distribution: Distribution, response: Response, reference: Response, horizon: float | None
) -> Floats:
    if distribution.domain.is_discrete:
        if horizon is not None:
            raise InputError("The CRPS of levels or counts takes no horizon.")
        return _ranked_probability(distribution, np.maximum(response.observed.lower + 1, 0))
    seen, whole = Times.of(response), Times.of(reference)
    if horizon is None:
        horizon = np.inf if seen.event.all() and whole.event.all() else whole.usual_horizon()
    return _crps(distribution, seen, float(horizon), whole.uncensored_share())


def unweighted_crps(
    distribution: Distribution, response: Response, horizon: float = np.inf
) -> Floats:
    return _crps(
        distribution, Times.of(response), float(horizon), StepCurve(np.empty(0), np.ones(1))
    )


@np.errstate(all="ignore")
def _crps(distribution: Distribution, seen: Times, horizon: float, uncensored: StepCurve) -> Floats:
    """∫ F² / G up to the row's time, and after an event ∫ S² / G(time) up to the horizon."""
    if not horizon > distribution._axis.lower:
        raise InputError(f"The horizon must lie inside the response's range, not at {horizon:g}.")
    inverse(uncensored.before(np.array([horizon])))
    cut, scores = np.minimum(seen.time, horizon), np.empty(len(distribution))
    after = np.where(seen.event, 1 / uncensored.before(cut), 0.0)

    pending, weight = np.ones(len(scores), bool), CensoringWeight(uncensored)
    for grid in distribution._shift_grids():
        scores[grid.rows] = _on_grid(grid, cut[grid.rows], after[grid.rows], horizon, weight)
        pending[grid.rows] = ~np.isfinite(scores[grid.rows])
    left = np.flatnonzero(pending)

    def fill(chunk: slice) -> None:
        rows = left[chunk]
        part, own = distribution._take(rows), cut[rows, None]
        cuts = np.hstack([part._axis.forward(own), _own_cuts(part)])
        cuts = _with_shared_cuts(part, cuts, horizon, weight)
        # The row's own edge must survive the round trip through the axis exactly.
        edges = np.where(cuts == part._axis.forward(own), own, part._axis.inverse(cuts))
        before = edges[:, 1:] <= own
        weights = np.where(before, weight.mean(edges), after[rows, None])
        scores[rows] = _weighted(weights, _squares(part, cuts, before)).sum(axis=1)

    for_slices(fill, len(left), _CHUNK_ROWS)
    low, high = (distribution.mass_at_infinity() > 0).T
    endless = low & np.isinf(distribution._axis.lower)
    endless |= high & seen.event & np.isinf(min(horizon, distribution._axis.upper))
    return np.where(endless, np.inf, scores)


def _on_grid(
    grid: ShiftGrid, own: Floats, after: Floats, horizon: float, weight: CensoringWeight
) -> Floats:
    """All rows share their panels. Only the one that holds a row's time is integrated anew."""
    points, axis, t = grid.points, grid.points._axis, grid.points._axis.forward(own)
    some = points._take(np.r_[0 : len(points) : _POINTS_BETWEEN_CUTS, -1])
    ends = np.append(_own_cuts(some), [t.min(), t.max()])[None]
    cuts = np.unique(_with_shared_cuts(points, ends, horizon, weight))
    weights = weight.mean(axis.inverse(cuts[None]))
    below, above = np.zeros((2, len(points), len(cuts)))  # the integrals on either side of each cut

    def tabulate(rows: slice) -> None:
        early, late = (
            _squares(points._take(rows), cuts[None], np.array(side)) for side in (True, False)
        )
        below[rows, 1:] = (weights * early).cumsum(axis=1)
        above[rows, :-1] = late[:, ::-1].cumsum(axis=1)[:, ::-1]

    for_slices(tabulate, len(points), _CHUNK_ROWS // 8)
    scores, t = np.empty(len(own)), t.clip(cuts[0], cuts[-1])

    def fill(rows: slice) -> None:
        panel = (cuts.searchsorted(t[rows], "right") - 1).clip(max=len(cuts) - 2)
        halves = np.column_stack([cuts[panel], t[rows], cuts[panel + 1]])
        early, late = _squares(grid.stands_for(rows), halves, np.array([[True, False]])).T
        early *= weight.mean(axis.inverse(halves[:, :2]))[:, 0]
        late += grid.interpolated(above, panel + 1, rows)
        scores[rows] = early + grid.interpolated(below, panel, rows) + _weighted(after[rows], late)

    for_slices(fill, len(own), 16 * _CHUNK_ROWS)
    return scores


def _weighted(weights: Floats, values: Floats) -> Floats:
    return np.where(weights > 0, weights * values, 0.0)


def _own_cuts(distribution: Distribution) -> Floats:
    quantiles = [distribution._invert(_LOG_TAILS, upper) for upper in (False, True)]
    return distribution._axis.forward(np.hstack(quantiles))


def _with_shared_cuts(
    distribution: Distribution, cuts: Floats, horizon: float, weight: CensoringWeight
) -> Floats:
    """The panels' edges on the axis, in order and up to the horizon."""
    axis, shared = distribution._axis, distribution._breaks
    shared = np.r_[shared, axis.forward(weight.cuts_before(horizon))]
    cuts = np.hstack([cuts, np.broadcast_to(shared, (len(cuts), len(shared)))])
    top = min(axis.farthest, axis.forward(np.array([horizon])).item())
    return np.sort(np.clip(cuts, -axis.farthest, top), axis=1)


def _squares(distribution: Distribution, cuts: Floats, before: Bools) -> Floats:
    """(rows, panels): the integral of F² over the panels that are `before`, and else of S²."""
    half, axis = np.diff(cuts, axis=1)[:, :, None] / 2, distribution._axis
    y = axis.inverse(cuts[:, :-1, None] + half * (1 + _NODES))
    logsf = distribution._logsf(y.reshape(len(y), -1)).reshape(-1, *y.shape[1:])
    errors = np.where(before[..., None], np.expm1(logsf), np.exp(logsf)) ** 2
    return np.einsum("...k,...k->...", errors, half * _WEIGHTS / axis.slope(y))


@np.errstate(all="ignore")
def _ranked_probability(distribution: Distribution, position: Floats) -> Floats:
    """The CRPS of levels or counts. Levels that are not numbers lie one apart."""
    domain = distribution.domain
    if domain.kind == "ordinal":
        values = domain.level_values
        gaps = np.ones(len(domain.levels) - 1) if values is None else np.diff(values)
    else:
        top = max(position.max(), distribution._invert(np.log([[1e-6]]), True).max())
        if top > _MOST_COUNTS:
            raise InputError(f"The CRPS sums over at most {_MOST_COUNTS:,} counts. Use log_score.")
        gaps = np.ones(int(top) + 1)
    steps, scores = np.arange(float(len(gaps)))[None], np.empty(len(position))
    size = max(1, _MOST_COUNTS // len(gaps))

    def fill(rows: slice) -> None:
        survival = np.exp(distribution._take(rows)._logsf(steps))
        scores[rows] = (survival - (position[rows, None] > steps)) ** 2 @ gaps

    for_slices(fill, len(scores), size)
    return scores
