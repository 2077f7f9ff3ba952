"""Tests and intervals for coefficients, which users name singly or by their terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from trams.core.arrays import Floats, Ints
from trams.core.bases import LinearBasis
from trams.core.errors import InputError, check_count, check_level, quoted, suggestion
from trams.data import limits
from trams.inference.chi_squared import ChiSquaredTest
from trams.inference.optimum import Optimum
from trams.inference.proportionality import proportionality_tests
from trams.models import results, smooths
from trams.models.fitted import Fitted
from trams.models.spec import checked_values

_MOST_ORDINAL_DEGREE = 3


def _positions(fitted: Fitted) -> dict[str, list[int]]:
    """Of each term and each single coefficient, among those of the shift and then the scale."""
    shift, scale = fitted.encoder.shift, fitted.encoder.scale
    scale_terms = {
        f"scale[{name}]": [len(shift.names) + i for i in own] for name, own in scale.terms.items()
    }
    singles = {name: [i] for i, name in enumerate(fitted.coefficient_names)}
    return shift.terms | scale_terms | singles


def chosen(fitted: Fitted, terms: Any) -> Ints:
    positions = _positions(fitted)
    names = list(terms) if isinstance(terms, list | tuple | pd.Index | Mapping) else [terms]
    for name in names:
        if not isinstance(name, str) or name not in positions:
            raise InputError(
                f"The shift and scale have no term or coefficient {name!r}. "
                + suggestion(name, positions)
            )
    return np.array(list(dict.fromkeys(i for name in names for i in positions[name])), np.intp)


def null_values(fitted: Fitted, hypothesis: Any) -> tuple[Ints, Floats]:
    """The tested coefficients, and their values under the hypothesis."""
    free = fitted.free[fitted.predictor.n_theta :]
    tested = np.flatnonzero(free) if hypothesis is None else chosen(fitted, hypothesis)
    if not tested.size:
        raise InputError("There is no coefficient to test.")
    if not free[tested].all():
        names = [fitted.coefficient_names[i] for i in tested if not free[i]]
        raise InputError(f"{quoted(names)} is fixed, so it cannot be tested.")
    values = np.zeros(len(free))
    if isinstance(hypothesis, Mapping):
        for name, value in checked_values("The hypothesis", hypothesis).items():
            values[chosen(fitted, name)] = value
    return tested, values[tested]


def wald_test(fitted: Fitted, hypothesis: Any = None, vcov: Any = None) -> ChiSquaredTest:
    tested, values = null_values(fitted, hypothesis)
    covariance = results.coefficient_covariance(fitted, vcov)[np.ix_(tested, tested)]
    return smooths.wald_test(fitted, tested, fitted.coefficients[tested] - values, covariance)


def check_likelihood_holds(fitted: Fitted) -> None:
    if results.information_of(fitted).meat is not None:
        raise InputError(
            "With weight_type='sampling' a likelihood ratio is not chi-squared. Use the model's "
            "Wald or score tests and intervals, which take the sandwich."
        )


def refitted_test(fitted: Fitted, optimum: Optimum, hypothesis: Any, method: str) -> ChiSquaredTest:
    tested, values = null_values(fitted, hypothesis)
    if fitted.ridge[fitted.predictor.n_theta + tested].any():
        raise InputError(
            "A smooth term is penalised, so it has only Wald's test. Leave out method."
        )
    if method != "score":
        check_likelihood_holds(fitted)
    return optimum.test(
        method, fitted.predictor.n_theta + tested, values * fitted.predictor.spreads[tested]
    )


def refitted_limits(
    fitted: Fitted, optimum: Optimum, which: Ints, method: str, level: float
) -> Floats:
    """(coefficients, 2); NaN for a fixed one."""
    check_level(level)
    if method != "score":
        check_likelihood_holds(fitted)
    z, found = scipy.special.ndtri((1 + level) / 2), np.full((len(which), 2), np.nan)
    information = results.information_of(fitted)
    for line, index in zip(found, fitted.predictor.n_theta + which, strict=True):
        if optimum.free[index]:
            path = information.factor.solve(np.arange(len(optimum.free)) == index)
            path *= np.sqrt(information.covariance_of(np.array([index])).item()) / path[index]
            line[:] = optimum.interval(method, index, path, z)
    return found / fitted.predictor.spreads[which, None]


def proportionality_table(fitted: Fitted, optimum: Optimum, degree: int | None) -> pd.DataFrame:
    predictor, basis = fitted.predictor, fitted.predictor.basis
    curved = smooths.smooth_terms(fitted)
    terms = {name: own for name, own in fitted.encoder.shift.terms.items() if name not in curved}
    if fitted.random:
        raise InputError(
            "A mixed model has no such test. Move the term to the interacting part, and compare "
            "the two models with trams.lr_test."
        )
    if not terms:
        raise InputError("The model has no shift terms to test, other than smooth ones.")
    most = 1 if isinstance(basis, LinearBasis) else basis.size - 1
    if not most:
        raise InputError("A binary response has one cut-point, so no effect can vary along it.")
    if degree is None:
        degree = min(most, _MOST_ORDINAL_DEGREE) if fitted.domain.kind == "ordinal" else 1
    check_count("degree", degree, most=min(most, 10))
    limits.check_limit("design columns", (1 + degree) * len(predictor.shift), limits.DESIGN_COLUMNS)
    # A variable that also scales h already has an effect that varies with the response.
    scaling = set(fitted.encoder.scale.terms)
    terms = {name: own for name, own in terms.items() if name not in scaling}
    if not terms:
        raise InputError(
            "Every shift term is in the scale part too, so its effect is not constant."
        )
    if isinstance(basis, LinearBasis) and not optimum.sandwich:
        # A wrong shape of the distribution must not pass for an effect that varies.
        optimum = replace(optimum, sandwich=True, groups=None)
    tests = proportionality_tests(optimum, [np.array(own) for own in terms.values()], degree)
    lines = [(test.statistic, test.df, test.pvalue) for test in tests]
    return pd.DataFrame(lines, [*terms, "(all terms)"], ["statistic", "df", "p"])
