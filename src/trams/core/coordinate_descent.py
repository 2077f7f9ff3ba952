"""The elastic net's step: maximise gᵀd - dᵀSd / 2 less the penalty on b + d."""

import numba
import numpy as np
import scipy.sparse.linalg

from trams.core.arrays import Bools, Floats

_SWEEPS = 10
_ROUNDS = 8
_DAMPING = 1e-3  # as many columns as rows are all but collinear
_MOST_FACTORED = 400  # columns; past it, conjugate gradients are cheaper


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _sweep(gram: Floats, pull: Floats, b: Floats, l1: float, l2: float, tolerance: float) -> bool:
    """Updates `b` and the gradient `pull` in place, and says whether they have settled."""
    for _ in range(_SWEEPS):
        for j in range(len(b)):
            bend, wanted = gram[j, j] + l2, pull[j] + gram[j, j] * b[j]
            moved = np.sign(wanted) * max(abs(wanted) - l1, 0.0) / bend if bend > 0 else b[j]
            change = moved - b[j]
            if abs(change) * bend > tolerance / 8 or (change and not moved):
                line, b[j] = gram[j], moved
                for k in range(len(b)):
                    pull[k] -= change * line[k]
        if violation(pull, b, l1, l2) < tolerance:
            return True
    return False


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def violation(gradient: Floats, b: Floats, l1: float, l2: float) -> float:
    """How far the optimality conditions are from holding."""
    largest = 0.0
    for j in range(len(b)):
        pull = gradient[j] - l2 * b[j]
        largest = max(largest, abs(pull - l1 * np.sign(b[j])) if b[j] else abs(pull) - l1)
    return largest


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def learn_secant(gram: Floats, step: Floats, fall: Floats) -> None:
    """The BFGS update in place, after which `gram @ step` is the gradient's `fall`."""
    expected = np.zeros(len(step))
    for j in range(len(step)):
        for k in range(len(step)):
            expected[j] += gram[j, k] * step[k]
    old, new = (step * expected).sum(), (step * fall).sum()
    if old > 0 and 0.2 * old < new < 5 * old:
        for j in range(len(step)):
            gain, loss = fall[j] / new, expected[j] / old
            for k in range(len(step)):
                gram[j, k] += gain * fall[k] - loss * expected[k]


def cost(b: Floats, l1: float, l2: float) -> float:
    return float(l1 * np.abs(b).sum() + l2 * b @ b / 2)


def penalised_step(
    gram: Floats, gradient: Floats, start: Floats, l1: float, l2: float, tolerance: float
) -> Floats:
    b, pull = start.copy(), gradient.astype(float)
    for _ in range(_ROUNDS):
        if _sweep(gram, pull, b, l1, l2, tolerance):
            break
        # Correlated columns slow the sweeps, so solve for those in use, and stop each at 0.
        step = _among_used(gram, pull - l1 * np.sign(b) - l2 * b, b != 0, l2)
        crossing = (b * (b + step) < 0) & (l1 > 0)
        for length in (1.0, 0.3, np.min(-b[crossing] / step[crossing], initial=1.0)):
            move = np.where((b * (b + length * step) < 0) & crossing, -b, length * step)
            bent = gram @ move.astype(gram.dtype)
            if (pull - bent / 2) @ move > cost(b + move, l1, l2) - cost(b, l1, l2):
                b, pull = b + move, pull - bent
                break
    return b - start


def _among_used(gram: Floats, right: Floats, used: Bools, l2: float) -> Floats:
    rows, step = np.flatnonzero(used), np.zeros(len(right))
    if len(rows) <= _MOST_FACTORED:
        block = gram[rows][:, rows] + np.diag(
            l2 + _DAMPING * gram[rows, rows].astype(float) + 1e-12
        )
        step[rows] = np.linalg.solve(block, right[rows])
        return step
    operator = scipy.sparse.linalg.LinearOperator(
        gram.shape, lambda own: used * (gram @ own.astype(gram.dtype)) + l2 * own, dtype=float
    )
    return scipy.sparse.linalg.cg(operator, used * right, rtol=1e-2, maxiter=100)[0]
