"""From a sample to the maximum of its likelihood, penalised for the default basis."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.expansion import Expansion
from trams.core.likelihood import Likelihood
from trams.core.monotone import Steps
from trams.core.newton import TOLERANCE, Convergence, Objective, Solution, maximise
from trams.core.penalty import Penalised, Roughness, penalised
from trams.core.predictor import Predictor, Sample
from trams.core.strength import PILOT_STRENGTH, best_log2_strength
from trams.core.subsample import is_represented, subsample

_EXPANSION_GAIN, _CORRECTED_GAIN = 1.0, 0.1  # that a solve on the expansion may leave
_EXPANDED_FROM = 10_000  # rows
_SUBSAMPLE_ITERATIONS = 15
_SAMPLING_ERRORS = 5
_ITERATIONS_IN_LOGS = 30
_ROUGH_TOLERANCE = 1e-5
_PILOT_TOLERANCE = 1e-7
_LOOSE_TOLERANCE, _LOOSE_GAIN = 1e-4, 0.02  # for each row, and in all
_DOUBT = 2.0  # in octaves of strength, for each share by which a step of θ has yet to change


@dataclass(frozen=True)
class Estimate:
    likelihood: Likelihood
    solution: Solution
    penalty: Roughness | None

    @property
    def objective(self) -> float:
        return self.solution.convergence.objective[-1]


def estimate(
    predictor: Predictor,
    sample: Sample,
    start: Floats,
    free: Bools,
    *,
    smoothing: float | None,
    max_iter: int,
    ridge: Floats | None = None,
) -> Estimate:
    """`smoothing` is the penalty's strength: 0 for none, None to choose it from the data."""
    whole, part = Likelihood(predictor, sample).with_ridge(ridge), subsample(predictor, sample)
    if part is None:
        return settle(whole, start, free, smoothing, max_iter)
    return settle_after(whole, Likelihood(predictor, part), start, free, smoothing, max_iter)


def settle_after(
    whole: Likelihood,
    part: Likelihood,
    start: Floats,
    free: Bools,
    smoothing: float | None,
    max_iter: int,
) -> Estimate:
    """Spend the early iterations on a weighted part of the rows, unless that misleads."""
    doubt = _SAMPLING_ERRORS * whole.total_weight / math.sqrt(len(part.sample))
    least, guess = part(start).value - doubt, _rough_start(part, start, free, smoothing)
    # A row that the part lacks can be all but impossible at the part's optimum.
    if guess is not start and whole(guess).value > least:
        guess = _by_expansion(whole, part, guess, free, _pilot(whole.predictor, smoothing))
        result = settle(whole, guess, free, smoothing, max_iter, part)
        if result.solution.convergence.converged:
            return result
    return settle(whole, start, free, smoothing, max_iter)


def _rough_start(part: Likelihood, start: Floats, free: Bools, smoothing: float | None) -> Floats:
    """Near the optimum of some of the rows; or `start`, if they have none."""
    predictor, guess = part.predictor, start
    if (smaller := subsample(predictor, part.sample)) is not None:
        guess = _rough_start(Likelihood(predictor, smaller), start, free, smoothing)
    free = free & is_represented(predictor, part.sample)
    solve = _solver(part, predictor.steps, free, _SUBSAMPLE_ITERATIONS)
    solution = solve(guess, _pilot(predictor, smoothing), _ROUGH_TOLERANCE)
    if not solution.convergence.converged:
        return start
    flat = solution.convergence.active_constraints > 0
    # A row that the subsample lacks may need a slope where the subsample left none.
    return solution.params + 0.01 * (start - solution.params) if flat else solution.evaluated


def _pilot(predictor: Predictor, smoothing: float | None) -> Roughness | None:
    strength = PILOT_STRENGTH if smoothing is None else smoothing
    return Roughness(predictor.steps, predictor.basis.anchors, strength) if strength else None


def settle(
    likelihood: Likelihood,
    start: Floats,
    free: Bools,
    smoothing: float | None,
    max_iter: int,
    part: Likelihood | None = None,
) -> Estimate:
    """From a fair start, choosing the penalty on the way if `smoothing` is None."""
    penalty = _pilot(likelihood.predictor, smoothing)
    if smoothing is not None or penalty is None:
        return refine(likelihood, start, free, penalty, max_iter)
    solve = _solver(likelihood, penalty.steps, free, max_iter)
    pilots: list[Convergence] = []
    for tolerance in _pilot_tolerances(likelihood):
        solution = solve(start, penalty, tolerance)
        if not solution.convergence.converged:
            return Estimate(likelihood, solution, penalty)
        pilots.append(solution.convergence)
        start = solution.evaluated
        octaves = best_log2_strength(penalty, solution, free)
        # Rounded, the strength does not depend on the solver's path. Only a near tie needs more.
        doubt = _DOUBT * np.abs(penalty.steps.of(solution.step) / penalty.steps.of(start)).max()
        if abs(octaves - round(octaves)) < 0.5 - doubt:
            break
    pilot, penalty = penalty, replace(penalty, strength=2.0 ** round(octaves))
    if penalty.strength != pilot.strength and len(likelihood.sample) >= _EXPANDED_FROM:
        start = _by_expansion(likelihood, part, start, free, penalty)
    solution = solve(start, penalty, TOLERANCE)
    record = replace(
        solution.convergence,
        iterations=solution.convergence.iterations + sum(p.iterations - 1 for p in pilots),
        evaluations=solution.convergence.evaluations + sum(p.evaluations - 1 for p in pilots),
    )
    return Estimate(likelihood, replace(solution, convergence=record), penalty)


def _pilot_tolerances(likelihood: Likelihood) -> Iterator[float]:
    # Truncation makes plateaus, where a small gain does not mean that the optimum is near.
    if likelihood.sample.response.truncation is None:
        loose = min(_LOOSE_TOLERANCE, _LOOSE_GAIN / likelihood.total_weight)
        yield from [loose, _PILOT_TOLERANCE] if loose > _PILOT_TOLERANCE else [_PILOT_TOLERANCE]
    yield TOLERANCE


def _by_expansion(
    whole: Likelihood,
    part: Likelihood | None,
    start: Floats,
    free: Bools,
    penalty: Roughness | None,
) -> Floats:
    """The tails move in many short steps, for which most rows matter little."""
    solve = _solver(Expansion.of(whole, part, start), whole.predictor.steps, free, 12)
    gain = _EXPANSION_GAIN if part is None else _CORRECTED_GAIN
    found = solve(start, penalty, gain / whole.total_weight)
    objective = penalised(whole, penalty)
    if found.convergence.converged and objective(start).value <= objective(found.params).value:
        return found.params
    return start


def refine(
    likelihood: Likelihood, start: Floats, free: Bools, penalty: Roughness | None, max_iter: int
) -> Estimate:
    """From a start that is near the optimum, with the penalty settled."""
    solve = _solver(likelihood, likelihood.predictor.steps, free, max_iter)
    return Estimate(likelihood, solve(start, penalty, TOLERANCE), penalty)


def _solver(
    likelihood: Objective, steps: Steps, free: Bools, max_iter: int
) -> Callable[[Floats, Roughness | None, float], Solution]:
    # In the logs of θ's steps the penalty is quadratic and nothing is constrained. But a path
    # there moves the whole of a curve, and needs steps that no column mixes.
    curves = free[: steps.size].reshape(steps.shape[0], -1)
    in_logs = steps.are_plain and not np.count_nonzero(curves != curves[:, :1])

    def solve(start: Floats, penalty: Roughness | None, tolerance: float) -> Solution:
        run = partial(maximise, start=start, steps=steps, free=free, tolerance=tolerance)
        if penalty and in_logs:
            objective = Penalised(likelihood, penalty, in_logs=True)
            found = run(objective, max_iter=min(max_iter, _ITERATIONS_IN_LOGS), path=penalty.moved)
            # Where there is no optimum, only straight steps show the direction that has no end.
            if found.convergence.converged:
                return found
        return run(penalised(likelihood, penalty), max_iter=max_iter)

    return solve
