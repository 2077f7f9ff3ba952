"""The best split of a variable into two groups, with a p-value that allows for the search."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Floats, Ints
from trams.core.errors import InputError
from trams.data import limits
from trams.data.columns import Labels, as_labels
from trams.inference.independence import Paired, Resampling, check_varies
from trams.inference.max_normal import MaxNormal

_INTEGRATED_CUTS = 400
_OVERSHOOT = (
    0.5826  # Siegmund's: what a random walk's maximum lacks of a continuous one's, in steps
)


@dataclass(frozen=True)
class MaxstatTest:
    """The best split sets x <= `cutpoint` against the rest; for an unordered x, it lists levels.

    `path` holds z for every cut that was tried. It is positive if scores are higher up to the cut.
    """

    statistic: float
    pvalue: float
    pvalue_interval: tuple[float, float] | None
    cutpoint: Any
    n_rows: int
    path: "pd.Series[float]" = field(repr=False)


def maxstat_test(
    scores: Any,
    x: Any,
    strata: Any = None,
    n_resamples: int | None = None,
    random_state: Any = None,
    *,
    min_share: float = 0.1,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> MaxstatTest:
    """Maximally selected statistics: the largest absolute z over the cuts of x.

    Each side of a cut keeps at least `min_share` of the rows. The other arguments are those of
    `independence_test`.
    """
    if not isinstance(min_share, int | float) or not 0 <= min_share < 0.5:
        raise InputError(f"min_share must be at least 0 and below 0.5, not {min_share!r}.")
    resampling = Resampling(n_resamples, random_state, n_jobs)
    paired = Paired.of(scores, x, strata, sample_weight)
    if paired.scores.shape[1] > 1:
        raise InputError("maxstat_test takes one column of scores. Choose one from the table.")
    labels = as_labels(paired.x)
    is_ordered = labels.ordered or not isinstance(paired.x, Labels) or len(labels.levels) < 3
    cuts = (_OrderedCuts if is_ordered else _Subsets)(paired, labels, min_share)
    errors = np.sqrt(cuts.variances)
    z = cuts.combine(cuts.statistic.observed[None])[0] / errors
    best = int(np.abs(z).argmax())
    found = resampling.pvalue(
        cuts.statistic,
        lambda sums: np.abs(cuts.combine(sums) / errors).max(axis=1),
        lambda: cuts.sf(abs(z[best])),
    )
    path = pd.Series(z, pd.Index(cuts.names, name="cutpoint", tupleize_cols=False), name="z")
    return MaxstatTest(float(abs(z[best])), *found, cuts.names[best], len(paired.strata), path)


def _allowed(counts: Ints, variances: Floats, paired: Paired, min_share: float) -> Ints:
    n = len(paired.strata)
    check_varies(variances, paired)
    sized = np.minimum(counts, n - counts) >= min_share * n - 1e-9
    found = np.flatnonzero(sized & (variances > 1e-10 * variances.max()))
    if not found.size:
        raise InputError(
            f"No cut of x leaves {min_share:.0%} of the rows on each side. Lower min_share."
        )
    return found


class _OrderedCuts:
    def __init__(self, paired: Paired, labels: Labels, min_share: float) -> None:
        self._paired, self._codes, n_levels = paired, labels.codes, len(labels.levels)
        strata, whole = paired.strata, paired.by_group(labels.codes, n_levels)
        # A stratum's part in the variance is a parabola in its count of rows up to the cut.
        order, sizes = np.lexsort((labels.codes, strata)), np.bincount(strata)
        own = strata[order]
        rank = np.arange(1, len(own) + 1) - (np.cumsum(sizes) - sizes)[own]
        gains = whole.score_variances()[own] * (sizes[own] - 2 * rank + 1) / sizes[own]
        variances = np.cumsum(np.bincount(labels.codes[order], gains), dtype=float)[:-1]
        variances[variances < 1e-12 * np.abs(gains).sum()] = 0
        self._cuts = _allowed(
            np.cumsum(np.bincount(labels.codes))[:-1], variances, paired, min_share
        )
        self.variances, self.names = variances[self._cuts], [labels.levels[i] for i in self._cuts]
        self.statistic = self._between(self._cuts)

    def _between(self, cuts: Ints) -> Any:
        return self._paired.by_group(np.searchsorted(cuts, self._codes), len(cuts))

    def combine(self, sums: Floats) -> Floats:
        return np.cumsum(sums, axis=1)

    def sf(self, size: float) -> float:
        """With many cuts, from some of them, allowing for how much lower their maximum is."""
        n_cuts = len(self._cuts)
        some = np.unique(np.linspace(0, n_cuts - 1, _INTEGRATED_CUTS).round().astype(np.intp))
        covariance = self._between(self._cuts[some]).covariance.cumsum(axis=0).cumsum(axis=1)
        if len(some) < n_cuts:
            errors = np.sqrt(covariance.diagonal())
            beside = covariance.diagonal(1) / (errors[1:] * errors[:-1])
            steps = np.sqrt(2 * np.maximum(1 - beside, 0))
            lacking = steps * (1 - np.diff(some) ** -0.5)
            size = max(size - _OVERSHOOT * np.average(lacking, weights=steps**2), 0.0)
        return MaxNormal(covariance).sf(size)


class _Subsets:
    def __init__(self, paired: Paired, labels: Labels, min_share: float) -> None:
        n_levels = len(labels.levels)
        remedy = "Order the levels, or use independence_test."
        limits.check_limit("unordered levels to split", n_levels, limits.SPLIT_LEVELS, remedy)
        self.statistic = paired.by_group(labels.codes, n_levels - 1)
        members = np.arange(1, 2 ** (n_levels - 1))[:, None] >> np.arange(n_levels - 1) & 1
        covariance = members @ self.statistic.covariance @ members.T
        counts = members @ np.bincount(labels.codes)[:-1]
        kept = _allowed(counts, covariance.diagonal(), paired, min_share)
        self._members, self._covariance = members[kept], covariance[np.ix_(kept, kept)]
        self.variances = self._covariance.diagonal()
        self.names = [tuple(labels.levels[i] for i in np.flatnonzero(own)) for own in self._members]

    def combine(self, sums: Floats) -> Floats:
        return sums @ self._members.T

    def sf(self, size: float) -> float:
        return MaxNormal(self._covariance).sf(size)
