"""The elastic net's step: maximise gᵀd - dᵀSd / 2 less the penalty on b + d."""

import numba
import numpy as np
import scipy.linalg

from trams.core.arrays import Floats

_SWEEPS = 40
_ROUNDS = 25


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _sweep(gram: Floats, pull: Floats, b: Floats, l1: float, l2: float, tolerance: float) -> bool:
    """Updates `b` and the gradient `pull` in place, and says whether they have settled."""
    for _ in range(_SWEEPS):
        largest = 0.0
        for j in range(len(b)):
            bend, wanted = gram[j, j] + l2, pull[j] + gram[j, j] * b[j]
            moved = np.sign(wanted) * max(abs(wanted) - l1, 0.0) / bend if bend > 0 else b[j]
            change = moved - b[j]
            if change:
                line, b[j] = gram[j], moved
                for k in range(len(b)):
                    pull[k] -= change * line[k]
                largest = max(largest, abs(change) * bend)
        if largest < tolerance:
            return True
    return False


def penalised_step(
    gram: Floats, gradient: Floats, start: Floats, l1: float, l2: float, tolerance: float
) -> Floats:
    b, pull = start.copy(), gradient.copy()
    for _ in range(_ROUNDS):
        if _sweep(gram, pull, b, l1, l2, tolerance):
            break
        # Correlated columns slow the sweeps, so solve for those in use, as far as no sign changes.
        used = np.flatnonzero(b)
        own, block = b[used], gram[np.ix_(used, used)]
        block[np.diag_indices(len(used))] += l2 + 1e-10 * block.diagonal().max()
        factor, failed = scipy.linalg.lapack.dpotrf(block.T, overwrite_a=1)
        if not failed:
            step = scipy.linalg.lapack.dpotrs(factor, pull[used] - l1 * np.sign(own) - l2 * own)[0]
            crossing = own * (own + step) < 0 if l1 else np.zeros(len(own), bool)
            b[used] += step * np.min(-own[crossing] / step[crossing], initial=1.0)
            pull = gradient - gram @ (b - start)
    return b - start
