"""Estimates and errors of the terms that stay linear beside a network.

A network that is stopped early leaves part of the other inputs' effect unexplained, and a linear
term that is correlated with them picks it up. So after training, each term's regression on the
network's features joins the shift, and both are refitted. What then identifies a coefficient is
only the part of its column that the features do not predict.
"""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import RidgeCV

from trams.core.arrays import Floats, Ints
from trams.core.response import Response
from trams.core.transformed import TransformedDistribution

_NUDGE = 1e-3
_RIDGES = np.logspace(-2, 4, 13)


@dataclass(frozen=True)
class Adjustment:
    """What to add to the shift: `columns @ beta + features @ weight + bias`."""

    beta: Floats
    weight: Floats
    bias: float
    expected: Floats  # the columns, as the features predict them


def adjustment(
    distribution: TransformedDistribution,
    response: Response,
    columns: Floats,
    features: Floats,
    weights: Floats,
) -> Adjustment:
    used, size = np.flatnonzero(weights), columns.shape[1]
    slopes = np.zeros((features.shape[1], size))
    if features.size:
        ridge = RidgeCV(_RIDGES, alpha_per_target=size > 1)
        slopes = ridge.fit(features[used], columns[used]).coef_.reshape(size, -1).T
    centre = features.mean(axis=0) @ slopes
    expected = features @ slopes - centre
    regressors = np.column_stack([columns, expected, np.ones(len(columns))])[used]
    change = _best_shift(distribution._take(used), response.take(used), regressors, weights[used])
    by_expected = change[size:-1]
    bias = float(change[-1] - centre @ by_expected)
    return Adjustment(change[:size], slopes @ by_expected, bias, expected)


def _best_shift(
    distribution: TransformedDistribution, response: Response, columns: Floats, weights: Floats
) -> Floats:
    """Newton's method on a few further terms of the shift, with all else held fixed."""
    change = np.zeros(columns.shape[1])

    def rows(shift: Floats) -> Floats:
        return replace(distribution, shift=distribution.shift + shift).log_likelihood(response)

    for _ in range(12):
        below, at, above = (rows(columns @ change + nudge) for nudge in (-_NUDGE, 0, _NUDGE))
        gradient = columns.T @ (weights * (above - below)) / (2 * _NUDGE)
        curvature = (columns.T * (weights * (2 * at - above - below))) @ columns / _NUDGE**2
        if not np.isfinite(curvature).all():
            break
        # Where the features predict nothing, the step must not chase what little they do.
        step = np.linalg.lstsq(curvature, gradient, rcond=1e-4)[0]
        step /= max(1.0, np.abs(columns @ step).max())
        if not weights @ rows(columns @ (change + step)) > weights @ at + 1e-9:
            break
        change += step
    return change


def standard_errors(
    scores: Floats, columns: Floats, expected: Floats, groups: Ints | None
) -> Floats:
    """From the terms' scores, less their projection on the baseline's and the expected columns'.

    `scores` holds each row's by the level of h, and then by its other coefficients.
    """
    by_level = scores[:, :1]
    scores = np.hstack([by_level * columns, by_level * expected, scores])
    if groups is not None:
        scores = np.column_stack([np.bincount(groups, column) for column in scores.T])
    own, nuisance = np.hsplit(scores, [columns.shape[1]])
    efficient = own - nuisance @ np.linalg.lstsq(nuisance, own)[0]
    return np.sqrt(np.linalg.pinv(efficient.T @ efficient).diagonal())
