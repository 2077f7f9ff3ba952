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
        centres, spreads = np.empty((2, len(lines)))
        scaled = np.empty(lines.shape, np.float32)
        for index, line in enumerate(lines):  # one at a time, which stays in the cache
            centres[index] = line @ shares
            if np.isnan(centres[index]):
                known = ~np.isnan(line)
                centres[index] = line[~known] = np.average(line[known], weights=shares[known])
            line -= centres[index]
            spread = np.sqrt((line * line) @ shares)
            spreads[index] = spread if spread > 1e-13 * abs(centres[index]) else np.inf
            np.multiply(line, 1 / spreads[index], out=scaled[index], casting="same_kind")
        return cls(features, gappy, centres, spreads), scaled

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
