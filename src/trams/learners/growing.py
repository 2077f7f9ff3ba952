"""Growing a forest's trees, all the nodes of one depth at a time.

Each node takes one Newton step from its parent's parameters, and splits on its scores there.
"""

from dataclasses import dataclass, replace

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.links import Link
from trams.learners.batch import Batch, definite, newton_step
from trams.learners.binning import Binning, Codes
from trams.learners.family import Family, Terms
from trams.learners.splits import Splits
from trams.learners.trees import LEAF, Trees

_CACHED_ROWS = 30_000
_GATHER_EVERY = 4  # depths
_LONGEST_STEP = 1.5  # on the scale of h, since no line search follows


@dataclass(frozen=True, eq=False)
class Members:
    """The training rows in each node: rows[starts[node] : starts[node + 1]], with their weights."""

    starts: Ints
    rows: Ints
    weights: Floats  # empty if all are 1

    @classmethod
    def of(cls, nodes: Ints, rows: Ints, weights: Floats, n_nodes: int) -> "Members":
        order = np.argsort(nodes, kind="stable")
        starts = np.r_[0, np.cumsum(np.bincount(nodes, minlength=n_nodes))]
        return cls(starts, rows[order].astype(np.int32), weights[order].astype(np.float32))

    @classmethod
    def joined(cls, parts: list["Members"]) -> "Members":
        sizes = np.concatenate([np.diff(part.starts) for part in parts])
        is_plain = all((part.weights == 1).all() for part in parts)
        weights = np.concatenate([part.weights[: 0 if is_plain else None] for part in parts])
        return cls(
            np.r_[0, np.cumsum(sizes)], np.concatenate([part.rows for part in parts]), weights
        )


@dataclass(frozen=True, eq=False)
class Grower:
    link: Link
    family: Family
    terms: Terms
    binning: Binning
    codes: Codes
    emphasis: Floats  # of each parameter in the splits
    n_tried: int
    least_weight: float
    max_depth: int

    def grow(self, samples: list[Floats], rng: np.random.Generator) -> tuple[Trees, Members]:
        """A tree for each of the samples, which are weights for all rows."""
        used = [np.flatnonzero(sample) for sample in samples]
        rows = np.concatenate(used)
        weights = np.concatenate(
            [sample[found] for sample, found in zip(samples, used, strict=True)]
        )
        sizes, params = np.array([*map(len, used)]), np.tile(self.family.start, (len(used), 1))
        nodes, subsets, ended, first = [], [np.empty(0, bool)], [], 0
        own, sources = self, np.arange(len(samples[0]))  # the rows' data, and where they came from
        for depth in range(self.max_depth + 1):
            if depth % _GATHER_EVERY == 0 and len(rows) > _CACHED_ROWS:
                own, sources, rows = own._gathered(rows), sources[rows], np.arange(len(rows))
            n, owners = len(sizes), np.repeat(np.arange(len(sizes)), sizes)
            lines = np.full((n, 4), LEAF, np.int32)
            nodes.append(lines)
            open_ = (np.bincount(owners, weights, n) >= 2 * self.least_weight - 1e-9) & (
                depth < self.max_depth
            )
            kept = np.repeat(open_, sizes)
            ended.append((first + owners[~kept], sources[rows[~kept]], weights[~kept]))
            if not open_.any():
                break
            rows, weights, sizes, (places,) = (
                rows[kept],
                weights[kept],
                sizes[open_],
                open_.nonzero(),
            )
            starts = np.r_[0, np.cumsum(sizes)]
            params, splits = own._split(rows, weights, starts, params[open_], rng)
            is_split = splits.features != LEAF
            children = first + n + 2 * np.arange(is_split.sum())
            cuts = splits.cuts + sum(map(len, subsets)) * self.binning.is_unordered[splits.features]
            lines[places[is_split]] = np.column_stack(
                [splits.features[is_split], cuts[is_split], children, children + 1]
            )
            subsets.append(splits.subsets)
            kept = np.repeat(is_split, sizes)
            ended.append(
                (
                    np.repeat(first + places[~is_split], sizes[~is_split]),
                    sources[rows[~kept]],
                    weights[~kept],
                )
            )
            rows, weights, first = rows[splits.order[kept]], weights[splits.order[kept]], first + n
            sizes = np.column_stack([splits.middles - starts[:-1], starts[1:] - splits.middles])[
                is_split
            ].ravel()
            params = np.repeat(params[is_split], 2, axis=0)
        trees = Trees(np.arange(len(samples)), np.concatenate(nodes), np.concatenate(subsets))
        leaves, rows, weights = map(np.concatenate, zip(*ended, strict=True))
        return trees, Members.of(leaves, rows, weights, len(trees.nodes))

    def _gathered(self, rows: Ints) -> "Grower":
        """With the rows' data in this order, so that a node's lie together in memory."""
        terms = Terms(self.terms.kinds.take(rows, axis=1), self.terms.design.take(rows, axis=1))
        return replace(self, terms=terms, codes=self.codes.take(rows, axis=1))

    def _split(
        self, rows: Ints, weights: Floats, starts: Ints, params: Floats, rng: np.random.Generator
    ) -> tuple[Floats, Splits]:
        owners = np.repeat(np.arange(len(params)), np.diff(starts))
        batch = Batch(self.link, self.family, self.terms, rows, owners, weights)
        _, gradient, curvature = batch.evaluate(params)
        curvature = definite(curvature)
        step = newton_step(self.family, params, gradient, curvature)
        length = np.sqrt(
            np.abs(np.einsum("nk,nk->n", step, np.nan_to_num(gradient)))
            / np.bincount(owners, weights)
        )
        step *= (_LONGEST_STEP / np.maximum(length, _LONGEST_STEP))[:, None]
        # With the others first, the chosen parameters' scores are cleared of theirs.
        order = np.argsort(self.emphasis > 0, kind="stable")
        chosen = self.emphasis[order] > 0
        whiten = np.linalg.inv(np.linalg.cholesky(curvature[:, order][:, :, order]))
        whiten = whiten[:, chosen][:, :, order.argsort()] * self.emphasis[order][chosen, None]
        scores = batch.scores(step, np.ascontiguousarray(whiten))
        candidates = rng.random((len(params), len(self.codes))).argsort(axis=1)
        options = candidates, self.n_tried, self.least_weight
        return params + step, Splits.best(
            self.binning, self.codes, rows, weights, scores, starts, *options
        )
