"""The log-likelihood of a sample, with its gradient and Hessian, summed over blocks."""

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from trams.core.arrays import Floats, Ints, quietly
from trams.core.banded import BorderedBand
from trams.core.block_plans import THREADED_ROWS
from trams.core.blocks import Block, Blocks, weighted_sum
from trams.core.newton import Evaluation
from trams.core.predictor import Predictor, Sample
from trams.core.response import Kind
from trams.core.row_likelihood import RowTerms, censor, row_terms
from trams.core.threads import ordered_map
from trams.core.tile_sums import Linearised, Sums, combined, row_scores, summed

_THREADED_WORK = 1e8  # multiplications in a pass


class Arguments(NamedTuple):
    """The row likelihood's two arguments in a block, and their Jacobians as in `Linearised`."""

    h: Floats
    rise: Floats | None
    by_h: Floats
    by_rise: Floats | None


class Likelihood:
    keeps_steps_positive = False
    ridge: Floats | None = None  # of smooth terms: the value is less Σ ridge · params² / 2
    _shift: Floats | None = None

    def __init__(self, predictor: Predictor, sample: Sample, keeps_blocks: bool = True) -> None:
        self.predictor, self.sample = predictor, sample
        self.total_weight = sample.total_weight
        self._blocks = Blocks(predictor, sample, keeps_blocks)
        self._depth = predictor.steps.depth
        self._n_border = predictor.n_params - predictor.n_theta
        columns = 1 + self._n_border + len(sample.covariates.interacting)
        work = len(sample) * (columns + 8) ** 2
        self._threaded = len(sample) >= THREADED_ROWS or work > _THREADED_WORK
        self._latest: tuple[bytes, Evaluation] | None = None

    def with_ridge(self, ridge: Floats | None) -> Self:
        if ridge is self.ridge:
            return self
        twin = copy.copy(self)
        twin.ridge = ridge
        return twin

    def shifted(self, shift: Floats) -> Self:
        """With a further amount added to each row's h. The blocks are shared."""
        twin = copy.copy(self)
        twin._shift, twin._latest = shift, None
        return twin

    def __call__(self, params: Floats) -> Evaluation:
        if self._latest is None or self._latest[0] != params.tobytes():
            self._latest = params.tobytes(), self._evaluate(params)
        data = self._latest[1]
        if self.ridge is None:
            return data
        ridge = np.pad(self.ridge, (0, len(params) - len(self.ridge)))
        value, gradient = data.value - float(ridge @ params**2) / 2, data.gradient - ridge * params
        return Evaluation(value, gradient, data.curvature.plus_diagonal(ridge))

    @quietly
    def _evaluate(self, params: Floats) -> Evaluation:
        depth, size = self._depth, self._n_border
        lines = np.zeros((self.predictor.n_theta, 1 + depth + size))
        value, gradient, corner = 0.0, np.zeros(size), np.zeros((size, size))
        parts = ordered_map(lambda i: self._sums(i, params), len(self._blocks), self._threaded)
        for block_value, touched, sums in parts:
            value += block_value
            lines[touched] -= sums.of_theta
            gradient += sums.gradient
            corner -= sums.corner
        curvature = BorderedBand(lines[:, 1 : 1 + depth].T, lines[:, 1 + depth :], corner)
        return Evaluation(value, np.concatenate([-lines[:, 0], gradient]), curvature)

    def _arguments(self, block: Block, params: Floats) -> Arguments:
        local, size = params[block.places], block.n_theta
        by_h, by_rise = block.design, block.rise
        rise = None if by_rise is None else combined(local[:, :size], by_rise)
        if not len(block.scale):
            h = combined(local, by_h)
        else:
            basis, shift, half = by_h[:size], by_h[size:], block.scale / 2
            factor = np.exp(np.dot(local[0, len(by_h) :], half))
            baseline = factor * combined(local[:, :size], basis)
            h = baseline + np.dot(local[0, size : len(by_h)], shift)
            by_h = np.concatenate([factor * basis, shift, baseline * half])
            if by_rise is not None:
                rise = factor * rise
                by_rise = np.concatenate([factor * by_rise, np.zeros_like(shift), rise * half])
        if block.offset is not None:
            h += block.offset
        if self._shift is not None:
            h += self._shift[block.rows]
        return Arguments(h, rise, by_h, by_rise)

    def arguments(self, params: Floats) -> Iterator[tuple[Block, Arguments]]:
        for index in range(len(self._blocks)):
            block = self._blocks[index]
            yield block, self._arguments(block, params)

    def _linearise(self, block: Block, params: Floats) -> Linearised:
        h, rise, by_h, by_rise = self._arguments(block, params)
        terms = row_terms(self.predictor.link, block.kind, h, rise)
        if block.censored is not None:
            censor(self.predictor.link, terms, h, block.censored)
        return Linearised(terms, by_h, by_rise)

    @quietly
    def _sums(self, index: int, params: Floats) -> tuple[float, slice, Sums]:
        """The value, the θ that the block touches, and the sums with θ's as band lines."""
        block = self._blocks[index]
        terms, by_h, by_rise = self._linearise(block, params)
        value = weighted_sum(terms.value, block.weights) + block.log_jacobian
        if (weights := block.weights) is not None:
            terms = RowTerms(None, *[None if own is None else own * weights for own in terms[1:]])
        linearised, windows = Linearised(terms, by_h, by_rise), block.windows
        of_theta, *rest = summed(linearised, block.scale, block.n_theta, len(block.places))
        return value, windows.lines, Sums(windows.added(of_theta), *rest)

    def _each_block(self, params: Floats) -> Iterator[tuple[Block, Linearised]]:
        for index in range(len(self._blocks)):
            with np.errstate(all="ignore"):
                block = self._blocks[index]
                linearised = self._linearise(block, params)
            yield block, linearised

    @np.errstate(all="ignore")
    def _change(self, index: int, params: Floats, step: Floats) -> tuple[Ints, Floats]:
        block = self._blocks[index]
        by_h, by_rise, local = block.design, block.rise, step[block.places]
        if len(block.scale):
            by_h, by_rise = self._arguments(block, params)[2:]
        moved = combined(local, by_h)
        if by_rise is None or block.kind is not Kind.INTERVAL:
            return block.rows, np.abs(moved)
        at_top = moved + combined(local[:, : len(by_rise)], by_rise)
        return block.rows, np.maximum(np.abs(moved), np.abs(at_top))

    def _changes(self, params: Floats, step: Floats) -> Iterator[tuple[Ints, Floats]]:
        return ordered_map(
            lambda i: self._change(i, params, step), len(self._blocks), self._threaded
        )

    def changes(self, params: Floats, step: Floats) -> Floats:
        """For each row, the most that `step` moves h at any of its bounds, to first order."""
        change = np.zeros(len(self.sample))
        for rows, moved in self._changes(params, step):
            change[rows] = np.maximum(change[rows], moved)
        return change

    def largest_change(self, params: Floats, step: Floats) -> float:
        return float(np.max([0.0, *(moved.max() for _, moved in self._changes(params, step))]))

    def residuals(self, params: Floats) -> Floats:
        """Each row's unweighted score for α in F(h - α)."""
        residuals = np.zeros(len(self.sample))
        for block, linearised in self._each_block(params):
            residuals[block.rows] -= block.sign * linearised.terms.d_h  # a repeat counts once
        return residuals

    def shift_curvature(self, params: Floats) -> tuple[Floats, scipy.sparse.csr_array]:
        """Minus each row's second derivatives, unweighted: by a shift, and by it and `params`."""
        information = np.zeros(len(self.sample))

        def crossing(block: Block, own: Linearised) -> Floats:
            terms = own.terms
            information[block.rows] -= block.sign * terms.d_hh
            by_rise = None if terms.d_hr is None else own.by_rise
            return -row_scores(terms._replace(d_h=terms.d_hh, d_r=terms.d_hr), own.by_h, by_rise)

        return information, self._by_row(params, crossing)

    def scores(self, params: Floats) -> scipy.sparse.csr_array:
        """(rows, parameters): each row's unweighted gradient."""
        return self._by_row(params, lambda _, linearised: row_scores(*linearised))

    def jacobian(self, params: Floats) -> scipy.sparse.csr_array:
        """(rows, parameters): the gradient of h at the bound of rows that have a single one."""
        return self._by_row(params, lambda _, linearised: linearised.by_h)

    def _by_row(
        self, params: Floats, part: Callable[[Block, Linearised], Floats]
    ) -> scipy.sparse.csr_array:
        values: list[Floats] = [np.empty(0)]
        columns: list[Ints] = [np.empty(0, np.intp)]
        rows: list[Ints] = [np.empty(0, np.intp)]
        for block, linearised in self._each_block(params):
            lines = part(block, linearised)
            line, row = np.nonzero(lines if block.is_own is None else (lines != 0) & block.is_own)
            values.append(block.sign * lines[line, row])
            rows.append(block.rows[row])
            columns.append(block.places[row // block.tile_length, line])
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        return scipy.sparse.csr_array(entries, shape=(len(self.sample), len(params)))
