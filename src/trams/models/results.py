"""Errors, intervals and scores of a fitted model, in the users' parameters."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from trams.core.arrays import Floats
from trams.core.errors import InputError, check_level
from trams.core.likelihood import Likelihood
from trams.data.rows import Rows
from trams.inference.covariance import Information
from trams.models.fitted import Evidence, Fitted


def evidence_of(fitted: Fitted) -> Evidence:
    if fitted.evidence is None:
        raise InputError("This model was built from given parameters, so it has no fit to report.")
    return fitted.evidence


def information_of(fitted: Fitted) -> Information:
    evidence = evidence_of(fitted)
    if evidence.total_weight is not None and fitted.spec.weight_type is None:
        raise InputError(
            "Errors and tests of a weighted fit depend on what the weights mean. Fit with "
            "weight_type='frequency' if they count identical rows, or weight_type='sampling' if "
            "they are survey or inverse-probability weights."
        )
    return evidence.information


def coefficient_covariance(fitted: Fitted, vcov: Any = None) -> Floats:
    """Of β and γ alone, which stays cheap however large θ is. `vcov` is one that the user chose."""
    n_theta, names = fitted.predictor.n_theta, fitted.coefficient_names
    if vcov is None:
        own = information_of(fitted).covariance_of(np.arange(n_theta, len(fitted.params)))
        return own / fitted.spreads / fitted.spreads[:, None]
    needed = set(compress(names, fitted.free[n_theta:]))
    if not isinstance(vcov, pd.DataFrame) or not needed <= set(vcov.index) & set(vcov.columns):
        raise InputError("vcov must be a data frame over the coefficients, as from model.vcov().")
    return vcov.reindex(index=names, columns=names, fill_value=0.0).to_numpy(float)


def coefficient_errors(fitted: Fitted, vcov: Any = None) -> Floats:
    errors = np.sqrt(coefficient_covariance(fitted, vcov).diagonal())
    return np.where(fitted.free[fitted.predictor.n_theta :], errors, np.nan)


def coefficient_table(fitted: Fitted, level: float, vcov: Any = None) -> pd.DataFrame:
    estimates = pd.Series(fitted.coefficients, fitted.coefficient_names)
    return wald_table(estimates, coefficient_errors(fitted, vcov), level)


def covariance(fitted: Fitted, combinations: Floats) -> Floats:
    """Of linear combinations of the users' parameters."""
    jacobian = fitted.coordinates.jacobian(fitted.params)
    return information_of(fitted).covariance(combinations @ jacobian)


def wald_table(estimates: "pd.Series[float]", errors: Floats, level: float) -> pd.DataFrame:
    check_level(level)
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
