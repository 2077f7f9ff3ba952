"""Saying why a model has no estimate, and which term is to blame."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from trams.core.arrays import Bools, Floats
from trams.core.bases import LinearBasis
from trams.core.errors import ConvergenceError, InputError, NoFiniteEstimateError, quoted
from trams.core.estimation import Estimate
from trams.core.marginal import Marginal
from trams.core.predictor import Predictor, Sample
from trams.core.response import Response
from trams.data.interacting import stratum_name
from trams.data.random_terms import RandomDesign
from trams.data.table import Table
from trams.inference.covariance import Information
from trams.models.fitted import Fitted

_FAR = 1e4  # a parameter this large on the scale of h was running away
_WIDEST_SPREAD = 30.0
_NO_INFORMATION = 1e-9


def check_censoring(response: Response, label: str) -> None:
    for bound, side in ((response.observed.upper, "right"), (response.observed.lower, "left")):
        if not np.isfinite(bound).any():
            cause = f"every row of {label} is {side}-censored, so there are no events"
            if label.startswith("Count"):
                cause = f"the response {label} is constant at 0"
            raise NoFiniteEstimateError(f"No finite estimate: {cause}.")


def check_variation(marginal: Marginal, label: str) -> None:
    if marginal.highest - marginal.lowest <= 1e-14 * abs(marginal.highest):
        raise NoFiniteEstimateError(
            f"No finite estimate: the response {label} is constant, with every event at "
            f"{marginal.highest:g} and nothing observed above it."
        )


def check_convergence(result: Estimate, fitted: Fitted, table: Table) -> None:
    solution, record = result.solution, result.solution.convergence
    if record.converged:
        _check_not_determined(result, fitted)
        return
    if not np.isfinite(record.objective[0]):
        raise ConvergenceError(
            "The likelihood is zero where the solver starts. Check the offsets and the fixed "
            "parameters: they act on the scale of the link, where 40 is enormous.",
            record,
        )
    terms = quoted(_moving_terms(solution.step, fitted))
    if record.status != "diverged" and np.abs(solution.params).max() < _FAR:
        raise ConvergenceError(
            f"The solver found no optimum ({record.status} after {record.iterations} iterations; "
            f"the last step moved {terms}). The data may say too little about these terms. "
            "Simplify the model, or raise max_iter.",
            record,
        )
    cause, remedy = _cause(result, fitted, table)
    raise NoFiniteEstimateError(f"No finite estimate for {terms}: {cause}. {remedy}", record)


def _check_not_determined(result: Estimate, fitted: Fitted) -> None:
    """A spline follows an exact relation only so closely, which leaves a maximum of no meaning."""
    predictor, params, sample = fitted.predictor, result.solution.params, result.likelihood.sample
    if result.penalty is None or np.abs(predictor.split(params)[1]).max(initial=0.0) < _FAR:
        return
    observed, shift = (
        sample.response.observed,
        predictor.row_parameters(params, sample.covariates)[2],
    )
    exact = observed.lower == observed.upper
    y = observed.lower[exact]
    if len(y) and (np.diff(y[np.lexsort([y, shift[exact]])]) <= 0).all():
        raise NoFiniteEstimateError(
            f"No finite estimate for {quoted(_moving_terms(params, fitted))}: the response "
            f"{fitted.response_label} is determined exactly. Remove the term, or state the "
            "rounding with Interval."
        )


def _moving_terms(step: Floats, fitted: Fitted) -> list[str]:
    """The terms that lead the direction: coefficients if any move, else strata, else θ."""
    predictor, design = fitted.predictor, fitted.encoder.interacting.design
    size, n_theta = np.abs(step), predictor.n_theta
    if _moves_coefficients(step, fitted):
        leading = np.flatnonzero(size[n_theta:] > 0.05 * size[n_theta:].max())
        return [fitted.names[n_theta + index] for index in leading]
    by_stratum = predictor.split(size)[0].max(axis=(1, 2))
    if len(by_stratum) > 1:
        return [
            stratum_name(design, int(s)) for s in np.flatnonzero(by_stratum > 0.05 * size.max())
        ]
    return [factor.name for factor in design.factors] or [
        f"the transformation of {fitted.response_label}"
    ]


def _moves_coefficients(step: Floats, fitted: Fitted) -> bool:
    size = np.abs(step)
    return bool(size[fitted.predictor.n_theta :].max(initial=0.0) > 1e-6 * size.max())


def _cause(result: Estimate, fitted: Fitted, table: Table) -> tuple[str, str]:
    solution, sample = result.solution, result.likelihood.sample
    observed, stratum = sample.response.observed, sample.covariates.stratum
    change = result.likelihood.changes(solution.evaluated, solution.step)
    moved = group = change > 1e-3 * change.max()
    if stratum is not None and not _moves_coefficients(solution.step, fitted):
        group = np.isin(stratum, stratum[moved])  # its curve can turn about a row that stays put
    where, remedy = table.rows(moved), "Merge this level with another, or remove the term."
    if (
        moved.any()
        and not fitted.domain.is_discrete
        and not np.isfinite(observed.upper[group]).any()
    ):
        return f"there are no events among {table.rows(group)}, which are all censored", remedy
    if np.abs(solution.params).max() > _FAR and (observed.lower == observed.upper).any():
        return (
            "the likelihood has no upper limit, because the response is constant or is "
            "determined exactly, overall or within a group, or a group's only event comes last",
            "Remove or merge these terms, or state the rounding with Interval.",
        )
    if sample.response.truncation is not None:
        return (
            f"the likelihood keeps rising in {where}, through separation or because truncation "
            "leaves too little information",
            "Use a simpler model.",
        )
    return f"the terms separate the response, predicting {where} perfectly (separation)", remedy


def check_groups(designs: Sequence[RandomDesign], predictor: Predictor, sample: Sample) -> None:
    """A normal effect for each row shows only against a shape that is given and is not normal."""
    has_shape = isinstance(predictor.basis, LinearBasis) and predictor.link_name != "probit"
    for design in designs:
        n_rows = len(sample) if design.is_weighted else sample.total_weight
        if len(design.levels) >= n_rows and not has_shape:
            raise InputError(
                f"Each row is its own group of {design.name!r}, so the groups' spread cannot be "
                "told from the rows'. Remove the term."
            )


def check_mixed_convergence(result: Estimate, designs: Sequence[RandomDesign]) -> None:
    """The fit without the random effects has converged, so they are the cause."""
    solution, names = result.solution, quoted(design.name for design in designs)
    record, n_fixed = solution.convergence, result.likelihood.predictor.n_params
    if record.converged:
        return
    if np.abs(solution.params[n_fixed:]).max() > _WIDEST_SPREAD:
        raise NoFiniteEstimateError(
            f"No finite estimate for the random effects of {names}: the response hardly varies "
            "within the groups. Model one row for each group instead.",
            record,
        )
    raise ConvergenceError(
        f"The solver found no optimum ({record.status} after {record.iterations} iterations) with "
        f"the random effects of {names}. The groups may have too few rows to tell these effects "
        "from the rows' own variation. Use fewer random effects.",
        record,
    )


def check_identified(
    information: Information, fitted: Fitted, unpenalised: Bools, gram: Floats
) -> None:
    """Columns can be independent and still leave the likelihood flat."""
    n_theta = fitted.predictor.n_theta
    free = unpenalised[n_theta:]
    if not free.any():
        return
    root = information.factor.corner
    own, least = root[free].dot(root[free].T), _NO_INFORMATION / (1 + fitted.params @ fitted.params)
    if scipy.linalg.lapack.dpotrf(own - least * gram)[1]:  # some eigenvalue is below the least
        weight = np.abs(scipy.linalg.eigh(own, gram)[1][:, 0])
        names = [
            fitted.names[n_theta + i] for i in np.flatnonzero(free)[weight > 0.05 * weight.max()]
        ]
        raise InputError(
            f"The data hold no information on {quoted(names)}: the likelihood is the same for "
            "other values. Remove the term."
        )
