"""Random permutations of scores within strata, reduced at once to a linear statistic."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.threads import in_threads
from trams.inference.linear_statistic import LinearStatistic

_CHUNK_SWAPS = 2**23
_CHUNK_VALUES = 2**19


def count_as_extreme(
    statistic: LinearStatistic,
    extremeness: Callable[[Floats], Floats],
    n_resamples: int,
    seed: int,
    n_jobs: int | None,
) -> int:
    """Chunks have a fixed size and seeds of their own, so the threads do not change the count."""
    order = np.lexsort((statistic.columns, statistic.strata))
    scores, factors = np.ascontiguousarray(statistic.scores[order].T), statistic.factors[order]
    runs = _runs(statistic.strata[order], statistic.columns[order])
    observed = float(extremeness(statistic.observed[None])[0])
    threshold = observed - 1e-9 * max(abs(observed), 1.0)  # ties must not hang on rounding
    size = max(1, min(_CHUNK_SWAPS // len(order), _CHUNK_VALUES // statistic.observed.size))

    def count(first: int) -> int:
        state = np.random.SeedSequence([seed, first]).generate_state(1, np.uint64)[0]
        sums = np.zeros((len(scores), min(size, n_resamples - first), statistic.n_columns))
        for own, out in zip(scores, sums, strict=True):  # one seed gives all scores one order
            _shuffled_sums(own.copy(), factors, runs, state, out)
        flat = sums.transpose(1, 0, 2).reshape(sums.shape[1], -1)
        return int((extremeness(flat) >= threshold).sum())

    return sum(in_threads(count, range(0, n_resamples, size), n_jobs, None, "chunk"))


def _runs(strata: Ints, columns: Ints) -> Ints:
    """(start, stop, the stratum's stop, column) of each run of rows that add to one column.

    Rows with no column come last in their stratum, so the shuffle can stop before them.
    """
    starts = np.flatnonzero(np.r_[True, (np.diff(strata) != 0) | (np.diff(columns) != 0)])
    ends = np.searchsorted(strata, strata[starts], "right")
    runs = np.column_stack([starts, np.r_[starts[1:], len(strata)], ends, columns[starts]])
    return runs[runs[:, 3] < LinearStatistic.NO_COLUMN].astype(np.uint64)


@numba.njit(cache=True, nogil=True)
def _shuffled_sums(values: Floats, factors: Floats, runs: Any, state: Any, out: Floats) -> None:
    """Fisher and Yates's shuffle, on the SplitMix64 generator."""
    for resample in range(len(out)):
        for run in range(len(runs)):
            start, stop, end, column = runs[run]
            total = 0.0
            for row in range(start, stop):
                state += np.uint64(0x9E3779B97F4A7C15)
                bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                other = row + (((bits >> np.uint64(32)) * (end - row)) >> np.uint64(32))
                picked = values[other]
                values[other] = values[row]
                values[row] = picked
                total += factors[row] * picked
            out[resample, column] += total
