"""The joint likelihood: each margin's own, plus the copula's part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import numpy as np
import scipy.linalg
import scipy.sparse

from trams.core.arrays import Bools, Floats, Ints
from trams.core.banded import BorderedBand
from trams.core.copula.boxes import log_phi
from trams.core.copula.dependence import NARROW, normal_scores, ratio
from trams.core.dense_terms import DenseTerms
from trams.core.likelihood import Likelihood
from trams.core.monotone import Steps
from trams.core.newton import Evaluation, Objective
from trams.core.response import Intervals, Kind, Response
from trams.core.row_likelihood import RowTerms
from trams.core.threads import ordered_map

_NUDGE = 1e-5
_PART_ROWS = 10_000


@dataclass(frozen=True)
class JointSteps:
    """The margins' steps in one line, for parameters that are all in the information's band."""

    steps: Sequence[Steps]
    parts: Sequence[slice]
    size: int

    def of(self, params: Floats) -> Floats:
        return np.concatenate([s.of(params[own]).ravel() for s, own in self._pairs()])

    def typical(self, diagonal: Floats) -> Floats:
        return np.concatenate([s.typical(diagonal[own]).ravel() for s, own in self._pairs()])

    def pull_back(self, values: Floats, n_params: int) -> Floats:
        gradient = np.zeros(n_params)
        for (steps, own), part in zip(self._pairs(), self._split(values), strict=True):
            gradient[own] = steps.pull_back(part, own.stop - own.start)
        return gradient

    def pull_back_band(self, diagonal: Floats) -> Floats:
        band = np.zeros((max(steps.depth for steps in self.steps), self.size))
        for (steps, own), part in zip(self._pairs(), self._split(diagonal), strict=True):
            lines = steps.pull_back_band(part)
            band[: len(lines), own.start : own.start + steps.size] = lines
        return band

    def _pairs(self) -> list[tuple[Steps, slice]]:
        return list(zip(self.steps, self.parts, strict=True))

    def _split(self, values: Floats) -> list[Floats]:
        shapes = [(s.shape[0], s.shape[1] - 1, len(s.points)) for s in self.steps]
        parts = np.split(values, np.cumsum(np.prod(shapes, axis=1))[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


class _Copula:
    """Its part for some rows, at their observed bounds or, subtracted, at those of truncation.

    A row's *locals* are each margin's h, each margin's rise, and each pair's Fisher's z.
    """

    def __init__(self, margins: Sequence[Likelihood], columns: Floats, weights: Floats) -> None:
        self._margins, self._columns, self.weights = margins, columns, weights
        self._is_exact: Bools | None = None

    @np.errstate(all="ignore")
    def _gradient(self, at: Floats, kinds: Ints, is_rough: bool) -> tuple[Floats, Floats]:
        """Each row's value, and its derivatives by the locals."""
        size, is_exact = len(self._margins), self._is_exact
        assert is_exact is not None
        h, rise = at[:, :size], at[:, size : 2 * size]
        is_interval, has_lower = kinds == 3, np.isin(kinds, (0, 1, 3))
        lower = np.where(has_lower, h + rise * (is_exact & is_interval) / 2, -np.inf)
        upper = np.where(is_interval, h + rise, np.where(kinds == 2, h, np.inf))
        scores, slopes = np.empty((2, 2, *h.shape))
        for j, margin in enumerate(self._margins):
            link, ends = margin.predictor.link, np.array([lower[:, j], upper[:, j]])
            z = (
                ends
                if link.name == "probit"
                else normal_scores(link.log_cdf(ends), link.log_sf(ends))
            )
            scores[:, :, j] = z
            slopes[:, :, j] = np.where(np.isfinite(z), np.exp(link.log_pdf(ends) - log_phi(z)), 0)
        fisher = at[:, 2 * size :] if len(self._columns) > 1 else at[:1, 2 * size :]
        found = ratio(scores[0], scores[1], is_exact, fisher, is_rough)
        low, high = found.by_lower * slopes[0], found.by_upper * slopes[1]
        by_rise = is_interval * np.where(is_exact, low / 2, high)
        return found.value, np.hstack([low + high, by_rise, found.by_fisher])

    def _locals(self, params: Sequence[Floats]) -> tuple[list[DenseTerms], Floats, Ints]:
        dense = [DenseTerms.of(own, p) for own, p in zip(self._margins, params, strict=False)]
        h, rise = np.zeros((2, len(self.weights), len(dense)))
        kinds = np.full(h.shape, -1)
        for j, own in enumerate(dense):
            h[own.rows, j], rise[own.rows, j] = own.h, own.rise
            for kind, run in own.runs:
                kinds[own.rows[run], j] = list(Kind).index(kind)
        if self._is_exact is None:  # settled once, so that the objective is smooth
            self._is_exact = (kinds == 0) | ((kinds == 3) & (rise < NARROW))
        fisher = (params[-1].reshape(-1, len(self._columns)) @ self._columns).T
        return dense, np.hstack([h, rise, fisher]), kinds

    def _jacobians(self, dense: Sequence[DenseTerms], kinds: Ints) -> list[dict[int, Floats]]:
        """For each margin and then each pair, the Jacobians of its locals, by their position."""
        size, found = len(dense), []
        for j, own in enumerate(dense):
            lines = np.zeros((2, len(own.by_h), len(self.weights)))
            lines[0][:, own.rows], lines[1][: len(own.by_rise), own.rows] = own.by_h, own.by_rise
            found.append({j: lines[0]} | ({size + j: lines[1]} if (kinds[:, j] == 3).any() else {}))
        return found + [{2 * size + k: self._columns} for k in range(size * (size - 1) // 2)]

    def scores(self, params: Sequence[Floats]) -> Floats:
        dense, at, kinds = self._locals(params)
        gradient = self._gradient(at, kinds, False)[1].T
        parts = self._jacobians(dense, kinds)
        return np.vstack([sum(lines * gradient[k] for k, lines in own.items()) for own in parts]).T

    @np.errstate(all="ignore")
    def sums(self, params: Sequence[Floats], is_rough: bool) -> tuple[float, Floats, Floats]:
        dense, at, kinds = self._locals(params)
        (values, first), parts = self._gradient(at, kinds, False), self._jacobians(dense, kinds)
        is_rough &= bool((kinds != 0).sum(axis=1).max() > 1)
        base = self._gradient(at, kinds, True)[1] if is_rough else first
        second = np.zeros((at.shape[1], *at.shape))
        for k in (k for own in parts for k in own):
            nudged = at + _NUDGE * (np.arange(at.shape[1]) == k)
            second[k] = (
                (self._gradient(nudged, kinds, is_rough)[1] - base) * self.weights[:, None] / _NUDGE
            )
        first, size = first * self.weights[:, None], len(dense)

        def block(one: dict[int, Floats], other: dict[int, Floats]) -> Floats:
            pairs = ((j, k) for j in one for k in other)
            return np.sum([(one[j] * second[j, :, k]) @ other[k].T for j, k in pairs], axis=0)

        gradients = [sum(lines @ first[:, k] for k, lines in own.items()) for own in parts]
        diagonal = [block(own, own) for own in parts[size:]]
        for j, own in reversed(list(enumerate(dense))):  # a scale part bends h, as the core knows
            h, r, rows = j, size + j, own.rows
            by_h = first[rows, h], second[h, rows, h]
            terms = RowTerms(values[rows], *by_h, first[rows, r], *second[r, rows][:, [r, h]].T)
            diagonal.insert(0, replace(own, weights=np.ones(len(rows))).summed(terms)[1])
        hessian = scipy.linalg.block_diag(*diagonal)
        places = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, diagonal)]))]
        for j, k in combinations(range(len(parts)), 2):
            hessian[places[j], places[k]] = block(parts[j], parts[k])
            hessian[places[k], places[j]] = hessian[places[j], places[k]].T
        return float(self.weights @ values), np.concatenate(gradients), hessian


class JointLikelihood:
    """The parameters are each margin's, and then each pair's coefficients of `columns`.

    `objectives` are the margins' `likelihoods` with their penalties.
    """

    def __init__(
        self, likelihoods: Sequence[Likelihood], objectives: Sequence[Objective], columns: Floats
    ) -> None:
        self.likelihoods, self.objectives = likelihoods, objectives
        self.total_weight, sample = likelihoods[0].total_weight, likelihoods[0].sample
        self._ends = np.cumsum([own.predictor.n_params for own in likelihoods])
        self.parts = [slice(*ends) for ends in pairwise([0, *self._ends])]
        n_pairs = len(likelihoods) * (len(likelihoods) - 1) // 2
        steps = [own.predictor.steps for own in likelihoods]
        self.steps = JointSteps(steps, self.parts, self._ends[-1] + n_pairs * len(columns))
        barred = np.array([own.keeps_steps_positive for own in objectives], bool)
        self.keeps_steps_positive = np.repeat(barred, [s.of(np.zeros(s.size)).size for s in steps])
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        sides = {1.0: [own.sample.response.observed for own in likelihoods]}
        if sum(own.sample.response.truncation is not None for own in likelihoods) > 1:
            sides[-1.0] = [own.sample.response.seen_within for own in likelihoods]
        self._copulas = [
            (
                rows,
                sign,
                _Copula(self._margins(bounds, rows), columns[:, rows], sign * weights[rows]),
            )
            for rows in np.array_split(np.arange(len(sample)), 1 + len(sample) // _PART_ROWS)
            for sign, bounds in sides.items()
        ]

    def _margins(self, bounds: Sequence[Intervals], rows: Ints) -> list[Likelihood]:
        return [
            Likelihood(own.predictor, replace(own.sample, response=Response(b)).take(rows))
            for own, b in zip(self.likelihoods, bounds, strict=True)
        ]

    def __call__(self, params: Floats, is_rough: bool = True) -> Evaluation:
        """A rough Hessian is from fewer points of the integrals."""
        split, size = np.split(params, self._ends), len(params)
        value, gradient, curvature = 0.0, np.zeros(size), np.zeros((size, size))
        for objective, own in zip(self.objectives, self.parts, strict=True):
            margin = objective(params[own])
            value, gradient[own] = value + margin.value, margin.gradient
            curvature[own, own] = margin.curvature.to_dense()
        copulas = self._copulas
        try:
            for sums in ordered_map(
                lambda i: copulas[i][2].sums(split, is_rough), len(copulas), len(copulas) > 1
            ):
                value, gradient, curvature = (
                    value + sums[0],
                    gradient + sums[1],
                    curvature - sums[2],
                )
        except np.linalg.LinAlgError:  # a correlation has rounded to 1, so the solver steps back
            value = -np.inf
        return Evaluation(value, gradient, BorderedBand.of_dense(curvature, size))

    def largest_change(self, params: Floats, step: Floats) -> float:
        pairs = zip(self.likelihoods, self.parts, strict=True)
        changes = [margin.largest_change(params[own], step[own]) for margin, own in pairs]
        return max(*changes, float(np.abs(step[self._ends[-1] :]).max()))

    def scores(self, params: Floats) -> scipy.sparse.csr_array:
        """(rows, parameters): each row's unweighted gradient."""
        scores = np.zeros((len(self.likelihoods[0].sample), len(params)))
        for margin, own in zip(self.likelihoods, self.parts, strict=True):
            scores[:, own] = margin.scores(params[own]).toarray()
        for rows, sign, copula in self._copulas:
            scores[rows] += sign * copula.scores(np.split(params, self._ends))
        return scipy.sparse.csr_array(scores)
