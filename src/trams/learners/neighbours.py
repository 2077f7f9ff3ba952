"""A forest's nearest-neighbour weights."""

import numpy as np
from scipy.sparse import csr_array

from trams.core.arrays import Bools, Floats, Ints
from trams.learners.growing import Members


class Neighbours:
    def __init__(self, members: Members, counts: Floats) -> None:
        """`counts` holds how many rows each training row stands for."""
        weights = (
            members.weights if len(members.weights) else np.ones(len(members.rows), np.float32)
        )
        shape = len(members.starts) - 1, len(counts)
        starts = members.starts.astype(np.int32 if len(members.rows) < 2**31 else np.int64)
        self._in_leaf = csr_array((weights, members.rows, starts), shape)
        self._in_leaf.check_format()
        self._totals, self._counts = self._in_leaf.sum(axis=1), counts

    def weights(self, leaves: Ints, used: Bools | None) -> csr_array:
        """(queries, training rows), from the leaves (trees, queries) of the trees that are `used`.

        Each tree shares one vote among its leaf. A query's weights add up to their effective count.
        """
        totals = self._totals[leaves.T]
        votes = np.divide(
            1 if used is None else used.T, totals, out=np.zeros_like(totals), where=totals > 0
        )
        starts = np.arange(0, votes.size + 1, len(leaves), dtype=self._in_leaf.indptr.dtype)
        shape = len(votes), len(self._totals)
        weights = csr_array((votes.ravel(), leaves.T.ravel(), starts), shape) @ self._in_leaf
        values, sizes = weights.data.astype(float), np.diff(weights.indptr)
        firsts, sizes = weights.indptr[:-1][sizes > 0], sizes[sizes > 0]
        squares = values**2 / self._counts.take(weights.indices)
        values *= (np.add.reduceat(values, firsts) / np.add.reduceat(squares, firsts)).repeat(sizes)
        weights.data = values  # the matrix's own `astype` would sort every line
        return weights
