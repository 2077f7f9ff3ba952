"""Symmetric matrices that are a band plus a dense border, as the information matrix is.

The band belongs to θ, where strata do not touch each other and cut-points touch only their
neighbours. The border belongs to the shift and scale coefficients.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import blas, lapack

from trams.core.arrays import Bools, Floats, Ints


@lru_cache(maxsize=256)
def _band_entries(size: int, depth: int) -> tuple[Ints, Ints]:
    """(distance below the diagonal, column) of the entries of a square that lie in the band."""
    below, column = np.nonzero(np.add.outer(np.arange(depth), np.arange(size)) < size)
    return below, column


@lru_cache(maxsize=64)
def _places_in_lines(width: int, depth: int, border: int) -> Ints:
    """Of a window's entries, in lines that have a spare last column for those outside the band."""
    line, size = np.arange(width)[:, None], 1 + depth + border
    lag = np.arange(width) - line
    rest = np.broadcast_to(np.arange(1 + depth, size), (width, border))
    columns = np.hstack([0 * line, np.where((lag >= 0) & (lag < depth), 1 + lag, size), rest])
    return (line * (size + 1) + columns).ravel()


def lines_of_windows(windows: Floats, firsts: Ints, depth: int) -> Floats:
    """Add up windows along the diagonal, which start at the sorted `firsts`.

    A window's line is a vector's entry, the window's square and the border. In the result, which
    starts at the first window, the square has given way to the band from the diagonal on.
    """
    _, width, size = windows.shape
    border = size - 1 - width
    stride, starts = depth + border + 2, firsts - firsts[0]
    places = (starts * stride)[:, None] + _places_in_lines(width, depth, border)
    total: Floats = np.bincount(places.ravel(), windows.ravel(), (starts[-1] + width) * stride)  # type: ignore[assignment]
    return total.reshape(-1, stride)[:, :-1]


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
        band, (below, column) = np.zeros((size, size)), _band_entries(size, size)
        band[below, column] = matrix[column + below, column]
        return cls(band, matrix[:size, size:].copy(), matrix[size:, size:].copy())

    @classmethod
    def sum_of(cls, parts: Sequence["BorderedBand"]) -> "BorderedBand":
        arrays = zip(*((own.band, own.border, own.corner) for own in parts), strict=True)
        return cls(*map(sum, arrays))  # type: ignore[arg-type]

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

    def is_finite(self) -> bool:
        """Judged by the diagonal, which any overflow in a sum of squares reaches."""
        return math.isfinite(self.diagonal().sum())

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

    def _restricted(self, free: Bools) -> "BorderedBand":
        """The identity's rows and columns in place of those that are not free."""
        head, tail = free[: len(self.border)], free[len(self.border) :]
        below, column = _band_entries(len(head), len(self.band))
        band = self.band.copy()
        band[below, column] *= head[column] & head[column + below]
        border, corner = self.border * np.outer(head, tail), self.corner * np.outer(tail, tail)
        return BorderedBand(band, border, corner).plus_diagonal(1.0 - free)

    def factor(self, free: Bools) -> "Cholesky | None":
        """The Cholesky factor over the free parameters; None unless it is positive definite."""
        key = free.tobytes()
        if key not in self._factors:
            self._factors[key] = self._factorised(free)
        return self._factors[key]

    @cached_property
    def _factors(self) -> dict[bytes, "Cholesky | None"]:
        return {}

    def _factorised(self, free: Bools) -> "Cholesky | None":
        matrix = self if np.count_nonzero(free) == len(free) else self._restricted(free)
        band, failed = lapack.dpbtrf(matrix.band, 1)
        if failed:
            return None
        if not len(self.corner):
            return Cholesky(band, self.border, self.corner, free)
        border = lapack.dtbtrs(band, matrix.border, "L")[0]
        corner, failed = lapack.dpotrf(matrix.corner - border.T.dot(border), 1)
        return None if failed else Cholesky(band, border, corner, free)


@dataclass(frozen=True)
class Cholesky:
    band: Floats
    border: Floats
    corner: Floats
    free: Bools

    def solve(self, right: Floats) -> Floats:
        """Solve for a vector or the columns of a matrix. Fixed parameters come back as zero."""
        size, columns = len(self.border), (right.T * self.free).T.reshape(len(right), -1)
        head, tail = lapack.dtbtrs(self.band, columns[:size], "L")[0], columns[size:]
        if len(tail):
            tail = lapack.dpotrs(self.corner, tail - self.border.T.dot(head), 1)[0]
            head -= self.border.dot(tail)
        head = lapack.dtbtrs(self.band, head, "L", "T")[0]
        return np.concatenate([head, tail]).reshape(right.shape)

    def log_determinant(self) -> float:
        return 2 * float(np.log(np.concatenate([self.band[0], self.corner.diagonal()])).sum())

    def log_integral(self, pull: Floats) -> float:
        """Of exp(pullᵀx - xᵀHx / 2) over the free parameters, up to a constant."""
        size, pull = len(self.border), pull * self.free
        head = blas.dtbsv(len(self.band) - 1, self.band, pull[:size], lower=1)
        tail = pull[size:] - head.dot(self.border)
        tail = blas.dtrsv(self.corner, tail, lower=1) if len(tail) else tail
        return float(head.dot(head) + tail.dot(tail) - self.log_determinant()) / 2
