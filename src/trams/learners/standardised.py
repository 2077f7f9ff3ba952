"""Features as the standardised columns that a penalty acts on."""

from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.data import limits
from trams.data.features import Features
from trams.data.table import Table


@dataclass(frozen=True, eq=False)
class Standardised:
    """A factor of more than two levels keeps them all, so that no reference escapes the penalty.

    A missing value counts as the mean. The features in `gappy` had some in training, and have a
    further column that marks them.
    """

    features: Features
    gappy: Ints
    centres: Floats
    spreads: Floats

    @classmethod
    def learn(
        cls, features: Features, table: Table, weights: Floats
    ) -> tuple["Standardised", Floats]:
        """With the table's lines."""
        n_columns = len(features.names) + sum(features.n_levels)
        limits.check_limit("penalised columns", n_columns, limits.PENALISED_COLUMNS)
        numbers, codes = features.lines(table), features.codes(table).T
        gappy = np.flatnonzero(np.r_[np.isnan(numbers.sum(axis=1)), (codes < 0).any(axis=1)])
        lines, shares = _lines(features, numbers, codes, gappy), weights / weights.sum()
        centres = lines @ shares
        for index in np.flatnonzero(np.isnan(centres)):
            known = ~np.isnan(lines[index])
            centres[index] = np.average(lines[index, known], weights=shares[known])
            lines[index, ~known] = centres[index]
        lines -= centres[:, None]
        spreads = np.sqrt(np.einsum("ij,ij,j->i", lines, lines, shares))
        spreads[spreads <= 1e-13 * np.abs(centres)] = np.inf
        lines /= spreads[:, None]
        return cls(features, gappy, centres, spreads), lines

    @property
    def names(self) -> list[str]:
        names = [name for design in self.features.numeric for name in design.names]
        for design in self.features.factors:
            factor = design.factors[0]
            is_pair = len(factor.full) == 2
            names += [f"{factor.name}[T.{(factor.levels or ())[1]}]"] if is_pair else factor.full
        every = self.features.names
        return names + [f"{every[index]}[missing]" for index in self.gappy]

    def combine(self, table: Table, coefficients: Floats) -> Floats:
        features, used = self.features, np.flatnonzero(coefficients)
        lines = _lines(features, features.lines(table), features.codes(table).T, self.gappy)
        centred = lines[used] - self.centres[used, None]
        return (coefficients / self.spreads)[used] @ np.nan_to_num(centred, copy=False)


def _lines(features: Features, numbers: Floats, codes: Ints, gappy: Ints) -> Floats:
    levels = [
        np.where(own < 0, np.nan, own == np.arange(size == 2, size)[:, None])
        for own, size in zip(codes, features.n_levels, strict=True)
    ]
    marks = [
        np.isnan(numbers[i]) if i < len(numbers) else codes[i - len(numbers)] < 0 for i in gappy
    ]
    return np.vstack([numbers, *levels, *marks]) if levels or marks else numbers
