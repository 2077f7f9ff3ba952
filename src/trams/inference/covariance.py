"""The covariance of the estimates, from the observed information or the sandwich."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from trams.core.arrays import Bools, Floats, Ints
from trams.core.banded import BorderedBand, Cholesky
from trams.core.errors import ConvergenceError
from trams.core.newton import Solution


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

    def covariance(self, combinations: Floats) -> Floats:
        """The covariance of `combinations @ params`."""
        if not len(combinations):
            return np.empty((0, 0))
        solved = self.factor.solve(combinations.T)
        result = combinations @ solved if self.meat is None else solved.T @ self.meat @ solved
        return (result + result.T) / 2


def observed_information(
    curvature: BorderedBand, solution: Solution, scale_origin: Floats, free: Bools, weight: float
) -> BorderedBand:
    """The information over all parameters, ignoring active constraints wherever that is possible.

    Where constraints are active the gradient is not zero, and the information then depends on
    the origin of the scale columns. `scale_origin` is how far their centre lies from that origin.
    """
    candidates = [curvature, curvature.plus_band(solution.binding_band)]
    if scale_origin.any():
        border = curvature.border.copy()
        by_theta = solution.last.gradient[: len(border)]
        border[:, -len(scale_origin) :] -= np.outer(by_theta, scale_origin / 2)
        candidates.insert(0, BorderedBand(curvature.band, border, curvature.corner))
    size = np.abs(curvature.diagonal()) + 1e-3 * weight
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
    scores: scipy.sparse.csr_array, weights: Floats, groups: Ints | None
) -> Floats:
    """The sandwich's meat under sampling weights, from the sum of each group's scores."""
    n = len(weights)
    cluster = np.arange(n) if groups is None else groups
    totals = scipy.sparse.csr_array((weights, (cluster, np.arange(n)))) @ scores
    return np.asarray((totals.T @ totals).toarray())
