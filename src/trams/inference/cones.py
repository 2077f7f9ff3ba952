"""The null distribution of a likelihood ratio where h's constraints may bind.

Near the optimum a fit is a projection of a normal draw onto the values under which h rises. A
constraint that binds takes away freedom, so the plain chi-squared distribution would be too wide.
"""

import numpy as np
import scipy.linalg
import scipy.optimize

from trams.core.arrays import Floats

_DRAWS = 1000
_NEAR = 4.0  # errors, beyond which a constraint never binds


def ratio_moments(
    information: Floats, null_directions: Floats, steps: Floats, slack: Floats
) -> tuple[float, float]:
    """The statistic's mean and half its variance, which for chi-squared both equal the df.

    From the smaller model's fit, it can move along the columns of `null_directions`, and either
    model while slack + steps @ move >= 0.
    """
    root = np.linalg.cholesky(information)
    steps = scipy.linalg.solve_triangular(root, steps.T, lower=True).T
    errors = np.linalg.norm(steps, axis=1)
    near = slack < _NEAR * errors
    steps, slack = steps[near] / errors[near, None], np.maximum(slack[near], 0) / errors[near]
    null = np.linalg.qr(root.T @ null_directions)[0]
    df = len(root) - null.shape[1]
    if not near.any():
        return df, df
    draws = np.random.default_rng(0).standard_normal((_DRAWS, len(root)))
    inside = draws @ null
    free = np.square(draws).sum(axis=1) - np.square(inside).sum(axis=1)
    held = free + _distances(inside, steps @ null, slack) - _distances(draws, steps, slack)
    # As ratios to the unconstrained statistic, which shares most of the draws' error.
    return df * held.mean() / free.mean(), df * held.var() / free.var()


def _distances(points: Floats, steps: Floats, slack: Floats) -> Floats:
    """Squared, to the set slack + steps @ x >= 0, by Lawson and Hanson's least-distance method."""
    distances, last = np.zeros(len(points)), np.eye(steps.shape[1] + 1)[-1]
    for index, lacking in enumerate(-slack - points @ steps.T - 1e-9):
        if lacking.max() > 0:
            left = scipy.optimize.nnls(np.vstack([steps.T, lacking]), last, maxiter=10_000)[1]
            distances[index] = 1 / left**2 - 1
    return distances
