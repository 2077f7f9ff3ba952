"""The design's centres and spreads, and the refusal of constant or collinear columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from trams.core.arrays import Bools, Floats, Ints
from trams.core.errors import InputError, quoted
from trams.core.threads import ordered_map

_CHUNK_VALUES, _LEAST_CHUNK = 400_000, 8192
_DEPENDENT = 1e-11  # the share of a column's variance that the earlier ones leave unexplained


class Sums(NamedTuple):
    """Of weighted columns less an origin near their centre, which loses nothing to a far one."""

    weights: Floats  # by stratum
    values: Floats  # (strata, columns)
    products: Floats

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(
        cls,
        columns: Sequence[Floats],
        weights: Floats | None,
        stratum: Ints | None,
        origin: Floats,
        n_strata: int,
        n: int,
    ) -> "Sums":
        size = len(columns)
        length = max(_CHUNK_VALUES // max(size, 1), _LEAST_CHUNK)
        sums, squares = np.zeros((n_strata, size)), np.zeros((size, size))

        @np.errstate(over="ignore", invalid="ignore")
        def of_chunk(index: int) -> tuple[Floats, Floats]:
            rows = slice(index * length, min((index + 1) * length, n))
            chunk = np.empty((size, rows.stop - rows.start))
            for line, column, value in zip(chunk, columns, origin, strict=True):
                np.subtract(column[rows], value, out=line)
            weighted = chunk if weights is None else chunk * weights[rows]
            if stratum is None:
                return weighted.sum(axis=1), np.dot(weighted, chunk.T)
            return _members(stratum[rows], n_strata) @ weighted.T, np.dot(weighted, chunk.T)

        n_chunks = -(-n // length) * bool(size)
        for own_sums, own_squares in ordered_map(of_chunk, n_chunks, threaded=n_chunks > 2):
            sums += own_sums
            squares += own_squares
        if stratum is None:
            return cls(np.array([n if weights is None else weights.sum()], float), sums, squares)
        return cls(np.bincount(stratum, weights, n_strata) * 1.0, sums, squares)

    @np.errstate(over="ignore", invalid="ignore")
    def around(self, origin: Floats) -> "Moments":
        total = self.weights.sum()
        shift = self.values.sum(axis=0) / total
        covariance = within = self.products / total - np.outer(shift, shift)
        if len(self.weights) > 1:
            within = (self.products - self.values.T @ (self.values / self.weights[:, None])) / total
        return Moments(origin + shift, covariance, within)


@dataclass(frozen=True)
class Moments:
    """Weighted means and covariance; `within` is the covariance inside the strata."""

    mean: Floats
    covariance: Floats
    within: Floats

    @classmethod
    def of(
        cls, columns: Sequence[Floats], weights: Floats | None, stratum: Ints | None = None
    ) -> "Moments":
        if not len(columns):
            return cls(np.empty(0), np.empty((0, 0)), np.empty((0, 0)))
        n, n_strata = len(columns[0]), 1 if stratum is None else int(stratum.max()) + 1
        origin = np.sort([column[:: max(1, n // 8)][:8] for column in columns])[:, min(n, 8) // 2]
        return Sums.of(columns, weights, stratum, origin, n_strata, n).around(origin)

    def take(self, columns: Ints) -> "Moments":
        return Moments(
            self.mean[columns],
            self.covariance[columns[:, None], columns],
            self.within[columns[:, None], columns],
        )

    @cached_property
    def spread(self) -> Floats:
        """Standard deviations, with 1 for a constant column."""
        return np.where(self.is_constant, 1.0, np.sqrt(np.abs(self.covariance.diagonal())))

    @cached_property
    def is_constant(self) -> Bools:
        return np.sqrt(np.abs(self.covariance.diagonal())) <= 1e-15 * np.abs(self.mean)


def _members(stratum: Ints, n_strata: int) -> scipy.sparse.csc_array:
    n = len(stratum)
    return scipy.sparse.csc_array((np.ones(n), stratum, np.arange(n + 1)), shape=(n_strata, n))


def check_independent(
    moments: Moments, names: Sequence[str], checked: Bools, centred: bool
) -> Floats:
    """Refuse a checked column that the earlier ones explain; return their scaled covariance.

    `centred` says that the model has an intercept, or one for each stratum.
    """
    names = list(compress(names, checked))
    huge = ~np.isfinite(moments.covariance.diagonal()[checked])
    if huge.any():
        raise InputError(f"{names[huge.argmax()]!r} is too large to compute with. Rescale it.")
    mean, spread = moments.mean[checked], moments.spread[checked]
    constant = moments.is_constant[checked] & (centred | (mean == 0))
    if constant.any():
        found = list(compress(names, constant))
        raise InputError(
            f"{quoted(found)} is constant in the rows used, so its effect cannot be estimated. "
            "Remove it; in an interaction, this means a combination of levels with no rows."
        )
    gram = moments.within[checked][:, checked] + (0.0 if centred else np.outer(mean, mean))
    gram = gram / (spread[:, None] * spread)
    factor, failed = scipy.linalg.lapack.dpotrf(gram, lower=1) if names else (gram, 0)
    small = np.flatnonzero(factor.diagonal()[: failed - 1 if failed else None] ** 2 < _DEPENDENT)
    if small.size or failed:
        culprit = small[0] if small.size else failed - 1
        others = "the strata"
        if gram[culprit, culprit] > _DEPENDENT:
            share = np.linalg.solve(gram[:culprit, :culprit], gram[:culprit, culprit])
            others = quoted(compress(names, np.abs(share) > 1e-6))
        hint = " For a curve, use poly or bs rather than raw powers." * ("**" in names[culprit])
        raise InputError(
            f"{names[culprit]!r} is collinear with {others}, so their effects cannot be told "
            f"apart. Remove one of them.{hint}"
        )
    return gram
