"""The integral over the effects of some whole groups, by adaptive Gauss-Hermite quadrature.

The nodes sit at the effects' mode and follow the curvature there; a single node is Laplace's
approximation. The gradient follows the nodes' moves too, so it is exact for any number of them.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import scipy.special

from trams.core.arrays import Floats
from trams.core.dense_terms import DenseTerms
from trams.core.mixed.effects import Layout, Mode, spread_out
from trams.core.row_likelihood import RowTerms
from trams.core.tile_sums import row_scores

_NUDGE = 1e-4  # of h, for the row likelihood's third derivatives


@cache
def _grid(n_nodes: int, width: int) -> tuple[Floats, Floats]:
    """(nodes, width), and the log weights for a function that holds its own normal density."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
    which = np.indices([n_nodes] * width).reshape(width, -1).T
    return nodes[which], (np.log(weights / weights.sum()) + nodes**2 / 2)[which].sum(axis=1)


@dataclass(frozen=True)
class Laplace:
    """`factor` is L, whose free entries follow the other parameters in every result.

    The weights of `dense` act inside the integral, and those of the groups, `outer`, outside it.
    """

    layout: Layout
    dense: DenseTerms
    factor: Floats
    mode: Mode
    outer: Floats

    @cached_property
    def _weighted(self) -> DenseTerms:
        return replace(self.dense, weights=self.dense.weights * self.outer[self.layout.groups])

    @property
    def _log_volume(self) -> float:
        """Of the nodes' spread, with the Jacobian of the response's axis."""
        curvature = self.mode.curvature
        by_group = np.log(curvature.roots.diagonal(0, 1, 2)).sum(axis=1)
        return float(self.outer @ by_group - curvature.log_rest / 2 + self.dense.log_jacobian)

    @cached_property
    def _by_effect(self) -> Floats:
        own = self.outer.repeat(self.layout.width)
        return np.pad(own, (0, self.layout.size - len(own)), constant_values=1)

    @cached_property
    def loadings(self) -> Floats:
        return self.layout.columns @ self.factor

    @property
    def value(self) -> float:
        mode = self.mode
        joint = self._weighted.weights @ mode.terms.value - self._by_effect @ mode.effects**2 / 2
        return float(joint) + self._log_volume

    def moments(self) -> list[tuple[Floats, Floats]]:
        """For each grouping, the means and covariances of its groups' u, given their rows."""
        ends = np.cumsum([groups * width for groups, width in self.layout.shapes])
        means = np.split(self.mode.effects, ends[:-1])
        covariances = self.mode.curvature.inverse()[0]
        return [(m.reshape(len(c), -1), c) for m, c in zip(means, covariances, strict=True)]

    def _at_fixed_nodes(self) -> tuple[RowTerms, Floats]:
        """Each term's derivatives, and those by its loadings, with the nodes held still."""
        terms = self.mode.terms
        return terms, terms.d_h[:, None] * self.mode.effects[self.layout.places]

    def _by_placement(self) -> tuple[Floats, Floats]:
        """The value's derivative by the mode, and for each term -2 times that by the curvature."""
        return np.zeros(self.layout.size), self.mode.curvature.inverse()[1]

    @cached_property
    def _derivatives(self) -> tuple[RowTerms, Floats]:
        """Unweighted: by each term's h and rise, and by the entries of L."""
        layout, mode, at = self.layout, self.mode, self.mode.terms
        (terms, by_loadings), (by_mode, inverse) = self._at_fixed_nodes(), self._by_placement()
        pulled = (inverse * self.loadings[:, None]).sum(axis=2)
        half_variance = (pulled * self.loadings).sum(axis=1) / 2
        nudged = self.dense.at(mode.moves[:, None] + [-_NUDGE, _NUDGE])
        d_h, d_r = (
            half_variance * np.diff(own)[:, 0] / (2 * _NUDGE) for own in (nudged.d_hh, nudged.d_hr)
        )
        design = spread_out(self.loadings, layout.places, layout.size)
        drift = mode.curvature.solve(by_mode + design @ (self.dense.weights * d_h))[layout.places]
        moves = (drift * self.loadings).sum(axis=1)
        d_h, d_r = d_h + moves * at.d_hh, d_r + moves * at.d_hr
        by_loadings = by_loadings + d_h[:, None] * mode.effects[layout.places]
        by_loadings += at.d_h[:, None] * drift + at.d_hh[:, None] * pulled
        line, column = np.nonzero(layout.pattern)
        by_factor = layout.columns[:, line] * by_loadings[:, column]
        return terms._replace(d_h=terms.d_h + d_h, d_r=terms.d_r + d_r), by_factor

    @property
    def d_h(self) -> Floats:
        return self._derivatives[0].d_h

    def scores(self) -> Floats:
        """(terms, parameters), unweighted. Only their sums over groups are independent."""
        terms, by_factor = self._derivatives
        return np.hstack([row_scores(terms, self.dense.by_h, self.dense.by_rise).T, by_factor])

    def gradient(self) -> Floats:
        (terms, by_factor), dense = self._derivatives, self._weighted
        gradient = dense.by_h @ (dense.weights * terms.d_h)
        gradient[: len(dense.by_rise)] += dense.by_rise @ (dense.weights * terms.d_r)
        return np.r_[gradient, dense.weights @ by_factor]

    def hessian(self) -> Floats:
        """Without the determinant's part, and with zeros for L."""
        dense, terms = self.dense, self.mode.terms
        mixed = row_scores(
            terms._replace(d_h=terms.d_hh, d_r=terms.d_hr), dense.by_h, dense.by_rise
        )
        weighted = dense.weights[:, None] * self.loadings
        crossing = spread_out(weighted, self.layout.places, self.layout.size) @ mixed.T
        carried = (crossing.T * self._by_effect) @ self.mode.curvature.solve(crossing)
        hessian = self._weighted.summed(terms)[1] + carried
        return np.pad(hessian, (0, int(self.layout.pattern.sum())))


@dataclass(frozen=True)
class Quadrature(Laplace):
    """For one grouping, with `n_nodes` along each of its effects."""

    n_nodes: int

    @cached_property
    def _nodes(self) -> Floats:
        """(groups, nodes, width)."""
        centres = self.mode.effects.reshape(-1, 1, self.layout.width)
        return centres + _grid(self.n_nodes, self.layout.width)[0] @ self.mode.curvature.roots.mT

    @cached_property
    def _terms(self) -> RowTerms:
        reach = (self.loadings[:, None] @ self.mode.curvature.roots[self.layout.groups])[:, 0]
        grid = _grid(self.n_nodes, self.layout.width)[0]
        return self.dense.at(self.mode.moves[:, None] + reach @ grid.T)

    @cached_property
    def _posterior(self) -> tuple[Floats, float]:
        """(groups, nodes) shares, and the sum of the logs of what they were divided by."""
        joint = self.layout.by_group(self.dense.weights[:, None] * self._terms.value)
        joint += _grid(self.n_nodes, self.layout.width)[1] - (self._nodes**2).sum(axis=2) / 2
        joint[np.isnan(joint)] = -np.inf  # a node so far out that two infinities met
        totals = scipy.special.logsumexp(joint, axis=1, keepdims=True)
        shares = np.exp(joint - totals)
        if not shares.all():  # their derivatives may have overflowed
            empty = (shares == 0)[self.layout.groups]
            for own in self._terms:
                own[empty] = 0
        return shares, float(self.outer @ totals[:, 0])

    @property
    def value(self) -> float:
        return self._posterior[1] + self._log_volume

    def moments(self) -> list[tuple[Floats, Floats]]:
        shares = self._posterior[0][:, :, None]
        means = (shares * self._nodes).sum(axis=1)
        centred = self._nodes - means[:, None]
        return [(means, (shares * centred).mT @ centred)]

    @cached_property
    def _shares(self) -> Floats:
        return self._posterior[0][self.layout.groups]

    def _times_effects(self, values: Floats) -> Floats:
        """(terms, width): the mean of values · u over the nodes."""
        layout, weighted = self.layout, self._shares * values
        standard = weighted @ _grid(self.n_nodes, layout.width)[0]
        spread = (self.mode.curvature.roots[layout.groups] * standard[:, None]).sum(axis=2)
        return spread + weighted.sum(axis=1, keepdims=True) * self.mode.effects[layout.places]

    @cached_property
    def _means(self) -> RowTerms:
        return RowTerms(*(np.einsum("ik,ik->i", self._shares, own) for own in self._terms))

    def _at_fixed_nodes(self) -> tuple[RowTerms, Floats]:
        return self._means, self._times_effects(self._terms.d_h)

    def _by_node(self, values: Floats, columns: Floats) -> Floats:
        """(groups, nodes, columns): each group's weighted sums of values · columns."""
        n_groups, n_nodes = self._nodes.shape[:2]
        places = self.layout.groups[:, None] * n_nodes + np.arange(n_nodes)
        sums = spread_out(self.dense.weights[:, None] * values, places, n_groups * n_nodes)
        return (sums @ columns).reshape(n_groups, n_nodes, -1)

    @cached_property
    def _pulls(self) -> Floats:
        return self._by_node(self._terms.d_h, self.layout.columns)

    def _by_placement(self) -> tuple[Floats, Floats]:
        roots, width = self.mode.curvature.roots, self.layout.width
        slopes = self._posterior[0][:, :, None] * (self._pulls @ self.factor - self._nodes)
        # By parts this is 0 for an exact integral. The roots are triangular, so half of it counts.
        gap = np.triu(roots.mT @ slopes.mT @ _grid(self.n_nodes, width)[0] + np.eye(width))
        inverse = roots @ (gap + np.triu(gap, 1).mT) @ roots.mT
        return slopes.sum(axis=1).ravel(), inverse[self.layout.groups]

    def hessian(self) -> Floats:
        """Louis's: the mean of the Hessians at the nodes, plus the variance of the scores."""
        dense, layout, shares = self._weighted, self.layout, self._posterior[0][:, :, None]
        weighted = shares * self.outer[:, None, None]
        terms, (line, column) = self._terms, np.nonzero(layout.pattern)
        columns = dense.weights[:, None] * layout.columns[:, line]
        crossing = dense.by_h @ (columns * self._times_effects(terms.d_hh)[:, column])
        by_rise = dense.by_rise @ (columns * self._times_effects(terms.d_hr)[:, column])
        crossing[: len(by_rise)] += by_rise
        among, effects = np.empty((len(line), len(line))), self._nodes[:, :, column]
        for j in range(layout.width):
            bends = self._by_node(terms.d_hh, layout.columns * layout.columns[:, [j]])[:, :, line]
            own = (weighted * effects)[:, :, line == j]
            among[line == j] = np.tensordot(own, bends * effects, ((0, 1), (0, 1)))
        scores = self._by_node(terms.d_h, dense.by_h.T)
        scores[:, :, : len(by_rise)] += self._by_node(terms.d_r, dense.by_rise.T)
        scores = np.concatenate([scores, self._pulls[:, :, line] * effects], axis=2)
        scores = (scores - shares.mT @ scores) * np.sqrt(weighted)
        scores = scores.reshape(-1, scores.shape[2])
        means = np.block([[dense.summed(self._means)[1], crossing], [crossing.T, among]])
        return means + scores.T @ scores
