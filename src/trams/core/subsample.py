"""A small part of a large sample, whose fit gives the whole a start."""

from dataclasses import replace

import numpy as np

from trams.core.arrays import Bools
from trams.core.predictor import Predictor, Sample
from trams.core.response import Kind

_LEAST_ROWS = 30_000
_SHARE = 12
_ROWS_PER_PARAMETER = 50
_TAIL = 0.005
_RUN = 8  # neighbouring rows share a line of the cache, so they come almost for free
_LEAST_CARRIERS = 30  # the effective number of rows in which a column varies


def subsample(predictor: Predictor, sample: Sample) -> Sample | None:
    """Weighted to stand for all rows. It has both tails whole, since they alone shape h there."""
    size, observed = len(sample) // _SHARE, sample.response.observed
    if len(sample) < _LEAST_ROWS or size < _ROWS_PER_PARAMETER * predictor.n_params:
        return None
    place = observed.lower
    if Kind.LEFT in observed.by_kind:
        place = np.where(np.isfinite(place), place, observed.upper)
    runs = np.random.default_rng(0).permutation(len(sample) // _RUN)[: size // _RUN]
    drawn = (_RUN * runs[:, None] + np.arange(_RUN)).ravel()
    low, high = np.quantile(place[drawn[:20_000]], [_TAIL, 1 - _TAIL], method="nearest")
    is_kept = (place < low) | (place > high)
    is_kept[drawn] = True
    rows = np.flatnonzero(is_kept)
    part, kept = sample.take(rows), place[rows]
    counts = np.where((kept < low) | (kept > high), 1.0, len(sample) / len(drawn))
    return replace(part, weights=counts * (1.0 if part.weights is None else part.weights))


def is_represented(predictor: Predictor, part: Sample) -> Bools:
    """For each parameter; not for a coefficient whose column varies in only a few of the rows."""
    found = np.ones(predictor.n_params, bool)
    columns = zip([*part.covariates.shift, *part.covariates.scale], predictor.spreads, strict=True)
    for index, (column, spread) in enumerate(columns, predictor.n_theta):
        gaps = (column - column[0]) / spread  # exactly 0 in a constant column
        squares = (gaps - gaps.mean()) ** 2
        found[index] = squares.sum() ** 2 > _LEAST_CARRIERS * squares.dot(squares)
    return found
