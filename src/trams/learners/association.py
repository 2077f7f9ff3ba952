"""Permutation tests of a node's scores against each feature."""

import numpy as np
import scipy.special

from trams.core.arrays import Floats, Ints
from trams.inference.chi_squared import whitener


def orthonormal(columns: Floats, counts: Floats) -> Floats:
    """A basis of the centred columns, in which row i stands counts[i] times."""
    lines = np.ascontiguousarray(columns.T)  # NumPy is slow along a short last axis
    centred = lines - (lines @ counts / counts.sum())[:, None]
    centred *= (np.abs(centred).max(axis=1) > 1e-9 * np.abs(lines).max(axis=1))[:, None]
    return (whitener(centred * counts @ centred.T).T @ centred).T


def tamed(scores: Floats, counts: Floats) -> Floats:
    """Orthonormal scores, with wild rows drawn in so that none can carry a test by itself."""
    sizes, q = (scores**2).sum(axis=1) * counts.sum(), scores.shape[1]
    most = q + 8 * np.sqrt(2 * q)
    return orthonormal(scores * np.sqrt(most / np.maximum(sizes, most))[:, None], counts)


def association(
    scores: Floats, counts: Floats, codes: Ints, is_unordered: bool
) -> tuple[float, float]:
    """A p-value, and a normal deviate that ranks features where p-values underflow.

    The statistic is the quadratic one of `independence_test`, for `orthonormal` scores. It is
    referred to an F distribution with its exact mean and variance under permutation (Mardia
    1971), since rare levels and wild scores make the chi-squared one far too narrow.
    """
    totals = np.bincount(codes, counts).astype(float)
    n, seen = totals.sum(), np.flatnonzero(totals)
    sums = np.column_stack([np.bincount(codes, counts * own)[seen] for own in scores.T])
    if is_unordered:
        statistic, rank = float(np.sum(sums**2 / totals[seen, None])), len(seen) - 1
        leverages = 1 / totals[seen] - 1 / n
    else:  # ranks, so that one wild value has no say; their square finds a turn
        is_known = seen > 0
        known = totals[seen] * is_known
        ranks = ((np.cumsum(known) - known / 2) / max(known.sum(), 1e-300) - 0.5) * is_known
        basis = orthonormal(np.column_stack([ranks, ranks**2, is_known]), totals[seen])
        statistic, rank = float(np.sum((basis.T @ sums) ** 2)), basis.shape[1]
        leverages = (basis**2).sum(axis=1)
    q = scores.shape[1]
    if not rank or n < 4 or max(rank, q) >= n - 1:
        return 1.0, -np.inf

    def excess(size: int, squared_leverages: float) -> float:
        return n * (n + 1) * squared_leverages - (n - 1) * size * (size + 2)

    mean = rank * q / (n - 1)
    variance = 2 * rank * (n - 1 - rank) * q * (n - 1 - q) / ((n - 1) ** 2 * (n + 1) * (n - 2))
    both = excess(rank, totals[seen] @ leverages**2) * excess(
        q, counts @ (scores**2).sum(axis=1) ** 2
    )
    extra = max(both, 0) / ((n + 1) * n * (n - 1) * (n - 2) * (n - 3))
    df, ratio = 2 * mean**2 / variance, statistic / mean
    spare = 4 + (df + 2) / max(extra / variance, 1e-9)
    rough = df * variance / (variance + extra)
    deviate = (ratio ** (1 / 3) - 1 + 2 / (9 * rough)) * np.sqrt(4.5 * rough)
    return float(scipy.special.fdtrc(df, spare, ratio * spare / (spare - 2))), float(deviate)
