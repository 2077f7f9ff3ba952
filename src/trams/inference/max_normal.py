"""The largest in size of several correlated standard normal values.

The integrals use fixed quasi-random points, so a result is the same on every call.
"""

from functools import cached_property, lru_cache

import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats

from trams.core.arrays import Floats
from trams.inference.chi_squared import principal_axes

_SOBOL_AXES = 32  # further axes carry little, and get plain random numbers
_GROUPS = 1024  # of directions with about the same reach, which are averaged
_RARE = 0.01  # below this probability, too few plain draws fall in the tail


@lru_cache(maxsize=4)
def _normals(log2_count: int, n_axes: int) -> Floats:
    """(axes, draws)."""
    sobol = scipy.stats.qmc.Sobol(min(n_axes, _SOBOL_AXES), bits=52, rng=0)
    draws = np.random.default_rng(0).standard_normal((n_axes, 2**log2_count), np.float32)
    draws[: sobol.d] = scipy.special.ndtri(sobol.random_base2(log2_count)).T
    return draws


class MaxNormal:
    """max |Zᵢ| / sd(Zᵢ) for Z ~ N(0, covariance). Values with no variance do not count."""

    def __init__(self, covariance: Floats, log2_draws: int = 15) -> None:
        errors, axes, spreads = principal_axes(covariance)
        self._root = (axes * spreads)[errors > 0].astype(np.float32)
        self._count, self._rank = self._root.shape
        self._log2_draws = log2_draws

    @cached_property
    def _draws(self) -> tuple[Floats, Floats]:
        """The values Z, and the lengths of the independent draws behind them."""
        # Rounded up, so that curves of about the same rank share their draws.
        normals = _normals(self._log2_draws, -(-self._rank // 32) * 32)[: self._rank]
        return self._root @ normals, np.sqrt(np.einsum("ij,ij->j", normals, normals))

    @cached_property
    def _reach(self) -> Floats:
        values, lengths = self._draws
        reach = np.maximum(values.max(axis=0), -values.min(axis=0)) / lengths
        return np.sort(reach).reshape(_GROUPS, -1).mean(axis=1, dtype=float)

    def sf(self, size: float) -> float:
        single = 2 * float(scipy.special.ndtr(-size))
        if self._rank <= 1 or not single > 0:
            return single
        # Along each direction, the chance of passing `size` is exactly a chi-squared tail.
        p = float(scipy.special.chdtrc(self._rank, (size / self._reach) ** 2).mean())
        p = p if p > _RARE else self._count * single * self._mean_share(size)
        return min(max(p, single), self._count * single, 1.0)

    def _mean_share(self, size: float) -> float:
        """Make one value pass `size`, and share each draw among all that then do.

        This is the importance sampler of Owen, Maximov and Chertkov (2019). Its relative error
        stays small however rare the event is.
        """
        values = self._draws[0][:, :4096]
        draws = np.arange(values.shape[1])
        chosen = draws * self._count // len(draws)
        uniform = np.random.default_rng(0).permutation(draws + 0.5) / len(draws)
        beyond = -scipy.special.ndtri_exp(scipy.special.log_ndtr(-size) + np.log(uniform))
        correlations = (self._root @ self._root.T)[:, chosen]
        moved = values + correlations * (beyond - values[chosen, draws]).astype(np.float32)
        return float(np.mean(1 / np.maximum((np.abs(moved) > size).sum(axis=0), 1)))

    def critical_value(self, level: float) -> float:
        single, bonferroni = (
            -scipy.special.ndtri((1 - level) / (2 * k)) for k in (1, self._count or 1)
        )
        if self._rank <= 1:
            return float(single)
        return float(
            scipy.optimize.brentq(
                lambda size: self.sf(size) - (1 - level),
                single - 1e-6,
                bonferroni + 1e-6,
                xtol=1e-7,
            )
        )
