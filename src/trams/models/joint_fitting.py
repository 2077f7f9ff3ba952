"""The joint fit of several margins and their copula."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg

from trams.core.arrays import Floats
from trams.core.banded import BorderedBand
from trams.core.copula.dependence import fisher_of
from trams.core.copula.likelihood import JointLikelihood
from trams.core.errors import ConvergenceError, NoFiniteEstimateError, quoted
from trams.core.estimation import Estimate
from trams.core.newton import Convergence, Solution, maximise
from trams.core.penalty import penalised
from trams.core.predictor import Standardiser
from trams.core.start import opened
from trams.data import limits
from trams.data.design import Design
from trams.data.formula import Term
from trams.data.rows import Rows
from trams.data.table import Table
from trams.inference.covariance import Information, count_groups, score_covariance
from trams.inference.optimum import Optimum
from trams.models.collinearity import Moments, check_independent
from trams.models.fitted import Fitted
from trams.models.fitting import evidence_at
from trams.models.refits import optimum_of
from trams.models.results import evidence_of
from trams.models.scope import Scope

_STRONG = 1.5  # Fisher's z of a correlation of 0.9
_UNDETERMINED = 25.0  # a variance of Fisher's z


@dataclass(frozen=True, eq=False)
class Dependence:
    """`coefficients` is (pairs, 1 + standardised columns), and last in the information."""

    names: tuple[str, ...]
    design: Design
    standardiser: Standardiser
    coefficients: Floats
    information: Information
    loglik: float
    independent_loglik: float  # of the margins' separate fits
    df: float
    convergence: Convergence

    def columns(self, table: Table) -> Floats:
        return _columns(self.design, self.standardiser, table)

    @property
    def to_user(self) -> Floats:
        """The matrix that turns the flat coefficients into those of the columns as given."""
        own = np.diag(np.r_[1.0, 1 / self.standardiser.spread])
        own[0, 1:] = -self.standardiser.centre / self.standardiser.spread
        return np.kron(np.eye(len(self.coefficients)), own)


def _columns(design: Design, standardiser: Standardiser, table: Table) -> Floats:
    lines = np.ones((1 + len(standardiser), len(table)))
    standardiser.gather(design.columns(table), np.arange(len(table)), lines[1:])
    return lines


def fit_jointly(
    names: tuple[str, ...],
    margins: Sequence[Fitted],
    rows: Sequence[Rows],
    terms: Sequence[Term],
    table: Table,
    max_iter: int,
) -> tuple[list[Fitted], Dependence]:
    """From the margins' separate fits to the same rows, whose bases and penalties are kept."""
    optima = [optimum_of(*own) for own in zip(margins, rows, strict=True)]
    weights = optima[0].likelihood.sample.weights
    design = Design.learn(terms, table, None, intercept=False)
    moments = Moments.of(design.columns(table), weights)
    check_independent(moments, design.names, np.ones(len(design.names), bool), centred=True)
    standardiser = Standardiser(moments.mean, moments.spread)
    columns = _columns(design, standardiser, table)
    coefficients = np.pad(_first_guess(names, optima)[:, None], ((0, 0), (0, len(standardiser))))
    starts = [opened(own.likelihood.predictor, own.params, own.free) for own in optima]
    start = np.concatenate([*starts, coefficients.ravel()])
    limits.check_limit("parameters in a multivariate model", len(start), limits.DESIGN_COLUMNS)
    free = np.concatenate([*(own.free for own in optima), np.ones(coefficients.size, bool)])
    objectives = [penalised(own.likelihood, own.penalty) for own in optima]
    joint = JointLikelihood([own.likelihood for own in optima], objectives, columns)
    solution = maximise(joint, start, joint.steps, free, max_iter=max_iter)  # type: ignore[arg-type]
    if solution.convergence.converged:
        solution = replace(solution, last=joint(solution.params, is_rough=False))
    coefficients = solution.params[-coefficients.size :].reshape(coefficients.shape)
    information = _information(solution, free, names, coefficients @ columns, coefficients.size)
    if margins[0].spec.weight_type == "sampling":
        if rows[0].groups is not None:
            count_groups(rows[0].groups, coefficients.size)
        meat = score_covariance(joint.scores(solution.params), weights, rows[0].groups)
        information = replace(information, meat=meat)
    refitted = [
        _margin(*own, solution, information)
        for own in zip(margins, rows, optima, objectives, joint.parts, strict=True)
    ]
    total = evidence_of(margins[0]).total_weight
    alone = sum(
        own(solution.params[part]).value for own, part in zip(objectives, joint.parts, strict=True)
    )
    gain = (solution.convergence.objective[-1] - alone) * (total or len(table)) / joint.total_weight
    return refitted, Dependence(
        names,
        design,
        standardiser,
        coefficients,
        information,
        loglik=gain + sum(evidence_of(own).loglik for own in refitted),
        independent_loglik=sum(evidence_of(own).loglik for own in margins),
        df=coefficients.size + sum(evidence_of(own).df for own in margins),
        convergence=solution.convergence,
    )


def _first_guess(names: Sequence[str], optima: Sequence[Optimum]) -> Floats:
    residuals = [own.likelihood.residuals(own.params) for own in optima]
    covariance = np.cov(residuals, aweights=optima[0].likelihood.sample.weights)
    spreads = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(spreads, spreads)
    if np.linalg.eigvalsh(correlation)[0] < 1e-10:
        raise _perfectly_dependent(names, None)
    return fisher_of(0.99 * correlation + 0.01 * np.eye(len(names)))


def _perfectly_dependent(names: Sequence[str], record: Convergence | None) -> Exception:
    return NoFiniteEstimateError(
        f"No finite estimate: some of {quoted(names)} are perfectly dependent, in all rows or in "
        "some, as when a combination of two outcomes' levels never occurs. Drop one of them, or "
        "simplify the correlation's terms.",
        record,
    )


def _information(
    solution: Solution, free: Any, names: Sequence[str], fisher: Floats, n_coefficients: int
) -> Information:
    record, curvature = solution.convergence, solution.last.curvature
    matrices = (curvature, curvature.plus_band(solution.binding_band)) * record.converged
    found = next((Information(own, free) for own in matrices if own.factor(free)), None)
    # Levels can be as likely at a correlation of 0.99 as at 1, where the solver then stops.
    last = np.arange(len(free) - n_coefficients, len(free))
    is_vague = found is None or found.covariance_of(last).max() > _UNDETERMINED
    if is_vague and np.abs(fisher).max() > _STRONG:
        raise _perfectly_dependent(names, record)
    if found is not None:
        return found
    raise ConvergenceError(
        f"The solver found no joint optimum ({record.status} after {record.iterations} "
        "iterations). Simplify the margins or the correlation's terms, or raise max_iter.",
        record,
    )


def _margin(
    alone: Fitted,
    rows: Rows,
    optimum: Optimum,
    objective: Any,
    part: slice,
    joint: Solution,
    information: Information,
) -> Fitted:
    """At the joint optimum, with the information that is left when all else is estimated too."""
    params, free, own = joint.params[part], optimum.free, np.arange(part.start, part.stop)
    precision = scipy.linalg.inv(information.inverse_of(own) + np.diag(1.0 - free))
    precision = (precision + precision.T) / 2
    meat = (
        None if information.meat is None else precision @ information.covariance_of(own) @ precision
    )
    last = objective(params)
    record = replace(joint.convergence, objective=(last.value,))
    solution = replace(joint, params=params, evaluated=params, last=last, convergence=record)
    fitted, before = replace(alone, params=params), evidence_of(alone)
    result = Estimate(optimum.likelihood, solution, optimum.penalty)
    evidence = replace(
        evidence_at(result, fitted, Scope(alone.spec, rows), before.information),
        information=Information(
            BorderedBand.of_dense(precision, alone.predictor.n_theta), free, meat
        ),
        convergence=joint.convergence,
        df=before.df,
        pressure=None,
        is_margin=True,
    )
    return replace(fitted, evidence=evidence)
