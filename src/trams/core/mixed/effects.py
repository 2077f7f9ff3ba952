"""Standardised random effects u: how they move h, their mode, and the curvature there.

The effects of a grouping are L·u, so each term's h moves by its *loadings* Lᵀz times its group's u.
The first grouping's part of the curvature is a block for each group; that of the others is dense.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy.sparse import bsr_array, csc_array

from trams.core.arrays import Floats, Ints
from trams.core.dense_terms import DenseTerms
from trams.core.predictor import Grouping
from trams.core.row_likelihood import RowTerms

_MODE_ITERATIONS = 200
_MODE_TOLERANCE = 1e-10


class Layout:
    """Where in u each term's effects stand. It does not depend on the parameters."""

    def __init__(self, groupings: Sequence[Grouping], rows: Ints) -> None:
        self.shapes: list[tuple[int, int]] = []  # each grouping's groups and columns
        places, self.size = [], 0
        for grouping in groupings:
            found, codes = np.unique(grouping.codes, return_inverse=True)
            width = len(grouping.columns)
            places.append(self.size + codes[rows, None] * width + np.arange(width))
            self.shapes.append((len(found), width))
            self.size += len(found) * width
        self.places: Ints = np.hstack(places)
        self.columns: Floats = np.vstack([own.columns[:, rows] for own in groupings]).T
        self.pattern = scipy.linalg.block_diag(*(own.pattern for own in groupings)).astype(bool)
        self.n_groups, self.width = self.shapes[0]
        self.n_first = self.n_groups * self.width
        self.is_crossed = len(groupings) > 1
        self.groups = self.places[:, 0] // self.width
        # A unit is a set of effects that is independent of all others.
        n_units = 1 if self.is_crossed else self.n_groups
        self.unit_of_effect = np.arange(self.size) * n_units // self.size
        self.by_unit = spread_out(np.ones(len(rows)), self.groups * (n_units > 1), n_units)

    def by_group(self, values: Floats) -> Floats:
        """Sums over each group of the first grouping, along the first axis."""
        flat = values.reshape(len(values), int(np.prod(values.shape[1:])))
        return (self._members @ flat).reshape(self.n_groups, *values.shape[1:])

    @cached_property
    def _members(self) -> csc_array:
        return spread_out(np.ones(len(self.groups)), self.groups, self.n_groups)


def spread_out(values: Floats, places: Ints, size: int) -> csc_array:
    """The matrix whose column i holds `values[i]` at the lines `places[i]`."""
    starts = np.arange(len(values) + 1) * int(np.prod(values.shape[1:]))
    return csc_array((values.ravel(), places.ravel(), starts), (size, len(values)))


class Curvature:
    """I + AᵀWA for the loadings A, factored. Raises LinAlgError unless it is positive definite."""

    def __init__(self, layout: Layout, loadings: Floats, information: Floats) -> None:
        self._layout, width, n_first = layout, layout.width, layout.n_first
        first = loadings[:, :width]
        blocks = layout.by_group((information[:, None] * first)[:, :, None] * first[:, None])
        blocks += np.eye(width)
        if not np.isfinite(blocks).all() or (blocks[:, 0, 0] <= 0).any():
            raise np.linalg.LinAlgError
        # (groups, width, width): upper triangular, and its square is each block's inverse.
        self.roots = blocks**-0.5 if width == 1 else np.linalg.inv(np.linalg.cholesky(blocks)).mT
        self._inverses = self.roots @ self.roots.mT
        self.log_rest = 0.0  # the part of the log-determinant that is not the blocks'
        if layout.is_crossed:
            whole = spread_out(loadings, layout.places, layout.size)
            rest = whole.tocsr()[n_first:]
            crossing = (whole @ (rest * information).T).tocsr()
            steps = np.arange(layout.n_groups + 1)
            self._link = bsr_array((self._inverses, steps[:-1], steps)).tocsr() @ crossing[:n_first]
            schur = (crossing[n_first:] - crossing[:n_first].T @ self._link).toarray()
            self._schur = scipy.linalg.cho_factor(schur + np.eye(len(schur)), check_finite=False)
            self.log_rest = 2 * float(np.log(self._schur[0].diagonal()).sum())

    def solve(self, right: Floats) -> Floats:
        layout = self._layout
        head, tail = right[: layout.n_first], right[layout.n_first :]
        first = (self._inverses @ head.reshape(*layout.shapes[0], -1)).reshape(head.shape)
        if not layout.is_crossed:
            return first
        rest = scipy.linalg.cho_solve(self._schur, tail - self._link.T @ head, check_finite=False)
        return np.concatenate([first - self._link @ rest, rest])

    def inverse(self) -> tuple[list[Floats], Floats]:
        """The inverse among the effects of each group, by grouping; and among each term's."""
        layout, width = self._layout, self._layout.width
        if not layout.is_crossed:
            return [self._inverses], self._inverses[layout.groups]
        rest = scipy.linalg.cho_solve(self._schur, np.eye(layout.size - layout.n_first))
        between = -(self._link @ rest)
        blocks = [self._inverses.copy()]
        for j, k in np.ndindex(width, width):
            blocks[0][:, j, k] -= (self._link[j::width] * between[k::width]).sum(axis=1)
        start = 0
        for n_groups, size in layout.shapes[1:]:
            own = start + np.arange(n_groups * size).reshape(n_groups, size)
            blocks.append(rest[own[:, :, None], own[:, None]])
            start += own.size
        first, others = layout.places[:, :width], layout.places[:, width:] - layout.n_first
        crossing = between[first[:, :, None], others[:, None]]
        among = rest[others[:, :, None], others[:, None]]
        return blocks, np.block([[blocks[0][layout.groups], crossing], [crossing.mT, among]])


@dataclass(frozen=True)
class Mode:
    effects: Floats
    moves: Floats  # of each term's h
    terms: RowTerms
    curvature: Curvature


def find_mode(layout: Layout, dense: DenseTerms, loadings: Floats, start: Floats) -> Mode:
    """Newton's method, with a step length for each unit. Raises LinAlgError if there is none."""
    design = spread_out(loadings, layout.places, layout.size)

    def at(effects: Floats) -> tuple[Floats, RowTerms, Floats]:
        moves = (loadings * effects[layout.places]).sum(axis=1)
        terms = RowTerms(*(own[:, 0] for own in dense.at(moves[:, None])))
        prior = np.bincount(layout.unit_of_effect, effects**2) / 2
        return moves, terms, layout.by_unit @ (dense.weights * terms.value) - prior

    effects = start
    moves, terms, values = at(effects)
    for _ in range(_MODE_ITERATIONS):
        information = -dense.weights * terms.d_hh
        try:
            curvature = Curvature(layout, loadings, information)
        except np.linalg.LinAlgError:  # away from the mode, truncation or cauchit can be convex
            curvature = Curvature(layout, loadings, np.maximum(information, 0))
        step = curvature.solve(design @ (dense.weights * terms.d_h) - effects)
        if np.abs(step).max() < _MODE_TOLERANCE:
            return Mode(effects, moves, terms, curvature)
        floor = values - 1e-11 * (1 + np.abs(values))
        for _ in range(60):
            moves, terms, values = at(effects + step)
            worse = ~(values >= floor)
            if not worse.any():
                break
            step = np.where(worse[layout.unit_of_effect], step / 2, step)
        else:
            break
        effects = effects + step
    raise np.linalg.LinAlgError
