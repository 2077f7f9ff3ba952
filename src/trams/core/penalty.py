"""The default basis's roughness penalty.

The penalty is on changes in the log of h's slope. So it keeps the slope positive, and it is
blind to the scale of h, which leaves the regression coefficients unshrunk.
"""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from trams.core.arrays import Bools, Floats, quietly
from trams.core.banded import BorderedBand
from trams.core.monotone import Steps
from trams.core.newton import Evaluation, Objective

_FLAT_RISE = 0.3  # a curve of h that gains less than this over the data is nearly flat


class _Curve(NamedTuple):
    """Matrices over the steps of one curve of θ."""

    differences: Floats
    neighbours: Floats  # how many each step has
    climbs: Floats  # to θ, less its middle
    to_band: Floats  # from a tridiagonal Hessian's two diagonals to three lines of θ's band


@cache
def _curve(size: int) -> _Curve:
    steps, climbs = np.diff(np.eye(size), axis=0), np.tri(size, size - 1, -1)
    differences, pairs = np.diff(np.eye(size - 1), axis=0), steps[1:, :, None] * steps[:-1, None]
    squares = np.concatenate([steps[:, :, None] * steps[:, None], pairs + pairs.mT])
    lines = [np.pad(squares.diagonal(-lag, 1, 2), ((0, 0), (0, lag))) for lag in range(3)]
    neighbours = np.abs(differences).sum(axis=0)[None, :, None]
    return _Curve(differences, neighbours, climbs - climbs[size // 2], np.hstack(lines).T.copy())


@dataclass(frozen=True)
class Roughness:
    """strength / 2 · Σ (log slope[k + 1] - log slope[k])², over strata and points."""

    steps: Steps
    anchors: Floats
    strength: float

    @cached_property
    def _weight(self) -> float:
        # However many points cover the interacting columns, each column counts as one curve.
        return self.strength * self.steps.shape[2] / len(self.steps.points)

    @property
    def rank(self) -> int:
        strata, size, columns = self.steps.shape
        return strata * (size - 2) * columns

    @cached_property
    def _widths(self) -> Floats:
        return (self.anchors[1:] - self.anchors[:-1])[None, :, None]

    @cached_property
    def _floor(self) -> Floats:
        return self._widths * (_FLAT_RISE / (self.anchors[-1] - self.anchors[0]))

    def _roughness(self, sizes: Floats) -> tuple[float, Floats]:
        """The value, and its gradient by the logs of the steps."""
        differences = _curve(len(self.anchors)).differences
        bends = differences @ np.log(sizes / self._widths)
        weighted = self._weight * bends
        return float(np.vdot(weighted, bends)) / 2, differences.T @ weighted

    def _barrier(self, sizes: Floats) -> tuple[float, Floats, Floats]:
        """What keeps a whole curve from going flat, which roughness cannot, being blind to scale.

        It is log(1 + floor / step), with the weight of one event for each curve, and all but
        vanishes at usual slopes. Its k-th derivative by a step comes times the step to the k.
        """
        weight, kept = self.steps.shape[2] / sizes[0].size, sizes / (sizes + self._floor)
        slope = weight * kept - weight
        return -weight * float(np.log(kept).sum()), slope, -slope * (1 + kept)

    def _band(self, inverse: Floats, further: Floats | float) -> Floats:
        """The roughness's Gauss-Newton Hessian, plus a diagonal by the logs of the steps."""
        curve = _curve(len(self.anchors))
        diagonal = (self._weight * curve.neighbours + further) * inverse * inverse
        beside = -self._weight * inverse[:, 1:] * inverse[:, :-1]
        by_lag = curve.to_band @ np.concatenate([diagonal, beside], axis=1)
        return self.steps.band_of(by_lag.reshape(len(by_lag), 3, -1, by_lag.shape[2]))

    def at(self, params: Floats) -> tuple[float, Floats, Floats]:
        """The value, the gradient, and the Hessian's Gauss-Newton band."""
        sizes = self.steps.of(params)
        value, by_logs = self._roughness(sizes)
        return value, self.steps.pull_back(by_logs / sizes, len(params)), self._band(1 / sizes, 0.0)

    def barrier_at(self, params: Floats) -> float:
        return self._barrier(self.steps.of(params))[0]

    def effective_parameters(
        self, information: BorderedBand, band: Floats, free: Bools
    ) -> tuple[float, float]:
        """The traces of F = (I + S)⁻¹ I and of F², given I + S and the band S that `at` gave.

        Those of (I + S)⁻¹ S and of its square are a log-determinant's slope and minus its bend.
        """
        nudge, size = 1e-3, float(np.count_nonzero(free))
        below, above = (information.plus_band(k * nudge * band) for k in (-1, 1))
        factors = [own.factor(free) for own in (below, information, above)]
        logs = [factor.log_determinant() for factor in factors if factor is not None]
        if len(logs) < 3:
            return size, size
        low, middle, high = logs
        slope, bend = (high - low) / (2 * nudge), (high - 2 * middle + low) / nudge**2
        # Where truncation bends the likelihood the wrong way, the trace falls below any sense.
        least = size - min(self.rank, int(np.count_nonzero(free[: self.steps.size])))
        return max(size - slope, least), size - 2 * slope - bend

    def moved(self, params: Floats, step: Floats) -> Floats:
        """Along a path that is straight, to second order, in the logs of θ's plain steps."""
        moved, sizes = params + step, self.steps.of(params)
        gains = np.hypot(sizes, self.steps.of(step)) - sizes
        moved[: self.steps.size] += (_curve(len(self.anchors)).climbs @ gains).ravel()
        return moved

    @quietly
    def taken_from(self, data: Evaluation, params: Floats, in_logs: bool = False) -> Evaluation:
        """The data's part, less the barrier and the roughness.

        `in_logs` gives the curvature along the paths of `moved`. At the optimum it is the same.
        """
        steps, sizes = self.steps, self.steps.of(params)
        (value, by_logs), (barrier, slope, bend) = self._roughness(sizes), self._barrier(sizes)
        pull, inverse = by_logs, np.reciprocal(sizes)
        if in_logs:
            by_theta = data.gradient[: steps.size].reshape(steps.shape)
            pull = (_curve(len(self.anchors)).climbs.T @ by_theta) * sizes - slope
        return Evaluation(
            data.value - value - barrier,
            data.gradient - steps.pull_back((by_logs + slope) * inverse, len(params)),
            self._added(data.curvature, inverse, bend - pull),
            partial(self._added, data.curvature, inverse, bend),
        )

    def _added(self, curvature: BorderedBand, inverse: Floats, further: Floats) -> BorderedBand:
        return curvature.plus_band(self._band(inverse, further))


@dataclass(frozen=True)
class Penalised:
    likelihood: Objective
    penalty: Roughness
    in_logs: bool = False
    keeps_steps_positive = True

    @property
    def total_weight(self) -> float:
        return self.likelihood.total_weight

    def __call__(self, params: Floats) -> Evaluation:
        return self.penalty.taken_from(self.likelihood(params), params, self.in_logs)

    def largest_change(self, params: Floats, step: Floats) -> float:
        return self.likelihood.largest_change(params, step)


def penalised(likelihood: Objective, penalty: Roughness | None) -> Objective:
    return likelihood if penalty is None else Penalised(likelihood, penalty)
