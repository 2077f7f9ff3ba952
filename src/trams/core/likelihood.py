"""The log-likelihood of a sample, with its gradient and Hessian, summed over blocks."""

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from trams.core.arrays import Floats, Ints
from trams.core.banded import BorderedBand
from trams.core.blocks import Block, BlockPlan, build_block, plan_blocks, weighted_sum
from trams.core.newton import Evaluation
from trams.core.predictor import Predictor, Sample
from trams.core.row_likelihood import RowTerms, row_terms
from trams.core.threads import ordered_map

# Blocks are kept up to this multiple of the data's size, and past it rebuilt on every pass.
_CACHE_MULTIPLE = 2.2
_CACHE_FLOOR = 2**21  # values
_THREADED_WORK = 2e7  # multiplications in a pass


class Arguments(NamedTuple):
    """The row likelihood's two arguments in a block, and their Jacobians as in `Linearised`."""

    h: Floats
    rise: Floats | None
    by_h: Floats
    by_rise: Floats | None


class Linearised(NamedTuple):
    """A block at given parameters: the row terms, and the Jacobians of their two arguments."""

    terms: RowTerms
    by_h: Floats  # over the block's θ, then β and γ
    by_rise: Floats | None  # over the block's θ; with a scale part, over all three


class Likelihood:
    keeps_steps_positive = False
    ridge: Floats | None = None  # of smooth terms: the value is less Σ ridge · params² / 2
    _shift: Floats | None = None

    def __init__(self, predictor: Predictor, sample: Sample, keeps_blocks: bool = True) -> None:
        self.predictor, self.sample = predictor, sample
        self.total_weight = sample.total_weight
        self._plans = list(plan_blocks(predictor, sample))
        self._depth = predictor.steps.depth
        self._n_border = predictor.n_params - predictor.n_theta
        self._cache: dict[int, Block] = {}
        columns = 1 + self._n_border + len(sample.covariates.interacting)
        self._room = max(_CACHE_MULTIPLE * columns * len(sample), _CACHE_FLOOR) * keeps_blocks
        self._threaded = len(self._plans) > 3 and len(sample) * (columns + 8) ** 2 > _THREADED_WORK
        self._latest: tuple[Floats, Evaluation] | None = None

    def with_ridge(self, ridge: Floats | None) -> Self:
        twin = copy.copy(self)
        twin.ridge = ridge
        return twin

    def shifted(self, shift: Floats) -> Self:
        """With a further amount added to each row's h. The blocks are shared."""
        twin = copy.copy(self)
        twin._shift, twin._latest = shift, None
        return twin

    def __call__(self, params: Floats) -> Evaluation:
        if self._latest is None or not np.array_equal(self._latest[0], params):
            self._latest = params, self._evaluate(params)
        data = self._latest[1]
        if self.ridge is None:
            return data
        ridge = np.pad(self.ridge, (0, len(params) - len(self.ridge)))
        value, gradient = data.value - float(ridge @ params**2) / 2, data.gradient - ridge * params
        return Evaluation(value, gradient, data.curvature.plus_diagonal(ridge))

    def _evaluate(self, params: Floats) -> Evaluation:
        n_theta = self.predictor.n_theta
        value, gradient = 0.0, np.zeros(len(params))
        curvature = BorderedBand.zeros(n_theta, self._depth, self._n_border)
        sums = ordered_map(lambda i: self._sums(i, params), len(self._plans), self._threaded)
        for theta, block_value, block_gradient, hessian in sums:
            size = theta.stop - theta.start
            value += block_value
            gradient[theta] += block_gradient[:size]
            gradient[n_theta:] += block_gradient[size:]
            curvature.add_block(theta.start, -hessian)
        return Evaluation(value, gradient, curvature)

    def _block(self, index: int) -> Block:
        block = self._cache.get(index)
        if block is None:
            block = build_block(self.predictor, self.sample, self._plans[index])
            if block.n_values <= self._room:
                self._cache[index], self._room = block, self._room - block.n_values
        return block

    def _local(self, block: Block, params: Floats) -> Floats:
        return np.concatenate([params[block.theta], params[self.predictor.n_theta :]])

    def _arguments(self, block: Block, params: Floats) -> Arguments:
        local, theta = self._local(block, params), params[block.theta]
        by_h, by_rise = block.design, block.rise
        rise = None if by_rise is None else theta @ by_rise
        if not len(block.scale):
            h = local @ by_h
        else:
            basis, shift = by_h[: len(theta)], by_h[len(theta) :]
            half = block.scale / 2
            factor = np.exp(local[len(by_h) :] @ half)
            baseline = factor * (theta @ basis)
            h = baseline + local[len(theta) : len(by_h)] @ shift
            by_h = np.concatenate([factor * basis, shift, baseline * half])
            if by_rise is not None:
                rise = factor * rise
                by_rise = np.concatenate([factor * by_rise, np.zeros_like(shift), rise * half])
        if block.offset is not None:
            h += block.offset
        if self._shift is not None:
            h += self._shift[block.rows]
        return Arguments(h, rise, by_h, by_rise)

    def arguments(self, params: Floats) -> Iterator[tuple[BlockPlan, Block, Arguments]]:
        for index, plan in enumerate(self._plans):
            block = self._block(index)
            yield plan, block, self._arguments(block, params)

    def _linearise(self, block: Block, params: Floats) -> Linearised:
        h, rise, by_h, by_rise = self._arguments(block, params)
        return Linearised(row_terms(self.predictor.link, block.kind, h, rise), by_h, by_rise)

    @np.errstate(all="ignore")
    def _sums(self, index: int, params: Floats) -> tuple[slice, float, Floats, Floats]:
        np.setbufsize(256)  # for this call: the default buffer copies lines shorter than itself
        block = self._block(index)
        terms, by_h, by_rise = self._linearise(block, params)
        value = weighted_sum(terms.value, block.weights) + block.log_jacobian
        if block.weights is not None:
            terms = RowTerms(*(None if term is None else term * block.weights for term in terms))
        n_theta = block.theta.stop - block.theta.start
        return block.theta, value, *summed(Linearised(terms, by_h, by_rise), block.scale, n_theta)

    def _each_block(self, params: Floats) -> Iterator[tuple[int, Block, Linearised]]:
        for index in range(len(self._plans)):
            with np.errstate(all="ignore"):
                block = self._block(index)
                linearised = self._linearise(block, params)
            yield index, block, linearised

    def changes(self, params: Floats, step: Floats) -> Floats:
        """For each row, the most that `step` moves h at any of its bounds, to first order."""
        change = np.zeros(len(self.sample))
        for index, block, (terms, by_h, by_rise) in self._each_block(params):
            local, rows = self._local(block, step), self._plans[index].rows
            moved = local @ by_h
            if by_rise is not None and terms.d_hr is not None:
                moved = np.maximum(np.abs(moved), np.abs(moved + local[: len(by_rise)] @ by_rise))
            change[rows] = np.maximum(change[rows], np.abs(moved))
        return change

    def largest_change(self, params: Floats, step: Floats) -> float:
        return float(self.changes(params, step).max(initial=0.0))

    def residuals(self, params: Floats) -> Floats:
        """Each row's unweighted score for α in F(h - α)."""
        residuals = np.zeros(len(self.sample))
        for index, _, linearised in self._each_block(params):
            plan = self._plans[index]
            residuals[plan.rows] -= plan.sign * linearised.terms.d_h
        return residuals

    def shift_curvature(self, params: Floats) -> tuple[Floats, scipy.sparse.csr_array]:
        """Minus each row's second derivatives, unweighted: by a shift, and by it and `params`."""
        information = np.zeros(len(self.sample))

        def crossing(plan: BlockPlan, own: Linearised) -> Floats:
            terms = own.terms
            information[plan.rows] -= plan.sign * terms.d_hh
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
        self, params: Floats, part: Callable[[BlockPlan, Linearised], Floats]
    ) -> scipy.sparse.csr_array:
        values: list[Floats] = [np.empty(0)]
        columns = [np.empty(0, np.intp)]
        rows: list[Ints] = [np.empty(0, np.intp)]
        for index, block, linearised in self._each_block(params):
            plan = self._plans[index]
            lines = part(plan, linearised)
            parameter, row = np.nonzero(lines)
            values.append(plan.sign * lines[parameter, row])
            rows.append(plan.rows[row])
            columns.append(np.r_[block.theta, self.predictor.n_theta : len(params)][parameter])
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        return scipy.sparse.csr_array(entries, shape=(len(self.sample), len(params)))


def row_scores(terms: RowTerms, by_h: Floats, by_rise: Floats | None) -> Floats:
    scores = by_h * terms.d_h
    if by_rise is not None:
        scores[: len(by_rise)] += by_rise * terms.d_r
    return scores


def summed(linearised: Linearised, scale: Floats, n_theta: int) -> tuple[Floats, Floats]:
    """The gradient and the Hessian, from weighted terms. `scale` holds the scale's columns."""
    terms, by_h, by_rise = linearised
    gradient = by_h @ terms.d_h
    hessian = (by_h * terms.d_hh) @ by_h.T
    if by_rise is not None:
        size = len(by_rise)
        gradient[:size] += by_rise @ terms.d_r
        hessian[:size, :size] += (by_rise * terms.d_rr) @ by_rise.T
        if terms.d_hr is not None:
            cross = (by_rise * terms.d_hr) @ by_h.T
            hessian[:size] += cross
            hessian[:, :size] += cross.T
    if len(scale):
        # h is not linear in γ: differentiating a score for θ or γ by γ multiplies it by z / 2.
        bend, gamma = row_scores(*linearised) @ scale.T / 2, len(by_h) - len(scale)
        hessian[:n_theta, gamma:] += bend[:n_theta]
        hessian[gamma:, :n_theta] += bend[:n_theta].T
        hessian[gamma:, gamma:] += bend[gamma:]
    return gradient, hessian
