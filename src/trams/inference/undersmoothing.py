"""The fit on which bands for densities and hazards are built.

They follow h's slope, which the penalty biases and the constraints cut off. So the band belongs to
a fit with a weaker penalty and no constraints, which is one Newton step from the estimate.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from trams.core.arrays import Floats
from trams.core.penalty import Roughness
from trams.inference.covariance import Information

_KEPT = 1 / 8  # of the penalty
_ALLOWANCE = 0.15  # of the Bayesian one for the bias that is left; both are set by simulation


@dataclass(frozen=True, eq=False)
class _Undersmoothed(Information):
    correction: scipy.sparse.csr_array | None = None  # to the variance of the scores for θ

    def covariance(self, combinations: Floats) -> Floats:
        assert self.correction is not None
        solved = self.solved(combinations)[: self.correction.shape[0]]
        return super().covariance(combinations) + solved.T @ (self.correction @ solved)


def undersmoothed(
    information: Information,
    penalty: Roughness | None,
    params: Floats,
    pressure: Floats | None,
) -> tuple[Information, Floats]:
    """Its information, and the step to it. `pressure` is the gradient that constraints hold."""
    pull = np.zeros(len(information.free)) if pressure is None else pressure
    if penalty is not None:
        _, gradient, band = penalty.at(params)
        matrix = information.matrix.plus_band((_KEPT - 1) * band)
        if matrix.factor(information.free) is not None:  # under truncation it need not be
            lower = scipy.sparse.dia_array((band, -np.arange(len(band))), (band.shape[1],) * 2)
            whole = lower + lower.T - scipy.sparse.diags_array(band[0])
            # The information holds the whole allowance, and a sandwich none.
            share = _ALLOWANCE - (information.meat is None)
            correction = scipy.sparse.csr_array(share * _KEPT * whole)
            information = _Undersmoothed(matrix, information.free, information.meat, correction)
            pull = pull + np.pad((1 - _KEPT) * gradient, (0, len(pull) - len(gradient)))
    return information, information.factor.solve(pull)
