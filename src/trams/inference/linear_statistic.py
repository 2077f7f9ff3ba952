"""Sums of scores times a function of x, and their moments under permutation within strata.

The moments are those of Strasser and Weber (1999).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array, diags_array

from trams.core.arrays import Floats, Ints


def centred(values: Floats, strata: Ints) -> Floats:
    """Within strata. What is constant there becomes exactly 0, not rounding error."""
    values = values - values[np.unique(strata, return_index=True)[1]][strata]
    return values - (np.bincount(strata, values) / np.bincount(strata))[strata]


@dataclass(frozen=True, eq=False)
class LinearStatistic:
    """Row i adds factors[i] · scores[i] to the sum columns[i].

    The scores, (rows, q), are centred within strata, so every sum has mean 0. Sums are listed by
    score and then by column.
    """

    scores: Floats
    strata: Ints
    columns: Ints
    factors: Floats
    n_columns: int

    NO_COLUMN: ClassVar[int] = 2**31

    def _totals(self, by: Ints, values: Floats) -> csr_array:
        """(values of `by`, columns)."""
        used = self.columns < self.NO_COLUMN
        entries = values[used], (by[used], self.columns[used])
        return csr_array(entries, shape=(by.max() + 1, self.n_columns))

    @cached_property
    def observed(self) -> Floats:
        return (self._totals(np.arange(len(self.scores)), self.factors).T @ self.scores).T.ravel()

    def score_variances(self, one: int = 0, other: int = 0) -> Floats:
        """The covariance of two scores in each stratum."""
        products = np.bincount(self.strata, self.scores[:, one] * self.scores[:, other])
        return products / np.maximum(np.bincount(self.strata) - 1, 1)

    @cached_property
    def covariance(self) -> Floats:
        sums, squares = (self._totals(self.strata, self.factors**power) for power in (1, 2))
        sizes, scores = np.bincount(self.strata), range(self.scores.shape[1])

        def block(variances: Floats) -> Floats:
            return np.diag(squares.T @ variances) - sums.T @ diags_array(variances / sizes) @ sums

        return np.block([[block(self.score_variances(a, b)) for b in scores] for a in scores])
