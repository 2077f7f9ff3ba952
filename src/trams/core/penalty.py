"""The default basis's roughness penalty, and the choice of its strength.

The penalty is on changes in the log of h's slope. So it keeps the slope positive, and it is
blind to the scale of h, which leaves the regression coefficients unshrunk.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.banded import BorderedBand
from trams.core.monotone import Steps
from trams.core.newton import Evaluation, Objective

PILOT_STRENGTH = 4.0
_STRENGTHS = PILOT_STRENGTH * 2.0 ** np.arange(-4, 8)
_LOG_PRIOR = -0.2 * np.log(_STRENGTHS / PILOT_STRENGTH) ** 2  # it steadies small samples
_NEGLIGIBLE = 8.0  # a fall in the log posterior
_FLAT_RISE = 0.3  # a curve of h that gains less than this over the data is nearly flat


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
        return (self.anchors[1:] - self.anchors[:-1])[:, None]

    @cached_property
    def _floor(self) -> Floats:
        return self._widths * (_FLAT_RISE / (self.anchors[-1] - self.anchors[0]))

    def _roughness(self, steps: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The value, and by the steps its gradient and the Gauss-Newton Hessian's two diagonals."""
        inverse, log_slopes = 1 / steps, np.log(steps / self._widths)
        bends, weighted = log_slopes[:, 1:] - log_slopes[:, :-1], self._weight * inverse
        by_log, diagonal = np.zeros(steps.shape), weighted * inverse
        by_log[:, 1:] = bends
        by_log[:, :-1] -= bends
        diagonal[:, 1:-1] *= 2
        value = self._weight * float(np.vdot(bends, bends)) / 2
        return value, by_log * weighted, diagonal, -weighted[:, 1:] * inverse[:, :-1]

    def _barrier(self, steps: Floats) -> tuple[float, Floats, Floats]:
        """What keeps a whole curve from going flat, with two derivatives by the steps.

        Roughness cannot, being blind to scale. The barrier is log(1 + floor / step), with the
        weight of one event for each curve; it all but vanishes at usual slopes.
        """
        weight = self.steps.shape[2] / steps[0].size
        own, raised = 1 / steps, 1 / (steps + self._floor)
        fall = weight * (own - raised)
        return weight * float(np.log1p(self._floor * own).sum()), -fall, fall * (own + raised)

    def at(self, params: Floats) -> tuple[float, Floats, Floats]:
        """The value, the gradient, and the Hessian's Gauss-Newton band."""
        value, gradient, *diagonals = self._roughness(self.steps.of(params))
        band = self.steps.pull_back_band(*diagonals)
        return value, self.steps.pull_back(gradient, len(params)), band

    def barrier_at(self, params: Floats) -> float:
        return self._barrier(self.steps.of(params))[0]

    @cached_property
    def _climbs(self) -> Floats:
        """What turns a curve's steps into its θ, less the middle one."""
        size = len(self.anchors)
        climbs = np.tri(size, size - 1, -1)
        return climbs - climbs[size // 2]

    def moved(self, params: Floats, step: Floats) -> Floats:
        """Along a path that is straight, to second order, in the logs of θ's plain steps."""
        moved, sizes = params + step, self.steps.of(params)
        gains = np.hypot(sizes, self.steps.of(step)) - sizes
        moved[: self.steps.size] += (self._climbs @ gains).ravel()
        return moved

    @np.errstate(all="ignore")
    def taken_from(self, data: Evaluation, params: Floats, in_logs: bool = False) -> Evaluation:
        """The data's part, less the barrier and the roughness.

        `in_logs` gives the curvature along the paths of `moved`. At the optimum it is the same.
        """
        steps, sizes = self.steps, self.steps.of(params)
        value, gradient, diagonal, beside = self._roughness(sizes)
        barrier, by_barrier, bend = self._barrier(sizes)
        pull = gradient
        if in_logs:
            by_theta = data.gradient[: steps.size].reshape(steps.shape)
            pull = self._climbs.T @ by_theta - by_barrier
        diagonal += bend
        return Evaluation(
            data.value - value - barrier,
            data.gradient - steps.pull_back(gradient + by_barrier, len(params)),
            self._added(data.curvature, diagonal - pull / sizes, beside),
            partial(self._added, data.curvature, diagonal, beside),
        )

    def _added(self, curvature: BorderedBand, diagonal: Floats, beside: Floats) -> BorderedBand:
        return curvature.plus_band(self.steps.pull_back_band(diagonal, beside))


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


def best_log2_strength(pilot: Roughness, params: Floats, data: Evaluation, free: Bools) -> float:
    """The posterior mean of the log strength, by Laplace's approximation.

    The data enter through their quadratic expansion at the pilot fit, so no row is read. A mean,
    unlike a maximum, is finite and steady where the data say little.
    """
    whole, (value, gradient, band) = pilot.taken_from(data, params), pilot.at(params)
    assert whole.steady is not None
    steady, ratios = whole.steady(), _STRENGTHS / pilot.strength
    pulls = whole.gradient - (ratios - 1)[:, None] * gradient
    log_prior = _LOG_PRIOR + pilot.rank * np.log(ratios) / 2 - ratios * value
    log_posterior, best = np.full(len(ratios), -np.inf), -np.inf
    for index in reversed(range(len(ratios))):
        factor = steady.plus_band((ratios[index] - 1) * band).factor(free)
        if factor is None:  # and so it is under every weaker penalty
            break
        log_posterior[index] = own = log_prior[index] + factor.log_integral(pulls[index])
        if own < (best := max(best, own)) - _NEGLIGIBLE:
            break
    if not np.isfinite(best):
        return float(np.log2(pilot.strength))
    posterior = np.exp(log_posterior - best)
    return float(np.log2(_STRENGTHS).dot(posterior) / posterior.sum())


def effective_parameters(
    information: BorderedBand, penalty_band: Floats, free: Bools
) -> tuple[float, float]:
    """The traces of F = (I + S)⁻¹ I and of F², given I + S.

    Those of (I + S)⁻¹ S and of its square are a log-determinant's slope and minus its curvature.
    """
    nudge, size = 1e-3, float(free.sum())
    below, above = (information.plus_band(k * nudge * penalty_band) for k in (-1, 1))
    factors = [own.factor(free) for own in (below, information, above)]
    logs = [factor.log_determinant() for factor in factors if factor is not None]
    if len(logs) < 3:
        return size, size
    slope, bend = (logs[2] - logs[0]) / (2 * nudge), (logs[2] - 2 * logs[1] + logs[0]) / nudge**2
    return size - slope, size - 2 * slope - bend
