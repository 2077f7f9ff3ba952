"""A fitted model's random effects as plain data: their spread, and each group's own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError
from trams.core.mixture import over_shifts
from trams.core.predictor import Grouping
from trams.core.transformed import TransformedDistribution
from trams.data import limits
from trams.data.formula import variables_of
from trams.data.random_terms import RandomDesign
from trams.data.table import Table

EFFECTS = ("predictive", "conditional", "marginal", "zero")
_NUDGE = 1e-6
_NEGLIGIBLE = 1e-4  # a spread on the scale of h


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """`params` holds the free entries of each design's Cholesky factor L, for its whitened columns.

    A group's effects move h by its columns times L·u. `moments` holds, for each design, the means
    and covariances of its groups' u given their rows. `effects` says what predictions do with them.
    """

    designs: tuple[RandomDesign, ...]
    params: Floats
    n_nodes: int
    moments: tuple[tuple[Floats, Floats], ...] = ()
    effects: str = "predictive"

    def factors(self, params: Floats | None = None) -> Iterator[Floats]:
        rest = self.params if params is None else params
        for design in self.designs:
            factor, size = np.zeros(design.pattern.shape), design.pattern.sum()
            factor[design.pattern], rest = rest[:size], rest[size:]
            yield factor

    @property
    def names(self) -> list[str]:
        return [
            f"sd({own.names[j]} | {own.name})"
            if j == k
            else f"cor({own.names[k]}, {own.names[j]} | {own.name})"
            for own in self.designs
            for j, k in zip(*_entries(own), strict=True)
        ]

    def to_user(self, params: Floats) -> Floats:
        values = []
        for design, factor in zip(self.designs, self.factors(params), strict=True):
            root = design.whitening.T @ factor
            spreads = np.linalg.norm(root, axis=1)
            unit = root / np.where(spreads > 0, spreads, 1.0)[:, None]
            table = np.clip(unit @ unit.T, -1, 1)
            np.fill_diagonal(table, spreads)
            values.append(table[_entries(design)])
        return np.concatenate(values)

    @cached_property
    def values(self) -> Floats:
        """Standard deviations and correlations, in the order of `names`."""
        return self.to_user(self.params)

    def jacobian(self) -> Floats:
        nudges = _NUDGE * np.eye(len(self.params))
        lines = [self.to_user(self.params + d) - self.to_user(self.params - d) for d in nudges]
        return np.array(lines).T / (2 * _NUDGE)

    def with_values(self, values: Floats) -> "RandomEffects":
        if np.array_equal(values, self.values):
            return self
        params = []
        for design in self.designs:
            table, size = np.zeros(design.pattern.shape), design.pattern.sum()
            table[_entries(design)], values = values[:size], values[size:]
            spreads, below = table.diagonal(), np.tril(table, -1)
            shares, axes = np.linalg.eigh(below + below.T + np.eye(len(table)))
            if spreads.min() < 0 or shares.min() < -1e-9:
                raise InputError(f"These sds and correlations of {design.name!r} are not possible.")
            root = spreads[:, None] * axes * np.sqrt(np.maximum(shares, 0))
            whitened = np.linalg.solve(design.whitening.T, root)
            params.append(np.linalg.qr(whitened.T).R.T[design.pattern])
        return self.at(np.concatenate(params))

    def at(self, params: Floats) -> "RandomEffects":
        """With other spreads. Each known group keeps its effects, as far as those allow."""
        moments = []
        for old, new, (means, covariances) in zip(
            self.factors(), self.factors(params), self.moments, strict=True
        ):
            turn = np.linalg.pinv(new) @ old
            moments.append((means @ turn.T, turn @ covariances @ turn.T))
        return replace(self, params=params, moments=tuple(moments))

    @property
    def singular(self) -> list[str]:
        """The groupings that do not vary in some direction."""
        pairs = zip(self.designs, self.factors(), strict=True)
        return [own.name for own, factor in pairs if np.abs(factor.diagonal()).min() < _NEGLIGIBLE]

    @property
    def vanishes(self) -> Bools:
        """For each of the `values`, whether it is an sd of 0 or one of its correlations."""
        found = []
        for design, factor in zip(self.designs, self.factors(), strict=True):
            spreads = np.linalg.norm(design.whitening.T @ factor, axis=1)
            vanishes = spreads < _NEGLIGIBLE * np.linalg.norm(design.whitening, axis=0)
            line, column = _entries(design)
            found.append(vanishes[line] | vanishes[column])
        return np.concatenate(found)

    @property
    def is_at_edge(self) -> Bools:
        is_correlation = np.array([name.startswith("cor(") for name in self.names])
        return self.vanishes | (is_correlation & (np.abs(self.values) > 1 - 1e-7))

    def variables(self, effects: str = "predictive") -> list[str]:
        """Those that predictions read."""
        names = [name for own in self.designs for name in own.slope_variables if effects != "zero"]
        if effects in ("predictive", "conditional"):
            names += [name for own in self.designs for name in variables_of(own.group)]
        return names

    def _moves(self, table: Table) -> Iterator[tuple[Floats, Floats]]:
        """For each design, the mean and the variance of what it adds to each complete row's h."""
        for design, factor, (means, covariances) in zip(
            self.designs, self.factors(), self.moments, strict=True
        ):
            loadings = design.columns(table).T @ factor
            mean, variance = np.zeros(len(table)), (loadings**2).sum(axis=1)
            if self.effects != "marginal":
                groups = design.known(table)
                rows = np.flatnonzero(groups >= 0)
                own, groups = loadings[rows], groups[rows]
                mean[rows] = (own * means[groups]).sum(axis=1)
                variance[rows] = np.einsum("ij,ijk,ik->i", own, covariances[groups], own)
                variance[rows] *= self.effects == "predictive"
            yield mean, np.maximum(variance, 0)

    def added_to(
        self, distribution: TransformedDistribution, table: Table, as_mixture: bool = False
    ) -> Distribution:
        if self.effects == "zero":
            return distribution
        variables = self.variables(self.effects)
        rows = np.flatnonzero(table.complete(variables))
        mean, variance = np.full(len(table), np.nan), np.zeros(len(table))
        mean[rows], variance[rows] = np.sum(list(self._moves(table.take(variables, rows))), axis=0)
        distribution = replace(distribution, shift=distribution.shift + mean)
        if variance.any() and (as_mixture or distribution.link.name != "probit"):
            return over_shifts(distribution, np.sqrt(variance))
        total = np.sqrt(1 + variance)
        return replace(
            distribution, shift=distribution.shift / total, scale=distribution.scale / total
        )

    def drawn(self, table: Table, size: int, rng: np.random.Generator) -> Floats:
        """(rows, size): what the effects add to h, with one draw for all rows of a group."""
        variables = self.variables()
        rows = np.flatnonzero(table.complete(variables))
        part, moves = table.take(variables, rows), np.full((len(table), size), np.nan)
        moves[rows] = 0
        for design, factor, (means, covariances) in zip(
            self.designs, self.factors(), self.moments, strict=True
        ):
            grouping = design.grouping(part)
            known = design.known(part)[np.unique(grouping.codes, return_index=True)[1]]
            effects = rng.standard_normal((len(known), len(factor), size))
            own = np.flatnonzero((known >= 0) & (self.effects != "marginal"))
            variances, axes = np.linalg.eigh(covariances[known[own]])
            roots = (
                axes * np.sqrt(np.maximum(variances, 0))[:, None] * (self.effects == "predictive")
            )
            effects[own] = means[known[own], :, None] + roots @ effects[own]
            moves[rows] += np.einsum(
                "ji,ijk->ik", factor.T @ grouping.columns, effects[grouping.codes]
            )
        return moves

    def check(self) -> None:
        shapes = [(len(own.levels), len(own.names)) for own in self.designs]
        is_whole = len(self.names) == len(self.params) == len(self.values) and all(
            means.shape == shape and covariances.shape == (*shape, shape[1])
            for shape, (means, covariances) in zip(shapes, self.moments, strict=True)
        )
        if not is_whole or self.effects not in EFFECTS or not np.isfinite(self.values).all():
            raise ValueError("its random effects do not match their terms")


def _entries(design: RandomDesign) -> tuple[Ints, Ints]:
    """Of the standard deviations, and then of the correlations."""
    line, column = np.nonzero(design.pattern)
    order = np.argsort(line != column, kind="stable")
    return line[order], column[order]


def largest_first(designs: Sequence[RandomDesign], n_nodes: int | None) -> tuple[RandomDesign, ...]:
    """Refuses what is too large to integrate."""
    ordered = sorted(designs, key=lambda own: -len(own.levels) * len(own.names))
    first, *others = (len(own.levels) * len(own.names) for own in ordered)
    what = f"random effects beside those of {ordered[0].name!r}"
    limits.check_limit(
        what, sum(others), min(limits.CROSSED_EFFECTS, limits.CROSSED_PAIRS // first)
    )
    if others and n_nodes not in (None, 1):
        raise InputError("Several groupings need Laplace's approximation. Leave out n_nodes.")
    points = float(n_nodes or 1) ** len(ordered[0].names)
    limits.check_limit("quadrature points", points, limits.QUADRATURE_POINTS, "Lower n_nodes.")
    return tuple(ordered)


def are_within(groupings: Sequence[Grouping], clusters: Ints) -> bool:
    """Whether each group lies in one cluster."""
    for grouping in groupings:
        cluster_of = np.zeros(grouping.codes.max() + 1, clusters.dtype)
        cluster_of[grouping.codes] = clusters
        if (cluster_of[grouping.codes] != clusters).any():
            return False
    return True


def independent_units(groupings: Sequence[Grouping], clusters: Ints | None) -> Ints | None:
    """The clusters, or else the outermost groups, if no random effect links two of them."""
    if not groupings:
        return clusters
    units = min((own.codes for own in groupings), key=np.max) if clusters is None else clusters
    if not are_within(groupings, units):
        raise InputError(
            "Sandwich errors and the case bootstrap need clusters that hold each random effect's "
            "groups whole, which crossed groupings rule out. Use the model's own errors, or the "
            "parametric bootstrap."
        )
    return units
