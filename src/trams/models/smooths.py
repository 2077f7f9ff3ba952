"""A fit's penalised smooth terms: their curves, their freedom and their tests."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from trams.core.arrays import Floats, Ints
from trams.core.errors import InputError, check_choice, check_level, quoted
from trams.data import limits
from trams.data.design import Design
from trams.data.expressions import parse
from trams.data.profiles import varied
from trams.data.table import Table
from trams.inference.chi_squared import ChiSquaredTest
from trams.inference.max_normal import MaxNormal
from trams.models import results
from trams.models.fitted import Fitted

_POINTS = 200


def smooth_terms(fitted: Fitted) -> dict[str, tuple[Design, Ints]]:
    """Each with its design and its positions among the coefficients."""
    found, shift, scale = {}, fitted.encoder.shift, fitted.encoder.scale
    for design, first, pattern in ((shift, 0, "{}"), (scale, len(shift.names), "scale[{}]")):
        penalised = {int(column) for own in design.penalised for column in own}
        for name, own in design.terms.items():
            if penalised & set(own):
                found[pattern.format(name)] = design, first + np.array(own)
    return found


def wald_test(
    fitted: Fitted, tested: Ints, departures: Floats, covariance: Floats
) -> ChiSquaredTest:
    """Directions that the penalty has shrunk away are not tested (after Wood, 2013).

    Of the penalised columns, the test takes as many of the least certain combinations as they have
    effective parameters, counted as 2F - F², and at least one.
    """
    own = fitted.ridge[fitted.predictor.n_theta + tested]
    curved, spreads = np.flatnonzero(own), fitted.predictor.spreads[tested]
    if not curved.size:
        return ChiSquaredTest.of("Wald", departures, covariance)
    scaled = covariance * np.outer(spreads, spreads)
    rank = int(np.ceil(_freedom(fitted, tested[curved])[1] - 0.05))
    rank = max(rank, int(curved.size == len(own)))
    axes = np.zeros((len(own), rank))
    axes[curved] = np.linalg.eigh(scaled[np.ix_(curved, curved)])[1][:, ::-1][:, :rank]
    axes = np.hstack([np.eye(len(own))[:, own == 0], axes])
    return ChiSquaredTest.of("Wald", (departures * spreads) @ axes, axes.T @ scaled @ axes)


def _freedom(fitted: Fitted, coefficients: Ints) -> tuple[float, float]:
    """The traces of F and of 2F - F², where F is what the penalty leaves of these coefficients."""
    own = fitted.predictor.n_theta + coefficients
    lost = results.evidence_of(fitted).information.inverse_of(own) * fitted.ridge[own]
    return len(own) - float(lost.trace()), len(own) - float(np.sum(lost * lost.T))


def table(fitted: Fitted) -> pd.DataFrame:
    """Each smooth term's effective parameters, and a test that it is 0."""
    lines, terms = [], smooth_terms(fitted)
    covariance = results.coefficient_covariance(fitted) if terms else np.empty((0, 0))
    for _, own in terms.values():
        own = own[fitted.free[fitted.predictor.n_theta + own]]
        test = wald_test(fitted, own, fitted.coefficients[own], covariance[np.ix_(own, own)])
        lines.append((_freedom(fitted, own)[0], test.statistic, test.df, test.pvalue))
    return pd.DataFrame(lines, list(terms), ["edf", "statistic", "df", "p"])


def one_term(fitted: Fitted, term: str) -> tuple[Design, str, str, Ints]:
    """Its design, its smooth factor, its variable, and the coefficients of every term with it."""
    choices: dict[str, tuple[Design, int]] = {}
    for design, pattern in ((fitted.encoder.scale, "scale[{}]"), (fitted.encoder.shift, "{}")):
        for index, factor in enumerate(design.factors):
            if parse(factor.source).is_smooth:
                choices |= dict.fromkeys(
                    (pattern.format(factor.name), *factor.variables), (design, index)
                )
    if not choices:
        raise InputError("The model has no smooth term. Write one as s(age).")
    check_choice("smooth term", term, choices)
    design, index = choices[term]
    factor = design.factors[index]
    if len(factor.variables) != 1:
        raise InputError(f"{factor.name} has several variables. Compute its column first.")
    products = tuple(own for own in design.products if index in dict(own))
    part = design.with_products(products)
    first = 0 if design is fitted.encoder.shift else len(fitted.encoder.shift.names)
    positions = first + np.array([design.names.index(name) for name in part.names])
    return part, factor.name, factor.variables[0], positions


def effect(
    fitted: Fitted, term: str, values: Any, at: Any, level: float, simultaneous: bool
) -> pd.DataFrame:
    check_level(level)
    design, name, variable, own = one_term(fitted, term)
    at = dict(at or {})
    if lacking := set(design.variables) - {variable, *at}:
        raise InputError(f"{name} depends on {quoted(lacking)} too. Give it a value in at=.")
    if values is None:
        values = np.linspace(*design.ranges[variable], _POINTS)
    grid = Table.of(varied(at, variable, np.atleast_1d(values).tolist()))
    grid.refuse(~grid.complete(design.variables), "A value is missing", "Give only numbers.")
    columns = np.column_stack(design.columns(grid))
    carried = columns @ results.coefficient_covariance(fitted)[np.ix_(own, own)]
    estimate, errors = columns @ fitted.coefficients[own], np.sqrt((carried * columns).sum(axis=1))
    critical = scipy.special.ndtri((1 + level) / 2)
    if simultaneous:
        limits.check_limit("points in a simultaneous band", len(grid), limits.CONTRASTS)
        critical = MaxNormal(carried @ columns.T, 13).critical_value(level)
    ends = {"lower": estimate - critical * errors, "upper": estimate + critical * errors}
    index = pd.Index(np.atleast_1d(values), name=variable)
    return pd.DataFrame({"estimate": estimate, "se": errors} | ends, index)
