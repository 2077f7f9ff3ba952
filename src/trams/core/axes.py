"""Axes: increasing maps t(y) from the response's range onto the real line.

A basis is built in t, so the axis sets the range and the weight of the tails.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.special

from trams.core.arrays import Floats


@dataclass(frozen=True)
class Axis:
    """t = log(y - lower) - log(upper - y), each term only if its bound is finite.

    Without bounds t is y itself or, given a `spread`, asinh((y - centre) / spread), which is
    linear near the centre and logarithmic far from it.
    """

    lower: float = -math.inf
    upper: float = math.inf
    centre: float = 0.0
    spread: float | None = None

    @property
    def is_identity(self) -> bool:
        return self.spread is None and math.isinf(self.lower) and math.isinf(self.upper)

    @property
    def farthest(self) -> float:
        """How far in t a quadrature may go before y overflows."""
        return 1e150 if self.is_identity else 600.0

    def forward(self, y: Floats) -> Floats:
        """t(y), infinite at and beyond a bound."""
        if self.spread is not None:
            return np.arcsinh((y - self.centre) / self.spread)
        if self.is_identity:
            return y
        t = np.log(np.maximum(y - self.lower, 0)) if math.isfinite(self.lower) else 0.0
        if math.isfinite(self.upper):
            t = t - np.log(np.maximum(self.upper - y, 0))
        return np.asarray(t)

    def inverse(self, t: Floats) -> Floats:
        if self.spread is not None:
            return self.centre + self.spread * np.sinh(t)
        if self.is_identity:
            return t
        if math.isinf(self.upper):
            return self.lower + np.exp(t)
        if math.isinf(self.lower):
            return self.upper - np.exp(-t)
        near = (self.upper - self.lower) * scipy.special.expit(-np.abs(t))
        return np.where(t < 0, self.lower + near, self.upper - near)

    def slope(self, y: Floats) -> Floats:
        """dt/dy inside the range."""
        if self.spread is not None:
            return 1 / np.hypot(y - self.centre, self.spread)
        if self.is_identity:
            return np.ones_like(y)
        return 1 / (y - self.lower) + 1 / (self.upper - y)

    def describe(self, y: str = "y") -> str:
        if self.spread is not None:
            return f"asinh(({y} {_signed(-self.centre)}) / {self.spread:.4g})"
        above = y if self.lower == 0 else f"{y} {_signed(-self.lower)}"
        below = f"log({self.upper:.6g} - {y})"
        if math.isinf(self.upper):
            return y if self.is_identity else f"log({above})"
        return f"-{below}" if math.isinf(self.lower) else f"log({above}) - {below}"


def _signed(number: float) -> str:
    return f"{'-' if number < 0 else '+'} {abs(number):.6g}"
