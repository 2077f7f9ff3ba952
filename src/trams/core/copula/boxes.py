"""The normal probability of a box in which some sides are single points, and its derivatives.

The variables are taken one after another, each given the earlier ones (Genz, 1992). The points of
the integral are fixed, so the result is smooth and the derivatives are its own.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from trams.core.arrays import Floats, log1mexp
from trams.core.links import LINKS

_NODES = {False: (32, 16, 8, 5), True: (12, 7, 4, 3)}  # along each side, by the number of sides
_LOG2_POINTS = {False: 10, True: 7}
log_phi = LINKS["probit"].log_pdf


@cache
def points(n_sides: int, is_rough: bool) -> tuple[Floats, Floats, Floats]:
    """In the unit cube: the logs of their coordinates, of 1 less those, and of their weights."""
    if not n_sides:
        return np.zeros((0, 1)), np.zeros((0, 1)), np.zeros(1)
    if n_sides > len(_NODES[is_rough]):
        from scipy.stats.qmc import Sobol

        cube = Sobol(n_sides, rng=0).random_base2(_LOG2_POINTS[is_rough]).T
        return np.log(cube), np.log1p(-cube), np.full(cube.shape[1], -np.log(cube.shape[1]))
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES[is_rough][n_sides - 1])
    which = np.indices([len(nodes)] * n_sides).reshape(n_sides, -1)
    log_weights = np.log(weights / weights.sum())[which].sum(axis=0)
    return log_ndtr(nodes[which]), log_ndtr(-nodes[which]), log_weights


class Side:
    """A standard normal variable between two bounds, measured from the nearer tail."""

    def __init__(self, lower: Floats, upper: Floats) -> None:
        self.lower, self.upper, self._is_flipped = lower, upper, lower > -upper
        self._low = log_ndtr(np.where(self._is_flipped, -upper, lower))
        self._high = log_ndtr(np.where(self._is_flipped, -lower, upper))
        self.log_probability: Floats = self._high + log1mexp(self._low - self._high)

    def quantile(self, log_p: Floats, log_q: Floats) -> Floats:
        flip = self._is_flipped
        below, above = np.where(flip, log_q, log_p), np.where(flip, log_p, log_q)
        found = ndtri_exp(np.logaddexp(above + self._low, below + self._high))
        return np.where(flip, -found, found)

    def derivatives(self) -> tuple[Floats, Floats]:
        """Of `log_probability`, by the two bounds."""
        low, high = (
            np.exp(log_phi(end) - self.log_probability) for end in (self.lower, self.upper)
        )
        return -low, high


@dataclass
class Box:
    """`lower` and `upper` are (rows, sides), with the `n_exact` single points first.

    `root` is the correlations' lower Cholesky factor, for each row or for all. With one line more
    than there are sides, `following` gives that further variable's distribution.
    """

    lower: Floats
    upper: Floats
    n_exact: int
    root: Floats
    is_rough: bool = False

    def __post_init__(self) -> None:
        n_drawn = max(self.root.shape[1] - 1 - self.n_exact, 0)
        self._log_p, self._log_q, log_weights = points(n_drawn, self.is_rough)
        self._values: list[Floats] = []
        self._sides: dict[int, Side] = {}
        logs = np.tile(log_weights, (len(self.lower), 1))
        for j in range(self.lower.shape[1]):
            mean, spread = self.following()
            lower = (self.lower[:, j, None] - mean) / spread
            if j < self.n_exact:
                logs += log_phi(lower) - np.log(spread)
                self._values.append(lower)
                continue
            side = self._sides[j] = Side(lower, (self.upper[:, j, None] - mean) / spread)
            logs += side.log_probability
            if (k := j - self.n_exact) < n_drawn:
                self._values.append(side.quantile(self._log_p[k], self._log_q[k]))
        self.log_probability: Floats = logsumexp(logs, axis=1) if n_drawn else logs[:, 0]
        self.log_shares: Floats = logs - self.log_probability[:, None]

    def following(self) -> tuple[Floats, Floats]:
        """The next variable's mean at each point, and its standard deviation."""
        j, mean = len(self._values), np.zeros((len(self.lower), 1))
        for k, values in enumerate(self._values):
            mean = mean + self.root[:, j, k, None] * values
        return mean, self.root[:, j, j, None]

    def derivatives(self) -> tuple[Floats, Floats, Floats]:
        """Of `log_probability`: by the bounds, a single point's as `lower`, and by `root`."""
        n_rows, n_sides = self.lower.shape
        by_lower, by_upper = np.zeros((2, n_rows, n_sides))
        by_root, shares = np.zeros((n_rows, n_sides, n_sides)), np.exp(self.log_shares)
        by_value: list[Floats] = [np.zeros_like(shares) for _ in range(n_sides)]
        low: Floats
        high: Floats
        for j in reversed(range(n_sides)):
            if j < self.n_exact:
                low, high = by_value[j] - shares * self._values[j], np.zeros((n_rows, 1))
                stretch = low * self._values[j] + shares
            else:
                side = self._sides[j]
                low, high = (shares * own for own in side.derivatives())
                if j < len(self._values):
                    k, at_value = j - self.n_exact, log_phi(self._values[j])
                    low += by_value[j] * np.exp(self._log_q[k] + log_phi(side.lower) - at_value)
                    high += by_value[j] * np.exp(self._log_p[k] + log_phi(side.upper) - at_value)
                stretch = np.where(low, low * side.lower, 0) + np.where(high, high * side.upper, 0)
            spread = self.root[:, j, j]
            by_lower[:, j], by_upper[:, j] = low.sum(axis=1) / spread, high.sum(axis=1) / spread
            by_root[:, j, j], by_mean = (
                -stretch.sum(axis=1) / spread,
                -(low + high) / spread[:, None],
            )
            for k in range(j):
                by_root[:, j, k] = (by_mean * self._values[k]).sum(axis=1)
                by_value[k] += by_mean * self.root[:, j, k, None]
        return by_lower, by_upper, by_root
