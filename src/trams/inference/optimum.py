"""A fit together with its rows: refits under restrictions, and the tests that they give."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import scipy.optimize

from trams.core.arrays import Bools, Floats, Ints
from trams.core.errors import ConvergenceError
from trams.core.estimation import Estimate, refine
from trams.core.likelihood import Likelihood
from trams.core.penalty import Roughness
from trams.inference.chi_squared import ChiSquaredTest
from trams.inference.covariance import Information, information_at, score_covariance

_WIDENINGS = 24  # of the search for an interval's end, each by half


@dataclass(frozen=True, eq=False)
class Optimum:
    """Everything is in the solver's coordinates. Refits keep the basis and the penalty."""

    likelihood: Likelihood
    penalty: Roughness | None
    params: Floats
    free: Bools
    max_iter: int
    sandwich: bool
    groups: Ints | None
    has_counts: bool  # whether a weight stands for that many independent rows

    @cached_property
    def estimate(self) -> Estimate:
        return self.refit(self.params, self.free)

    def refit(self, start: Floats, free: Bools) -> Estimate:
        return refine(self.likelihood, start, free, self.penalty, self.max_iter)

    def holding(self, held: Ints, values: Floats, path: Floats | None = None) -> Estimate:
        """The best fit with these coefficients at these values. `path` is a guess at the move."""
        start, free = self.params.copy(), self.free.copy()
        steps = self.likelihood.predictor.steps
        if path is not None and (steps.of(start + path) >= steps.of(start) / 2).all():
            start += path
        start[held], free[held] = values, False
        result = self.refit(start, free)
        record = result.solution.convergence
        # Where other parameters run off, the objective has still reached its upper limit.
        if record.status not in ("converged", "diverged") or not math.isfinite(result.objective):
            raise ConvergenceError(
                f"With the tested coefficients held, the solver found no optimum "
                f"({record.status}). Use method='wald', or raise max_iter.",
                record,
            )
        return result

    def likelihood_ratio(self, restricted: Estimate) -> float:
        return max(2 * (self.estimate.objective - restricted.objective), 0.0)

    def meat(self, params: Floats) -> Floats:
        weights = self.likelihood.sample.weights
        if weights is not None and self.has_counts and self.groups is None:
            weights = np.sqrt(weights)
        return score_covariance(self.likelihood.scores(params), weights, self.groups)

    def score(self, restricted: Estimate, tested: Ints) -> tuple[Floats, Floats]:
        """The tested coefficients' score at a restricted fit, and its covariance."""
        free = self.free.copy()
        free[tested] = True
        try:
            information = Information(information_at(restricted, free), free)
        except ConvergenceError as error:
            raise ConvergenceError(
                "The likelihood is not concave at the hypothesis, so it has no score test there. "
                "Use the likelihood ratio or Wald's method.",
                error.convergence,
            ) from None
        covariance = efficient = np.linalg.inv(information.covariance_of(tested))
        if self.sandwich:
            meat = self.meat(restricted.solution.params)
            covariance = (
                efficient @ replace(information, meat=meat).covariance_of(tested) @ efficient
            )
        # What is left of θ's gradient only presses on active constraints.
        return restricted.solution.last.gradient[tested], covariance

    def test(self, method: str, tested: Ints, values: Floats) -> ChiSquaredTest:
        restricted = self.holding(tested, values)
        if method == "score":
            return ChiSquaredTest.of("Score", *self.score(restricted, tested))
        return ChiSquaredTest("Likelihood-ratio", self.likelihood_ratio(restricted), len(tested))

    def interval(self, method: str, index: int, path: Floats, z: float) -> tuple[float, float]:
        """The values that the test does not reject. `path` moves the coefficient by one error."""
        tested = np.array([index])

        def size(errors: float) -> float:
            move = errors * path
            restricted = self.holding(tested, (self.params + move)[tested], move)
            if method != "score":
                return math.sqrt(self.likelihood_ratio(restricted))
            score, variance = self.score(restricted, tested)
            return float(-np.sign(errors) * score[0] / np.sqrt(variance[0, 0]))

        below, above = _reach(lambda errors: size(-errors), z), _reach(size, z)
        return self.params[index] - below * path[index], self.params[index] + above * path[index]


def _reach(size: Callable[[float], float], z: float) -> float:
    """How many errors out the statistic first reaches z, which is at about z; or infinity."""
    excess = cache(lambda errors: size(errors) - z if errors else -z)
    near, far = 0.0, z
    for _ in range(_WIDENINGS):
        if excess(far) >= 0:
            return float(scipy.optimize.brentq(excess, near, far, xtol=1e-6))
        near, far = far, far * min(1.5, 1.01 * z / max(z + excess(far), 1e-3) if not near else 1.5)
    return math.inf
