"""Features as small whole numbers, which is all that a tree needs of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from trams.core.arrays import Bools, Floats, Ints
from trams.data.columns import Labels
from trams.data.features import Features
from trams.data.table import Table

Codes = NDArray[np.uint16]  # (features, rows); 0 is a missing value

_SAMPLED_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class Binning:
    """The numbers come first. Number j has the code k + 1 if it is above k of `edges[j]`."""

    features: Features
    edges: tuple[Floats, ...]
    is_unordered: Bools

    @classmethod
    def learn(cls, features: Features, table: Table, most: int) -> "Binning":
        edges = tuple(_edges(values, most) for values in features.numbers(table).T)
        columns = (table[design.variables[0]] for design in features.factors)
        unordered = [not (isinstance(own, Labels) and own.ordered) for own in columns]
        return cls(features, edges, np.array([False] * len(edges) + unordered, bool))

    @cached_property
    def sizes(self) -> Ints:
        """How many codes each feature has."""
        counts = [len(own) + 1 for own in self.edges] + self.features.n_levels
        return np.array(counts, np.int64) + 1

    def codes(self, table: Table) -> Codes:
        codes = np.empty((len(self.sizes), len(table)), np.uint16)
        for line, edges, values in zip(
            codes, self.edges, self.features.numbers(table).T, strict=False
        ):
            line[:] = np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))
        codes[len(self.edges) :] = 1 + self.features.codes(table).T
        return codes

    def rules(self, feature: int, goes_left: Bools, seen: Bools) -> tuple[str, str]:
        """A split's two sides in words, from which codes go left and which occurred."""
        name, texts = self.features.names[feature], []
        for side in (goes_left, ~goes_left):
            if not (side & seen)[1:].any():
                texts.append(f"{name} is missing")
                continue
            if feature >= len(self.edges):
                levels = self.features.factors[feature - len(self.edges)].factors[0].levels or ()
                chosen = ", ".join(str(levels[i]) for i in np.flatnonzero((side & seen)[1:]))
                text = f"{name} in {{{chosen}}}"
            elif side[1:].all():
                text = f"{name} is known"
            else:
                edge = self.edges[feature][goes_left[1:].sum() - 1]
                text = f"{name} {'<=' if side[1] else '>'} {edge:.10g}"
            texts.append(text + " or missing" * bool(side[0] and seen[0]))
        return texts[0], texts[1]


def _edges(values: Floats, most: int) -> Floats:
    """Midway between neighbouring values; of many values, at evenly spaced ranks."""
    values = values[~np.isnan(values)]
    if len(values) > _SAMPLED_ROWS:
        values = np.random.default_rng(0).choice(values, _SAMPLED_ROWS)
    distinct, counts = np.unique(values, return_counts=True)
    below = np.arange(len(distinct) - 1)
    if len(distinct) > most:
        ranks = np.searchsorted(np.cumsum(counts), np.arange(1, most) * len(values) / most)
        below = np.unique(np.minimum(ranks, len(distinct) - 2))
    return distinct[below] + (distinct[below + 1] - distinct[below]) / 2
