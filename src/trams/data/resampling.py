"""Which rows a fit sees, and which it is checked on, as two sets of weights.

Groups are drawn whole. Without groups, a whole-number weight stands for that many rows, each of
which is drawn on its own.
"""

import math

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.errors import InputError
from trams.data.encoder import are_whole

_MISSED = math.exp(-1)  # the chance that a bootstrap sample lacks a given row


def _counts_rows(is_grouped: bool, weights: Floats) -> bool:
    return not is_grouped and weights.max() > 1 and are_whole(weights)


def hold_out(
    units: Ints, weights: Floats, share: float, seed: int, is_grouped: bool
) -> tuple[Floats, Floats]:
    rng, size = np.random.default_rng(seed), int(units.max()) + 1
    if _counts_rows(is_grouped, weights):
        held = rng.binomial(weights.astype(np.int64), share).astype(float)
    else:
        held = weights * (rng.permutation(size)[units] < math.ceil(share * size))
    return weights - held, held


def bootstrap(
    units: Ints, weights: Floats, n_samples: int, rng: np.random.Generator, is_grouped: bool
) -> tuple[Floats, Floats]:
    """Each (samples, rows). It is balanced: over all samples, each unit is drawn equally often."""
    if _counts_rows(is_grouped, weights):
        missed = rng.binomial(weights.astype(np.int64), _MISSED, (n_samples, len(weights)))
        again = rng.poisson((weights - missed) * _MISSED / (1 - _MISSED))
        return weights - missed + again, missed.astype(float)
    size = int(units.max()) + 1
    draws = rng.permutation(n_samples * size).reshape(n_samples, size) % size
    if n_samples < 3:  # so few cannot be balanced and still leave rows out
        draws = rng.integers(size, size=draws.shape)
    counts = np.stack([np.bincount(own, minlength=size)[units] for own in draws])
    return weights * counts, weights * (counts == 0)


def thinned(weights: Floats, most: int, rng: np.random.Generator) -> Floats:
    """(samples, rows), with at most `most` rows of each sample left at their weight."""
    weights = weights.copy()
    for own in weights:
        own[rng.permutation(np.flatnonzero(own))[most:]] = 0
    return weights


def at_most(n_rows: int, most: int) -> Ints:
    """All the rows, or a fixed random sample of them."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False))


def fold_weights(units: Ints, weights: Floats, n_folds: int, seed: int, is_grouped: bool) -> Floats:
    """(folds, rows): what each fold holds out."""
    rng, size = np.random.default_rng(seed), int(units.max()) + 1
    if _counts_rows(is_grouped, weights):
        return rng.multinomial(weights.astype(np.int64), np.full(n_folds, 1 / n_folds)).T.astype(
            float
        )
    if size < n_folds:
        raise InputError(f"There are {size} rows or groups, too few for {n_folds} folds.")
    return weights * (rng.permutation(size)[units] % n_folds == np.arange(n_folds)[:, None])
