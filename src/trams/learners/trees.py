"""Grown trees as flat arrays, and the way of a row down them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numba
import numpy as np

from trams.core.arrays import Bools, Ints
from trams.learners.binning import Binning, Codes

LEAF = -1


@dataclass(frozen=True, eq=False)
class Trees:
    """Each line of `nodes` is (feature, cut, left, right), with LEAF as a leaf's feature.

    An ordered feature goes left up to the code cut // 2, and a missing value does if cut is odd.
    An unordered one goes left where `subsets[cut + code]` is true. Children follow their parent.
    """

    roots: Ints
    nodes: Ints
    subsets: Bools

    @classmethod
    def joined(cls, parts: Sequence["Trees"], binning: Binning) -> "Trees":
        shifted, n_nodes, n_subsets = [], 0, 0
        for part in parts:
            nodes = part.nodes.astype(np.int32)
            nodes[:, 2:] += n_nodes
            nodes[np.append(binning.is_unordered, False)[nodes[:, 0]], 1] += n_subsets
            shifted.append(cls(part.roots + n_nodes, nodes, part.subsets))
            n_nodes, n_subsets = n_nodes + len(nodes), n_subsets + len(part.subsets)
        return cls(
            *(np.concatenate([getattr(own, f.name) for own in shifted]) for f in fields(cls))
        )

    def leaves(self, binning: Binning, codes: Codes) -> Ints:
        """(trees, rows): the node at which each row ends."""
        found = np.empty((len(self.roots), codes.shape[1]), np.int32)
        # Copies, since Numba would compile again for arrays that are read-only or of another type.
        arrays = self.roots.astype(np.int64), self.subsets.copy(), binning.is_unordered.copy()
        _descend(
            np.require(self.nodes, np.int32, ["C", "W"]),
            *arrays,
            np.ascontiguousarray(codes),
            found,
        )
        return found

    def goes_left(self, binning: Binning, node: int) -> Bools:
        """For each code of the node's feature."""
        feature, cut = self.nodes[node, :2]
        if binning.is_unordered[feature]:
            return self.subsets[cut : cut + binning.sizes[feature]]
        return np.r_[cut % 2 == 1, np.arange(1, binning.sizes[feature]) <= cut // 2]

    def check(self, binning: Binning) -> None:
        """Compiled code checks no index, so the trees from a file must be checked first."""
        inner = np.flatnonzero(self.nodes[:, 0] != LEAF)
        feature, cut, *children = self.nodes[inner].astype(np.int64).T
        is_set = binning.is_unordered[feature]
        if not (
            self.nodes.dtype == np.int32
            and (self.roots.ndim, self.subsets.ndim, len(children)) == (1, 1, 2)
            and len(binning.is_unordered) == len(binning.sizes)
            and ((self.roots >= 0) & (self.roots < len(self.nodes))).all()
            and (np.minimum(feature, cut) >= 0).all()
            and all(((own > inner) & (own < len(self.nodes))).all() for own in children)
            and (cut + binning.sizes[feature] <= len(self.subsets))[is_set].all()
        ):
            raise ValueError("its trees do not fit together")


@numba.njit(cache=True, nogil=True, inline="always")
def is_left(code: int, cut: int, unordered: bool, subsets: Any) -> bool:
    if unordered:
        return subsets[cut + code]
    return code <= cut >> 1 if code else cut & 1 == 1


@numba.njit(cache=True, nogil=True)
def _descend(
    nodes: Any, roots: Any, subsets: Any, is_unordered: Any, codes: Any, found: Any
) -> None:
    for tree in range(len(roots)):
        for row in range(codes.shape[1]):
            node = roots[tree]
            while nodes[node, 0] != LEAF:
                feature = nodes[node, 0]
                left = is_left(codes[feature, row], nodes[node, 1], is_unordered[feature], subsets)
                node = nodes[node, 3 - left]
            found[tree, row] = node
