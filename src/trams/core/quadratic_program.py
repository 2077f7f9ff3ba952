"""The constrained Newton step: maximise gᵀd - dᵀHd / 2 subject to slack + steps(d) >= 0.

The method of multipliers replaces each binding constraint by a stiff spring. That keeps the
band of H, copes with redundant constraints, and needs H to be positive definite only along the
constraints that bind.
"""

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.banded import BorderedBand
from trams.core.monotone import Steps

STIFFNESS = 1e4  # of a spring relative to H; each round divides the violation by about this
_VIOLATION = 1e-12
_ROUNDS = 12
_BOLD_STEPS = 6  # full steps settle most problems at once but can cycle, so a search follows


def solve_quadratic_program(
    curvature: BorderedBand,
    gradient: Floats,
    steps: Steps,
    slack: Floats,
    multipliers: Floats,
    springs: Floats,
    free: Bools,
) -> tuple[Floats, Floats] | None:
    """The step and the constraints' multipliers, or None if H is not definite enough."""
    step, room = np.zeros_like(gradient), slack
    residual = gradient  # g - H·step
    factor, factored_for, rounds = None, slack < 0, 0
    least_force = _VIOLATION * springs
    for iteration in range(100 + 4 * len(gradient)):
        force = multipliers - springs * room
        binding = force > 0
        if factor is None or np.count_nonzero(binding != factored_for):
            stiffened = curvature
            if np.count_nonzero(binding):
                stiffened = curvature.plus_band(steps.pull_back_band(springs * binding))
            factor, factored_for = stiffened.factor(free), binding
            if factor is None:
                return None
        direction = factor.solve(residual + steps.pull_back(force * binding, len(gradient)))
        opening = steps.of(direction)
        landed = force - springs * opening
        settled = not np.count_nonzero(((landed > 0) != binding) & (np.abs(landed) > least_force))
        if settled:
            updated = np.maximum(landed, 0)
            is_violated = np.count_nonzero(np.abs(updated - multipliers) > least_force)
            multipliers, rounds = updated, rounds + 1
            if not is_violated or rounds == _ROUNDS:
                return step + direction, multipliers
        bent, length = curvature @ direction, 1.0
        if not settled and iteration >= _BOLD_STEPS:
            slope, bend = float(residual @ direction), float(direction @ bent)
            length = _best_length(slope, bend, force.ravel(), (springs * opening).ravel(), opening)
        step, room = step + length * direction, room + length * opening
        residual = residual - length * bent
    return None


def _best_length(
    slope: float, bend: float, force: Floats, relief: Floats, opening: Floats
) -> float:
    """The maximum on [0, 1] along a direction, where the derivative is piecewise linear."""
    opening = opening.ravel()

    def derivative(length: float) -> float:
        return slope - length * bend + float(np.maximum(force - length * relief, 0) @ opening)

    switching = (force > 0) != (force > relief)
    kinks = np.r_[0.0, np.sort(force[switching] / relief[switching]), 1.0]
    low, high = 0, len(kinks) - 1
    if derivative(1.0) >= 0:
        return 1.0
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if derivative(kinks[middle]) > 0 else (low, middle)
    rising, falling = max(derivative(kinks[low]), 0.0), derivative(kinks[high])
    share = rising / (rising - falling) if rising > 0 else 0.0
    return float(kinks[low] + share * (kinks[high] - kinks[low]))
