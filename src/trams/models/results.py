"""Errors, intervals and scores of a fitted model, in the users' parameters."""

import numpy as np
import pandas as pd
import scipy.special

from trams.core.arrays import Floats
from trams.core.errors import InputError
from trams.core.likelihood import Likelihood
from trams.data.rows import Rows
from trams.inference.covariance import Information
from trams.models.fitted import Evidence, Fitted


def evidence_of(fitted: Fitted) -> Evidence:
    if fitted.evidence is None:
        raise InputError("This model was built from given parameters, so it has no fit to report.")
    return fitted.evidence


def _information(fitted: Fitted) -> Information:
    evidence = evidence_of(fitted)
    if evidence.total_weight is not None and fitted.spec.weight_type is None:
        raise InputError(
            "Errors and tests of a weighted fit depend on what the weights mean. Fit with "
            "weight_type='frequency' if they count identical rows, or weight_type='sampling' if "
            "they are survey or inverse-probability weights."
        )
    return evidence.information


def coefficient_covariance(fitted: Fitted) -> Floats:
    """Of β and γ alone, which stays cheap however large θ is."""
    predictor = fitted.predictor
    spreads = np.r_[predictor.shift.spread, predictor.scale.spread]
    selection = np.hstack([np.zeros((len(spreads), predictor.n_theta)), np.diag(1 / spreads)])
    return _information(fitted).covariance(selection)


def coefficient_errors(fitted: Fitted) -> Floats:
    errors = np.sqrt(coefficient_covariance(fitted).diagonal())
    return np.where(fitted.free[fitted.predictor.n_theta :], errors, np.nan)


def covariance(fitted: Fitted, combinations: Floats | None = None) -> Floats:
    """Of all the users' parameters, or of linear combinations of them."""
    jacobian = fitted.coordinates.jacobian(fitted.params)
    return _information(fitted).covariance(
        jacobian if combinations is None else combinations @ jacobian
    )


def wald_table(estimates: "pd.Series[float]", errors: Floats, level: float) -> pd.DataFrame:
    if not 0 < level < 1:
        raise InputError(f"level is a probability, such as 0.95, not {level!r}.")
    reach, z = scipy.special.ndtri((1 + level) / 2) * errors, estimates / errors
    columns = {
        "estimate": estimates,
        "se": errors,
        "lower": estimates - reach,
        "upper": estimates + reach,
    }
    return pd.DataFrame(columns | {"z": z, "p": 2 * scipy.special.ndtr(-np.abs(z))})


def residuals(fitted: Fitted, rows: Rows) -> Floats:
    return Likelihood(fitted.predictor, fitted.sample(rows)).residuals(fitted.params)


def scores(fitted: Fitted, rows: Rows) -> Floats:
    by_solver = Likelihood(fitted.predictor, fitted.sample(rows)).scores(fitted.params)
    try:
        inverse = np.linalg.inv(fitted.coordinates.jacobian(fitted.params))
    except np.linalg.LinAlgError:
        raise InputError(
            "A scale column lies so far from 0 that theta underflows. Wrap it in center()."
        ) from None
    return np.asarray(by_solver @ inverse[:, fitted.free])
