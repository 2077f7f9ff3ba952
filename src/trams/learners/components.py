"""Component-wise base learners: each step fits a line or a spline in the one best feature."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.sparse
from scipy.interpolate import BSpline
from scipy.sparse import csr_array

from trams.core.arrays import Floats, Ints
from trams.data.features import Features
from trams.data.table import Table

_PIECES = 16
_SPLINE_DF = 4.0
_TAIL = 0.005
_LONGEST_STEP = 3.0  # in the root mean square, on the scale of h


@dataclass(frozen=True, eq=False)
class Expansion:
    """Each feature's columns. A number's first one marks a missing value, as does a factor's."""

    features: Features
    centres: Floats
    spreads: Floats
    reach: Floats  # (2, numbers): the values beyond which a function is flat
    knots: tuple[Floats, ...]  # empty where a number enters as a line

    @classmethod
    def learn(cls, features: Features, table: Table, is_curved: bool, is_tame: bool) -> "Expansion":
        numbers = features.numbers(table)
        reach = np.tile([[-np.inf], [np.inf]], numbers.shape[1])
        if is_tame and numbers.size:
            reach = np.nanquantile(numbers, [_TAIL, 1 - _TAIL], axis=0)
        numbers = np.clip(numbers, *reach)
        centres, spreads = np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)
        spreads = np.where(spreads > 1e-15 * np.abs(centres), spreads, np.inf)
        p = np.linspace(0, 1, _PIECES + 1)
        knots = [np.unique(np.nanquantile(own, p)) for own in ((numbers - centres) / spreads).T]
        return cls(
            features,
            centres,
            spreads,
            reach,
            tuple(own if is_curved and len(own) > 3 else own[:0] for own in knots),
        )

    def blocks(self, table: Table) -> list[csr_array]:
        blocks, numbers = (
            [],
            (np.clip(self.features.numbers(table), *self.reach) - self.centres) / self.spreads,
        )
        for values, knots in zip(numbers.T, self.knots, strict=True):
            missing, columns = np.isnan(values)[:, None], np.nan_to_num(values)[:, None]
            if len(knots):  # flat beyond the training data
                padded = np.pad(knots, 3, "edge")
                columns = BSpline.design_matrix(
                    np.clip(columns[:, 0], knots[0], knots[-1]), padded, 3
                )
            blocks.append(
                scipy.sparse.hstack([csr_array(missing * 1.0), csr_array(columns)], "csr")
            )
        for codes, n_levels in zip(
            self.features.codes(table).T, self.features.n_levels, strict=True
        ):
            entries = np.ones(len(table)), codes + 1, np.arange(len(table) + 1)
            blocks.append(csr_array(entries, (len(table), n_levels + 1)))
        return blocks


@dataclass(frozen=True, eq=False)
class Additive:
    """A sum of one function for each feature."""

    expansion: Expansion
    coefficients: Floats  # (columns, outputs)
    constant: Floats

    def predict(self, table: Table) -> Floats:
        if not len(table):
            return np.empty((0, len(self.constant)))
        return (
            scipy.sparse.hstack(self.expansion.blocks(table), "csr") @ self.coefficients
            + self.constant
        )

    def check(self) -> None:
        if (
            not np.isfinite(self.coefficients).all()
            or self.coefficients.shape[1:] != self.constant.shape
        ):
            raise ValueError("its boosted coefficients are not usable")


class Components:
    """All features get the same degrees of freedom, so that none is chosen for being flexible."""

    def __init__(
        self, expansion: Expansion, table: Table, weights: Floats, n_outputs: int, df: float
    ) -> None:
        """`weights` is (folds, rows)."""
        self._expansion, self._weights, self._blocks = expansion, weights, expansion.blocks(table)
        self._design = scipy.sparse.hstack(self._blocks, "csc").T
        self._edges = np.cumsum([0, *(block.shape[1] for block in self._blocks)])
        self._means = (self._design @ weights.T) / weights.sum(axis=1)
        knots = [*expansion.knots, *[None] * len(expansion.features.factors)]
        self._smoothers = [
            scipy.sparse.block_diag(
                [
                    _smoother(block, own, k, df)
                    for block, k in zip(self._blocks, knots, strict=True)
                ],
                "csr",
            )
            for own in weights
        ]
        self._n_outputs, self._scale = n_outputs, 1.0
        self._steps: list[list[tuple[int, int, Floats, float]]] = []

    def step(self, gradient: Floats, curvature: Floats, rates: Floats) -> Floats:
        """The change in the (folds, outputs, rows) values, from weighted derivatives by them."""
        change, taken = np.zeros(gradient.shape), []
        pulls = (self._design @ gradient.reshape(-1, gradient.shape[2]).T).reshape(
            -1, *gradient.shape[:2]
        )
        pulls -= self._means[:, :, None] * gradient.sum(axis=2)
        for fold, smoother in enumerate(self._smoothers):
            fits = smoother @ pulls[:, fold]
            gains = np.add.reduceat(fits * pulls[:, fold], self._edges[:-1])
            for output, feature in enumerate(gains.argmax(axis=0)):
                own = slice(*self._edges[feature : feature + 2])
                fit, weights = fits[own, output], self._weights[fold]
                mean = self._means[own, fold] @ fit
                direction = self._blocks[feature] @ fit - mean
                squares = direction**2
                size = np.sqrt(weights @ squares / weights.sum())
                if size > 0:
                    length = min(
                        gains[feature, output] / (curvature[fold, output] @ squares),
                        _LONGEST_STEP / size,
                    )
                    length *= rates[output]
                    change[fold, output] = length * direction
                    taken.append(
                        (output, feature, length / self._scale * fit, length / self._scale * mean)
                    )
        self._steps.append(taken)
        return change

    def rescale(self, factor: float) -> None:
        self._scale *= factor

    def result(self, n_steps: int, scale: float) -> tuple[Additive, Ints]:
        """The folds' average after so many steps, and how often each feature was chosen."""
        coefficients, constant = (
            np.zeros((self._edges[-1], self._n_outputs)),
            np.zeros(self._n_outputs),
        )
        counts, parts = (
            np.zeros(len(self._blocks), int),
            [slice(*pair) for pair in pairwise(self._edges)],
        )
        for output, feature, fit, mean in (own for step in self._steps[:n_steps] for own in step):
            coefficients[parts[feature], output] += fit
            constant[output] -= mean
            counts[feature] += 1
        share = scale / len(self._weights)
        return Additive(self._expansion, share * coefficients, share * constant), counts


def _smoother(block: csr_array, weights: Floats, knots: Floats | None, df: float) -> csr_array:
    """What turns the centred columns' products with a gradient into their penalised fit."""
    totals = block.T @ weights
    if knots is None:  # a factor's levels do not overlap
        sizes = np.where(totals > 0, totals, np.inf)
        seen = totals[totals > 0]
        strength = _strength(seen, df * len(seen) / max(len(seen) - 1, 1))
        return csr_array(scipy.sparse.diags_array(1 / (sizes + strength) * (len(seen) > 1)))
    gram = (block.T @ scipy.sparse.diags_array(weights) @ block).toarray() - np.outer(
        totals, totals
    ) / weights.sum()
    penalty = np.diag(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0)) / weights.sum()
    if len(knots):
        bends = np.diff(np.eye(len(gram) - 1), 2, axis=0)
        penalty = scipy.linalg.block_diag(1e-2, bends.T @ bends + 1e-4 * np.eye(len(gram) - 1))
    values, vectors = scipy.linalg.eigh(gram, penalty)
    kept = values > 1e-9 * max(values.max(), 1e-6)
    values, vectors = values[kept], vectors[:, kept]
    return csr_array(vectors / (values + _strength(values, df)) @ vectors.T)


def _strength(values: Floats, df: float) -> float:
    """The ridge at which Σ value / (value + ridge) falls to df."""
    if len(values) <= df + 1e-9:
        return 0.0
    ends = np.log([1e-12 * values.min(), len(values) * values.max()])
    return float(
        np.exp(
            scipy.optimize.brentq(lambda log: (values / (values + np.exp(log))).sum() - df, *ends)
        )
    )


def components(
    features: Features,
    table: Table,
    weights: Floats,
    n_outputs: int,
    is_curved: bool,
    is_tame: bool,
) -> Components:
    """`is_tame` holds numbers within their bulk: lines in both h and its slopes run wild."""
    expansion = Expansion.learn(features, table, is_curved, is_tame)
    return Components(expansion, table, weights, n_outputs, _SPLINE_DF if is_curved else 1.0)
