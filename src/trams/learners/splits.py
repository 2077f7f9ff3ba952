"""The best split of each of many nodes, from their rows' whitened scores."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.learners.binning import Binning, Codes
from trams.learners.trees import LEAF, is_left


@dataclass(frozen=True, eq=False)
class Splits:
    """`features` and `cuts` are as in `Trees`. `order` puts each node's left rows first."""

    features: Ints
    cuts: Ints
    subsets: Bools
    order: Ints
    middles: Ints

    @classmethod
    def best(
        cls,
        binning: Binning,
        codes: Codes,
        rows: Ints,
        weights: Floats,
        scores: Floats,
        starts: Ints,
        candidates: Ints,
        n_tried: int,
        least_weight: float,
    ) -> "Splits":
        """Node i has the entries from starts[i] on, and `scores` are times the weights.

        It takes the best of the first `n_tried` of its `candidates` that allow any split.
        """
        n_nodes, widest = len(starts) - 1, binning.sizes[binning.is_unordered].max(initial=0)
        found, order = np.full((3, n_nodes), LEAF, np.int64), np.arange(len(rows))
        subsets = np.zeros(n_nodes * widest, bool)
        n_subsets = _split_nodes(
            codes,
            binning.sizes,
            binning.is_unordered,
            rows,
            weights,
            scores,
            starts,
            candidates,
            n_tried,
            float(least_weight),
            found,
            subsets,
            order,
        )
        return cls(found[0], found[1], subsets[:n_subsets], order, found[2])


@numba.njit(cache=True, nogil=True)
def _split_nodes(
    codes: Any,
    sizes: Any,
    is_unordered: Any,
    rows: Any,
    weights: Any,
    scores: Any,
    starts: Any,
    candidates: Any,
    n_tried: int,
    least: float,
    found: Any,
    subsets: Any,
    order: Any,
) -> int:
    q, n_subsets = scores.shape[1], 0
    # For each code, the sums of the scores and then of the weights.
    sums, total, left = np.zeros((sizes.max(), q + 1)), np.zeros(q + 1), np.zeros(q + 1)
    present, spare = np.empty(sizes.max(), np.int64), np.empty(len(rows), np.int64)
    for node in range(len(starts) - 1):
        start, stop = starts[node], starts[node + 1]
        best, tried = 1e-12, 0
        for feature in candidates[node]:
            for entry in range(start, stop):
                code = codes[feature, rows[entry]]
                for k in range(q):
                    sums[code, k] += scores[entry, k]
                sums[code, q] += weights[entry]
            count = 0
            total[:] = 0
            for code in range(sizes[feature]):
                if sums[code, q] > 0:
                    present[count] = code
                    count += 1
                    for k in range(q + 1):
                        total[k] += sums[code, k]
            if is_unordered[feature]:
                _rank_levels(sums, total, present[:count])
            gain, place = _best_place(sums, total, left, present[:count], least)
            missing_left = present[0] == 0
            if missing_left and not is_unordered[feature]:
                for k in range(1, count):
                    present[k - 1] = present[k]
                present[count - 1] = 0
                other_gain, other_place = _best_place(sums, total, left, present[:count], least)
                # Missing values against all others stands once, with them on the right.
                missing_left = place > 0 and gain > other_gain
                gain, place = (gain, place - 1) if missing_left else (other_gain, other_place)
            if gain > best:
                best, found[0, node], share = gain, feature, 0.0
                for k in range(place + 1):
                    share += sums[present[k], q] / total[q]
                # What no row here has goes with the larger side.
                if is_unordered[feature]:
                    found[1, node] = n_subsets
                    subsets[n_subsets : n_subsets + sizes[feature]] = share > 0.5
                    for k in range(count):
                        subsets[n_subsets + present[k]] = k <= place
                else:
                    above = present[place + 1]
                    top = (present[place] + above - 1) // 2 if above else sizes[feature] - 1
                    found[1, node] = 2 * top + (missing_left if sums[0, q] > 0 else share > 0.5)
            for k in range(count):
                for j in range(q + 1):
                    sums[present[k], j] = 0
            tried += gain > 0
            if tried == n_tried:
                break
        feature, middle, n_right = found[0, node], start, 0
        if feature != LEAF:
            for entry in range(start, stop):
                goes = is_left(
                    codes[feature, rows[entry]], found[1, node], is_unordered[feature], subsets
                )
                order[middle] = spare[n_right] = entry
                middle, n_right = middle + goes, n_right + 1 - goes
            for k in range(n_right):
                order[middle + k] = spare[k]
            n_subsets += sizes[feature] * is_unordered[feature]
        found[2, node] = middle
    return n_subsets


@numba.njit(cache=True, nogil=True, fastmath=True)
def _best_place(sums: Any, total: Any, left: Any, present: Any, least: float) -> tuple[float, int]:
    """The largest two-sample statistic, and the last of the `present` codes that then goes left."""
    q, best, best_place = len(total) - 1, 0.0, 0
    left[:] = 0
    for place in range(len(present) - 1):
        for k in range(q + 1):
            left[k] += sums[present[place], k]
        if min(left[q], total[q] - left[q]) >= least - 1e-9:
            share, square = left[q] / total[q], 0.0
            for k in range(q):
                square += (left[k] - share * total[k]) ** 2
            if square > best * left[q] * (1 - share):
                best, best_place = square / (left[q] * (1 - share)), place
    return best, best_place


@numba.njit(cache=True, nogil=True)
def _rank_levels(sums: Any, total: Any, present: Any) -> None:
    """Sort the levels along the direction in which their mean scores differ most."""
    q = len(total) - 1
    direction, places = np.ones(q), np.zeros(len(present))
    for _ in range(6):
        pulled, size = np.zeros(q), 1e-300
        for index, code in enumerate(present):
            places[index] = 0
            for k in range(q):
                places[index] += direction[k] * (
                    sums[code, k] / sums[code, q] - total[k] / total[q]
                )
            for k in range(q):
                pulled[k] += places[index] * (sums[code, k] - sums[code, q] * total[k] / total[q])
                size = max(size, abs(pulled[k]))
        for k in range(q):
            direction[k] = pulled[k] / size
    for index in range(1, len(present)):
        while index and places[index - 1] > places[index]:
            places[index - 1], places[index] = places[index], places[index - 1]
            present[index - 1], present[index] = present[index], present[index - 1]
            index -= 1
