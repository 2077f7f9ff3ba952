"""Newton's method under monotonicity constraints."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.banded import BorderedBand
from trams.core.monotone import Steps
from trams.core.quadratic_program import STIFFNESS, solve_quadratic_program
from trams.core.threads import threads_from_blas

# Per unit of weight, a step's predicted gain is its squared length on the scale of h.
TOLERANCE = 1e-14
_NEGLIGIBLE_GAIN = 1e-11
_PATIENCE = 4  # steps of negligible gain before a verdict
_STILL_MOVING = 1e-3  # a change in some row's h that a converging fit no longer makes
_RUNAWAY = 1e9  # the parameters are on the scale of h
_HARMLESS_RIDGE = 1e-7
_NEAR = 5.0  # a gain after which the exact Hessian beats the steady one
_SHRINK = 0.6  # the most that one iteration takes from a step of θ under a barrier

Path = Callable[[Floats, Floats], Floats]  # where a step from given parameters leads


class Evaluation(NamedTuple):
    value: float
    gradient: Floats
    curvature: BorderedBand  # minus the Hessian
    steady: Callable[[], BorderedBand] | None = None  # its Gauss-Newton form

    @classmethod
    def sum_of(cls, parts: Sequence["Evaluation"]) -> "Evaluation":
        values, gradients, curvatures, _ = zip(*parts, strict=True)
        return cls(sum(values), np.sum(gradients, axis=0), BorderedBand.sum_of(curvatures))

    def is_finite(self) -> bool:
        """Any overflow in a sum of squares reaches the diagonal."""
        is_finite = np.isfinite(np.concatenate([self.gradient, self.curvature.diagonal()]))
        return math.isfinite(self.value) and np.count_nonzero(is_finite) == len(is_finite)


class Objective(Protocol):
    @property
    def total_weight(self) -> float: ...

    @property
    def keeps_steps_positive(self) -> bool | Bools:
        """Whether the objective itself bars the steps of θ, or each of them, from reaching zero."""

    def __call__(self, params: Floats) -> Evaluation: ...

    def largest_change(self, params: Floats, step: Floats) -> float:
        """The most that `step` moves any row's h."""


@dataclass(frozen=True)
class Convergence:
    """What the solver did.

    `status` is "converged", "diverged" (the objective rises along a direction without end),
    "stalled" or "iteration limit". `objective` holds the value at each iterate, with any penalty.
    `kkt_residual` is the size of the Lagrangian's gradient in the metric of the inverse
    Hessian, plus the complementarity gap: about twice the gain that was left at the last check.
    """

    status: str
    iterations: int
    evaluations: int
    objective: tuple[float, ...]
    kkt_residual: float
    active_constraints: int

    @property
    def converged(self) -> bool:
        return self.status == "converged"


@dataclass(frozen=True)
class Solution:
    params: Floats
    evaluated: Floats  # where the objective was last evaluated: one negligible step earlier
    last: Evaluation
    step: Floats  # the last step; if the solver diverged, the direction in which it did
    binding_band: Floats  # stiff springs on the active constraints, to add to the curvature
    convergence: Convergence


@threads_from_blas()
def maximise(
    objective: Objective,
    start: Floats,
    steps: Steps,
    free: Bools,
    *,
    max_iter: int,
    tolerance: float = TOLERANCE,
    path: Path | None = None,
) -> Solution:
    """Maximise over the free parameters from a feasible start. Failure is left in the record.

    With a `path`, which must never meet a constraint, the objective's curvature is that along it.
    """
    move = path or np.add
    params, current = start, objective(start)
    weight, reach = objective.total_weight, np.where(objective.keeps_steps_positive, _SHRINK, 1.0)
    multipliers: Floats = np.zeros(steps.of(params).shape)
    history, evaluations, idle, ridge, residual = [current.value], 1, 0, 0.0, math.inf
    step: Floats = np.zeros(len(params))
    status = "iteration limit" if current.is_finite() else "stalled"
    for _ in range(max_iter if status != "stalled" else 0):
        slack = None if path else steps.of(params) * reach
        is_near = slack is None or residual < _NEAR
        for curvature, ridge in _curvatures(current, is_near, ridge, weight):  # noqa: B007, B020
            found = _step(curvature, current.gradient, steps, slack, multipliers, free, weight)
            if found:
                break
        else:
            status = "stalled"
            break
        step, multipliers = found
        residual = abs(float(current.gradient.dot(step)))
        if slack is not None and np.count_nonzero(multipliers):
            lagrangian = current.gradient + steps.pull_back(multipliers, len(params))
            gap = np.vdot(multipliers, np.maximum(slack, 0))
            residual = abs(float(lagrangian.dot(step))) + float(gap)
        quiet = residual <= max(tolerance, _NEGLIGIBLE_GAIN) * weight and ridge <= _HARMLESS_RIDGE
        idle = idle + 1 if quiet else 0
        if idle >= _PATIENCE or (quiet and residual <= tolerance * weight):
            # With no finite optimum the gain vanishes too, but the steps do not.
            still = max(_STILL_MOVING, 1e6 * tolerance)
            if np.abs(step).max() < 1e-2 * still or objective.largest_change(params, step) < still:
                status = "converged"
                history.append(current.value + float(current.gradient @ step) / 2)
                break
            if idle >= _PATIENCE:
                status = "diverged"
                break
        moved, trial, tries = _line_search(objective, move, params, step, current)
        evaluations += tries
        if trial is None:
            status = "stalled"
            break
        params, current = moved, trial
        history.append(current.value)
        if params.dot(params) > _RUNAWAY**2:
            status = "diverged"
            break
    active = multipliers > 0
    record = Convergence(
        status, len(history) - 1, evaluations, tuple(history), residual, int(active.sum())
    )
    final = move(params, step) if record.converged else params
    springs = _springs(current.curvature, steps, weight) * active if active.any() else multipliers
    return Solution(final, params, current, step, steps.pull_back_band(springs), record)


def _step(
    curvature: BorderedBand,
    gradient: Floats,
    steps: Steps,
    slack: Floats | None,
    multipliers: Floats,
    free: Bools,
    weight: float,
) -> tuple[Floats, Floats] | None:
    """As `solve_quadratic_program`, which a step that meets no constraint does not need."""
    if slack is None:
        factor = curvature.factor(free)
        return factor and (factor.solve(gradient), multipliers)
    if not np.count_nonzero(multipliers) and (factor := curvature.factor(free)):
        step = factor.solve(gradient)
        if not np.count_nonzero(steps.of(step) < -slack):
            return step, multipliers
    springs = _springs(curvature, steps, weight)
    return solve_quadratic_program(curvature, gradient, steps, slack, multipliers, springs, free)


def _springs(curvature: BorderedBand, steps: Steps, weight: float) -> Floats:
    return STIFFNESS * steps.typical(typical_size(curvature, weight))


def typical_size(curvature: BorderedBand, weight: float) -> Floats:
    """Of each parameter's curvature, and positive where the data leave it flat."""
    return np.abs(curvature.diagonal()) + 1e-3 * weight


def _curvatures(
    at: Evaluation, is_near: bool, previous: float, weight: float
) -> Iterator[tuple[BorderedBand, float]]:
    """With ever larger dampings, for where the objective is flat or not concave."""
    if at.steady is not None and is_near:
        yield at.curvature, 0.0
    curvature = at.steady() if at.steady else at.curvature
    yield curvature, 0.0
    ridge, size = max(1e-13, previous / 1000), typical_size(curvature, weight)
    while ridge < 1e8:
        yield curvature.plus_diagonal(ridge * size), ridge
        ridge *= 10


def _line_search(
    objective: Objective, move: Path, params: Floats, step: Floats, current: Evaluation
) -> tuple[Floats, Evaluation | None, int]:
    """Shorten the step until it gains enough. Also returns the evaluations spent."""
    slope, longest = float(current.gradient.dot(step)), np.abs(step).max()
    rounding = 1e-13 * (abs(current.value) + objective.total_weight)
    # Where the curvature vanishes, Newton's step is too long by many orders of magnitude.
    length = min(1.0, 10 * (1 + np.abs(params).max()) / longest) if longest > 10 else 1.0
    for tries in range(1, 41):
        moved = move(params, length * step)
        trial = objective(moved)
        wanted = length * min(1e-4 * slope, 2 * slope) - rounding
        if trial.value - current.value < wanted or not trial.is_finite():
            length /= 2 if tries < 4 else 4
        elif length == 1 and _is_steep(trial, current, objective):
            length = 0.9
        else:
            return moved, trial, tries
    return params, None, tries


def _is_steep(trial: Evaluation, current: Evaluation, objective: Objective) -> bool:
    """A full step can land where a row's density is all but zero, and the way back is slow."""
    ceiling = 1e3 * (np.abs(current.curvature.band[0]) + objective.total_weight)
    return bool(np.count_nonzero(np.abs(trial.curvature.band[0]) > ceiling))
