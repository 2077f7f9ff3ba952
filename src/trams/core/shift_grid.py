"""Integrals for very many rows that differ only by a shift of h, from those of a grid of shifts.

An integral over y is as smooth in the shift as the link is, so six neighbours interpolate it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from trams.core.arrays import Floats, Ints

if TYPE_CHECKING:
    from trams.core.transformed import TransformedDistribution

_SPACING = 0.02
_NEIGHBOURS = np.arange(6)
_TO_POLYNOMIAL = np.linalg.inv(np.vander(_NEIGHBOURS - 2.0, increasing=True)).T
_ROWS_PER_POINT = 8  # with fewer, the grid saves little
_LEAST_ROWS = _MOST_POINTS = 2_000


@dataclass(frozen=True)
class ShiftGrid:
    points: "TransformedDistribution"  # a row for each shift on the grid
    rows: Ints  # those that it stands for
    places: Floats  # theirs, counted in points

    def stands_for(self, part: slice) -> "TransformedDistribution":
        shift = self.points.shift[0] + _SPACING * self.places[part]
        return replace(self.points._take(np.zeros(len(shift), np.intp)), shift=shift)

    def interpolated(self, table: Floats, columns: Ints | int, part: slice = slice(None)) -> Floats:
        """For a part of the rows, each one's value in its column of a (points, columns) table."""
        first = self.places[part].astype(np.intp) - 2
        powers = np.vander(self.places[part] - first - 2, len(_NEIGHBOURS), increasing=True).T
        values = table.take((first + _NEIGHBOURS[:, None]) * table.shape[1] + columns)
        return np.einsum("kn,kn->n", np.dot(_TO_POLYNOMIAL, powers), values)


def shift_grids(distribution: "TransformedDistribution") -> Iterator[ShiftGrid]:
    """One for each curve that has enough rows."""
    if len(distribution) < _LEAST_ROWS or np.ptp(distribution.scale) != 0:
        return
    for curve in np.flatnonzero(np.bincount(distribution.curve) >= _LEAST_ROWS):
        rows = np.flatnonzero((distribution.curve == curve) & np.isfinite(distribution.shift))
        if not rows.size:
            continue
        # A few wild rows must not stretch the grid.
        shifts = distribution.shift[rows]
        reach = min(len(rows) / _ROWS_PER_POINT, _MOST_POINTS) * _SPACING / 2
        usual = np.quantile(shifts[:: 1 + len(rows) // 1000], 0.5, method="nearest")
        is_near = np.abs(shifts - usual) < reach
        rows, shifts = rows[is_near], shifts[is_near]
        start = (np.floor(shifts.min() / _SPACING) - 3) * _SPACING
        places = (shifts - start) / _SPACING
        grid = start + _SPACING * np.arange(int(places.max()) + 4)
        if len(rows) > 2 * len(grid):  # which also keeps a grid from getting one of its own
            points = replace(distribution._take(rows[:1].repeat(len(grid))), shift=grid)
            yield ShiftGrid(points, rows, places)
