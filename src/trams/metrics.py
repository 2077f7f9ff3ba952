"""Scores of predicted distributions.

Each takes `model.predict_distribution(new)` and the observed `y`: an array, `trams.Surv(...)`,
`trams.Interval(...)`, a record array, or `model.response(new)`. Incomplete rows are left out.
`censoring` is a response from which to estimate the censoring curve; it defaults to `y`.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trams.core.arrays import Floats
from trams.core.distribution import Distribution
from trams.core.domain import as_floats
from trams.core.errors import InputError, check_count
from trams.core.response import Response
from trams.core.seeds import seed_of
from trams.data.outcome import Outcome, outcome_of_argument
from trams.evaluation import calibration as _calibration
from trams.evaluation import squared_errors
from trams.evaluation.censoring import Times, inverse
from trams.evaluation.concordance import Pairs, antolini, ranks_of, wolbers
from trams.evaluation.crps import proper_crps, unweighted_crps
from trams.evaluation.held_out import (
    Tally,
    checked_distribution,
    complete_rows,
    is_predicted,
    response_of,
)

__all__ = [
    "antolini_concordance",
    "brier_score",
    "calibration",
    "concordance",
    "crps",
    "d_calibration",
    "incidence_concordance",
    "integrated_brier_score",
    "log_score",
    "pit",
    "survival_crps",
    "uno_concordance",
]


def log_score(distribution: Distribution, y: Any) -> float:
    """The mean log-likelihood. Higher is better."""
    distribution, response = complete_rows(distribution, y)
    return float(distribution.log_likelihood(response).mean())


def crps(
    distribution: Distribution, y: Any, *, horizon: float | None = None, censoring: Any = None
) -> float:
    """The continuous ranked probability score: the Brier score's integral. Lower is better.

    Under censoring it ends at `horizon`, by default the 90% quantile of the observed times.
    """
    distribution, response = complete_rows(distribution, y)
    reference = _reference(censoring, response, distribution)
    return float(proper_crps(distribution, response, reference, horizon).mean())


def survival_crps(distribution: Distribution, y: Any, *, horizon: float = np.inf) -> float:
    """The censored CRPS of Avati et al. (2020), which Campanella et al. (2022) report.

    It is not proper: under censoring it favours predictions that are too early. Without a
    horizon it also hangs on the far tail, which no data have seen.
    """
    distribution, response = complete_rows(distribution, y)
    return float(unweighted_crps(distribution, response, horizon).mean())


def brier_score(
    distribution: Distribution,
    y: Any,
    times: ArrayLike,
    *,
    cause: Any = None,
    censoring: Any = None,
) -> Any:
    """The mean squared error of P(Y > t), at one time or at each of several. Lower is better.

    Under competing risks it is that of a `cause`'s incidence, or else of any event's.
    """
    distribution, response = complete_rows(distribution, y)
    at = _finite(times, "times")
    scores = squared_errors.brier(
        distribution, response, _reference(censoring, response, distribution), at.ravel(), cause
    )
    return scores.mean(axis=0) if at.ndim else float(scores.mean())


def integrated_brier_score(
    distribution: Distribution,
    y: Any,
    times: ArrayLike | None = None,
    *,
    cause: Any = None,
    censoring: Any = None,
) -> float:
    """The Brier score's average over `times`, by the trapezoid rule. Lower is better.

    By default there are 100 times, from the 5% to the 90% quantile of the observed ones.
    """
    distribution, response = complete_rows(distribution, y)
    at = None if times is None else np.unique(_finite(times, "times"))
    reference = _reference(censoring, response, distribution)
    return float(
        squared_errors.integrated_brier(distribution, response, reference, at, cause).mean()
    )


def concordance(risk: Distribution | ArrayLike, y: Any) -> float:
    """Harrell's C of a distribution's `risk()`, or of numbers that are high for earlier events."""
    values, response = _risks(risk, y)
    return Tally(*Pairs(response).as_earlier(ranks_of(values))).value


def uno_concordance(
    risk: Distribution | ArrayLike, y: Any, *, horizon: float = np.inf, censoring: Any = None
) -> float:
    """Uno's C, which weights the events before `horizon` so that censoring does not bias it."""
    values, response = _risks(risk, y)
    Times.of(response)
    pairs, curve = (
        Pairs(response),
        Times.of(_reference(censoring, response, risk)).uncensored_share(),
    )
    gains, counts = pairs.as_earlier(ranks_of(values))
    used = (pairs.end < horizon) & (counts > 0)
    weights = inverse(curve.before(pairs.end[used])) ** 2
    return Tally(gains[used] * weights, counts[used] * weights).value


def antolini_concordance(distribution: Distribution, y: Any) -> float:
    """Time-dependent concordance, which compares two survival curves at the earlier event."""
    return antolini(*complete_rows(distribution, y)).value


def incidence_concordance(
    distribution: Any, y: Any, time: float, cause: Any, *, censoring: Any = None
) -> float:
    """Under competing risks, how well a cause's incidence at `time` ranks its events up to then.

    It is that of Wolbers et al. (2014), weighted so that censoring does not bias it.
    """
    own: Any
    own, response = complete_rows(distribution, y)
    code, reference = own.domain.cause_code(cause), _reference(censoring, response, own)
    Times.of(response)
    risk = own.incidence(float(_finite(time, "time")), cause)
    return wolbers(risk, response, code, time, Times.of(reference).uncensored_share()).value


def calibration(distribution: Distribution, y: Any, time: Any, *, bins: int = 10) -> pd.DataFrame:
    """P(Y <= time) in groups of rising predicted risk, beside its nonparametric estimate."""
    check_count("bins", bins, most=1000)
    distribution, response = complete_rows(distribution, y)
    if np.ndim(time) or not np.isfinite(distribution.domain.encode(time)):
        raise InputError(f"time must be one finite value of the response, not {time!r}.")
    return _calibration.by_risk_group(distribution, response, time, bins)


def pit(distribution: Distribution, y: Any, *, random_state: Any = None) -> Floats:
    """The probability integral transform F(Y), which is uniform if the model is right.

    A censored or discrete value gets a uniform draw between F's values at its bounds, and F is
    conditional on any truncation. An incomplete row gives NaN.
    """
    response, rows = response_of(y, checked_distribution(distribution))
    values, known = np.full(len(distribution), np.nan), distribution._take(rows)
    drawn = _calibration.drawn_log_survival(known, response, seed_of(random_state))
    values[rows] = np.where(is_predicted(known), -np.expm1(drawn), np.nan)
    return values


def d_calibration(
    distribution: Distribution, y: Any, *, bins: int = 10
) -> _calibration.DCalibration:
    """The histogram of F(Y), which is flat for a calibrated model, with a chi-squared test.

    A censored row is spread over its bins, which makes the test conservative.
    """
    check_count("bins", bins, least=2, most=1000)
    return _calibration.d_calibration(*complete_rows(distribution, y), bins)


def _reference(censoring: Any, response: Response, predicted: Any) -> Response:
    if censoring is None:
        return response
    return response_of(censoring, causes_of=getattr(predicted, "domain", None))[0]


def _finite(values: ArrayLike, what: str) -> Floats:
    numbers = as_floats(values, what)
    if not numbers.size or not np.isfinite(numbers).all():
        raise InputError(f"{what} must be finite numbers.")
    return numbers


def _risks(risk: Distribution | ArrayLike, y: Any) -> tuple[Floats, Response]:
    if isinstance(risk, Distribution):
        distribution, response = complete_rows(risk, y)
        return distribution._risk_order(), response
    if isinstance(risk, Outcome):
        raise InputError("The predictions come first, and the response second.")
    index = outcome_of_argument(y).index
    if isinstance(risk, pd.Series) and index is not None and not risk.index.equals(index):
        raise InputError("The risks' index differs from y's. Align them, or pass a plain array.")
    values, (response, rows) = as_floats(risk, "Risks"), response_of(y)
    if values.shape != (len(y),):
        raise InputError(
            f"Give one risk for each of the {len(y):,} rows, not shape {values.shape}."
        )
    known = np.flatnonzero(~np.isnan(values[rows]))
    return values[rows[known]], response.take(known)
