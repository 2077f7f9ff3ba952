"""Starting values for the solver."""

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.banded import BorderedBand
from trams.core.bases import PiecewiseBasis
from trams.core.errors import InputError
from trams.core.marginal import Marginal
from trams.core.predictor import Predictor, Sample
from trams.core.quadratic_program import STIFFNESS, solve_quadratic_program


@np.errstate(all="ignore")
def marginal_start(predictor: Predictor, sample: Sample, marginal: Marginal) -> Floats:
    """Parameters under which every row has roughly the marginal distribution."""
    basis, link = predictor.basis, predictor.link
    t, observed = basis.anchors, sample.response.observed
    if isinstance(basis, PiecewiseBasis):
        ended = np.isfinite(observed.upper)
        events = float(np.average(ended, weights=sample.weights))
        if sample.response.truncation is not None:  # episodes make events look rarer than they are
            events = max(events, 0.3)
        p = marginal.cdf(basis.axis.inverse(t))
    else:
        level = np.minimum(observed.upper, basis.size).astype(np.intp)
        events, p = 1.0, np.cumsum(np.bincount(level, sample.weights))[:-1] / sample.total_weight
    # Cauchy quantiles explode at the ends, where logistic ones make a calmer start.
    rare = 0.02 if link.name == "cauchit" else 1e-4
    h = link.inverse_log_cdf(np.log(np.clip(p, rare, 1 - rare) * min(1.0, 0.1 + events)))
    h += np.linspace(-0.05, 0.05, len(h)) * (1 if np.ptp(h) > 0.5 else 10)
    theta = basis.through(h)
    if isinstance(basis, PiecewiseBasis):
        # Rows far outside the support must not start where exp(h) is astronomical.
        ends = basis.axis.forward(np.array([marginal.lowest, marginal.highest]))
        reached = np.abs(basis.evaluate(ends, theta[None], np.zeros(1, np.intp))[0]).max()
        theta = theta * min(1.0, 1.5 * (1 + np.abs(h).max()) / reached)
    if sample.covariates.offset is not None:
        mean = predictor.sign * np.average(sample.covariates.offset, weights=sample.weights)
        theta = theta - basis.through(np.full(len(h), mean))
    params = np.zeros(predictor.n_params)
    predictor.split(params)[0][...] = np.outer(theta, predictor.constant)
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
