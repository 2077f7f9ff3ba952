"""Bases a(y): h(y) = a(y)ᵀθ rises whenever the steps of θ are not negative."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from trams.core import bezier
from trams.core.arrays import Floats, Ints
from trams.core.axes import Axis
from trams.core.response import Intervals, Kind


class Basis(ABC):
    """Methods take t, the response on the basis's axis; slopes are by t as well."""

    axis: Axis
    # Step k is θ[k + 1] - step_base · θ[k].
    step_base: ClassVar[float] = 1.0
    least_step: ClassVar[float] = 0.0

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def anchors(self) -> Floats:
        """For each coefficient, the t near which h takes its value."""

    @property
    def reach(self) -> int:
        """The most neighbouring coefficients that one row can touch."""
        return self.size

    @property
    def is_dense(self) -> bool:
        """Whether every row touches every coefficient."""
        return False

    @property
    def resolution(self) -> float:
        """The width in t below which a difference of two values of h loses accuracy."""
        return 0.0

    @abstractmethod
    def span(self, t: Floats) -> tuple[Ints, Ints]:
        """The first coefficient that each value touches, and one past the last.

        A first of -1 stands for the basis's last.
        """

    @abstractmethod
    def design(self, t: Floats, first: Ints | int, width: int) -> tuple[Floats, Floats]:
        """(width, len(t)): the entries of a(t) and of its slope, from each value's `first` on."""

    @abstractmethod
    def evaluate(self, t: Floats, theta: Floats, curve: Ints) -> tuple[Floats, Floats]:
        """h(t) and its slope for the rows `curve` of `theta`; `t` and `curve` broadcast."""

    @abstractmethod
    def invert(self, h: Floats, theta: Floats, curve: Ints) -> Floats:
        """The least t at which the transformation reaches h."""

    def through(self, values: Floats) -> Floats:
        """Coefficients of a transformation that is close to `values` at the anchors."""
        return values

    def bound_terms(
        self, kind: Kind, bounds: Intervals, at: Callable[[Floats], tuple[Floats, Floats]]
    ) -> tuple[Floats, Floats | None]:
        """The row likelihood's `h` and `rise`, from `at`, which is `design` or `evaluate`."""
        t = self.axis.forward(bounds.upper if kind is Kind.LEFT else bounds.lower)
        value, slope = at(t)
        if kind is not Kind.INTERVAL:
            return value, slope if kind is Kind.EXACT else None
        t_top = self.axis.forward(bounds.upper)
        top, top_slope = at(t_top)
        rise = top - value
        narrow = np.flatnonzero(t_top - t < self.resolution)
        if narrow.size:
            lower, upper = bounds.lower[narrow], bounds.upper[narrow]
            slopes = slope[..., narrow] * self.axis.slope(lower)
            slopes += top_slope[..., narrow] * self.axis.slope(upper)
            rise[..., narrow] = slopes * ((upper - lower) / 2)
        return value, rise


@dataclass(frozen=True, eq=False)
class PiecewiseBasis(Basis):
    """Polynomial pieces between breaks, continued as straight lines outside them."""

    axis: Axis
    knots: Floats

    @property
    def breaks(self) -> Floats:
        return self.knots

    @cached_property
    def pieces(self) -> Floats:
        """(pieces, degree + 1, size): what turns θ into each piece's Bernstein coefficients."""
        return self._pieces()

    @abstractmethod
    def _pieces(self) -> Floats: ...

    @property
    def size(self) -> int:
        return self.pieces.shape[2]

    @property
    def is_dense(self) -> bool:
        return len(self.pieces) == 1

    @property
    def resolution(self) -> float:
        narrowest = float(np.diff(self.breaks).min())
        return 1e-5 * (narrowest if self.axis.is_identity else min(narrowest, 1.0))

    def span(self, t: Floats) -> tuple[Ints, Ints]:
        first, stop = self._spans.take(bezier.piece_of(self.breaks, t), axis=1)
        return first, stop

    @cached_property
    def _spans(self) -> Ints:
        first = np.arange(-1, len(self.pieces) - 1, dtype=np.int16)
        spans = np.array([first, first + self.pieces.shape[1]])
        spans[:, -1] = 0, self.size  # rows seldom lie in the upper tail
        return spans

    def design(self, t: Floats, first: Ints | int, width: int) -> tuple[Floats, Floats]:
        return self._functions.design(t, first, width)

    @cached_property
    def _functions(self) -> bezier.Functions:
        return bezier.Functions.of(self.breaks, self.pieces)

    def evaluate(self, t: Floats, theta: Floats, curve: Ints) -> tuple[Floats, Floats]:
        return bezier.evaluate(self._functions, theta, t, curve)

    def invert(self, h: Floats, theta: Floats, curve: Ints) -> Floats:
        return bezier.invert(self._functions, theta, h, curve)


@dataclass(frozen=True, eq=False)
class LinearBasis(PiecewiseBasis):
    """h = θ₀ + θ₁·u, where u runs from 0 to 1 between the two knots."""

    step_base: ClassVar[float] = 0.0

    def _pieces(self) -> Floats:
        return np.array([[[1.0, 0.0], [1.0, 1.0]]])

    @property
    def anchors(self) -> Floats:
        return self.knots

    def through(self, values: Floats) -> Floats:
        return np.array([values[0], values[1] - values[0]])


@dataclass(frozen=True, eq=False)
class BernsteinBasis(PiecewiseBasis):
    order: int

    def _pieces(self) -> Floats:
        return np.eye(self.order + 1)[None]

    @property
    def anchors(self) -> Floats:
        return np.linspace(self.knots[0], self.knots[1], self.order + 1)


@dataclass(frozen=True, eq=False)
class SplineBasis(PiecewiseBasis):
    """Cubic B-splines between the outer knots, with tails that the data's edges cannot tilt.

    Over a margin past each outer knot, the slope moves evenly to `tails` times the mean slope
    between the outer knots, and stays there. So an end that is flat loses no mass, and one that
    is steep does not make the next outlier impossible.
    """

    margin: float
    tails: tuple[float, float]
    least_step: ClassVar[float] = 1e-9

    @cached_property
    def breaks(self) -> Floats:
        return np.concatenate(
            [self.knots[:1] - self.margin, self.knots, self.knots[-1:] + self.margin]
        )

    @cached_property
    def _padded_knots(self) -> Floats:
        return self.knots.take(np.arange(-3, len(self.knots) + 3), mode="clip")

    @cached_property
    def anchors(self) -> Floats:
        knots = self._padded_knots
        return (knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3

    def _pieces(self) -> Floats:
        unit = np.eye(len(self.knots) + 2)
        anchors, knots = self.anchors, self.knots
        low_slope = (unit[1] - unit[0]) / (anchors[1] - anchors[0])
        high_slope = (unit[-1] - unit[-2]) / (anchors[-1] - anchors[-2])
        mean_slope = (unit[-1] - unit[0]) / (knots[-1] - knots[0])
        # A cubic's controls, when its slope moves evenly from one value to another.
        from_edge, from_tail = np.array([[0, 2, 3, 3], [0, 0, 1, 3]])[..., None] * (self.margin / 6)
        below = unit[0] - from_edge * low_slope - from_tail * (self.tails[0] * mean_slope)
        above = unit[-1] + from_edge * high_slope + from_tail * (self.tails[1] * mean_slope)
        inner = bezier.of_cubic_splines(self._padded_knots)
        return np.concatenate([below[None, ::-1], inner, above[None]])


@dataclass(frozen=True, eq=False)
class OrdinalBasis(Basis):
    """One cut-point for each level but the last. Values are the levels' positions from 0."""

    n_levels: int
    axis: Axis = Axis()  # noqa: RUF009 - immutable

    @property
    def size(self) -> int:
        return self.n_levels - 1

    @property
    def anchors(self) -> Floats:
        return np.arange(float(self.size))

    @property
    def reach(self) -> int:
        return min(2, self.size)

    def span(self, t: Floats) -> tuple[Ints, Ints]:
        position = t.astype(np.int32)
        return position, position + 1

    def design(self, t: Floats, first: Ints | int, width: int) -> tuple[Floats, Floats]:
        value = (np.arange(width)[:, None] == t - first).astype(float)
        return value, np.broadcast_to(0.0, value.shape)

    def evaluate(self, t: Floats, theta: Floats, curve: Ints) -> tuple[Floats, Floats]:
        cuts = np.pad(theta, ((0, 0), (1, 1)), constant_values=(-math.inf, math.inf))
        column = np.clip(np.nan_to_num(np.floor(t)) + 1, 0, self.n_levels).astype(np.intp)
        value = np.where(np.isnan(t), np.nan, cuts[curve, column])
        return value, np.zeros_like(value)

    def invert(self, h: Floats, theta: Floats, curve: Ints) -> Floats:
        return np.where(np.isnan(h), np.nan, bezier.count_below(theta, h, curve))
