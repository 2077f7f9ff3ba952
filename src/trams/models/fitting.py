"""The maximum-likelihood fit, from checked rows to a fitted model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.bases import LinearBasis, SplineBasis
from trams.core.errors import InputError
from trams.core.estimation import Estimate, estimate
from trams.core.marginal import Marginal
from trams.core.mixed.estimation import mixed_estimate, with_exact_hessian
from trams.core.mixed.likelihood import MixedLikelihood
from trams.core.predictor import Predictor, Sample
from trams.core.ridge import Ridge
from trams.core.start import made_feasible, marginal_start
from trams.core.threads import threads_from_blas
from trams.data import limits
from trams.data.encoder import Encoder
from trams.data.formula import Formula
from trams.data.random_terms import RandomDesign, random_designs
from trams.data.response import to_response
from trams.data.rows import Rows
from trams.data.table import Table
from trams.inference.covariance import Information, information_at
from trams.models import diagnosis
from trams.models.basis_choice import choose_axis, choose_basis, choose_domain, is_time
from trams.models.coordinates import Coordinates, parameter_names
from trams.models.fitted import Evidence, Fitted, LikelihoodRatio
from trams.models.parametrisation import Held, plain_coordinates, scaled_coordinates
from trams.models.random_effects import RandomEffects, largest_first
from trams.models.scope import Encoding, Scope
from trams.models.spec import Spec


@dataclass(frozen=True)
class Training:
    """What a model keeps of its fit while it lives in memory. It is never saved."""

    rows: Rows
    start: Floats
    source: Table | None  # with every column, for those that are named later, such as clusters

    @property
    def whole(self) -> Table:
        return Table({}, self.rows.index, True) if self.source is None else self.source

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle must not carry off columns that the model never used."""
        return Training, (self.rows, self.start, None)


def fit_model(spec: Spec, formula: Formula, rows: Rows) -> tuple[Fitted, Floats]:
    """The fitted model, and the parameters that the solver started from."""
    return fit_in(Scope(spec, rows), formula)


@threads_from_blas()
def fit_in(scope: Scope, formula: Formula) -> tuple[Fitted, Floats]:
    spec, rows, weights = scope.spec, scope.rows, scope.weights
    table, outcome = rows.table, rows.outcome
    for role, name in outcome.names.items():
        if role in ("y", "time", "lower", "upper") and name in formula.factors:
            raise InputError(f"{name!r} is both the response and a term. Remove the term.")
    domain = choose_domain(spec, outcome, table)
    axis = choose_axis(spec, domain, is_time(outcome, table))
    response = to_response(outcome, domain, axis, table)
    encoder = Encoder.learn(
        formula, table, None if spec.weight_type == "sampling" else rows.weights
    )
    encoding = Encoding(domain, axis, encoder, encoder.interacting.is_strata)
    covariates = encoder.encode(table, encoding.as_strata)[0]
    sample = Sample(response, covariates, weights)

    diagnosis.check_censoring(response, outcome.label)
    marginal = Marginal(response.observed, weights)
    if domain.kind != "ordinal":
        domain = replace(domain, lowest=marginal.lowest, highest=marginal.highest)
        if spec.slope is None and not spec.fixed.keys() & {"theta[1]"}:
            diagnosis.check_variation(marginal, outcome.label)
    basis = choose_basis(spec, domain, axis, marginal)
    names = parameter_names(encoder, domain, basis.size)
    held = Held.of(spec, names, encoder)
    n_theta = len(names) - len(covariates.shift) - len(covariates.scale)
    curves = [own[held.free[own]] for own in (n_theta + own for own in encoder.penalised)]
    unpenalised = held.free.copy()
    unpenalised[np.concatenate([np.empty(0, np.intp), *curves])] = False
    moments = scope.moments(encoding, sample)
    coordinates, gram = scaled_coordinates(spec, encoder, basis, moments, unpenalised)
    designs = random_designs(formula.random, table, weights, weights is rows.weights)
    if designs:
        designs = largest_first(designs, spec.n_nodes)
        limits.check_limit("theta parameters in a mixed model", n_theta, limits.DENSE_THETA)

    start = marginal_start(coordinates.predictor, sample, marginal)
    coordinates, start = _holding(spec, encoder, coordinates, start, held)
    predictor = coordinates.predictor
    if len(predictor.mixing) > 1 and not covariates.interacting:
        encoding = replace(encoding, as_strata=False)
        sample = encoding.sample(rows, weights)
    free = solver_order(predictor, held.free)
    start = made_feasible(predictor, start, free)
    smoothing = spec.smoothing if isinstance(basis, SplineBasis) else 0.0
    spreads = np.concatenate([np.ones(n_theta), predictor.spreads])
    ridge = Ridge([own for own in curves if own.size], spreads)
    if groupings := [design.grouping(table, weights) for design in designs]:
        sample = replace(sample, covariates=replace(sample.covariates, groupings=groupings))
    result = scope.estimate(encoding, predictor, sample, start, free, smoothing, ridge.first)
    described = spec, formula.response, outcome.label, outcome.kind, domain, encoder, coordinates
    fitted = Fitted(*described, result.solution.params, held.free, None)
    diagnosis.check_convergence(result, fitted, table)
    information = _information(result, fitted, free)
    diagnosis.check_identified(
        information, fitted, unpenalised, gram * result.likelihood.total_weight
    )
    if designs or curves:
        result, fitted, free = _with_further_terms(result, fitted, free, designs, ridge, table)
        information = _information(result, fitted, free)
    return replace(fitted, evidence=evidence_at(result, fitted, scope, information)), start


def _with_further_terms(
    result: Estimate,
    fitted: Fitted,
    free: Bools,
    designs: tuple[RandomDesign, ...],
    ridge: Ridge,
    table: Table,
) -> tuple[Estimate, Fitted, Bools]:
    """Add the random effects, and choose how smooth the smooth terms are."""
    spec, size = fitted.spec, len(fitted.params)
    if designs:
        diagnosis.check_groups(designs, fitted.predictor, result.likelihood.sample)
        smoothing = spec.smoothing if result.penalty else 0.0
        result, free = mixed_estimate(result, free, smoothing, spec.n_nodes, spec.max_iter)
    result = ridge.chosen(result, free, spec.max_iter)
    params, likelihood = result.solution.params, result.likelihood
    if not isinstance(likelihood, MixedLikelihood):
        diagnosis.check_convergence(result, fitted, table)
        return result, replace(fitted, params=params), free
    diagnosis.check_mixed_convergence(result, designs)
    random = RandomEffects(
        designs, params[size:], likelihood.n_nodes, (*likelihood.moments(params),)
    )
    result = with_exact_hessian(result, free, spec.max_iter)
    return result, replace(fitted, params=params[:size], random=random), free


def solver_order(predictor: Predictor, values: Bools) -> Bools:
    strata, size, columns = predictor.theta_shape
    theta = values[: predictor.n_theta].reshape(strata, columns, size).transpose(0, 2, 1)
    return np.concatenate([theta.ravel(), values[predictor.n_theta :]])


def _holding(
    spec: Spec, encoder: Encoder, coordinates: Coordinates, start: Floats, held: Held
) -> tuple[Coordinates, Floats]:
    """Coordinates in which the fixed parameters are fixed, and a start that has their values."""
    predictor, n_theta = coordinates.predictor, coordinates.predictor.n_theta
    start[n_theta:] = held.values[n_theta:] * predictor.spreads
    if spec.slope is not None:
        assert isinstance(predictor.basis, LinearBasis)
        theta = predictor.split(start)[0]
        top = theta[:, 0] + theta[:, 1]  # keep h at the longest time, where exp(h) matters most
        theta[:, 1] = spec.slope * np.ptp(predictor.basis.knots) * predictor.constant
        theta[:, 0] = top - theta[:, 1]
    if not any(name.startswith("theta[") for name in spec.fixed):
        return coordinates, start
    values = np.where(held.free, coordinates.to_user(start), held.values)
    plain = plain_coordinates(
        spec, encoder, predictor.basis, predictor.shift, predictor.scale.spread
    )
    return plain, plain.from_user(values)


def _information(result: Estimate, fitted: Fitted, free: Bools) -> Information:
    scale = fitted.predictor.scale
    origin = None if fitted.spec.center or fitted.random else scale.centre / scale.spread
    return Information(information_at(result, free, origin), free)


def evidence_at(
    result: Estimate, fitted: Fitted, scope: Scope, information: Information
) -> Evidence:
    spec, solution, sample = fitted.spec, result.solution, result.likelihood.sample
    free, ridge = information.free, result.likelihood.ridge
    penalty, df = 0.0, float(free.sum())
    if result.penalty is not None:
        penalty, _, band = result.penalty.at(solution.params)
        penalty += result.penalty.barrier_at(solution.params)
        df = result.penalty.effective_parameters(information.matrix, band, free)[0]
    if ridge is not None:
        curved = np.flatnonzero(ridge)
        penalty += float(ridge @ fitted.params**2) / 2
        df -= float(ridge[curved] @ information.inverse_of(curved).diagonal())
    n_groups = None
    if spec.weight_type == "sampling":
        meat, n_groups = scope.meat(result, free[fitted.predictor.n_theta :].sum())
        information = replace(information, meat=meat)
    total = scope.total_weight
    return Evidence(
        loglik=(result.objective + penalty)
        * (1.0 if total is None else total / result.likelihood.total_weight),
        penalty=penalty,
        smoothing=result.penalty and result.penalty.strength,  # type: ignore[arg-type]
        df=df,
        information=information,
        convergence=solution.convergence,
        row_counts=scope.row_counts(sample, fitted.domain),
        total_weight=total,
        n_groups=n_groups,
        ridge=ridge,
        pressure=solution.last.gradient if solution.convergence.active_constraints else None,
    )


def with_likelihood_ratio(fitted: Fitted, training: Training) -> Fitted:
    """Fit the null model, with the same basis and penalty, which only a summary needs."""
    evidence, predictor, rows = fitted.evidence, fitted.predictor, training.rows
    assert evidence is not None
    n_tested = int(fitted.free[predictor.n_theta :].sum())
    meaning = fitted.spec.weight_type
    likelihood_holds = meaning == "frequency" or (meaning is None and rows.weights is None)
    is_plain = fitted.random is None and evidence.ridge is None
    if evidence.likelihood_ratio or not n_tested or not likelihood_holds or not is_plain:
        return fitted
    shift, scale = (
        np.flatnonzero(~fitted.free[part]) for part in (fitted.shift_part, fitted.scale_part)
    )
    sample = fitted.sample(rows)
    covariates = sample.covariates
    covariates = replace(
        covariates,
        shift=[covariates.shift[i] for i in shift.tolist()],
        scale=[covariates.scale[i] for i in scale.tolist()],
    )
    kept = np.r_[np.ones(predictor.n_theta, bool), ~fitted.free[predictor.n_theta :]]
    null = estimate(
        predictor.keeping(shift, scale),
        replace(sample, covariates=covariates),
        training.start[kept],
        evidence.information.free[kept],
        smoothing=evidence.smoothing or 0.0,
        max_iter=fitted.spec.max_iter,
    )
    if not null.solution.convergence.converged:
        return fitted
    statistic = max(2 * (evidence.loglik - evidence.penalty - null.objective), 0.0)
    return replace(
        fitted, evidence=replace(evidence, likelihood_ratio=LikelihoodRatio(statistic, n_tested))
    )
