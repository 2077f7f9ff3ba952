"""Tests whose statistic is a quadratic form."""

from dataclasses import dataclass, field

import numpy as np
import scipy.special

from trams.core.arrays import Floats


@dataclass(frozen=True, repr=False)
class ChiSquaredTest:
    """Under the hypothesis, `statistic` is `scale` times a chi-squared value.

    `at_edge` says that it puts a variance at 0, so half of the time there is one degree less.
    """

    name: str
    statistic: float
    df: float
    scale: float = 1.0
    at_edge: bool = False
    pvalue: float = field(init=False)

    def __post_init__(self) -> None:
        size = self.statistic / self.scale
        p = float(scipy.special.chdtrc(self.df, size))
        if self.at_edge and size > 1e-8:
            p = (p + (float(scipy.special.chdtrc(self.df - 1, size)) if self.df > 1 else 0.0)) / 2
        object.__setattr__(self, "pvalue", p)

    def __repr__(self) -> str:
        scaled = "" if self.scale == 1 else f", scale={self.scale:.4g}"
        scaled += ", at the edge" * self.at_edge
        values = f"statistic={self.statistic:.6g}, df={self.df:.4g}{scaled}"
        return f"<{self.name} test: {values}, pvalue={self.pvalue:.4g}>"

    @classmethod
    def matching(
        cls, name: str, statistic: float, mean: float, half_variance: float
    ) -> "ChiSquaredTest":
        """For a statistic with these moments under the hypothesis (Satterthwaite)."""
        scale = float(half_variance / mean)
        return cls(name, float(statistic), float(mean / scale), scale)

    @classmethod
    def of(cls, name: str, departures: Floats, covariance: Floats) -> "ChiSquaredTest":
        whitened = departures @ whitener(covariance)
        return cls(name, float(whitened @ whitened), len(whitened))


def principal_axes(covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """The errors, and the correlation's axes with the spread along each, the widest first.

    Axes without spread are dropped. On correlations, that does not depend on anyone's units.
    """
    errors = np.sqrt(np.maximum(covariance.diagonal(), 0))
    unit = np.where(errors > 0, errors, np.inf)
    variances, axes = np.linalg.eigh(covariance / np.outer(unit, unit))
    kept = np.flatnonzero(variances > 1e-12 * variances.max(initial=0.0))[::-1]
    return errors, axes[:, kept], np.sqrt(variances[kept])


def whitener(covariance: Floats) -> Floats:
    """The matrix that turns a row with this covariance into independent standard values."""
    errors, axes, spreads = principal_axes(covariance)
    return axes / spreads / np.where(errors > 0, errors, np.inf)[:, None]
