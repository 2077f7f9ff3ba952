"""The marginal likelihood of a mixed model, summed over parts that hold whole groups."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse

from trams.core.arrays import Floats, Ints
from trams.core.banded import BorderedBand
from trams.core.dense_terms import DenseTerms
from trams.core.likelihood import Likelihood
from trams.core.mixed.effects import Layout, find_mode
from trams.core.mixed.integral import Laplace, Quadrature
from trams.core.newton import Evaluation
from trams.core.predictor import Grouping, Predictor, Sample
from trams.core.threads import ordered_map

_PART_VALUES = 100_000  # rows times nodes
_PART_SCORES = 4_000_000  # the same times parameters
_NUDGE = 1e-5


class _Part:
    def __init__(self, predictor: Predictor, sample: Sample, rows: Ints) -> None:
        self.rows, self._likelihood = rows, Likelihood(predictor, sample.take(rows))
        self._layout: Layout | None = None
        own = self._likelihood.sample
        grouping, self._weighs_groups = own.covariates.groupings[0], False
        firsts = np.unique(grouping.codes, return_index=True)[1]
        self._outer: Floats = np.ones(len(firsts))
        if grouping.is_weighted and own.weights is not None:
            self._outer, self._weighs_groups = own.weights[firsts], True

    @np.errstate(all="ignore")
    def integral(self, params: Floats, n_nodes: int) -> Laplace:
        size = self._likelihood.predictor.n_params
        dense = DenseTerms.of(self._likelihood, params[:size])
        if self._weighs_groups:
            dense = replace(dense, weights=dense.signs)
        if self._layout is None:
            self._layout = Layout(self._likelihood.sample.covariates.groupings, dense.rows)
            self._effects: Floats = np.zeros(self._layout.size)
        layout, factor = self._layout, np.zeros(self._layout.pattern.shape)
        factor[layout.pattern] = params[size:]
        try:
            mode = find_mode(layout, dense, layout.columns @ factor, self._effects)
        except np.linalg.LinAlgError:
            mode = find_mode(layout, dense, layout.columns @ factor, 0 * self._effects)
        self._effects = mode.effects
        if n_nodes == 1:
            return Laplace(layout, dense, factor, mode, self._outer)
        return Quadrature(layout, dense, factor, mode, self._outer, n_nodes)


class MixedLikelihood(Likelihood):
    """The parameters are the predictor's, and then the free entries of each grouping's L.

    With several groupings `n_nodes` must be 1, and the largest should come first. Under Laplace's
    approximation the Hessian is by differences for the parameters from `differenced` on.
    """

    def __init__(
        self, predictor: Predictor, sample: Sample, n_nodes: int, differenced: int | None = None
    ) -> None:
        super().__init__(predictor, sample)
        self.n_nodes = n_nodes
        self._differenced = predictor.n_params if differenced is None else differenced
        groupings = sample.covariates.groupings
        n_points = n_nodes ** len(groupings[0].columns)
        size = min(_PART_VALUES, _PART_SCORES // predictor.n_params) // max(n_points, 8)
        self._parts = [_Part(predictor, sample, rows) for rows in _cut(groupings, max(size, 200))]

    def _integrals(self, params: Floats) -> Iterator[tuple[Ints, Laplace]]:
        return ((part.rows, part.integral(params, self.n_nodes)) for part in self._parts)

    @np.errstate(all="ignore")
    def value(self, params: Floats) -> float:
        return sum(integral.value for _, integral in self._integrals(params))

    @np.errstate(all="ignore")
    def _part_sums(self, part: _Part, params: Floats) -> tuple[float, Floats, Floats]:
        integral = part.integral(params, self.n_nodes)
        value, gradient, hessian = integral.value, integral.gradient(), integral.hessian()
        if self.n_nodes == 1:
            own = slice(self._differenced, None)
            nudges = _NUDGE * np.eye(len(params))[own]
            moved = np.array([part.integral(params + nudge, 1).gradient() for nudge in nudges])
            hessian[own] = (moved - gradient) / _NUDGE
            hessian[: own.start, own] = hessian[own, : own.start].T
        return value, gradient, (hessian + hessian.T) / 2

    def _evaluate(self, params: Floats) -> Evaluation:
        size, parts = len(params), self._parts
        value, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
        try:
            for own in ordered_map(
                lambda i: self._part_sums(parts[i], params), len(parts), len(parts) > 1
            ):
                value, gradient, hessian = value + own[0], gradient + own[1], hessian + own[2]
        except np.linalg.LinAlgError:  # the effects have no mode here, so the solver steps back
            value = -np.inf
        return Evaluation(value, gradient, BorderedBand.of_dense(-hessian, self.predictor.n_theta))

    def _change(self, index: int, params: Floats, step: Floats) -> tuple[Ints, Floats]:
        rows, moved = super()._change(index, params, step)
        return rows, moved + np.abs(step[self.predictor.n_params :]).max()

    @np.errstate(all="ignore")
    def residuals(self, params: Floats) -> Floats:
        residuals = np.zeros(len(self.sample))
        for rows, integral in self._integrals(params):
            np.add.at(residuals, rows[integral.dense.rows], -integral.dense.signs * integral.d_h)
        return residuals

    @np.errstate(all="ignore")
    def scores(self, params: Floats) -> scipy.sparse.csr_array:
        scores = np.zeros((len(self.sample), len(params)))
        for rows, integral in self._integrals(params):
            dense = integral.dense
            np.add.at(scores, rows[dense.rows], dense.signs[:, None] * integral.scores())
        return scipy.sparse.csr_array(scores)

    @np.errstate(all="ignore")
    def moments(self, params: Floats) -> list[tuple[Floats, Floats]]:
        """For each grouping, the means and covariances of its groups' u, given their rows."""
        by_part = [integral.moments() for _, integral in self._integrals(params)]
        return [
            (np.concatenate([m for m, _ in own]), np.concatenate([c for _, c in own]))
            for own in zip(*by_part, strict=True)
        ]


def _cut(groupings: Sequence[Grouping], size: int) -> list[Ints]:
    codes = groupings[0].codes
    if len(groupings) > 1:
        return [np.arange(len(codes))]
    order, ends = np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))
    cuts = ends[np.searchsorted(ends, np.arange(size, len(codes) - size // 2, size))]
    return np.split(order, np.unique(cuts[cuts < len(codes)]))


def resampled(sample: Sample, units: Ints, drawn: Ints) -> Sample:
    """The rows of the drawn units, which hold whole groups. Each copy has groups of its own."""
    order, sizes = np.argsort(units, kind="stable"), np.bincount(units)
    copy = np.repeat(np.arange(len(drawn)), sizes[drawn])
    within = np.arange(len(copy)) - (np.cumsum(sizes[drawn]) - sizes[drawn])[copy]
    part = sample.take(order[(np.cumsum(sizes) - sizes)[drawn][copy] + within])
    groupings = [
        replace(own, codes=np.unique(own.codes * len(drawn) + copy, return_inverse=True)[1])
        for own in part.covariates.groupings
    ]
    return replace(part, covariates=replace(part.covariates, groupings=groupings))
