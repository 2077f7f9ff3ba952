"""Symmetric matrices that are a band plus a dense border, as the information matrix is.

The band belongs to θ, where strata do not touch each other and cut-points touch only their
neighbours. The border belongs to the shift and scale coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from trams.core.arrays import Bools, Floats, Ints


@lru_cache(maxsize=256)
def _band_entries(size: int, depth: int) -> tuple[Ints, Ints]:
    """(distance below the diagonal, column) of the entries of a square that lie in the band."""
    below, column = np.nonzero(np.add.outer(np.arange(depth), np.arange(size)) < size)
    return below, column


def band_of_blocks(blocks: Floats) -> Floats:
    """Of squares along the diagonal, in the shape (squares, size, size)."""
    count, size, _ = blocks.shape
    band, (below, column) = np.zeros((size, count, size)), _band_entries(size, size)
    band[below, :, column] = blocks[:, column + below, column].T
    return band.reshape(size, -1)


def blocks_of_band(band: Floats) -> Floats:
    """The inverse of `band_of_blocks`, with only their lower triangles filled."""
    size, (below, column) = len(band), _band_entries(len(band), len(band))
    blocks = np.zeros((band.shape[1] // size, size, size))
    blocks[:, column + below, column] = band.reshape(size, -1, size)[below, :, column].T
    return blocks


def masked_band(band: Floats, kept: Bools) -> Floats:
    """With zeros in the rows and columns that are not kept."""
    band, (below, column) = band.copy(), _band_entries(len(kept), len(band))
    band[below, column] *= kept[column] & kept[column + below]
    return band


@dataclass(frozen=True)
class Windows:
    """Where the sums over some windows of θ belong in the lines of a band.

    A window's line is a vector's entry, the window's square and the border. In the band's line,
    the square has given way to the entries from the diagonal on.
    """

    lines: slice
    places: Ints  # in lines that have a spare last column, for entries outside the band
    stride: int

    @classmethod
    def of(cls, theta: Ints, depth: int, border: int) -> "Windows":
        """`theta` is (windows, width)."""
        first, width, stride = int(theta.min()), theta.shape[1], depth + border + 2
        lag = theta[:, None] - theta[:, :, None]
        places = np.empty((*theta.shape, 1 + width + border), np.intp)
        places[:] = np.arange(depth - width, stride - 1)
        places[:, :, 0] = 0
        places[:, :, 1 : 1 + width] = np.where((lag >= 0) & (lag < depth), 1 + lag, stride - 1)
        places += (theta[:, :, None] - first) * stride
        return cls(slice(first, int(theta.max()) + 1), places.ravel(), stride)

    def added(self, sums: Floats) -> Floats:
        size = (self.lines.stop - self.lines.start) * self.stride
        total: Floats = np.bincount(self.places, sums.ravel(), size)  # type: ignore[assignment]
        return total.reshape(-1, self.stride)[:, :-1]


@dataclass(frozen=True)
class BorderedBand:
    band: Floats  # LAPACK's lower storage: band[d, j] is entry (j + d, j)
    border: Floats  # (band's size, border's size)
    corner: Floats

    @classmethod
    def zeros(cls, size: int, depth: int, border: int) -> "BorderedBand":
        return cls(np.zeros((depth, size)), np.zeros((size, border)), np.zeros((border, border)))

    @classmethod
    def of_dense(cls, matrix: Floats, size: int) -> "BorderedBand":
        """With a band that is as deep as it is long."""
        band = band_of_blocks(matrix[None, :size, :size])
        return cls(band, matrix[:size, size:].copy(), matrix[size:, size:].copy())

    @classmethod
    def sum_of(cls, parts: Sequence["BorderedBand"]) -> "BorderedBand":
        arrays = zip(*((own.band, own.border, own.corner) for own in parts), strict=True)
        return cls(*map(sum, arrays))  # type: ignore[arg-type]

    def __neg__(self) -> "BorderedBand":
        return BorderedBand(-self.band, -self.border, -self.corner)

    def plus_band(self, band: Floats) -> "BorderedBand":
        total = self.band.copy("F")
        total[: len(band)] += band
        return BorderedBand(total, self.border, self.corner)

    def plus_diagonal(self, values: Floats) -> "BorderedBand":
        band, size = self.band.copy(), len(self.border)
        band[0] += values[:size]
        return BorderedBand(band, self.border, self.corner + np.diag(values[size:]))

    def diagonal(self) -> Floats:
        return np.concatenate([self.band[0], self.corner.diagonal()])

    def __matmul__(self, vector: Floats) -> Floats:
        head, tail = vector[: len(self.border)], vector[len(self.border) :]
        top = blas.dsbmv(len(self.band) - 1, 1.0, self.band, head, lower=1) + self.border @ tail
        return np.concatenate([top, head @ self.border + self.corner @ tail])

    def to_dense(self) -> Floats:
        size = len(self.border)
        below, column = _band_entries(size, len(self.band))
        top = np.zeros((size, size))
        top[column + below, column] = top[column, column + below] = self.band[below, column]
        return np.block([[top, self.border], [self.border.T, self.corner]])

    def restricted(self, free: Bools) -> "BorderedBand":
        """The identity's rows and columns in place of those that are not free."""
        head, tail = free[: len(self.border)], free[len(self.border) :]
        band = masked_band(self.band, head)
        border, corner = self.border * np.outer(head, tail), self.corner * np.outer(tail, tail)
        return BorderedBand(band, border, corner).plus_diagonal(1.0 - free)

    def factor(self, free: Bools) -> "Cholesky | None":
        """The Cholesky factor over the free parameters; None unless it is positive definite."""
        factors: dict[bytes, Cholesky | None] = vars(self).setdefault("_factors", {})
        if (key := free.tobytes()) not in factors:
            factors[key] = self._factorised(free if 0 in key else None)
        return factors[key]

    def _factorised(self, free: Bools | None) -> "Cholesky | None":
        matrix = self if free is None else self.restricted(free)
        band, failed = lapack.dpbtrf(matrix.band, 1)
        if failed:
            return None
        if not len(self.corner):
            return Cholesky(band, self.border, self.corner, free)
        border = lapack.dtbtrs(band, matrix.border, "L")[0]
        corner, failed = lapack.dpotrf(matrix.corner - border.T.dot(border), 1)
        return None if failed else Cholesky(band, border, corner, free)


class Cholesky(NamedTuple):
    band: Floats
    border: Floats
    corner: Floats
    free: Bools | None  # None if all are

    def solve(self, right: Floats) -> Floats:
        """Solve for a vector or the columns of a matrix. Fixed parameters come back as zero."""
        size, right = len(self.border), right if self.free is None else (right.T * self.free).T
        head, tail = lapack.dtbtrs(self.band, right[:size], "L")[0], right[size:]
        if len(tail):
            tail = lapack.dpotrs(self.corner, tail - self.border.T.dot(head), 1)[0]
            head -= self.border.dot(tail)
        return np.concatenate([lapack.dtbtrs(self.band, head, "L", "T")[0], tail])

    def log_determinant(self) -> float:
        return 2 * float(np.log(np.concatenate([self.band[0], self.corner.diagonal()])).sum())
