"""The covariance of the estimates, from the observed information or the sandwich."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse

from trams.core.arrays import Bools, Floats, Ints
from trams.core.banded import BorderedBand, Cholesky
from trams.core.errors import ConvergenceError, InputError
from trams.core.estimation import Estimate
from trams.core.newton import typical_size
from trams.core.threads import threads_from_blas

_BLOCK = 20_000  # rows of scores that are made dense at a time


@dataclass(frozen=True, eq=False)
class Information:
    """A positive definite information matrix and, for a sandwich, the scores' covariance."""

    matrix: BorderedBand
    free: Bools
    meat: Floats | None = None

    @cached_property
    def factor(self) -> Cholesky:
        factor = self.matrix.factor(self.free)
        assert factor is not None
        return factor

    def solved(self, combinations: Floats) -> Floats:
        """The inverse times the combinations, which may stop short of the last parameters."""
        lacking = np.zeros((len(self.free) - combinations.shape[1], len(combinations)))
        return self.factor.solve(np.concatenate([combinations.T, lacking]))

    @threads_from_blas()
    def covariance(self, combinations: Floats) -> Floats:
        """The covariance of `combinations @ params`."""
        if not len(combinations):
            return np.empty((0, 0))
        solved = self.solved(combinations)
        result = (
            combinations @ solved[: combinations.shape[1]]
            if self.meat is None
            else solved.T @ self.meat @ solved
        )
        return (result + result.T) / 2

    def covariance_of(self, parameters: Ints) -> Floats:
        selection = np.zeros((len(parameters), len(self.free)))
        selection[np.arange(len(parameters)), parameters] = 1
        return self.covariance(selection)

    def inverse_of(self, parameters: Ints) -> Floats:
        """Their part of the matrix's inverse, whatever the sandwich."""
        own = self if self.meat is None else replace(self, meat=None)
        return own.covariance_of(parameters)


def curvature_at(result: Estimate, free: Bools) -> BorderedBand:
    """Minus the objective's Hessian, with a penalty in its Gauss-Newton form."""
    last = result.solution.last
    steady = last.steady and last.steady()
    # Under truncation, only the whole need be concave.
    return steady if steady and steady.factor(free) else last.curvature


def information_at(
    result: Estimate, free: Bools, scale_origin: Floats | None = None
) -> BorderedBand:
    """The information over all parameters, ignoring active constraints wherever that is possible.

    Where constraints are active the gradient is not zero, and the information then depends on
    the origin of the scale columns. `scale_origin` is how far their centre lies from that origin.
    """
    curvature, solution = curvature_at(result, free), result.solution
    candidates = [curvature, curvature.plus_band(solution.binding_band)]
    if scale_origin is not None and scale_origin.any():
        border = curvature.border.copy()
        by_theta = solution.last.gradient[: len(border)]
        border[:, -len(scale_origin) :] -= np.outer(by_theta, scale_origin / 2)
        candidates.insert(0, BorderedBand(curvature.band, border, curvature.corner))
    size = typical_size(curvature, result.likelihood.total_weight)
    for candidate in candidates:
        # A ridge at the level of rounding covers a θ that the data do not determine.
        for ridge in (0.0, 1e-13, 1e-11):
            matrix = candidate.plus_diagonal(ridge * size) if ridge else candidate
            if matrix.factor(free) is not None:
                return matrix
    raise ConvergenceError(
        "The likelihood is flat or saddle-shaped where the solver stopped, so the parameters are "
        "not identified. Simplify the model.",
        solution.convergence,
    )


def score_covariance(
    scores: scipy.sparse.csr_array, weights: Floats | None, groups: Ints | None
) -> Floats:
    """The sandwich's meat, from the weighted sum of each group's scores."""
    rows = np.arange(scores.shape[0])
    entries = np.ones(len(rows)) if weights is None else weights
    totals = scipy.sparse.csr_array((entries, (rows if groups is None else groups, rows))) @ scores
    if 8 * totals.nnz < totals.shape[0] * totals.shape[1]:
        return np.asarray((totals.T @ totals).toarray())
    blocks = (
        totals[start : start + _BLOCK].toarray() for start in range(0, totals.shape[0], _BLOCK)
    )
    return np.asarray(sum(block.T @ block for block in blocks))


def count_groups(groups: Ints, n_coefficients: int) -> int:
    n_groups = len(np.unique(groups))
    if n_groups <= max(1, n_coefficients):
        raise InputError(
            f"Clustered errors need more groups than coefficients, but there are {n_groups}."
        )
    return n_groups
