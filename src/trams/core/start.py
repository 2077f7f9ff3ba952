"""Starting values for the solver."""

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.banded import BorderedBand
from trams.core.bases import PiecewiseBasis
from trams.core.errors import InputError
from trams.core.links import LINKS, Link
from trams.core.marginal import Marginal
from trams.core.predictor import Predictor, Sample
from trams.core.quadratic_program import STIFFNESS, solve_quadratic_program

_ROWS_FOR_A_START = 2000
_CHECKPOINTS = np.linspace(0.1, 0.9, 9)


@np.errstate(all="ignore")
def marginal_start(predictor: Predictor, sample: Sample, marginal: Marginal) -> Floats:
    """Parameters under which every row has roughly the marginal distribution."""
    basis, link = predictor.basis, predictor.link
    # Cauchy quantiles explode at the ends, where logistic ones make a calmer start.
    calm = LINKS["logit"] if link.name == "cauchit" else link
    table = _LifeTable(sample, max(_ROWS_FOR_A_START, 20 * basis.size))
    h = calm.inverse_log_sf(table.log_survival(basis.axis.inverse(basis.anchors)))
    ramp = np.arange(len(h)) / max(len(h) - 1, 1) - 0.5
    h += ramp * max(1 - float(h[-1] - h[0]), 1e-3)
    theta = basis.through(h)
    if isinstance(basis, PiecewiseBasis):
        reached = theta[[0, -1]]  # a spline's outer knots are the data's ends
        if basis.is_dense:
            theta, reached = _recalibrated(basis, theta, calm, table, marginal)
        # Rows far outside the support must not start where exp(h) is astronomical.
        tail = np.array([-np.log(10.0 * len(sample))])
        allowed = np.concatenate([calm.inverse_log_cdf(tail) - 1, calm.inverse_log_sf(tail) + 1])
        theta = theta / max(1.0, *(reached / allowed))
    if sample.covariates.offset is not None:
        mean = predictor.sign * np.average(sample.covariates.offset, weights=sample.weights)
        theta = theta - basis.through(np.full(len(h), mean))
    params = np.zeros(predictor.n_params)
    predictor.split(params)[0][...] = theta[:, None] * predictor.constant
    return params


def _recalibrated(
    basis: PiecewiseBasis, theta: Floats, link: Link, table: "_LifeTable", marginal: Marginal
) -> tuple[Floats, Floats]:
    """One polynomial follows its coefficients loosely, so move it to where the events are.

    Also gives h at the data's ends.
    """
    y = marginal.thinned(_ROWS_FOR_A_START).quantile(_CHECKPOINTS)
    wanted = link.inverse_log_sf(table.log_survival(y))
    t = basis.axis.forward(np.concatenate([y, [marginal.lowest, marginal.highest]]))
    h = theta.dot(basis.design(t, 0, basis.size)[0])
    reached, ends = h[:-2], h[-2:]
    stretch = (wanted[-1] - wanted[0]) / (reached[-1] - reached[0])
    if not 0.1 < stretch < 10:
        return theta, ends
    level = (wanted - stretch * reached).sum() / len(y)
    return stretch * theta + basis.through(np.full(basis.size, level)), stretch * ends + level


class _LifeTable:
    """The actuarial estimate, from about so many of the rows."""

    def __init__(self, sample: Sample, size: int) -> None:
        rows = slice(None, None, max(1, len(sample) // size))
        observed, truncation = sample.response.observed.take(rows), sample.response.truncation
        lower, upper = observed.lower, observed.upper
        weights = np.ones(len(lower)) if sample.weights is None else sample.weights[rows]
        self._last_seen, self._events = upper, weights
        self._leaving = 0 * weights
        if upper is not lower:
            ended = np.isfinite(upper)
            middle = np.where(np.isfinite(lower), (lower + upper) / 2, upper)
            self._last_seen = np.where(ended, middle, np.nextafter(lower, np.inf))
            self._events, self._leaving = weights * ended, weights * ~ended
        if truncation is not None:
            entry = truncation.lower[rows]
            self._last_seen = np.concatenate([self._last_seen, entry])
            self._events = np.concatenate([self._events, 0 * weights])
            self._leaving = np.concatenate([self._leaving, -weights * np.isfinite(entry)])
        # A fraction of a row in every bin keeps the estimate falling and positive.
        self._extra = 0.3 * weights.sum() / len(weights)

    def log_survival(self, edges: Floats) -> Floats:
        bins, extra = edges.searchsorted(self._last_seen), self._extra
        events = np.bincount(bins, self._events, len(edges) + 1)
        leaving = np.bincount(bins, self._leaving, len(edges) + 1)
        at_risk = (events + leaving)[::-1].cumsum()[::-1] - leaving / 2
        return np.log1p(-(events + extra) / (np.maximum(at_risk, events) + 2 * extra)).cumsum()[:-1]


def opened(predictor: Predictor, params: Floats, free: Bools) -> Floats:
    """With no flat stretch, in which a response of other rows would be impossible."""
    params = params.copy()
    spreads = params[predictor.n_params :]
    spreads[np.abs(spreads) < 1e-2] = 0.1  # the gradient by a random effect's spread is 0 at 0
    if predictor.steps.of(params).min(initial=1.0) < 1e-6 and free[: predictor.n_theta].all():
        ramp = predictor.basis.through(np.linspace(-0.01, 0.01, predictor.basis.size))
        predictor.split(params)[0][...] += np.outer(ramp, predictor.constant)
    return params


def made_feasible(predictor: Predictor, params: Floats, free: Bools) -> Floats:
    """The nearest parameters with the same fixed ones under which h rises."""
    steps = predictor.steps
    values = steps.of(params)
    if values.min(initial=1.0) > 0:
        return params
    unit = BorderedBand.zeros(steps.size, steps.depth, len(params) - steps.size)
    unit = unit.plus_diagonal(np.ones(len(params)))
    springs = STIFFNESS * steps.typical(unit.diagonal())
    for room in (1e-2, 1e-5, 0.0):
        found = solve_quadratic_program(
            unit, np.zeros(len(params)), steps, values - room, 0 * values, springs, free
        )
        if found and steps.of(params + found[0]).min() > room / 2 - 1e-10:
            return params + found[0]
    raise InputError(
        "With these fixed parameters the transformation cannot rise with the response. "
        "The theta values must not decrease, and a linear basis needs a positive slope."
    )
