"""The likelihood-ratio test of two fitted models."""

from dataclasses import replace
from typing import Any

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.bases import BernsteinBasis
from trams.core.errors import ConvergenceError, InputError
from trams.inference.chi_squared import ChiSquaredTest
from trams.inference.cones import ratio_moments
from trams.inference.covariance import curvature_at
from trams.inference.optimum import Optimum
from trams.models.bands import gradients_of
from trams.models.hypotheses import check_likelihood_holds
from trams.models.inference_methods import InferenceMethods
from trams.models.nesting import Fit, aligned, unnested
from trams.models.refits import optimum_of
from trams.models.results import information_of

_MOST_SIMULATED = 300  # parameters; past it the plain chi-squared test errs on the safe side
_MATCHED_ROWS = 5000


def lr_test(smaller: Any, larger: Any, data: Any = None, **beside: Any) -> ChiSquaredTest:
    """The likelihood-ratio test of two nested models of the same rows, given in either order.

    Under the default basis the smaller model is fitted again with the larger one's penalty.
    """
    fits = []
    for model in (smaller, larger):
        if not isinstance(model, InferenceMethods):
            raise InputError(
                f"lr_test takes two maximum-likelihood models, not a {type(model).__name__}. "
                "Compare other estimators with trams.compare."
            )
        check_likelihood_holds(model._fitted)
        if model._fitted.ridge.any():
            raise InputError(
                "Two fits choose their smooth terms' penalties apart, so their ratio is not "
                "chi-squared. Use the larger model's test(term), or compare aic_."
            )
        rows = model._training_rows(data, beside)
        fits.append(Fit(model._fitted, rows, optimum_of(model._fitted, rows)))
    small, large = sorted(fits, key=lambda fit: fit.optimum.free.sum())
    orders = aligned(small, large)
    problem = unnested(small, large, orders)
    if not problem and small.optimum.free.sum() == large.optimum.free.sum():
        problem = "they are the same model"
    if problem:
        raise InputError(
            f"The models are not nested: {problem}. Compare them by aic_, or with trams.compare."
        )
    added = [name for name in large.components - small.components if len(name[1]) == 1]
    return replace(_ratio_test(small, large, orders), at_edge=len(added) == 1)


def _ratio_test(small: Fit, large: Fit, orders: tuple[Ints, Ints]) -> ChiSquaredTest:
    own, other = small.fitted.predictor, large.fitted.predictor
    if large.optimum.penalty:
        return _under_penalty(small.optimum, large.optimum)
    statistic = large.optimum.likelihood_ratio(small.optimum.estimate)
    df = int(large.optimum.free.sum() - small.optimum.free.sum())
    if (
        isinstance(other.basis, BernsteinBasis)
        and own.n_theta != other.n_theta
        and not large.fitted.random
        and other.n_params <= _MOST_SIMULATED
    ):
        return ChiSquaredTest.matching(
            "Likelihood-ratio", statistic, *_moments_under_constraints(small, large, orders)
        )
    return ChiSquaredTest("Likelihood-ratio", statistic, df)


@np.errstate(all="ignore")
def _moments_under_constraints(
    small: Fit, large: Fit, orders: tuple[Ints, Ints]
) -> tuple[float, float]:
    """The smaller model is placed in the larger one by matching h over the rows and the range."""
    predictor, params, free = large.fitted.predictor, large.fitted.params, large.optimum.free
    y = large.fitted.predictor.basis.axis.inverse(predictor.basis.anchors)
    if large.fitted.domain.is_discrete:
        y = np.unique(np.linspace(max(y[0], 0), y[-1], 4 * len(y)).round())
    values, lines = [], []
    for fit, order in zip((small, large), orders, strict=True):
        rows = order[:: -(-len(order) // _MATCHED_ROWS)]
        gradients, grid = gradients_of(fit.fitted, fit.rows.table, rows), np.tile(y, (len(rows), 1))
        values.append(gradients.distribution._transformation(grid).ravel())
        lines.append(gradients.of_transformation(grid)[:, np.flatnonzero(fit.optimum.free)])
    own, other = lines
    targets = np.column_stack([other.T @ (values[0] - values[1]), (other.T @ own).toarray()])
    move, *directions = np.linalg.lstsq((other.T @ other).toarray(), targets)[0].T
    steps = np.array([predictor.steps.of(unit).ravel() for unit in np.eye(len(free))[free]]).T
    information = information_of(large.fitted).matrix.to_dense()[np.ix_(free, free)]
    slack = predictor.steps.of(params).ravel() + steps @ move
    return ratio_moments(information, np.array(directions).T, steps, slack)


def _under_penalty(small: Optimum, large: Optimum) -> ChiSquaredTest:
    own, other = (optimum.likelihood.predictor for optimum in (small, large))
    if small.penalty and large.penalty:
        # Where the larger model has several curves for one, each is penalised.
        strength = large.penalty.strength * other.n_theta / own.n_theta
        small = replace(small, penalty=replace(small.penalty, strength=strength))
    if not small.estimate.solution.convergence.converged:
        raise ConvergenceError("With the larger model's penalty, the smaller one has no optimum.")
    added = int(large.free[other.n_theta :].sum() - small.free[own.n_theta :].sum())
    if own.n_theta == other.n_theta:
        df = int(large.free.sum() - small.free.sum())
        return ChiSquaredTest("Likelihood-ratio", large.likelihood_ratio(small.estimate), df)
    # The statistic is a sum of chi-squared values, each weighted by its share of freedom.
    gain, mean, square = _penalised(large) - _penalised(small)
    mean = max(mean, added, 1e-3)
    square = square if 0 < square < mean else mean
    return ChiSquaredTest.matching("Penalised likelihood-ratio", max(2 * gain, 0), mean, square)


def _penalised(optimum: Optimum) -> Floats:
    """The log-likelihood less the roughness, and the effective parameters' two traces."""
    result = optimum.estimate
    params, size = result.solution.params, float(optimum.free.sum())
    if result.penalty is None:
        return np.array([result.objective, size, size])
    roughness, _, band = result.penalty.at(params)
    information = curvature_at(result, optimum.free)
    traces = result.penalty.effective_parameters(information, band, optimum.free)
    return np.array([result.likelihood(params).value - roughness, *traces])
