"""What the copula adds to a row's marginal log-likelihoods, as a function of normal scores."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.special

from trams.core.arrays import Bools, Floats, Ints
from trams.core.copula.boxes import Box, Side, log_phi, points

NARROW = 1e-3  # an interval narrower than this counts as its middle
_CHUNK_VALUES = 100_000


def normal_scores(log_cdf: Floats, log_sf: Floats) -> Floats:
    size = scipy.special.ndtri_exp(np.minimum(log_cdf, log_sf))
    return np.where(log_cdf < log_sf, size, -size)


def root_of(fisher: Floats, size: int) -> Floats:
    """The correlations' Cholesky factor, from (rows, pairs) of Fisher's z in the order of `tril`.

    That of the pair k < j is of their partial correlation given the variables before k, so any
    values make a valid matrix.
    """
    angles = np.zeros((len(fisher), size, size))
    angles[:, *np.tril_indices(size, -1)] = fisher
    left = np.cumprod(1 / np.cosh(angles), axis=2) * np.cosh(angles)
    return (np.tanh(angles) + np.eye(size)) * left


def fisher_of(correlation: Floats) -> Floats:
    root = np.linalg.cholesky(correlation)
    left = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
    below = np.tril_indices(len(root), -1)
    return np.arctanh(root[below] / left[below])


def boxes(
    lower: Floats, upper: Floats, is_exact: Bools, root: Floats, is_rough: bool = False
) -> Iterator[tuple[Ints, Ints, Box]]:
    """Rows that have the same exact sides, the order that puts those first, and their box."""
    keys, correlation = is_exact @ 2 ** np.arange(is_exact.shape[1]), root @ root.mT
    for key in np.unique(keys):
        same = np.flatnonzero(keys == key)
        order, n_exact = np.argsort(~is_exact[same[0]], kind="stable"), int(is_exact[same[0]].sum())
        every = np.r_[order, len(order) : root.shape[1]]
        n_points = len(points(max(len(every) - 1 - n_exact, 0), is_rough)[2])
        for rows in np.array_split(same, min(1 + len(same) * n_points // _CHUNK_VALUES, len(same))):
            own = correlation[rows] if len(root) > 1 else correlation
            ordered = np.linalg.cholesky(own[:, every][:, :, every])
            sides = lower[rows][:, order], upper[rows][:, order]
            yield rows, order, Box(*sides, n_exact, ordered, is_rough)


def log_ratio(lower: Floats, upper: Floats, is_exact: Bools, root: Floats) -> Floats:
    """The joint log-likelihood of the scores, less what it would be if they were independent."""
    values = -_independent(lower, Side(lower, upper), is_exact)
    for rows, _, box in boxes(lower, upper, is_exact, root):
        values[rows] += box.log_probability
    return values


def _independent(lower: Floats, side: Side, is_exact: Bools) -> Floats:
    return np.where(is_exact, log_phi(lower), side.log_probability).sum(axis=1)


class Ratio(NamedTuple):
    """`log_ratio` and its derivatives. That by an exact score is in `by_lower`."""

    value: Floats
    by_lower: Floats
    by_upper: Floats
    by_fisher: Floats


def ratio(lower: Floats, upper: Floats, is_exact: Bools, fisher: Floats, is_rough: bool) -> Ratio:
    size, side = lower.shape[1], Side(lower, upper)
    low, high = side.derivatives()
    values = -_independent(lower, side, is_exact)
    by_lower, by_upper = np.where(is_exact, lower, -low), np.where(is_exact, 0.0, -high)
    root, by_correlation = root_of(fisher, size), np.empty((len(lower), size, size))
    for rows, order, box in boxes(lower, upper, is_exact, root, is_rough):
        low, high, by_root = box.derivatives()
        values[rows] += box.log_probability
        by_lower[rows[:, None], order] += low
        by_upper[rows[:, None], order] += high
        # Back through Cholesky's factorisation; this is twice the symmetric gradient.
        inner, inverse = np.tril(box.root.mT @ by_root), np.linalg.inv(box.root)
        inner = inner + np.tril(inner, -1).mT
        by_correlation[np.ix_(rows, order, order)] = inverse.mT @ inner @ inverse
    by_root, (j, k) = by_correlation @ root, np.tril_indices(size, -1)
    later = np.cumsum((by_root * root)[:, :, ::-1], axis=2)[:, j, size - 2 - k]
    left = np.sqrt(np.cumsum(root[:, :, ::-1] ** 2, axis=2)[:, j, size - 1 - k])
    by_fisher = by_root[:, j, k] * left / np.cosh(fisher) ** 2 - np.tanh(fisher) * later
    return Ratio(values, by_lower, by_upper, by_fisher)
