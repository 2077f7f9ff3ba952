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

_ROWS_FOR_A_START = 4000
_CHECKPOINTS = np.linspace(0.1, 0.9, 9)


@np.errstate(all="ignore")
def marginal_start(predictor: Predictor, sample: Sample, marginal: Marginal) -> Floats:
    """Parameters under which every row has roughly the marginal distribution."""
    basis, link = predictor.basis, predictor.link
    # Cauchy quantiles explode at the ends, where logistic ones make a calmer start.
    calm = LINKS["logit"] if link.name == "cauchit" else link
    h = calm.inverse_log_sf(_life_table(basis.axis.inverse(basis.anchors), sample))
    h += np.linspace(-0.5, 0.5, len(h)) * max(1 - float(np.ptp(h)), 1e-3)
    theta = basis.through(h)
    if isinstance(basis, PiecewiseBasis):
        if basis.is_dense:
            theta = _recalibrated(basis, theta, calm, sample, marginal)
        # Rows far outside the support must not start where exp(h) is astronomical.
        ends = basis.axis.forward(np.array([marginal.lowest, marginal.highest]))
        reached = basis.evaluate(ends, theta[None], np.zeros(1, np.intp))[0]
        tail = np.array([-np.log(10.0 * len(sample))])
        allowed = np.r_[calm.inverse_log_cdf(tail) - 1, calm.inverse_log_sf(tail) + 1]
        theta = theta / max(1.0, *(reached / allowed))
    if sample.covariates.offset is not None:
        mean = predictor.sign * np.average(sample.covariates.offset, weights=sample.weights)
        theta = theta - basis.through(np.full(len(h), mean))
    params = np.zeros(predictor.n_params)
    predictor.split(params)[0][...] = np.outer(theta, predictor.constant)
    return params


def _recalibrated(
    basis: PiecewiseBasis, theta: Floats, link: Link, sample: Sample, marginal: Marginal
) -> Floats:
    """One polynomial follows its coefficients loosely, so move it to where the events are."""
    y = marginal.quantile(_CHECKPOINTS)
    wanted = link.inverse_log_sf(_life_table(y, sample))
    reached = basis.evaluate(basis.axis.forward(y), theta[None], np.zeros(1, np.intp))[0]
    stretch = np.ptp(wanted) / np.ptp(reached)
    if not 0.1 < stretch < 10:
        return theta
    return stretch * theta + basis.through(np.full(basis.size, (wanted - stretch * reached).mean()))


def _life_table(edges: Floats, sample: Sample) -> Floats:
    """The actuarial estimate of log survival at the edges, from some of the rows."""
    rows = slice(None, None, max(1, len(sample) // max(_ROWS_FOR_A_START, 20 * len(edges))))
    response = sample.response.take(rows)
    weights = np.ones(len(response)) if sample.weights is None else sample.weights[rows]

    def per_bin(y: Floats, weights: Floats) -> Floats:
        return np.bincount(np.searchsorted(edges, y), weights, len(edges) + 1).astype(float)

    lower, upper = response.observed.lower, response.observed.upper
    ended = np.isfinite(upper)
    middle = np.where(np.isfinite(lower), (lower + upper) / 2, upper)
    last_seen = np.where(ended, middle, np.nextafter(lower, np.inf))
    events, leaving = per_bin(last_seen, weights * ended), per_bin(last_seen, weights * ~ended)
    if response.truncation is not None:
        entry = response.truncation.lower
        leaving -= per_bin(entry, weights * np.isfinite(entry))
    at_risk = np.cumsum((events + leaving)[::-1])[::-1] - leaving / 2
    # A fraction of a row in every bin keeps the estimate falling and positive.
    extra = 0.3 * weights.mean()
    return np.cumsum(np.log1p(-(events + extra) / (np.maximum(at_risk, events) + 2 * extra)))[:-1]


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
