"""The Brier score and its integral, row by row."""

from typing import Any

import numpy as np

from trams.core.arrays import Floats
from trams.core.distribution import Distribution
from trams.core.errors import InputError
from trams.core.response import Response
from trams.evaluation.censoring import Times, inverse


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
