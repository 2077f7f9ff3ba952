"""The choice of the roughness penalty's strength."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from trams.core.arrays import Bools, Floats
from trams.core.banded import BorderedBand, band_of_blocks, blocks_of_band, masked_band
from trams.core.newton import Solution
from trams.core.penalty import Roughness

PILOT_STRENGTH = 4.0
_OCTAVES = np.arange(7.0, -5.0, -1.0)  # above the pilot's, from the strongest down
_RATIOS = 2**_OCTAVES
_LOG_PRIOR = -0.2 * np.log(_RATIOS) ** 2  # it steadies small samples
_NEGLIGIBLE = 8.0  # a fall in the log posterior
_STACKED_VALUES = 100_000


def best_log2_strength(pilot: Roughness, solution: Solution, free: Bools) -> float:
    """The posterior mean of the log strength, by Laplace's approximation.

    The data enter through their quadratic expansion at the pilot fit, so no row is read. A mean,
    unlike a maximum, is finite and steady where the data say little.
    """
    whole, (value, gradient, band) = solution.last, pilot.at(solution.evaluated)
    assert whole.steady is not None
    curvature, pull, size = whole.steady(), whole.gradient, band.shape[1]
    if np.count_nonzero(free) < len(free):
        curvature, band = curvature.restricted(free), masked_band(band, free[:size])
        pull, gradient = pull * free, gradient * free
    if (profiled := _profiled(curvature, pull)) is None:
        return math.log2(pilot.strength)
    of_data, pull = profiled
    of_data[: len(band)] -= band
    integrals = _log_integrals(_made_concave(of_data), pull, band, gradient[:size])
    log_priors = _LOG_PRIOR + pilot.rank * math.log(2) / 2 * _OCTAVES - _RATIOS * value
    logs, best = [], -np.inf
    for log_prior, log_integral in zip(log_priors.tolist(), integrals, strict=False):
        logs.append(log_prior + log_integral)
        if logs[-1] < (best := max(best, logs[-1])) - _NEGLIGIBLE:
            break
    posterior = np.exp(np.array(logs) - best)
    mean = _OCTAVES[: len(logs)].dot(posterior) / posterior.sum() if logs else 0.0
    return float(math.log2(pilot.strength) + mean)


def _profiled(curvature: BorderedBand, pull: Floats) -> tuple[Floats, Floats] | None:
    """θ's band and pull with the coefficients at their best.

    That ties the strata together a little, which is left out.
    """
    (depth, size), corner = curvature.band.shape, curvature.corner
    if not len(corner):
        return curvature.band.copy(), pull
    _, drifts, failed = lapack.dposv(corner, curvature.border.T, 1)
    if failed:
        return None
    left, right = (own.reshape(-1, depth, len(corner)) for own in (curvature.border, drifts.T))
    return curvature.band - band_of_blocks(left @ right.mT), pull[:size] - pull[size:].dot(drifts)


def _made_concave(band: Floats) -> Floats:
    """Truncation bends the likelihood upwards, where a weak penalty's integral would run off."""
    if not lapack.dpbtrf(band, 1)[1]:
        return band
    values, vectors = np.linalg.eigh(blocks_of_band(band))
    return band_of_blocks((vectors * np.abs(values)[:, None]) @ vectors.mT)


def _log_integrals(
    band: Floats, pull: Floats, penalty: Floats, gradient: Floats
) -> Iterator[float]:
    """Of the objective's exponential under each strength, for as long as it has a maximum.

    Short bands are put end to end, so that one factorisation serves them all.
    """
    (depth, size), at_once = band.shape, max(1, _STACKED_VALUES // band.size)
    for first in range(0, len(_RATIOS), at_once):
        ratios = _RATIOS[first : first + at_once, None]
        stack = band.T[None].repeat(len(ratios), axis=0)
        stack[:, :, : len(penalty)] += ratios[:, None] * penalty.T
        root, failed = lapack.dpbtrf(stack.reshape(-1, depth).T, 1, overwrite_ab=True)
        count = (failed - 1) // size if failed else len(ratios)
        if count:
            root, pulls = root[:, : count * size], pull - (ratios[:count] - 1) * gradient
            terms = lapack.dtbtrs(root, pulls.ravel(), "L")[0] ** 2 / 2 - np.log(root[0])
            yield from terms.reshape(count, size).sum(axis=1).tolist()
        if failed:
            return
