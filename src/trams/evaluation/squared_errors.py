"""The Brier score and its integral, the continuous ranked probability score, row by row."""

from typing import Any

import numpy as np

from trams.core.arrays import Floats
from trams.core.distribution import Distribution
from trams.core.errors import InputError
from trams.core.response import Response
from trams.core.risk_table import StepCurve
from trams.core.threads import for_slices
from trams.evaluation.censoring import Times, inverse

_LOG_TAILS = np.log([[1e-12, 1e-7, 1e-4, 3e-3, 0.03, 0.12, 0.3]])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_CENSORING_CUTS = np.linspace(0, 1, 33)
_CHUNK_ROWS = 512
_MOST_COUNTS = 1_000_000


def brier(
    distribution: Any, response: Response, reference: Response, at: Floats, cause: Any = None
) -> Floats:
    """(rows, times), with each row weighted by the inverse of its chance to be uncensored.

    That chance is estimated from `reference`. With a `cause`, the score is of its incidence.
    """
    seen, uncensored = Times.of(response), Times.of(reference).uncensored_share()
    time, is_own = seen.time[:, None], np.ones(len(response), bool)
    if cause is not None:
        is_own = np.asarray(response.cause == distribution.domain.cause_code(cause))
    risk = distribution.cdf(at) if cause is None else distribution.incidence(at, cause)
    failed = seen.event & (seen.time <= at.max())
    by_event = np.zeros(len(time))
    by_event[failed] = inverse(uncensored.before(seen.time[failed]))
    alive = risk**2 * inverse(uncensored.at(at))
    return np.where(time > at, alive, (is_own[:, None] - risk) ** 2 * by_event[:, None])


def integrated_brier(
    distribution: Distribution,
    response: Response,
    reference: Response,
    at: Floats | None,
    cause: Any = None,
) -> Floats:
    if at is None:
        whole = Times.of(reference)
        at = np.unique(np.linspace(whole.quantile(0.05), whole.usual_horizon(), 100))
    if len(at) < 2:
        raise InputError("The integrated Brier score needs at least two different times.")
    return np.trapezoid(brier(distribution, response, reference, at, cause), at) / (at[-1] - at[0])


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

    def fill(rows: slice) -> None:
        part, own = distribution._take(rows), cut[rows, None]
        y, widths, edges = _panels(part, own, horizon, uncensored)
        logsf, before = part._logsf(y.reshape(len(y), -1)).reshape(y.shape), edges[:, 1:] <= own
        errors = np.where(before[:, :, None], np.expm1(logsf), np.exp(logsf)) ** 2
        weights = np.where(before, _mean_inverse(uncensored, edges), after[rows, None])
        scores[rows] = np.where(weights > 0, weights * (errors * widths).sum(axis=2), 0).sum(axis=1)
        low, high = (part.mass_at_infinity() > 0).T
        endless = low & np.isinf(part._axis.lower)
        endless |= high & seen.event[rows] & np.isinf(min(horizon, part._axis.upper))
        scores[rows][endless] = np.inf

    for_slices(fill, len(scores), _CHUNK_ROWS)
    return scores


def _panels(
    distribution: Distribution, own: Floats, horizon: float, uncensored: StepCurve
) -> tuple[Floats, Floats, Floats]:
    """Nodes and weights, (rows, panels, nodes), and the panels' edges in y."""
    axis = distribution._axis
    shared = distribution._breaks
    if len(uncensored.times):
        jumps = np.quantile(uncensored.times, _CENSORING_CUTS, method="nearest")
        shared = np.r_[shared, axis.forward(np.unique(jumps))]
    cuts = np.hstack([own, *(distribution._invert(_LOG_TAILS, upper) for upper in (False, True))])
    cuts = np.hstack([axis.forward(cuts), np.broadcast_to(shared, (len(own), len(shared)))])
    top = min(axis.farthest, axis.forward(np.array([horizon])).item())
    cuts = np.sort(np.clip(cuts, -axis.farthest, top), axis=1)
    half = np.diff(cuts, axis=1)[:, :, None] / 2
    y = axis.inverse(cuts[:, :-1, None] + half * (1 + _NODES))
    # The row's own edge must survive the round trip through the axis exactly.
    edges = np.where(cuts == axis.forward(own), own, axis.inverse(cuts))
    return y, half * _WEIGHTS / axis.slope(y), edges


def _mean_inverse(curve: StepCurve, edges: Floats) -> Floats:
    """The exact mean of 1 / curve over each panel."""
    if not len(curve.times):
        return np.ones_like(edges[:, 1:])
    extra = 1 / np.where(curve.values > 0, curve.values, 1.0) - 1
    areas = np.r_[0.0, 0.0, np.cumsum(extra[1:-1] * np.diff(curve.times))]
    step = np.searchsorted(curve.times, edges, "right")
    area = areas[step] + extra[step] * (edges - np.r_[0.0, curve.times][step])
    return 1 + np.nan_to_num(np.diff(area, axis=1) / np.diff(edges, axis=1))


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
