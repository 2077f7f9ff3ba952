"""The steps of θ(x), which must not be negative for h to rise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trams.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class Steps:
    """The linear map from the parameters to the steps of θ in every stratum, at every point.

    θ has shape (strata, basis functions, interacting columns) and leads the parameter vector.
    `points` holds values of the interacting columns that cover their range. Arrays over the
    steps have shape (strata, basis functions - 1, points).
    """

    shape: tuple[int, int, int]
    points: Floats
    base: float  # step k is θ[k + 1] - base · θ[k], with a base of 0 or 1
    depth: int  # of the information matrix's band

    @cached_property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    @cached_property
    def are_plain(self) -> bool:
        """Whether they are θ's own differences, with no interacting columns to mix them."""
        return self.points.shape == (1, 1) and self.points.item() == 1

    def of(self, params: Floats) -> Floats:
        theta = params[: self.size].reshape(self.shape)
        steps = theta[:, 1:] - (theta[:, :-1] if self.base else 0.0)
        return steps if self.are_plain else steps @ self.points.T

    def pull_back(self, values: Floats, n_params: int) -> Floats:
        """The transpose of `of`: a gradient by the steps becomes one by the parameters."""
        gradient, by_column = np.zeros(n_params), values if self.are_plain else values @ self.points
        theta = gradient[: self.size].reshape(self.shape)
        theta[:, 1:] = by_column
        if self.base:
            theta[:, :-1] -= by_column
        return gradient

    def pull_back_band(self, diagonal: Floats) -> Floats:
        """A diagonal Hessian by the steps, as a band's first lines."""
        by_lag = np.zeros((self.shape[0], 2, self.shape[1], len(self.points)))
        by_lag[:, 0, 1:] = diagonal
        if self.base:
            by_lag[:, 0, :-1] += diagonal
            by_lag[:, 1, :-1] = -diagonal
        return self.band_of(by_lag)

    def band_of(self, by_lag: Floats) -> Floats:
        """From the entries (k + lag, k) of each curve, in the shape (strata, lags, k, points)."""
        (strata, size, columns), by_lag = self.shape, by_lag.swapaxes(0, 1)
        if self.are_plain:
            return by_lag.reshape(-1, self.size)[: self.depth]
        depth = len(by_lag) * columns
        band = np.zeros((depth, strata, size, columns))
        for j in range(columns):
            blocks = by_lag @ (self.points * self.points[:, j, None])
            stacked = blocks.transpose(0, 3, 1, 2).reshape(depth, strata, size)
            band[: depth - j, :, :, j] = stacked[j:]
        return band.reshape(-1, self.size)[: self.depth]

    def typical(self, diagonal: Floats) -> Floats:
        """For each step, the size of a Hessian's diagonal at the parameters that it involves."""
        theta = diagonal[: self.size].reshape(self.shape).sum(axis=2, keepdims=True)
        return (theta[:, 1:] + theta[:, :-1]) / (self.points**2).sum(axis=1)
