"""Errors, intervals and scores of a fitted model, in the users' parameters."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.special

from trams.core.arrays import Floats
from trams.core.errors import InputError, check_level
from trams.data.rows import Rows
from trams.inference.covariance import Information
from trams.models.fitted import Evidence, Fitted
from trams.models.random_effects import RandomEffects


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
    n_theta, spreads = fitted.predictor.n_theta, fitted.predictor.spreads
    if vcov is None:
        own = information_of(fitted).covariance_of(np.arange(n_theta, len(fitted.params)))
        return own / spreads / spreads[:, None]
    names = fitted.coefficient_names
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


@np.errstate(all="ignore")
def component_table(fitted: Fitted, random: RandomEffects, level: float) -> pd.DataFrame:
    """Limits are made on an sd's log and on Fisher's z. A value at its range's edge has none."""
    jacobian = np.pad(random.jacobian(), ((0, 0), (len(fitted.params), 0)))
    errors, values = np.sqrt(information_of(fitted).covariance(jacobian).diagonal()), random.values
    is_sd = np.array([name.startswith("sd(") for name in random.names])
    errors = np.where(random.is_at_edge, np.nan, errors)
    scaled = np.where(is_sd, np.log(values), np.arctanh(values))
    slopes = np.where(is_sd, values, 1 - values**2)
    ends = wald_table(pd.Series(scaled), errors / slopes, level)[["lower", "upper"]].to_numpy().T
    lower, upper = np.where(is_sd, np.exp(ends), np.tanh(ends))
    values = np.where(random.vanishes, 0.0, values)
    columns = {"estimate": values, "se": errors, "lower": lower, "upper": upper}
    return pd.DataFrame(columns, random.names)


def residuals(fitted: Fitted, rows: Rows) -> Floats:
    return fitted.likelihood(fitted.sample(rows)).residuals(fitted.all_params)


def scores(fitted: Fitted, rows: Rows) -> Floats:
    by_solver = fitted.likelihood(fitted.sample(rows)).scores(fitted.all_params)
    try:
        inverse = np.linalg.inv(fitted.coordinates.jacobian(fitted.params))
    except np.linalg.LinAlgError:
        raise InputError(
            "A scale column lies so far from 0 that theta underflows. Wrap it in center()."
        ) from None
    inverse = inverse[:, fitted.free]
    if fitted.random:
        inverse = scipy.linalg.block_diag(inverse, np.linalg.pinv(fitted.random.jacobian(), 1e-300))
    return np.asarray(by_solver @ inverse)
