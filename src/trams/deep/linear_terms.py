"""Estimates and errors of the terms that stay linear beside a network."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from trams.core.arrays import Floats, Ints
from trams.core.response import Response
from trams.core.transformed import TransformedDistribution

_NUDGE = 1e-3
_ROWS_PER_COMPONENT = 30


def polished_shift(
    distribution: TransformedDistribution, response: Response, columns: Floats, weights: Floats
) -> Floats:
    """The maximum-likelihood change to the columns' coefficients, with the network held fixed.

    Early stopping leaves them wherever they were at the time.
    """
    change, used = np.zeros(columns.shape[1]), np.flatnonzero(weights)
    distribution, response = distribution._take(used), response.take(used)
    columns, weights = columns[used], weights[used]

    def rows(shift: Floats) -> Floats:
        return replace(distribution, shift=distribution.shift + shift).log_likelihood(response)

    for _ in range(8):
        below, at, above = (rows(columns @ change + nudge) for nudge in (-_NUDGE, 0, _NUDGE))
        gradient = columns.T @ (weights * (above - below)) / (2 * _NUDGE)
        curvature = (columns.T * (weights * (2 * at - above - below))) @ columns / _NUDGE**2
        step = np.linalg.lstsq(curvature, gradient)[0]
        step /= max(1.0, np.abs(columns @ step).max())
        if not weights @ rows(columns @ (change + step)) > weights @ at + 1e-9:
            break
        change += step
    return change


def errors_beside_network(
    by_coefficients: Floats, columns: Floats, features: Floats, groups: Ints | None
) -> Floats:
    """Standard errors from the scores, less their projection on what the network could absorb.

    That is the baseline, and a shift along the leading components of the network's features.
    """
    centred = features - features.mean(axis=0)
    directions = scipy.linalg.eigh(centred.T @ centred)[1] if features.size else centred[:0].T
    leading = centred @ directions[:, ::-1][:, : max(1, len(features) // _ROWS_PER_COMPONENT)]
    by_level = by_coefficients[:, :1]
    scores = np.hstack([by_level * columns, by_coefficients, by_level * leading])
    if groups is not None:
        scores = np.column_stack([np.bincount(groups, column) for column in scores.T])
    own, nuisance = np.hsplit(scores, [columns.shape[1]])
    efficient = own - nuisance @ np.linalg.lstsq(nuisance, own)[0]
    return np.sqrt(np.linalg.pinv(efficient.T @ efficient).diagonal())
